"""Drafts: data files that take blob records at their final places, while later rows are still being made.

That needs a geometry which is coarse enough to be known before the last row is. The layout asks for the forecast with
the totals of all rows, so a set's bytes follow from its rows alone. Whoever writes drafts asks earlier, with a guess.
A wrong guess costs a copy, and changes nothing else.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mrtool._util.display import MIB
from mrtool._util.regions import Region
from mrtool._util.writeback import Writeback
from mrtool.dataset.writing.staging import Staging
from mrtool.format.checksums import PageHasher
from mrtool.format.geometry import Geometry, header_size_for, page_size_for
from mrtool.model.ragged import Array, Ragged

# In a smaller set, drafts save no time.
_LEAST_BYTES = 256 * MIB
# Raw records are always copied, and many of them would fill their pages unevenly.
_LEAST_BLOBS_TO_RAWS = 16
# MindSpore scans the page list for every row, which starts to cost above this many pages.
_PAGES_A_SHARD = 128
# Half a row is lost at the end of each page, and up to a page at the end of each shard.
_LEAST_ROWS_A_PAGE, _LEAST_PAGES = 32, 16
_PAGE_TO_HEADER = 32


class Totals(NamedTuple):
    """How many rows there are, and what their records take."""

    rows: float = 0
    blob_bytes: float = 0
    raw_bytes: float = 0

    @property
    def nbytes(self) -> float:
        return self.blob_bytes + self.raw_bytes

    def plus(self, other: Totals) -> Totals:
        return Totals(*(ours + theirs for ours, theirs in zip(self, other)))

    def times(self, factor: float) -> Totals:
        return Totals(*(amount * factor for amount in self))


@dataclass(frozen=True)
class Forecast:
    """Each shard takes rows up to `shard_size` bytes of records, and has its blob pages before its raw pages."""

    geometry: Geometry
    shard_size: int


def forecast(totals: Totals, shard_size: int, geometry: Geometry | None) -> Forecast | None:
    """How rows of these totals are laid out, in the user's `geometry` if any. With None, it takes all rows to tell."""
    if totals.blob_bytes <= max(_LEAST_BYTES, _LEAST_BLOBS_TO_RAWS * totals.raw_bytes):
        return None
    # Small shards are better made even, since each then has one page and wastes nothing.
    if shard_size <= _LEAST_BYTES:
        return None
    if geometry:
        return Forecast(geometry, shard_size)
    page_size = page_size_for(shard_size // _PAGES_A_SHARD)
    has_few_pages = totals.nbytes < page_size * _LEAST_PAGES
    has_large_rows = totals.nbytes / totals.rows > page_size / _LEAST_ROWS_A_PAGE
    if has_few_pages or has_large_rows:
        return None
    return Forecast(Geometry(header_size_for(page_size // _PAGE_TO_HEADER), page_size), shard_size)


class Drafts:
    """A draft is a shard's data file in the making. The builder copies from it if the forecast was wrong."""

    def __init__(self, staging: Staging, name: str, forecast: Forecast) -> None:
        self._staging, self._name, self._forecast = staging, name, forecast
        self._drafts: list[_Draft] = []

    def add(self, blobs: Ragged, raw_offsets: Array, present: Collection[Region] = ()) -> list[Region]:
        """Put the next blob records in their places, but for the stretches that are `present` from an earlier run."""
        return [draft.write(some, present) for draft, some in self._places(blobs, raw_offsets)]

    def finish(self) -> None:
        if self._drafts:
            self._drafts[-1].finish()

    def close(self) -> None:
        """Let go of the open file, after an error."""
        if self._drafts:
            self._drafts[-1].close()

    def _places(self, blobs: Ragged, raw_offsets: Array) -> Iterator[tuple[_Draft, memoryview]]:
        """Runs of records that share a page, each with the draft that is at that page."""
        offsets, data = blobs.offsets + raw_offsets, np.ascontiguousarray(blobs.values).data
        row = 0
        while row < len(blobs):
            draft = self._drafts[-1] if self._drafts else self._next_draft()
            shard_end = _end_within(offsets, row, self._forecast.shard_size - draft.record_bytes)
            page_end = _end_within(blobs.offsets, row, draft.room_in_page)
            if shard_end <= row and draft.record_bytes:
                self._next_draft()
            elif page_end <= row and draft.page_bytes:
                draft.turn_page()
            else:
                # A record that is larger than a page proves the forecast wrong, but must lie somewhere.
                end = max(row + 1, min(shard_end, page_end))
                draft.record_bytes += int(offsets[end] - offsets[row])
                yield draft, data[blobs.offsets[row] : blobs.offsets[end]]
                row = end

    def _next_draft(self) -> _Draft:
        self.finish()
        name = f"draft-{self._name}-{len(self._drafts)}"
        self._drafts.append(_Draft(self._staging, name, self._forecast.geometry))
        return self._drafts[-1]


def noted_digests(staging: Staging, path: Path) -> dict[Region, str]:
    """The digests of the used part of each blob page of a finished draft."""
    return {Region(path, start, size): digests for start, size, digests in staging.load(path.stem) or ()}


class _Draft:
    def __init__(self, staging: Staging, name: str, geometry: Geometry) -> None:
        self._staging, self._path = staging, staging.path(name)
        self._page_size = geometry.page_size
        self._path.touch()
        self._file: IO[bytes] = self._path.open("r+b")
        self._writeback = Writeback(self._file)
        self._writeback.seek(geometry.header_size)
        self._pages: list[tuple[int, int, str]] = []
        self._hasher = PageHasher()
        self.record_bytes = self.page_bytes = 0

    @property
    def room_in_page(self) -> int:
        return self._page_size - self.page_bytes

    def write(self, data: memoryview, present: Collection[Region]) -> Region:
        region = Region(self._path, self._file.tell(), len(data))
        self._hasher.update(data)
        self.page_bytes += len(data)
        if region in present:
            self._file.seek(region.start + region.size)
            return region
        self._file.write(data)
        self._file.flush()
        self._writeback.follow()
        return region

    def turn_page(self) -> None:
        self._note_page()
        # An earlier run may have left other bytes in the gap.
        self._file.write(bytes(max(self.room_in_page, 0)))
        self._hasher, self.page_bytes = PageHasher(), 0

    def finish(self) -> None:
        self._note_page()
        self._writeback.wait()
        self.close()
        self._staging.save(self._path.stem, self._pages)

    def close(self) -> None:
        self._writeback.close()
        self._file.close()

    def _note_page(self) -> None:
        self._pages.append((self._file.tell() - self.page_bytes, self.page_bytes, self._hasher.digests()))


def _end_within(offsets: Array, row: int, room: int) -> int:
    """The end of the rows from `row` on that fit in `room` bytes."""
    return int(offsets.searchsorted(offsets[row] + min(room, int(offsets[-1])), side="right")) - 1
