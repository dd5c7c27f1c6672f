"""Sorting out the rows that need no closer look, among more than memory holds. They are most rows of most sets."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from mrtool._util.disk_buckets import DiskBuckets, bucket_count
from mrtool.model.ragged import Array

_HASHES = ("content", "labels", "names")
_ENTRY = np.dtype(
    [*((name, "V16") for name in _HASHES), ("owner", "<u4"), ("shard", "<u4"), ("row", "<i8"), ("key", "<u8")]
)
_ENTRIES_AT_ONCE = 1 << 17


class RowSieve:
    """It gives a row back as its content, labels, names, owner, shard and number."""

    def __init__(self, rows: int) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        # These entries are large, so a bucket gets fewer of them.
        self._buckets = DiskBuckets(lambda: nullcontext(file), _ENTRY, bucket_count(4 * rows))
        self._pending: list[Array] = []
        self._pending_rows = 0

    def add(self, hashes: Sequence[Sequence[bytes]], owner: int, shard: int, first_row: int) -> None:
        """`hashes` are those of `RowKeys`, for consecutive rows."""
        entries = np.zeros(len(hashes[0]), _ENTRY)
        for name, own in zip(_HASHES, hashes):
            if joined := b"".join(own):
                entries[name] = np.frombuffer(joined, "V16")
        entries["key"] = np.ascontiguousarray(entries["content"]).view("<u8")[::2]
        entries["owner"], entries["shard"], entries["row"] = owner, shard, first_row + np.arange(len(entries))
        self._pending.append(entries)
        self._pending_rows += len(entries)
        if self._pending_rows >= _ENTRIES_AT_ONCE:
            self._flush()

    def with_company(self) -> Iterator[tuple[Any, ...]]:
        """At least each row whose content another has too."""
        for entries in self._sorted():
            is_same = entries["key"][1:] == entries["key"][:-1]
            yield from _rows(entries[np.append(is_same, False) | np.append(False, is_same)])

    def without_twin(self) -> Iterator[tuple[Any, ...]]:
        """All but the pairs of equal rows of two owners whose content no third row has."""
        for entries in self._sorted():
            is_same = entries["key"][1:] == entries["key"][:-1]
            is_pair = is_same & ~np.append(is_same, False)[1:] & ~np.append(False, is_same)[:-1]
            is_pair &= entries["owner"][1:] != entries["owner"][:-1]
            words = entries.view("<u8").reshape(len(entries), -1)[:, : 2 * len(_HASHES)]
            is_pair &= (words[1:] == words[:-1]).all(axis=1)
            yield from _rows(entries[~(np.append(is_pair, False) | np.append(False, is_pair))])

    def _sorted(self) -> Iterator[Array]:
        self._flush()
        for bucket in range(self._buckets.count):
            if len(entries := self._buckets.read(bucket)):
                yield entries.take(np.argsort(entries["key"]))

    def _flush(self) -> None:
        if self._pending:
            entries = np.frombuffer(b"".join(some.tobytes() for some in self._pending), _ENTRY)
            self._buckets.add_by_key(entries, entries["key"])
        self._pending, self._pending_rows = [], 0


def _rows(entries: Array) -> Iterator[tuple[Any, ...]]:
    for some in np.array_split(entries, 1 + len(entries) // 4096):
        yield from (row[:-1] for row in some.tolist())
