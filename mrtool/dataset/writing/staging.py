"""A locked work folder beside an output, and the step that gives finished files their names."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrtool._util.files import is_disk_full, move_file, remove, sync_folder
from mrtool._util.notes import log
from mrtool.dataset.writing.journal import Edit, Journal, Patch, Rename, Step
from mrtool.dataset.writing.lock import Lock
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX, index_path

_LOCK, _FINGERPRINT = "lock", "fingerprint"
_FOLDER_SUFFIX = f".mrtool{INDEX_SUFFIX}"
_MOST_TRIES = 100
_APPEND_MARK = "appending"


@dataclass(frozen=True)
class Placement:
    """A shard is to end up at `final`. Its files are new ones in the work folder, or those of a set."""

    data: Path
    index: Path
    final: Path
    data_patch: Patch | None = None
    index_patch: Patch | None = None


class Staging:
    """The folder holds one run's files until they are whole. It is removed on leaving, unless it is kept.

    Every name in it ends in `.db`, because some loaders take any other file below a folder for a shard.
    Messages speak of the output `name` in `root`, or else of `shown`.
    """

    def __init__(self, root: Path, name: str, shown: Path | None = None) -> None:
        self._root = root.absolute()
        self._output = shown or root / name
        self.folder = self._root / f".{name}{_FOLDER_SUFFIX}"
        self._lock = Lock(self.path(_LOCK))
        self._journal = Journal(self.folder)
        self._made_folders: list[Path] = []
        self._is_kept = False
        self._holds_earlier_work = False

    @classmethod
    def all_in(cls, root: Path) -> list[Staging]:
        """One for each work folder in `root`."""
        return [
            cls(root, folder.name[1:].removesuffix(_FOLDER_SUFFIX))
            for folder in root.glob(f".*{_FOLDER_SUFFIX}")
        ]

    def path(self, name: str) -> Path:
        """Where the work file of this name goes."""
        return self.folder / f"{name}{INDEX_SUFFIX}"

    @property
    def is_half_published(self) -> bool:
        """Whether a `publish` has begun here, and has neither ended nor been undone."""
        return self._journal.exists()

    def __enter__(self) -> Staging:
        """Take the lock, and undo a `publish` that was killed halfway."""
        try:
            is_ours = self._take_lock()
        except OSError as error:
            self._remove_empty_folders()
            raise self._unwritable(error) from error
        if not is_ours:
            raise OutputError(f"Another run is writing {self._output}. Wait for it, or stop it.")
        try:
            was_published = self._journal.recover()
            self._holds_earlier_work = not was_published and self.path(_FINGERPRINT).is_file()
        except BaseException:
            self._lock.release()
            raise
        return self

    def recover(self) -> None:
        """Put right what a killed run left, if any did. Work that a later run can take up stays."""
        if self.folder.is_dir():
            with self:
                self._is_kept = self._holds_earlier_work

    def resume(
        self, fingerprint: str | None, spare: Collection[Path] = (), forerunner: str | None = None
    ) -> bool:
        """Whether a run with this fingerprint, or its `forerunner`, left its files. If not, all but `spare` go."""
        self._holds_earlier_work = False
        marker = self.path(_FINGERPRINT)
        if fingerprint and marker.is_file() and marker.read_text("latin-1") in (fingerprint, forerunner):
            marker.write_bytes(fingerprint.encode())
            return True
        marker.unlink(missing_ok=True)
        self._clear(spare)
        if fingerprint:
            marker.write_bytes(fingerprint.encode())
        return False

    def save(self, step: str, result: object) -> None:
        """Note the result of a finished step, so that a run which is killed can go on from it."""
        self.path(f"{step}.done").write_text(json.dumps(result), "ascii")

    def load(self, step: str) -> Any:
        """The result of a step, or None if its note is absent or was cut off."""
        try:
            return json.loads(self.path(f"{step}.done").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def keep(self) -> None:
        """Leave the work files for the next run."""
        self._is_kept = True

    def publish(
        self,
        shards: Sequence[Placement],
        replaced: Iterable[Path] = (),
        check: Callable[[], None] | None = None,
    ) -> None:
        """Patch shards and move them into place, instead of the data files in `replaced`.

        Old indexes go first and new ones come last, so that MindSpore refuses every state in between.
        If a step fails, or `check` raises afterwards, everything is put back.
        """
        old_data = [path.absolute() for path in replaced]
        present = [s.data.absolute() for s in shards if s.data.parent != self.folder]
        old = [path for path in (*map(index_path, old_data + present), *old_data) if path.exists()]
        aside = self._aside(old)
        steps: list[Step] = [Rename(*move) for move in aside.items()]
        index_steps = []
        for shard in shards:
            data, index, final = shard.data.absolute(), shard.index.absolute(), shard.final.absolute()
            if shard.index_patch:
                steps.append(Edit.of(index, shard.index_patch, aside.get(index, index)))
            if shard.data_patch:
                steps.append(Edit.of(data, shard.data_patch, data))
            if data != final:
                steps.append(Rename(data, final))
            index_steps.append(Rename(aside.get(index, index), index_path(final)))
        try:
            for folder in {shard.final.absolute().parent for shard in shards}:
                self._make_folder(folder)
        except OSError as error:
            raise self._unwritable(error) from error
        self._journal.commit([*steps, *index_steps], check, stands=not present)
        self._is_kept = False

    def replace(self, staged: Path, final: Path) -> None:
        """Give a file or a folder its name. A file takes another's place in one step, but a folder cannot."""
        if final.is_dir():
            self.replace_together({staged: final})
        else:
            move_file(staged, final)
            sync_folder(final.parent)

    def replace_together(self, moves: Mapping[Path, Path]) -> None:
        """Give staged files their names, all or none. The last of them is missing in every state in between."""
        aside = self._aside([final for final in reversed(list(moves.values())) if final.exists()])
        self._journal.commit([Rename(*move) for move in (*aside.items(), *moves.items())], None, stands=True)

    def delete(self, paths: Sequence[Path], check: Callable[[], None]) -> None:
        """Delete files, all or none. They come back unless `check` passes without them."""
        self._journal.commit([Rename(*move) for move in self._aside(paths).items()], check, stands=False)

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, OSError) and is_disk_full(error) and self._is_about_us(error):
            error.filename, error.filename2 = os.fspath(self._output), None
        if error and self._holds_earlier_work:
            # A mistyped command must not cost the hours that an earlier run put in.
            self.keep()
            log.warning("The work of an interrupted run stays in %s.", self.folder)
        # A journal that is still there marks an undo that failed, and the old set's files with it.
        if self._is_kept or self.is_half_published:
            self._lock.release()
            return
        try:
            self.path(_FINGERPRINT).unlink(missing_ok=True)
            self._clear()
        finally:
            self._lock.release()
        self._remove_empty_folders()

    def _aside(self, paths: Sequence[Path]) -> dict[Path, Path]:
        return {path.absolute(): self.path(f"old-{number}") for number, path in enumerate(paths)}

    def _take_lock(self) -> bool:
        # A run that ends removes its folders, which can happen between any two of these steps.
        for _ in range(_MOST_TRIES):
            with suppress(FileNotFoundError, FileExistsError, PermissionError):
                return self._try_lock()
        return self._try_lock()

    def _try_lock(self) -> bool:
        self._make_folder(self.folder)
        if self.folder.is_symlink():
            raise OutputError(f"{self.folder} is a link, where mrtool needs its own work folder. Remove it.")
        return self._lock.take()

    def _make_folder(self, folder: Path) -> None:
        self._made_folders += [path for path in reversed((folder, *folder.parents)) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)

    def _remove_empty_folders(self) -> None:
        for folder in (self.folder, *reversed(self._made_folders)):
            with suppress(OSError):
                folder.rmdir()

    def _unwritable(self, error: OSError) -> OutputError:
        return OutputError(f"{self._output} cannot be written: {error.strerror}. Check its folder.")

    def _is_about_us(self, error: OSError) -> bool:
        """Whether an error names no file, or a work file, which the user has never heard of."""
        return error.filename is None or str(error.filename).startswith(str(self.folder))

    def _clear(self, spare: Collection[Path] = ()) -> None:
        for path in self.folder.iterdir():
            if path != self.path(_LOCK) and path not in spare:
                remove(path)


def mark_as_append(staging: Staging) -> None:
    staging.path(_APPEND_MARK).touch()


def undo_killed_appends(folder: Path) -> None:
    """Bring back the old sets of a folder, if an append was killed while it changed them."""
    for staging in unfinished_appends(folder):
        # A run that is alive holds its lock, and finishes by itself.
        with suppress(OutputError):
            staging.recover()


def unfinished_appends(folder: Path) -> list[Staging]:
    """The run may have named its output in any way, so the work folder of `{split}/a` is looked for too."""
    found = (*Staging.all_in(folder), *Staging.all_in(folder.absolute().parent))
    return [staging for staging in found if staging.is_half_published and staging.path(_APPEND_MARK).exists()]
