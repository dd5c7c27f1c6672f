"""Reading the records of a shard's rows by number, each checked against the checksums of its blocks.

`Offsets` says where records lie, and `_Verifier` reads them. One row takes that way in plain Python and many take it
in NumPy, because either is over ten times slower at the other's job.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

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

_T = TypeVar("_T")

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
    return [RowLookup(file, kept_share) for file in files]


class RowLookup:
    """A lookup finds rows through the index or, where that is missing or wrong, by walking their row group.

    Each record must start with the length that its offsets give it. Threads may share a lookup.
    """

    def __init__(self, file: DataFile, kept_share: float) -> None:
        self._file, self._kept_share = file, kept_share
        self._read = _Verifier(file).read if file.verify else file.read_ranges
        self._index = ShardIndex(file)
        self._offsets: Offsets | None = None

    def read(self, row: int, with_blob: bool) -> list[bytes]:
        """The blob record and the raw record of a row. A blob that is not asked for is empty."""
        return self._with_offsets(self._read_one, row, with_blob)

    def read_many(self, rows: Array, with_blobs: bool) -> Records:
        """The same for several rows, which must be in order."""
        if len(rows) < FEW_ROWS:
            pairs = [self.read(row, with_blobs) for row in rows.tolist()]
            return Records(*map(Ragged.from_bytes, zip(*pairs)))
        return self._with_offsets(self._read_many, rows, with_blobs)

    def close(self) -> None:
        """Close the files and forget the offsets. Both come back if they are needed."""
        self._offsets = None
        self._index.close()
        self._file.close()

    def __reduce__(self) -> tuple[object, ...]:
        return RowLookup, (self._file, self._kept_share), {"_index": self._index}

    def _with_offsets(self, read: Callable[[Offsets, Any, bool], _T], rows: Any, with_blobs: bool) -> _T:
        """Read by the index, and do without it from the first error on that it may be to blame for."""
        offsets = self._offsets = self._offsets or Offsets(self._file, self._index, self._kept_share)
        try:
            return read(offsets, rows, with_blobs)
        except FormatError as error:
            if offsets.index is None or error.code == "checksum-mismatch":
                raise
            self._index.close()
            offsets = self._offsets = Offsets(self._file, None)
            return read(offsets, rows, with_blobs)

    def _read_one(self, offsets: Offsets, row: int, with_blob: bool) -> list[bytes]:
        blob_start, raw_start, blob_end, raw_end = offsets.of_row(row)
        blob, raw = pair = self._read(
            [(blob_start, blob_end if with_blob else blob_start), (raw_start, raw_end)]
        )
        if not _is_record(raw, raw_end - raw_start) or (
            with_blob and not _is_record(blob, blob_end - blob_start)
        ):
            raise FormatError(f"the records of row {row:,} are not where they belong")
        return pair

    def _read_many(self, offsets: Offsets, rows: Array, with_blobs: bool) -> Records:
        blob_starts, raw_starts, blob_ends, raw_ends = offsets.of_rows(rows).T
        blobs = self._gather(blob_starts, blob_ends) if with_blobs else Ragged.from_bytes([b""] * len(rows))
        return Records(blobs, self._gather(raw_starts, raw_ends))

    def _gather(self, starts: Array, ends: Array) -> Ragged:
        """The records between these offsets of the file. Those that lie close together share a read."""
        sizes, gaps = ends - starts, starts[1:] - ends[:-1]
        cuts = np.concatenate([[0], np.flatnonzero((gaps < 0) | (gaps > _LARGEST_GAP)) + 1, [len(starts)]])
        read_starts, read_ends = starts[cuts[:-1]], ends[cuts[1:] - 1]
        pieces = self._read(list(zip(read_starts.tolist(), read_ends.tolist())))
        data = np.frombuffer(b"".join(pieces), np.uint8)
        places = starts + np.repeat(offsets_of(read_ends - read_starts)[:-1] - read_starts, np.diff(cuts))
        is_cut = len(data) < places[-1] + sizes[-1]
        if is_cut or (read_words(data, places, "<i8") != sizes - LENGTH_BYTES).any():
            raise FormatError("some records are not where they belong")
        if len(data) == sizes.sum():
            return Ragged(data, offsets_of(sizes))
        return Ragged.gather(data, places, sizes)


class _Verifier:
    """A block is verified when it is first used, and marked with the state of its file until that changes.

    The marks lie in memory that forked workers share.
    """

    def __init__(self, file: DataFile) -> None:
        self._file, self._geometry = file, file.header.geometry
        self._blocks_a_page = block_count(self._geometry.page_size)
        blocks = len(file.header.pages) * self._blocks_a_page
        self._marks = memoryview(mmap.mmap(-1, 8 * max(blocks, 1))).cast("q")

    def read(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        """As `DataFile.read_ranges`, but this raises if any of the bytes lie in a damaged block."""
        pieces = self._file.read_ranges(ranges)
        header_size, page_size, state = self._geometry.header_size, self._geometry.page_size, self._file.state
        for start, stop in ranges:
            while start < stop:
                page, offset = divmod(start - header_size, page_size)
                block = offset // BLOCK_SIZE
                mark = page * self._blocks_a_page + block
                if self._marks[mark] != state:
                    self._verify(page, block)
                    self._marks[mark] = state
                block_end = (block + 1) * BLOCK_SIZE
                start += (block_end if block_end < page_size else page_size) - offset
        return pieces

    def _verify(self, page: int, block: int) -> None:
        header = self._file.header
        start, size = self._geometry.page_offset(page) + block * BLOCK_SIZE, block_size(header, page, block)
        # A read that goes on into the next page passes the unused end of this one.
        if size > 0 and not block_matches(
            header, page, block, *self._file.read_ranges([(start, start + size)])
        ):
            raise FormatError(
                f"block {block} of page {page} does not match its checksum", "checksum-mismatch"
            )


def _is_record(data: bytes, size: int) -> bool:
    return len(data) == size == LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little")
