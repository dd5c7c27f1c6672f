"""One pass over a set in batches. Their rows are computed as they are needed, so a shuffle takes no memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from mrtool.dataset.reading.picker import Columns, RowPicker
from mrtool.model.ragged import Array

_ROUNDS = 8


@dataclass(frozen=True)
class Epoch:
    """One rank's part of a pass over `rows` rows. The ranks are dealt one order of all rows, a row at a time."""

    rows: int
    size: int
    seed: int | None
    """None keeps the rows in order."""
    rank: int
    ranks: int
    drop_last: bool

    @property
    def batches(self) -> int:
        """The number of batches, which is the same for each rank."""
        if self.drop_last:
            return self.rows // (self.size * self.ranks)
        return min(-(-self.rows // (self.size * self.ranks)), self.rows // self.ranks)

    @property
    def rows_left_out(self) -> int:
        return max(self.rows - self.batches * self.size * self.ranks, 0)

    def plan(self, start: int, stop: int) -> tuple[Array, list[int]]:
        """The rows of the batches from `start` to `stop`, and the bounds of each batch among them."""
        dealt = self._rows_dealt_before(np.arange(start, stop + 1))
        bounds = (dealt - self.rank + self.ranks - 1) // self.ranks
        places = np.arange(bounds[0], bounds[-1]) * self.ranks + self.rank
        rows = places if self.seed is None else _permuted(places, self.rows, self.seed)
        return rows, (bounds - bounds[0]).tolist()

    def _rows_dealt_before(self, batches: Array) -> Array:
        """How many rows all ranks together have had before each of these batches."""
        step = self.size * self.ranks
        dealt: Array = np.minimum(batches * step, self.rows)
        # The last step needs a row for each rank. Half a step does for any number of ranks, so a pass that goes on
        # with another number knows which rows are left. Only one rank that reads in order keeps its batches full,
        # since its caller may count on batch n starting at row n * size.
        is_plain_order = self.ranks == 1 and self.seed is None
        if self.batches > 1 and not is_plain_order:
            is_last = batches == self.batches - 1
            dealt[is_last] = np.minimum(dealt[is_last], self.rows - step // 2)
        return dealt


class Batches:
    """What `Dataset.batches` gives. It has a length, can be pickled, and gives the same batches each time."""

    def __init__(self, picker: RowPicker, epoch: Epoch, start: int) -> None:
        self._picker, self._epoch, self._start = picker, epoch, start

    def __len__(self) -> int:
        return self._epoch.batches - self._start

    def __iter__(self) -> Iterator[Columns]:
        # The first batch is read alone, so that it comes at once.
        epoch, start, together = self._epoch, self._start, 1
        while start < epoch.batches:
            stop = min(start + together, epoch.batches)
            rows, bounds = epoch.plan(start, stop)
            columns = self._picker.columns(rows)
            if stop - start == 1:
                yield columns
            else:
                # A batch that is kept should not hold on to those that were read with it.
                for a, b in zip(bounds, bounds[1:]):
                    yield {name: column[a:b].copy() for name, column in columns.items()}
            start, together = stop, max(min(8 * together, self._picker.step // epoch.size), 1)


def _permuted(places: Array, count: int, seed: int) -> Array:
    """What a random permutation of `range(count)` has at these places, with any version of NumPy.

    A Feistel network permutes the cells of a square. A cell past `count` goes through it again.
    """
    side = np.uint64(math.isqrt(count) + 1)
    keys = [np.uint64(xxhash.xxh3_64_intdigest(f"{seed} {turn}".encode())) for turn in range(_ROUNDS)]
    cells, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        left, right = np.divmod(cells[pending], side)
        for key in keys:
            total = left + (_hashed(right + key) * side >> np.uint64(32))
            # Below `side` the subtraction wraps round to a huge number, so this is a fast remainder.
            left, right = right, np.minimum(total, total - side)
        cells[pending] = left * side + right
        pending = pending[cells[pending] >= count]
    return cells.astype(np.int64)


def _hashed(numbers: Array) -> Array:
    """32 well-mixed bits for each number."""
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        numbers = (numbers ^ numbers >> np.uint64(29)) * np.uint64(factor)
    return numbers >> np.uint64(32)
