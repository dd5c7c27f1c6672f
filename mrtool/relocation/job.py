"""The choices of one relocation, what it holds until it ends, and what it returns."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mrtool._util.notes import log
from mrtool.storage.connection import Access


@dataclass(frozen=True)
class Relocation:
    access: Access
    cleanup: ExitStack
    move: bool = False
    overwrite: bool = False
    dry_run: bool = False
    progress: bool = False
    is_fetch: bool = False
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning(message)

    def scratch(self) -> Path:
        """A new temporary folder, which lasts as long as the job."""
        return Path(self.cleanup.enter_context(TemporaryDirectory(prefix="mrtool-")))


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
