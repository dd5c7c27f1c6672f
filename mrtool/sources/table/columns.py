"""The columns of every format in two forms: a block of numbers, which is fast, and a list of any values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.text import NUMBER
from mrtool.errors import DataError, require
from mrtool.inputs.formats.csv_cells import CsvCells
from mrtool.inputs.formats.json_values import MinusZero
from mrtool.inputs.nested_columns import struct_members
from mrtool.model.chunks import Chunk, taken
from mrtool.model.ragged import Array, Ragged, Utf8, common_length, offsets_of
from mrtool.sources.table.cell_text import parse_lists, parse_numbers

EXACT_IN_FLOAT64 = 2**53
MOST_DIMENSIONS = 32


@dataclass(frozen=True, eq=False)
class Numbers:
    """Rows of numbers, none missing, whose shapes differ at most in their first size."""

    rows: Array | Ragged
    shape: tuple[int, ...]
    is_mixed: bool = False
    """Whether some of the floats were given as integers."""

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
        return self._raw.tolist() if isinstance(self._raw, (np.ndarray, CsvCells)) else list(self._raw)

    @cached_property
    def numbers(self) -> Numbers | None:
        return _python_numbers(self._raw)

    @cached_property
    def around_gaps(self) -> tuple[Part, Part] | None:
        """The single numbers and the other values apart, so that a few gaps do not slow down the whole column."""
        is_number = self._may_be_numbers()
        if is_number.all() or not is_number.any():
            return None
        plain, odd = (
            Part(rows, _column(taken(self._raw, rows), self.delimiter))
            for rows in map(np.flatnonzero, (is_number, ~is_number))
        )
        numbers = plain.column.numbers
        return (plain, odd) if numbers and not numbers.shape else None

    def _may_be_numbers(self) -> Array:
        if isinstance(self._raw, CsvCells):
            return self._raw.end_in_digits()
        return np.fromiter(map({int, float}.__contains__, map(type, self.values)), bool, len(self))

    def first(self) -> Any:
        return next(iter(self._raw[:1])) if self.delimiter else self.values[0]

    def texts(self, initials: Array) -> list[str] | None:
        """The values, if all are strings. Those whose first byte is not marked in `initials` may be left out."""
        if isinstance(self._raw, CsvCells):
            return self._raw.starting_with(initials).tolist()
        return self.values if set(map(type, self.values)) == {str} else None

    def utf8(self) -> Ragged | None:
        """The values as `Utf8`, if the format has them so."""
        return self._raw.utf8() if isinstance(self._raw, CsvCells) else None

    def to_keep(self) -> Column:
        """The same values in a form that is quick to pickle, without what can be made again cheaply."""
        vars(self).pop("values", None)
        # Cells keep their spelling, since the column may yet turn out to be text.
        numbers = None if self.delimiter else self.numbers
        if not numbers or numbers.is_mixed or isinstance(numbers.rows, Ragged):
            return self
        return _NumpyColumn(numbers.rows)


class Part(NamedTuple):
    rows: Array
    column: Column


class _Cells(Column):
    def __init__(self, raw: list[str] | CsvCells, delimiter: str) -> None:
        super().__init__(raw)
        self.delimiter = delimiter

    @cached_property
    def numbers(self) -> Numbers | None:
        first = self.first()
        if first.startswith("["):
            return _python_numbers(parse_lists(self.values) or [])
        if not NUMBER.match(first):
            return None
        flat = parse_numbers(
            self._raw.with_commas() if isinstance(self._raw, CsvCells) else ",".join(self._raw)
        )
        return Numbers(flat, ()) if flat is not None and len(flat) == len(self) and _is_exact(flat) else None


def with_decimal_points(column: Column) -> Column | None:
    """Cells that have decimal commas, respelt. None if some have points already."""
    if "." in "".join(column.values):
        return None
    return _Cells([cell if "[" in cell else cell.replace(",", ".") for cell in column.values], ",")


class _NumpyColumn(Column):
    def __init__(self, raw: Array) -> None:
        super().__init__(raw.astype(str) if raw.dtype.kind in "mM" else raw)
        self.dtype = raw.dtype if raw.dtype.kind in "biuf" else None

    @cached_property
    def numbers(self) -> Numbers | None:
        return None if self.dtype is None else Numbers(self._raw, self._raw.shape[1:])


class _RaggedColumn(Column):
    def __init__(self, raw: Ragged) -> None:
        super().__init__(raw)
        self.dtype = raw.values.dtype

    @cached_property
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

    def _may_be_numbers(self) -> Array:
        is_given: Array = self._raw.is_valid().to_numpy(zero_copy_only=False)
        return is_given & (self.dtype is not None)

    def utf8(self) -> Ragged | None:
        if self.holds is not str or self._is_time:
            return None
        _, bounds, data = self._raw.buffers()
        width = np.int64 if str(self._raw.type) == "large_string" else np.int32
        offsets = np.frombuffer(bounds, width)[self._raw.offset :][: len(self) + 1].astype(np.int64)
        return Utf8(np.frombuffer(data or b"", np.uint8), offsets)[:]

    @cached_property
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
    if isinstance(raw, Column):
        return raw
    if isinstance(raw, (list, CsvCells)):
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


def _is_exact(parsed: Array) -> bool:
    """Beyond this, an integer among the floats may have been rounded, or text may have overflowed."""
    return parsed.dtype.kind != "f" or not (np.abs(parsed) >= EXACT_IN_FLOAT64).any()


def _python_numbers(values: list[Any]) -> Numbers | None:
    levels = []
    while (kinds := set(map(type, values))) == {list}:
        levels.append(np.fromiter(map(len, values), np.int64, len(values)))
        values = list(chain.from_iterable(values))
    # Among integers alone, only the field tells what -0 is.
    is_float = float in kinds and kinds <= {int, float, MinusZero}
    if not (is_float or kinds in ({int}, {bool})):
        return None
    try:
        flat = np.fromiter(
            values, np.float64 if is_float else np.int64 if int in kinds else bool, len(values)
        )
    except OverflowError:
        return None
    if not _is_exact(flat):
        return None
    numbers = Numbers.of(flat, levels)
    return numbers and replace(numbers, is_mixed=len(kinds) > 1)
