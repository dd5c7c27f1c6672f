"""Reading a shard from start to end. The records' own lengths lead the way, so no index is needed."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from mrtool.errors import FormatError
from mrtool.format import checksums
from mrtool.format.checksums import BLOCK_SIZE
from mrtool.format.header import Header
from mrtool.format.index import Locations
from mrtool.format.integers import read_words
from mrtool.format.pages import RowGroup
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.model.batch import least_batch_bytes
from mrtool.model.ragged import Array, Ragged

# A stretch of this many records spreads its fixed cost, but one of more blocks than this would leave the cache.
_FEW_RECORDS, _MOST_BLOCKS = 64, 2
_SMALL_RECORD = 1024
# Each field of a stretch costs dozens of calls of NumPy, and threads only gain if those are long.
_RAW_BYTES_TO_A_FIELD, _MOST_RAW_BYTES = BLOCK_SIZE // 4, 16 * BLOCK_SIZE
_read_length = struct.Struct("<Q").unpack_from


class Seekable(Protocol):
    """As much of a binary file as a scan needs."""

    def seek(self, offset: int, /) -> object: ...
    def readinto(self, buffer: memoryview, /) -> int: ...


def scan(file: Seekable, header: Header, *, check: bool = True) -> Iterator[tuple[Locations, Records]]:
    """All records in order, a few MiB at a time. With `check`, none is yielded before its checksum holds."""
    for group in header.row_groups:
        yield from scan_group(file, header, group, check=check)


def scan_group(
    file: Seekable, header: Header, group: RowGroup, *, check: bool = True
) -> Iterator[tuple[Locations, Records]]:
    """The records of one row group. All whole rows before a fault are yielded before it is raised."""
    # The fields are counted in the header, since a shard whose schema cannot be read may still be scanned.
    entry = header.schema_entry.get("schema")
    fields = len(entry) if isinstance(entry, dict) else 1
    raw_bytes = min(fields * _RAW_BYTES_TO_A_FIELD, _MOST_RAW_BYTES)
    blobs = _Cursor(file, header, group.blob_page, 0, group.blob_size, check, least_batch_bytes(fields))
    raws = _Cursor(file, header, group.raw_page, group.raw_start, group.raw_end, check, raw_bytes)
    row = group.start_row
    while row < group.end_row:
        count = min(blobs.ready(row), raws.ready(row), group.end_row - row)
        (blob_offsets, blob_records), (raw_offsets, raw_records) = blobs.take(count), raws.take(count)
        yield Locations(group, row, blob_offsets, raw_offsets), Records(blob_records, raw_records)
        row += count
    if not (blobs.is_finished and raws.is_finished):
        raise FormatError(f"row group {group.group_id} holds more bytes than its {group.rows:,} rows")


def damaged_blocks(file: Seekable, header: Header) -> Iterator[tuple[int, int]]:
    """The page id and number of each block that is cut short or fails its checksum, if it has one."""
    if header.stamp:
        buffer = memoryview(bytearray(BLOCK_SIZE))
        for page in header.pages:
            for block in range(checksums.block_count(page.page_size)):
                file.seek(header.geometry.page_offset(page.page_id) + block * BLOCK_SIZE)
                size = file.readinto(buffer[: block_size(header, page.page_id, block)])
                if not block_matches(header, page.page_id, block, buffer[:size]):
                    yield page.page_id, block


def block_size(header: Header, page_id: int, block: int) -> int:
    return min(BLOCK_SIZE, header.pages[page_id].page_size - block * BLOCK_SIZE)


def block_matches(header: Header, page_id: int, block: int, data: bytes | memoryview) -> bool:
    stamp = header.stamp
    return not stamp or checksums.digest(data) == checksums.block_digest(stamp.page_digests[page_id], block)


class _Cursor:
    """A cursor hands out the records between two offsets of one page."""

    def __init__(
        self,
        file: Seekable,
        header: Header,
        page_id: int,
        start: int,
        end: int,
        check: bool,
        least_bytes: int,
    ) -> None:
        self._file, self._header, self._page_id, self._end, self._check = file, header, page_id, end, check
        self._least_bytes = least_bytes
        self._start = start
        """Where `_data` begins in the page."""
        self._data = np.empty(0, np.uint8)
        self._bounds: Array = np.zeros(1, np.int64)
        """In `_data`: the start of each whole record not yet taken, and the end of the last."""

    @property
    def is_finished(self) -> bool:
        return self._start + int(self._bounds[0]) == self._end

    def ready(self, row: int) -> int:
        """How many records can be taken, at least one. `row` is the next one's number, for messages."""
        while len(self._bounds) == 1:
            taken = int(self._bounds[0])
            self._start += taken
            rest = self._data = self._data[taken:].copy()
            self._bounds = np.zeros(1, np.int64)
            needed = LENGTH_BYTES + (_read_length(rest.data)[0] if len(rest) >= LENGTH_BYTES else 0)
            if self._start + needed > self._end:
                raise FormatError(f"a record of row {row:,} runs past the end of page {self._page_id}")
            wanted = max(needed, self._least_bytes, min(_FEW_RECORDS * needed, _MOST_BLOCKS * BLOCK_SIZE))
            self._data = self._extended(rest, needed, wanted, row)
            self._bounds = _record_bounds(self._data)
        return len(self._bounds) - 1

    def take(self, count: int) -> tuple[Array, Ragged]:
        """The offsets in the page, and the bytes, of the next records."""
        bounds, self._bounds = self._bounds[: count + 1], self._bounds[count:]
        values = self._data[bounds[0] : bounds[-1]]
        return bounds + self._start, Ragged(values, bounds - bounds[0])

    def _extended(self, rest: Array, needed: int, wanted: int, row: int) -> Array:
        """`rest` and the blocks after it, to about `wanted` bytes. They are read in place, and so copied only once."""
        header, page_id, start = self._header, self._page_id, self._start
        blocks = range(
            (start + len(rest)) // BLOCK_SIZE, checksums.block_count(min(start + wanted, self._end))
        )
        origin = min(start, blocks.start * BLOCK_SIZE)
        end = min(blocks.stop * BLOCK_SIZE, header.pages[page_id].page_size)
        data, first = np.empty(end - origin, np.uint8), blocks.start * BLOCK_SIZE - origin
        data[start - origin :][: len(rest)] = rest
        self._file.seek(header.geometry.page_offset(page_id) + origin + first)
        filled, is_cut = first + self._file.readinto(data[first:].data), True
        if self._check and header.stamp:
            for block in blocks:
                at, size = block * BLOCK_SIZE - origin, block_size(header, page_id, block)
                if at + size > filled or not block_matches(header, page_id, block, data[at : at + size].data):
                    filled, is_cut = at, at + size > filled
                    break
        # A fault beyond the record that is needed is met again when its row is due.
        if origin + filled >= start + needed:
            return data[start - origin : min(filled, self._end - origin)]
        if is_cut:
            raise FormatError(f"it is cut short at row {row:,}", "truncated")
        raise FormatError(f"its data from row {row:,} on does not match its checksum", "checksum-mismatch")


def _guessed_bounds(values: Array) -> Array | None:
    """Small records mostly start with one byte, after a length that ends in zeros. The chain of lengths proves it."""
    if len(values) <= LENGTH_BYTES:
        return None
    is_start = (values[LENGTH_BYTES:] == values[LENGTH_BYTES]) & (values[LENGTH_BYTES - 1 : -1] == 0)
    starts = np.flatnonzero(is_start)
    lengths = read_words(values, starts, "<i8")
    is_small = lengths >> 16 == 0
    bounds = np.append(0, (starts + lengths)[is_small] + LENGTH_BYTES)
    if len(bounds) < 3 or not np.array_equal(bounds[:-1], starts[is_small]):
        return None
    whole: Array = bounds[bounds <= len(values)]
    return whole


def _record_bounds(values: Array) -> Array:
    """The start of each whole record in `values`, and the end of the last."""
    data, size = values.data, len(values)
    first = LENGTH_BYTES + _read_length(data)[0]
    if first + LENGTH_BYTES <= size and data[:LENGTH_BYTES] == data[first : first + LENGTH_BYTES]:
        even = np.arange(0, size + 1, first, dtype=np.int64)
        if (read_words(values, even[:-1], "<i8") == first - LENGTH_BYTES).all():
            return even
    if first < _SMALL_RECORD and (guessed := _guessed_bounds(values)) is not None:
        return guessed
    bounds, end, last_start = [0], 0, size - LENGTH_BYTES
    while end <= last_start:
        end += LENGTH_BYTES + _read_length(data, end)[0]
        bounds.append(end)
    return np.array(bounds if end <= size else bounds[:-1], np.int64)
