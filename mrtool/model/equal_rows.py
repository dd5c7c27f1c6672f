"""Finding the rows that share a key, among more rows than memory holds.

Keys are dealt to buckets on the disk, so that equal ones meet in a bucket that fits in memory. On the way, many
equal rows become one entry with a count, so a bucket stays small even if all rows are alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mrtool._util.disk_buckets import DiskBuckets, bucket_count
from mrtool.model.ragged import Array

ENTRY = np.dtype(
    [("high", "<u8"), ("low", "<u8"), ("tag", "<u8"), ("row", "<i8"), ("run", "<u4"), ("rows", "<u4")]
)
"""A key of 128 bits and a tag, with the first and the number of some rows of one run that have both.

A run is a stretch of rows that the caller has numbered, such as a shard. Its rows are counted from 0.
"""

_ENTRIES_AT_ONCE = 1 << 17
_FEW_ENTRIES, _MANY_ENTRIES = 8, 16
_TAG_FACTOR, _RUN_FACTOR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def entries_of(keys: Array, tags: Array | int = 0, first_row: int = 0) -> Array:
    """An entry for each of some consecutive rows."""
    entries = np.empty(len(keys), ENTRY)
    entries["high"], entries["low"], entries["tag"] = keys[:, 0], keys[:, 1], tags
    entries["row"], entries["run"], entries["rows"] = np.arange(first_row, first_row + len(keys)), 0, 1
    return entries


class EqualRows:
    """The entries of about `rows` rows. All are added before any is read. Without a `path`, their file has no name.

    Without `all_tags`, only the first four tags of a key in a run are sure to be kept. Other rows count as theirs.
    """

    def __init__(self, path: Path | None, rows: int, *, all_tags: bool = True) -> None:
        self._buckets, self._all_tags = DiskBuckets(path, ENTRY, bucket_count(rows)), all_tags
        self._waiting: list[Array] = []
        self._waiting_count = 0

    def add(self, entries: Array, run: int | Array) -> None:
        """The entries are changed, and kept for a while."""
        entries["run"] = run
        self._waiting.append(entries.view(np.uint8))
        self._waiting_count += len(entries)
        if self._waiting_count >= _ENTRIES_AT_ONCE:
            self._flush()

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Some entries with equal keys side by side, in the order of adding, and the place where each key starts."""
        self._flush()
        for bucket in range(self._buckets.count):
            if len(entries := self._buckets.read(bucket)):
                entries = entries.take(_order_of(entries["high"], entries["low"]))
                yield entries, starts_of(entries["high"], entries["low"])

    def _flush(self) -> None:
        if not self._waiting:
            return
        entries = np.concatenate(self._waiting).view(ENTRY)
        self._waiting, self._waiting_count = [], 0
        # Keys are spread evenly, so a count of their first bits shows a frequent one without sorting.
        counts = np.bincount((entries["high"] >> np.uint64(48)).astype(np.intp), minlength=1 << 16)
        if counts.max() > _MANY_ENTRIES + 2 * counts.mean():
            entries = _joined(entries.take(_order_of(entries["high"], entries["low"])))
            entries = entries if self._all_tags else _cut_short(entries)
        places = (entries["high"] >> np.uint64(32)) * np.uint64(self._buckets.count) >> np.uint64(32)
        self._buckets.add(entries, places)


def starts_of(*columns: Array) -> Array:
    """The first place, and each at which any column differs from the place before."""
    differs = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(np.append(True, differs)[: len(columns[0])])


def firsts_of(*columns: Array) -> Array:
    """For each place, the last of `starts_of` that it has reached."""
    starts = starts_of(*columns)
    return np.repeat(starts, np.diff(starts, append=len(columns[0])))


def _joined(entries: Array) -> Array:
    """Of the entries with one key, tag and run, two are kept. The second counts the rows of the others too."""
    high, low = entries["high"] + entries["tag"] * _TAG_FACTOR + entries["run"] * _RUN_FACTOR, entries["low"]
    order = _order_of(high, low)
    kept = np.flatnonzero(np.arange(len(order)) - firsts_of(high[order], low[order]) < 2)
    entries["rows"][order[kept]] = np.add.reduceat(entries["rows"][order], kept)
    return entries.take(np.sort(order[kept]))


def _cut_short(entries: Array) -> Array:
    """The first few entries of each key and run. The last of them counts the rows of the others too."""
    firsts = firsts_of(entries["high"], entries["low"], entries["run"])
    kept = np.flatnonzero(np.arange(len(entries)) - firsts < _FEW_ENTRIES)
    entries["rows"][kept] = np.add.reduceat(entries["rows"], kept)
    return entries.take(kept)


def _order_of(high: Array, low: Array) -> Array:
    """The places of some keys in their sorted order. Equal keys stay in theirs."""
    # NumPy sorts numbers several times faster than it finds their order, so each carries its place in its last bits.
    place_bits = np.uint64((1 << len(high).bit_length()) - 1)
    marked = np.sort(high & ~place_bits | np.arange(len(high), dtype=np.uint64))
    order: Array = (marked & place_bits).astype(np.intp)
    leading = marked & ~place_bits
    tied = np.flatnonzero(leading[1:] == leading[:-1])
    one, other = order[tied], order[tied + 1]
    unsettled = tied[(high[one] != high[other]) | (low[one] != low[other])]
    if len(unsettled):
        places = np.flatnonzero(np.isin(leading, leading[unsettled]))
        some = order[places]
        order[places] = some[np.lexsort((low[some], high[some]))]
    return order
