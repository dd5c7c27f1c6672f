"""Rows as JSONL and as Parquet."""

from __future__ import annotations

import gzip
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import repeat
from typing import IO, Any

import msgspec
import numpy as np

from mrtool._util.display import KIB, MIB
from mrtool._util.threads import prefetched
from mrtool.errors import require
from mrtool.inputs.saved_schema import SavedSchema
from mrtool.model.batch import Batch, Column, values_of
from mrtool.model.json_rows import row_to_json, text_pieces
from mrtool.model.ragged import Ragged, offsets_of
from mrtool.model.schema import Field

_ROW_GROUP_BYTES = 32 * MIB
# This is several times as fast as gzip's default, for a file that is slightly larger.
_GZIP_LEVEL = 3
_LARGE_ROW = 256 * KIB
_LARGEST_WHOLE_BATCH = 16 * MIB


def write_jsonl(file: IO[bytes], batches: Iterable[Batch], *, compress: bool) -> None:
    with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) if compress else nullcontext(file) as lines:
        for batch in batches:
            if batch.nbytes > _LARGEST_WHOLE_BATCH:
                lines.writelines(_without_line_ends(piece.encode()) for piece in _line_pieces(batch))
            else:
                lines.write(
                    json_lines({f.name: json_values(f, batch.columns[f.name]) for f in batch.schema.fields})
                )


def json_lines(columns: dict[str, list[Any]]) -> bytes:
    rows = list(map(dict, map(zip, repeat(columns), zip(*columns.values()))))
    return _without_line_ends(msgspec.json.Encoder().encode_lines(rows))


def _line_pieces(batch: Batch) -> Iterator[str]:
    for row in batch.rows():
        for place, (name, value) in enumerate(row.items()):
            yield f'{"," if place else "{"}"{name}":'
            yield from text_pieces(value)
        yield "}\n"


def _without_line_ends(data: bytes) -> bytes:
    """JSON allows these as they are, but Python's splitlines and some editors take them for line ends."""
    for separator in () if data.isascii() else "\x85\u2028\u2029":
        data = data.replace(separator.encode(), rb"\u%04x" % ord(separator))
    return data


def json_values(field: Field, column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    if isinstance(column, np.ndarray) and np.isfinite(column).all():
        return list(column.tolist())
    return [row_to_json({"": value})[""] for value in values_of(field, column)]


def write_parquet(file: IO[bytes], batches: Iterable[Batch], carried: SavedSchema, row_bytes: float) -> None:
    """The batches have strings as bytes. `row_bytes` is the mean size of a row where the set has its largest ones."""
    pyarrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    fields = carried.schema.fields
    schema = pyarrow.schema([(field.name, _arrow_type(field)) for field in fields], carried.to_arrow())
    arrow_batches = (
        pyarrow.record_batch(
            [_arrow_array(field, batch.columns[field.name]) for field in fields], schema=schema
        )
        for batch in batches
    )
    # The dictionary and the statistics of a large value take up to thirty times its size.
    extras = dict.fromkeys(("use_dictionary", "write_statistics"), row_bytes <= _LARGE_ROW)
    with (
        parquet.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True, **extras) as writer,
        closing(prefetched(_row_groups(arrow_batches), 1)) as groups,
    ):
        for group in groups:
            table = pyarrow.Table.from_batches(group, schema)
            writer.write_table(table, row_group_size=len(table))


def _row_groups(batches: Iterable[Any]) -> Generator[Sequence[Any], None, None]:
    group: list[Any] = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _arrow_type(field: Field) -> Any:
    pyarrow = require("pyarrow", "tables")
    kind = pyarrow.type_for_alias("binary" if field.type == "bytes" else field.type)
    for size in reversed(field.shape or ()):
        kind = pyarrow.list_(kind, size)
    return kind


def _arrow_array(field: Field, column: Column) -> Any:
    pyarrow = require("pyarrow", "tables")
    if isinstance(column, Ragged) and not field.is_array:
        buffers = map(
            pyarrow.py_buffer, (column.offsets.astype(np.int32), np.ascontiguousarray(column.values))
        )
        return pyarrow.Array.from_buffers(_arrow_type(field), len(column), [None, *buffers])
    array = pyarrow.array(
        np.ascontiguousarray(column.values if isinstance(column, Ragged) else column).reshape(-1)
    )
    shape = field.shape or ()
    for depth in reversed(range(len(shape))):
        if isinstance(column, Ragged) and shape[depth] == -1:
            lengths = np.repeat(column.lengths // field.size, int(np.prod(shape[:depth])))
            array = pyarrow.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), array)
        else:
            array = pyarrow.FixedSizeListArray.from_arrays(array, shape[depth])
    return array
