"""Reading the records of a shard's rows by number, each checked against the checksums of its blocks."""

from __future__ import annotations

import mmap
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from mrtool._util.display import KIB
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.offsets import Offsets, ShardIndex
from mrtool.dataset.reading.scan import block_matches, block_size
from mrtool.errors import FormatError
from mrtool.format.checksums import BLOCK_SIZE, block_count
from mrtool.format.integers import read_words
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.model.ragged import Array, Ragged, offsets_of

# Below this many rows, NumPy's cost for each call outweighs its speed.
FEW_ROWS = 16
# Reading through a gap of this size costs less than one more call.
_LARGEST_GAP = 4 * KIB
# The offsets of this many rows take 256 MiB.
_MOST_KEPT_ROWS = 2**25


def lookups_of(files: Sequence[DataFile], keeps_offsets: bool) -> list[RowLookup]:
    """A lookup for each shard of a set."""
    rows = sum(file.header.rows for file in files)
    kept_share = min(_MOST_KEPT_ROWS / max(rows, 1), 1) if keeps_offsets else 0
    blocks = [len(file.header.pages) * block_count(file.header.geometry.page_size) for file in files]
    marks = _SharedMarks(sum(blocks))
    return [
        RowLookup(file, kept_share, _Verifier(file, marks, first) if file.verify else None)
        for file, first in zip(files, accumulate([0, *blocks]))
    ]


class RowLookup:
    """A lookup finds rows through the index or, where that is missing or wrong, by walking their row group.

    Each record must start with the length that its offsets give it. Threads may share a lookup.
    """

    def __init__(self, file: DataFile, kept_share: float, verifier: _Verifier | None) -> None:
        self._file, self._kept_share, self._verifier = file, kept_share, verifier
        self._groups, self._geometry = file.header.row_groups, file.header.geometry
        self._starts = [group.start_row for group in self._groups]
        self._index = ShardIndex(file)
        self._offsets: Offsets | None = None

    def read(self, row: int, with_blob: bool) -> list[bytes]:
        """The blob record and the raw record of a row. A blob that is not asked for is empty."""
        offsets = self._offsets or self._offsets_from_index()
        try:
            return self._read_one(offsets, row, with_blob)
        except FormatError as error:
            return self._read_one(self._offsets_after(error, offsets), row, with_blob)

    def read_many(self, rows: Array, with_blobs: bool) -> Records:
        """The same for several rows, which must be in order."""
        if len(rows) < FEW_ROWS:
            pairs = [self.read(row, with_blobs) for row in rows.tolist()]
            return Records(*map(Ragged.from_bytes, zip(*pairs)))
        offsets = self._offsets or self._offsets_from_index()
        try:
            return self._read_many(offsets, rows, with_blobs)
        except FormatError as error:
            return self._read_many(self._offsets_after(error, offsets), rows, with_blobs)

    def close(self) -> None:
        """Close the files and forget the offsets. Both come back if they are needed."""
        self._offsets = None
        self._index.close()
        self._file.close()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_offsets": None}

    def _offsets_from_index(self) -> Offsets:
        offsets = self._offsets = Offsets(self._file, self._index, self._kept_share)
        return offsets

    def _offsets_after(self, error: FormatError, failed: Offsets) -> Offsets:
        """Offsets that do without the index, if that may be to blame for the error."""
        if failed.index is None or error.code == "checksum-mismatch":
            raise error
        self._index.close()
        offsets = self._offsets = Offsets(self._file, None)
        return offsets

    def _read_one(self, offsets: Offsets, row: int, with_blob: bool) -> list[bytes]:
        place = bisect_right(self._starts, row) - 1
        blob_start, raw_start, blob_end, raw_end = offsets.of_row(place, row)
        group, page_offset = self._groups[place], self._geometry.page_offset
        blob_size, raw_size = blob_end - blob_start if with_blob else 0, raw_end - raw_start
        blob_span = page_offset(group.blob_page) + blob_start, blob_size
        raw_span = page_offset(group.raw_page) + raw_start, raw_size
        blob, raw = pair = self._file.read_spans([blob_span, raw_span])
        if self._verifier:
            self._verifier.check(group.raw_page, raw_start, raw_end)
            if with_blob:
                self._verifier.check(group.blob_page, blob_start, blob_end)
        if not _is_record(raw, raw_size) or (with_blob and not _is_record(blob, blob_size)):
            raise FormatError(f"the records of row {row:,} are not where they belong")
        return pair

    @cached_property
    def _pages(self) -> Array:
        """The blob page and the raw page of each group."""
        return np.array([(group.blob_page, group.raw_page) for group in self._groups], np.int64)

    def _read_many(self, offsets: Offsets, rows: Array, with_blobs: bool) -> Records:
        places = np.searchsorted(self._starts, rows, "right") - 1
        blob_starts, raw_starts, blob_ends, raw_ends = offsets.of_rows(places, rows).T
        blob_pages, raw_pages = self._pages.take(places, 0).T
        raws = self._gather(raw_pages, raw_starts, raw_ends)
        if not with_blobs:
            return Records(Ragged.from_bytes([b""] * len(rows)), raws)
        return Records(self._gather(blob_pages, blob_starts, blob_ends), raws)

    def _gather(self, pages: Array, starts: Array, ends: Array) -> Ragged:
        """The records between these offsets of these pages."""
        sizes = ends - starts
        data, places = self._read_together(
            self._geometry.header_size + pages * self._geometry.page_size + starts, sizes
        )
        if self._verifier:
            self._verifier.check_many(pages, starts, ends)
        is_cut = len(data) < places[-1] + sizes[-1]
        if is_cut or (read_words(data, places, "<i8") != sizes - LENGTH_BYTES).any():
            raise FormatError("some records are not where they belong")
        if len(data) == sizes.sum():
            return Ragged(data, offsets_of(sizes))
        return Ragged.gather(data, places, sizes)

    def _read_together(self, starts: Array, sizes: Array) -> tuple[Array, Array]:
        """Bytes that hold these stretches of the file, and where each is among them. Close ones share a read."""
        ends = starts + sizes
        gaps = starts[1:] - ends[:-1]
        cuts = np.concatenate([[0], np.flatnonzero((gaps < 0) | (gaps > _LARGEST_GAP)) + 1, [len(starts)]])
        span_starts = starts[cuts[:-1]]
        span_sizes = ends[cuts[1:] - 1] - span_starts
        pieces = self._file.read_spans(zip(span_starts.tolist(), span_sizes.tolist()))
        places = starts + np.repeat(offsets_of(span_sizes)[:-1] - span_starts, np.diff(cuts))
        return np.frombuffer(b"".join(pieces), np.uint8), places


class _SharedMarks:
    """A number for each block of a set, in memory that forked workers share. A pickle starts with none set."""

    def __init__(self, count: int) -> None:
        self.numbers = memoryview(mmap.mmap(-1, 8 * max(count, 1))).cast("q")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (len(self.numbers),)


class _Verifier:
    """A block is verified when it is first used, and marked with the state of its file until that changes."""

    def __init__(self, file: DataFile, marks: _SharedMarks, first_mark: int) -> None:
        self._file, self._marks, self._first_mark = file, marks, first_mark
        self._blocks_a_page = block_count(file.header.geometry.page_size)

    def check(self, page: int, start: int, end: int) -> None:
        """Raise if the bytes that were just read between these offsets of a page are in a damaged block."""
        marks, state = self._marks.numbers, self._file.state
        first = self._first_mark + page * self._blocks_a_page
        block = start // BLOCK_SIZE
        while block * BLOCK_SIZE < end:
            if marks[first + block] != state:
                self._verify(page, block)
                marks[first + block] = state
            block += 1

    def check_many(self, pages: Array, starts: Array, ends: Array) -> None:
        """The same for records in order."""
        last_blocks = (ends - 1) // BLOCK_SIZE
        places = self._first_mark + pages * self._blocks_a_page + last_blocks
        # A record that ends in the same block as the one before needs no check of its own.
        others = np.concatenate([[0], np.flatnonzero(places[1:] != places[:-1]) + 1])
        is_unmarked = np.asarray(self._marks.numbers)[places[others]] != self._file.state
        has_more_blocks = starts[others] < last_blocks[others] * BLOCK_SIZE
        doubtful = others[is_unmarked | has_more_blocks]
        for page, start, end in zip(*(numbers[doubtful].tolist() for numbers in (pages, starts, ends))):
            self.check(page, start, end)

    def _verify(self, page: int, block: int) -> None:
        header = self._file.header
        offset = header.geometry.page_offset(page) + block * BLOCK_SIZE
        (data,) = self._file.read_spans([(offset, block_size(header, page, block))])
        if not block_matches(header, page, block, data):
            raise FormatError(
                f"block {block} of page {page} does not match its checksum", "checksum-mismatch"
            )


def _is_record(data: bytes, size: int) -> bool:
    return len(data) == size == LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little")
