"""What MindDataset needs of a set's place and of the machine that reads it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mrtool._util.display import MIB, format_size
from mrtool.errors import UsageError
from mrtool.format.header import Header
from mrtool.format.index import INDEX_SUFFIX, MAX_INDEX_PATH, real_length
from mrtool.format.pages import RAW_PAGE
from mrtool.model.schema import Schema

MAX_SHARD_PATH = MAX_INDEX_PATH - len(INDEX_SUFFIX)

# The job runs on another machine, so these are Linux's and MindSpore's defaults, and not what holds here.
_USUAL_FILE_LIMIT = 1024
_DEFAULT_WORKERS = 8
_FILES_OF_THE_JOB = 32

# MindDataset chooses how to load a set by its rows. Above these it keeps only their numbers, and then not even those.
MOST_ROWS_IN_MEMORY = 5_000_000
_MOST_ROWS_SHUFFLED = 100_000_000
_MEMORY_OF_ANY_SET = 6 * MIB
_MEMORY_WORTH_SAVING = 256 * MIB


def minddataset_bytes(schema: Schema, rows: int, raw_bytes: float) -> int:
    """The memory in which MindDataset shuffles a set on each rank. `raw_bytes` is the size of all raw records.

    The figures are fitted to `cost` in benchmarks/stock.py, between those of a lone process and of one rank of eight.
    """
    if rows > MOST_ROWS_IN_MEMORY:
        return _MEMORY_OF_ANY_SET + (51 * rows if rows <= _MOST_ROWS_SHUFFLED else 0)
    scalars = max(len(schema.raw_fields), 1)
    strings = sum(field.type == "string" for field in schema.raw_fields)
    row = max(600 + 127 * scalars, 310 + 187 * scalars) + 65 * strings
    return round(_MEMORY_OF_ANY_SET + rows * row + raw_bytes)


def minddataset_bytes_of(schema: Schema, headers: Sequence[Header]) -> int:
    raw_bytes = sum(
        page.page_size for header in headers for page in header.pages if page.page_type == RAW_PAGE
    )
    return minddataset_bytes(schema, sum(header.rows for header in headers), raw_bytes)


def is_worth_saving(memory: int) -> bool:
    return memory > _MEMORY_WORTH_SAVING


def memory_line(memory: int) -> str:
    """What a set needs, and the arguments that help if that is much."""
    needs = f"MindDataset needs about {format_size(memory)} of memory on each rank"
    if not is_worth_saving(memory):
        return f"{needs}."
    return f"{needs}; next to none, but more time, with shuffle=mindspore.dataset.Shuffle.PARTIAL."


def check_path_length(shard: Path) -> None:
    """Refuse the path of a data file whose index SQLite, and so MindDataset, could not open."""
    if (length := real_length(shard)) > MAX_SHARD_PATH:
        raise UsageError(
            f"The full path of {shard} takes {length:,} bytes, with its links resolved, but MindSpore opens "
            f"none over {MAX_SHARD_PATH}. Use a folder with a shorter path, or a shorter name."
        )


def open_files_warning(name: str, shards: int) -> str | None:
    """A warning if MindDataset, which opens each shard once and again for each worker, would run out of files."""
    room = _USUAL_FILE_LIMIT - _FILES_OF_THE_JOB
    needed = shards * (_DEFAULT_WORKERS + 1)
    if needed <= room:
        return None
    limit = 1 << (needed + _USUAL_FILE_LIMIT).bit_length()
    workers = room // shards - 1
    fewer = f", give MindDataset num_parallel_workers={workers}" if workers > 0 else ""
    return (
        f"With its default of {_DEFAULT_WORKERS} workers, MindDataset keeps {needed:,} files open for the "
        f"{shards:,} shards of {name}, and many machines allow a whole job {_USUAL_FILE_LIMIT:,}. "
        f"Run `ulimit -n {limit}` before training{fewer}, or write the set with "
        f"--shards {room // (_DEFAULT_WORKERS + 1)} or fewer."
    )
