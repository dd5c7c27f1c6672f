"""Finding rows that repeat each other, within a set and across sets. Their hashes are sorted on the disk."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mrtool._util.display import counted, listed
from mrtool.checks.findings import Finding, finding
from mrtool.inspection.documents import DocumentKeys
from mrtool.inspection.dtypes.stored import Stored, flat_values
from mrtool.inspection.measurements import Facts
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.equal_rows import EqualRows, entries_of, firsts_of
from mrtool.model.ragged import Array
from mrtool.model.row_keys import RowKeys

# This only sizes the buckets. Shorter documents make them larger.
_BYTES_OF_A_DOCUMENT = 256

_Place = tuple[int, int]
"""The number of a shard among all that were read, and a row of it."""


@dataclass
class _Repeats:
    rows: int = 0
    first: tuple[_Place, _Place] | None = None

    def note_pairs(self, earlier: Array, later: Array) -> None:
        """Keep the first of these pairs of entries as the example."""
        if len(earlier):
            at = np.lexsort((later["row"], later["run"], earlier["row"], earlier["run"]))[0]
            one, other = earlier[at], later[at]
            pair = (int(one["run"]), int(one["row"])), (int(other["run"]), int(other["row"]))
            self.first = min(self.first or pair, pair)


@dataclass
class _Recurrences:
    """The rows whose key an earlier row has, by the number of their set, or of the earlier set and theirs."""

    within: dict[int, _Repeats] = field(default_factory=lambda: defaultdict(_Repeats))
    across: dict[tuple[int, int], _Repeats] = field(default_factory=lambda: defaultdict(_Repeats))

    @classmethod
    def of(cls, equal: EqualRows, owners: Array, *, by_tag: bool) -> _Recurrences:
        """`owners` has the set of each shard. With `by_tag`, an example is a pair of rows whose tags differ."""
        found = cls()
        for entries, starts in equal:
            is_repeated = np.add.reduceat(entries["rows"], starts, dtype=np.int64) > 1
            if is_repeated.any():
                entries = entries[np.repeat(is_repeated, np.diff(starts, append=len(entries)))]
                entries = entries.take(np.lexsort([entries[name] for name in ("row", "run", "low", "high")]))
                found._add_across(entries, owners[entries["run"]])
                for owner in np.unique(owners[entries["run"]]).tolist():
                    found._add_within(owner, entries[owners[entries["run"]] == owner], by_tag)
        return found

    def _add_across(self, entries: Array, owners: Array) -> None:
        firsts = firsts_of(entries["high"], entries["low"])
        for earlier in np.unique(owners[firsts]).tolist():
            is_shared = (owners[firsts] == earlier) & (owners != earlier)
            for later in np.unique(owners[is_shared]).tolist():
                shared = np.flatnonzero(is_shared & (owners == later))
                self.across[earlier, later].rows += int(entries["rows"][shared].sum())
                self.across[earlier, later].note_pairs(entries[firsts[shared]], entries[shared])

    def _add_within(self, owner: int, entries: Array, by_tag: bool) -> None:
        firsts = firsts_of(entries["high"], entries["low"])
        is_later = firsts != np.arange(len(entries))
        if rows := int(entries["rows"].sum()) - int(np.count_nonzero(~is_later)):
            repeats = self.within[owner]
            repeats.rows += rows
            is_example = entries["tag"] != entries["tag"][firsts] if by_tag else is_later
            repeats.note_pairs(entries[firsts[is_example]], entries[is_example])


class _EqualDocuments:
    """A document whose end is lost stands for the whole one with its opening, unless several have that."""

    def __init__(self, count: int) -> None:
        # The tag stands for the whole document, or is zero for a cut one.
        self._openings = EqualRows(None, count, all_tags=False)
        self._documents = EqualRows(None, count)

    def add(self, documents: Iterable[tuple[int, bytes, int]], shard: int) -> int:
        """Take the row, the key of the opening and the tag of each document, and say how many there were."""
        if not (found := list(documents)):
            return 0
        rows, openings, tags = zip(*found)
        entries = entries_of(
            np.frombuffer(b"".join(openings), "<u8").reshape(-1, 2), np.array(tags, np.uint64)
        )
        entries["row"] = rows
        self._openings.add(entries, shard)
        whole = entries[entries["tag"] != 0]
        self._add_as(whole, whole["tag"], shard)
        return len(entries)

    def finish(self) -> EqualRows:
        for entries, starts in self._openings:
            tags, sizes = entries["tag"], np.diff(starts, append=len(entries))
            whole = np.repeat(np.maximum.reduceat(tags, starts), sizes)
            has_several = np.repeat(np.logical_or.reduceat((tags != 0) & (tags != whole), starts), sizes)
            is_known = (tags == 0) & ~has_several
            self._add_as(entries[is_known], whole[is_known], entries["run"][is_known])
        return self._documents

    def _add_as(self, entries: Array, wholes: Array, shard: int | Array) -> None:
        entries["high"] ^= wholes
        self._documents.add(entries, shard)


class DuplicateFinder:
    """A meter for every set in turn. `begin` tells it whose rows come next."""

    def __init__(self, sets: Sequence[Facts], end_id: int | None) -> None:
        """`end_id` is the end token of the tokenizer that the user has named."""
        rows = sum(facts.rows for facts in sets)
        self._levels = [EqualRows(None, rows, all_tags=False) for _ in range(3)]
        """The rows by each of `RowKeys.hashes`, with the next as the tag."""
        recorded = (facts.metadata.tokenizer.eos_id for facts in sets)
        self._end_id = next((id_ for id_ in (end_id, *recorded) if id_ is not None), None)
        self._has_packed = any(map(_may_be_packed, sets))
        size = sum(header.data_end for facts in sets for header in facts.found.headers)
        self._equal_documents = _EqualDocuments(
            rows + size // _BYTES_OF_A_DOCUMENT if self._has_packed else 0
        )
        self._documents: dict[int, DocumentKeys] = {}
        self._document_counts: Counter[int] = Counter()
        self._last_places: dict[int, _Place] = {}
        self._sets: list[tuple[Facts, RowKeys]] = []
        self._shards: dict[tuple[int, str], int] = {}
        """The number of each shard, by that of its set and its name."""

    def begin(self, facts: Facts) -> DuplicateFinder:
        assert facts.schema
        if self._has_packed and DocumentKeys.suit(facts.schema, facts.metadata):
            self._documents[len(self._sets)] = DocumentKeys(facts.schema, facts.metadata, self._end_id)
        self._sets.append((facts, RowKeys.of(facts.schema, facts.metadata)))
        return self

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        owner, first = len(self._sets) - 1, piece.first_row
        shard = self._shards.setdefault((owner, piece.shard), len(self._shards))
        hashes = self._sets[owner][1].hashes(partial(flat_values, piece, arrays), len(piece))
        tags: list[Array | int] = [hashes[1][:, 0], hashes[2][:, 0], 0]
        for level, keys, tag in zip(self._levels, hashes, tags):
            level.add(entries_of(keys, tag, first), shard)
        if documents := self._documents.get(owner):
            found = ((first + row, opening, whole) for row, opening, whole in documents.of(arrays))
            self._document_counts[owner] += self._equal_documents.add(found, shard)
            self._last_places[owner] = shard, first + len(piece) - 1
            self._end_id = documents.guessed_end if self._end_id is None else self._end_id

    def findings(self) -> tuple[dict[str, list[Finding]], list[Finding]]:
        """The finding of each set that has one, by its path, and those that concern two sets."""
        owners = np.array([owner for owner, _ in self._shards], np.int64)
        content = _Recurrences.of(self._levels[0], owners, by_tag=True)
        labelled = _Recurrences.of(self._levels[1], owners, by_tag=True) if content.within else _Recurrences()
        named = _Recurrences.of(self._levels[2], owners, by_tag=False) if labelled.within else _Recurrences()
        own = {
            owner: self._duplicate_rows(
                *self._sets[owner], repeats, labelled.within[owner], named.within[owner]
            )
            for owner, repeats in content.within.items()
        }
        shared = {pair: self._shared_rows(*pair, repeats) for pair, repeats in content.across.items()}
        for owner, (shard, row) in self._last_places.items():
            rest = ((row, *keys) for keys in self._documents[owner].rest())
            self._document_counts[owner] += self._equal_documents.add(rest, shard)
        documents = _Recurrences.of(self._equal_documents.finish(), owners, by_tag=False)
        for owner, repeats in documents.within.items():
            if self._is_about_documents([owner], own.get(owner)):
                own[owner] = self._duplicate_documents(owner, repeats)
        for pair, repeats in documents.across.items():
            if self._is_about_documents(pair, shared.get(pair)):
                shared[pair] = self._shared_documents(*pair, repeats)
        by_path = {self._sets[owner][0].remedies.path: [found] for owner, found in own.items()}
        return by_path, [shared[pair] for pair in sorted(shared)]

    def _is_about_documents(self, owners: Sequence[int], of_rows: Finding | None) -> bool:
        """Equal rows are the surer finding, unless a header says that a row holds several documents."""
        packed = filter(_may_be_packed, (self._sets[owner][0] for owner in owners))
        return any(of_rows is None or facts.metadata.settings.layout for facts in packed)

    def _duplicate_rows(
        self, facts: Facts, keys: RowKeys, content: _Repeats, labelled: _Repeats, named: _Repeats
    ) -> Finding:
        """Each of the three counts the rows that are equal in one more group of fields than the one before."""
        kinds = (
            (content.rows - labelled.rows, f"with another {_either(keys.labels)}", content),
            (labelled.rows - named.rows, f"under another {_either(keys.names)}", labelled),
            (named.rows, "in every field", named),
        )
        parts = [f"{rows:,} {way}" for rows, way, _ in kinds if rows]
        fix = facts.remedies.without_duplicates()
        if content.rows > labelled.rows:
            others = f" This leaves out the other repeats: {fix}" if labelled.rows else ""
            fix = f"If one sample should have one label, correct those rows in the input.{others}"
        return finding(
            "duplicate-rows",
            f"In {content.rows:,} of {counted(facts.rows, 'row')}, the {listed(keys.content)} of another row "
            f"recurs: {', '.join(parts)}.",
            fix,
            rows=content.rows,
            example=self._example(next(repeats for rows, _, repeats in kinds if rows)),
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
        shards = [self._sets[owner][0].remedies.shown(name) for owner, name in self._shards]
        return " and ".join(f"{shards[shard]}, row {row:,}" for shard, row in repeats.first or ())


def _may_be_packed(facts: Facts) -> bool:
    return bool(facts.schema and DocumentKeys.may_be_packed(facts.schema, facts.metadata))


def _either(names: Sequence[str]) -> str:
    return " or ".join(names[:3])
