"""What MindDataset needs of a set's place and of the machine that reads it."""

from __future__ import annotations

from pathlib import Path

from mrtool.errors import UsageError
from mrtool.format.index import INDEX_SUFFIX, MAX_INDEX_PATH, real_length

MAX_SHARD_PATH = MAX_INDEX_PATH - len(INDEX_SUFFIX)

# The job runs on another machine, so these are Linux's and MindSpore's defaults, and not what holds here.
_USUAL_FILE_LIMIT = 1024
_DEFAULT_WORKERS = 8
_FILES_OF_THE_JOB = 32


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
