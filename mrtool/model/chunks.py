"""Rows on their way from an input to a set, and the units of work that yield them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, Union

from mrtool.model.ragged import Array

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some consecutive rows, not yet checked against the schema. A MiB or a few is the fastest size."""

    columns: Mapping[str, Any]
    """By column name: an array, a list with an item a row, or `Ragged` values."""
    where: Callable[[int], str]
    """Names a row of this chunk for a message, such as `a.txt, line 3`."""
    counts: Mapping[str, Array] = field(default_factory=dict)
    """An amount for each row, such as its tokens. The summary adds up those of the rows that are kept."""
    files: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """For a column of bytes: the file that each value is, where reading it again is quicker than spooling it."""


@dataclass(frozen=True)
class Reject:
    """A record that cannot be used. It stops the run, unless the user chose to skip such records."""

    where: str
    reason: str
    """A clause with no full stop."""
    field: str | None = None

    def __str__(self) -> str:
        return f"{self.where}{f', field {self.field}' if self.field else ''}: {self.reason}."


@dataclass(frozen=True)
class Count:
    """An amount for the summary that belongs to no row, such as blank lines."""

    name: str
    amount: int = 1


Item = Union[Chunk, Reject, Count]


@dataclass(frozen=True)
class Task:
    """A stretch of the input, best 4 to 32 MiB, that any process can read on its own.

    It may be run more than once. How the input is cut must not depend on the number of workers.
    """

    read: Callable[[], Iterable[Item]]
    """Picklable: a `functools.partial` of a module's function, say."""
    size: int
    """Its share of `Plan.total`."""


class Engine(Protocol):
    """Runs work on the processes or machines of a conversion."""

    def run(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        """The results of picklable calls, in order. Only a few calls are drawn ahead of the caller."""
