"""Rows that arrive one at a time: checked at once, and kept until there are enough for a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mrtool.casting import cast_value
from mrtool.display import brief, listed
from mrtool.errors import DataError
from mrtool.ragged import Ragged
from mrtool.schema import Field, Schema

Check = Callable[[Any], Any]

# About what Python takes for a value besides its content.
_VALUE_BYTES = 48


class RowBuffer:
    """Holds its own copy of each value, so the caller may reuse its arrays."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._checks = [
            (field.name, _check_for(schema, field), field.is_variable or not field.is_number)
            for field in schema.fields
        ]
        self._fixed_bytes = sum(_VALUE_BYTES + field.size * field.dtype.itemsize for field in schema.fields)
        self._values: list[Any] = []
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._values) // len(self._checks)

    def add(self, row: Mapping[str, Any]) -> int:
        """Keep a row and return about how many bytes it takes. The message of an error starts with `field`."""
        values, size = [], self._fixed_bytes
        try:
            for name, check, differs_in_size in self._checks:
                value = check(row[name])
                values.append(value)
                if differs_in_size:
                    size += len(value)
        except (KeyError, TypeError, IndexError):
            self.check_names(row)
            raise
        if len(row) > len(values):
            self.check_names(row)
        self._values += values
        self.nbytes += size
        return size

    def take(self) -> dict[str, Any]:
        """The columns of all rows, which the buffer then forgets."""
        values, self._values, self.nbytes = self._values, [], 0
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
        if surplus := [name for name in row if name not in self._schema]:
            raise DataError(f"field {surplus[0]}: it is not in the schema, so it would be lost.")


def _check_for(schema: Schema, field: Field) -> Check:
    """A quick test for the usual kind of value, ahead of the full cast that takes all others."""
    cast: Check = partial(cast_value, schema, field)
    if field.is_array:
        dtype, shape = field.dtype, field.shape
        # Unlike `copy`, `tobytes` keeps the GIL, which would be slow to come back from the encoding threads.
        return lambda v: (
            v if type(v) is np.ndarray and v.dtype == dtype and v.shape == shape else cast(v)
        ).tobytes()
    if field.type == "bytes":
        return lambda v: v if type(v) is bytes and v else cast(v)
    if field.type == "string":
        return lambda v: v if type(v) is str and v.isprintable() else cast(v)
    if field.is_integer:
        low, high = int(np.iinfo(field.dtype).min), int(np.iinfo(field.dtype).max)

        def other(value: Any) -> int:
            return int(value if isinstance(value, np.integer) and low <= int(value) <= high else cast(value))

        return lambda v: v if type(v) is int and low <= v <= high else other(v)
    floats, limit = (float, field.dtype.type), float(np.finfo(field.dtype).max)
    return lambda v: float(v) if type(v) in floats and -limit <= v <= limit else float(cast(v))


def _column(field: Field, values: list[Any]) -> Any:
    """Arrays are kept as their bytes."""
    return Ragged.from_bytes(values).view(field.dtype) if field.is_array else values
