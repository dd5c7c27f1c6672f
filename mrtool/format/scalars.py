"""The payload of a raw record: a MessagePack map of the scalar and string fields."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from mrtool.errors import FormatError
from mrtool.model.batch import Batch
from mrtool.model.ragged import Array, Ragged, Utf8, offsets_of, windows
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
_FLOAT_32, _FLOAT_64 = 0xCA, 0xCB
_FLOAT_FORMS = {"float32": (_FLOAT_32, ">f4"), "float64": (_FLOAT_64, ">f8")}
_UINT_64, _LONGEST_NUMBER = 0xCF, 9

# These tables read the same forms. Each has an entry for every value of a tag.
_TAGS = np.arange(256)
_IS_SMALL_INTEGER, _IS_SHORT_STRING = (_TAGS < 0x80) | (_TAGS >= 0xE0), _TAGS & 0xE0 == 0xA0
_IS_TAG_OF = {
    **dict.fromkeys(("int32", "int64"), _IS_SMALL_INTEGER | np.isin(_TAGS, _INTEGER_FORMS[1])),
    "string": _IS_SHORT_STRING | np.isin(_TAGS, _STRING_LENGTH_FORMS[1]),
    # MindSpore stores a number of either type in the shortest form that holds it.
    **dict.fromkeys(_FLOAT_FORMS, (_TAGS == _FLOAT_32) | (_TAGS == _FLOAT_64)),
}
_NUMBER_IN_TAG = _TAGS.astype(np.int8) * _IS_SMALL_INTEGER + (_TAGS & 0x1F) * _IS_SHORT_STRING
_WIDTH_OF_TAG = np.zeros(256, np.int64)
_WIDTH_OF_TAG[_INTEGER_FORMS[1]] = _INTEGER_FORMS[2]
_WIDTH_OF_TAG[_STRING_LENGTH_FORMS[1]] = _STRING_LENGTH_FORMS[2]
_WIDTH_OF_TAG[[_FLOAT_32, _FLOAT_64]] = 4, 8
_SPARE_BITS = -8 * _WIDTH_OF_TAG % 64
# Only a signed number keeps the sign that its shift spreads.
_KEPT_BITS = np.where((_TAGS & 0xFC == 0xD0) | (_TAGS == _UINT_64), -1, (1 << 8 * _WIDTH_OF_TAG % 64) - 1)

_NO_RAW_FIELDS = msgpack.packb({"id": 0})
_WORD = 8
_ARRAY_32 = b"\xdd"


def encode(batch: Batch) -> Ragged:
    """The raw record of each row: the length of its map, and the map."""
    fields = batch.schema.raw_fields
    if not fields:
        return repeated(len(_NO_RAW_FIELDS).to_bytes(_WORD, "little") + _NO_RAW_FIELDS, len(batch))
    leads, values = _leads(fields), [_tagged(field, batch) for field in fields]
    lengths = np.full(len(batch), sum(map(len, leads)) + len(fields))
    for value in values:
        lengths += value.widths + value.text.lengths if value.text else value.widths
    offsets = offsets_of(lengths + _WORD)
    data = np.empty(offsets[-1] + _WORD, np.uint8)
    places = offsets[:-1] + _WORD
    # A number is written as a whole word. What follows it is written later, over the bytes that it does not need.
    for lead, value in zip(leads, values):
        form = np.dtype([("lead", f"V{len(lead)}"), ("tag", "u1"), ("word", "<u8")])
        entries = np.frombuffer(bytearray(lead.ljust(form.itemsize)) * len(batch), form)
        entries["tag"], entries["word"] = value.tags, value.words
        windows(data, f"V{form.itemsize}")[places] = entries.view(f"V{form.itemsize}")
        places += len(lead) + 1 + value.widths
        if value.text:
            value.text.write_to(data, places)
            places += value.text.lengths
    windows(data, "<u8")[offsets[:-1]] = lengths
    return Ragged(data[:-_WORD], offsets)


def stored_sizes(field: Field, column: Array | Ragged) -> Array:
    """The bytes that `encode` gives to each number, or to each string of this UTF-8."""
    if isinstance(column, Ragged):
        bounds, _, widths = _STRING_LENGTH_FORMS
        sizes: Array = (1 + widths).take(_forms(column.lengths, bounds)) + column.lengths
    elif field.is_integer:
        bounds, _, widths = _INTEGER_FORMS
        sizes = (1 + widths).take(_forms(column, bounds))
    else:
        sizes = np.full(len(column), 1 + field.dtype.itemsize)
    return sizes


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


def read_columns(
    data: Array, starts: Array, ends: Array, fields: Sequence[Field], wanted: Collection[str]
) -> dict[str, Array | Ragged] | None:
    """The `wanted` fields of the maps between `starts` and `ends`: int64, float64, or the UTF-8 of strings.

    It gives None unless each map has these fields, with their types, in the order of the first map. What follows
    the last wanted field is not looked at. Eight bytes must precede each map, as its length does.
    """
    fields = _in_stored_order(data[starts[0] : ends[0]].tobytes(), fields)
    leads = _leads(fields)
    data = np.concatenate([data, np.zeros(max(map(len, leads)) + 2 * _LONGEST_NUMBER, np.uint8)])
    places = starts
    found: dict[str, Array | Ragged] = {}
    for field, lead in zip(fields, leads):
        if len(found) == len(wanted):
            return {name: found[name] for name in wanted} if (places < ends).all() else None
        if (places >= ends).any() or not (following := _after_each(lead, data, places)):
            return None
        tags, words = following
        # A single tag, as floats have, spares looking each up in the tables.
        tags = (tags[:1] if tags.min() == tags.max() else tags).astype(np.intp)
        if not _IS_TAG_OF[field.type].take(tags).all():
            return None
        places = places + (len(lead) + 1 + _WIDTH_OF_TAG.take(tags))
        if field.type == "string":
            words = _untagged(tags, words)
            places += words
        if field.name in wanted:
            column: Array | Ragged | None
            if field.type == "string":
                column = _utf8(data, places - words, words) if (places <= ends).all() else None
            else:
                column = _integers(tags, words) if field.is_integer else _floats(tags, words)
            if column is None:
                return None
            found[field.name] = column
    return {name: found[name] for name in wanted} if (places == ends).all() else None


def texts(utf8: Ragged) -> list[str]:
    """The string of each row."""
    return Utf8(utf8.values, utf8.offsets).tolist()


def _in_stored_order(first_map: bytes, fields: Sequence[Field]) -> list[Field]:
    try:
        places = {name: place for place, name in enumerate(msgpack.unpackb(first_map))}
    except (ValueError, TypeError, msgpack.UnpackException):
        places = {}
    return sorted(fields, key=lambda field: places.get(field.name, 0))


def _after_each(lead: bytes, data: Array, places: Array) -> tuple[Array, Array] | None:
    """The tag and the word that follow `lead`, if that is at all these places."""
    # One fetch for each row is the main cost. It starts a little early, so that the tag ends a word.
    early = -(len(lead) + 1) % _WORD
    expected = np.frombuffer(bytes(early) + lead + bytes(1), "<u8")
    masks = np.frombuffer(bytes(early) + b"\xff" * len(lead) + bytes(1), "<u8")
    fetched = (
        windows(data, f"V{expected.nbytes + _WORD}")[places - early].view("<u8").reshape(len(places), -1)
    )
    if any(((words & mask) != word).any() for words, mask, word in zip(fetched.T, masks, expected)):
        return None
    return fetched.view(np.uint8)[:, -_WORD - 1].copy(), fetched[:, -1].view(">i8").astype(np.int64)


def _utf8(data: Array, starts: Array, lengths: Array) -> Ragged | None:
    """The strings at these places, or None if one is not UTF-8."""
    strings = Utf8.gather(data, starts, lengths)
    if strings.values.max(initial=0) < 0x80:
        return strings
    try:
        str(strings.values.data, "utf-8")
    except UnicodeDecodeError:
        return None
    starts_inside_a_character = strings.values.take(strings.starts[lengths > 0]) & 0xC0 == 0x80
    return None if starts_inside_a_character.any() else strings


def _integers(tags: Array, words: Array) -> Array | None:
    """The integer of each tag, which these eight bytes follow, or None if one is too large for int64."""
    is_unsigned = tags == _UINT_64
    return None if is_unsigned.any() and (is_unsigned & (words < 0)).any() else _untagged(tags, words)


def _floats(tags: Array, words: Array) -> Array:
    is_short = tags == _FLOAT_32
    if not is_short.any():
        return words.view(np.float64)
    with np.errstate(invalid="ignore"):
        return np.where(is_short, (words >> 32).astype(np.int32).view(np.float32), words.view(np.float64))


def _untagged(tags: Array, words: Array) -> Array:
    """The integer or string length of each tag, which these eight bytes follow."""
    numbers: Array = (words >> _SPARE_BITS.take(tags)) & _KEPT_BITS.take(tags) | _NUMBER_IN_TAG.take(tags)
    return numbers


def repeated(data: bytes, rows: int) -> Ragged:
    """The same bytes in every row."""
    return Ragged.from_matrix(np.frombuffer(data * rows, np.uint8).reshape(rows, len(data)))


def _leads(fields: Sequence[Field]) -> list[bytes]:
    """What stands before each value of a map."""
    leads: list[bytes] = [msgpack.packb(field.name) for field in fields]
    leads[0] = msgpack.Packer().pack_map_header(len(fields)) + leads[0]
    return leads


class _Tagged(NamedTuple):
    """The values of a field: a tag, the first `widths` bytes of a word, and for strings their UTF-8."""

    tags: Array | int
    words: Array
    widths: Array | int
    text: Ragged | None = None


def _tagged(field: Field, batch: Batch) -> _Tagged:
    """Each integer and each length takes its shortest form."""
    values = batch.flat(field.name)
    if field.type in _FLOAT_FORMS:
        tag, dtype = _FLOAT_FORMS[field.type]
        size = field.dtype.itemsize
        return _Tagged(tag, values.values.astype(dtype).view(f"<u{size}"), size)
    is_text = field.type == "string"
    numbers = values.lengths if is_text else values.values.astype(np.int64, copy=False)
    bounds, tags, widths = _STRING_LENGTH_FORMS if is_text else _INTEGER_FORMS
    forms = _forms(numbers, bounds)
    own_widths = widths.take(forms)
    own_tags = tags.take(forms) + numbers.astype(np.uint8) * (own_widths == 0)
    words = (numbers << (-8 * widths % 64).take(forms)).astype(">i8").view("<u8")
    return _Tagged(own_tags, words, own_widths, values if is_text else None)


def _forms(numbers: Array, bounds: Array) -> Array:
    """How many of the bounds each number reaches."""
    # A column spans few forms, and a comparison with each bound is far quicker than a search.
    first, last = np.searchsorted(bounds, [numbers.min(initial=0), numbers.max(initial=0)], side="right")
    forms = np.full(len(numbers), first, np.uint8)
    for bound in bounds[first:last]:
        forms += numbers >= bound
    return forms.astype(np.intp)
