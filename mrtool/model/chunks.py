"""Rows on their way from an input to a set, and the units of work that yield them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar, Union

import numpy as np

from mrtool.errors import shortened
from mrtool.model.ragged import Array, Ragged

K = TypeVar("K")
T = TypeVar("T")

_LONGEST_REASON = 600


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some consecutive rows, not yet checked against the schema. A MiB or a few is the fastest size."""

    columns: Mapping[str, Any]
    """By column name: a list with an item a row, `Ragged` values, cells of CSV, or an array of NumPy or Arrow."""
    where: Callable[[int], str]
    """This names a row of this chunk for a message, such as `a.txt, line 3`."""
    counts: Mapping[str, Array] = field(default_factory=dict)
    """An amount for each row, such as its tokens. The summary adds up those of the rows that are kept."""
    delimiter: str | None = None
    """It is set if the values are cells of CSV: strings that may spell numbers or lists."""
    length: int | None = None
    """The number of rows, which a chunk that may have no column must state."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ())) if self.length is None else self.length

    def __getitem__(self, rows: slice) -> Chunk:
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return self
        return Chunk(
            {name: column[rows] for name, column in self.columns.items()},
            partial(where_at, self.where, range(start, stop)),
            {name: amounts[rows] for name, amounts in self.counts.items()},
            self.delimiter,
            stop - start,
        )

    def take(self, rows: Array) -> Chunk:
        """The rows at these places, in their order."""
        return Chunk(
            {name: taken(column, rows) for name, column in self.columns.items()},
            partial(where_at, self.where, rows),
            {name: amounts[rows] for name, amounts in self.counts.items()},
            self.delimiter,
            len(rows),
        )

    def values(self, name: str) -> list[Any]:
        """A column as Python values, with None for a record that lacks it."""
        column = self.columns.get(name)
        if column is None:
            return [None] * len(self)
        if isinstance(column, list):
            return column
        if type(column) is Ragged:
            return [row.tolist() for row in column]
        return list(column.to_pylist() if hasattr(column, "to_pylist") else column.tolist())

    def rows(self) -> list[dict[str, Any]]:
        """Each record as a dict, without the values that are missing or null."""
        columns = [(name, self.values(name)) for name in self.columns]
        return [
            {name: values[row] for name, values in columns if values[row] is not None}
            for row in range(len(self))
        ]

    def pieces(self, step: int) -> Iterator[Chunk]:
        return (self[start : start + step] for start in range(0, len(self), step))

    def without(self, rejects: Mapping[int, Reject]) -> Iterator[Chunk | Reject]:
        """The runs of good rows, with the reject of each bad row in that row's place."""
        for run in cut_around(len(self), sorted(rejects.items())):
            yield self[run] if isinstance(run, slice) else run

    def runs(self, reasons: Mapping[int, str]) -> Iterator[slice | Reject]:
        """The places of the runs of good rows, and a reject for each row that has a reason against it."""
        return cut_around(
            len(self), ((row, Reject(self.where(row), reasons[row])) for row in sorted(reasons))
        )


def taken(column: Any, rows: Array) -> Any:
    """The values of a chunk's column at these places."""
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def where_at(where: Callable[[int], str], rows: range | Array, row: int) -> str:
    """This names a row among some that were chosen."""
    return where(int(rows[row]))


@dataclass(frozen=True)
class Reject:
    """A record that cannot be used. It stops the run, unless the user chose to skip such records."""

    where: str
    reason: str
    """A clause with no full stop."""
    field: str | None = None

    def __post_init__(self) -> None:
        # A reason may quote another library's error, which may quote a whole value.
        object.__setattr__(self, "reason", shortened(self.reason, _LONGEST_REASON))

    def __str__(self) -> str:
        return f"{self.where}{f', field {self.field}' if self.field else ''}: {self.reason}."


@dataclass(frozen=True)
class Count:
    """An amount for the summary that belongs to no row, such as blank lines."""

    name: str
    amount: int = 1


Item = Union[Chunk, Reject, Count]


def cut_around(count: int, faults: Iterable[tuple[int, T]], *, width: int = 1) -> Iterator[slice | T]:
    """The runs of good rows among `count`, with each of the sorted (row, fault) pairs' faults in its place.

    `width` is 0 if the bad rows are left out already, so that a fault stands before its row.
    """
    start = 0
    for stop, fault in faults:
        if stop > start:
            yield slice(start, stop)
        yield fault
        start = stop + width
    if count > start:
        yield slice(start, count)


def gathered(
    rows: Iterable[tuple[T, int] | Reject | Count], chunk_of: Callable[[list[T]], Chunk], most: int
) -> Iterator[Item]:
    """Rows that come one at a time, each with its size, as chunks that end at `most` bytes or at a reject."""
    held: list[T] = []
    size = 0
    for row in rows:
        if isinstance(row, tuple):
            held.append(row[0])
            size += row[1]
        if held and (size >= most or isinstance(row, Reject)):
            yield chunk_of(held)
            held, size = [], 0
        if not isinstance(row, tuple):
            yield row
    if held:
        yield chunk_of(held)


@dataclass(frozen=True)
class Task:
    """A share of the input, best 4 to 32 MiB, that any process can read on its own.

    It may be run more than once. How the input is cut must not depend on the number of workers.
    """

    read: Callable[[], Iterable[Item]]
    """This must be picklable, as a `functools.partial` of a module's function is."""
    size: int
    """Its share of `Plan.total`."""

    def convert(self, change: Callable[[Chunk], Iterable[T]]) -> Iterator[T | Reject | Count]:
        """Read the task, and put what `change` makes of each chunk in its place."""
        for item in self.read():
            yield from change(item) if isinstance(item, Chunk) else [item]

    def then(self, change: Callable[[Chunk], Iterable[Item]]) -> Task:
        """The task that also converts its chunks."""
        return Task(partial(self.convert, change), self.size)


class Engine(Protocol):
    """An engine runs work on the processes or machines of a conversion."""

    def run(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        """The results of picklable calls, in order. Only a few calls are started ahead of the caller."""


def run_keyed(engine: Engine, calls: Iterable[tuple[K, Callable[[], T]]]) -> Iterator[tuple[K, T]]:
    """Each call's result beside its key, which stays in this process."""
    keys: deque[K] = deque()

    def started() -> Iterator[Callable[[], T]]:
        for key, call in calls:
            keys.append(key)
            yield call

    return ((keys.popleft(), result) for result in engine.run(started()))
