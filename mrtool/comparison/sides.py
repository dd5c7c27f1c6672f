"""One of two sets, read in a form in which equal values are equal bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mrtool._util.progress import Advance
from mrtool.dataset.reading.reader import Dataset, read_batches
from mrtool.dataset.sets import ShardSet
from mrtool.model.batch import Batch, Column, Row
from mrtool.model.ragged import Ragged
from mrtool.model.schema import FLOAT_TYPES, INTEGER_TYPES, Field, Schema

_KINDS = (INTEGER_TYPES, FLOAT_TYPES, ("string", "bytes"))


def shared_fields(one: Schema, other: Schema) -> tuple[Field, ...]:
    """The fields whose values can be compared, each in a type that holds the values of both without loss."""
    pairs = [(one[name], other[name].type) for name in sorted(one.names) if name in other]
    return tuple(
        field if field.type == theirs else replace(field, type=kind[-1])
        for field, theirs in pairs
        for kind in _KINDS
        if field.type in kind and theirs in kind
    )


class Side:
    """A side gives the rows of a set in the `fields` that it shares with the other."""

    def __init__(self, found: ShardSet, fields: Sequence[Field]) -> None:
        self._found, self._data = found, Dataset(found)
        self.schema = Schema(tuple(fields))

    def batches(self, advance: Advance) -> Iterator[Batch]:
        """Every column is `Ragged`, whatever its field."""
        for path, header in zip(self._found.paths, self._found.checked_headers()):
            for batch in read_batches(path, header):
                yield Batch(
                    self.schema, {f.name: _comparable(batch.flat(f.name), f) for f in self.schema.fields}
                )
                advance(len(batch))

    def row(self, number: int | None) -> Row:
        """A row as the set holds it, or no fields for None."""
        return {} if number is None else self._data[number]

    def close(self) -> None:
        self._data.close()


def _comparable(column: Ragged, field: Field) -> Column:
    values = column.values.astype(field.dtype, copy=False)
    # Writers give NaN different bits, which no trainer tells apart.
    if field.type in FLOAT_TYPES and (is_nan := np.isnan(values)).any():
        values = np.where(is_nan, field.dtype.type("nan"), values)
    return Ragged(values, column.offsets)
