"""The documents inside rows of tokens: how long they are, and a key for each by which its copies are found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import xxhash

from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.spread import count_values
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS
from mrtool.model.lengths import Lengths
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS, MASK
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of
from mrtool.model.token_documents import DocumentReader
from mrtool.model.token_rows import TokenRows, is_token

_OPENING_TOKENS = 48
_NEIGHBOURS = 8
# If the guess of an end token is wrong, shorter stretches between two of it would be equal by chance.
_SHORTEST_GUESSED = 12


class LengthMeter:
    """It works on whole pieces, so that it does not slow an inspection down as a `DocumentReader` would."""

    def __init__(self, schema: Schema, metadata: Metadata) -> None:
        self._fields = TokenRows(schema, metadata).fields
        self._reader = DocumentReader(schema, metadata) if IDS in self._fields else None
        self._continues = metadata.settings.overflow == "continue"
        self._counts: Counter[int] = Counter()
        self._open = 0
        # Without a header or a field that tells, a row may hold any number of documents.
        self._is_known = bool(contract_of(metadata)) or not {ENDS, MASK}.isdisjoint(self._fields)

    def add(self, arrays: Mapping[str, Stored], unpadded: Array, pad_id: int | None) -> None:
        reader = self._reader
        if not (reader and self._is_known):
            return
        ids = arrays[self._fields[IDS]].words
        # In a damaged set, a mask may be longer than its ids.
        unpadded = np.minimum(unpadded, ids.lengths)
        if reader.rows.is_running_text:
            self._is_known = reader.joins_rows
            is_padded = pad_id not in (None, reader.end_id) and (unpadded < ids.lengths).any()
            real = Ragged.gather(ids.values, ids.starts, unpadded) if is_padded else ids
            lengths = self._between(
                np.flatnonzero(is_token(real.values, reader.end_id)) + 1, len(real.values)
            )
            # An end token that follows another is padding.
            lengths = lengths[lengths > 1]
        elif ENDS in self._fields:
            ends = arrays[self._fields[ENDS]].words
            starts = np.roll(ends.values, 1)
            starts[ends.starts[ends.lengths > 0]] = 0
            is_text = starts < np.repeat(unpadded, ends.lengths)
            lengths = (ends.values - starts)[is_text]
        elif self._continues:
            is_last = unpadded < ids.lengths
            self._is_known = reader.is_in_order or bool(is_last.all())
            lengths = self._between(offsets_of(unpadded)[1:][is_last], int(unpadded.sum()))
        else:
            lengths = unpadded
        self._counts.update(count_values(lengths[lengths > 0]))

    def lengths(self) -> Lengths | None:
        last = Counter([self._open] if self._open else [])
        return Lengths.of(self._counts + last) if self._is_known else None

    def _between(self, ends: Array, tokens: int) -> Array:
        lengths = np.diff(ends, prepend=-self._open)
        self._open = tokens - int(ends[-1]) if len(ends) else self._open + tokens
        return lengths


class DocumentKeys:
    """Keys leave out end tokens, so that they are the same in every layout."""

    def __init__(self, schema: Schema, metadata: Metadata, end_id: int | None) -> None:
        """`end_id` is the end token of a set that does not record one, if that is known."""
        self._schema, self._metadata, self._end_id = schema, metadata, end_id
        self._fields = TokenRows(schema, metadata).fields
        self._reader: DocumentReader | None = None
        self.guessed_end: int | None = None

    @staticmethod
    def may_be_packed(schema: Schema, metadata: Metadata) -> bool:
        contract, fields = contract_of(metadata), TokenRows(schema, metadata).fields
        return contract.packed if contract else IDS in fields and (ENDS in fields or MASK not in fields)

    @staticmethod
    def suit(schema: Schema, metadata: Metadata) -> bool:
        contract, fields = contract_of(metadata), TokenRows(schema, metadata).fields
        return IDS in fields and (contract is None or contract.records in (DOCUMENTS, CONVERSATIONS))

    def of(self, arrays: Mapping[str, Stored]) -> Iterator[tuple[int, bytes, int]]:
        """For each document that ends in these rows: that row, the key of its opening, and that of its whole or 0."""
        columns = {name: arrays[name].words for name in self._fields.values()}
        self._reader = self._reader or DocumentReader(self._schema, self._explained(columns))
        for number, values in enumerate(zip(*columns.values())):
            # A damaged row may have arrays of unequal length.
            row = dict(zip(columns, values))
            lengths = {len(row[name]) for role, name in self._fields.items() if role != ENDS}
            if len(lengths) == 1 and len(values[0]):
                yield from ((number, *keys) for keys in self._keys([row], are_last=False))

    def rest(self) -> Iterator[tuple[bytes, int]]:
        return self._keys([], are_last=True) if self._reader else iter(())

    def _keys(self, rows: list[dict[str, Array]], *, are_last: bool) -> Iterator[tuple[bytes, int]]:
        assert self._reader
        for document in self._reader.documents(rows, are_last=are_last):
            ids = document.ids[~is_token(document.ids, self._reader.end_id)].astype(np.int32)
            shortest = 1 if self.guessed_end is None else _SHORTEST_GUESSED
            if document.has_start and len(ids) >= (shortest if document.has_end else _OPENING_TOKENS):
                whole = xxhash.xxh3_64_intdigest(ids.data) if document.has_end else 0
                yield xxhash.xxh3_128_digest(ids[:_OPENING_TOKENS].data), whole

    def _explained(self, columns: Mapping[str, Ragged]) -> Metadata:
        """Another writer's header says nothing, so its first rows tell what they are."""
        metadata, fields = self._metadata, self._fields
        if contract_of(metadata):
            return metadata
        ids, end_id = columns[fields[IDS]], self._end_id
        is_all_learned = LABELS not in fields or (columns[fields[LABELS]].values != IGNORED).mean() > 0.99
        is_running = MASK not in fields and is_all_learned and not (ENDS in fields and LABELS not in fields)
        if is_running and end_id is None:
            end_id = self.guessed_end = _likely_end(ids.values)
        tails = Counter(int(row[-1]) for row in ids if len(row) > 2 and row[-1] == row[-2] == row[-3])
        pad_id = next((id_ for id_, _ in tails.most_common(1)), None)
        return Metadata(
            tokenizer=replace(metadata.tokenizer, eos_id=end_id, pad_id=pad_id),
            settings=Settings(layout="pretrain" if is_running else None),
        )


def _likely_end(ids: Array) -> int | None:
    """Special tokens stand at one end of a vocabulary, and at its upper end the ordinary ones are rare."""
    values, counts = np.unique(ids, return_counts=True)
    if len(values) < 2:
        return None
    is_frequent = counts[-1] >= 3 * np.median(counts[-1 - _NEIGHBOURS : -1])
    stands_apart = counts[-1] > 1 and values[-2] < 256 <= values[-1]
    return int(values[-1] if is_frequent or stands_apart else values[0])
