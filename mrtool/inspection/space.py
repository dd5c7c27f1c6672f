"""Where the bytes of a set go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mrtool._util.display import KIB
from mrtool.format.geometry import MIN_HEADER_SIZE, MIN_PAGE_SIZE
from mrtool.format.pages import BLOB_PAGE
from mrtool.inspection.shards import ShardFacts

# What our own indexes take.
_EMPTY_INDEX = 12 * KIB
_INDEX_ROW = 28
_HARMLESS_PADDING = 256 * KIB


@dataclass(frozen=True)
class Space:
    """All figures are bytes. The first five add up to the size of all files."""

    records: int
    headers: int
    padding: int
    """The unused part of each header and page."""
    index: int
    unreadable: int
    """Data files whose header cannot be read."""
    compacted: int
    """An estimate of the set after `repair`."""
    as_tfrecord: int | None = None
    """An estimate of the same rows as uncompressed TFRecord. It needs the values."""

    @property
    def total(self) -> int:
        return self.records + self.headers + self.padding + self.index + self.unreadable

    def is_padded(self, shards: int) -> bool:
        return self.padding > max(_HARMLESS_PADDING * shards, self.total // 4)

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


def measure_space(shards: Sequence[ShardFacts]) -> Space:
    records = headers = unreadable = compacted = 0
    for shard in shards:
        header = shard.header
        if header is None:
            unreadable += shard.size
            continue
        used = {
            page: min(page.page_size, max(shard.size - header.geometry.page_offset(page.page_id), 0))
            for page in header.pages
        }
        blobs = sum(size for page, size in used.items() if page.page_type == BLOB_PAGE)
        own = sum(used.values())
        records += own
        headers += min(len(header.to_bytes()), shard.size)
        index = shard.index_size if header.stamp else 0
        compacted += MIN_HEADER_SIZE + max(MIN_PAGE_SIZE - max(blobs, own - blobs), 0) + own
        compacted += index or _EMPTY_INDEX + header.rows * (_INDEX_ROW + 4 * len(header.index_fields))
    padding = sum(shard.size for shard in shards) - records - headers - unreadable
    return Space(records, headers, padding, sum(shard.index_size for shard in shards), unreadable, compacted)
