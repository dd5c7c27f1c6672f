"""The choices of one relocation, and what it holds until it ends."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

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
