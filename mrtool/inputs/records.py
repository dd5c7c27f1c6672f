"""What every format gives: tasks that each read some of a file's records as chunks."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain
from typing import Any, Protocol

import numpy as np

from mrtool._util.display import MIB
from mrtool.inputs.formats.csv_cells import CsvCells
from mrtool.model.batch import least_batch_bytes
from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, cut_around


class Opened(Protocol):
    """A file of some format whose start has been looked at."""

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def notes(self) -> Sequence[str]: ...

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        """The tasks, of about `size` bytes each. Other columns than those named may be left out."""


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
        self.rejects.append((len(self.lines), Reject(f"{self.name}, line {line}", reason)))

    def reject_last(self, reason: str) -> None:
        self.items.pop()
        self.rejects = [(min(place, len(self.items)), reject) for place, reject in self.rejects]
        self.reject(self.lines.pop(), reason)

    def records(self, columns: Mapping[str, Any], delimiter: str | None = None) -> Chunk:
        return Chunk(columns, at_lines(self.name, self.lines), delimiter=delimiter, length=len(self.lines))


def at_lines(name: str, lines: Sequence[int]) -> Callable[[int], str]:
    return numbered(f"{name}, line", lines)


def at_rows(name: str, first: int) -> Callable[[int], str]:
    """This names a row in a format that has no lines. Rows count from 0, as in the libraries that write them."""
    return numbered(f"{name}, row", range(first, sys.maxsize))


def numbered(words: str, numbers: Sequence[int]) -> Callable[[int], str]:
    """This names a row by its number. Unlike a lambda, it can be pickled with its chunk."""
    return partial(_numbered, words, numbers)


def _numbered(words: str, numbers: Sequence[int], row: int) -> str:
    return f"{words} {numbers[row]}"


def chunk_bytes(columns: int) -> int:
    """About a MiB stays in the processor's cache, but a very wide table needs more."""
    return max(MIB, least_batch_bytes(columns))


def in_order(records: Chunk, size: int, rejects: Iterable[tuple[int, Reject]] = ()) -> Iterator[Item]:
    """Records of `size` bytes in parts of `chunk_bytes`, with each reject before the record that it precedes."""
    part = chunk_bytes(len(records.columns))
    step = len(records) * part // max(size, part) + 1
    for run in cut_around(len(records), rejects, width=0):
        yield from [run] if isinstance(run, Reject) else records[run].pieces(step)


def chunk_of_records(records: Sequence[tuple[str, Mapping[str, Any]]]) -> Chunk:
    """Each record comes after the name of its place."""
    names = dict.fromkeys(name for _, record in records for name in record)
    columns = {name: _column([record.get(name) for _, record in records]) for name in names}
    return Chunk(columns, [place for place, _ in records].__getitem__)


def _column(values: list[Any]) -> Any:
    """Arrays of one shape are stacked, and others stay arrays one by one, so that they keep their type."""
    kinds = {(value.shape, value.dtype) if isinstance(value, np.ndarray) else None for value in values}
    if len(kinds) == 1 and None not in kinds:
        return np.stack(values)
    return [value.tolist() if isinstance(value, np.ndarray) and not value.ndim else value for value in values]


def joined(items: Iterable[Item], most: int = 256) -> Iterator[Item]:
    """Join neighbours that hold few records, as small files give them."""
    held: list[Chunk] = []
    for item in items:
        if isinstance(item, Count):
            yield item
            continue
        is_joinable = isinstance(item, Chunk) and len(item) < most and _kind(item) is not None
        if held and not (is_joinable and len(held) < most and _kind(item) == _kind(held[0])):
            yield _join(held)
            held = []
        if is_joinable and isinstance(item, Chunk):
            held.append(item)
        else:
            yield item
    if held:
        yield _join(held)


def _kind(item: Item) -> object:
    if isinstance(item, Chunk) and all(
        isinstance(column, (list, CsvCells)) for column in item.columns.values()
    ):
        return tuple(item.columns), item.delimiter
    return None


def _join(parts: Sequence[Chunk]) -> Chunk:
    starts = [0, *accumulate(map(len, parts))]
    columns = {name: list(chain.from_iterable(p.columns[name] for p in parts)) for name in parts[0].columns}
    where = partial(_where_among, [part.where for part in parts], starts)
    return Chunk(columns, where, delimiter=parts[0].delimiter, length=starts[-1])


def _where_among(parts: Sequence[Callable[[int], str]], starts: Sequence[int], row: int) -> str:
    place = bisect_right(starts, row) - 1
    return parts[place](row - starts[place])
