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
_WIDTH_OF_TAG = np.zeros(256, np.int64)
_WIDTH_OF_TAG[_INTEGER_FORMS[1]] = _INTEGER_FORMS[2]
_WIDTH_OF_TAG[_STRING_LENGTH_FORMS[1]] = _STRING_LENGTH_FORMS[2]
_FLOAT_FORMS = {"float32": (0xCA, ">f4"), "float64": (0xCB, ">f8")}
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


def read_own_integers(data: Array, starts: Array, fields: Sequence[Field]) -> dict[str, Array]:
    """The integer fields of the maps at `starts`, which `encode` made from these fields.

    It trusts their form, and so needs no Python object for each row.
    """
    data = np.concatenate([data, np.zeros(8, np.uint8)])
    places, found = starts + len(msgpack.Packer().pack_map_header(len(fields))), {}
    for field in fields:
        places = places + len(msgpack.packb(field.name))
        if field.type in _FLOAT_FORMS:
            places += 1 + field.dtype.itemsize
            continue
        numbers, places = _untagged(data, places)
        if field.is_integer:
            found[field.name] = numbers
        else:
            places += numbers
    return found


def _untagged(data: Array, places: Array) -> tuple[Array, Array]:
    """The integer or string length at each place, and the place after it."""
    tags = data[places]
    widths, words = _WIDTH_OF_TAG[tags], read_words(data, places + 1, ">i8")
    spare_bits = (64 - 8 * widths) % 64
    unsigned = (words.view(np.uint64) >> spare_bits.astype(np.uint64)).view(np.int64)
    in_tag = np.where(tags & 0xE0 == 0xA0, tags.astype(np.int64) & 0x1F, tags.view(np.int8))
    after_tag = np.where(tags & 0xFC == 0xD0, words >> spare_bits, unsigned)
    return np.where(widths == 0, in_tag, after_tag), places + 1 + widths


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
