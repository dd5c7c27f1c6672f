"""The documents and conversations of a set of tokens, as they were before they were laid out in rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrtool.model.batch import Row
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.roles import IDS, IGNORED, LABELS
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of
from mrtool.model.token_rows import RowTokens, TokenRows, is_token

# Text that has no end tokens must not be gathered in memory.
_LONGEST_DOCUMENT = 1 << 24


@dataclass(frozen=True, eq=False)
class Stretch:
    """The tokens of one row, without its padding."""

    tokens: RowTokens
    """Its `ends` has the place after each document that ends in the row."""
    goes_on: bool
    """Whether the next row continues what follows the last end."""


@dataclass(frozen=True, eq=False)
class Document:
    ids: Array
    is_learned: Array
    has_start: bool = True
    has_end: bool = True
    """Each is false where the set lacks that part of the document, or does not tell."""

    @property
    def is_whole(self) -> bool:
        return self.has_start and self.has_end


class DocumentReader:
    """A reader is given each row of a set once, in order."""

    def __init__(self, schema: Schema, metadata: Metadata) -> None:
        self.rows, settings, contract = TokenRows(schema, metadata), metadata.settings, contract_of(metadata)
        self.end_id, self._pad_id = metadata.tokenizer.eos_id, metadata.tokenizer.pad_id
        self.is_in_order = settings.keeps_order
        self._continues = settings.overflow == "continue"
        self._marks_starts = bool(contract and contract.end_token == "before") and self.end_id is not None
        self._is_shifted = bool(settings.shifted_labels) and LABELS in self.rows.fields
        self._seams = frozenset(settings.appended_at or ())
        self._width = schema[self.rows.fields[IDS]].size
        self._has_seen_end = self._is_pad_text = False
        self.rows_read = 0
        self._held: tuple[Row, ...] = ()
        self._open: list[tuple[Array, Array]] = []
        self._open_tokens = 0
        self._has_start = self.is_in_order or not self.rows.is_running_text

    @property
    def joins_rows(self) -> bool:
        """Whether a document that spans rows can be put together again."""
        is_marked = self._marks_starts or (self.rows.is_running_text and self.end_id is not None)
        return self.is_in_order and is_marked

    def stretches(self, rows: Iterable[Row], *, are_last: bool = True) -> Iterator[Stretch]:
        """A row waits for the one after it, which tells whether it goes on."""
        for row in rows:
            yield from (self._stretch(held, row) for held in self._held)
            self._held = (row,)
        if are_last:
            yield from (self._stretch(held, None) for held in self._held)
            self._held = ()

    def documents(self, rows: Iterable[Row], *, are_last: bool = True) -> Iterator[Document]:
        for stretch in self.stretches(rows, are_last=are_last):
            ids, is_learned, start = stretch.tokens.ids, stretch.tokens.is_learned, 0
            for end in stretch.tokens.ends:
                self._open.append((ids[start:end], is_learned[start:end]))
                yield self._closed(has_end=True)
                start = end
            if start < len(ids):
                self._open.append((ids[start:], is_learned[start:]))
                self._open_tokens += len(ids) - start
            if self._open and (not stretch.goes_on or self._open_tokens > _LONGEST_DOCUMENT):
                yield self._closed(has_end=False)
                self._has_start = self.joins_rows and not stretch.goes_on
            if self.rows.is_running_text and not self.joins_rows:
                self._has_start = False

    def _closed(self, *, has_end: bool) -> Document:
        parts, has_start = self._open, self._has_start
        ids, is_learned = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))
        self._open, self._open_tokens, self._has_start = [], 0, True
        return Document(ids, is_learned, has_start, has_end)

    def _stretch(self, row: Row, following: Row | None) -> Stretch:
        self.rows_read += 1
        if self.rows_read in self._seams or not self.joins_rows:
            following = None
        if self.rows.is_running_text:
            return self._running_text(row, following)
        tokens = self.rows.read(row)
        if self._is_shifted and (last := row[self.rows.fields[LABELS]][-1]) != IGNORED:
            # The last token of a conversation that just fits is stored only as a label.
            tokens = RowTokens(np.append(tokens.ids, last), np.append(tokens.is_learned, True), [])
        count = len(tokens.ids)
        may_go_on = self._continues and count == self._width
        goes_on = may_go_on and following is not None and following[self.rows.fields[IDS]][0] != self.end_id
        is_open = goes_on or (may_go_on and not self.joins_rows)
        ends = [end for end in tokens.ends if end < count] + ([] if is_open or not count else [count])
        return Stretch(replace(tokens, ends=ends), goes_on)

    def _running_text(self, row: Row, following: Row | None) -> Stretch:
        fields = self.rows.fields
        ids, goes_on = row[fields[IDS]], following is not None
        if LABELS not in fields:
            length = self._unpadded_length(row, goes_on)
            ids, goes_on = ids[:length], goes_on and length == len(ids)
        elif not self.joins_rows:
            ids = self.rows.read(row).ids
        elif following is None or row[fields[LABELS]][-1] != following[fields[IDS]][0]:
            # The text ends here, or sets were merged here, so no later row has the last label as its first id.
            ids, goes_on = np.append(ids[0], row[fields[LABELS]][row[fields[LABELS]] != IGNORED]), False
        ends = (np.flatnonzero(is_token(ids, self.end_id)) + 1).tolist()
        self._has_seen_end |= bool(ends)
        return Stretch(RowTokens(ids, np.ones(len(ids), bool), ends), goes_on)

    def _unpadded_length(self, row: Row, goes_on: bool) -> int:
        """Without labels or a mask, the id of the padding may also be the end token or a token of the text."""
        ids, count = row[self.rows.fields[IDS]], len(self.rows.read(row).ids)
        if self._pad_id == self.end_id:
            return min(count + 1, len(ids))
        self._is_pad_text |= bool(is_token(ids[:count], self._pad_id).any())
        may_be_text = goes_on and self._is_pad_text and count + 1 == len(ids)
        is_padded = (ids[count - 1] == self.end_id and not may_be_text) or not (goes_on or self._has_seen_end)
        return count if is_padded else len(ids)
