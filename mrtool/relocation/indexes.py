"""Making an index agree with the name of its shard, by a patch or by building it anew."""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path

from mrtool._util.progress import progress_bar
from mrtool.dataset.reading.scan import scan
from mrtool.dataset.sets import unreadable
from mrtool.dataset.writing.journal import Patch
from mrtool.errors import FormatError, OutputError
from mrtool.format.header import Header
from mrtool.format.index_writer import IndexWriter, set_shard_name
from mrtool.format.records import read_raw_columns
from mrtool.format.trailers import SMALLEST_INDEX_PAGE, index_trailer_size

# The layout of SQLite's own file header.
_SQLITE_HEADER = 100
_PAGE_SIZE, _PAGE_COUNT, _FREE_LIST, _SCHEMA_VERSION = (
    slice(16, 18),
    slice(28, 32),
    slice(32, 40),
    slice(40, 44),
)
_PAGES_EDITED = 16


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
    if page_size < SMALLEST_INDEX_PAGE:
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


def build_index(data: Path, header: Header, target: Path, shard_name: str, *, progress: bool) -> None:
    """Write the index that follows from a data file."""
    fields = [header.schema[name] for name in header.index_fields]
    try:
        with (
            progress_bar(f"Indexing {shard_name}", data.stat().st_size, show=progress) as advance,
            data.open("rb") as file,
            closing(IndexWriter(target, shard_name, fields)) as index,
        ):
            for locations, records in scan(file, header):
                index.add(locations, list(read_raw_columns(records.raws, header.schema, fields).values()))
                advance(records.nbytes)
            index.finish(header.stamp)
    except FormatError as error:
        raise unreadable(Path(shard_name), error) from None
