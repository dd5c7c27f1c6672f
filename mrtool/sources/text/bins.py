"""Choosing which sequences share a row, so that little of it is left empty."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence

_PAIRS_TRIED = 32


def fill_rows(lengths: Sequence[int], width: int, most: int) -> Iterator[list[int]]:
    """The places of the sequences in each row, of which there are at most `most`. Its longest comes first."""
    pool = _Pool(lengths)
    tokens = sum(lengths)
    while pool.lengths:
        # A row of only the shortest would reach `most` before it is full, so every row takes a share of them.
        rows_left = -(-tokens // width)
        share = -(-pool.count_up_to((width - 1) // most) // rows_left)
        row = [pool.take(-1)]
        room = width - lengths[row[0]]
        while len(row) < most and pool.count_up_to(room):
            row.append(pool.take(0 if len(row) <= share else pool.best_for(room)))
            room -= lengths[row[-1]]
        tokens -= width - room
        yield row


class _Pool:
    """The sequences that have no row yet, shortest first."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self._places = sorted(range(len(lengths)), key=lambda place: (lengths[place], -place))
        self.lengths = [lengths[place] for place in self._places]

    def count_up_to(self, length: int) -> int:
        return bisect_right(self.lengths, length)

    def take(self, index: int) -> int:
        del self.lengths[index]
        return self._places.pop(index)

    def best_for(self, room: int) -> int:
        """The longest that fits, unless it leaves a gap that nothing fills and a pair leaves less."""
        lengths = self.lengths
        best = self.count_up_to(room) - 1
        gap = room - lengths[best]
        if not 0 < gap < lengths[0]:
            return best
        smaller = self.count_up_to(room // 2)
        for one in range(smaller - 1, -1, -(smaller // _PAIRS_TRIED + 1)):
            other = self.count_up_to(room - lengths[one]) - 1
            if other != one and room - lengths[one] - lengths[other] < gap:
                best, gap = other, room - lengths[one] - lengths[other]
        return best
