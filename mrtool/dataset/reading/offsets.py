"""Where the records of a shard's rows lie."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate

import numpy as np

from mrtool.dataset.reading import open_files
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.scan import scan_group
from mrtool.errors import FormatError
from mrtool.format.index import IndexReader, index_path, tag_of
from mrtool.format.pages import RowGroup
from mrtool.format.records import LENGTH_BYTES
from mrtool.model.ragged import Array

_BLOCK_ROWS = 1024


class ShardIndex:
    """The index of a shard, which raises `FormatError` where it does not agree with the header or with itself."""

    def __init__(self, file: DataFile) -> None:
        self._file = file
        self._slot: open_files.FileSlot[IndexReader] = open_files.FileSlot()
        # Another writer's index has no tag, so only its status shows that it was replaced.
        self._first_status = None if file.header.stamp else self._status()
        self._fits_header = False

    def offsets(self, group: RowGroup, start: int, stop: int) -> Array:
        """A line of blob offset and raw offset for each of these rows, and one for the end of the last."""
        with open_files.lock:
            index = self._slot.borrow(self._open)
            try:
                lines = index.record_ends(max(start - 1, group.start_row), stop)
            finally:
                self._slot.give_back(index)
        if start == group.start_row:
            lines = np.vstack([(0, group.raw_start), lines])
        blob_end, raw_end = lines[-1].tolist()
        is_in_group = (
            blob_end <= group.blob_size and group.raw_start <= lines[0, 1] <= raw_end <= group.raw_end
        )
        if not is_in_group or (lines[1:] - lines[:-1]).min() < LENGTH_BYTES:
            raise FormatError(f"its index has impossible offsets from row {start:,} on", "index-mismatch")
        return lines

    def close(self) -> None:
        with open_files.lock:
            self._slot.close()

    def _open(self) -> IndexReader:
        index = IndexReader(index_path(self._file.path))
        try:
            if not self._is_made_for_file(index):
                raise FormatError("its index belongs to other data", "index-mismatch")
        except BaseException:
            index.close()
            raise
        return index

    def _is_made_for_file(self, index: IndexReader) -> bool:
        stamp = self._file.header.stamp
        is_same = index.tag() == tag_of(stamp) if stamp else self._status() == self._first_status
        if is_same and not self._fits_header:
            self._fits_header = self._ends_as_header_says(index)
        return is_same and self._fits_header

    def _ends_as_header_says(self, index: IndexReader) -> bool:
        header = self._file.header
        for group in header.row_groups:
            (ends,) = index.record_ends(group.end_row - 1, group.end_row).tolist()
            if ends != [group.blob_size, group.raw_end]:
                return False
        return not index.rows(header.rows, header.rows + 1)

    def _status(self) -> tuple[int, int] | None:
        try:
            status = index_path(self._file.path).stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns


class Offsets:
    """A table of offsets, which is filled a block of rows at a time from the `index`.

    Only the first `kept_share` of the blocks is kept, and a later row is looked up each time. Without an index,
    the blocks of a row group are filled together by walking its records, and all are kept.
    """

    def __init__(self, file: DataFile, index: ShardIndex | None, kept_share: float = 1) -> None:
        self._file, self._groups, self.index = file, file.header.row_groups, index
        self._first_rows = [group.start_row for group in self._groups]
        start_of = file.header.geometry.page_offset
        self._page_starts = [(start_of(group.blob_page), start_of(group.raw_page)) for group in self._groups]
        self._page_array = np.tile(np.array(self._page_starts, np.int64), 2)
        # A row's records reach from its line to the next. Each group starts a block, and has a line for its end.
        blocks = [0, *accumulate(group.rows // _BLOCK_ROWS + 1 for group in self._groups)]
        self._row_to_line = [
            block * _BLOCK_ROWS - group.start_row for block, group in zip(blocks, self._groups)
        ]
        self._kept_blocks = math.ceil(blocks[-1] * kept_share)
        self._table = np.zeros((self._kept_blocks * _BLOCK_ROWS + 1, 2), np.uint32)
        self._flat_table = self._table.ravel().data
        self._is_filled = bytearray(blocks[-1])

    def of_row(self, row: int) -> tuple[int, int, int, int]:
        """The blob start, raw start, blob end and raw end of a row, in the file."""
        place = bisect_right(self._first_rows, row) - 1
        line = row + self._row_to_line[place]
        block = line // _BLOCK_ROWS
        if self.index and block >= self._kept_blocks:
            lines: Sequence[int] = self.index.offsets(self._groups[place], row, row + 1).ravel().tolist()
        else:
            if not self._is_filled[block]:
                self._fill(place, block)
            lines = self._flat_table[2 * line : 2 * line + 4]
        blob_page, raw_page = self._page_starts[place]
        return blob_page + lines[0], raw_page + lines[1], blob_page + lines[2], raw_page + lines[3]

    def of_rows(self, rows: Array) -> Array:
        """What `of_row` gives, with a line for each of some rows that are in order."""
        places = np.searchsorted(self._first_rows, rows, "right") - 1
        lines = rows + np.take(self._row_to_line, places)
        blocks = lines // _BLOCK_ROWS
        if blocks[-1] >= self._kept_blocks:
            return np.array([self.of_row(row) for row in rows.tolist()], np.int64)
        is_missing = ~np.frombuffer(self._is_filled, bool)[blocks]
        for block, place in dict(zip(blocks[is_missing].tolist(), places[is_missing].tolist())).items():
            if not self._is_filled[block]:
                self._fill(place, block)
        in_pages = self._table.take(lines[:, None] + [0, 1], 0).reshape(-1, 4)
        found: Array = in_pages + self._page_array.take(places, 0)
        return found

    def _fill(self, place: int, block: int) -> None:
        group, row_to_line = self._groups[place], self._row_to_line[place]
        if self.index:
            start = block * _BLOCK_ROWS - row_to_line
            lines = self.index.offsets(group, start, min(start + _BLOCK_ROWS, group.end_row))
        else:
            start, lines = group.start_row, self._walk(group)
        first = start + row_to_line
        self._table[first : first + len(lines)] = lines
        for line in range(first, first + len(lines) - 1, _BLOCK_ROWS):
            self._is_filled[line // _BLOCK_ROWS] = True

    def _walk(self, group: RowGroup) -> Array:
        """Offsets like those of the index. They are given only once the whole group has proved sound."""
        lines = [np.array([[0, group.raw_start]])]
        with closing(self._file.twin()) as file:
            for found, _ in scan_group(file, file.header, group, check=file.verify):
                lines.append(np.column_stack([found.blob_offsets[1:], found.raw_offsets[1:]]))
        return np.vstack(lines)
