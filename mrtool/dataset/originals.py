"""Stretches of records that are whole input files. A spool notes where they are, instead of copying them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import xxhash

from mrtool.errors import DataError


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
        try:
            with Path(self.path).open("rb") as file:
                data = file.read(self.size + 1)
        except OSError as error:
            raise self._changed(f" ({error.strerror})") from None
        if xxhash.xxh3_64_intdigest(data) != self.digest:
            raise self._changed("")
        return data

    def _changed(self, how: str) -> DataError:
        return DataError(f"{self.path} changed during the run{how}. Run it again once the input is at rest.")
