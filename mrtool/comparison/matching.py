"""Matching the rows of two sets, by their numbers or in any order."""

from __future__ import annotations

from bisect import insort
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import TypeVar

import numpy as np
import xxhash

from mrtool._util.progress import Advance
from mrtool._util.threads import prefetched
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import Dataset, read_groups
from mrtool.dataset.sets import ShardSet
from mrtool.model.batch import Batch, Column, Row
from mrtool.model.equal_rows import ENTRY, EqualRows, entries_of
from mrtool.model.ragged import Array, Ragged
from mrtool.model.row_keys import RowKeys, row_hashes
from mrtool.model.schema import FLOAT_TYPES, INTEGER_TYPES, Field, Schema

T = TypeVar("T")

A, B = range(2)

# The last type of each kind holds the values of the others.
_KINDS = (INTEGER_TYPES, FLOAT_TYPES, ("string", "bytes"))
_BATCHES_AHEAD = 2


def shared_fields(one: Schema, other: Schema) -> tuple[Field, ...]:
    """The fields whose values can be compared, each in a type that holds the values of both without loss."""
    shared = []
    for name in sorted(set(one.names) & set(other.names)):
        types = {one[name].type, other[name].type}
        for kind in _KINDS:
            if types.issubset(kind):
                shared.append(one[name] if len(types) == 1 else replace(one[name], type=kind[-1]))
    return tuple(shared)


class Side:
    """One of two sets, in the `fields` that both have, and in a form in which equal values are equal bytes."""

    def __init__(self, found: ShardSet, fields: Sequence[Field]) -> None:
        self._found, self._data = found, Dataset(found)
        self.schema = Schema(tuple(fields))

    def __len__(self) -> int:
        return len(self._data)

    def read(self, use: Callable[[Batch], T]) -> closing[Generator[T, None, None]]:
        """What `use` makes of each batch, in a thread of its own. Every column is `Ragged`, whatever its field."""
        return closing(prefetched((use(batch) for batch in self._batches()), _BATCHES_AHEAD))

    def _batches(self) -> Iterator[Batch]:
        for path, header in zip(self._found.paths, self._found.checked_headers()):
            wanted = header.schema.only(self.schema.names).with_strings_as_bytes()
            for batch in read_groups(DataFile(path, header), header.row_groups, wanted):
                yield Batch(
                    self.schema, {f.name: _comparable(batch.flat(f.name), f) for f in self.schema.fields}
                )

    def row(self, number: int | None) -> Row:
        """A row as the set holds it, or no fields for None."""
        return {} if number is None else self._data[number]

    def close(self) -> None:
        self._data.close()


def _comparable(column: Ragged, field: Field) -> Column:
    values = column.values.astype(field.dtype, copy=False)
    # Writers give NaN different bits, which no trainer tells apart.
    if field.type in FLOAT_TYPES and (is_nan := np.isnan(values)).any():
        values = np.where(is_nan, field.dtype.type("nan"), values)
    return Ragged(values, column.offsets)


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
    with a.read(lambda batch: batch) as one, b.read(lambda batch: batch) as other:
        for ours, theirs in _aligned(one, other):
            unequal = {name: _unequal_rows(ours.flat(name), theirs.flat(name)) for name in a.schema.names}
            rows = np.flatnonzero(np.any(list(unequal.values()), axis=0))
            if len(rows):
                found.rows += len(rows)
                found.by_field += Counter({name: int(marks.sum()) for name, marks in unequal.items()})
                found.first += (start + rows[: most_listed - len(found.first)]).tolist()
                found.balance += _sum_of_hashes(ours) - _sum_of_hashes(theirs)
            start += len(ours)
            advance(2 * len(ours))
    return found


def _aligned(one: Iterator[Batch], other: Iterator[Batch]) -> Iterator[tuple[Batch, Batch]]:
    """Pairs of equally many rows, until either set ends."""
    ours, theirs = next(one, None), next(other, None)
    while ours and theirs:
        count = min(len(ours), len(theirs))
        yield ours[:count], theirs[:count]
        ours = ours[count:] or next(one, None)
        theirs = theirs[count:] or next(other, None)


def _unequal_rows(ours: Ragged, theirs: Ragged) -> Array:
    unequal: Array = ours.lengths != theirs.lengths
    alike = np.flatnonzero(~unequal)
    if unequal.any():
        ours, theirs = ours.take(alike), theirs.take(alike)
    # The bits are compared, so that NaN equals NaN and the sign of zero counts.
    bits = f"u{ours.values.itemsize}"
    differs = ours.values.view(bits) != theirs.values.view(bits)
    if differs.any():
        unequal[alike] = Ragged(differs, ours.offsets).row_sums() > 0
    return unequal


def _sum_of_hashes(batch: Batch) -> Array:
    total: Array = row_hashes(list(map(batch.flat, batch.schema.names)), len(batch)).sum(axis=0)
    return total


class UnmatchedRows:
    """Equal rows of the two sets are paired in order, and these remain. Each set is read once."""

    def __init__(self, a: Side, b: Side, keys: RowKeys, most_listed: int, advance: Advance) -> None:
        self._has_names, self._most = bool(keys.names), most_listed
        self._equal = EqualRows(None, len(a) + len(b))
        starts, orders = [0, 0], [xxhash.xxh3_128(), xxhash.xxh3_128()]
        totals = np.zeros((2, 3), np.uint64)
        with a.read(partial(_signs_of, keys)) as ours, b.read(partial(_signs_of, keys)) as theirs:
            for pair in zip_longest(ours, theirs):
                for side, signs in enumerate(pair):
                    if signs is not None:
                        self._equal.add(entries_of(signs, signs[:, 2], starts[side]), side)
                        orders[side].update(signs.data)
                        totals[side] += np.einsum("rs->s", signs)
                        starts[side] += len(signs)
                        advance(len(signs))
        self.has_same_order = orders[A].digest() == orders[B].digest()
        self.counts = [0, 0]
        self._first = [np.empty(0, ENTRY), np.empty(0, ENTRY)]
        # The hashes of the same rows have the same total in any order.
        if len(a) == len(b) and (totals[A] == totals[B]).all():
            return
        for side, count, rows in self._left_over():
            self.counts[side] += count
            self._first[side] = _earliest(np.concatenate([self._first[side], rows]), most_listed)

    def first(self, side: int) -> list[int]:
        """The first unmatched rows of one set. Of many that are equal, only some are listed."""
        rows: list[int] = self._first[side]["row"].tolist()
        return rows

    def same_samples(self) -> dict[int, int]:
        """For those of the first rows of A that have one, a row of B with the same content or the same name."""
        ours = self._first[A]
        candidates: dict[object, list[int]] = {sign: [] for _, signs in self._signs(ours) for sign in signs}
        for side, _, rows in self._left_over():
            if side == B:
                is_like = np.isin(rows["low"], ours["low"])
                if self._has_names:
                    is_like |= np.isin(rows["tag"], ours["tag"])
                for row, signs in self._signs(rows[is_like]):
                    for found in (candidates[sign] for sign in signs if sign in candidates):
                        insort(found, row)
                        del found[self._most :]
        partners: dict[int, int] = {}
        taken: set[int] = set()
        for row, signs in self._signs(ours):
            free = (other for sign in signs for other in candidates[sign] if other not in taken)
            if (partner := next(free, None)) is not None:
                partners[row] = partner
                taken.add(partner)
        return partners

    def _signs(self, entries: Array) -> Iterator[tuple[int, list[object]]]:
        """The row of each entry, and what two forms of one sample may have in common, the surest first."""
        for row, content, names in zip(*(entries[name].tolist() for name in ("row", "low", "tag"))):
            yield row, [(content, names), (content, None), (None, names)] if self._has_names else [content]

    def _left_over(self) -> Iterator[tuple[int, int, Array]]:
        """A set, a count of its rows that are left over, and their entries.

        Of equal rows, those are left over that come last in the set that has more of them. An entry that counts
        many rows shows only the first of them.
        """
        for entries, starts in self._equal:
            rows = entries["rows"].astype(np.int64)
            surplus_of_a = np.add.reduceat(np.where(entries["run"] == A, rows, -rows), starts)
            if not surplus_of_a.any():
                continue
            sizes = np.diff(starts, append=len(entries))
            for side, surplus in ((A, surplus_of_a), (B, -surplus_of_a)):
                is_own = entries["run"] == side
                so_far = np.cumsum(rows * is_own)
                later_rows = np.repeat(so_far[starts + sizes - 1], sizes) - so_far
                left = np.where(is_own, np.repeat(surplus, sizes) - later_rows, 0).clip(0, rows)
                yield side, int(left.sum()), entries[left > 0]


def _signs_of(keys: RowKeys, batch: Batch) -> Array:
    """A hash of each row, one of its content and one of its names. The first two are its key."""
    content, _, whole = keys.hashes(batch.flat, len(batch))
    names = row_hashes(list(map(batch.flat, keys.names)), len(batch))
    return np.column_stack([whole[:, 0], content[:, 1], names[:, 0]])


def _earliest(entries: Array, count: int) -> Array:
    return entries.take(np.argsort(entries["row"])[:count])
