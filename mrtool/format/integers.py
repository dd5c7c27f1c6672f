"""Packed integer arrays: a big-endian count, a map of two bits a value, then 1, 2, 4 or 8 bytes a value."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mrtool.errors import FormatError
from mrtool.model.ragged import Array, Ragged, common_length, offsets_of, windows

_COUNT_BYTES = 4
_CODES_IN_BYTE = (np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3).astype(np.uint8)
_VALUE_BYTES_IN_BYTE = (1 << _CODES_IN_BYTE).sum(axis=1).astype(np.uint8)
# For each size of value and each byte of a map, which bytes of its four values are stored.
_KEPT_BYTES = {
    size: (np.arange(size) < 1 << _CODES_IN_BYTE[..., None]).reshape(256, -1) for size in (2, 4, 8)
}
# Multiplying four one-byte codes by this lines them up in the top byte, first code highest.
_GATHER_CODES = np.uint32(0x40100401)
# The widths of the four values of each map byte. Row `256 * n + byte` is for a byte that ends in n padding codes.
_WIDTHS = np.concatenate([(1 << _CODES_IN_BYTE.astype(np.intp)) * (np.arange(4) < 4 - n) for n in range(4)])
# A value is loaded as the word that ends with it. An arithmetic shift drops its neighbours and keeps its sign.
_SHIFTS = {word: (8 * (word - _WIDTHS)).astype(f"<i{word}") for word in (4, 8)}
_HAS_WIDEST = (_CODES_IN_BYTE == 3).any(axis=1)
_SIZES = _WIDTHS.sum(axis=1)
_BYTES_AFTER = (_SIZES[:, None] - _WIDTHS.cumsum(axis=1)).astype("<u2").view("<i8").reshape(-1)
_IN_EACH_QUARTER = 0x0001_0001_0001_0001
# For a longer array `unpack` is the faster, and takes less memory.
_MOST_BYTES_ALONE = 2**17
# Packing takes over thirty bytes of work space for a value, so it goes through this many at a time.
_STRETCH = 2**19


def pack(rows: Ragged) -> list[Ragged]:
    """The counts, width maps and values of integer rows, as three pieces to be interleaved."""
    counts = rows.lengths
    map_sizes = (counts + 3) // 4
    count_piece = Ragged.from_matrix(counts.astype(">u4").view(np.uint8).reshape(-1, _COUNT_BYTES))
    values = _narrowest(rows.values)
    if values.itemsize == 1:
        maps = Ragged(np.zeros(map_sizes.sum(), np.uint8), offsets_of(map_sizes))
        return [count_piece, maps, Ragged(values.view(np.uint8), rows.offsets)]

    stretches = [slice(start, start + _STRETCH) for start in range(0, len(values), _STRETCH)]
    codes = np.concatenate([_width_codes(values[some]) for some in stretches])
    maps = Ragged(_map_bytes(_pad_rows(codes, rows, map_sizes)), offsets_of(map_sizes))
    # Each padding code counts as one byte in the table.
    sizes = Ragged(_VALUE_BYTES_IN_BYTE.take(maps.values), maps.offsets).row_sums() - (4 * map_sizes - counts)
    stored, end = np.empty(sizes.sum(), np.uint8), 0
    for some in stretches:
        kept = _kept_bytes(codes[some], values.itemsize).nonzero()[0]
        values[some].view(np.uint8).take(kept, out=stored[end : end + len(kept)], mode="wrap")
        end += len(kept)
    return [count_piece, maps, Ragged(stored, offsets_of(sizes))]


def unpack(packed: Ragged) -> Ragged:
    """The values of packed rows, as int32 if none is stored in eight bytes and as int64 otherwise."""
    return unpack_at(packed.values, packed.starts, packed.lengths)


def unpack_at(data: Array, starts: Array, sizes: Array) -> Ragged:
    """The same for rows that lie at `starts` among other bytes."""
    if (sizes < _COUNT_BYTES).any():
        raise FormatError("an integer array is shorter than its count")
    counts = read_words(data, starts, ">u4")
    map_sizes = (counts + 3) // 4
    value_sizes = sizes - _COUNT_BYTES - map_sizes
    if (value_sizes < counts).any():
        raise FormatError("an integer array counts more values than it holds")
    maps = Ragged.borrow(data, starts + _COUNT_BYTES, map_sizes)
    stored = Ragged.borrow(data, starts + _COUNT_BYTES + map_sizes, value_sizes)
    if not maps.values.any() and (value_sizes == counts).all():
        return Ragged(stored.values.view(np.int8).astype(np.int32), stored.offsets)

    keys, is_filled = maps.values.astype(np.intp), counts > 0
    keys[maps.offsets[1:][is_filled] - 1] += 256 * (-counts[is_filled] % 4)
    bounds = offsets_of(_SIZES.take(keys))
    if (bounds[maps.offsets] != stored.offsets).any():
        raise FormatError("an integer array's width map does not match its length")
    word = 8 if (maps.values & maps.values >> 1 & 0x55).any() else 4
    offsets = offsets_of(counts)
    return Ragged(_unpad_rows(_widened(stored.values, keys, bounds, word), offsets, map_sizes), offsets)


def _widened(stored: Array, keys: Array, bounds: Array, word: int) -> Array:
    """Four words for each key, whose values lie between two of `bounds`.

    It goes in stretches of under 64 KiB. They stay in the processor's cache, and an offset in one takes 16 bits.
    """
    values, copies = np.empty((len(keys), 4), f"<i{word}"), np.empty((word, 2**16), np.uint8)
    step, bits = 2**14 // word - 1, word.bit_length() - 1
    for start in range(0, len(keys), step):
        stop = start + step
        some, out, own = keys[start:stop], values[start:stop], bounds[start : stop + 1]
        # `take` is fast only on aligned words, so there is a copy of the bytes for each way to be out of line.
        size = own[-1] - own[0]
        for skipped in range(word):
            copies[skipped, word - skipped : word - skipped + size] = stored[own[0] : own[-1]]
        # The ends of a key's four values are computed in one number.
        ends = ((own[1:] - own[0]) * _IN_EACH_QUARTER - _BYTES_AFTER.take(some)).view("<u2")
        copies.view(out.dtype).take(ends >> bits | ends << 16 - bits, out=out.reshape(-1), mode="wrap")
        out >>= _SHIFTS[word].take(some, 0)
    return values.reshape(-1)


def unpack_one(record: bytes | memoryview, start: int, end: int, dtype: np.dtype[Any]) -> Array:
    """The one array between two offsets of a record. For anything unusual it raises `ValueError`."""
    count = int.from_bytes(record[start : start + _COUNT_BYTES], "big")
    first = start + _COUNT_BYTES + (count + 3) // 4
    if not count <= end - first <= _MOST_BYTES_ALONE:
        raise ValueError
    keys = np.frombuffer(record[start + _COUNT_BYTES : first], np.uint8)
    if end - first == count and not np.count_nonzero(keys):
        return np.frombuffer(record[first:end], np.int8).astype(dtype)
    word = dtype.itemsize
    ends = np.add.accumulate(_WIDTHS.take(keys, 0).ravel()[:count])
    if ends[-1] != end - first or (word == 4 and np.count_nonzero(_HAS_WIDEST.take(keys))):
        raise ValueError
    values = np.ndarray((end - first + 1,), dtype, record, first - word, (1,)).take(ends)
    values >>= _SHIFTS[word].take(keys, 0).ravel()[:count]
    return values


def read_words(data: Array, starts: Array, dtype: DTypeLike) -> Array:
    """The integer of type `dtype` at each of `starts` in a byte array, as int64."""
    return windows(np.ascontiguousarray(data), dtype)[starts].astype(np.int64)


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
    values: Array = padded[_is_code(offsets, map_sizes)]
    return values


def _is_code(offsets: Array, map_sizes: Array) -> Array:
    """Which places of the padded rows hold a value's code."""
    counts = np.diff(offsets)
    runs = np.column_stack([counts, 4 * map_sizes - counts]).reshape(-1)
    return np.repeat(np.tile([True, False], len(counts)), runs)
