"""What the source and the destination that a user wrote stand for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike
from mrtool._util.walk import all_matches, is_behind_link, is_pattern
from mrtool.dataset.discovery import find_sets
from mrtool.dataset.names import Naming, check_output_path, check_shard_name
from mrtool.dataset.sets import ShardSet
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import DataError, OutputError, UsageError
from mrtool.relocation.job import Relocation
from mrtool.storage.base import Entry, Store
from mrtool.storage.bucket import BucketStore, open_bucket
from mrtool.storage.local import LocalStore
from mrtool.storage.stand_in import standing_in
from mrtool.storage.urls import Url, is_remote

_ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar")
_OTHER_ARCHIVES = (".7z", ".rar", ".gz", ".bz2", ".xz", ".zst")
_SET_NAME = re.compile(r"\.(mr|mindrecord)$|\{shard")


class NoSetError(DataError):
    """There is nothing at a source."""


@dataclass(frozen=True)
class Place:
    """A store, and in it a set or an archive or, if `name` is empty, everything."""

    store: LocalStore | BucketStore
    name: str
    is_archive: bool = False

    @property
    def folder(self) -> Path | None:
        """The folder, if it is on a disk."""
        return self.store.root if isinstance(self.store, LocalStore) else None

    @property
    def is_remote(self) -> bool:
        return self.folder is None

    @property
    def is_folder(self) -> bool:
        """Whether its sets lie on a disk, as files of their own."""
        return not (self.is_remote or self.is_archive)

    def path(self, key: str) -> Path:
        """Where a key lies, in a place on a disk."""
        assert self.folder
        return self.folder / key

    def entries(self) -> list[Entry]:
        entries = self.store.entries(deep=not self.name)
        return [entry for entry in entries if entry.key == self.name] if self.is_archive else entries

    def __str__(self) -> str:
        return self.store.locate(self.name)


@dataclass(frozen=True)
class FoundSets:
    """The sets of a source. Their paths lie below `root`, which holds their data only if `has_data`."""

    place: Place
    store: Store
    """For an archive, this holds what was unpacked."""
    root: Path
    sets: Sequence[ShardSet]
    entry: Callable[[str], Entry]
    has_data: bool = True
    shown: Callable[[str], str] = str
    """This puts the true place instead of `root` in a message."""

    def key(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def locate(self, path: Path) -> str:
        return self.store.locate(self.key(path))


def incoming(folder: Path) -> Staging:
    """The work folder in which copies wait for their names. It serves all sets, so its errors name `folder`."""
    return Staging(folder, "incoming", shown=folder)


def source_at(source: PathLike, job: Relocation) -> Place:
    text = _checked(source)
    if is_remote(text):
        return Place(*open_bucket(Url.parse(text), job.access))
    path = _matching(text)
    if path.is_dir():
        return Place(LocalStore(path), "")
    if text.endswith(("/", os.sep)) and not path.exists():
        raise DataError(f"There is no folder {path}. Check the path.")
    return Place(LocalStore(path.parent), path.name, is_archive=path.name.lower().endswith(_ARCHIVES))


def _matching(text: str) -> Path:
    """What a pattern matches. If that is several files of one folder, it is left for `find_sets`."""
    first, *others = matches = all_matches(text)
    if not others:
        return first
    if any(m.parent != first.parent or m.is_dir() or m.name.lower().endswith(_ARCHIVES) for m in matches):
        raise UsageError(
            f"{text} matches {listed(matches, 3)}. Name one of them, or the folder that holds them."
        )
    return first.parent / Path(text).name


def destination_at(destination: PathLike, source: Place, job: Relocation) -> Place:
    text = _checked(destination)
    if not is_remote(text):
        check_output_path(text)
    is_folder = job.is_fetch or text.endswith(("/", os.sep))
    name = Url.parse(text).name if is_remote(text) else Path(text).name
    is_archive = name.lower().endswith(_ARCHIVES)
    # What comes from a folder or an archive goes to a folder, unless it is plainly given a name.
    may_be_several = source.is_archive or not source.name or is_pattern(str(source))
    if may_be_several and not (is_archive or _SET_NAME.search(name)):
        is_folder = True
    if is_remote(text):
        store, name = open_bucket(Url.parse(text), job.access)
        place = Place(store.below(name), "") if name and is_folder else Place(store, name)
    elif is_folder or Path(text).is_dir():
        place = Place(LocalStore(Path(text)), "")
    else:
        place = Place(LocalStore(Path(text).parent), name, is_archive)
    if place.folder and place.folder.is_file():
        raise OutputError(f"{place.folder} is a file, where a folder is needed. Choose another destination.")
    if re.search(r"\{(shard|split)", place.store.locate("")):
        raise UsageError(f"{text} has a placeholder in a folder's name. Write the folder out.")
    if place.name and not place.is_archive:
        check_shard_name(Naming(Path(place.name)).names(1)[0])
    return place


def find_at(
    source: Place, job: Relocation, work: Callable[[], Path], entries: Sequence[Entry] | None = None
) -> FoundSets:
    """The sets at a source. An archive is unpacked into the folder that `work` gives."""
    is_file = not source.is_remote and source.path(source.name).is_file()
    if source.is_archive:
        if not is_file:
            raise NoSetError(f"There is no archive {source}. Check the path.")
        return _unpack(source, work(), job)
    try:
        if source.folder is None:
            return _stand_in(source, source.store, source.entries() if entries is None else entries, job)
        store = LocalStore(source.folder)
        sets = find_sets(source.path(source.name), job.warn)
    except DataError as error:
        if is_file:
            raise
        raise NoSetError(str(error)) from None
    for folder in (found.path.parent for found in sets):
        if job.move and is_behind_link(folder, source.folder):
            raise UsageError(
                f"{folder} is reached through a link, and --move deletes nothing outside {source.folder}. "
                "Leave out --move, or move that folder by its own name first."
            )
    return FoundSets(source, store, source.folder, sets, store.entry)


def _unpack(source: Place, folder: Path, job: Relocation) -> FoundSets:
    from mrtool.storage.archives import UnpackedArchive

    path = source.path(source.name)
    unpacked = UnpackedArchive(path, folder, progress=job.progress)
    found = _stand_in(source, unpacked, unpacked.entries(), job)
    taken = {found.key(shard) + suffix for one in found.sets for shard in one.paths for suffix in ("", ".db")}
    others = unpacked.passed_over + [entry.key for entry in unpacked.entries() if entry.key not in taken]
    if others:
        held = f"{path} also holds {counted(len(others), 'file')} of no set ({listed(others, 3)})"
        if job.move:
            raise UsageError(f"{held}, which --move would delete with it. Leave out --move.")
        job.warn(f"{held}. Only sets are unpacked.")
    return found


def _stand_in(source: Place, store: Store, entries: Sequence[Entry], job: Relocation) -> FoundSets:
    stand_in = job.cleanup.enter_context(standing_in(store, entries, job.access.workers))
    sets = stand_in.find("" if source.is_archive else source.name)
    stand_in.add_indexes(sets)
    by_key = {entry.key: entry for entry in entries}
    return FoundSets(
        source, store, stand_in.root, sets, by_key.__getitem__, has_data=False, shown=stand_in.shown
    )


def _checked(place: PathLike) -> str:
    text = os.fspath(place)
    if not text:
        raise UsageError("A path is empty. Write . for this folder.")
    scheme = re.match(r"\w{2,}://", text)
    if scheme and not is_remote(text):
        raise UsageError(
            f"{scheme[0]} is not supported. Write a bucket as obs://bucket/folder/ or s3://bucket/folder/."
        )
    # Parsing refuses a URL with keys in it, before a message can quote them.
    if is_remote(text) and Url.parse(text).name.lower().endswith(_ARCHIVES):
        raise UsageError(
            "An archive must be on a disk. A bucket takes the set as it is: end the URL with a slash."
        )
    is_other_archive = text.lower().endswith(_OTHER_ARCHIVES) and not text.lower().endswith(_ARCHIVES)
    if is_other_archive and not Path(text).is_dir():
        raise UsageError(f"{text} is not a kind of archive that mrtool knows. It takes {listed(_ARCHIVES)}.")
    return text
