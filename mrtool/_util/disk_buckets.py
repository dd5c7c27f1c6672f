"""Entries that wait in a file, so that those with equal keys can be read together."""

from __future__ import annotations

import tempfile
import weakref
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from mrtool._util.files import writing_to

_ENTRIES_IN_A_BUCKET = 1 << 19
_FEW_BUCKETS = 64


def bucket_count(entries: int) -> int:
    """So many buckets that each fits in memory. While they are few, they are smaller, which is quicker to sort."""
    return 1 + max(entries // _ENTRIES_IN_A_BUCKET, min(4 * entries // _ENTRIES_IN_A_BUCKET, _FEW_BUCKETS))


class DiskBuckets:
    """All entries are added before any is read. Without a `path`, they are in a temporary file that has no name."""

    def __init__(self, path: Path | None, dtype: np.dtype[Any], count: int) -> None:
        self._path, self._dtype, self.count = path, dtype, count
        self._bounds: list[NDArray[Any]] = []
        if path:
            path.write_bytes(b"")
        else:
            self._temporary = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, _discard, self._temporary)

    def add(self, entries: NDArray[Any], buckets: NDArray[Any]) -> None:
        if not len(entries):
            return
        # NumPy sorts narrow integers in linear time.
        buckets = buckets.astype(np.min_scalar_type(self.count))
        order = np.argsort(buckets, kind="stable")
        first = self._bounds[-1][-1] if self._bounds else 0
        self._bounds.append(first + np.searchsorted(buckets[order], np.arange(self.count + 1)))
        with writing_to(self._path or tempfile.gettempdir()), self._opened() as file:
            file.write(entries.take(order).view(np.uint8).data)
            file.flush()

    def read(self, bucket: int) -> NDArray[Any]:
        pieces = []
        with self._opened() as file:
            for bounds in self._bounds:
                start, stop = bounds[bucket : bucket + 2] * self._dtype.itemsize
                file.seek(start)
                pieces.append(file.read(stop - start))
        return np.frombuffer(b"".join(pieces), self._dtype)

    def _opened(self) -> AbstractContextManager[IO[bytes]]:
        """A named file is not kept open, since Windows could then not remove its folder."""
        return self._path.open("a+b") if self._path else nullcontext(self._temporary)


def _discard(file: IO[bytes]) -> None:
    # After a full disk, closing tries the failed write again.
    with suppress(OSError):
        file.close()
