"""Geometries for large sets that are coarse enough to be known before the last row is.

The layout asks with the totals of all rows, so a set's bytes follow from its rows alone. Whoever writes drafts asks
earlier, with a guess. A wrong guess costs a copy, and changes nothing else.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mrtool._util.display import KIB, MIB
from mrtool.dataset.writing.spool import Span, row_count
from mrtool.format.geometry import MAX_PAGE_SIZE, Geometry, header_size_for, page_size_for

ONE_PAGE = Geometry(64 * KIB, MAX_PAGE_SIZE)
"""Blob records that fit in one page lie back to back, so the page can shrink to them at the end."""
# A smaller set is copied in no time, and a roomy header would show in its size.
_LEAST_BYTES = 8 * MIB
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

    @classmethod
    def of(cls, spans: Sequence[Span]) -> Totals:
        return cls(row_count(spans), sum(s.blob_bytes for s in spans), sum(s.raw_bytes for s in spans))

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
    if totals.blob_bytes < max(_LEAST_BYTES, _LEAST_BLOBS_TO_RAWS * totals.raw_bytes):
        return None
    if totals.blob_bytes <= ONE_PAGE.page_size and totals.nbytes <= shard_size:
        return Forecast(geometry or ONE_PAGE, shard_size)
    # Small shards are better made even, since each then has one page and wastes nothing.
    if shard_size <= ONE_PAGE.page_size:
        return None
    if geometry:
        return Forecast(geometry, shard_size)
    page_size = page_size_for(shard_size // _PAGES_A_SHARD)
    if (
        page_size * _LEAST_PAGES > totals.nbytes
        or page_size * totals.rows < totals.nbytes * _LEAST_ROWS_A_PAGE
    ):
        return None
    return Forecast(Geometry(header_size_for(page_size // _PAGE_TO_HEADER), page_size), shard_size)
