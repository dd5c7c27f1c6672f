"""Stretches of records that are whole input files. A spool notes where they are, instead of copying them."""

from __future__ import annotations

import stat
from pathlib import Path
from typing import NamedTuple

import xxhash

from mrtool._util.input_watch import changed_input
from mrtool.errors import DataError

_ADVICE = "Run the command again, and leave the input as it is until it ends."


class Original(NamedTuple):
    """`size` bytes from `start` of some blob records are the content of the file at `path`."""

    start: int
    size: int
    path: str
    digest: int

    @classmethod
    def of(cls, blobs: memoryview, start: int, size: int, path: str) -> Original:
        return cls(start, size, path, xxhash.xxh3_64_intdigest(blobs[start : start + size]))

    @property
    def stop(self) -> int:
        return self.start + self.size

    def read(self) -> bytes:
        """The very bytes that were checked, or an error."""
        path, data = Path(self.path), b""
        try:
            # Opening a named pipe that took the file's place would wait for ever.
            if stat.S_ISREG(path.stat().st_mode):
                with path.open("rb") as file:
                    data = file.read(self.size + 1)
        except OSError as error:
            raise DataError(
                f"{path} was read once, but not a second time: {error.strerror}. {_ADVICE}"
            ) from None
        if xxhash.xxh3_64_intdigest(data) != self.digest:
            raise changed_input(path)
        return data
