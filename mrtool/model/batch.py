"""Rows of a schema, held as columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Union

import numpy as np
import xxhash

from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field, Schema

Column = Union[Array, Ragged, list[str]]
Row = dict[str, Any]

_BYTES_TO_A_COLUMN = 512


def least_batch_bytes(columns: int) -> int:
    """Each column of a batch has a fixed cost, so a wide table needs larger batches to take linear time."""
    return _BYTES_TO_A_COLUMN * columns


@dataclass(frozen=True, eq=False)
class Batch:
    """Columns whose values are known to fit their fields.

    Scalars and fixed-shape arrays are one array with a row along the first axis, variable-shape arrays
    and bytes are `Ragged`, and strings are a list, or `Utf8` if a source gave them so.
    """

    schema: Schema
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: slice) -> Batch:
        return Batch(self.schema, {name: column[rows] for name, column in self.columns.items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Batch]) -> Batch:
        """The rows of all parts, one part after another."""
        if len(parts) == 1:
            return parts[0]
        schema = parts[0].schema
        return cls(schema, {name: _joined([part.columns[name] for part in parts]) for name in schema.names})

    @property
    def nbytes(self) -> int:
        """The bytes of the values, counting one for a character."""
        columns = (
            column.values if isinstance(column, Ragged) else column for column in self.columns.values()
        )
        return sum(sum(map(len, column)) if isinstance(column, list) else column.nbytes for column in columns)

    def flat(self, name: str) -> Ragged:
        """A column as flat rows: numbers in C order, strings as UTF-8."""
        column = self.columns[name]
        if isinstance(column, list):
            return Ragged.from_texts(column)
        return column if isinstance(column, Ragged) else Ragged.from_matrix(column)

    def rows(self, *, copy: bool = False) -> Iterator[Row]:
        """Each row as a dict of NumPy scalars, arrays of the declared shape, `bytes` and `str`.

        With `copy`, an array can be changed in place, and one that is kept does not hold on to the whole batch.
        """
        columns: list[Iterable[Any]] = []
        for field in self.schema.fields:
            values = values_of(field, self.columns[field.name])
            columns.append(map(np.ndarray.copy, values) if copy and field.is_array else values)
        return map(dict, map(zip, repeat(self.schema.names), zip(*columns)))

    def digests(self) -> Array:
        """A 64-bit hash of each row's values, for comparing what was read with what was given."""
        digests = [0] * len(self)
        for name in sorted(self.schema.names):
            digests = list(map(xxhash.xxh3_64_intdigest, self.flat(name).to_bytes(), digests))
        return np.array(digests, np.uint64)


def values_of(field: Field, column: Column) -> Sequence[Any]:
    """The value of each row of a column."""
    if field.type == "string" or not isinstance(column, Ragged):
        return list(column)
    if field.shape is None:
        return column.to_bytes()
    return [row.reshape(field.shape) for row in column]


def _joined(columns: Sequence[Any]) -> Column:
    if isinstance(columns[0], list):
        return [text for column in columns for text in column]
    return Ragged.concatenate(columns) if isinstance(columns[0], Ragged) else np.concatenate(columns)
