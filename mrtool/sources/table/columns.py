"""The columns of every format in two forms: a block of numbers, which is fast, and a list of any values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from mrtool.errors import DataError, require
from mrtool.inputs.formats.json_values import MinusZero
from mrtool.inputs.nested_columns import struct_members
from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array, Ragged, common_length, offsets_of
from mrtool.sources.table.cell_text import parse_all

EXACT_IN_FLOAT64 = 2**53
MOST_DIMENSIONS = 32


@dataclass(frozen=True, eq=False)
class Numbers:
    """Rows of numbers, none missing, whose shapes differ at most in their first size."""

    rows: Array | Ragged
    shape: tuple[int, ...]

    @property
    def flat(self) -> Array:
        return self.rows.values if isinstance(self.rows, Ragged) else self.rows

    @classmethod
    def of(cls, flat: Array, levels: Sequence[Array]) -> Numbers | None:
        """`levels` are the lengths of the lists at each depth."""
        if not levels:
            return cls(flat, ())
        first, *inner = (common_length(lengths) or -1 for lengths in levels)
        if -1 in inner or not levels[0].all() or len(levels) >= MOST_DIMENSIONS:
            return None
        if first > 0:
            return cls(flat.reshape(-1, first, *inner), (first, *inner))
        return cls(Ragged(flat, offsets_of(levels[0]) * int(np.prod(inner))), (-1, *inner))


class Column:
    """Python values, as JSON gives them."""

    delimiter: str | None = None
    """This is set if the values are cells of CSV."""
    dtype: np.dtype[Any] | None = None
    """The type of the numbers, if the format declares it."""
    holds: type | None = None
    """`str` or `bytes`, if the format declares that every value is."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def __len__(self) -> int:
        return len(self._raw)

    @cached_property
    def values(self) -> list[Any]:
        return list(self._raw.tolist() if isinstance(self._raw, np.ndarray) else self._raw)

    def numbers(self) -> Numbers | None:
        return _python_numbers(self.values)


class _Cells(Column):
    def __init__(self, raw: list[str], delimiter: str) -> None:
        super().__init__(raw)
        self.delimiter = delimiter

    def numbers(self) -> Numbers | None:
        values = parse_all(self._raw)
        numbers = _python_numbers(values) if values else None
        # Lists are numbers only if each cell is a whole list.
        return numbers if numbers and bool(numbers.shape) == self._raw[0].startswith("[") else None


def with_decimal_points(column: Column) -> Column | None:
    """Cells that have decimal commas, respelt. None if some have points already."""
    if "." in "".join(column.values):
        return None
    return _Cells([cell if "[" in cell else cell.replace(",", ".") for cell in column.values], ",")


class _NumpyColumn(Column):
    def __init__(self, raw: Array) -> None:
        super().__init__(raw.astype(str) if raw.dtype.kind in "mM" else raw)
        self.dtype = raw.dtype if raw.dtype.kind in "biuf" else None

    def numbers(self) -> Numbers | None:
        return None if self.dtype is None else Numbers(self._raw, self._raw.shape[1:])


class _RaggedColumn(Column):
    def __init__(self, raw: Ragged) -> None:
        super().__init__(raw)
        self.dtype = raw.values.dtype

    def numbers(self) -> Numbers | None:
        return Numbers.of(self._raw.values, [self._raw.lengths])


class _ArrowColumn(Column):
    def __init__(self, raw: Any) -> None:
        pyarrow = require("pyarrow", "tables")
        types = pyarrow.types
        raw = raw.dictionary_decode() if types.is_dictionary(raw.type) else raw
        if isinstance(raw, pyarrow.ExtensionArray):
            raw = _without_extension(raw)
        self._is_time = types.is_temporal(raw.type) and not types.is_interval(raw.type)
        if self._is_time or types.is_decimal(raw.type):
            raw = raw.cast(pyarrow.string())
        super().__init__(raw)
        leaf = raw.type
        while _is_list(leaf):
            leaf = leaf.value_type
        if types.is_integer(leaf) or types.is_floating(leaf) or types.is_boolean(leaf):
            self.dtype = pyarrow.array([], leaf).to_numpy(zero_copy_only=False).dtype
        elif not raw.null_count:
            self.holds = {"string": str, "binary": bytes}.get(str(raw.type).removeprefix("large_"))

    @cached_property
    def values(self) -> list[Any]:
        if self._is_time and _has_unspelt_date(self._raw):
            raise DataError(
                "A column of dates or times has a value beyond the calendar; its unit may be wrong. "
                "Save it as integers, or leave it out with --drop."
            )
        try:
            return list(self._raw.to_pylist())
        except (ValueError, OverflowError):
            raise DataError(
                f"A column of the type {self._raw.type} cannot be read. Leave it out with --drop."
            ) from None

    def numbers(self) -> Numbers | None:
        if self.dtype is None:
            return None
        array, levels = self._raw, []
        while not array.null_count and _is_list(array.type):
            size = getattr(array.type, "list_size", None)
            levels.append(np.diff(array.offsets.to_numpy()) if size is None else np.full(len(array), size))
            array = array.flatten()
        return None if array.null_count else Numbers.of(array.to_numpy(zero_copy_only=False), levels)


def columns_of(records: Chunk) -> dict[str, Column]:
    """The members of an Arrow struct are columns of their own, like `image.bytes`."""
    columns: dict[str, Column] = {}
    for name, whole in records.columns.items():
        for key, raw in struct_members(name, whole):
            columns[key] = _column(raw, records.delimiter)
    return columns


def _column(raw: Any, delimiter: str | None) -> Column:
    if isinstance(raw, list):
        return _Cells(raw, delimiter) if delimiter else Column(raw)
    if isinstance(raw, Ragged):
        return _RaggedColumn(raw)
    return _NumpyColumn(raw) if isinstance(raw, np.ndarray) else _ArrowColumn(raw)


def _has_unspelt_date(texts: Any) -> bool:
    """For a date that it cannot spell, Arrow gives a remark in its place."""
    compute = require("pyarrow.compute", "tables")
    return bool(compute.any(compute.starts_with(texts, "<value out of range")).as_py())


def _is_list(kind: Any) -> bool:
    types = require("pyarrow", "tables").types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _without_extension(array: Any) -> Any:
    """A tensor is stored flat, with its shape in its type."""
    shape, storage = getattr(array.type, "shape", None), array.storage
    if not shape or array.null_count:
        return storage
    nested = storage.flatten()
    for size in reversed(shape):
        nested = require("pyarrow", "tables").FixedSizeListArray.from_arrays(nested, size)
    return nested


def _python_numbers(values: list[Any]) -> Numbers | None:
    levels = []
    while (kinds := set(map(type, values))) == {list}:
        levels.append(np.fromiter(map(len, values), np.int64, len(values)))
        values = list(chain.from_iterable(values))
    # Among integers alone, only the field tells what -0 is.
    if not kinds or not kinds <= ({int, float, MinusZero} if float in kinds else {int}):
        return None
    try:
        flat = np.fromiter(values, np.float64 if float in kinds else np.int64, len(values))
    except OverflowError:
        return None
    # Beyond this, an integer among the floats may have been rounded, or text may have overflowed.
    if float in kinds and not (np.abs(flat) < EXACT_IN_FLOAT64).all():
        return None
    return Numbers.of(flat, levels)
