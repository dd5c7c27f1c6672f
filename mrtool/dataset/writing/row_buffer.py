"""Rows that arrive one at a time: checked at once, and kept until there are enough for a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.errors import DataError
from mrtool.model.casts import cast_value
from mrtool.model.ragged import Ragged
from mrtool.model.schema import Field, Schema

Check = Callable[[Any], Any]

# This is about what Python takes for a value besides its content.
_VALUE_BYTES = 56


class RowBuffer:
    """The buffer holds its own copy of each value, so the caller may reuse its arrays.

    `cast` gets each value that is not plainly of its field's type and shape.
    """

    def __init__(self, schema: Schema, cast: Callable[[Schema, Field, Any], Any] = cast_value) -> None:
        self._schema = schema
        # The rules are plain tuples, which unpack fastest.
        self._rules = [
            (field.name, *_usual_values(field), _check_for(field, partial(cast, schema, field)))
            for field in schema.fields
        ]
        self._width = len(self._rules)
        self._least_bytes = self._width * _VALUE_BYTES
        self._values: list[Any] = []
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._values) // self._width

    def add(self, row: Mapping[str, Any]) -> int:
        """Keep a row and return about how many bytes it takes. The message of an error starts with `field`."""
        values, size = [], self._least_bytes
        try:
            # A call for each value would take longer than all the rest, so the usual ones are tested here.
            for name, usual_type, low, high, check in self._rules:
                value = row[name]
                if low is None:
                    if type(value) is not usual_type or not value:
                        value = check(value)
                    size += len(value)
                elif type(value) is not usual_type or not low <= value <= high:
                    value = check(value)
                values.append(value)
        except (KeyError, TypeError, IndexError):
            self.check_names(row)
            raise
        if len(row) > self._width:
            self._check_surplus(row)
        self._values.extend(values)
        self.nbytes += size
        return size

    def take(self) -> dict[str, Any]:
        """The columns of all rows, which the buffer then forgets."""
        # The list stays the same one, so that a row which another thread adds meanwhile is not lost.
        values, self.nbytes = self._values.copy(), 0
        del self._values[: len(values)]
        fields = self._schema.fields
        return {
            field.name: _column(field, values[place :: len(fields)]) for place, field in enumerate(fields)
        }

    def check_names(self, row: object) -> None:
        """Refuse anything but a dict of exactly the schema's fields."""
        names = self._schema.names
        if not isinstance(row, Mapping):
            raise DataError(f"field {names[0]}: it is looked up in a dict, not in {brief(row)}.") from None
        if missing := [name for name in names if name not in row]:
            raise DataError(f"field {missing[0]}: it is missing among {listed(row) or 'no keys'}.") from None
        self._check_surplus(row)

    def _check_surplus(self, row: Mapping[str, Any]) -> None:
        if surplus := [name for name in row if name not in self._schema]:
            raise DataError(f"field {surplus[0]}: it is not in the schema, so it would be lost.")


def _usual_values(field: Field) -> tuple[type | None, Any, Any]:
    """The type of the values that are kept as they come, if any; and for a scalar, their least and greatest."""
    if field.is_array or not field.is_number:
        return bytes if field.type == "bytes" else None, None, None
    if field.is_integer:
        return int, int(np.iinfo(field.dtype).min), int(np.iinfo(field.dtype).max)
    return float, float(np.finfo(field.dtype).min), float(np.finfo(field.dtype).max)


def _check_for(field: Field, cast: Check) -> Check:
    """A quick test for the next most usual kind of value, ahead of the full cast that takes all others."""
    if field.is_array:
        dtype, shape = field.dtype, field.shape
        if shape == (-1,):
            return lambda v: (
                v if type(v) is np.ndarray and v.dtype == dtype and v.ndim == 1 and v.size else cast(v)
            ).tobytes()
        # Unlike `copy`, `tobytes` keeps the GIL, which would be slow to come back from the encoding threads.
        return lambda v: (
            v if type(v) is np.ndarray and v.dtype == dtype and v.shape == shape else cast(v)
        ).tobytes()
    if field.type == "bytes":
        return cast
    if field.type == "string":
        return lambda v: v if type(v) is str and v.isprintable() else cast(v)
    _, low, high = _usual_values(field)
    if field.is_integer:
        return lambda v: int(v if isinstance(v, np.integer) and low <= int(v) <= high else cast(v))
    return lambda v: float(v if type(v) is field.dtype.type and low <= v <= high else cast(v))


def _column(field: Field, values: list[Any]) -> Any:
    """The column has a form that the cast takes at a glance. Arrays were kept as their bytes."""
    if field.is_blob:
        return Ragged.from_bytes(values).view(field.dtype)
    return np.fromiter(values, field.dtype, len(values)) if field.is_number else values
