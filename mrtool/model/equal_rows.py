"""Finding the rows that share a key, among more rows than memory holds.

Keys are dealt to buckets on the disk, so that equal ones meet in a bucket that fits in memory. On the way, equal
rows become one entry with a count, so a bucket stays small even if all rows are alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mrtool._util.disk_buckets import DiskBuckets, bucket_count
from mrtool.model.ragged import Array

ENTRY = np.dtype(
    [
        *((name, "<u8") for name in ("high", "low", "tag")),
        *((name, "<u4") for name in ("run", "row", "last", "rows")),
    ]
)
"""A key of 128 bits and a tag, with the first, the last and the number of some rows of one run that have both.

A run is a stretch of rows that the caller has numbered, such as a shard. Its rows are counted from 0.
"""

_ENTRIES_AT_ONCE = 1 << 17


def entries_of(keys: Array, tags: Array | int = 0, first_row: int = 0) -> Array:
    """An entry for each of some consecutive rows."""
    entries = np.zeros(len(keys), ENTRY)
    entries["high"], entries["low"], entries["tag"] = keys[:, 0], keys[:, 1], tags
    entries["row"] = entries["last"] = np.arange(first_row, first_row + len(keys))
    entries["rows"] = 1
    return entries


def work_buckets(path: Path | None, count: int) -> DiskBuckets:
    """Buckets for entries. Without a `path`, they are in a temporary file that has no name."""
    return DiskBuckets(path, ENTRY, count)


class EqualRows:
    """The entries of about `rows` rows. All are added before any is read.

    A caller that only asks whether a key has several tags gives `most_tags`. Rows of further tags may then be
    counted under another tag of their key.
    """

    def __init__(self, path: Path | None, rows: int, *, most_tags: int | None = None) -> None:
        self._buckets, self._most_tags = work_buckets(path, bucket_count(rows)), most_tags
        self._waiting = bytearray()

    def add(self, entries: Array, run: int | Array) -> None:
        entries = entries.copy()
        entries["run"] = run
        self._waiting += entries.view(np.uint8).data
        if len(self._waiting) >= _ENTRIES_AT_ONCE * ENTRY.itemsize:
            self._flush()

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Some entries with equal keys side by side, the earliest row first, and the place where each key starts."""
        self._flush()
        for bucket in range(self._buckets.count):
            if len(entries := _in_order(self._buckets.read(bucket), "run", "row")):
                yield entries, starts_of(entries, "high", "low")

    def _flush(self) -> None:
        entries, self._waiting = (
            _in_order(np.frombuffer(self._waiting, ENTRY), "run", "tag", "row"),
            bytearray(),
        )
        if len(starts_of(entries, "high")) < len(entries):
            entries = self._joined(entries)
        # A bucket holds a range of keys, so the entries are in the order of their buckets already.
        places = (entries["high"] >> np.uint64(32)) * np.uint64(self._buckets.count) >> np.uint64(32)
        self._buckets.add(entries, places.astype(np.int64))

    def _joined(self, entries: Array) -> Array:
        starts = starts_of(entries, "high", "low", "run", "tag")
        if self._most_tags:
            firsts = starts_of(entries.take(starts), "high", "low", "run")
            places = np.arange(len(starts)) - np.repeat(firsts, np.diff(firsts, append=len(starts)))
            starts = starts[places < self._most_tags]
        joined = entries.take(starts)
        joined["rows"] = np.add.reduceat(entries["rows"], starts)
        joined["last"] = np.maximum.reduceat(entries["last"], starts)
        return joined


def starts_of(entries: Array, *names: str) -> Array:
    """The place of the first entry, and of each that differs in these members from the one before."""
    differs = np.any([entries[name][1:] != entries[name][:-1] for name in names], axis=0)
    return np.flatnonzero(np.append(True, differs)[: len(entries)])


def _in_order(entries: Array, *names: str) -> Array:
    """Sorted by key, and then by these members."""
    # Most keys differ in their first half, and sorting by that alone is several times quicker.
    entries = entries.take(np.argsort(np.ascontiguousarray(entries["high"])))
    is_tied = entries["high"][1:] == entries["high"][:-1]
    tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
    if len(tied):
        some = entries.take(tied)
        entries[tied] = some.take(np.lexsort([some[name] for name in reversed(("high", "low", *names))]))
    return entries
