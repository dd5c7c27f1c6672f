"""Rows of unequal length in one flat array, and fast ways to cut and join them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

# Above this mean length a Python slice per row costs less than an index per value.
_LONG_ROW = 48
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
            size, view = values.itemsize, np.ascontiguousarray(values).data
            # As one item a row, which may start at any value.
            windows = np.ndarray((len(values) - width + 1,), f"V{width * size}", view, strides=(size,))
            return cls(windows[starts].view(values.dtype), offsets)
        if total > _LONG_ROW * len(lengths):
            view = np.ascontiguousarray(values).data
            pieces = [view[a:b] for a, b in zip(starts.tolist(), (starts + lengths).tolist())]
            return cls(np.frombuffer(bytearray().join(pieces), values.dtype), offsets)
        return cls(values.take(np.arange(total) + np.repeat(starts - offsets[:-1], lengths)), offsets)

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
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def views(self) -> list[memoryview]:
        """The memory of each row."""
        view, bounds = np.ascontiguousarray(self.values).data, self.offsets.tolist()
        return [view[a:b] for a, b in zip(bounds, bounds[1:])]

    def row(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take(self, rows: Array) -> Ragged:
        return Ragged.gather(self.values, self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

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


def interleave(pieces: Sequence[Ragged]) -> Ragged:
    """Join byte rows side by side: row `i` of the result is row `i` of each piece in turn."""
    rows = len(pieces[0])
    offsets = np.sum([piece.offsets for piece in pieces], axis=0)
    pieces = _join_neighbours_of_one_length(pieces)
    if len(pieces) == 1:
        return pieces[0]
    if offsets[-1] > _LONG_ROW * rows * len(pieces):
        slices: list[Any] = [None] * (rows * len(pieces))
        for place, piece in enumerate(pieces):
            slices[place :: len(pieces)] = piece.views()
        return Ragged(np.frombuffer(b"".join(slices), np.uint8), offsets)
    values = np.empty(offsets[-1], np.uint8)
    starts = offsets[:-1].copy()
    for piece in pieces:
        lengths = piece.lengths
        if width := common_length(lengths):
            # As one item a row, which may start at any byte.
            places = np.ndarray((len(values) - width + 1,), f"V{width}", values.data, strides=(1,))
            places[starts] = np.ascontiguousarray(piece.values).view(places.dtype)
        else:
            values[np.arange(len(piece.values)) + np.repeat(starts - piece.starts, lengths)] = piece.values
        starts += lengths
    return Ragged(values, offsets)


def _join_neighbours_of_one_length(pieces: Sequence[Ragged]) -> list[Ragged]:
    """Pieces whose rows all have one length are matrices, and a run of them is one `hstack`."""
    joined: list[Ragged] = []
    run: list[Array] = []
    for piece in (*pieces, None):
        if piece is not None and (width := common_length(piece.lengths)) is not None:
            run.append(piece.values.reshape(len(piece), width))
            continue
        if run:
            joined.append(Ragged.from_matrix(np.hstack(run) if len(run) > 1 else run[0]))
            run = []
        if piece is not None:
            joined.append(piece)
    return joined
