"""Where new rows go: into the last shard, into new shards, or else into a set that is written anew."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from mrtool._util.display import format_size
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.appending.receipts import receipts_in, with_receipts
from mrtool.dataset.writing.layout import (
    DEFAULT_SHARD_SIZE,
    SHARING_COST,
    Sharding,
    ShardLayout,
    divide,
    with_pages,
)
from mrtool.dataset.writing.page_plan import fit_pages, fixed_pages
from mrtool.dataset.writing.spool import Span, byte_count, row_count
from mrtool.errors import OutputError
from mrtool.format.geometry import MAX_HEADER_SIZE, MAX_SHARDS, Geometry, header_size_for, page_size_for
from mrtool.format.header import Header, Stamp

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


class Growth:
    """The ways in which one set can take some rows. `spool` gives the rows of an old shard, by its place."""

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
        self._sharding, self._spool, self._last = sharding, cache(spool), len(old.paths) - 1
        joined_size = old.record_bytes[-1] + byte_count(rows)
        self.joins_last = not sharding.count and joined_size <= (sharding.size or DEFAULT_SHARD_SIZE)
        """Whether the new rows are to go into the last shard."""

    def in_old_geometry(self) -> GrownSet | None:
        """The set with at most its last shard written again, if its pages and headers have room for that."""
        if self._largest_record() > self.old.header.geometry.page_size:
            return None
        most_pages = max(_MOST_PAGES, *(2 * len(header.pages) for header in self.old.headers))
        for kept, shards in self._ways():
            grown = self.laid_out(kept, shards, self.old.header.geometry)
            if _has_room(grown) and all(len(shard.header.pages) <= most_pages for shard in grown.written):
                return grown
        return None

    def outgrows_fitted_pages(self) -> bool:
        """Whether the only shard is written again, and its pages were fitted to the old rows but suit no more."""
        header = self.old.header
        fullest = max((page.page_size for page in header.pages), default=0)
        is_fitted = header.stamp and header.geometry.page_size == page_size_for(fullest)
        if self._last or not (self.joins_last and is_fitted) or self._sharding.geometry:
            return False
        if self._largest_record() > header.geometry.page_size:
            return True
        grown = self.laid_out(0, self.all_shards(), header.geometry)
        return not _has_room(grown) or bool(fixed_pages(self.all_shards(), header.geometry.page_size).excess)

    def all_shards(self) -> Shards:
        """The rows of every shard, where each old row stays in the shard that it was in."""
        room = MAX_SHARDS - len(self.old.paths)
        if self.joins_last or not room:
            return [*map(self._spool, range(self._last)), self._joined()]
        added = divide(self._rows, self._sharding)
        added = added if len(added) <= room else divide(self._rows, Sharding(room))
        return [*map(self._spool, range(self._last + 1)), *added]

    def laid_out(self, kept: int, shards: Shards, geometry: Geometry) -> GrownSet:
        """The first `kept` shards as they are, and then `shards`."""
        old, paths = self.old, self.old.grown_paths(kept + len(shards))
        # Checksums for the kept shards of another writer would take a pass over them, and a set has all or none.
        is_stamped = old.header.stamp or not (kept or old.is_one_of_unlinked)
        stamp = replace(old.header.stamp or Stamp.blank({}), metadata=self._metadata) if is_stamped else None

        def listed_anew(header: Header, place: int) -> Header:
            other = {key: value for key, value in header.other.items() if key != _SAVED_BYTES}
            return replace(header, shard_addresses=tuple(p.name for p in paths), shard_id=place, other=other)

        headers = [
            replace(h, stamp=h.stamp and replace(h.stamp, metadata=self._metadata))
            for h in old.headers[:kept]
        ]
        blank = with_receipts(replace(old.header, geometry=geometry, stamp=stamp), ())
        headers += [with_pages(blank, 0, pages) for pages in fixed_pages(shards, geometry.page_size).pages]
        headers[-1] = with_receipts(headers[-1], [*receipts_in(old.headers[kept:]), self._receipt])
        spans: Shards = [[]] * kept + shards
        layouts = [
            ShardLayout(path, listed_anew(header, n), tuple(rows))
            for n, (path, header, rows) in enumerate(zip(paths, headers, spans))
        ]
        return GrownSet(layouts[:kept], layouts[kept:])

    def reason_to_rewrite(self) -> str:
        largest, page_size = self._largest_record(), self.old.header.geometry.page_size
        if largest > page_size:
            return f"A new row takes {format_size(largest)}, more than its pages of {format_size(page_size)}"
        return "Its pages and headers had no room for the new rows"

    def _ways(self) -> Iterator[tuple[int, Shards]]:
        """How many shards are kept, and the rows of the others, from the best way to the worst."""
        if self.joins_last:
            yield self._last, [self._joined()]
        kept, shards = self._last + 1, divide(self._rows, self._sharding)
        # Where the new rows outweigh the old, a rewrite costs little and spares the set many small shards.
        may_add_more = self._last and sum(self.old.record_bytes) > byte_count(self._rows)
        while kept + len(shards) <= MAX_SHARDS:
            yield kept, shards
            if not may_add_more or len(shards) == row_count(self._rows):
                break
            shards = divide(self._rows, Sharding(2 * len(shards)))
        if not self.joins_last:
            yield self._last, [self._joined()]

    def _joined(self) -> list[Span]:
        return [*self._spool(self._last), *self._rows]

    def _largest_record(self) -> int:
        """The size of the largest new record. A segment's own figure may be that of a row in another part."""
        return max(int(np.diff(offsets).max()) for span in self._rows for offsets in span.offsets())


def grow(parts: Mapping[str, Growth], is_shared: Callable[[OldSet], bool]) -> dict[str, GrownSet]:
    """Lay out each part. `is_shared` tells whether a set has its geometry in common with one that is left alone."""
    grown: dict[str, GrownSet] = {}
    reasons: dict[str, str] = {}
    for name, part in parts.items():
        if part.outgrows_fitted_pages() and not is_shared(part.old):
            continue
        if found := part.in_old_geometry():
            grown[name] = found
        else:
            reasons[name] = part.reason_to_rewrite()
    for group in _groups_to_refit(parts, grown):
        grown.update(zip(group, _in_new_geometry([parts[name] for name in group])))
    return {name: replace(grown[name], reason_to_rewrite=reasons.get(name)) for name in parts}


def _groups_to_refit(parts: Mapping[str, Growth], grown: Mapping[str, GrownSet]) -> list[list[str]]:
    """Parts that had one geometry go on loading in one list, if all their shards are written anyway."""
    alike: dict[Geometry, list[str]] = defaultdict(list)
    for name, part in parts.items():
        if not (name in grown and grown[name].kept):
            alike[part.old.header.geometry].append(name)
    groups = []
    for names in alike.values():
        if needy := [name for name in names if name not in grown]:
            paging = fit_pages([shard for name in names for shard in parts[name].all_shards()])
            groups += [names] if paging.excess <= SHARING_COST else [[name] for name in needy]
    return groups


def _in_new_geometry(parts: Sequence[Growth]) -> list[GrownSet]:
    rows = [part.all_shards() for part in parts]
    page_size = fit_pages([shard for shards in rows for shard in shards]).page_size

    def laid_out(header_size: int) -> list[GrownSet]:
        return [
            part.laid_out(0, shards, Geometry(header_size, page_size)) for part, shards in zip(parts, rows)
        ]

    longest = max(len(s.header.to_bytes()) for grown in laid_out(MAX_HEADER_SIZE) for s in grown.written)
    if longest > MAX_HEADER_SIZE:
        raise OutputError(
            f"A header of {parts[0].old.path} would take {format_size(longest)}. Write more shards."
        )
    return laid_out(header_size_for(longest))


def _has_room(grown: GrownSet) -> bool:
    headers = (shard.header for shard in grown.shards)
    return all(len(header.to_bytes()) <= header.geometry.header_size for header in headers)
