"""Scalars stacked into arrays, and many samples in a row, since MindDataset pays for each scalar and each row.

Samples are folded last, so that they are compared, shuffled, split and counted as they would be without it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mrtool._util.display import MIB, counted, format_size
from mrtool.dataset.writing.spool import Span, byte_count, cut, read_all, row_count, spool_all
from mrtool.errors import Advice, DataError
from mrtool.format import records
from mrtool.model.batch import Batch, Column
from mrtool.model.casts import cast_or_raise
from mrtool.model.schema import Field, Schema
from mrtool.pipeline.equal_rows import Batches
from mrtool.pipeline.row_order import Arranger, Step

_TASK_BYTES = 4 * MIB
_KEEP = Advice("To store them in a shorter last row, so that rows cannot be batched", remainder="keep")


@dataclass(frozen=True)
class Folding:
    samples: Schema
    stacks: Mapping[str, Sequence[str]]
    """The scalars of each array. They have one type."""
    group: int | None
    """The number of samples in a row."""
    remainder: str | None
    """Whether to `drop` or `keep` the samples that do not fill the last row. By default they stop the run."""

    @cached_property
    def schema(self) -> Schema:
        """The fields of the rows. An array stands where its first scalar stood."""
        arrays = {
            member: Field(name, self.samples[member].type, (len(members),))
            for name, members in self.stacks.items()
            for member in members
        }
        fields = list(dict.fromkeys(arrays.get(field.name, field) for field in self.samples.fields))
        if self.group:
            first = -1 if self.remainder == "keep" else self.group
            fields = [replace(field, shape=(first, *(field.shape or ()))) for field in fields]
        index, scalars = self.samples.index_fields, {field.name for field in fields if not field.is_blob}
        return Schema(
            tuple(fields), self.samples.description, index and tuple(n for n in index if n in scalars)
        )

    def rows_for(self, samples: int) -> int:
        whole, rest = divmod(samples, self.group or 1)
        return whole + 1 if rest and self.remainder == "keep" else whole

    def kept(self, part: str, spans: Sequence[Span], *, may_be_empty: bool) -> list[Span]:
        """The samples that are stored. None is left out unless the user has said so."""
        count = row_count(spans)
        rest = count % (self.group or 1)
        if not rest or self.remainder == "keep":
            return list(spans)
        start = f"{part or 'The input'} has {counted(count, 'sample')}"
        if rest == count and not may_be_empty:
            raise DataError(f"{start}, too few for a row of {self.group:,}.", _KEEP)
        if self.remainder is None:
            raise DataError(
                f"{start}, which leaves {rest:,} after the last full row of {self.group:,}.",
                Advice("To leave them out", remainder="drop"),
                _KEEP,
            )
        return cut(spans, [count - rest])[0]

    def rows(self, arranger: Arranger, place: int, spans: Sequence[Span], largest: int) -> list[Span]:
        """The rows of these samples. `largest` is the size of a page."""
        if not spans:
            return []
        count, group, step = row_count(spans), self.group or 1, arranger.step("fold", place, 0)
        size = group * (1 + count * _TASK_BYTES // (group * byte_count(spans)))
        runs = cut(spans, (min(size, count - start) for start in range(0, count, size)))
        calls = (partial(self._spooled, step.at(number), run) for number, run in enumerate(runs))
        rows = [span for done in arranger.engine.run(calls) for span in done]
        if (found := max(span.segment.largest_record for span in rows)) > largest:
            raise DataError(
                f"A row would take {format_size(found)}, but a page holds {format_size(largest)}. "
                "Give a smaller --group, or stack fewer columns."
            )
        return rows

    def fold(self, samples: Batch) -> Iterator[Batch]:
        """The full rows, and then a shorter one if samples are left."""
        columns: dict[str, Any] = dict(samples.columns)
        stacked = {name: np.stack([columns[m] for m in members], 1) for name, members in self.stacks.items()}
        columns.update(stacked)
        if not self.group:
            yield Batch(self.schema, {name: columns[name] for name in self.schema.names})
            return
        full = len(samples) - len(samples) % self.group
        for start, stop, size in ((0, full, self.group), (full, len(samples), len(samples) - full)):
            if stop > start:
                rows = {
                    n: columns[n][start:stop].reshape(-1, size, *columns[n].shape[1:])
                    for n in self.schema.names
                }
                yield cast_or_raise(self.schema, rows, str)

    def unfolded(self, run: Batches) -> Batches:
        """The samples in a run of rows."""
        return partial(self._unfold, run)

    def _spooled(self, step: Step, spans: Sequence[Span]) -> list[Span]:
        stored = read_all(spans)
        batches = self.fold(records.decode(stored, self.samples))
        return spool_all(
            step.stem, ((records.encode(b), b.digests() if step.with_digests else None) for b in batches)
        )

    def _unfold(self, run: Batches, _wanted: Schema) -> Iterator[Batch]:
        for rows in run(self.schema):
            columns: dict[str, Column] = {}
            for name in self.schema.names:
                if members := self.stacks.get(name):
                    columns.update(zip(members, rows.flat(name).values.reshape(-1, len(members)).T.copy()))
                elif self.group:
                    columns[name] = rows.flat(name).values.reshape(-1, *(self.samples[name].shape or ()))
                else:
                    columns[name] = rows.columns[name]
            yield Batch(self.samples, columns)


def sample_schema(rows: Schema, stacks: Mapping[str, Sequence[str]], *, is_grouped: bool) -> Schema:
    """The fields that were folded into these."""
    fields: list[Field] = []
    for field in rows.fields:
        if field.name in stacks:
            fields += (Field(member, field.type) for member in stacks[field.name])
        else:
            fields.append(replace(field, shape=(field.shape or ())[1:] or None) if is_grouped else field)
    return replace(rows, fields=tuple(fields))
