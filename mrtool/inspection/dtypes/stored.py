"""The memory that a writer stored for an array field."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field

_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class Sample:
    """The start of one row's memory, kept for an example."""

    where: str
    memory: bytes


class Stored:
    """One array field of a piece."""

    def __init__(self, field: Field, piece: Piece) -> None:
        column = piece.columns[field.name]
        assert isinstance(column, Ragged)
        self.field, self._piece, self._column = field, piece, column
        self._is_bytes = column.values.dtype == np.uint8
        self.nbytes: Array = column.lengths * (1 if self._is_bytes else field.dtype.itemsize)

    def __len__(self) -> int:
        return len(self._column)

    @cached_property
    def words(self) -> Ragged:
        """The whole values of the declared dtype; int64 if an int32 field holds one that is too large."""
        column, dtype = self._column, self.field.dtype
        if self._is_bytes:
            if (spare := self.nbytes % dtype.itemsize).any():
                column = Ragged.gather(column.values, column.starts, self.nbytes - spare)
            return column.view(dtype)
        values = column.values.astype(dtype, copy=False)
        is_cut = values.itemsize < column.values.itemsize and (values != column.values).any()
        return column if is_cut else Ragged(values, column.offsets)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest of `words`: NaN if there is a NaN, and zero if there are none."""
        values = self.words.values
        return (values.min().item(), values.max().item()) if len(values) else (0, 0)

    @property
    def overflows(self) -> bool:
        return bool(self.words.values.dtype != self.field.dtype)

    @property
    def is_misshapen(self) -> Array:
        """Which rows, other than empty ones, cannot have the declared shape."""
        return misshapen(self.field, self.nbytes, self.field.dtype.itemsize)

    def read_as(self, dtype: str, rows: Array) -> Ragged:
        """The memory of the rows that a mask chooses, as values of `dtype`."""
        memory = self._column if self._is_bytes else self.words
        return (memory if rows.all() else memory.take(np.flatnonzero(rows))).view(dtype)

    def sample(self, row: int) -> Sample:
        memory = (self._column if self._is_bytes else self.words).row(row)
        return Sample(self._piece.where(row), memory[: _SAMPLE_BYTES // memory.itemsize].tobytes())


def stored_arrays(fields: tuple[Field, ...], piece: Piece) -> dict[str, Stored]:
    return {field.name: Stored(field, piece) for field in fields if field.is_array}


def flat_values(piece: Piece, arrays: Mapping[str, Stored], name: str) -> Ragged:
    """The values of any field of a piece, with strings as UTF-8."""
    column = arrays[name].words if name in arrays else piece.columns[name]
    return column if isinstance(column, Ragged) else Ragged.from_matrix(column)


def misshapen(field: Field, sizes: Array, itemsize: int = 1) -> Array:
    """Which of these row sizes, other than zero, contradict the field's shape."""
    unit = field.size * itemsize
    wrong: Array = sizes % unit != 0 if field.is_variable else (sizes != unit) & (sizes > 0)
    return wrong


def is_filled(integers: Array) -> Array:
    """Which are more than what extends the sign of a neighbour."""
    filled: Array = (integers != 0) & (integers != -1)
    return filled
