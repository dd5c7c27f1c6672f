"""A shard's data file, which may be closed between reads and is never mistaken for its successor."""

from __future__ import annotations

import os
from collections.abc import Iterable
from copy import copy
from io import FileIO
from pathlib import Path
from typing import IO

from mrtool._util.display import KIB
from mrtool.dataset.reading.open_files import FileSlot
from mrtool.errors import DataError, FormatError
from mrtool.format import checksums
from mrtool.format.header import Header, header_length, parse_header
from mrtool.format.records import LENGTH_BYTES

_SAMPLE_BYTES = 4 * KIB


class DataFile:
    """This reads the file that `header` came from, and raises `DataError` if another is in its place.

    It can be pickled. A thread needs a `twin` of its own for `seek` and `readinto`.
    """

    def __init__(self, path: Path, header: Header, *, verify: bool = True) -> None:
        self.path, self.header = path, header
        self.verify = verify and header.stamp is not None
        """Whether readers are to compare the data with its checksums."""
        self.state = 0
        """A number that changes when the file is written to, as of the last read."""
        self._slot: FileSlot[FileIO] = FileSlot()
        self._position = 0
        self._checked_status: tuple[int, ...] | None = None
        self._marks: tuple[int, int, str] | None = None
        if not header.stamp:
            with self._open() as file:
                self._marks = self._marks_of(file)

    def twin(self) -> DataFile:
        """A reader of the same file, which moves and closes by itself."""
        twin = copy(self)
        twin._slot = FileSlot()
        return twin

    def seek(self, offset: int) -> None:
        self._position = offset

    def readinto(self, buffer: memoryview) -> int:
        """Fill the buffer as far as the file goes, and say how far that is."""
        size, file = 0, self._slot.borrow(self._open)
        try:
            file.seek(self._position)
            while size < len(buffer) and (more := file.readinto(buffer[size:])):
                size += more
            self._check(file)
        finally:
            self._slot.give_back(file)
        self._position += size
        return size

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """The bytes from each start to its stop, or fewer where the file ends. Threads may share this."""
        file = self._slot.borrow(self._open)
        try:
            pieces = [_read_at(file, start, stop - start) for start, stop in ranges]
            # The check comes second, so that it also sees a file that was written over during the read.
            self._check(file)
        finally:
            self._slot.give_back(file)
        return pieces

    def close(self) -> None:
        """Close the file. It is opened again if it is needed."""
        self._slot.close()

    def _open(self) -> FileIO:
        return self.path.open("rb", buffering=0)

    def _check(self, file: IO[bytes]) -> None:
        # A new status only calls for a closer look: chmod changes it too, and mounted buckets renumber files.
        found = os.fstat(file.fileno())
        status = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if status != self._checked_status:
            if not self._has_header(file) or (self._marks and self._marks != self._marks_of(file)):
                raise DataError(
                    f"{self.path} was replaced or changed after its set was opened. "
                    "Open the set again, or run the command again."
                )
            self.state = hash((found.st_mtime_ns, found.st_ctime_ns))
            self._checked_status = status

    def _has_header(self, file: IO[bytes]) -> bool:
        length = header_length(_read_at(file, 0, LENGTH_BYTES + 1)) or 0
        try:
            return parse_header(_read_at(file, LENGTH_BYTES, length)).to_bytes() == self.header.to_bytes()
        except FormatError:
            return False

    def _marks_of(self, file: IO[bytes]) -> tuple[int, int, str]:
        """What tells two files apart whose equal headers hold no checksums."""
        status = os.fstat(file.fileno())
        starts = (self.header.geometry.header_size, max(0, status.st_size - _SAMPLE_BYTES))
        ends = b"".join(_read_at(file, start, _SAMPLE_BYTES) for start in starts)
        return status.st_size, status.st_mtime_ns, checksums.digest(ends)


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    data = file.read(size)
    while len(data) < size and (more := file.read(size - len(data))):
        data += more
    return data
