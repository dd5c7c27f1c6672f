"""New first bytes for a file, which change its header without a copy of its data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from mrtool._util.files import sync_file
from mrtool.format.header import Header
from mrtool.format.records import LENGTH_BYTES
from mrtool.format.trailers import hash_trailer_size


@dataclass(frozen=True)
class Patch:
    """The file is to start with `head`, and to have `size` bytes."""

    head: bytes
    size: int

    def apply(self, path: Path) -> None:
        with path.open("r+b") as file:
            file.write(self.head)
            file.truncate(self.size)
            sync_file(file)


def header_patch(path: Path, header: Header) -> Patch | None:
    """The patch that gives a data file this header and drops its hash trailer, if the header has room."""
    with path.open("rb") as file:
        old_end = LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES), "little")
        trailer = hash_trailer_size(file)
    size = path.stat().st_size
    if size - trailer >= max(header.data_end, old_end):
        size -= trailer
    head = header.to_bytes().ljust(old_end, b"\0")
    return Patch(head, max(size, len(head))) if len(head) <= header.geometry.header_size else None


def is_linked(path: Path) -> bool:
    """Whether a patch would also change a file of another name."""
    return path.is_symlink() or path.stat().st_nlink > 1
