"""A locked work folder beside an output, and the step that gives finished files their names."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mrtool._util.files import is_disk_full, move_file, remove, sync_file, sync_folder
from mrtool.dataset.lock import Lock
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX, index_path

log = logging.getLogger("mrtool")

_LOCK, _JOURNAL, _FINGERPRINT = "lock", "journal", "fingerprint"
_MOST_TRIES = 100


class Staging:
    """Holds the files of one run until they are whole. On leaving, it is removed unless `keep` was called.

    Every name in it ends in `.db`, because some loaders take any other file below a folder for a shard.
    Messages speak of the output `name` in `root`, or else of `shown`.
    """

    def __init__(self, root: Path, name: str, shown: Path | None = None) -> None:
        self._root = root.absolute()
        self._output = shown or root / name
        self.folder = self._root / f".{name}.mrtool{INDEX_SUFFIX}"
        self._lock = Lock(self.path(_LOCK))
        self._made_folders: list[Path] = []
        self._is_kept = False
        self._holds_earlier_work = False

    def path(self, name: str) -> Path:
        """Where the work file of this name goes."""
        return self.folder / f"{name}{INDEX_SUFFIX}"

    @property
    def is_half_published(self) -> bool:
        """Whether a `publish` has begun here, and has neither ended nor been undone."""
        return os.path.lexists(self.path(_JOURNAL))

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
            moves = self._read_journal()
            was_published = bool(moves) and moves[-1].is_done()
            if not was_published:
                self._undo(moves)
            self._holds_earlier_work = not was_published and self.path(_FINGERPRINT).is_file()
            self.path(_JOURNAL).unlink(missing_ok=True)
        except BaseException:
            self._lock.release()
            raise
        return self

    def resume(self, fingerprint: str | None, spare: Collection[Path] = ()) -> bool:
        """Whether a run with this fingerprint left its files here. If not, all but `spare` are removed."""
        self._holds_earlier_work = False
        marker = self.path(_FINGERPRINT)
        if fingerprint and marker.is_file() and marker.read_bytes() == fingerprint.encode():
            return True
        marker.unlink(missing_ok=True)
        self._clear(spare)
        if fingerprint:
            marker.write_bytes(fingerprint.encode())
        return False

    def keep(self) -> None:
        """Leave the work files for the next run."""
        self._is_kept = True

    def publish(
        self,
        shards: Sequence[tuple[Path, Path, Path]],
        replaced: Iterable[Path] = (),
        check: Callable[[], None] | None = None,
    ) -> None:
        """Move each (data file, index, final path) into place, instead of the data files in `replaced`.

        Old indexes go first and new ones come last, so that MindSpore refuses every state in between.
        If a move fails, or `check` raises afterwards, everything is put back.
        """
        old_data = [path.absolute() for path in replaced]
        old = [path for path in (*map(index_path, old_data), *old_data) if path.exists()]
        moves = [_Move.of(path, self.path(f"old-{number}")) for number, path in enumerate(old)]
        moves += [_Move.of(data, final.absolute()) for data, _, final in shards]
        moves += [_Move.of(index, index_path(final.absolute())) for _, index, final in shards]
        folders = {final.absolute().parent for _, _, final in shards}
        try:
            for folder in folders:
                self._make_folder(folder)
        except OSError as error:
            raise self._unwritable(error) from error
        self._write_journal(moves)
        try:
            for move in moves:
                if move.target.exists() and move.target.parent != self.folder:
                    raise OutputError(f"{move.target} appeared during the run. It was left as it is.")
                move_file(move.source, move.target)
            for folder in folders:
                sync_folder(folder)
            if check:
                check()
        except BaseException:
            self._undo(moves)
            self.path(_JOURNAL).unlink()
            raise
        self.path(_JOURNAL).unlink()
        self._is_kept = False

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

    def _write_journal(self, moves: Sequence[_Move]) -> None:
        with self.path(_JOURNAL).open("wb") as file:
            try:
                file.write(json.dumps([move.to_json(self._root) for move in moves]).encode())
                sync_file(file)
            except BaseException:
                self.path(_JOURNAL).unlink()
                raise
        sync_folder(self.folder)

    def _read_journal(self) -> list[_Move]:
        # Nothing is moved before the journal is whole, so a broken one has nothing to undo.
        try:
            moves = [
                _Move.from_json(entry, self._root) for entry in json.loads(self.path(_JOURNAL).read_bytes())
            ]
        except (FileNotFoundError, ValueError, TypeError):
            return []
        return [move for move in moves if self.folder in (move.source.parent, move.target.parent)]

    def _undo(self, moves: Sequence[_Move]) -> None:
        for move in reversed(moves):
            if move.is_done():
                move_file(move.target, move.source)


class _Move:
    """A rename. The file's size and time tell it from another that was put there since."""

    def __init__(self, source: Path, target: Path, identity: Sequence[int]) -> None:
        self.source, self.target, self._identity = source, target, list(identity)

    @classmethod
    def of(cls, source: Path, target: Path) -> _Move:
        return cls(source, target, _identity(source))

    def is_done(self) -> bool:
        return not _identity(self.source) and _identity(self.target) == self._identity

    def to_json(self, root: Path) -> list[object]:
        return [self.source.relative_to(root).parts, self.target.relative_to(root).parts, self._identity]

    @classmethod
    def from_json(cls, entry: Sequence[Sequence[object]], root: Path) -> _Move:
        source, target, identity = entry
        if any(part == ".." or Path(str(part)).name != part for part in (*source, *target)):
            raise ValueError("a name leads outside the folder")
        return cls(
            root.joinpath(*map(str, source)),
            root.joinpath(*map(str, target)),
            [int(str(n)) for n in identity],
        )


def _identity(path: Path) -> list[int]:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return []
    return [status.st_size, status.st_mtime_ns]
