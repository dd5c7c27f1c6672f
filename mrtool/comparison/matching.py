"""Matching the rows of two sets, by their numbers or in any order."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from mrtool._util.progress import Advance
from mrtool._util.work_table import WorkTable
from mrtool.dataset.reading.reader import Dataset, read_batches
from mrtool.dataset.sets import ShardSet
from mrtool.model.batch import Batch, Column, Row
from mrtool.model.ragged import Array, Ragged
from mrtool.model.row_keys import RowKeys, row_hashes
from mrtool.model.row_sieve import RowSieve
from mrtool.model.schema import FLOAT_TYPES, INTEGER_TYPES, Field, Schema

A, B = range(2)

# The last type of each kind holds the values of the others.
_KINDS = (INTEGER_TYPES, FLOAT_TYPES, ("string", "bytes"))
_KEY = "content, labels, names"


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

    def batches(self, advance: Advance) -> Iterator[Batch]:
        """Every column is `Ragged`, whatever its field."""
        for path, header in zip(self._found.paths, self._found.checked_headers()):
            for batch in read_batches(path, header):
                yield Batch(
                    self.schema, {f.name: _comparable(batch.flat(f.name), f) for f in self.schema.fields}
                )
                advance(len(batch))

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
        ours = ours[count:] or next(one, None)
        theirs = theirs[count:] or next(other, None)


def _unequal_rows(ours: Ragged, theirs: Ragged) -> Array:
    if np.array_equal(ours.offsets, theirs.offsets) and ours.values.tobytes() == theirs.values.tobytes():
        return np.zeros(len(ours), bool)
    return np.fromiter(map(bytes.__ne__, ours.to_bytes(), theirs.to_bytes()), bool, len(ours))


def _sum_of_hashes(batch: Batch, rows: Array) -> Array:
    hashes = row_hashes([batch.flat(name).take(rows) for name in batch.schema.names], len(rows))
    total: Array = np.frombuffer(b"".join(hashes), np.uint64).reshape(-1, 2).sum(axis=0)
    return total


class UnmatchedRows:
    """Equal rows of the two sets are paired in order, and these remain. Their hashes are sorted on the disk."""

    def __init__(self, a: Side, b: Side, keys: RowKeys, advance: Advance) -> None:
        self._has_names = bool(keys.names)
        hashes = WorkTable(
            "CREATE TABLE hashes (content, labels, names, side, shard, row);"
            f"CREATE TABLE uneven ({_KEY}, in_a, in_b, PRIMARY KEY ({_KEY})) WITHOUT ROWID"
        )
        sieve = RowSieve(len(a) + len(b))
        for side, batches in ((A, a.batches(advance)), (B, b.batches(advance))):
            start = 0
            for batch in batches:
                sieve.add(keys.hashes(batch.flat, len(batch)), side, 0, start)
                start += len(batch)
        hashes.add_rows("INSERT INTO hashes VALUES (?, ?, ?, ?, ?, ?)", sieve.without_twin())
        self._table = WorkTable("CREATE TABLE unmatched (content, names, side, row)")
        self._table.add_rows("INSERT INTO unmatched VALUES (?, ?, ?, ?)", _left_over(hashes))

    def count(self, side: int) -> int:
        return int(next(self._table.rows("SELECT count(*) FROM unmatched WHERE side = ?", side))[0])

    def first(self, side: int, most: int) -> list[int]:
        query = "SELECT row FROM unmatched WHERE side = ? ORDER BY row LIMIT ?"
        return [row for (row,) in self._table.rows(query, side, most)]

    def same_samples(self, most: int) -> dict[int, int]:
        """For those of the first rows of A that have one, a row of B with the same content or the same name."""
        query = "SELECT row, content, names FROM unmatched WHERE side = ? ORDER BY row"
        ours = {row: self._signs(*hashes) for row, *hashes in self._table.rows(f"{query} LIMIT ?", A, most)}
        candidates: dict[object, deque[int]] = {sign: deque() for signs in ours.values() for sign in signs}
        for row, *hashes in self._table.rows(query, B):
            for sign in self._signs(*hashes):
                if sign in candidates and len(candidates[sign]) < most:
                    candidates[sign].append(row)
        partners: dict[int, int] = {}
        taken: set[int] = set()
        for row, signs in ours.items():
            for rows in map(candidates.__getitem__, signs):
                while rows and rows[0] in taken:
                    rows.popleft()
                if rows:
                    partners[row] = rows[0]
                    taken.add(rows[0])
                    break
        return partners

    def _signs(self, content: bytes, names: bytes) -> list[object]:
        """What two forms of one sample may have in common, the surest first."""
        return [(content, names), (content, None), (None, names)] if self._has_names else [content]


def _left_over(hashes: WorkTable) -> Iterator[tuple[bytes, bytes, int, int]]:
    """Of equal rows, the last ones in the set that has more of them."""
    hashes.change(
        f"INSERT INTO uneven SELECT {_KEY}, sum(side = {A}) AS in_a, sum(side = {B}) AS in_b "
        f"FROM hashes GROUP BY {_KEY} HAVING in_a != in_b"
    )
    # CROSS makes SQLite look each row up by its key. Left to itself, it may try every pair of rows.
    rows = hashes.rows(
        f"SELECT {_KEY}, min(in_a, in_b), side, row FROM hashes CROSS JOIN uneven USING ({_KEY}) "
        f"WHERE side = CASE WHEN in_a > in_b THEN {A} ELSE {B} END ORDER BY {_KEY}, row"
    )
    for (content, _, names, matched), equals in groupby(rows, itemgetter(slice(4))):
        for *_, side, row in islice(equals, matched, None):
            yield content, names, side, row
