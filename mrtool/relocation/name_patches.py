"""Making a data file and its index agree with their names. Both hold the names near their start."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from mrtool._util.files import sync_file
from mrtool._util.progress import Advance
from mrtool.dataset.scan import scan
from mrtool.dataset.sets import unreadable
from mrtool.errors import FormatError, OutputError
from mrtool.format.header import Header
from mrtool.format.index_writer import IndexWriter, set_shard_name
from mrtool.format.records import LENGTH_BYTES, read_raw_fields
from mrtool.format.trailers import hash_trailer_size
from mrtool.storage.base import Content

# The layout of SQLite's own file header.
_SQLITE_HEADER = 100
_PAGE_SIZE, _PAGE_COUNT, _FREE_LIST, _SCHEMA_VERSION = (
    slice(16, 18),
    slice(28, 32),
    slice(32, 40),
    slice(40, 44),
)
_SMALLEST_PAGE = 512
_PAGES_EDITED = 16


@dataclass(frozen=True)
class Patch:
    """New first bytes for a file, and its new length."""

    head: bytes
    size: int

    def over(self, content: Content) -> Content:
        def read(start: int, stop: int) -> bytes:
            head = self.head[start:stop]
            return head + content.read(start + len(head), stop) if start + len(head) < stop else head

        return Content(self.size, read)

    def apply(self, path: Path) -> None:
        with path.open("r+b") as file:
            file.write(self.head)
            file.truncate(self.size)
            sync_file(file)


def header_patch(path: Path, header: Header, addresses: Sequence[str]) -> Patch | None:
    """What lists these shards in a data file and drops its hash trailer; None if there is no room for them."""
    with path.open("rb") as file:
        old_end = LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES), "little")
        trailer = hash_trailer_size(file)
    size = path.stat().st_size
    if size - trailer >= max(header.data_end, old_end):
        size -= trailer
    head = replace(header, shard_addresses=tuple(addresses)).to_bytes().ljust(old_end, b"\0")
    return Patch(head, max(size, len(head))) if len(head) <= header.geometry.header_size else None


def index_patch(path: Path, shard_name: str, scratch: Path) -> Patch | None:
    """What names this shard in an index and drops its hash trailer; None if more than its start must change.

    An index can be large, so SQLite edits a file of only its first pages, made to look like a whole database.
    """
    with path.open("rb") as file:
        start = file.read(_SQLITE_HEADER)
        page_size = int.from_bytes(start[_PAGE_SIZE], "big")
        size = path.stat().st_size - index_trailer_size(file)
        file.seek(0)
        pages = bytearray(file.read(min(size, page_size * _PAGES_EDITED)))
    if page_size < _SMALLEST_PAGE:
        return None
    pages[_PAGE_COUNT] = (len(pages) // page_size).to_bytes(4, "big")
    pages[_FREE_LIST] = bytes(8)
    scratch.write_bytes(pages)
    with suppress(OutputError):
        set_shard_name(scratch, shard_name)
        edited = scratch.read_bytes()
        if all(edited[field] == pages[field] for field in (_PAGE_COUNT, _FREE_LIST, _SCHEMA_VERSION)):
            return Patch(start + edited[_SQLITE_HEADER:], size)
    return None


def index_trailer_size(file: IO[bytes]) -> int:
    trailer = hash_trailer_size(file)
    return trailer if (file.seek(0, 2) - trailer) % _SMALLEST_PAGE == 0 else 0


def build_index(data: Path, header: Header, target: Path, shard_name: str, advance: Advance) -> None:
    """Write the index that follows from a data file."""
    fields = [header.schema[name] for name in header.index_fields]
    try:
        with data.open("rb") as file, closing(IndexWriter(target, shard_name, fields)) as index:
            for locations, records in scan(file, header):
                index.add(locations, list(read_raw_fields(records.raws, fields).values()))
                advance(records.nbytes)
            index.finish(header.stamp)
    except FormatError as error:
        raise unreadable(Path(shard_name), error) from None
