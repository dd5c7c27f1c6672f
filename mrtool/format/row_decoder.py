"""Decoding one row at a time, which beats a batch for few or large rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Union

import msgpack
import numpy as np

from mrtool._util.display import KIB
from mrtool.format import integers, records
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.model.batch import Batch, Row
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field, Schema

Record = Union[bytes, memoryview]

LARGE_ROW = 16 * KIB
"""From this size on, copying a row into a batch costs more than decoding it alone."""


class RowDecoder:
    """A decoder gives the `wanted` fields of records that have this schema.

    It knows only sound rows. Any other goes to `records.decode`, so both give the same values and errors.
    """

    def __init__(self, schema: Schema, wanted: Schema, *, packed: bool) -> None:
        self.wanted, self.needs_blobs = wanted, bool(wanted.blob_fields)
        self.batch: Callable[[Records], Batch] = partial(
            records.decode, schema=schema, packed=packed, wanted=wanted
        )
        self._blank = dict.fromkeys(wanted.names)
        self._raws = [(field.name, _raw_reader(field)) for field in wanted.raw_fields]
        self._blobs = [
            (field.name, _blob_reader(field, packed) if field.name in wanted else None)
            for field in (schema.blob_fields if wanted.blob_fields else ())
        ]

    def rows(self, stored: Records) -> Iterable[Row]:
        """Each row, in memory of its own. A large one is decoded when it is due, which keeps it in the cache."""
        if stored.nbytes > LARGE_ROW * len(stored):
            return map(self.row, stored.blobs.views(), stored.raws.views())
        return self.batch(stored).rows(copy=True)

    def row(self, blob: Record, raw: Record) -> Row:
        """The row of two records, in memory of its own."""
        try:
            return self._sound_row(blob, raw)
        except (ValueError, TypeError, LookupError, msgpack.UnpackException):
            pair = (Ragged.from_bytes([bytes(record)]) for record in (blob, raw))
        return next(self.batch(Records(*pair)).rows(copy=True))

    def _sound_row(self, blob: Record, raw: Record) -> Row:
        row = self._blank.copy()
        if self._raws:
            stored = msgpack.unpackb(raw[LENGTH_BYTES:])
            for name, read_raw in self._raws:
                row[name] = read_raw(stored[name])
        start, end = LENGTH_BYTES, len(blob)
        for name, read_blob in self._blobs:
            if len(self._blobs) > 1:
                start += LENGTH_BYTES
                end = start + int.from_bytes(blob[start - LENGTH_BYTES : start], "big")
                if end > len(blob):
                    raise ValueError
            if read_blob:
                row[name] = read_blob(blob, start, end)
            start = end
        if end != len(blob):
            raise ValueError
        return row


def _raw_reader(field: Field) -> Callable[[Any], Any]:
    if field.type == "string":
        return _text
    limits: Any = np.iinfo(field.dtype) if field.is_integer else np.finfo(field.dtype)
    kinds = (int,) if field.is_integer else (float, int)
    return partial(_number, field.dtype.type, kinds, kinds[0](limits.min), kinds[0](limits.max))


def _text(value: object) -> str:
    if type(value) is not str:
        raise TypeError
    return value


def _number(
    cast: Callable[[float], Any], kinds: tuple[type, ...], low: float, high: float, value: Any
) -> Any:
    if type(value) not in kinds or ((value < low or value > high) and not math.isinf(value)):
        raise ValueError
    return cast(value)


def _blob_reader(field: Field, packed: bool) -> Callable[[Record, int, int], Any]:
    if field.shape is None:
        return _bytes
    return partial(
        _array, integers.unpack_one if packed and field.is_integer else _plain, field.dtype, field.shape
    )


def _bytes(record: Record, start: int, end: int) -> bytes:
    return bytes(record[start:end])


def _plain(record: Record, start: int, end: int, dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(memoryview(record)[start:end], dtype).copy()


def _array(
    read: Callable[..., Array],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    record: Record,
    start: int,
    end: int,
) -> Array:
    values = read(record, start, end, dtype)
    if not len(values):
        raise ValueError
    return values.reshape(shape)
