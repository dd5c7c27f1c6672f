"""Changing several files of one folder, all or none: an undo log is on the disk before the first change."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrtool._util.files import move_file, sync_file, sync_folder
from mrtool._util.walk import Walker
from mrtool.dataset.staging import Staging
from mrtool.errors import OutputError
from mrtool.relocation.name_patches import Patch
from mrtool.storage.base import is_plain_name

_WORK_NAME = "in-place"
INCOMING = "incoming"
"""The purpose of the work folder in which copies wait for their names."""


@dataclass(frozen=True)
class _Rename:
    source: Path
    target: Path

    def do(self) -> None:
        if os.path.lexists(self.target):
            raise OutputError(f"{self.target} appeared during the run. It was left as it is.")
        move_file(self.source, self.target)

    def undo(self) -> None:
        if os.path.lexists(self.target) and not os.path.lexists(self.source):
            move_file(self.target, self.source)


@dataclass(frozen=True)
class _Edit:
    path: Path
    patch: Patch
    old_head: bytes
    old_tail: bytes
    """What the patch cuts off."""
    old_size: int

    def do(self) -> None:
        self.patch.apply(self.path)

    def undo(self) -> None:
        if self.path.is_symlink() or not self.path.is_file():
            return
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            head = file.read(len(self.old_head))
        # Anything but a mix of the old and the new bytes is another file, put there since.
        is_ours = all(byte in pair for byte, pair in zip(head, zip(self.old_head, self.patch.head)))
        is_ours &= min(self.old_size, self.patch.size) <= size <= max(self.old_size, self.patch.size)
        if is_ours and (head, size) != (self.old_head, self.old_size):
            with self.path.open("r+b") as file:
                file.write(self.old_head)
                file.seek(self.old_size - len(self.old_tail))
                file.write(self.old_tail)
                file.truncate()
                sync_file(file)


class Transaction:
    """Collects steps, which `commit` then takes in order."""

    def __init__(self, staging: Staging) -> None:
        self._staging, self._folder = staging, staging.folder.parent
        self._log = staging.path("undo")
        self._steps: list[_Rename | _Edit] = []

    def work_path(self, name: str) -> Path:
        """A place for a file that is deleted at the end."""
        return self._staging.path(name)

    def rename(self, source: Path, target: Path) -> None:
        self._steps.append(_Rename(source.absolute(), target.absolute()))

    def edit(self, path: Path, patch: Patch, *, lying_at: Path) -> None:
        """Patch the file that is now at `path`, and by then `lying_at`."""
        with path.open("rb") as file:
            head = file.read(len(patch.head))
            file.seek(patch.size)
            self._steps.append(_Edit(lying_at.absolute(), patch, head, file.read(), path.stat().st_size))

    def commit(self, check: Callable[[], None] | None = None) -> None:
        """If a step fails, or `check` raises afterwards, everything is put back."""
        with self._log.open("wb") as file:
            file.write(json.dumps(list(map(self._to_json, self._steps))).encode())
            sync_file(file)
        sync_folder(self._staging.folder)
        try:
            for step in self._steps:
                step.do()
            sync_folder(self._folder)
            if check:
                check()
        except BaseException:
            self.roll_back()
            raise
        self._log.unlink()
        sync_folder(self._staging.folder)

    def roll_back(self) -> None:
        """Undo what the log lists. Steps that were never taken, or are already undone, do no harm."""
        try:
            for step in reversed(self._logged_steps()):
                step.undo()
            sync_folder(self._folder)
            self._log.unlink(missing_ok=True)
        except BaseException:
            self._staging.keep()
            raise

    def _logged_steps(self) -> list[_Rename | _Edit]:
        # Nothing is changed before the log is whole, so a broken one has nothing to undo.
        with suppress(FileNotFoundError, ValueError, TypeError, LookupError):
            return list(map(self._from_json, json.loads(self._log.read_bytes())))
        return []

    def _to_json(self, step: _Rename | _Edit) -> dict[str, Any]:
        if isinstance(step, _Rename):
            return {"rename": [path.relative_to(self._folder).parts for path in (step.source, step.target)]}
        blobs = (step.patch.head, step.old_head, step.old_tail)
        return {
            "edit": step.path.relative_to(self._folder).parts,
            "bytes": [base64.b64encode(blob).decode() for blob in blobs],
            "sizes": [step.patch.size, step.old_size],
        }

    def _from_json(self, entry: dict[str, Any]) -> _Rename | _Edit:
        if "rename" in entry:
            return _Rename(*map(self._path, entry["rename"]))
        head, old_head, old_tail = map(base64.b64decode, entry["bytes"])
        size, old_size = map(int, entry["sizes"])
        return _Edit(self._path(entry["edit"]), Patch(head, size), old_head, old_tail, old_size)

    def _path(self, parts: list[str]) -> Path:
        *folders, name = parts
        if folders not in ([], [self._staging.folder.name]) or not is_plain_name(name):
            raise ValueError("a name leads outside the folder")
        return self._folder.joinpath(*parts)


def folder_staging(folder: Path, purpose: str) -> Staging:
    """A work folder that serves all the sets in `folder`, so its errors name that and no single set."""
    return Staging(folder, purpose, shown=folder)


@contextmanager
def transaction(folder: Path) -> Iterator[Transaction]:
    """Lock a folder, and undo what a killed run left half done."""
    with folder_staging(folder, _WORK_NAME) as staging:
        work = Transaction(staging)
        work.roll_back()
        staging.resume(None)
        yield work


def half_published(folder: Path) -> Path | None:
    """This folder or one above it, if copies were getting their names there when a run was killed."""
    folder = folder.resolve()
    return next((top for top in (folder, *folder.parents) if Staging(top, INCOMING).is_half_published), None)


def interrupted_folders(top: Path, *, deep: bool) -> list[Path]:
    """The folders that hold the work of another run."""
    name = Staging(top, _WORK_NAME).folder.name
    folders = [folder for folder, _ in Walker().walk(top)] if deep else [top]
    return [folder for folder in folders if (folder / name).is_dir()]
