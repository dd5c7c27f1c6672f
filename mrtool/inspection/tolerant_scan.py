"""Reading all that can be read of a shard, and naming the rest."""

from __future__ import annotations

import io
import math
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import KIB
from mrtool.dataset.reading.scan import damaged_blocks, scan_group
from mrtool.errors import FormatError
from mrtool.format import records
from mrtool.format.checksums import BLOCK_SIZE
from mrtool.format.header import Header
from mrtool.format.index import IndexReader, Locations
from mrtool.format.integers import read_words, unpack
from mrtool.format.pages import RowGroup
from mrtool.format.records import LENGTH_BYTES, Records
from mrtool.format.scalars import repeated
from mrtool.inspection.index_check import IndexCheck
from mrtool.model.batch import least_batch_bytes
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field

# Unpacking makes several arrays of four or eight times this size, which should stay in the processor's cache.
_PIECE_BYTES = 512 * KIB
_INDEX_ROWS = 4096
# Singling out broken records takes a few decodings each, so a shard of noise would take hours.
_MOST_HALVINGS = 20_000
_WIDEST = {"int32": "int64", "float32": "float64", "string": "bytes"}


@dataclass(frozen=True)
class Loss:
    """Consecutive rows of one shard that cannot be used. They are counted from 0 within the shard."""

    shard: str
    first_row: int
    rows: int | None
    """The number is None for a whole shard whose header is gone."""
    code: str
    reason: str

    def describe_rows(self) -> str:
        if self.rows is None:
            return "all rows"
        last = self.first_row + self.rows - 1
        return f"row {last:,}" if self.rows == 1 else f"rows {self.first_row:,} to {last:,}"

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


def add_loss(losses: list[Loss], loss: Loss) -> None:
    """Append a loss, or extend the last one if this goes on from it."""
    last = losses[-1] if losses else None
    end = (last.shard, last.code, last.first_row + (last.rows or 0)) if last else None
    if last and loss.rows and end == (loss.shard, loss.code, loss.first_row):
        losses[-1] = replace(last, rows=(last.rows or 0) + loss.rows)
    else:
        losses.append(loss)


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive rows as they are stored, even where that contradicts the schema."""

    shard: str
    locations: Locations
    columns: Mapping[str, Array | Ragged]
    """Scalars are int64 or float64, and packed arrays are integers. All other fields are bytes."""
    blob_sizes: Mapping[str, Array]
    """The bytes that each array or bytes field takes in each row."""

    def __len__(self) -> int:
        return len(self.locations)

    @property
    def first_row(self) -> int:
        return self.locations.first_row

    def where(self, row: int) -> str:
        return f"{self.shard}, row {self.first_row + row:,}"


def walk(path: Path, header: Header) -> Generator[Piece | Loss, None, None]:
    """The rows of a shard in order. After a fault, its index shows where the next whole record starts."""
    with path.open("rb") as file, closing(IndexCheck(path, header)) as index:
        yield from _Walk(file, path.name, header, index.reader)


class _Walk:
    def __init__(self, file: BufferedReader, name: str, header: Header, index: IndexReader | None) -> None:
        self._file, self._name, self._header, self._index = file, name, header, index
        self._halvings, self._least_bytes = 0, least_batch_bytes(len(header.schema.fields))

    def __iter__(self) -> Iterator[Piece | Loss]:
        for group in self._header.row_groups:
            row = group.start_row
            try:
                for locations, some in scan_group(self._file, self._header, group):
                    if self._strays(locations):
                        self._settle_dispute(group)
                    yield from self._decoded(locations, some)
                    row += len(some)
            except FormatError as fault:
                yield from self._rest_of(group, row, fault)

    def _strays(self, locations: Locations) -> bool:
        """Without checksums, only the index shows that a changed length has led the walk astray."""
        if self._header.stamp or not self._index:
            return False
        last = _part(locations, len(locations) - 1, len(locations))
        listed = self._indexed(locations.group, last.first_row, last.first_row + 1)
        return listed is not None and not np.array_equal(listed.to_table(), last.to_table())

    def _settle_dispute(self, group: RowGroup) -> None:
        """Raise the group's fault. If its records fill it exactly, it is the index that is wrong."""
        for _ in scan_group(self._file, self._header, group):
            pass
        self._index = None

    def _decoded(self, locations: Locations, some: Records) -> Iterator[Piece | Loss]:
        pieces = max(1, round(len(some.blobs.values) / max(_PIECE_BYTES, self._least_bytes)))
        step = math.ceil(len(some) / pieces)
        pending = [(start, min(start + step, len(some))) for start in reversed(range(0, len(some), step))]
        while pending:
            start, stop = pending.pop()
            try:
                piece = self._piece(_part(locations, start, stop), some[start:stop])
            except FormatError as fault:
                if stop - start > 1 and self._halvings < _MOST_HALVINGS:
                    self._halvings += 1
                    pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                else:
                    yield Loss(self._name, locations.first_row + start, stop - start, "corrupt", str(fault))
            else:
                yield piece

    def _piece(self, locations: Locations, some: Records) -> Piece:
        schema = self._header.schema
        stored = records.read_stored_scalars(some.raws, schema, schema.raw_fields)
        columns: dict[str, Any] = {
            f.name: records.as_declared(f, stored[f.name]) for f in self._widest_raw_fields
        }
        payloads = records.split_blobs(some.blobs, schema)
        for name, payload in payloads.items():
            columns[name] = unpack(payload) if self._header.packed and schema[name].is_integer else payload
        return Piece(self._name, locations, columns, {name: p.lengths for name, p in payloads.items()})

    def _rest_of(self, group: RowGroup, row: int, fault: FormatError) -> Iterator[Piece | Loss]:
        # Even if no row is lost, the fault is told.
        yield Loss(self._name, row, 0, fault.code, str(fault))
        for locations, some in self._by_index(group, row):
            if locations.first_row > row:
                yield Loss(self._name, row, locations.first_row - row, fault.code, str(fault))
            yield from self._decoded(locations, some)
            row = locations.first_row + len(some)
        if row < group.end_row:
            yield Loss(self._name, row, group.end_row - row, fault.code, str(fault))

    def _by_index(self, group: RowGroup, row: int) -> Iterator[tuple[Locations, Records]]:
        """The runs of rows from `row` on whose records are whole, and lie where the index says."""
        for first in range(row, group.end_row, _INDEX_ROWS):
            locations = self._indexed(group, first, min(first + _INDEX_ROWS, group.end_row))
            if locations is None:
                return
            usable = self._is_intact(group.blob_page, locations.blob_offsets)
            if self._header.schema.raw_fields:
                usable &= self._is_intact(group.raw_page, locations.raw_offsets)
            blocks = (locations.blob_offsets[:-1] + locations.raw_offsets[:-1]) // BLOCK_SIZE
            for start, stop in runs(np.where(usable, blocks + 1, 0)):
                yield from self._read(_part(locations, start, stop))

    def _indexed(self, group: RowGroup, start: int, stop: int) -> Locations | None:
        try:
            table = np.array(self._index.rows(start, stop) if self._index else [], np.int64)
        except (FormatError, ValueError, TypeError, OverflowError):
            return None
        if len(table) != stop - start:
            return None
        raws, blobs = (np.append(table[:, column], table[-1, column + 1]) for column in (2, 6))
        locations = Locations(group, start, blobs, raws)
        is_inside = all(
            low <= offsets.min() and offsets.max() <= high and (np.diff(offsets) >= LENGTH_BYTES).all()
            for offsets, low, high in ((blobs, 0, group.blob_size), (raws, group.raw_start, group.raw_end))
        )
        return locations if is_inside and np.array_equal(table, locations.to_table()) else None

    def _is_intact(self, page_id: int, offsets: Array) -> Array:
        intact: Array = self._header.geometry.page_offset(page_id) + offsets[1:] <= self._size
        for block in self._bad_blocks.get(page_id, ()):
            intact &= (offsets[1:] <= block * BLOCK_SIZE) | (offsets[:-1] >= (block + 1) * BLOCK_SIZE)
        return intact

    def _read(self, locations: Locations) -> Iterator[tuple[Locations, Records]]:
        blobs, is_whole = self._records(locations.group.blob_page, locations.blob_offsets)
        raws = repeated(bytes(LENGTH_BYTES), len(blobs))
        if self._header.schema.raw_fields:
            raws, is_raw_whole = self._records(locations.group.raw_page, locations.raw_offsets)
            is_whole &= is_raw_whole
        for start, stop in runs(is_whole):
            yield _part(locations, start, stop), Records(blobs, raws)[start:stop]

    def _records(self, page_id: int, offsets: Array) -> tuple[Ragged, Array]:
        """The records between these offsets, and whether each starts with its own length."""
        self._file.seek(self._header.geometry.page_offset(page_id) + int(offsets[0]))
        data = np.frombuffer(self._file.read(int(offsets[-1] - offsets[0])), np.uint8)
        found = Ragged(data, offsets - offsets[0])
        return found, read_words(data, found.starts, "<i8") == found.lengths - LENGTH_BYTES

    @cached_property
    def _widest_raw_fields(self) -> list[Field]:
        """Each field gets the widest type of its kind, since a number that is merely too large can still be saved."""
        return [
            Field(field.name, _WIDEST.get(field.type, field.type)) for field in self._header.schema.raw_fields
        ]

    @cached_property
    def _size(self) -> int:
        return self._file.seek(0, io.SEEK_END)

    @cached_property
    def _bad_blocks(self) -> dict[int, list[int]]:
        """The changed blocks of each page. The block in which a short file ends counts as cut, not as changed."""
        header = self._header
        blocks: dict[int, list[int]] = {}
        for page_id, block in damaged_blocks(self._file, header):
            end = min((block + 1) * BLOCK_SIZE, header.pages[page_id].page_size)
            if header.geometry.page_offset(page_id) + end <= self._size:
                blocks.setdefault(page_id, []).append(block)
        return blocks


def runs(keys: Array) -> list[tuple[int, int]]:
    """The start and stop of each run of one key, other than zero or False."""
    bounds = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return [(start, stop) for start, stop in zip(bounds, bounds[1:]) if stop > start and keys[start]]


def _part(locations: Locations, start: int, stop: int) -> Locations:
    blobs, raws = locations.blob_offsets[start : stop + 1], locations.raw_offsets[start : stop + 1]
    return Locations(locations.group, locations.first_row + start, blobs, raws)
