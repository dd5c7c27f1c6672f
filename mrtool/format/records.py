"""Rows as bytes. Each row is a blob record and a raw record, and each record starts with its length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import FormatError
from mrtool.format import integers, scalars
from mrtool.model.batch import Batch, Column
from mrtool.model.ragged import Array, Ragged, Utf8, interleave
from mrtool.model.schema import Field, Schema

LENGTH_BYTES = 8
_NO_BLOB_FIELDS = bytes(4)
# For fewer rows, NumPy's calls for each field cost more than a Python object for each value.
_MANY_ROWS = 512

StoredColumn = Union[Ragged, Array, list[Any]]
"""A field as it is stored, even where that contradicts the schema.

Packed integer arrays are `Ragged` integers of any count. Other arrays, bytes and strings are `Ragged` bytes, and
scalars are int64 or float64 arrays. Until their types are checked, raw fields may be lists of Python values.
"""


@dataclass(frozen=True, eq=False)
class Records:
    """The two records of each of some rows, length prefixes included."""

    blobs: Ragged
    raws: Ragged

    def __len__(self) -> int:
        return len(self.blobs)

    def __getitem__(self, rows: slice) -> Records:
        return Records(self.blobs[rows], self.raws[rows])

    def take(self, rows: Array) -> Records:
        return Records(self.blobs.take(rows), self.raws.take(rows))

    @property
    def nbytes(self) -> int:
        return len(self.blobs.values) + len(self.raws.values)

    @classmethod
    def concatenate(cls, parts: Sequence[Records]) -> Records:
        return cls(Ragged.concatenate([p.blobs for p in parts]), Ragged.concatenate([p.raws for p in parts]))


class DecodedColumns(dict[str, Any]):
    """Columns that know the records which they came from, so that rows which only move are not encoded again.

    Whatever changes or chooses rows makes a new mapping, which has no records.
    """

    def __init__(self, records: Records, schema: Schema) -> None:
        super().__init__(decode(records, schema, wanted=schema.with_strings_as_bytes()).columns)
        self.records, self.schema = records, schema


def encode(batch: Batch, *, packed: bool = True) -> Records:
    """The records of a batch, in format 3.0, or in 2.0 if integers are not to be `packed`."""
    fields = batch.schema.blob_fields
    pieces = [] if fields else [scalars.repeated(_NO_BLOB_FIELDS, len(batch))]
    for field in fields:
        values = batch.flat(field.name)
        payload = integers.pack(values) if packed and field.is_integer else [values.view(np.uint8)]
        pieces += _after_length(payload, ">u8") if len(fields) > 1 else payload
    blobs = interleave(_after_length(pieces, "<u8"))
    return Records(blobs, scalars.encode(batch))


def decode(records: Records, schema: Schema, *, packed: bool = True, wanted: Schema | None = None) -> Batch:
    """The rows of some records, or only their `wanted` fields. What contradicts the schema is a `FormatError`.

    A string field that is wanted as bytes stays UTF-8, which spares an object for each value.
    """
    wanted = wanted or schema
    own = schema if wanted is schema else schema.only(wanted.names)
    stored = read_stored_scalars(records.raws, schema, own.raw_fields)
    places = locate_fields(records.blobs, schema) if own.blob_fields else {}
    for field in own.blob_fields:
        read = integers.unpack_at if packed and field.is_integer else Ragged.gather
        stored[field.name] = read(records.blobs.values, *places[field.name])
    return Batch(wanted, {field.name: as_declared(field, stored[field.name]) for field in wanted.fields})


def read_raw_columns(raws: Ragged, schema: Schema, fields: Sequence[Field]) -> dict[str, Array | list[Any]]:
    """The stored values of some raw fields. Numbers come as arrays where that is the faster."""
    columns = read_stored_scalars(raws, schema, fields)
    return {name: scalars.texts(own) if isinstance(own, Ragged) else own for name, own in columns.items()}


def read_stored_scalars(raws: Ragged, schema: Schema, fields: Sequence[Field]) -> dict[str, StoredColumn]:
    """Some raw fields, in whichever form is the quickest to read."""
    if not fields:
        return {}
    starts, ends, names = raws.starts + LENGTH_BYTES, raws.offsets[1:], [field.name for field in fields]
    if len(raws) >= _MANY_ROWS and (
        found := scalars.read_columns(raws.values, starts, ends, schema.raw_fields, dict.fromkeys(names))
    ):
        return dict(found)
    return dict(scalars.decode(Ragged.borrow(raws.values, starts, ends - starts), fields))


def split_blobs(blobs: Ragged, schema: Schema) -> dict[str, Ragged]:
    """The stored bytes of each blob field."""
    return {name: Ragged.gather(blobs.values, *place) for name, place in locate_fields(blobs, schema).items()}


def locate_fields(blobs: Ragged, schema: Schema) -> dict[str, tuple[Array, Array]]:
    """Where the stored bytes of each blob field start in `blobs.values`, and their lengths."""
    fields = schema.blob_fields
    starts, ends = blobs.starts + LENGTH_BYTES, blobs.offsets[1:]
    if len(fields) == 1:
        return {fields[0].name: (starts, ends - starts)}
    places = {}
    for field in fields:
        starts = starts + LENGTH_BYTES
        if (starts > ends).any():
            raise FormatError(f"a blob record ends before field {field.name}")
        lengths = integers.read_words(blobs.values, starts - LENGTH_BYTES, ">i8")
        if ((lengths < 0) | (lengths > ends - starts)).any():
            raise FormatError(f"field {field.name} runs past the end of its blob record")
        places[field.name] = starts, lengths
        starts = starts + lengths
    if fields and (starts != ends).any():
        raise FormatError("a blob record is longer than its fields")
    return places


def as_declared(field: Field, stored: StoredColumn) -> Column:
    """A stored column in the field's dtype and shape."""
    if isinstance(stored, np.ndarray) and field.is_integer:
        return _narrowed(field, stored)
    if not isinstance(stored, Ragged):
        return _declared_raw(field, stored)
    if field.shape is None:
        return scalars.texts(stored) if field.type == "string" else stored
    if stored.values.dtype == np.uint8:
        if (stored.lengths % field.dtype.itemsize).any():
            raise FormatError(f"field {field.name} does not hold whole {field.type} values", "shape-mismatch")
        stored = stored.view(field.dtype)
    counts = stored.lengths
    if not counts.all():
        raise FormatError(f"field {field.name} holds an empty array", "empty-array")
    wrong = counts % field.size != 0 if field.is_variable else counts != field.size
    if wrong.any():
        raise FormatError(
            f"field {field.name} holds {counts[wrong][0]:,} values, which do not make {field.type_and_shape}",
            "shape-mismatch",
        )
    values = _narrowed(field, stored.values)
    return Ragged(values, stored.offsets) if field.is_variable else values.reshape(len(stored), *field.shape)


def _declared_raw(field: Field, stored: Array | list[Any]) -> Column:
    allowed = {str} if not field.is_number else {int} if field.is_integer else {int, float}
    if isinstance(stored, list) and not set(map(type, stored)) <= allowed:
        stranger = next(value for value in stored if type(value) not in allowed)
        kind = field.type if field.is_number else "string"
        raise FormatError(f"field {field.name} is {kind} but holds {brief(stranger)}")
    if not field.is_number:
        return list(stored) if field.type == "string" else Utf8.from_texts(list(stored))
    if not field.is_integer:
        with np.errstate(over="ignore"):
            return np.array(stored, field.dtype)
    try:
        numbers = np.fromiter(stored, np.int64, len(stored))
    except OverflowError:
        raise _out_of_range(field) from None
    return _narrowed(field, numbers)


def _narrowed(field: Field, stored: Array) -> Array:
    values = stored.astype(field.dtype, copy=False)
    if values.itemsize < stored.itemsize and (values != stored).any():
        raise _out_of_range(field)
    return values


def _out_of_range(field: Field) -> FormatError:
    return FormatError(f"field {field.name} holds a value too large for {field.type}", "value-out-of-range")


def _after_length(pieces: list[Ragged], dtype: str) -> list[Ragged]:
    lengths = np.sum([piece.lengths for piece in pieces], axis=0).astype(dtype)
    return [Ragged.from_matrix(lengths.view(np.uint8).reshape(-1, LENGTH_BYTES)), *pieces]
