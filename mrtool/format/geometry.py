"""The two sizes that place everything in a data file."""

from __future__ import annotations

from dataclasses import dataclass

from mrtool._util.display import KIB, MIB, format_size

MIN_HEADER_SIZE = 16 * KIB
MAX_HEADER_SIZE = 128 * MIB
MIN_PAGE_SIZE = 32 * KIB
MAX_PAGE_SIZE = 256 * MIB
MAX_SHARDS = 1000
_ALIGNMENT = 4


@dataclass(frozen=True)
class Geometry:
    """Shards that are read together must share one."""

    header_size: int
    page_size: int

    def page_offset(self, page_id: int) -> int:
        return self.header_size + page_id * self.page_size

    def __str__(self) -> str:
        return f"header {format_size(self.header_size)}, pages of {format_size(self.page_size)}"


STOCK = Geometry(16 * MIB, 32 * MIB)
"""FileWriter's default."""


def header_size_for(used: int) -> int:
    """A header size with room for longer shard names, and for the pages that an append adds."""
    return min(max(MIN_HEADER_SIZE, _round_up(used + max(4 * KIB, used // 4), 4 * KIB)), MAX_HEADER_SIZE)


def page_size_for(used: int) -> int:
    """The smallest valid page size that holds `used` bytes, or else the largest there is."""
    return min(max(MIN_PAGE_SIZE, _round_up(used, _ALIGNMENT)), MAX_PAGE_SIZE)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step
