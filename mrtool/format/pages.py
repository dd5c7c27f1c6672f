"""A shard's page list, and the row groups that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mrtool._util.display import brief
from mrtool.errors import FormatError
from mrtool.format.records import LENGTH_BYTES

BLOB_PAGE = "BLOB_DATA"
RAW_PAGE = "RAW_DATA"

T = TypeVar("T")


@dataclass(frozen=True)
class Page:
    """An entry of the page list, under the format's own names. `page_size` is the bytes used."""

    page_id: int
    page_type: str
    page_type_id: int
    page_size: int
    start_row_id: int
    end_row_id: int
    row_group_ids: tuple[tuple[int, int], ...]
    """The id and offset of each row group in the page."""

    def to_json(self, shard_id: int) -> dict[str, Any]:
        groups = [{"id": group_id, "offset": offset} for group_id, offset in self.row_group_ids]
        return {**vars(self), "row_group_ids": groups, "shard_id": shard_id}

    @classmethod
    def from_json(cls, entry: object) -> Page:
        return cls(
            page_id=member(entry, "page_id", int),
            page_type=member(entry, "page_type", str),
            page_type_id=member(entry, "page_type_id", int),
            page_size=member(entry, "page_size", int),
            start_row_id=member(entry, "start_row_id", int),
            end_row_id=member(entry, "end_row_id", int),
            row_group_ids=tuple(
                (member(group, "id", int), member(group, "offset", int))
                for group in member(entry, "row_group_ids", list, default=[])
            ),
        )


@dataclass(frozen=True)
class RowGroup:
    """The rows of one blob page, and where their raw records lie."""

    group_id: int
    start_row: int
    end_row: int
    blob_page: int
    blob_size: int
    raw_page: int
    raw_start: int
    raw_end: int

    @property
    def rows(self) -> int:
        return self.end_row - self.start_row


def member(parent: object, key: str, kind: type[T], default: T | None = None) -> T:
    """A value of a header's JSON object, checked for its type. `default` stands in for null or absence."""
    if not isinstance(parent, dict):
        raise FormatError(f"its header has {brief(parent)} where an object with {key} belongs")
    value = parent.get(key)
    if value is None and default is not None:
        return default
    if type(value) is not kind or (isinstance(value, int) and not 0 <= value < 2**63):
        raise FormatError(f"its header has {brief(value)} as {key}")
    return value


def row_groups(pages: Sequence[Page], page_size: int) -> tuple[RowGroup, ...]:
    """The row groups in row order, checked to fit their pages and to leave no row out."""
    for place, page in enumerate(pages):
        if page.page_id != place or page.page_type not in (BLOB_PAGE, RAW_PAGE) or page.page_size > page_size:
            raise FormatError(f"entry {place} of its page list has a wrong id, type or size")
    raw_extents = _raw_extents(pages)
    groups: list[RowGroup] = []
    for page in sorted((p for p in pages if p.page_type == BLOB_PAGE), key=lambda p: p.page_type_id):
        if page.page_size == 0 and page.start_row_id == page.end_row_id:
            continue
        if page.page_type_id not in raw_extents:
            raise FormatError(f"no raw page holds row group {page.page_type_id}")
        group = RowGroup(
            page.page_type_id,
            page.start_row_id,
            page.end_row_id,
            page.page_id,
            page.page_size,
            *raw_extents.pop(page.page_type_id),
        )
        room = min(group.blob_size, group.raw_end - group.raw_start) // LENGTH_BYTES
        if group.start_row != (groups[-1].end_row if groups else 0) or not 0 < group.rows <= room:
            raise FormatError(f"page {page.page_id} claims rows that it cannot hold")
        groups.append(group)
    if lost := [group_id for group_id, (_, start, end) in raw_extents.items() if end > start]:
        raise FormatError(f"no blob page holds row group {lost[0]}")
    return tuple(groups)


def _raw_extents(pages: Sequence[Page]) -> dict[int, tuple[int, int, int]]:
    """The page, start and end of each row group's raw records."""
    extents = {}
    for page in pages:
        if page.page_type == RAW_PAGE:
            end = page.page_size
            for group_id, start in sorted(page.row_group_ids, key=lambda group: group[1], reverse=True):
                if start > end:
                    raise FormatError(f"row group {group_id} starts past the end of page {page.page_id}")
                extents[group_id] = (page.page_id, start, end)
                end = start
    return extents
