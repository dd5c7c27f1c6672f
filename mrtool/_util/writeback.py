"""Keeping the disk busy while a file grows, so that the sync at its end has little to wait for."""

from __future__ import annotations

import os
from concurrent.futures import Future
from contextlib import suppress
from typing import IO

from mrtool._util.display import MIB
from mrtool._util.threads import Threads

_WORTH_A_WRITEBACK = 4 * MIB
# A small set is often read right after it is written.
_LEFT_IN_CACHE = 256 * MIB


def start_writeback(file: IO[bytes], start: int, *, uncache: bool = False) -> int:
    """Have the disk begin on what was written from `start` on, so that a later `sync_file` waits less.

    Returns the `start` of the next call, which is the same while there is too little to be worth it.
    With `uncache`, a long file gives back the memory of its earlier bytes, which its next ones then use again.
    """
    stop = file.tell()
    if stop - start < _WORTH_A_WRITEBACK or not hasattr(os, "posix_fadvise"):
        return start
    file.flush()
    start = min(start, _LEFT_IN_CACHE) if uncache else start
    with suppress(OSError):
        os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_DONTNEED)
    return stop


class Writeback:
    """This follows the writes to a file, and is closed before the file.

    A disk keeps what it gets in a cache of its own, which is huge for a virtual one. So a thread also syncs the file.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start = file, file.tell()
        self._pool = Threads(1)
        self._sync: Future[None] | None = None

    def seek(self, offset: int) -> None:
        """Move the file on, and leave the bytes in between in the system's cache."""
        self._start = self._file.seek(offset)

    def follow(self) -> None:
        """Call this after each write. It does not wait for the disk."""
        before, self._start = self._start, start_writeback(self._file, self._start, uncache=True)
        if self._start > before and (not self._sync or self._sync.done()) and _is_on_device(self._file):
            self.wait()
            self._sync = self._pool.submit(os.fdatasync, self._file.fileno())

    def wait(self) -> None:
        """Raise the error of the last sync, if it has one. The system will not tell a later sync of it."""
        if self._sync:
            self._sync.result()

    def close(self) -> None:
        self._pool.shutdown()


def _is_on_device(file: IO[bytes]) -> bool:
    """A mounted bucket has no device, and may upload the whole file again for each sync."""
    return os.major(os.fstat(file.fileno()).st_dev) != 0
