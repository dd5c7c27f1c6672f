"""Reading rows from anywhere in a set, singly or as columns, whichever way is the faster."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate
from typing import Any

import numpy as np

from mrtool._util.display import MIB
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.lookup import FEW_ROWS, lookups_of
from mrtool.dataset.sets import unreadable
from mrtool.errors import FormatError
from mrtool.format.pages import BLOB_PAGE
from mrtool.format.records import Records
from mrtool.format.row_decoder import LARGE_ROW, RowDecoder
from mrtool.model.batch import Batch, Column, Row, values_of
from mrtool.model.ragged import Array
from mrtool.model.schema import Field, Schema

Columns = dict[str, Any]

_STEP_BYTES, _STEP_ROWS = 4 * MIB, 2**16
# This bounds the bytes between records that are read along with them.
_ROWS_TO_A_READ = 4096


class RowPicker:
    """A picker gives some fields of rows whose numbers are known to be in range."""

    def __init__(self, files: Sequence[DataFile], *, keeps_offsets: bool = True) -> None:
        self._files, header = files, files[0].header
        self._starts = [0, *accumulate(file.header.rows for file in files)]
        self.count = self._starts[-1]
        rows = max(self.count, 1)
        self._lookups = lookups_of(files, keeps_offsets)
        pages = [page for file in files for page in file.header.pages]
        self._row_bytes = sum(page.page_size for page in pages) // rows + 1
        self._raw_bytes = sum(page.page_size for page in pages if page.page_type != BLOB_PAGE) // rows + 1
        self.decoder = RowDecoder(header.schema, header.schema, packed=header.packed)

    def only(self, wanted: Schema) -> RowPicker:
        """A picker of fewer fields, which shares the files and offsets of this one."""
        picker, header = copy(self), self._files[0].header
        picker.decoder = RowDecoder(header.schema, wanted, packed=header.packed)
        if not picker.decoder.needs_blobs:
            picker._row_bytes = self._raw_bytes
        return picker

    @property
    def step(self) -> int:
        """How many rows are best read at once. The more there are, the more neighbours can share a read."""
        return max(min(_STEP_BYTES // self._row_bytes, _STEP_ROWS), 1)

    def row(self, row: int) -> Row:
        shard, decoder = bisect_right(self._starts, row) - 1, self.decoder
        try:
            return decoder.row(*self._lookups[shard].read(row - self._starts[shard], decoder.needs_blobs))
        except FormatError as error:
            raise unreadable(self._files[shard].path, error) from None

    def rows(self, rows: Array) -> list[Row]:
        if self._is_better_singly(rows):
            return list(map(self.row, rows.tolist()))
        return [row for batch in self._batches(rows) for row in batch.rows(copy=True)]

    def columns(self, rows: Array) -> Columns:
        fields = self.decoder.wanted.fields
        if self._is_better_singly(rows):
            found = self.rows(rows)
            return {field.name: _stacked(field, [row[field.name] for row in found]) for field in fields}
        batch = Batch.concatenate(list(self._batches(rows)))
        return {field.name: _given(field, batch.columns[field.name]) for field in fields}

    def batch(self, rows: Array) -> Batch:
        """Up to `step` rows."""
        return self.decoder.batch(self._records(rows))

    def close(self) -> None:
        for lookup in self._lookups:
            lookup.close()

    def _is_better_singly(self, rows: Array) -> bool:
        return len(rows) < FEW_ROWS or self._row_bytes > LARGE_ROW

    def _batches(self, rows: Array) -> Iterator[Batch]:
        for start in range(0, len(rows), self.step):
            some = rows[start : start + self.step]
            try:
                yield self.batch(some)
            except FormatError:
                # Reading them singly names the file at fault.
                for row in some.tolist():
                    self.row(row)
                raise

    def _records(self, rows: Array) -> Records:
        """The records of these rows, which are read in the order of the files."""
        ordered, places = np.unique(rows, return_inverse=True)
        bounds, parts = np.searchsorted(ordered, self._starts).tolist(), []
        for lookup, first, start, stop in zip(self._lookups, self._starts, bounds, bounds[1:]):
            for at in range(start, stop, _ROWS_TO_A_READ):
                some = ordered[at : min(at + _ROWS_TO_A_READ, stop)]
                parts.append(lookup.read_many(some - first, self.decoder.needs_blobs))
        found = Records.concatenate(parts)
        return found if np.array_equal(ordered, rows) else found.take(places)


def _stacked(field: Field, values: list[Any]) -> Array | list[Any]:
    if field.is_variable or not field.is_number:
        return values
    return np.array(values, field.dtype).reshape(-1, *field.shape or ())


def _given(field: Field, column: Column) -> Array | list[Any]:
    """A column of a batch in a form that callers may change in place."""
    if isinstance(column, np.ndarray):
        return np.require(column, requirements=["C", "W", "A"])
    values = values_of(field, column)
    return [value.copy() for value in values] if field.is_array else list(values)
