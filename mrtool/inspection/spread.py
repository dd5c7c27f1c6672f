"""The distribution of many whole numbers, in bounded memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.model.ragged import Array, common_length

_MOST_EXACT = 4096
_BITS_KEPT = 9
_BARS = 40


@dataclass(frozen=True)
class Summary:
    """A distribution. Past 4,096 distinct numbers the median may be up to 0.4% low."""

    min: int
    median: int
    max: int
    mean: float
    histogram: tuple[tuple[int, int, int], ...]
    """The first number, last number and count of each bar."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "histogram": list(map(list, self.histogram))}


class Spread:
    """A spread counts numbers from zero up. Once there are too many distinct ones, it keeps their leading bits."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.count = self.total = self.least = self.most = 0
        self._is_rounded = False

    def add(self, numbers: Array) -> None:
        if not len(numbers):
            return
        least = int(numbers.min())
        self.least = min(self.least, least) if self.count else least
        self.most = max(self.most, int(numbers.max()))
        self.count += len(numbers)
        self.total += int(numbers.sum())
        self.counts.update(count_values(_rounded(numbers) if self._is_rounded else numbers))
        if len(self.counts) > _MOST_EXACT and not self._is_rounded:
            exact, self.counts, self._is_rounded = self.counts, Counter(), True
            for number, count in zip(_rounded(np.array(list(exact))).tolist(), exact.values()):
                self.counts[number] += count

    def summary(self) -> Summary | None:
        if not self.count:
            return None
        numbers, counts = np.array(sorted(self.counts.items())).T
        numbers = np.maximum(numbers, self.least)
        median = int(numbers[np.searchsorted(counts.cumsum(), self.count / 2)])
        width = (self.most - self.least) // _BARS + 1
        firsts = range(self.least, self.most + 1, width)
        heights = np.bincount((numbers - self.least) // width, counts, len(firsts))
        bars = tuple((first, min(first + width - 1, self.most), int(n)) for first, n in zip(firsts, heights))
        return Summary(self.least, median, self.most, self.total / self.count, bars)


def count_values(numbers: Array) -> dict[int, int]:
    if (only := common_length(numbers)) is not None:
        return {only: len(numbers)}
    if numbers.dtype.kind == "i" and len(numbers) and numbers.min() >= 0 and numbers.max() < len(numbers):
        all_counts = np.bincount(numbers)
        values = np.flatnonzero(all_counts)
        counts = all_counts[values]
    else:
        values, counts = np.unique(numbers, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist()))


def _rounded(numbers: Array) -> Array:
    dropped = np.maximum(np.frexp(numbers)[1] - _BITS_KEPT, 0)
    rounded: Array = numbers >> dropped << dropped
    return rounded
