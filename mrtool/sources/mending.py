"""Leaving out rows of existing sets and changing their classes, while they are copied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrtool.model.batch import Batch
from mrtool.model.chunks import Chunk, Count, Item
from mrtool.model.contracts import Contract
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.schema import Schema
from mrtool.selection.relabelling import Relabelling
from mrtool.selection.selector import Selector
from mrtool.selection.subjects import Subjects


@dataclass(frozen=True, eq=False)
class Mending:
    """What is done to the rows of one shard. Tests see the old names of fields and classes."""

    schema: Schema
    metadata: Metadata
    contract: Contract | None
    where: str | Sequence[str]
    relabelling: Relabelling | None = None

    @cached_property
    def subjects(self) -> Subjects:
        return Subjects(self.schema, self.metadata, self.contract)

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.subjects, self.where)

    def mended(self, read: Callable[[], Iterable[Chunk]], first_row: int, dropped: Array) -> Iterator[Item]:
        """`first_row` is the number in its set of the first row that is read, and `dropped` are such numbers too."""
        for chunk in read():
            yield from self._items(chunk, np.arange(first_row, first_row + len(chunk)), dropped)
            first_row += len(chunk)

    def _items(self, chunk: Chunk, numbers: Array, dropped: Array) -> Iterator[Item]:
        passing = self.selector.chosen(Batch(self.schema, chunk.columns), numbers)
        kept = passing[~np.isin(numbers[passing], dropped)]
        for option, rows in (
            ("--where", len(chunk) - len(passing)),
            ("--drop-rows", len(passing) - len(kept)),
        ):
            if rows:
                yield Count(f"rows left out by {option}", rows)
        if not len(kept):
            return
        chunk = chunk if len(kept) == len(chunk) else chunk.take(kept)
        field, reasons = self.subjects.class_field, dict[int, str]()
        if field and self.relabelling and self.relabelling.labels:
            column, reasons = self.relabelling.column(self.subjects, Batch(self.schema, chunk.columns))
            chunk = replace(chunk, columns={**chunk.columns, field.name: column})
        for run in chunk.runs(reasons):
            yield chunk[run] if isinstance(run, slice) else run
