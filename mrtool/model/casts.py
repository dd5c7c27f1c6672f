"""The schema check: turn given values into columns of the declared type, or say why they don't fit."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.errors import DataError
from mrtool.model.batch import Batch, Column, values_of
from mrtool.model.ragged import Array, Ragged, Utf8
from mrtool.model.schema import Field, Schema

_EXACT_IN_FLOAT64 = 2**53
_NOT_REAL = (complex, np.complexfloating, np.timedelta64)
_MASKED = "the value is masked, and MindRecord has no missing values"
_EMPTY_ARRAY = "the array is empty, and MindSpore would read it as one arbitrary number"


class _UnfitError(Exception):
    """Some value of a column does not fit. The message describes it when the column has one row."""


@dataclass(frozen=True)
class BadValue:
    """A value that cannot be stored."""

    row: int
    field: str
    reason: str


def cast_rows(schema: Schema, columns: Mapping[str, Any]) -> Iterator[Batch | BadValue]:
    """Yield, in order, the runs of rows that fit and a `BadValue` for each row that does not.

    A column is an array, a list with an item a row, or `Ragged` values in C order.
    """
    rows = count_rows(schema, columns)
    pending = [(0, rows)] if rows else []
    while pending:
        start, stop = pending.pop()
        cast = {}
        try:
            for field in schema.fields:
                column = columns[field.name]
                cast[field.name] = _cast(
                    schema, field, column if stop - start == rows else column[start:stop]
                )
        except _UnfitError as error:
            if stop - start == 1:
                yield BadValue(start, field.name, str(error))
            else:
                # Halving keeps the checks vectorised, and costs nothing on clean data.
                middle = (start + stop) // 2
                pending += [(middle, stop), (start, middle)]
        else:
            yield Batch(schema, cast)


def cast_or_raise(schema: Schema, columns: Mapping[str, Any], where: Callable[[int], str]) -> Batch:
    """One or more rows as one batch. The first bad value is an error, in which `where` names its row."""
    batches = []
    for item in cast_rows(schema, columns):
        if isinstance(item, BadValue):
            raise DataError(f"{where(item.row)}, field {item.field}: {item.reason}.")
        batches.append(item)
    return Batch.concatenate(batches)


def cast_value(schema: Schema, field: Field, value: Any) -> Any:
    """One value in the form that reading gives. If it does not fit, the error names the field alone."""
    try:
        return values_of(field, _cast(schema, field, [value]))[0]
    except _UnfitError as error:
        raise DataError(f"field {field.name}: {error}.") from None


def count_rows(schema: Schema, columns: Mapping[str, Any]) -> int:
    """The number of rows in the columns that the schema names."""
    lengths = {}
    for name in schema.names:
        if name not in columns:
            raise DataError(f"Field {name} is missing; the columns are {listed(columns) or 'none'}.")
        column = columns[name]
        is_sequence = isinstance(column, (Sequence, Ragged)) or getattr(column, "ndim", 0) > 0
        if not is_sequence or isinstance(column, (str, bytes, bytearray)):
            raise DataError(
                f"Column {name} must be a list or an array with an item a row, not {brief(column)}."
            )
        lengths[name] = len(column)
    if len(set(lengths.values())) > 1:
        sizes = listed(f"{name} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The columns must have the same number of rows, but {sizes}.")
    return lengths[schema.names[0]]


def _cast(schema: Schema, field: Field, values: Any) -> Column:
    indexed = field.name in (schema.index_fields or ())
    if field.type == "string":
        return _strings(values, indexed)
    if isinstance(values, Utf8):
        values = values.tolist()
    if field.type == "bytes":
        return _bytes(values, may_be_empty=len(schema.blob_fields) > 1)
    if field.shape is None:
        return _scalars(field, values, indexed)
    if isinstance(values, Ragged):
        return _flat_arrays(field, field.shape, values)
    return _arrays(field, field.shape, values)


def _strings(values: Any, indexed: bool) -> list[str] | Utf8:
    if isinstance(values, Utf8) and values.values.all():
        return values
    texts = list(values)
    try:
        encoded = "".join(texts).encode()
    except TypeError:
        raise _wrong_kind(texts[0], "text") from None
    except UnicodeEncodeError:
        raise _UnfitError(f"{brief(texts[0])} holds a lone surrogate, which UTF-8 cannot store") from None
    if b"\0" in encoded and (indexed or any(text.endswith("\0") for text in texts)):
        raise _UnfitError(f"{brief(texts[0])} holds a NUL where MindSpore would cut it; use a bytes field")
    return texts


def _bytes(values: Any, may_be_empty: bool) -> Ragged:
    if isinstance(values, Ragged) and values.values.dtype == np.uint8:
        column = values
    elif isinstance(values, np.ndarray) and values.dtype.kind == "S":
        # Taking an item from such an array drops its trailing zero bytes, which may be data or padding.
        raise _UnfitError(f"an array of dtype {values.dtype} hides trailing zero bytes; give a list of bytes")
    else:
        items = list(values)
        kinds = set(map(type, items))
        if not all(issubclass(kind, (bytes, bytearray, memoryview)) for kind in kinds):
            raise _wrong_kind(items[0], "bytes")
        column = Ragged.from_bytes([bytes(item) for item in items] if memoryview in kinds else items)
    if not may_be_empty and not column.lengths.all():
        raise _UnfitError("the value is empty, which MindSpore cannot read in the only array or bytes field")
    return column


def _scalars(field: Field, values: Any, indexed: bool) -> Array:
    if isinstance(values, Ragged):
        return _scalars(field, _flat_arrays(field, (), values), indexed)
    array = _numbers(field, values)
    if array.ndim != 1:
        raise _UnfitError(f"it has the shape {list(array.shape[1:])}, but the field is a scalar")
    if indexed and not np.isfinite(array).all():
        raise _UnfitError(f"{array[0]} cannot be in an index field; take the field out of index_fields")
    return array


def _flat_arrays(field: Field, shape: tuple[int, ...], rows: Ragged) -> Array | Ragged:
    lengths = rows.lengths
    if not lengths.all():
        raise _UnfitError(_EMPTY_ARRAY)
    if (lengths % field.size if field.is_variable else lengths != field.size).any():
        raise _UnfitError(f"it has {lengths[0]:,} values, which do not make {field.type_and_shape}")
    values = _numbers(field, rows.values)
    return Ragged(values, rows.offsets) if field.is_variable else values.reshape(len(rows), *shape)


def _arrays(field: Field, shape: tuple[int, ...], values: Any) -> Array | Ragged:
    is_matrix = isinstance(values, np.ndarray) and values.dtype != object
    if is_matrix:
        array = _numbers(field, values)
        _check_shape(array.shape[1:], shape)
        return Ragged.from_matrix(array) if field.is_variable else array
    # Row by row, since stacking rows of mixed dtypes could round large integers.
    rows = [_numbers(field, row) for row in values]
    for found in {row.shape for row in rows}:
        _check_shape(found, shape)
    return Ragged.from_arrays(rows, field.dtype) if field.is_variable else np.array(rows)


def _check_shape(found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if 0 in found:
        raise _UnfitError(_EMPTY_ARRAY)
    if len(found) != len(shape) or any(want not in (-1, have) for have, want in zip(found, shape)):
        given = f"has the shape {list(found)}" if found else "is a single number"
        raise _UnfitError(f"it {given}, but the schema says {list(shape)}")


def _numbers(field: Field, values: Any) -> Array:
    """`values` as an array of the field's dtype, with no value changed but by rounding to a float."""
    if type(values) is np.ndarray and values.dtype == field.dtype:
        return values
    array = _as_array(values, exact=field.is_integer)
    if array.dtype == object:
        array = _from_objects(field, array)
    if array.dtype.kind not in "biuf":
        raise _wrong_kind(array.flat[0] if array.size else values, "a number")
    if array.size == 0 or np.can_cast(array.dtype, field.dtype):
        return array.astype(field.dtype, copy=False)
    return _to_integers(field, array) if field.is_integer else _to_floats(field, array)


def _as_array(values: Any, exact: bool) -> Array:
    if hasattr(values, "mask") and np.ma.is_masked(values):
        raise _UnfitError(_MASKED)
    if isinstance(values, (bytes, bytearray, str)):
        raise _wrong_kind(values, "a number")
    try:
        array = np.asarray(values)
    except (ValueError, TypeError):
        raise _UnfitError(f"{brief(values)} is not a rectangular array of numbers") from None
    # NumPy makes floats of a list that mixes kinds, which rounds integers above 2**53.
    guessed_floats = array.dtype.kind == "f" and isinstance(values, (list, tuple))
    if guessed_floats and np.isnan(array).any() and any(item is np.ma.masked for item in values):
        raise _UnfitError(_MASKED)
    if exact and guessed_floats and (np.abs(array.astype(np.float64)) >= _EXACT_IN_FLOAT64).any():
        return np.array(values, dtype=object)
    return array


def _from_objects(field: Field, array: Array) -> Array:
    items = [_from_object(field, item) for item in array.flat]
    return np.array(items, np.int64 if field.is_integer else np.float64).reshape(array.shape)


def _from_object(field: Field, item: Any) -> int | float:
    is_number = isinstance(item, (numbers.Number, np.bool_)) and not isinstance(item, _NOT_REAL)
    if not is_number:
        raise _wrong_kind(item, "a number")
    try:
        number = int(item) if field.is_integer else float(item)
    except (OverflowError, ValueError):
        raise _out_of_range(field, item) from None
    if field.is_integer and number != item:
        raise _not_whole(field, item)
    if field.is_integer and not -(2**63) <= number < 2**63:
        raise _out_of_range(field, item)
    if math.isinf(number) and number != item:
        raise _out_of_range(field, item)
    return number


def _to_integers(field: Field, array: Array) -> Array:
    if array.dtype.kind == "f":
        broken = ~np.isfinite(array) | (np.floor(array) != array)
        if broken.any():
            raise _not_whole(field, array[broken].flat[0])
    limits = np.iinfo(field.dtype)
    for extreme in (int(array.max()), int(array.min())):
        if not limits.min <= extreme <= limits.max:
            raise _out_of_range(field, extreme)
    return array.astype(field.dtype)


def _to_floats(field: Field, array: Array) -> Array:
    with np.errstate(over="ignore"):
        rounded = array.astype(field.dtype)
    overflowed = np.isinf(rounded) & np.isfinite(array)
    if overflowed.any():
        raise _out_of_range(field, array[overflowed].flat[0])
    return rounded


def _wrong_kind(value: object, wanted: str) -> _UnfitError:
    return _UnfitError("the value is missing" if value is None else f"{brief(value)} is not {wanted}")


def _not_whole(field: Field, value: object) -> _UnfitError:
    return _UnfitError(
        f"{brief(value)} is not a whole number, so {field.type} cannot hold it; use a float type"
    )


def _out_of_range(field: Field, value: object) -> _UnfitError:
    wider = {"int32": "; use int64", "float32": "; use float64"}.get(field.type, "")
    return _UnfitError(f"{brief(value)} does not fit in {field.type}{wider}")
