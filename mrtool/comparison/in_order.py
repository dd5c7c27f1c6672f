"""Comparing each row with the row of the same number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mrtool._util.progress import Advance
from mrtool.comparison.sides import Side
from mrtool.model.batch import Batch
from mrtool.model.ragged import Array, Ragged
from mrtool.model.row_keys import row_hashes


@dataclass
class Mismatches:
    """The rows that differ, among those whose number both sets have."""

    rows: int = 0
    by_field: Counter[str] = field(default_factory=Counter)
    first: list[int] = field(default_factory=list)
    balance: Array = field(default_factory=lambda: np.zeros(2, np.uint64))
    """The sum of their hashes in one set less that in the other, which is zero if they only changed places."""


def compare_in_order(a: Side, b: Side, most_listed: int, advance: Advance) -> Mismatches:
    found, start = Mismatches(), 0
    for ours, theirs in _aligned(a.batches(advance), b.batches(advance)):
        unequal = {name: _unequal_rows(ours.flat(name), theirs.flat(name)) for name in a.schema.names}
        rows = np.flatnonzero(np.any(list(unequal.values()), axis=0))
        if len(rows):
            found.rows += len(rows)
            found.by_field += Counter({name: int(marks.sum()) for name, marks in unequal.items()})
            found.first += (start + rows[: most_listed - len(found.first)]).tolist()
            found.balance += _sum_of_hashes(ours, rows) - _sum_of_hashes(theirs, rows)
        start += len(ours)
    return found


def _aligned(one: Iterator[Batch], other: Iterator[Batch]) -> Iterator[tuple[Batch, Batch]]:
    """Pairs of equally many rows, until either set ends."""
    ours, theirs = next(one, None), next(other, None)
    while ours and theirs:
        count = min(len(ours), len(theirs))
        yield ours[:count], theirs[:count]
        ours, theirs = ours[count:] or next(one, None), theirs[count:] or next(other, None)


def _unequal_rows(ours: Ragged, theirs: Ragged) -> Array:
    if np.array_equal(ours.offsets, theirs.offsets) and ours.values.tobytes() == theirs.values.tobytes():
        return np.zeros(len(ours), bool)
    return np.fromiter(map(bytes.__ne__, ours.to_bytes(), theirs.to_bytes()), bool, len(ours))


def _sum_of_hashes(batch: Batch, rows: Array) -> Array:
    hashes = row_hashes([batch.flat(name).take(rows) for name in batch.schema.names], len(rows))
    total: Array = np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, 2).sum(axis=0)
    return total
