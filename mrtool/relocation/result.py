"""What a relocation returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RelocatedSet:
    """A set at its new place."""

    source: str
    """The first shard, where it came from."""
    paths: tuple[str, ...]
    """The data files in order, as paths or URLs; in an archive, its path and the name in it."""
    rows: int
    bytes_on_disk: int
    """Data files and indexes together. A dry run leaves out indexes that are still to be built."""
    action: str
    """`unchanged`, `mended`, `copied` or `moved`."""
    changes: tuple[str, ...] = ()
    """What was mended, as sentences."""
    unlinked: bool = False
    """Whether each shard lists only itself, so that MindDataset needs all of `paths`, in a list."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "paths": list(self.paths), "changes": list(self.changes)}


@dataclass(frozen=True)
class RelocateResult:
    """What was done or, in a dry run, would be."""

    sets: tuple[RelocatedSet, ...]
    """There are none if an earlier run has already moved everything."""
    seconds: float
    dry_run: bool
    warnings: tuple[str, ...]
    """These are also logged, as they arise, to the logger `mrtool`."""

    @property
    def rows(self) -> int:
        return sum(found.rows for found in self.sets)

    def to_json(self) -> dict[str, Any]:
        sets = [found.to_json() for found in self.sets]
        return {"rows": self.rows, **vars(self), "sets": sets, "warnings": list(self.warnings)}
