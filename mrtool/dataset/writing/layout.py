"""From spooled rows to the shards of a set: how many, which rows in each, and their headers."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import GIB, MIB, format_size, parse_size
from mrtool._util.files import PathLike
from mrtool._util.shell import command
from mrtool.dataset.discovery import find_set
from mrtool.dataset.meanings import differences, metadata_with_shift, shared_schema
from mrtool.dataset.names import Naming
from mrtool.dataset.writing.drafts import Forecast, Totals, forecast
from mrtool.dataset.writing.page_plan import PagePlan, fit_pages, fixed_pages, foreseen_pages
from mrtool.dataset.writing.spool import Span, byte_count, cut, row_count, totals_of
from mrtool.errors import OutputError, UsageError
from mrtool.format import checksums
from mrtool.format.geometry import MAX_PAGE_SIZE, MAX_SHARDS, STOCK, Geometry, header_size_for
from mrtool.format.header import VERSION, Header, Stamp, schema_entry
from mrtool.format.pages import Page
from mrtool.format.records import Records
from mrtool.model.metadata import CLASS_NAMES, Metadata
from mrtool.model.schema import MAX_INDEX_FIELDS, Schema, check_index_size, fitting_index

DEFAULT_SHARD_SIZE = 2 * GIB
SHARING_COST = 4 * MIB
"""The most padding that the parts of one conversion take on in order to load in one list."""
_ONE_PAGE_SHARD_SIZE = 240 * MIB
# A last shard of a quarter of the size has enough pages for the unused end of one to stay within the bound.
_SHARD_TO_LAST_SHARD = 4


_Plan = tuple[list[list[list[Span]]], PagePlan]
"""The rows of each shard of each part, and their pages."""


@dataclass(frozen=True)
class Sharding:
    """The user's choices for the shards of a set."""

    count: int | None = None
    size: int | None = None
    geometry: Geometry | None = None
    """None fits it to the data."""
    like: Header | None = None
    like_path: Path | None = None
    preferred: Geometry | None = None
    """A smaller geometry, which takes the place of `geometry` if all rows and headers fit in it."""
    allows_empty: bool = False
    """Whether there are `count` shards even if there are fewer rows, or none."""
    remedy: str = "leave out --like and --geometry"
    """What to do about a row that is too large for the pages of `geometry`."""

    @classmethod
    def chosen(
        cls, shards: int | None, shard_size: int | str | None, geometry: str, like: PathLike | None
    ) -> Sharding:
        if shards is not None and shard_size is not None:
            raise UsageError("Give either a number of shards or a shard size, not both.")
        if shards is not None and not (isinstance(shards, (int, np.integer)) and 1 <= shards <= MAX_SHARDS):
            raise UsageError(f"A set has 1 to {MAX_SHARDS:,} shards, not {shards!r}.")
        if geometry not in ("fit", "stock"):
            raise UsageError(f"The geometry is fit or stock, not {geometry!r}.")
        shards = None if shards is None else int(shards)
        size = None if shard_size is None else parse_size(shard_size)
        if like is None:
            return cls(shards, size, STOCK if geometry == "stock" else None)
        if geometry == "stock":
            raise UsageError("Give either --like or --geometry stock, not both.")
        shard = find_set(like).shards[0]
        header = shard.checked_header()
        if header.version != VERSION:
            raise UsageError(
                f"{like} has format {header.version}, which MindSpore cannot read together with new files. "
                "Rewrite it first with mrtool convert mindrecord."
            )
        if len(header.index_fields) > MAX_INDEX_FIELDS:
            raise UsageError(
                f"{like} has {len(header.index_fields):,} index fields, but MindSpore's index holds at most "
                f"{MAX_INDEX_FIELDS}. Rewrite it first with mrtool convert mindrecord."
            )
        return cls(shards, size, header.geometry, header, shard.path)

    def settle(self, schema: Schema) -> Schema:
        """The schema that rows are cast to, with its index fields chosen. The header takes that of `like`."""
        if not (self.like and self.like_path):
            check_index_size(schema.index_fields or ())
            names = schema.with_default_index(every_raw_field=self.geometry == STOCK).index_fields or ()
            if len(names) > MAX_INDEX_FIELDS:
                names = fitting_index(schema.with_default_index().index_fields or ())
            return replace(schema, index_fields=names)
        return shared_schema(self.like_path, self.like, schema, "leave out --like")

    def check_meanings(self, metadata: Metadata) -> None:
        """Refuse rows that no trainer may read together with those of `like`."""
        if not (self.like and self.like_path):
            return
        theirs = metadata_with_shift(self.like_path, self.like)
        found = differences({str(self.like_path): theirs.meanings(), "the new set": metadata.meanings()})
        if all(ours == other for ours, other in zip(metadata.classes or (), theirs.classes or ())):
            found.pop(CLASS_NAMES, None)
        if found:
            raise UsageError(
                f"{next(iter(found.values()))} Make both with the same ones, or leave out --like."
            )

    def foresee(self, totals: Totals, *, is_part: bool = False) -> Forecast | None:
        """How a set with these totals is laid out, if they are enough to tell."""
        size = self.size or DEFAULT_SHARD_SIZE
        is_one_shard = totals.nbytes <= size
        # A count of shards divides the rows only once all are known.
        if self.count and (self.count > 1 or not is_one_shard):
            return None
        # Small parts take each other's geometry.
        if is_part and is_one_shard:
            return None
        return forecast(totals, size, self.preferred or self.geometry)

    @property
    def largest_record(self) -> int:
        return self.geometry.page_size if self.geometry else MAX_PAGE_SIZE

    def oversized_rows(self, records: Records) -> dict[int, str]:
        """The rows that fit in no page, each with a clause that says so."""
        if records.nbytes <= self.largest_record:
            return {}
        sizes = np.maximum(records.blobs.lengths, records.raws.lengths)
        limit = f"the chosen geometry's pages; {self.remedy}" if self.geometry else "any page"
        return {
            row: f"the row takes {format_size(sizes[row])}, more than the {format_size(self.largest_record)} of {limit}"
            for row in np.flatnonzero(sizes > self.largest_record).tolist()
        }


@dataclass(frozen=True)
class ShardLayout:
    """All that is needed to write one shard. Its header lacks only the checksums."""

    path: Path
    header: Header
    spans: tuple[Span, ...]


def lay_out(
    parts: Sequence[tuple[Naming, Sequence[Span]]],
    schema: Schema,
    sharding: Sharding,
    metadata: Mapping[str, Any],
) -> list[list[ShardLayout]]:
    """The shards of each part. Parts share one geometry, unless that costs more than `SHARING_COST`."""
    if preferred := sharding.preferred:
        sharding = replace(sharding, preferred=None)
        if all(span.segment.largest_record <= preferred.page_size for _, spans in parts for span in spans):
            with suppress(OutputError):
                return lay_out(parts, schema, replace(sharding, geometry=preferred), metadata)
    rows = [spans for _, spans in parts]
    divided, paging = _foreseen_plan(rows, sharding) or _fitted_plan(rows, sharding)
    if paging.excess and not sharding.geometry:
        if len(parts) == 1:
            divided[0], paging = _more_shards(parts[0][1], sharding, divided[0], paging)
        elif paging.excess > SHARING_COST:
            return [lay_out([part], schema, sharding, metadata)[0] for part in parts]

    # The metadata goes through JSON, so that the checksum is taken of what a reader will parse.
    stamp = Stamp.blank(json.loads(json.dumps(metadata, allow_nan=False)))
    entry = sharding.like.schema_entry if sharding.like else schema_entry(schema)
    blank = Header(Geometry(STOCK.header_size, paging.page_size), entry, schema.index_fields or (), (), (), 0)
    pages = iter(paging.pages)
    sets = []
    for (naming, _), part in zip(parts, divided):
        header = replace(blank, shard_addresses=tuple(naming.names(len(part))), stamp=stamp)
        shards = []
        for place, path in enumerate(naming.paths(len(part))):
            shards.append(ShardLayout(path, with_pages(header, place, next(pages)), tuple(part[place])))
        sets.append(shards)

    geometry = _geometry(max(len(s.header.to_bytes()) for part in sets for s in part), paging, sharding)
    return [[replace(s, header=replace(s.header, geometry=geometry)) for s in part] for part in sets]


def _foreseen_plan(parts: Sequence[Sequence[Span]], sharding: Sharding) -> _Plan | None:
    """The plan that drafts follow, unless it has no room for some row or wastes too much."""
    foreseen = sharding.foresee(max(map(totals_of, parts), key=lambda t: t.nbytes), is_part=len(parts) > 1)
    if not foreseen:
        return None
    largest = max(span.segment.largest_record for spans in parts for span in spans)
    if largest > min(foreseen.geometry.page_size, foreseen.shard_size // _SHARD_TO_LAST_SHARD):
        return None
    divided = [cut(spans, np.diff(_full_cuts(spans, foreseen.shard_size)).tolist()) for spans in parts]
    shards = [spans for part in divided for spans in part]
    paging = foreseen_pages(shards, foreseen.geometry)
    # Parts that waste too much together are laid out again one by one.
    is_wasteful = paging.excess and not sharding.geometry and len(parts) == 1
    return None if is_wasteful or max(map(len, divided)) > MAX_SHARDS else (divided, paging)


def _fitted_plan(parts: Sequence[Sequence[Span]], sharding: Sharding) -> _Plan:
    divided = [divide(spans, sharding) for spans in parts]
    shards = [spans for part in divided for spans in part]
    geometry = sharding.geometry
    return divided, fixed_pages(shards, geometry.page_size) if geometry else fit_pages(shards)


def with_pages(header: Header, shard_id: int, pages: tuple[Page, ...]) -> Header:
    """The header of one shard, with room for the digests of these pages."""
    digests = tuple(checksums.NO_DIGEST * checksums.block_count(page.page_size) for page in pages)
    return replace(
        header,
        shard_id=shard_id,
        pages=pages,
        stamp=header.stamp and replace(header.stamp, page_digests=digests),
    )


def _geometry(longest_header: int, paging: PagePlan, sharding: Sharding) -> Geometry:
    header_size = max(header_size_for(longest_header), paging.least_header_size)
    geometry = sharding.geometry or Geometry(header_size, paging.page_size)
    if longest_header > geometry.header_size:
        advice = _roomier_model(sharding.like_path) if sharding.like_path else "Write more shards."
        raise OutputError(
            f"A header would take {format_size(longest_header)}, but has room for "
            f"{format_size(geometry.header_size)}. {advice}"
        )
    return geometry


def _roomier_model(path: Path) -> str:
    """More shards are no sure remedy, since each header lists all of them and all class names."""
    copy = "roomy/model.mindrecord"
    rewrite = command("mrtool", "convert", "mindrecord", str(path), "-o", copy, "--geometry", "stock")
    return (
        f"That room is set by {path}. Use a copy of that set with a larger header in its place, and give "
        f"--like {copy}. To make the copy, run: {rewrite}"
    )


def _more_shards(
    spans: Sequence[Span], sharding: Sharding, shards: list[list[Span]], paging: PagePlan
) -> tuple[list[list[Span]], PagePlan]:
    """Rows with large raw records fill two kinds of page evenly only in shards of one row group."""
    if sharding.count or sharding.size or byte_count(spans) > _ONE_PAGE_SHARD_SIZE * MAX_SHARDS:
        return shards, paging
    smaller = divide(spans, Sharding(size=_ONE_PAGE_SHARD_SIZE))
    other = fit_pages(smaller)
    return (smaller, other) if other.excess < paging.excess else (shards, paging)


def divide(spans: Sequence[Span], sharding: Sharding) -> list[list[Span]]:
    """The rows of each shard."""
    rows, size = row_count(spans), byte_count(spans)
    if sharding.count:
        count = sharding.count if sharding.allows_empty else min(sharding.count, rows)
        return cut(spans, (rows // count + (place < rows % count) for place in range(count)))
    count = min(-(-size // (sharding.size or DEFAULT_SHARD_SIZE)), rows, MAX_SHARDS)
    return cut(spans, np.diff(_even_cuts(spans, count)).tolist())


def _full_cuts(spans: Sequence[Span], size: int) -> list[int]:
    """The first row of each shard and then the row count, where all shards but the last two are full."""
    cuts, first_row, first_byte, shard_start = [0], 0, 0, 0
    total = byte_count(spans)
    latest_start = total - size // _SHARD_TO_LAST_SHARD
    for span in spans:
        while shard_start + size < total:
            goal = min(shard_start + size, latest_start) - first_byte
            if goal >= span.nbytes:
                break
            offsets = np.add(*span.offsets())
            row = int(offsets.searchsorted(goal, side="right")) - 1
            cuts.append(first_row + row)
            shard_start = first_byte + int(offsets[row])
        first_row, first_byte = first_row + span.rows, first_byte + span.nbytes
    return [*cuts, first_row]


def _even_cuts(spans: Sequence[Span], count: int) -> list[int]:
    """The first row of each of `count` shards of about equal bytes, none empty, and then the row count."""
    rows, size = row_count(spans), byte_count(spans)
    cuts, first_row, first_byte = [0], 0, 0
    for span in spans:
        while len(cuts) < count and (goal := size * len(cuts) // count - first_byte) <= span.nbytes:
            blobs, raws = span.offsets()
            nearest = first_row + int(np.abs(blobs + raws - goal).argmin())
            latest = rows - (count - len(cuts))
            cuts.append(min(max(nearest, cuts[-1] + 1), latest))
        first_row, first_byte = first_row + span.rows, first_byte + span.nbytes
    return [*cuts, rows]
