"""Reading single rows of a shard, by number."""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress

import numpy as np

from mrtool.dataset import open_files
from mrtool.dataset.data_file import DataFile
from mrtool.dataset.scan import scan_group
from mrtool.errors import FormatError
from mrtool.format.index import IndexReader, index_path, tag_of
from mrtool.format.pages import RowGroup
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.model.ragged import Array, Ragged


class RowLookup:
    """Finds rows through the index or, where that is missing or wrong, by walking their row group."""

    def __init__(self, file: DataFile) -> None:
        self._file, self._header = file, file.header
        self._starts = [group.start_row for group in file.header.row_groups]
        self._walked: dict[int, tuple[Array, Array]] = {}
        self._index: open_files.FileSlot[IndexReader] = open_files.FileSlot()
        self._index_status = None if file.header.stamp else self._status_of_index()
        self._trusts_index = True
        self._has_counted = False

    def read(self, row: int) -> Records:
        with open_files.lock:
            return self._read(row)

    def close(self) -> None:
        """Close the files. They are opened again if they are needed."""
        with open_files.lock:
            self._index.close()
            self._file.close()
            self._walked.clear()
            self._trusts_index = True

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_walked": {}}

    def _read(self, row: int) -> Records:
        group = self._header.row_groups[bisect_right(self._starts, row) - 1]
        if self._trusts_index:
            with suppress(FormatError):
                return self._read_indexed(group, row)
            self._trusts_index = False
            self._index.close()
        if group.group_id not in self._walked:
            self._walked[group.group_id] = self._walk(group)
        blobs, raws = (
            offsets[row - group.start_row :][:2].tolist() for offsets in self._walked[group.group_id]
        )
        return Records(self._record(group.blob_page, *blobs), self._record(group.raw_page, *raws))

    def _open_index(self) -> IndexReader:
        """The index, if it is the one that was made for this data file."""
        index, header = IndexReader(index_path(self._file.path)), self._header
        try:
            if header.stamp:
                is_own = index.tag() == tag_of(header.stamp)
            else:
                is_own = self._status_of_index() == self._index_status
            # Counting reads the whole index, so it is not repeated.
            if not is_own or not (self._has_counted or index.count() == header.rows):
                raise FormatError("its index belongs to other data", "index-mismatch")
        except BaseException:
            index.close()
            raise
        self._has_counted = True
        return index

    def _status_of_index(self) -> tuple[int, int] | None:
        try:
            status = index_path(self._file.path).stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def _read_indexed(self, group: RowGroup, row: int) -> Records:
        with self._index.borrow(self._open_index) as index:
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
