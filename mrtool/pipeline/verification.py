"""Reading a published set back, to compare it with the values that were given."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np

from mrtool._util.progress import progress_bar
from mrtool.dataset.discovery import read_shard_file
from mrtool.dataset.reading.mindspore_check import compare_with_mindspore
from mrtool.dataset.reading.scan import scan
from mrtool.dataset.writing.layout import ShardLayout
from mrtool.dataset.writing.spool import byte_count, cut
from mrtool.errors import FormatError, OutputError
from mrtool.format import records
from mrtool.format.index import IndexReader, index_path
from mrtool.model.chunks import Engine


def verify(
    sets: Sequence[Sequence[ShardLayout]], engine: Engine, *, with_mindspore: bool, progress: bool
) -> None:
    """Raise unless every row and its index entry read back as they were given."""
    shards = [shard for part in sets for shard in part]
    with progress_bar(
        "Verifying", sum(byte_count(shard.spans) for shard in shards), show=progress
    ) as advance:
        for shard, problem in zip(shards, engine.run(partial(_difference, shard) for shard in shards)):
            if problem:
                raise _failed(shard, problem)
            advance(byte_count(shard.spans))
    for part in sets if with_mindspore else ():
        if problem := compare_with_mindspore(part[0].path).problem:
            raise _failed(part[0], problem)


def _difference(shard: ShardLayout) -> str | None:
    found = read_shard_file(shard.path)
    header = found.header if found else None
    if header is None or not header.is_intact or header.pages != shard.header.pages:
        return "its header is not the one that was written"
    spans = list(shard.spans)
    try:
        with shard.path.open("rb") as file, closing(IndexReader(index_path(shard.path))) as index:
            for locations, stored in scan(file, header):
                first, rows = locations.first_row, len(locations)
                given, spans = cut(spans, [rows, header.rows - first - rows])
                digests = np.concatenate([span.read_digests() for span in given])
                wrong = np.flatnonzero(
                    records.decode(stored, header.schema, packed=header.packed).digests() != digests
                )
                if len(wrong):
                    return f"row {first + wrong[0]:,} differs from what was given"
                if not np.array_equal(index.rows(first, first + rows), locations.to_table()):
                    return f"its index is wrong from row {first:,} on"
    except FormatError as error:
        return str(error)
    return None


def _failed(shard: ShardLayout, problem: str) -> OutputError:
    return OutputError(
        f"{shard.path} did not read back as it was given: {problem}. The output was withdrawn."
    )
