"""Rows that forked children give to a writer which their parent opened, and will close."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Iterator
from pathlib import Path

import msgpack
import numpy as np
import xxhash

from mrtool.errors import OutputError
from mrtool.format.records import Records
from mrtool.model.ragged import Ragged


class SharedFlag:
    """A flag that a process and all its forks see alike."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1)

    def __bool__(self) -> bool:
        return bool(self._memory[0])

    def set(self) -> None:
        self._memory[0] = 1


class ForkedRows:
    """Each call is appended to one file before it returns, since a pool ends its workers without warning."""

    def __init__(self, path: Path, shown: str) -> None:
        self._path, self._shown = path, shown
        self.is_used, self.is_closed = SharedFlag(), SharedFlag()
        self.is_child = False
        """Whether this is a fork's copy. To ask the system each time would slow every row."""
        _ALL.add(self)

    def add(self, records: Records) -> None:
        self.is_used.set()
        arrays = (array for part in (records.blobs, records.raws) for array in (part.values, part.offsets))
        body = msgpack.packb([array.tobytes() for array in arrays])
        frame = len(body).to_bytes(8, "little") + xxhash.xxh3_64_digest(body) + body
        if not self.is_closed:
            # The system keeps a single write to the end of a file in one piece.
            with self._path.open("ab", buffering=0) as file:
                if file.write(frame) < len(frame):
                    raise OutputError(f"The disk took only some of the rows for {self._shown}. Make room.")
        if self.is_closed:
            raise OutputError(f"{self._shown} was closed while this process still had rows to write.")

    def take(self) -> Iterator[Records]:
        """The rows of each call, in the order of the calls. No more can be added."""
        self.is_closed.set()
        if not self.is_used:
            return
        with self._path.open("rb") as file:
            while start := file.read(16):
                body = file.read(int.from_bytes(start[:8], "little"))
                if xxhash.xxh3_64_digest(body) != start[8:]:
                    raise OutputError(f"A process was stopped while it wrote rows for {self._shown}.")
                blobs, blob_offsets, raws, raw_offsets = msgpack.unpackb(body)
                yield Records(_ragged(blobs, blob_offsets), _ragged(raws, raw_offsets))
        self._path.unlink()


def _ragged(values: bytes, offsets: bytes) -> Ragged:
    return Ragged(np.frombuffer(values, np.uint8), np.frombuffer(offsets, np.int64))


_ALL: weakref.WeakSet[ForkedRows] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    for rows in _ALL:
        rows.is_child = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
