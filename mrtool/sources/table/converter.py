"""Turning the columns of records into values of their fields. The schema check that follows has the last word."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from mrtool._util.display import brief
from mrtool.inputs.formats.json_values import CrowdedError, MinusZero
from mrtool.inputs.formats.tfrecord_files import ByteStrings
from mrtool.model.chunks import Chunk, Reject
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field
from mrtool.sources.table import cell_text
from mrtool.sources.table.cell_text import MisspeltError
from mrtool.sources.table.columns import MOST_DIMENSIONS, Column, Numbers, columns_of, with_decimal_points


class _MissingError(Exception):
    """There is no value, and none to fill in."""


@dataclass(frozen=True)
class Target:
    """How one field is filled."""

    field: Field
    column: str
    fill: str | int | float | None = None
    chosen_type: str | None = None
    """What the user gave for the column with `--type`."""
    is_path: bool = False
    """Whether the values name files, and stay text until those are loaded."""


@dataclass(frozen=True)
class Converter:
    targets: Mapping[str, Target]
    """Each key is the name under which the conversion looks for the values."""
    decimal: str | None
    has_decimal_commas: bool = False
    """Whether files of semicolons are known to."""

    def convert(self, records: Chunk) -> Iterator[Chunk | Reject]:
        given, absent = columns_of(records), Column([None] * len(records))
        has_decimal_commas = self.has_decimal_commas or self._shows_decimal_commas(given)
        columns, counts = {}, {}
        faults: dict[int, Reject] = {}
        for key, target in self.targets.items():
            column = given.get(target.column, absent)
            decimal = self._decimal_marks(column, has_decimal_commas)
            columns[key] = _at_once(column, target, decimal)
            if columns[key] is None:
                columns[key], filled, reasons = _one_by_one(column, target, decimal)
                counts[f"empty values filled in {target.field.name}"] = filled
                for row, reason in reasons.items():
                    faults.setdefault(row, Reject(records.where(row), reason, target.field.name))
        whole = Chunk(
            columns,
            records.where,
            {name: filled for name, filled in counts.items() if filled.any()},
            length=len(records),
        )
        return whole.without(faults)

    def _shows_decimal_commas(self, given: Mapping[str, Column]) -> bool:
        """With a declared schema there is no first pass, and only these records can tell that 1.500 is 1500."""
        numbers = (target.column for target in self.targets.values() if target.field.is_number)
        columns = (given[name] for name in numbers if name in given and given[name].delimiter == ";")
        with_commas = (column.values for column in columns if "," in "".join(column.values))
        return any(map(cell_text.has_decimal_comma, chain.from_iterable(with_commas)))

    def _decimal_marks(self, column: Column, has_decimal_commas: bool) -> str:
        if not column.delimiter:
            return "."
        if column.delimiter == ";" and not self.decimal:
            return "," if has_decimal_commas else ".,"
        return self.decimal or "."


def _at_once(column: Column, target: Target, decimal: str) -> Any:
    """The whole column, if no value needs a look of its own."""
    field = target.field
    if field.is_number:
        pointed = with_decimal_points(column) if decimal == "," else column
        numbers = pointed.numbers if pointed else None
        # A float would hide a tiny fraction that an integer field must refuse.
        if not numbers or (column.delimiter and field.is_integer and numbers.flat.dtype.kind == "f"):
            return None
        return _shaped(numbers, field)
    if target.chosen_type == "json" or (column.delimiter and target.fill is not None):
        return None
    if field.type == "string" and (utf8 := column.utf8()):
        return utf8
    wanted = str if field.type == "string" or target.is_path else bytes
    holds = str if column.delimiter else column.holds
    return column.values if holds is wanted or set(map(type, column.values)) == {wanted} else None


def _one_by_one(column: Column, target: Target, decimal: str) -> tuple[list[Any], Array, dict[int, str]]:
    """The values, which of them were filled in, and why some rows have none."""
    converter = _ValueConverter(target, decimal, bool(column.delimiter))
    parts = column.around_gaps if target.field.is_number and not target.field.is_array else None
    if not parts or (numbers := _at_once(parts[0].column, target, decimal)) is None:
        return converter.convert_all(column.values)
    plain, odd = parts
    values, filled = np.empty(len(column), object), np.zeros(len(column), np.int64)
    values[plain.rows] = numbers
    others, filled[odd.rows], reasons = converter.convert_all(odd.column.values)
    values[odd.rows] = np.array(others, object)
    return values.tolist(), filled, {int(odd.rows[row]): reason for row, reason in reasons.items()}


def _shaped(numbers: Numbers, field: Field) -> Any:
    rows = numbers.rows
    if field.shape is None and numbers.shape == (1,):
        return numbers.flat.reshape(-1)
    is_flat = len(numbers.shape) == 1 and len(field.shape or ()) > 1
    if isinstance(rows, Ragged):
        return rows if is_flat or numbers.shape == field.shape else None
    return Ragged.from_matrix(rows) if is_flat else rows


class _ValueConverter:
    """The slow way, for a column that has gaps, odd spellings or values of several kinds."""

    def __init__(self, target: Target, decimal: str, is_cells: bool) -> None:
        self._target, self._field, self._decimal, self._is_cells = target, target.field, decimal, is_cells
        self._was_filled = False

    def convert_all(self, values: list[Any]) -> tuple[list[Any], Array, dict[int, str]]:
        field, column = self._field, self._target.column
        if field.is_number:
            convert = self._array if field.is_array else self._scalar
        else:
            convert = self._string if field.type == "string" or self._target.is_path else self._bytes
        converted: list[Any] = [None] * len(values)
        filled = np.zeros(len(values), np.int64)
        reasons = {}
        for row, value in enumerate(values):
            self._was_filled = False
            try:
                converted[row] = convert(value)
            except (MisspeltError, CrowdedError) as error:
                reasons[row] = f"{brief(value)} {error}"
            except _MissingError:
                advice = "" if field.type == "bytes" else f"; --fill {column}=VALUE gives one"
                reasons[row] = f"{'the value is missing' if value is None else 'a value is empty'}{advice}"
            if self._was_filled:
                filled[row] = 1
        return converted, filled, reasons

    def _fill(self) -> Any:
        if self._target.fill is None:
            raise _MissingError
        self._was_filled = True
        return self._target.fill

    def _string(self, value: Any) -> Any:
        if self._target.chosen_type == "json" and not self._is_cells:
            return cell_text.json_text(
                list(map(_text_if_utf8, value)) if isinstance(value, ByteStrings) else value
            )
        value = _only_item(value)
        if value is None or (value == "" and self._is_cells and self._target.fill is not None):
            return self._fill()
        if isinstance(value, bytes) and not isinstance(value := _text_if_utf8(value), str):
            raise MisspeltError("is not UTF-8 text; use a bytes field")
        return value if isinstance(value, str) else cell_text.json_text(value)

    def _bytes(self, value: Any) -> Any:
        value = _only_item(value)
        if value is None:
            return self._fill().encode()
        if cell_text.is_spelt_bytes(value):
            return cell_text.parse_bytes(value)
        if not isinstance(value, str):
            return value
        if self._target.chosen_type != "bytes":
            column = self._target.column
            raise MisspeltError(f"is text; add --load {column} if it names a file, or --type {column}=bytes")
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise MisspeltError("holds a lone surrogate, which UTF-8 cannot store") from None

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, (list, np.ndarray)):
            if len(value) > 1:
                raise MisspeltError("is a list, but the field is a scalar")
            value = value[0] if len(value) else None
        return self._number(value, self._decimal)

    def _number(self, value: Any, decimal: str) -> Any:
        if isinstance(value, MinusZero):
            return 0 if self._field.is_integer else float(value)
        if isinstance(value, (int, float, np.number)):
            return value
        if value is None or (isinstance(value, str) and cell_text.NO_VALUE.fullmatch(value)):
            return self._fill()
        if not isinstance(value, str):
            raise MisspeltError("is not a number")
        return cell_text.parse_number(value, decimal, whole=self._field.is_integer)

    def _array(self, value: Any) -> Any:
        field = self._field
        assert field.shape
        if isinstance(value, str):
            text, value = value, [] if cell_text.NO_VALUE.fullmatch(value) else cell_text.parse_list(value)
            if value is None:
                is_cut = cell_text.is_cut_list(text)
                raise MisspeltError(
                    "lacks its middle, as NumPy prints it" if is_cut else "is not a list like [1, 2]"
                )
        if value is None or (isinstance(value, (list, np.ndarray)) and not len(value)):
            return np.full([abs(size) for size in field.shape], self._fill())
        if not isinstance(value, (list, np.ndarray)):
            raise MisspeltError("is not a list")
        items = self._items(value, 1) if isinstance(value, list) else value
        is_flat = len(field.shape) > 1 and not isinstance(items[0], list)
        fills_shape = len(items) % field.size == 0 if field.is_variable else len(items) == field.size
        if is_flat and fills_shape:
            return np.array(items, object if isinstance(items, list) else None).reshape(field.shape)
        return items

    def _items(self, value: list[Any], depth: int) -> list[Any]:
        if set(map(type, value)) <= {int, float}:
            return value
        try:
            return [
                self._items(item, depth + 1)
                if isinstance(item, list) and depth < MOST_DIMENSIONS
                else self._number(item, ".")
                for item in value
            ]
        except MisspeltError:
            raise MisspeltError("is not a list of numbers") from None


def _only_item(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if not isinstance(value, ByteStrings):
        return value
    if len(value) > 1:
        raise MisspeltError("is several byte strings; --type COLUMN=json keeps them as JSON text")
    return value[0] if value else None


def _text_if_utf8(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
