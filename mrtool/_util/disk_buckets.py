"""Entries that wait in a file, so that those with equal keys can be read together."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_ENTRIES_IN_A_BUCKET = 1 << 19


def bucket_count(entries: int) -> int:
    """So many buckets that each fits in memory."""
    return 1 + entries // _ENTRIES_IN_A_BUCKET


class DiskBuckets:
    def __init__(
        self, opened: Callable[[], AbstractContextManager[IO[bytes]]], dtype: np.dtype[Any], count: int
    ) -> None:
        """`opened` gives the file, which is empty at first. All entries are added before any is read."""
        self._opened, self._dtype, self.count = opened, dtype, count
        self._bounds: list[NDArray[Any]] = []

    def add(self, entries: NDArray[Any], buckets: NDArray[Any]) -> None:
        if len(entries):
            order, first = np.argsort(buckets, kind="stable"), self._bounds[-1][-1] if self._bounds else 0
            self._bounds.append(first + np.searchsorted(buckets[order], np.arange(self.count + 1)))
            with self._opened() as file:
                file.write(entries.take(order).tobytes())

    def read(self, bucket: int) -> NDArray[Any]:
        pieces = []
        with self._opened() as file:
            for start, stop in (
                bounds[bucket : bucket + 2] * self._dtype.itemsize for bounds in self._bounds
            ):
                file.seek(start)
                pieces.append(file.read(stop - start))
        return np.frombuffer(b"".join(pieces), self._dtype)
