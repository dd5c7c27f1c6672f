"""The keys of the rows of a conversion, and whether rows with equal keys are copies or alike by chance."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mrtool.checks.pieces import is_prose
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import read_groups
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.spool import Span, in_pieces
from mrtool.format import records
from mrtool.format.pages import RowGroup
from mrtool.model.batch import Batch
from mrtool.model.chunks import taken
from mrtool.model.ragged import Array, Utf8
from mrtool.model.row_keys import RowKeys, row_hashes
from mrtool.model.schema import Schema

_ROWS_SAMPLED = 2000
_MOST_CATEGORIES = 100
_MOST_OF_ONE_COLUMN = 20
_LONGEST_TAG = 32
_COUNTER = re.compile(r"(?i:(.*_)?(id|idx|index|no)|unnamed.*)|.*[a-z]I[Dd]|序号|编号")

Batches = Callable[[Schema], Iterable[Batch]]
"""This gives some fields of the rows of one run, in any process."""


def spooled(spans: Sequence[Span], schema: Schema) -> Batches:
    return partial(_of_spans, spans, schema)


def stored(old: OldSet) -> list[Batches]:
    """The runs of a set that is appended to."""
    files = map(DataFile, old.paths, old.headers)
    return [partial(_of_group, file, group) for file in files for group in file.header.row_groups]


def _of_spans(spans: Sequence[Span], schema: Schema, wanted: Schema) -> Iterator[Batch]:
    return (records.decode(span.read(), schema, wanted=wanted) for span in in_pieces(spans))


def _of_group(file: DataFile, group: RowGroup, wanted: Schema) -> Iterable[Batch]:
    return read_groups(file, [group], wanted)


def keys_of(batch: Batch, names: Sequence[str]) -> Array:
    """Two integers for each row, which are equal where these fields are."""
    return row_hashes(list(map(batch.flat, names)), len(batch))


@dataclass(frozen=True)
class Categories:
    """The values that each field of the samples has, or None for a field that has many."""

    values: Mapping[str, frozenset[Any] | None] = field(default_factory=dict)

    def after(self, batch: Batch, names: Sequence[str]) -> Categories:
        """With the values of a further batch."""
        still_few = (name for name in names if self.values.get(name, ()) is not None)
        return self.plus(Categories({name: _few_values(batch, name) for name in still_few}))

    def plus(self, other: Categories) -> Categories:
        joined = dict(self.values)
        for name, theirs in other.values.items():
            ours = joined.get(name, theirs)
            joined[name] = ours | theirs if ours and theirs and len(ours) <= _MOST_CATEGORIES else None
        return Categories(joined)

    def explain_repeats(self, rows: int) -> bool:
        """Whether this many rows must repeat each other by chance, as in a table of a few categories."""
        counts = self._counts
        # A single column of many values is a list of short texts.
        if not counts or (len(counts) == 1 and counts[0] > _MOST_OF_ONE_COLUMN):
            return False
        return max(counts) ** 2 <= rows and math.prod(counts) <= 10 * rows

    def are_used_up(self, rows: int) -> bool:
        """Whether this many rows have most combinations of the values, so that a new row is likely to repeat one."""
        return self.explain_repeats(rows) or (len(self._counts) > 1 and math.prod(self._counts) <= rows)

    @property
    def _counts(self) -> list[float]:
        return [len(some) if some else math.inf for some in self.values.values()]


def telling_fields(sample: Batch, keys: RowKeys) -> tuple[str, ...]:
    """The fields of the content that tell a sample, as some rows show. A copy may have another number or date."""
    sample = sample[:_ROWS_SAMPLED]
    fields = [sample.schema[name] for name in keys.content]
    if [field.type for field in fields] == ["bytes"]:
        # A record may have the name of its picture's format as bytes too.
        files = [name for name in (*keys.content, *keys.labels) if sample.schema[name].type == "bytes"]
        return (next((name for name in files if sample.flat(name).lengths.max() > _LONGEST_TAG), files[0]),)
    distinct = {name: set(sample.flat(name).view(np.uint8).to_bytes()) for name in keys.content}
    few = sample[:_MOST_CATEGORIES]
    texts = {field.name: map(str, few.columns[field.name]) for field in fields if field.type == "string"}
    prose = [
        name
        for name, some in texts.items()
        if 4 * len(distinct[name]) > len(few) and 2 * sum(map(is_prose, some)) > len(few)
    ]
    counters = [
        name for name in keys.content if _COUNTER.fullmatch(name) and len(distinct[name]) == len(sample)
    ]
    return tuple(prose or [name for name in keys.content if name not in counters] or keys.content)


def _few_values(batch: Batch, name: str) -> frozenset[Any] | None:
    column = batch.columns[name]
    if batch.schema[name].is_blob and not isinstance(column, Utf8):
        return None
    some = taken(column, np.arange(0, len(batch), 1 + len(batch) // _ROWS_SAMPLED))
    values = frozenset(some if isinstance(some, list) else some.tolist())
    if len(values) > _MOST_CATEGORIES or any(isinstance(value, str) and is_prose(value) for value in values):
        return None
    return values
