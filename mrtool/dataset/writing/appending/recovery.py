"""Undoing an append that was killed while it changed its set."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from mrtool.dataset.writing.staging import Staging
from mrtool.errors import OutputError

_MARK = "appending"


def mark_as_append(staging: Staging) -> None:
    staging.path(_MARK).touch()


def undo_killed_appends(folder: Path) -> None:
    """Bring back the old sets of a folder."""
    for staging in unfinished_appends(folder):
        # A run that is alive holds its lock, and finishes by itself.
        with suppress(OutputError):
            staging.recover()


def unfinished_appends(folder: Path) -> list[Staging]:
    """The run may have named its output in any way, so the work folder of `{split}/a` is looked for too."""
    found = (*Staging.all_in(folder), *Staging.all_in(folder.absolute().parent))
    return [staging for staging in found if staging.is_half_published and staging.path(_MARK).exists()]
