"""What every format gives: stretches of the input, each of which yields records as columns."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain
from typing import Any, Protocol, Union

from mrtool._util.display import MIB
from mrtool.model.chunks import Count, Reject
from mrtool.model.ragged import Ragged


@dataclass(frozen=True, eq=False)
class Records:
    """Some consecutive records, about a MiB of them."""

    columns: Mapping[str, Any]
    """By name: a list with an item a record, `Ragged`, or an array of Arrow or NumPy. See `values`."""
    count: int
    where: Callable[[int], str]
    """Names a record for a message, such as `a.csv, line 3`."""
    delimiter: str | None = None
    """Set if the values are cells of CSV: strings that may spell numbers or lists."""

    def __len__(self) -> int:
        return self.count

    def values(self, name: str) -> list[Any]:
        """A column as Python values, with None for a record that lacks it."""
        column = self.columns.get(name)
        if column is None:
            return [None] * self.count
        if isinstance(column, list):
            return column
        if isinstance(column, Ragged):
            return [row.tolist() for row in column]
        return list(column.to_pylist() if hasattr(column, "to_pylist") else column.tolist())

    def rows(self) -> list[dict[str, Any]]:
        """Each record as a dict, without the values that are missing or null."""
        columns = [(name, self.values(name)) for name in self.columns]
        return [
            {name: values[row] for name, values in columns if values[row] is not None}
            for row in range(self.count)
        ]

    def part(self, start: int, stop: int) -> Records:
        if (start, stop) == (0, self.count):
            return self
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Records(columns, stop - start, lambda row: self.where(start + row), self.delimiter)


Read = Union[Records, Reject, Count]


@dataclass(frozen=True)
class Stretch:
    """A few MiB of the input. It can be pickled, and read more than once."""

    read: Callable[[], Iterator[Read]]
    size: int
    """Its share of the input's bytes on disk."""


class Opened(Protocol):
    """A file of some format whose start has been looked at."""

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def notes(self) -> Sequence[str]: ...

    def stretches(self, columns: Collection[str] | None, size: int) -> Iterator[Stretch]:
        """About `size` bytes each. Other columns than those named may be left out."""


@dataclass
class ParsedLines:
    """The records that a block of text gave, and the rejects between them."""

    name: str
    items: list[Any] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    rejects: list[tuple[int, Reject]] = field(default_factory=list)

    def add(self, line: int, item: Any) -> None:
        self.items.append(item)
        self.lines.append(line)

    def reject(self, line: int, reason: str) -> None:
        self.rejects.append((len(self.items), Reject(f"{self.name}, line {line}", reason)))

    def records(self, columns: Mapping[str, Any], delimiter: str | None = None) -> Records:
        return Records(columns, len(self.items), at_lines(self.name, self.lines), delimiter)


def at_lines(name: str, lines: Sequence[int]) -> Callable[[int], str]:
    return lambda row: f"{name}, line {lines[row]}"


def at_rows(name: str, first: int) -> Callable[[int], str]:
    """For formats that have no lines. Rows count from 0, as in the libraries that write them."""
    return lambda row: f"{name}, row {first + row}"


def in_order(records: Records, size: int, rejects: Iterable[tuple[int, Reject]] = ()) -> Iterator[Read]:
    """Records of `size` bytes in parts of about a MiB, with each reject before the record that it precedes."""
    step = len(records) * MIB // max(size, MIB) + 1
    start = 0
    for stop, reject in (*rejects, (len(records), None)):
        for first in range(start, stop, step):
            yield records.part(first, min(first + step, stop))
        if reject:
            yield reject
        start = stop


def joined(items: Iterable[Read], most: int = 256) -> Iterator[Read]:
    """Join neighbours that hold few records, as small files give them."""
    held: list[Records] = []
    for item in items:
        if isinstance(item, Count):
            yield item
            continue
        is_joinable = isinstance(item, Records) and len(item) < most and _kind(item) is not None
        if held and not (is_joinable and len(held) < most and _kind(item) == _kind(held[0])):
            yield _join(held)
            held = []
        if is_joinable and isinstance(item, Records):
            held.append(item)
        else:
            yield item
    if held:
        yield _join(held)


def _kind(item: Read) -> object:
    if isinstance(item, Records) and all(isinstance(column, list) for column in item.columns.values()):
        return tuple(item.columns), item.delimiter
    return None


def _join(parts: Sequence[Records]) -> Records:
    starts = [0, *accumulate(map(len, parts))]
    columns = {name: list(chain.from_iterable(p.columns[name] for p in parts)) for name in parts[0].columns}
    return Records(columns, starts[-1], partial(_where_among, parts, starts), parts[0].delimiter)


def _where_among(parts: Sequence[Records], starts: Sequence[int], row: int) -> str:
    place = bisect_right(starts, row) - 1
    return parts[place].where(row - starts[place])
