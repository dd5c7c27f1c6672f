"""Placing a shard's rows in pages, and choosing the page size that wastes least."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrtool._util.display import KIB
from mrtool.dataset.writing.spool import Span, byte_count
from mrtool.format.geometry import MIN_HEADER_SIZE, Geometry, page_size_for
from mrtool.format.pages import BLOB_PAGE, RAW_PAGE, Page

# MindSpore scans the page list for every row, which starts to cost above 128 pages.
_PAGE_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 120)
_SPARE_SHARE = 0.05
_SPARE_BYTES = 64 * KIB


@dataclass(frozen=True)
class PagePlan:
    """The page list of each of some shards, for one page size."""

    page_size: int
    pages: tuple[tuple[Page, ...], ...]
    excess: float
    """Unused bytes beyond the 5% + 64 KiB that a shard may have, over all shards."""
    least_header_size: int = MIN_HEADER_SIZE


def fit_pages(shards: Sequence[Sequence[Span]]) -> PagePlan:
    """The paging with the fewest pages that keeps every shard near its records' size, or else the nearest."""
    tried = []
    for size in dict.fromkeys(_candidate_sizes(shards)):
        pages = tuple(place_rows(spans, size) for spans in shards)
        fullest = max((page.page_size for some in pages for page in some), default=0)
        tried.append(_paging(shards, pages, page_size_for(fullest)))
        if not tried[-1].excess:
            break
    return min(tried, key=lambda paging: paging.excess)


def fixed_pages(shards: Sequence[Sequence[Span]], page_size: int) -> PagePlan:
    """The paging for a page size that is given."""
    return _paging(shards, tuple(place_rows(spans, page_size) for spans in shards), page_size)


def foreseen_pages(shards: Sequence[Sequence[Span]], geometry: Geometry) -> PagePlan:
    """The paging that drafts follow."""
    pages = tuple(place_rows(spans, geometry.page_size, blobs_first=True) for spans in shards)
    return _paging(shards, pages, geometry.page_size, geometry.header_size)


def place_rows(spans: Sequence[Span], page_size: int, *, blobs_first: bool = False) -> tuple[Page, ...]:
    """The page list for these rows, none of whose records is larger than a page."""
    if not spans:
        return ()
    blobs: list[Page] = []
    raws: list[Page] = []
    row = 0
    for group, (rows, blob_bytes, raw_bytes) in enumerate(_row_groups(spans, page_size)):
        blobs.append(Page(0, BLOB_PAGE, group, blob_bytes, row, row + rows, ((0, 0),)))
        row += rows
        if not raws or raws[-1].page_size + raw_bytes > page_size:
            raws.append(Page(0, RAW_PAGE, len(raws), 0, 0, 0, ()))
        page = raws[-1]
        groups = (*page.row_group_ids, (group, page.page_size))
        raws[-1] = replace(page, page_size=page.page_size + raw_bytes, row_group_ids=groups)
    # The file ends with the used part of its last page, so the emptier kind of page goes last.
    ordered = blobs + raws if blobs_first or raws[-1].page_size <= blobs[-1].page_size else raws + blobs
    return tuple(replace(page, page_id=place) for place, page in enumerate(ordered))


def _candidate_sizes(shards: Sequence[Sequence[Span]]) -> Iterator[int]:
    largest_record = max((span.segment.largest_record for spans in shards for span in spans), default=0)
    lengths = [max(sum(s.blob_bytes for s in spans), sum(s.raw_bytes for s in spans)) for spans in shards]
    longest, shortest = max(lengths), min(lengths)
    yield page_size_for(longest)
    for count in _PAGE_COUNTS:
        yield page_size_for(-(-longest // count) + largest_record)
    # A small part beside a large one wastes least with pages that it fills.
    if 2 * shortest < longest:
        for count in (1, *_PAGE_COUNTS):
            if longest * count <= shortest * _PAGE_COUNTS[-1]:
                yield page_size_for(-(-shortest // count) + largest_record)


def _paging(
    shards: Sequence[Sequence[Span]],
    pages: tuple[tuple[Page, ...], ...],
    page_size: int,
    header_size: int = MIN_HEADER_SIZE,
) -> PagePlan:
    excess = 0.0
    for spans, some in zip(shards, pages):
        length = header_size + (len(some) - 1) * page_size + some[-1].page_size if some else 0
        excess += max(0.0, length - byte_count(spans) * (1 + _SPARE_SHARE) - _SPARE_BYTES)
    return PagePlan(page_size, pages, excess, header_size)


def _row_groups(spans: Sequence[Span], page_size: int) -> Iterator[tuple[int, int, int]]:
    """The rows, blob bytes and raw bytes of each group. One ends when either kind would overflow a page."""
    rows = blob_bytes = raw_bytes = 0
    for span in spans:
        while blob_bytes + span.blob_bytes > page_size or raw_bytes + span.raw_bytes > page_size:
            blobs, raws = span.offsets()
            fitting = -1 + min(
                int(np.searchsorted(blobs, page_size - blob_bytes, side="right")),
                int(np.searchsorted(raws, page_size - raw_bytes, side="right")),
            )
            if rows + fitting == 0:
                raise ValueError("a record is larger than a page")
            yield rows + fitting, blob_bytes + int(blobs[fitting]), raw_bytes + int(raws[fitting])
            rows = blob_bytes = raw_bytes = 0
            span = span.part(fitting, span.rows)
        rows += span.rows
        blob_bytes += span.blob_bytes
        raw_bytes += span.raw_bytes
    yield rows, blob_bytes, raw_bytes
