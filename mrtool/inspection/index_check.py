"""Whether an index describes its data file."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mrtool._util.display import brief, counted
from mrtool.errors import FormatError
from mrtool.format.header import Header
from mrtool.format.index import LOCATION_COLUMNS, IndexReader, Locations, index_path, tag_of
from mrtool.format.pages import RowGroup
from mrtool.format.scalars import texts
from mrtool.model.schema import Field

_GROUPS_SAMPLED = 8


class IndexCheck:
    """This compares an index with a header at once, and with rows as they are read. It keeps the first fault."""

    def __init__(self, data_path: Path, header: Header) -> None:
        self._header = header
        self._name = index_path(data_path).name
        self.fault: FormatError | None = None
        self.shard_name: str | None = None
        self.quoted_fields: set[str] = set()
        self.reader: IndexReader | None = None
        """The reader is None once the index is known to be wrong."""
        with self._noting_fault():
            self.reader = IndexReader(index_path(data_path))
            self.shard_name = self.reader.shard_name()
            self._check_tables(self.reader)

    def check_count(self) -> None:
        with self._noting_fault():
            if self.reader and (count := self.reader.count()) != self._header.rows:
                raise self._mismatch(f"lists {counted(count, 'row')}, not {self._header.rows:,}")

    def check_rows(self, locations: Locations, columns: Mapping[str, Any]) -> None:
        """Compare the entries of some rows with where they lie, and with the values of their index fields."""
        if self.reader is None:
            return
        first, fields = locations.first_row, [self._header.schema[n] for n in self._header.index_fields]
        with self._noting_fault():
            if all(field.is_integer for field in fields):
                values = {field.name: columns[field.name] for field in fields}
                if self.reader.seems_to_list(locations, values):
                    return
            entries = self.reader.rows(first, first + len(locations), fields)
            if len(entries) != len(locations):
                raise self._mismatch(f"lacks or repeats entries from row {first:,} on")
            listed = list(map(list, zip(*entries)))
            for theirs, ours in zip(listed, locations.to_table().T.tolist()):
                if theirs != ours:
                    row = first + next(n for n, (a, b) in enumerate(zip(theirs, ours)) if a != b)
                    raise self._mismatch(f"points to the wrong bytes for row {row:,}")
            for field, theirs in zip(fields, listed[len(LOCATION_COLUMNS) :]):
                own = columns[field.name]
                self._check_values(field, first, theirs, own.tolist() if field.is_number else texts(own))

    def close(self) -> None:
        if self.reader:
            self.reader.close()
            self.reader = None

    def _check_tables(self, reader: IndexReader) -> None:
        """Check what the header alone can tell: the tag, and the ends of some row groups."""
        header, groups = self._header, self._header.row_groups
        if header.stamp and header.is_intact and reader.tag() not in (None, tag_of(header.stamp)):
            raise self._mismatch("was made for other data")
        if reader.rows(header.rows, header.rows + 1):
            raise self._mismatch(f"lists more than its {counted(header.rows, 'row')}")
        for group in (*groups[: -1 : len(groups) // _GROUPS_SAMPLED + 1], *groups[-1:]):
            if not _ends_agree(reader, group):
                rows = f"{group.start_row:,} to {group.end_row - 1:,}"
                raise self._mismatch(f"points to the wrong bytes for rows {rows}")

    def _check_values(self, field: Field, first: int, listed: Sequence[Any], stored: Sequence[Any]) -> None:
        if listed != stored:
            for row, (theirs, ours) in enumerate(zip(listed, stored), first):
                if not self._header.stamp and _is_quoted(theirs, ours):
                    self.quoted_fields.add(field.name)
                elif theirs != ours and not self._is_excused(field, theirs, ours):
                    raise self._mismatch(
                        f"has {brief(theirs)} as {field.name} of row {row:,}, which is {brief(ours)}"
                    )

    def _is_excused(self, field: Field, listed: Any, stored: Any) -> bool:
        """MindSpore fills its index from JSON text, which rounds floats and may escape strings."""
        if self._header.stamp or field.is_integer:
            return False
        if field.type == "string":
            return not (stored.isascii() and stored.isprintable()) or "\\" in stored or '"' in stored
        return isinstance(listed, (int, float)) and math.isclose(listed, stored, rel_tol=1e-5, abs_tol=1e-6)

    def _mismatch(self, clause: str) -> FormatError:
        return FormatError(f"its index {self._name} {clause}", "index-mismatch")

    @contextmanager
    def _noting_fault(self) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            self.fault = error
            self.close()


def _is_quoted(listed: Any, stored: Any) -> bool:
    return isinstance(stored, str) and listed == json.dumps(stored, ensure_ascii=False)


def _ends_agree(reader: IndexReader, group: RowGroup) -> bool:
    first, last = (reader.rows(row, row + 1) for row in (group.start_row, group.end_row - 1))
    if len(first) != 1 or len(last) != 1:
        return False
    _, raw_page, raw_start, _, _, blob_page, blob_start, _ = first[0]
    _, _, _, raw_end, _, _, _, blob_end = last[0]
    listed = (raw_page, raw_start, raw_end, blob_page, blob_start, blob_end)
    return listed == (group.raw_page, group.raw_start, group.raw_end, group.blob_page, 0, group.blob_size)
