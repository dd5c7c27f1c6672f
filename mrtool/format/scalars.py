"""The payload of a raw record: a MessagePack map of the scalar and string fields."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from mrtool.errors import FormatError
from mrtool.format.integers import read_words
from mrtool.model.batch import Batch
from mrtool.model.ragged import Array, Ragged, common_length, offsets_of
from mrtool.model.schema import Field

# A number below bounds[i] and not below bounds[i - 1] is written as tags[i] and widths[i] big-endian bytes.
# A width of 0 means that the number is added to the tag.
_INTEGER_FORMS = (
    np.array([-(2**31), -(2**15), -(2**7), -32, 2**7, 2**8, 2**16, 2**32]),
    np.array([0xD3, 0xD2, 0xD1, 0xD0, 0x00, 0xCC, 0xCD, 0xCE, 0xCF], np.uint8),
    np.array([8, 4, 2, 1, 0, 1, 2, 4, 8]),
)
_STRING_LENGTH_FORMS = (
    np.array([32, 2**8, 2**16]),
    np.array([0xA0, 0xD9, 0xDA, 0xDB], np.uint8),
    np.array([0, 1, 2, 4]),
)
_FLOAT_FORMS = {"float32": (0xCA, ">f4"), "float64": (0xCB, ">f8")}
_UINT_64, _LONGEST_NUMBER = 0xCF, 9

# These tables read the same forms. Each has an entry for every value of a tag.
_TAGS = np.arange(256)
_IS_SMALL_INTEGER, _IS_SHORT_STRING = (_TAGS < 0x80) | (_TAGS >= 0xE0), _TAGS & 0xE0 == 0xA0
_IS_TAG_OF = {
    **dict.fromkeys(("int32", "int64"), _IS_SMALL_INTEGER | np.isin(_TAGS, _INTEGER_FORMS[1])),
    "string": _IS_SHORT_STRING | np.isin(_TAGS, _STRING_LENGTH_FORMS[1]),
    **{name: tag == _TAGS for name, (tag, _) in _FLOAT_FORMS.items()},
}
_NUMBER_IN_TAG = _TAGS.astype(np.int8) * _IS_SMALL_INTEGER + (_TAGS & 0x1F) * _IS_SHORT_STRING
_WIDTH_OF_TAG = np.zeros(256, np.int64)
_WIDTH_OF_TAG[_INTEGER_FORMS[1]] = _INTEGER_FORMS[2]
_WIDTH_OF_TAG[_STRING_LENGTH_FORMS[1]] = _STRING_LENGTH_FORMS[2]
_SPARE_BITS = -8 * _WIDTH_OF_TAG % 64
# Only a signed number keeps the sign that its shift spreads.
_KEPT_BITS = np.where((_TAGS & 0xFC == 0xD0) | (_TAGS == _UINT_64), -1, (1 << 8 * _WIDTH_OF_TAG % 64) - 1)

_NO_RAW_FIELDS = msgpack.packb({"id": 0})
_ARRAY_32 = b"\xdd"


def encode(batch: Batch) -> list[Ragged]:
    """The map of each row, as pieces to be interleaved."""
    fields, rows = batch.schema.raw_fields, len(batch)
    if not fields:
        return [repeated(_NO_RAW_FIELDS, rows)]
    pieces = [repeated(msgpack.Packer().pack_map_header(len(fields)), rows)]
    for field in fields:
        values = batch.flat(field.name)
        pieces.append(repeated(msgpack.packb(field.name), rows))
        if field.type == "string":
            pieces += [_tagged(values.lengths, *_STRING_LENGTH_FORMS), values]
        elif field.is_integer:
            pieces.append(_tagged(values.values, *_INTEGER_FORMS))
        else:
            tag, dtype = _FLOAT_FORMS[field.type]
            big_endian = Ragged(values.values.astype(dtype), values.offsets)
            pieces += [repeated(bytes([tag]), rows), big_endian.view(np.uint8)]
    return pieces


def decode(payloads: Ragged, fields: Sequence[Field]) -> dict[str, list[Any]]:
    """The stored Python value of each field in each row, whatever its type."""
    # One call on all maps, dressed as an array, is several times faster than a call a row.
    framed = b"".join(
        [_ARRAY_32, len(payloads).to_bytes(4, "big"), np.ascontiguousarray(payloads.values).data]
    )
    try:
        maps = msgpack.unpackb(framed)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise FormatError(
            f"a raw record is not valid MessagePack ({error or type(error).__name__})"
        ) from None
    try:
        return {field.name: [row[field.name] for row in maps] for field in fields}
    except KeyError as error:
        raise FormatError(f"a raw record lacks the field {error.args[0]}") from None
    except TypeError:
        raise FormatError("a raw record is not a map") from None


def read_integers(
    data: Array, starts: Array, ends: Array, fields: Sequence[Field]
) -> dict[str, Array] | None:
    """The integer fields of the maps between `starts` and `ends`, with no Python object for each row.

    It gives None unless each map has just these fields, in this order and with these types, as `encode` makes it.
    """
    leads = [msgpack.packb(field.name) for field in fields]
    leads[0] = msgpack.Packer().pack_map_header(len(fields)) + leads[0]
    data = np.concatenate([data, np.zeros(max(map(len, leads)) + _LONGEST_NUMBER, np.uint8)])
    places, found = starts, {}
    for field, lead in zip(fields, leads):
        if (places >= ends).any() or not _is_at_each(lead, data, places):
            return None
        places = places + len(lead)
        tags = data.take(places)
        if not _IS_TAG_OF[field.type].take(tags).all():
            return None
        places += 1
        if field.type in _FLOAT_FORMS:
            places += field.dtype.itemsize
            continue
        numbers = _untagged(tags, read_words(data, places, ">i8"))
        places += _WIDTH_OF_TAG.take(tags)
        if not field.is_integer:
            places += numbers
        elif (numbers[tags == _UINT_64] < 0).any():
            return None
        else:
            found[field.name] = numbers
    return found if (places == ends).all() else None


def _is_at_each(lead: bytes, data: Array, places: Array) -> bool:
    found = Ragged.gather(data, places, np.full(len(places), len(lead)))
    return found.values.tobytes() == lead * len(places)


def _untagged(tags: Array, words: Array) -> Array:
    """The integer or string length of each tag, which these eight bytes follow."""
    numbers: Array = (words >> _SPARE_BITS.take(tags)) & _KEPT_BITS.take(tags) | _NUMBER_IN_TAG.take(tags)
    return numbers


def repeated(data: bytes, rows: int) -> Ragged:
    """The same bytes in every row."""
    return Ragged.from_matrix(np.frombuffer(data * rows, np.uint8).reshape(rows, len(data)))


def _tagged(numbers: Array, bounds: Array, tags: Array, widths: Array) -> Ragged:
    """Each number in its shortest form."""
    forms = np.searchsorted(bounds, numbers, side="right")
    sizes = widths[forms] + 1
    full = np.empty((len(numbers), 9), np.uint8)
    full[:, 1:] = numbers.astype(">i8").view(np.uint8).reshape(-1, 8)
    first = np.where(sizes == 1, tags[forms] + full[:, 8], tags[forms])
    if size := common_length(sizes):
        full[:, 9 - size] = first
        return Ragged.from_matrix(full[:, 9 - size :])
    full[np.arange(len(numbers)), 9 - sizes] = first
    return Ragged(full[np.arange(9, 0, -1) <= sizes[:, None]], offsets_of(sizes))
