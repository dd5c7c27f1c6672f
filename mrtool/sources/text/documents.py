"""Documents: one text, or one list of ready-made ids, a record."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrtool.model.chunks import Chunk, Count, Item, Reject
from mrtool.model.lengths import counted_lengths
from mrtool.model.ragged import Ragged
from mrtool.model.roles import IDS, IGNORED, LABELS, MASK
from mrtool.pipeline.contract import GROUP
from mrtool.sources.text import summary
from mrtool.sources.text.columns import encode_column, ready_ids
from mrtool.sources.text.sequences import Sequencer, Sequences, framed
from mrtool.tokens.tokenizer import Tokenizer


@dataclass(frozen=True)
class Documents:
    """Each document that is not empty stands between `before` and `after`."""

    columns: tuple[str, ...]
    """The column of the text. There are several if files name it differently."""
    tokenizer: Tokenizer
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        column = self.columns[0]
        if len(self.columns) > 1:
            rows = zip(*map(records.values, self.columns))
            texts = [next((value for value in row if value is not None), None) for row in rows]
            records = replace(records, columns={column: texts})
        ids = encode_column(records, column, self.tokenizer, faults)
        return Sequences(framed(ids, self.before, self.after, ids.lengths > 0), faults)


@dataclass(frozen=True)
class ReadyIds:
    """Each list of ids is given the id `first` or `last`, unless it has it already."""

    column: str
    labels: str | None = None
    first: int | None = None
    last: int | None = None
    pad_id: int | None = None
    """A run of it at the end of a conversation is padding, unless it is learned."""

    @property
    def columns(self) -> Sequence[str]:
        return (self.column, MASK, *filter(None, [self.labels]))

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        ids, *labels = ready_ids(records, self.column, faults, self.labels)
        if labels and self.pad_id is not None:
            real = np.append(-1, np.flatnonzero((ids.values != self.pad_id) | (labels[0].values != IGNORED)))
            lengths = np.maximum(real[np.searchsorted(real, ids.offsets[1:]) - 1] + 1 - ids.starts, 0)
            ids, *labels = (Ragged.gather(rows.values, rows.starts, lengths) for rows in (ids, *labels))
        if self.first is not None:
            lacking = ids.lengths > 0
            lacking[lacking] = ids.values[ids.starts[lacking]] != self.first
            ids = framed(ids, [self.first], [], lacking)
        if self.last is not None:
            lacking = ids.lengths > 0
            lacking[lacking] = ids.values[ids.offsets[1:][lacking] - 1] != self.last
            ids = framed(ids, [], [self.last], lacking)
        return Sequences(ids, faults, {LABELS: labels[0]} if labels else {})


class FinalTokens:
    """Records whose tokens are final."""

    columns = (IDS, LABELS)

    def sequences(self, records: Chunk) -> Sequences:
        labels = {LABELS: records.columns[LABELS]} if LABELS in records.columns else {}
        return Sequences(records.columns[IDS], {}, labels)


def whole_documents(sequencer: Sequencer, group: str | None, frame: int, records: Chunk) -> Iterator[Item]:
    """The ids of each document that is not empty.

    `group` is the column of `--split-by`, and `frame` the number of special tokens that a row adds.
    """
    sequences = sequencer.sequences(records)
    groups = {GROUP: list(map(str, records.values(group)))} if group else {}
    documents = Chunk({IDS: sequences.ids, **groups}, records.where)
    for run in records.runs(sequences.faults):
        if isinstance(run, Reject):
            yield run
            continue
        some = documents[run]
        filled = np.flatnonzero(some.columns[IDS].lengths)
        if len(filled) < len(some):
            yield Count(summary.EMPTY, len(some) - len(filled))
            some = some.take(filled)
        if len(some):
            yield from counted_lengths(some.columns[IDS].lengths + frame)
            yield some
