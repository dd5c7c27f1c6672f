"""Finding rows that repeat each other, within a set and across sets. Their hashes are sorted on the disk."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool._util.display import counted, listed
from mrtool._util.work_table import WorkTable
from mrtool.checks.findings import Finding, finding
from mrtool.inspection.documents import DocumentKeys
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.measurements import Facts
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.ragged import Ragged
from mrtool.model.row_keys import RowKeys
from mrtool.model.row_sieve import RowSieve

_RELABELLED, _RENAMED, _EQUAL = range(3)
# A document whose end is lost stands for the whole one with its opening, unless several have that.
_DOCUMENTS_BY_CONTENT = """
    SELECT COALESCE(documents.whole, openings.whole, opening), owner, '', '', shard, row
    FROM documents JOIN (
        SELECT opening, MIN(whole) AS whole, COUNT(DISTINCT whole) AS wholes FROM documents GROUP BY opening
    ) AS openings USING (opening)
    WHERE documents.whole IS NOT NULL OR wholes <= 1 ORDER BY 1, owner, shard, row
"""

_Place = tuple[int, int]
"""The number of a shard among all that were read, and a row of it."""


@dataclass
class _Repeats:
    rows: int = 0
    first: tuple[_Place, _Place] | None = None

    def add(self, one: _Place, other: _Place) -> None:
        pair = (min(one, other), max(one, other))
        self.rows, self.first = self.rows + 1, min(self.first or pair, pair)


class DuplicateFinder:
    """A meter for every set in turn. `begin` tells it whose rows come next."""

    def __init__(self, sets: Sequence[Facts], end_id: int | None) -> None:
        """`end_id` is the end token of the tokenizer that the user has named."""
        self._table = WorkTable(
            "CREATE TABLE hashes (content, owner, labels, names, shard, row);"
            "CREATE TABLE documents (opening, whole, owner, shard, row)"
        )
        self._sieve = RowSieve(sum(facts.rows for facts in sets))
        recorded = (facts.metadata.tokenizer.eos_id for facts in sets)
        self._end_id = next((id_ for id_ in (end_id, *recorded) if id_ is not None), None)
        self._has_packed = any(f.schema and DocumentKeys.may_be_packed(f.schema, f.metadata) for f in sets)
        self._documents: dict[int, DocumentKeys] = {}
        self._document_counts: Counter[int] = Counter()
        self._last_places: dict[int, _Place] = {}
        self._sets: list[tuple[Facts, RowKeys]] = []
        self._shards: dict[str, int] = {}

    def begin(self, facts: Facts) -> DuplicateFinder:
        assert facts.schema
        if self._has_packed and DocumentKeys.suit(facts.schema, facts.metadata):
            self._documents[len(self._sets)] = DocumentKeys(facts.schema, facts.metadata, self._end_id)
        self._sets.append((facts, RowKeys.of(facts.schema, facts.metadata)))
        return self

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        facts, keys = self._sets[-1]

        def flat(name: str) -> Ragged:
            column = arrays[name].words if name in arrays else piece.columns[name]
            if isinstance(column, Ragged):
                return column
            if isinstance(column[0], str):
                return Ragged.from_texts(list(column))
            return Ragged.from_matrix(
                np.array(column, np.int64 if facts.fields[name].field.is_integer else float)
            )

        shard = self._shards.setdefault(facts.remedies.shown(piece.shard), len(self._shards))
        numbers = range(piece.locations.first_row, piece.locations.first_row + len(piece))
        self._sieve.add(keys.hashes(flat, len(piece)), len(self._sets) - 1, shard, piece.first_row)
        if documents := self._documents.get(owner := len(self._sets) - 1):
            self._add_documents(owner, [(*own, (shard, numbers[row])) for row, *own in documents.of(arrays)])
            self._last_places[owner] = shard, numbers[-1]
            self._end_id = documents.guessed_end if self._end_id is None else self._end_id

    def _add_documents(self, owner: int, documents: Sequence[tuple[Any, ...]]) -> None:
        self._document_counts[owner] += len(documents)
        rows = ((opening, whole, owner, *place) for opening, whole, place in documents)
        self._table.add_rows("INSERT INTO documents VALUES (?, ?, ?, ?, ?)", rows)

    def findings(self) -> tuple[dict[str, list[Finding]], list[Finding]]:
        """The finding of each set that has one, by its path, and those that concern two sets."""
        insertion = "INSERT INTO hashes (content, labels, names, owner, shard, row) VALUES (?, ?, ?, ?, ?, ?)"
        self._table.add_rows(insertion, self._sieve.with_company())
        within, across = self._repeats(
            "SELECT * FROM hashes ORDER BY content, owner, labels, names, shard, row"
        )
        own = {owner: self._duplicate_rows(*self._sets[owner], kinds) for owner, kinds in within.items()}
        shared = {owners: self._shared_rows(*owners, repeats) for owners, repeats in across.items()}
        for owner, place in self._last_places.items():
            self._add_documents(owner, [(*keys, place) for keys in self._documents[owner].rest()])
        within, across = self._repeats(_DOCUMENTS_BY_CONTENT)
        for owner, kinds in within.items():
            if self._is_about_documents([owner], own.get(owner)):
                own[owner] = self._duplicate_documents(owner, kinds[_EQUAL])
        for owners, repeats in across.items():
            if self._is_about_documents(owners, shared.get(owners)):
                shared[owners] = self._shared_documents(*owners, repeats)
        by_path = {self._sets[owner][0].remedies.path: [found] for owner, found in own.items()}
        return by_path, [shared[owners] for owners in sorted(shared)]

    def _is_about_documents(self, owners: Sequence[int], of_rows: Finding | None) -> bool:
        """Equal rows are the surer finding, unless a header says that a row holds several documents."""
        sets = [self._sets[owner][0] for owner in owners]
        packed = [f for f in sets if f.schema and DocumentKeys.may_be_packed(f.schema, f.metadata)]
        return any(of_rows is None or facts.metadata.settings.layout for facts in packed)

    def _repeats(self, query: str) -> tuple[dict[int, list[_Repeats]], dict[tuple[int, int], _Repeats]]:
        within: dict[int, list[_Repeats]] = defaultdict(lambda: [_Repeats() for _ in range(3)])
        across: dict[tuple[int, int], _Repeats] = defaultdict(_Repeats)
        last: tuple[Any, ...] = (None,) * 6
        first = last
        for row in self._table.rows(query):
            if row[0] != last[0]:
                first = row
            elif row[1] != first[1]:
                across[first[1], row[1]].add(first[4:], row[4:])
            if row[:2] == last[:2]:
                kind = _RELABELLED if row[2] != last[2] else _RENAMED if row[3] != last[3] else _EQUAL
                within[row[1]][kind].add(last[4:], row[4:])
            last = row
        return within, across

    def _duplicate_rows(self, facts: Facts, keys: RowKeys, kinds: Sequence[_Repeats]) -> Finding:
        rows = sum(kind.rows for kind in kinds)
        ways = (
            f"with another {_either(keys.labels)}",
            f"under another {_either(keys.names)}",
            "in every field",
        )
        parts = [f"{kind.rows:,} {way}" for kind, way in zip(kinds, ways) if kind.rows]
        fix = facts.remedies.without_duplicates()
        if kinds[_RELABELLED].rows:
            fix = "If one sample should have one label, correct those rows in the input." + (
                f" This leaves out the other repeats: {fix}" if len(parts) > 1 else ""
            )
        return finding(
            "duplicate-rows",
            f"In {rows:,} of {counted(facts.rows, 'row')}, the {listed(keys.content)} of another row recurs: "
            f"{', '.join(parts)}.",
            fix,
            rows=rows,
            example=self._example(next(kind for kind in kinds if kind.rows)),
        )

    def _shared_rows(self, earlier: int, later: int, repeats: _Repeats) -> Finding:
        (other, _), (facts, keys) = self._sets[earlier], self._sets[later]
        return finding(
            "shared-rows",
            f"In {repeats.rows:,} of its {counted(facts.rows, 'row')}, {facts.remedies.path} has the same "
            f"{listed(keys.content)} as a row of {other.remedies.path}. If one set is for training and the other "
            "for scoring, the scores are too high.",
            "Remove those samples from the training input. Or convert all samples as one input, with "
            "--drop-duplicates and --split.",
            shard=facts.found.path.name,
            rows=repeats.rows,
            example=self._example(repeats),
        )

    def _duplicate_documents(self, owner: int, repeats: _Repeats) -> Finding:
        return finding(
            "duplicate-rows",
            f"Of the {counted(self._document_counts[owner], 'document')} in its rows, {repeats.rows:,} repeat "
            f"another.{self._assumed(owner)}",
            "Convert its input again with --drop-duplicates.",
            example=self._example(repeats),
        )

    def _shared_documents(self, earlier: int, later: int, repeats: _Repeats) -> Finding:
        (other, _), (facts, _) = self._sets[earlier], self._sets[later]
        return finding(
            "shared-rows",
            f"Of the {counted(self._document_counts[later], 'document')} in {facts.remedies.path}, "
            f"{other.remedies.path} has {repeats.rows:,} too. If one set is for training and the other for scoring, "
            f"the scores are too high.{self._assumed(earlier) or self._assumed(later)}",
            "Convert all documents as one input, with --split.",
            shard=facts.found.path.name,
            example=self._example(repeats),
        )

    def _assumed(self, owner: int) -> str:
        end_id = self._documents[owner].guessed_end
        return "" if end_id is None else f" The end token was taken to be {end_id}; --tokenizer names it."

    def _example(self, repeats: _Repeats) -> str:
        shards = list(self._shards)
        return " and ".join(f"{shards[shard]}, row {row:,}" for shard, row in repeats.first or ())


def _either(names: Sequence[str]) -> str:
    return " or ".join(names[:3])
