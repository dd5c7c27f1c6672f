"""Documents: one text, or one list of ready-made ids, a record."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mrtool.model.chunks import Chunk, Count, Item, Reject
from mrtool.model.roles import IDS, LABELS, MASK
from mrtool.pipeline.contract import GROUP
from mrtool.sources.text import summary
from mrtool.sources.text.columns import encode_column, ready_ids
from mrtool.sources.text.sequences import Sequencer, Sequences, framed
from mrtool.tokens.tokenizer import Tokenizer


@dataclass(frozen=True)
class Documents:
    """Each document that is not empty stands between `before` and `after`."""

    column: str
    tokenizer: Tokenizer
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @property
    def columns(self) -> Sequence[str]:
        return (self.column,)

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        ids = encode_column(records, self.column, self.tokenizer, faults)
        return Sequences(framed(ids, self.before, self.after, ids.lengths > 0), faults)


@dataclass(frozen=True)
class ReadyIds:
    """Each list of ids is given the id `first` or `last`, unless it has it already."""

    column: str
    labels: str | None = None
    first: int | None = None
    last: int | None = None

    @property
    def columns(self) -> Sequence[str]:
        return (self.column, MASK, *filter(None, [self.labels]))

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        ids, *labels = ready_ids(records, self.column, faults, self.labels)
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


def whole_documents(sequencer: Sequencer, group: str | None, records: Chunk) -> Iterator[Item]:
    """The ids of each document that is not empty. `group` is the column of `--split-by`."""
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
            yield some
