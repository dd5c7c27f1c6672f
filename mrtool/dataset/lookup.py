"""Reading single rows of a shard, by number."""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

import numpy as np

from mrtool.dataset.scan import scan_group
from mrtool.errors import FormatError
from mrtool.format.header import Header
from mrtool.format.index import IndexReader, index_path, tag_of
from mrtool.format.pages import RowGroup
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.ragged import Array, Ragged


class RowLookup:
    """Finds rows through the index or, where that is missing or wrong, by walking their row group."""

    def __init__(self, path: Path, header: Header) -> None:
        self._header = header
        self._file = path.open("rb", buffering=0)
        self._starts = [group.start_row for group in header.row_groups]
        self._walked: dict[int, tuple[Array, Array]] = {}
        self._index: IndexReader | None = None
        with suppress(FormatError):
            self._index = IndexReader(index_path(path))
            if self._index.count() != header.rows or (
                header.stamp and self._index.tag() != tag_of(header.stamp)
            ):
                self._drop_index()

    def read(self, row: int) -> Records:
        group = self._header.row_groups[bisect_right(self._starts, row) - 1]
        if self._index:
            with suppress(FormatError):
                return self._read_indexed(self._index, group, row)
            self._drop_index()
        if group.group_id not in self._walked:
            self._walked[group.group_id] = self._walk(group)
        blobs, raws = (
            offsets[row - group.start_row :][:2].tolist() for offsets in self._walked[group.group_id]
        )
        return Records(self._record(group.blob_page, *blobs), self._record(group.raw_page, *raws))

    def close(self) -> None:
        self._drop_index()
        self._file.close()

    def _drop_index(self) -> None:
        if self._index:
            self._index.close()
            self._index = None

    def _read_indexed(self, index: IndexReader, group: RowGroup, row: int) -> Records:
        entries = index.rows(row, row + 1)
        if len(entries) != 1 or set(map(type, entries[0])) != {int}:
            raise FormatError(f"its index has no entry for row {row:,}", "index-mismatch")
        _, raw_page, raw_start, raw_end, _, blob_page, blob_start, blob_end = entries[0]
        if (raw_page, blob_page) != (group.raw_page, group.blob_page):
            raise FormatError(f"its index puts row {row:,} in the wrong page", "index-mismatch")
        return Records(
            self._record(blob_page, blob_start, blob_end), self._record(raw_page, raw_start, raw_end)
        )

    def _walk(self, group: RowGroup) -> tuple[Array, Array]:
        found = [locations for locations, _ in scan_group(self._file, self._header, group)]
        blobs = np.concatenate([[0], *(locations.blob_offsets[1:] for locations in found)])
        raws = np.concatenate([[group.raw_start], *(locations.raw_offsets[1:] for locations in found)])
        return blobs, raws

    def _record(self, page_id: int, start: int, end: int) -> Ragged:
        if 0 <= start <= end - LENGTH_BYTES and end <= self._header.pages[page_id].page_size:
            self._file.seek(self._header.geometry.page_offset(page_id) + start)
            data = self._file.read(end - start)
            if len(data) == end - start == LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little"):
                return Ragged(np.frombuffer(data, np.uint8), np.array([0, len(data)]))
        raise FormatError(f"page {page_id} has no record from byte {start:,} to {end:,}")
