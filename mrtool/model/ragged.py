"""Rows of unequal length in one flat array, and fast ways to cut and join them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

# Below this mean length, an index for each value is the quickest way to copy rows.
_TINY_ROW = 10
# From this many bytes on, or for so few rows, a Python slice for each row is.
_LONG_ROW, _FEW_ROWS = 1024, 32
_LONG_TEXT = 200
# A slice of `bytes` is quicker than one of an array, which pays for a second copy only below this mean length.
_COPIED_ONCE = 4096


def _keep_freed_memory() -> None:
    """Batches make and free arrays of a MiB or two, which glibc would map afresh from the kernel each time.

    It stops that for sizes up to the largest block that it has seen freed. Elsewhere this does nothing.
    """
    np.empty(16 << 20, np.uint8)


_keep_freed_memory()


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """Where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def common_length(lengths: Array) -> int | None:
    """The length that all rows share, if they do."""
    return int(lengths[0]) if len(lengths) and (lengths == lengths[0]).all() else None


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. The offsets run from 0 to `len(values)`."""

    values: Array
    offsets: Array

    @classmethod
    def from_matrix(cls, matrix: Array) -> Ragged:
        """Each item along the first axis, flattened."""
        width = matrix.size // max(len(matrix), 1)
        return cls(matrix.reshape(-1), np.arange(len(matrix) + 1, dtype=np.int64) * width)

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes]) -> Ragged:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(np.frombuffer(b"".join(rows), np.uint8), offsets_of(lengths))

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Ragged:
        """The UTF-8 of each."""
        if not all(map(str.isascii, texts)):
            return cls.from_bytes(list(map(str.encode, texts)))
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return cls(np.frombuffer("".join(texts).encode(), np.uint8), offsets_of(lengths))

    @classmethod
    def from_arrays(cls, rows: Sequence[Array], dtype: DTypeLike) -> Ragged:
        """Each array, flattened."""
        values = np.concatenate([row.reshape(-1) for row in rows]) if rows else np.empty(0, dtype)
        return cls(values.astype(dtype, copy=False), offsets_of([row.size for row in rows]))

    @classmethod
    def gather(cls, values: Array, starts: Array, lengths: Array) -> Ragged:
        """Copy `lengths[i]` values from each `starts[i]`."""
        offsets = offsets_of(lengths)
        total = int(offsets[-1])
        if total == 0:
            return cls(values[:0], offsets)
        if width := common_length(lengths):
            rows = windows(_bytes_of(values), f"V{width * values.itemsize}")
            return cls(rows[starts * np.int64(values.itemsize)].view(values.dtype), offsets)
        if total < _TINY_ROW * len(lengths):
            return cls(values.take(np.arange(total) + np.repeat(starts - offsets[:-1], lengths)), offsets)
        gathered, size = np.empty(total, values.dtype), np.int64(values.itemsize)
        _copy(gathered.view(np.uint8), offsets[:-1] * size, _bytes_of(values), starts * size, lengths * size)
        return cls(gathered, offsets)

    @classmethod
    def borrow(cls, values: Array, starts: Array, lengths: Array) -> Ragged:
        """The same as `gather`, but a single row, which may be huge, is not copied."""
        if len(starts) != 1:
            return cls.gather(values, starts, lengths)
        return cls(values[starts[0] : starts[0] + lengths[0]], offsets_of(lengths))

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        """The rows of all parts, one part after another."""
        if len(parts) == 1:
            return parts[0]
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    @property
    def starts(self) -> Array:
        return self.offsets[:-1]

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        bounds = self.offsets.tolist()
        return (self.values[a:b] for a, b in zip(bounds, bounds[1:]))

    def __getitem__(self, rows: slice) -> Ragged:
        start, stop, _ = rows.indices(len(self))
        offsets = self.offsets[start : max(start, stop) + 1]
        return type(self)(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def views(self) -> list[memoryview]:
        """The memory of each row."""
        view, bounds = np.ascontiguousarray(self.values).data, self.offsets.tolist()
        return [view[a:b] for a, b in zip(bounds, bounds[1:])]

    def write_to(self, target: Array, places: Array) -> None:
        """Copy each row of bytes to its place in `target`."""
        lengths, source = self.lengths, _bytes_of(self.values)
        if width := common_length(lengths):
            windows(target, f"V{width}")[places] = source.view(f"V{width}")
        else:
            _copy(target, places, source, self.starts, lengths)

    def row(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take(self, rows: Array) -> Ragged:
        return self.gather(self.values, self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

    def to_bytes(self) -> list[bytes]:
        """The bytes of each row."""
        data = np.ascontiguousarray(self.values).view(np.uint8)
        if width := common_length(self.lengths):
            rows: list[bytes] = data.view(f"V{width * self.values.itemsize}").tolist()
            return rows
        bounds = (self.offsets * self.values.itemsize).tolist()
        if len(data) > _COPIED_ONCE * len(self):
            return [data[a:b].tobytes() for a, b in zip(bounds, bounds[1:])]
        whole = data.tobytes()
        return [whole[a:b] for a, b in zip(bounds, bounds[1:])]

    def view(self, dtype: DTypeLike) -> Ragged:
        """The same memory as another type. Each row must hold a whole number of its values."""
        values = np.ascontiguousarray(self.values).view(dtype)
        return Ragged(values, self.offsets * self.values.itemsize // values.itemsize)

    def row_sums(self) -> Array:
        """The sum of each row of integers or booleans."""
        sums = np.zeros(len(self), np.int64)
        filled = self.lengths > 0
        if filled.any():
            sums[filled] = np.add.reduceat(self.values, self.starts[filled], dtype=np.int64)
        return sums


class Utf8(Ragged):
    """Strings that are known to be valid UTF-8. They go from an input to a record without becoming objects."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def tolist(self) -> list[str]:
        return texts_at(np.append(self.values, np.uint8(0)), self.starts, self.lengths)


def interleave(pieces: Sequence[Ragged]) -> Ragged:
    """Join byte rows side by side: row `i` of the result is row `i` of each piece in turn."""
    if len(pieces) == 1:
        return pieces[0]
    offsets = np.sum([piece.offsets for piece in pieces], axis=0)
    values, places = np.empty(offsets[-1], np.uint8), offsets[:-1]
    for piece in pieces:
        piece.write_to(values, places)
        places = places + piece.lengths
    return Ragged(values, offsets)


def windows(data: Array, dtype: DTypeLike) -> Array:
    """A view of contiguous bytes with an item of this type at each byte, so that one index reaches any place."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data.data, strides=(1,))


def each_ended(data: Array, starts: Array, lengths: Array, end: int) -> Array:
    """Some stretches of bytes, with the byte `end` after each. In `data`, some byte must follow each too."""
    ended = Ragged.gather(data, starts, lengths + 1)
    ended.values[ended.offsets[1:] - 1] = end
    return ended.values


def texts_at(data: Array, starts: Array, lengths: Array) -> list[str]:
    """Some stretches of UTF-8 as strings. In `data`, some byte must follow each."""
    if len(lengths) > _FEW_ROWS and lengths.sum() < _LONG_TEXT * len(lengths):
        # With a NUL after each, one call makes all the strings.
        texts = str(each_ended(data, starts, lengths, 0).data[:-1], "utf-8").split("\0")
        if len(texts) == len(starts):
            return texts
    view = np.ascontiguousarray(data).data
    return [str(view[a:b], "utf-8") for a, b in zip(starts.tolist(), (starts + lengths).tolist())]


def _bytes_of(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint8)


def _copy(target: Array, places: Array, source: Array, starts: Array, lengths: Array) -> None:
    """Two windows of one width, at its start and at its end, cover any row of up to twice that width."""
    rest = np.flatnonzero(lengths)
    while len(rest) > _FEW_ROWS and (width := int(lengths.take(rest).min())) < _LONG_ROW:
        is_covered = lengths.take(rest) <= 2 * width
        rows, rest = rest.compress(is_covered), rest.compress(~is_covered)
        to, origin = windows(target, f"V{width}"), windows(source, f"V{width}")
        own_places, own_starts, beyond = places.take(rows), starts.take(rows), lengths.take(rows) - width
        to[own_places] = origin[own_starts]
        to[own_places + beyond] = origin[own_starts + beyond]
    to_view, from_view = target.data, source.data
    for place, start, length in zip(*(column.take(rest).tolist() for column in (places, starts, lengths))):
        to_view[place : place + length] = from_view[start : start + length]
