"""Where new rows go: into the last shard, into new shards, or else into a set that is written anew."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from mrtool._util.display import format_size
from mrtool.dataset.writing.appending.appender import receipts_in, with_receipts
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.layout import (
    DEFAULT_SHARD_SIZE,
    SHARING_COST,
    Sharding,
    ShardLayout,
    divide,
    with_pages,
)
from mrtool.dataset.writing.page_plan import fit_pages, fixed_pages
from mrtool.dataset.writing.spool import Span, byte_count
from mrtool.errors import OutputError
from mrtool.format.geometry import MAX_HEADER_SIZE, MAX_SHARDS, Geometry, header_size_for, page_size_for
from mrtool.format.header import Stamp

Shards = list[list[Span]]

# MindSpore scans the page list for every row. Twice the pages of a fitted shard still cost it little.
_MOST_PAGES = 256
# MindSpore 1.0 wants this sum over the set to be equal in all shards, or absent. Our own sets lack it too.
_SAVED_BYTES = "compression_size"


@dataclass(frozen=True)
class GrownSet:
    """The shards whose data stays where it is, with their new headers, and the shards that follow them."""

    kept: Sequence[ShardLayout]
    written: Sequence[ShardLayout]
    reason_to_rewrite: str | None = None
    """This is set if the old geometry could not be kept."""

    @property
    def shards(self) -> list[ShardLayout]:
        return [*self.kept, *self.written]

    @property
    def longest_header(self) -> int:
        return max(len(shard.header.to_bytes()) for shard in self.shards)


class Growth:
    """One set and the rows that it is to take. `spool` gives the rows of an old shard, by its place."""

    def __init__(
        self,
        old: OldSet,
        rows: Sequence[Span],
        receipt: str,
        metadata: Mapping[str, Any],
        sharding: Sharding,
        spool: Callable[[int], list[Span]],
    ) -> None:
        self.old, self._rows, self._receipt, self._metadata = old, list(rows), receipt, metadata
        self._sharding, self._spool, self._count = sharding, cache(spool), len(old.paths)
        # A segment's own figure may be that of a row in another part.
        self._largest_record = max(int(np.diff(ends).max()) for span in rows for ends in span.offsets())
        is_small = old.record_bytes[-1] + byte_count(rows) <= (sharding.size or DEFAULT_SHARD_SIZE)
        self._joins_last = (is_small and not sharding.count) or self._count >= MAX_SHARDS

    def in_old_geometry(self) -> GrownSet | None:
        """The set with the rows in its last shard or else in new ones, if its pages and headers have room."""
        if self._largest_record > self.old.header.geometry.page_size:
            return None
        if self._joins_last and (joined := self._if_room(self._count - 1, [self._joined()])):
            return joined
        return self._if_room(self._count, self._new_shards())

    def outgrows_fitted_pages(self) -> bool:
        """Whether the only shard is written again, and its pages were fitted to the old rows but suit no more."""
        if self._count > 1 or not self._joins_last or self._sharding.geometry:
            return False
        header, page_size = self.old.header, self.old.header.geometry.page_size
        fullest = max((page.page_size for page in header.pages), default=0)
        if not header.stamp or page_size != page_size_for(fullest):
            return False
        # A geometry that still serves is kept, since the user may have chosen it.
        if self._largest_record > page_size or not self._if_room(0, [self._joined()]):
            return True
        return fixed_pages([self._joined()], page_size).excess > 0

    def reason_to_rewrite(self) -> str:
        largest, page_size = self._largest_record, self.old.header.geometry.page_size
        if largest > page_size:
            return f"A new row takes {format_size(largest)}, more than its pages of {format_size(page_size)}"
        return "Its pages and headers had no room for the new rows"

    def all_shards(self) -> Shards:
        """The rows of every shard of a rewritten set, where each old row stays in the shard that it was in."""
        shards = [self._spool(place) for place in range(self._count)]
        if self._joins_last:
            return [*shards[:-1], self._joined()]
        return shards + self._new_shards()

    def laid_out(self, kept: int, shards: Shards, geometry: Geometry) -> GrownSet:
        """The first `kept` shards as they are, and then `shards`."""
        old, paths = self.old, self.old.grown_paths(kept + len(shards))
        stamp = old.header.stamp
        # Checksums for the kept shards of another writer would take a pass over them, and a set has all or none.
        if not (stamp or kept or old.is_one_of_unlinked):
            stamp = Stamp.blank({})
        blank = with_receipts(replace(old.header, geometry=geometry, stamp=stamp), ())
        written = [with_pages(blank, 0, pages) for pages in fixed_pages(shards, geometry.page_size).pages]
        written[-1] = with_receipts(written[-1], [*receipts_in(old.headers[kept:]), self._receipt])
        names, layouts = tuple(path.name for path in paths), []
        for place, was in enumerate([*old.headers[:kept], *written]):
            header = replace(
                was,
                shard_addresses=names,
                shard_id=place,
                stamp=was.stamp and replace(was.stamp, metadata=self._metadata),
                other={key: value for key, value in was.other.items() if key != _SAVED_BYTES},
            )
            layouts.append(
                ShardLayout(paths[place], header, () if place < kept else tuple(shards[place - kept]))
            )
        return GrownSet(layouts[:kept], layouts[kept:])

    def _if_room(self, kept: int, shards: Shards) -> GrownSet | None:
        if not shards:
            return None
        geometry = self.old.header.geometry
        grown = self.laid_out(kept, shards, geometry)
        most_pages = max(_MOST_PAGES, *(2 * len(header.pages) for header in self.old.headers))
        if any(len(shard.header.pages) > most_pages for shard in grown.written):
            return None
        return grown if grown.longest_header <= geometry.header_size else None

    def _joined(self) -> list[Span]:
        return [*self._spool(self._count - 1), *self._rows]

    def _new_shards(self) -> Shards:
        """The rows in as many shards as the user asks for and the set can still take, which may be none."""
        sharding, room, old_sizes = self._sharding, MAX_SHARDS - self._count, self.old.record_bytes
        # The geometry suits shards like the old ones. But new rows that outweigh the old would need too many.
        if not (sharding.count or sharding.size) and byte_count(self._rows) < sum(old_sizes):
            sharding = Sharding(size=max(old_sizes))
        shards = divide(self._rows, sharding)
        if len(shards) <= room:
            return shards
        return divide(self._rows, Sharding(room)) if room else []


def grow(parts: Mapping[str, Growth], is_shared: Callable[[OldSet], bool]) -> dict[str, GrownSet]:
    """Lay out each part. `is_shared` tells whether a set has its geometry in common with one that is left alone."""
    keeping = {
        n: part for n, part in parts.items() if not part.outgrows_fitted_pages() or is_shared(part.old)
    }
    grown = {name: found for name, part in keeping.items() if (found := part.in_old_geometry())}
    reasons = {name: part.reason_to_rewrite() for name, part in keeping.items() if name not in grown}
    written_whole = {name: part for name, part in parts.items() if not (name in grown and grown[name].kept)}
    for name, part in parts.items():
        if name not in grown:
            # Parts that had one geometry go on loading in one list, if all their shards are written anyway.
            geometry = part.old.header.geometry
            alike = {n: other for n, other in written_whole.items() if other.old.header.geometry == geometry}
            grown.update(_rewritten(alike, SHARING_COST) or _rewritten({name: part}, math.inf))
    return {name: replace(grown[name], reason_to_rewrite=reasons.get(name)) for name in parts}


def _rewritten(parts: Mapping[str, Growth], most_padding: float) -> dict[str, GrownSet]:
    """These parts in one new geometry, or none of them if that takes too much padding."""
    rows = {name: part.all_shards() for name, part in parts.items()}
    paging = fit_pages([shard for shards in rows.values() for shard in shards])
    if paging.excess > most_padding:
        return {}

    def laid_out(header_size: int) -> dict[str, GrownSet]:
        geometry = Geometry(header_size, paging.page_size)
        return {name: part.laid_out(0, rows[name], geometry) for name, part in parts.items()}

    fullest = max(laid_out(MAX_HEADER_SIZE).values(), key=lambda grown: grown.longest_header)
    if fullest.longest_header > MAX_HEADER_SIZE:
        size = format_size(fullest.longest_header)
        raise OutputError(f"A header of {fullest.written[0].path} would take {size}. Write more shards.")
    return laid_out(header_size_for(fullest.longest_header))
