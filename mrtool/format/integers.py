"""Packed integer arrays: a big-endian count, a map of two bits a value, then 1, 2, 4 or 8 bytes a value."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from mrtool.errors import FormatError
from mrtool.model.ragged import Array, Ragged, common_length, offsets_of

_COUNT_BYTES = 4
_CODES_IN_BYTE = (np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3).astype(np.uint8)
_CODES_AS_WORD = np.ascontiguousarray(_CODES_IN_BYTE).view("<u4").reshape(-1)
_VALUE_BYTES_IN_BYTE = (1 << _CODES_IN_BYTE).sum(axis=1).astype(np.uint8)
# For each size of value and each byte of a map, which bytes of its four values are stored.
_KEPT_BYTES = {
    size: (np.arange(size) < 1 << _CODES_IN_BYTE[..., None]).reshape(256, -1) for size in (2, 4, 8)
}
# Multiplying four one-byte codes by this lines them up in the top byte, first code highest.
_GATHER_CODES = np.uint32(0x40100401)
# `take` first copies its overlapping view, at up to eight times the size; past this, index the view itself.
_LARGEST_TAKE = 4 << 20


def pack(rows: Ragged) -> list[Ragged]:
    """The counts, width maps and values of integer rows, as three pieces to be interleaved."""
    counts = rows.lengths
    map_sizes = (counts + 3) // 4
    count_piece = Ragged.from_matrix(counts.astype(">u4").view(np.uint8).reshape(-1, _COUNT_BYTES))
    values = _narrowest(rows.values)
    if values.itemsize == 1:
        maps = Ragged(np.zeros(map_sizes.sum(), np.uint8), offsets_of(map_sizes))
        return [count_piece, maps, Ragged(values.view(np.uint8), rows.offsets)]

    codes = _width_codes(values)
    maps = Ragged(_map_bytes(_pad_rows(codes, rows, map_sizes)), offsets_of(map_sizes))
    # Each padding code counts as one byte in the table.
    sizes = Ragged(_VALUE_BYTES_IN_BYTE.take(maps.values), maps.offsets).row_sums() - (4 * map_sizes - counts)
    kept = _kept_bytes(codes, values.itemsize)
    return [count_piece, maps, Ragged(values.view(np.uint8).compress(kept), offsets_of(sizes))]


def unpack(packed: Ragged) -> Ragged:
    """The values of packed rows, as int32 if none is stored in eight bytes and as int64 otherwise."""
    data, sizes = packed.values, packed.lengths
    if (sizes < _COUNT_BYTES).any():
        raise FormatError("an integer array is shorter than its count")
    counts = read_words(data, packed.starts, ">u4")
    map_sizes = (counts + 3) // 4
    value_sizes = sizes - _COUNT_BYTES - map_sizes
    if (value_sizes < counts).any():
        raise FormatError("an integer array counts more values than it holds")
    maps = Ragged.gather(data, packed.starts + _COUNT_BYTES, map_sizes)
    stored = Ragged.gather(data, packed.starts + _COUNT_BYTES + map_sizes, value_sizes)
    if not maps.values.any() and (value_sizes == counts).all():
        return Ragged(stored.values.view(np.int8).astype(np.int32), stored.offsets)

    offsets = offsets_of(counts)
    codes = _unpad_rows(_CODES_AS_WORD.take(maps.values).view(np.uint8), offsets, map_sizes)
    widths = np.uint8(1) << codes
    ends = offsets_of(widths)
    if (ends[offsets] != stored.offsets).any():
        raise FormatError("an integer array's width map does not match its length")

    # Load the word that ends with each value; the arithmetic shift drops its neighbours and keeps its sign.
    word = 8 if codes.max(initial=0) == 3 else 4
    padded = np.concatenate([np.zeros(word, np.uint8), stored.values])
    words = np.ndarray((len(stored.values) + 1,), f"<i{word}", padded.data, strides=(1,))
    values = words.take(ends[1:]) if len(words) <= _LARGEST_TAKE else words[ends[1:]]
    values >>= (word - widths) * np.uint8(8)
    return Ragged(values, offsets)


def read_words(data: Array, starts: Array, dtype: DTypeLike) -> Array:
    """The integer of type `dtype` at each of `starts` in a byte array, as int64."""
    size = np.dtype(dtype).itemsize
    words = np.ndarray((max(len(data) - size + 1, 0),), dtype, np.ascontiguousarray(data).data, strides=(1,))
    return words[starts].astype(np.int64)


def _narrowest(values: Array) -> Array:
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    size = next(size for size in (1, 2, 4, 8) if max(high, ~low) < 1 << (8 * size - 1))
    return np.ascontiguousarray(values, f"<i{size}")


def _width_codes(values: Array) -> Array:
    magnitudes = values ^ (values >> (8 * values.itemsize - 1))
    codes: Array = (magnitudes > 0x7F).view(np.uint8)
    if values.itemsize > 2:
        codes += (magnitudes > 0x7FFF).view(np.uint8)
    if values.itemsize > 4:
        codes += (magnitudes > 0x7FFFFFFF).view(np.uint8)
    return codes


def _kept_bytes(codes: Array, size: int) -> Array:
    """Which bytes of values of this size are stored. They are looked up for four values at a time."""
    fours = _map_bytes(np.concatenate([codes, np.zeros(-len(codes) % 4, np.uint8)]))
    kept: Array = _KEPT_BYTES[size].take(fours, axis=0).reshape(-1)[: size * len(codes)]
    return kept


def _map_bytes(codes: Array) -> Array:
    packed: Array = (codes.view("<u4") * _GATHER_CODES >> 24).astype(np.uint8)
    return packed


def _pad_rows(codes: Array, rows: Ragged, map_sizes: Array) -> Array:
    """Give each row a multiple of four codes."""
    padded = np.zeros(4 * map_sizes.sum(), np.uint8)
    if width := common_length(rows.lengths):
        padded.reshape(len(rows), -1)[:, :width] = codes.reshape(len(rows), width)
    else:
        padded[_is_code(rows.offsets, map_sizes)] = codes
    return padded


def _unpad_rows(padded: Array, offsets: Array, map_sizes: Array) -> Array:
    if width := common_length(np.diff(offsets)):
        return padded.reshape(len(map_sizes), -1)[:, :width].reshape(-1)
    codes: Array = padded[_is_code(offsets, map_sizes)]
    return codes


def _is_code(offsets: Array, map_sizes: Array) -> Array:
    """Which places of the padded rows hold a value's code."""
    counts = np.diff(offsets)
    runs = np.column_stack([counts, 4 * map_sizes - counts]).reshape(-1)
    return np.repeat(np.tile([True, False], len(counts)), runs)
