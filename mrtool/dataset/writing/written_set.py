"""What a finished set looks like to the one who made it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrtool._util.display import KIB, counted, format_size
from mrtool.dataset.discovery import read_shard_file
from mrtool.dataset.mindspore_limits import minddataset_bytes_of, open_files_warning
from mrtool.dataset.names import family
from mrtool.dataset.writing.layout import SHARING_COST, Sharding, ShardLayout
from mrtool.dataset.writing.spool import byte_count
from mrtool.format.geometry import MAX_SHARDS
from mrtool.format.header import Header
from mrtool.format.index import INDEX_SUFFIX, index_path

# Reading every header of a crowded folder would hold up a conversion.
_NEIGHBOURS_READ = 100


@dataclass(frozen=True)
class WrittenSet:
    """A set that was written."""

    paths: tuple[Path, ...]
    """The data files, in order. MindDataset opens the whole set when it is given the first as a string."""
    rows: int
    bytes_on_disk: int
    """Data files and indexes together."""
    split: str | None = None
    """The name of the part, such as `train`, if there are several."""
    appended: int | None = None
    """How many of the rows were added by this run, if it was an append."""
    minddataset_bytes: int = 0
    """About how much memory MindDataset needs on each rank to shuffle it."""

    @classmethod
    def of(cls, shards: Sequence[ShardLayout], split: str | None = None) -> WrittenSet:
        paths = tuple(shard.path for shard in shards)
        size = sum(path.stat().st_size + index_path(path).stat().st_size for path in paths)
        headers = [shard.header for shard in shards]
        memory = minddataset_bytes_of(headers[0].schema, headers)
        return cls(paths, sum(header.rows for header in headers), size, split, minddataset_bytes=memory)

    @property
    def bytes_per_sample(self) -> float:
        return self.bytes_on_disk / max(self.rows, 1)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "paths": list(map(str, self.paths)), "bytes_per_sample": self.bytes_per_sample}


def layout_warnings(shards: Sequence[ShardLayout], sharding: Sharding, *, is_part: bool) -> list[str]:
    """Where a set's shards differ from what the user may expect."""
    name, warnings = shards[0].path.name, []
    records = sum(byte_count(shard.spans) for shard in shards)
    length = sum(shard.header.data_end for shard in shards)
    if sharding.count and len(shards) < sharding.count:
        warnings.append(
            f"{name} has {counted(len(shards), 'shard')}, not {sharding.count}: none may be empty."
        )
    if sharding.size and len(shards) == MAX_SHARDS and records > sharding.size * MAX_SHARDS:
        warnings.append(
            f"A set has at most {MAX_SHARDS:,} shards, so those of {name} take about "
            f"{format_size(records // MAX_SHARDS)} each, more than was asked for."
        )
    spare = len(shards) * (48 * KIB + shards[0].header.geometry.header_size)
    if is_part:
        spare += SHARING_COST
    if not sharding.geometry and length > 1.05 * records + spare:
        warnings.append(
            f"{format_size(length - records)} of {name} is padding, because its rows fill pages unevenly. "
            "With --shard-size 200MiB there would be less."
        )
    if too_many := open_files_warning(name, len(shards)):
        warnings.append(too_many)
    return warnings


def neighbours(folder: Path, own_names: Collection[str]) -> Iterator[tuple[str, Header]]:
    """The name and header of one shard of each other set in a folder."""
    names = sorted(
        path.name[: -len(INDEX_SUFFIX)] for path in folder.glob(f"?*{INDEX_SUFFIX}") if path.is_file()
    )
    one_of_each = {family(name): name for name in reversed(names) if name not in own_names}
    for name in sorted(one_of_each.values())[:_NEIGHBOURS_READ]:
        if (file := read_shard_file(folder / name)) and file.header:
            yield name, file.header
