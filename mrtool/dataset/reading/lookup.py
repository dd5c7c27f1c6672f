"""Reading the records of a shard's rows, by number."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from mrtool._util.display import KIB
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.offsets import IndexedOffsets, Offsets, WalkedOffsets
from mrtool.errors import FormatError
from mrtool.format.integers import read_words
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.model.ragged import Array, Ragged, offsets_of

# Reading through a gap of this size costs less than one more call.
_LARGEST_GAP = 4 * KIB
# Below this many rows, NumPy's cost for each call outweighs its speed.
FEW_ROWS = 16

_Rows = TypeVar("_Rows")
_Found = TypeVar("_Found")


class RowLookup:
    """A lookup finds rows through the index or, where that is missing or wrong, by walking their row group.

    Each record must start with the length that its offsets give it. Threads may share a lookup.
    """

    def __init__(self, file: DataFile, kept_rows: int) -> None:
        self._file, self._groups = file, file.header.row_groups
        self._starts = [group.start_row for group in self._groups]
        self._indexed, self._walked = IndexedOffsets(file, kept_rows), WalkedOffsets(file)
        self._trusts_index = True

    def read(self, row: int, with_blob: bool) -> list[bytes]:
        """The blob record and the raw record of a row. A blob that is not asked for is empty."""
        return self._either_way(self._read_one, row, with_blob)

    def read_many(self, rows: Array, with_blobs: bool) -> Records:
        """The same for several rows, which is fastest if they are in order."""
        if len(rows) < FEW_ROWS:
            pairs = [self.read(row, with_blobs) for row in rows.tolist()]
            return Records(*map(Ragged.from_bytes, zip(*pairs)))
        return self._either_way(self._read_many, rows, with_blobs)

    def close(self) -> None:
        """Close the files and forget the offsets. Both come back if they are needed."""
        self._indexed.close()
        self._walked.close()
        self._file.close()
        self._trusts_index = True

    def _either_way(
        self, read: Callable[[Offsets, _Rows, bool], _Found], rows: _Rows, with_blobs: bool
    ) -> _Found:
        if self._trusts_index:
            try:
                return read(self._indexed, rows, with_blobs)
            except FormatError:
                self._trusts_index = False
                self._indexed.close()
        return read(self._walked, rows, with_blobs)

    @cached_property
    def _pages(self) -> list[tuple[int, ...]]:
        """For each group: its first row, then its page's offset, start and end for blobs and for raws."""
        offset = self._file.header.geometry.page_offset
        return [
            (g.start_row, offset(g.blob_page), 0, g.blob_size, offset(g.raw_page), g.raw_start, g.raw_end)
            for g in self._groups
        ]

    def _read_one(self, offsets: Offsets, row: int, with_blob: bool) -> list[bytes]:
        first, blob_page, _, blob_limit, raw_page, raw_first, raw_limit = self._pages[
            bisect_right(self._starts, row) - 1
        ]
        blob_start, raw_start, blob_end, raw_end = offsets.around(row)
        if row == first:
            blob_start, raw_start = 0, raw_first
        if (
            blob_start + LENGTH_BYTES <= blob_end <= blob_limit
            and raw_start + LENGTH_BYTES <= raw_end <= raw_limit
        ):
            blob_size, raw_size = blob_end - blob_start if with_blob else 0, raw_end - raw_start
            pair = self._file.read_spans(
                [(blob_page + blob_start, blob_size), (raw_page + raw_start, raw_size)]
            )
            if _is_record(pair[1], raw_size) and (not with_blob or _is_record(pair[0], blob_size)):
                return pair
        raise FormatError(f"the records of row {row:,} are not where they belong")

    def _read_many(self, offsets: Offsets, rows: Array, with_blobs: bool) -> Records:
        pages = np.array(self._pages)[np.searchsorted(self._starts, rows, "right") - 1].T
        around, is_first = offsets.around_many(rows).T, rows == pages[0]

        def read(page: Array, first: Array, limit: Array, after: Array, ends: Array) -> Ragged:
            starts = np.where(is_first, first, after)
            sizes = ends - starts
            if ((sizes >= LENGTH_BYTES) & (ends <= limit)).all() and (
                found := self._gather(page + starts, sizes)
            ):
                return found
            raise FormatError(f"some records of rows {rows[0]:,} to {rows[-1]:,} are not where they belong")

        blobs = read(*pages[1:4], *around[0::2]) if with_blobs else Ragged.from_bytes([b""] * len(rows))
        return Records(blobs, read(*pages[4:], *around[1::2]))

    def _gather(self, starts: Array, sizes: Array) -> Ragged | None:
        """The records at these offsets of the file, if all are whole. Close ones share a read."""
        ends = starts + sizes
        gaps = starts[1:] - ends[:-1]
        cuts = np.concatenate([[0], np.flatnonzero((gaps < 0) | (gaps > _LARGEST_GAP)) + 1, [len(starts)]])
        span_starts = starts[cuts[:-1]]
        span_sizes = ends[cuts[1:] - 1] - span_starts
        pieces = self._file.read_spans(zip(span_starts.tolist(), span_sizes.tolist()))
        data, bounds = np.frombuffer(b"".join(pieces), np.uint8), offsets_of(span_sizes)
        places = starts + np.repeat(bounds[:-1] - span_starts, np.diff(cuts))
        if len(data) < bounds[-1] or (read_words(data, places, "<i8") != sizes - LENGTH_BYTES).any():
            return None
        return (
            Ragged(data, offsets_of(sizes))
            if len(data) == sizes.sum()
            else Ragged.gather(data, places, sizes)
        )


def _is_record(data: bytes, size: int) -> bool:
    return len(data) == size == LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little")
