"""Finding the rows that share a key, among more rows than memory holds.

Rows come in runs that fit in memory. A worker gives the distinct keys of a run, and these are dealt to buckets on
the disk, so that equal keys of all runs meet in one bucket.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrtool.checks.pieces import is_prose
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import read_groups
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.spool import Span, in_pieces
from mrtool.format import records
from mrtool.model.batch import Batch
from mrtool.model.ragged import Array
from mrtool.model.row_keys import row_hashes
from mrtool.model.schema import Schema

ENTRY = np.dtype(
    [("high", "<u8"), ("low", "<u8"), ("tag", "<u8"), ("run", "<u4"), ("row", "<u4"), ("rows", "<u4")]
)
"""A key of 128 bits and a tag, with the first row and the number of rows that have both in one run."""

_ROWS_IN_A_BUCKET = 1 << 19
_ROWS_SAMPLED = 2000
_MOST_CATEGORIES = 100

Batches = Callable[[Schema], Iterable[Batch]]
"""This gives some fields of the rows of one run, in any process."""


def spooled(spans: Sequence[Span], schema: Schema) -> Batches:
    return partial(_of_spans, spans, schema)


def stored(old: OldSet) -> list[Batches]:
    """The runs of a set that is appended to."""
    files = map(DataFile, old.paths, old.headers)
    return [partial(_of_group, file, group) for file in files for group in file.header.row_groups]


def _of_spans(spans: Sequence[Span], schema: Schema, wanted: Schema) -> Iterator[Batch]:
    return (records.decode(span.read(), schema, wanted=wanted) for span in in_pieces(spans))


def _of_group(file: DataFile, group: Any, _wanted: Schema) -> Iterable[Batch]:
    return read_groups(file, [group])


def only(schema: Schema, names: Iterable[str]) -> Schema:
    return Schema(tuple(schema[name] for name in dict.fromkeys(names)))


def keys_of(batch: Batch, names: Sequence[str]) -> Array:
    """Two integers for each row, which are equal where these fields are."""
    hashes = row_hashes(list(map(batch.flat, names)), len(batch))
    return np.frombuffer(b"".join(hashes), "<u8").reshape(-1, 2)


def entries_of(keys: Array, tags: Array | int = 0) -> Array:
    """The entries of one run."""
    entries = np.zeros(len(keys), ENTRY)
    entries["high"], entries["low"], entries["tag"] = keys[:, 0], keys[:, 1], tags
    entries["row"] = np.arange(len(keys))
    entries = _in_order(entries, "high", "low", "tag")
    starts = _starts(entries, "high", "low", "tag")
    distinct = entries[starts]
    distinct["rows"] = np.diff(starts, append=len(entries))
    return distinct


class Buckets:
    """Entries that wait in a work file, to be read again bucket by bucket."""

    def __init__(self, path: Path, count: int) -> None:
        self._path, self.count = path, count
        self._bounds: list[Array] = []
        path.write_bytes(b"")

    def add(self, entries: Array, buckets: Array) -> None:
        if len(entries):
            order, first = np.argsort(buckets, kind="stable"), self._bounds[-1][-1] if self._bounds else 0
            self._bounds.append(first + np.searchsorted(buckets[order], np.arange(self.count + 1)))
            with self._path.open("ab") as file:
                file.write(entries[order].tobytes())

    def read(self, bucket: int) -> Array:
        pieces = []
        with self._path.open("rb") as file:
            for start, stop in (bounds[bucket : bucket + 2] * ENTRY.itemsize for bounds in self._bounds):
                file.seek(start)
                pieces.append(file.read(stop - start))
        return np.frombuffer(b"".join(pieces), ENTRY)


class EqualRows:
    """The entries of all runs, which are added in their order."""

    def __init__(self, path: Path, rows: int) -> None:
        self._buckets, self._runs = Buckets(path, 1 + rows // _ROWS_IN_A_BUCKET), 0

    def add(self, entries: Array) -> None:
        entries = entries.copy()
        entries["run"] = self._runs
        self._buckets.add(entries, (entries["high"] % np.uint64(self._buckets.count)).astype(np.int64))
        self._runs += 1

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Some entries with equal keys side by side, the earliest run first, and the place where each key starts."""
        for bucket in range(self._buckets.count):
            if len(entries := _in_order(self._buckets.read(bucket), "high", "low")):
                yield entries, _starts(entries, "high", "low")


@dataclass(frozen=True)
class Categories:
    """The values that each field of the samples has, or None for a field that has many."""

    values: Mapping[str, frozenset[Any] | None] = field(default_factory=dict)

    @classmethod
    def of(cls, batch: Batch, names: Sequence[str]) -> Categories:
        return cls({name: _few_values(batch, name) for name in names})

    def plus(self, other: Categories) -> Categories:
        joined = dict(self.values)
        for name, theirs in other.values.items():
            ours = joined.get(name, theirs)
            joined[name] = ours | theirs if ours and theirs and len(ours) <= _MOST_CATEGORIES else None
        return Categories(joined)

    def explain_repeats(self, rows: int) -> bool:
        """Whether this many rows must repeat each other by chance, as in a table of a few categories."""
        counts = [len(some) if some else math.inf for some in self.values.values()]
        return max(counts, default=math.inf) ** 2 <= rows and math.prod(counts) <= 10 * rows


def _few_values(batch: Batch, name: str) -> frozenset[Any] | None:
    if batch.schema[name].is_blob:
        return None
    column: Any = batch.columns[name]
    some = column[:: 1 + len(batch) // _ROWS_SAMPLED]
    values = frozenset(some if isinstance(some, list) else some.tolist())
    if len(values) > _MOST_CATEGORIES or any(isinstance(value, str) and is_prose(value) for value in values):
        return None
    return values


def _in_order(entries: Array, *names: str) -> Array:
    """Ties keep their order. Most keys differ in their first half, and sorting by that alone is much quicker."""
    ordered = entries[np.argsort(entries[names[0]], kind="stable")]
    if len(_starts(ordered, names[0])) == len(_starts(ordered, *names)):
        return ordered
    return entries[np.lexsort([entries[name] for name in reversed(names)])]


def _starts(entries: Array, *names: str) -> Array:
    differs = np.any([entries[name][1:] != entries[name][:-1] for name in names], axis=0)
    return np.flatnonzero(np.append(True, differs)[: len(entries)])
