"""Changing several files, all or none: the list of steps is on the disk before the first is taken."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Union

from mrtool._util.files import move_file, sync_file, sync_folder, whole_file
from mrtool.errors import OutputError
from mrtool.format.header import Header
from mrtool.format.records import LENGTH_BYTES
from mrtool.format.trailers import hash_trailer_size


@dataclass(frozen=True)
class Patch:
    """The file is to start with `head`, and to have `size` bytes. That changes a header without a copy of the data."""

    head: bytes
    size: int

    def apply(self, path: Path) -> None:
        with path.open("r+b") as file:
            file.write(self.head)
            file.truncate(self.size)
            sync_file(file)


def header_patch(path: Path, header: Header) -> Patch | None:
    """The patch that gives a data file this header and drops its hash trailer, if the header has room."""
    with path.open("rb") as file:
        old_end = LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES), "little")
        trailer = hash_trailer_size(file)
    size = path.stat().st_size
    if size - trailer >= max(header.data_end, old_end):
        size -= trailer
    head = header.to_bytes().ljust(old_end, b"\0")
    return Patch(head, max(size, len(head))) if len(head) <= header.geometry.header_size else None


def is_linked(path: Path) -> bool:
    """Whether a patch would also change a file of another name."""
    return path.is_symlink() or path.stat().st_nlink > 1


@dataclass(frozen=True)
class Rename:
    source: Path
    target: Path
    identity: Sequence[int] = ()
    """The file's size and time, if known, tell it from another that was put there since."""

    def is_done(self) -> bool:
        has_moved = os.path.lexists(self.target) and not os.path.lexists(self.source)
        return has_moved and (not self.identity or self.identity == _identity(self.target))

    def undo(self) -> None:
        if self.is_done():
            move_file(self.target, self.source)


@dataclass(frozen=True)
class Edit:
    target: Path
    patch: Patch
    old: Patch
    old_tail: bytes
    """These are the bytes that the patch cuts off."""

    @classmethod
    def of(cls, path: Path, patch: Patch, target: Path) -> Edit:
        """The step that patches the file which is now at `path`, and by then at `target`."""
        with path.open("rb") as file:
            old = Patch(file.read(len(patch.head)), path.stat().st_size)
            file.seek(patch.size)
            return cls(target, patch, old, file.read())

    def undo(self) -> None:
        if self.target.is_symlink() or not self.target.is_file():
            return
        old, new = self.old, self.patch
        with self.target.open("rb") as file:
            now = Patch(file.read(len(old.head)), self.target.stat().st_size)
        # Anything but a mix of the old and the new bytes is another file, put there since.
        is_ours = all(byte in pair for byte, pair in zip(now.head, zip(old.head, new.head)))
        if is_ours and now != old and min(old.size, new.size) <= now.size <= max(old.size, new.size):
            with self.target.open("r+b") as file:
                file.write(old.head)
                file.seek(old.size - len(self.old_tail))
                file.write(self.old_tail)
                file.truncate()
                sync_file(file)


Step = Union[Rename, Edit]


class Journal:
    """The journal lies in a work folder, and its steps concern the folder above that.

    Its name says what becomes of a run that is killed after its last step. The renames in `journal.db` put
    something new in place, which then stands. The steps in `undo.db` are undone all the same.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._root = folder, folder.parent
        self._standing, self._revocable = folder / "journal.db", folder / "undo.db"

    def exists(self) -> bool:
        return os.path.lexists(self._standing) or os.path.lexists(self._revocable)

    def commit(self, steps: Sequence[Step], check: Callable[[], None] | None, *, stands: bool) -> None:
        """Take the steps in order. If one fails, or `check` raises afterwards, everything is put back."""
        if stands:
            steps = [replace(s, identity=_identity(s.source)) if isinstance(s, Rename) else s for s in steps]
        path = self._standing if stands else self._revocable
        with whole_file(path) as file:
            file.write(json.dumps([self._to_json(step) for step in steps]).encode())
        try:
            sync_folder(self._folder)
            for step in steps:
                self._take(step)
            for folder in {self._root, *(step.target.parent for step in steps)} - {self._folder}:
                sync_folder(folder)
            if check:
                check()
        except BaseException:
            self._close(path, undone=steps)
            raise
        self._close(path)

    def recover(self) -> bool:
        """Put right what a killed run left, and say whether that had finished publishing."""
        steps = self._read(self._standing)
        stands = bool(steps) and isinstance(steps[-1], Rename) and steps[-1].is_done()
        self._close(self._standing, undone=() if stands else steps)
        self._close(self._revocable, undone=self._read(self._revocable))
        return stands

    def _take(self, step: Step) -> None:
        if isinstance(step, Edit):
            step.patch.apply(step.target)
        elif step.target.exists() and step.target.parent != self._folder:
            raise OutputError(f"{step.target} appeared during the run. It was left as it is.")
        else:
            move_file(step.source, step.target)

    def _close(self, path: Path, undone: Sequence[Step] = ()) -> None:
        """Undo some steps, which does no harm to those that were never taken, and remove the journal."""
        for step in reversed(undone):
            step.undo()
        if undone:
            sync_folder(self._root)
        if os.path.lexists(path):
            path.unlink()
            sync_folder(self._folder)

    def _read(self, path: Path) -> list[Step]:
        # Nothing is changed before the journal is whole, so a broken one has nothing to undo.
        try:
            return list(map(self._from_json, json.loads(path.read_bytes())))
        except (FileNotFoundError, ValueError):
            return []
        except (TypeError, LookupError):
            raise OutputError(
                f"{self._folder} is from an interrupted run of another version of mrtool, and may hold files of "
                "the earlier output. Run that version again, or remove the folder if you do not need them."
            ) from None

    def _to_json(self, step: Step) -> object:
        target = step.target.relative_to(self._root).parts
        if isinstance(step, Edit):
            blobs = [base64.b64encode(b).decode() for b in (step.patch.head, step.old.head, step.old_tail)]
            return {"edit": target, "bytes": blobs, "sizes": [step.patch.size, step.old.size]}
        source = step.source.relative_to(self._root).parts
        return {"rename": [source, target], "identity": step.identity}

    def _from_json(self, entry: Any) -> Step:
        if "edit" in entry:
            head, old_head, old_tail = map(base64.b64decode, entry["bytes"])
            size, old_size = map(int, entry["sizes"])
            return Edit(self._paths(entry["edit"])[0], Patch(head, size), Patch(old_head, old_size), old_tail)
        source, target = self._paths(*entry["rename"])
        return Rename(source, target, list(map(int, entry["identity"])))

    def _paths(self, *names: Sequence[str]) -> list[Path]:
        """The paths of one step. Only an edit, or a move to or from the work folder, may reach into a subfolder."""
        paths = [self._root.joinpath(*parts) for parts in names]
        is_plain = all(p not in ("", "..") and Path(p).name == p for parts in names for p in parts)
        folders = {path.parent for path in paths}
        may_reach = len(paths) == 1 or self._folder in folders or folders == {self._root}
        if not (is_plain and all(names) and may_reach):
            raise ValueError("a name leads outside the folder")
        return paths


def _identity(path: Path) -> list[int]:
    """A folder has none, because some disks change its time when it is renamed."""
    status = path.lstat()
    return [] if path.is_dir() else [status.st_size, status.st_mtime_ns]
