"""Documents: one text, or one list of ready-made ids, a record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mrtool.model.chunks import Chunk
from mrtool.model.roles import LABELS, MASK
from mrtool.sources.text.columns import encode_column, ready_ids
from mrtool.sources.text.sequences import Sequences, framed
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
