"""From a path that a user gave to the sets that it stands for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike, is_litter
from mrtool._util.input_watch import InputWatch
from mrtool._util.notes import log
from mrtool._util.walk import Walker, entries_of, is_behind_link, is_pattern
from mrtool.dataset.names import Naming, family
from mrtool.dataset.sets import ShardFile, ShardSet, group_shards
from mrtool.dataset.writing.staging import unfinished_appends
from mrtool.errors import DataError, FormatError, UsageError
from mrtool.format.header import header_length, read_header
from mrtool.format.index import INDEX_SUFFIX, index_path
from mrtool.format.records import LENGTH_BYTES
from mrtool.format.trailers import is_encrypted


def find_set(path: PathLike) -> ShardSet:
    """The one set that a path stands for."""
    sets = find_sets(path)
    if len(sets) > 1:
        raise UsageError(f"{path} stands for {len(sets)} sets. Name one: {listed(s.path for s in sets)}.")
    return sets[0]


def find_sets(path: PathLike, note: Callable[[str], object] = log.warning) -> list[ShardSet]:
    """The sets, at least one, of a shard, its index, a name without its number, a folder or a pattern.

    `note` is told of whatever is left out although it might hold a set.
    """
    if not is_pattern(path):
        return _sets_below(Path(path), note) if Path(path).is_dir() else _sets_named(Path(path))
    walker = Walker()
    sets: list[ShardSet] = []
    seen, strangers = set(), []
    for match in walker.expand(path):
        if _without_index_suffix(match) not in seen:
            try:
                sets += find_sets(match, note)
            except DataError:
                strangers.append(match)
            seen = {shard for found in sets for shard in found.paths}
    if not sets:
        raise DataError(f"{path} matches no MindRecord file, only {listed(strangers, 3)}.")
    for text in walker.link_notes:
        note(text)
    if strangers:
        note(f"Passed over what is not MindRecord: {listed(strangers)}.")
    return sets


def sets_in(folder: Path, wanted: Callable[[str], bool] = lambda _name: True) -> list[ShardSet]:
    """The sets among those files of one folder whose names are `wanted`. Other kinds of file are ignored."""
    files = (read_shard_file(folder / name) for name in _data_names(folder) if wanted(name))
    return group_shards(file for file in files if file)


def fits_on_disk(naming: Naming, name: str) -> bool:
    """Whether a file in the folder of `naming` has one of its names, on a disk that may ignore case."""
    if naming.fits(name):
        return True
    path = naming.path.with_name(name)
    is_alike = naming.folded().fits(name.casefold())
    return is_alike and _is_same_file(path, path.with_name(name.swapcase()))


def _sets_below(top: Path, note: Callable[[str], object]) -> list[ShardSet]:
    walker = Walker()
    ways = [folder for folder, _ in walker.walk(top)]
    # A folder is read once, and by its own name if links lead to it too.
    chosen: dict[Path, Path] = {}
    for way in sorted(ways, key=lambda way: is_behind_link(way, top)):
        chosen.setdefault(way.resolve(), way)
    folders = sorted(chosen.values(), key=lambda folder: folder.parts)
    sets = [found for folder in folders for found in sets_in(folder)]
    listed_paths = {found.path.with_name(name) for found in sets for name in found.missing}
    lost = [
        link for link in walker.dead_links if os.path.lexists(index_path(link)) and link not in listed_paths
    ]
    reason = FormatError("it is a link to nothing", "shard-missing")
    sets += [ShardSet((ShardFile(link, None, reason),)) for link in lost]
    if not sets:
        raise DataError(" ".join([f"{top} holds no MindRecord file.", *walker.link_notes]))
    shards = {shard for found in sets for shard in found.paths}
    paths = (folder / name for folder in folders for name in _data_names(folder))
    if closed := [path for path in paths if path not in shards and not os.access(path, os.R_OK)]:
        note(f"Left out {counted(len(closed), 'file')} that may not be read: {listed(closed, 3)}.")
    for text in walker.link_notes:
        note(text)
    return sets


def _sets_named(path: Path) -> list[ShardSet]:
    path = _without_index_suffix(_as_on_disk(path))
    if path.is_file():
        return [_set_of(_as_on_disk(path))]
    sets = sets_in(path.parent, partial(fits_on_disk, Naming(path))) or _dashed_sets(path)
    if not sets:
        nearby = listed(found.path.name for found in sets_in(path.parent))
        hint = f"The sets in that folder start with {nearby}." if nearby else "Check the path."
        if unfinished_appends(path.parent):
            hint = "An append there has not finished. Run that command again, which loses no row."
        raise DataError(f"There is no MindRecord file {path}, with or without a shard number. {hint}")
    return [_set_of(found.path) if found.missing else found for found in sets]


def _dashed_sets(path: Path) -> list[ShardSet]:
    """A set of several shards, so that `a.mindrecord` never stands for a lone `a-2024.mindrecord`."""
    sets = sets_in(path.parent, partial(fits_on_disk, Naming(path, is_dashed=True)))
    return [found for found in sets if len(found.shards) + len(found.missing) > 1]


def _without_index_suffix(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(INDEX_SUFFIX) or path.name) if path.name else path


def _as_on_disk(path: Path) -> Path:
    """The disk's own spelling of a name. Windows and macOS accept others, but a header holds only that one."""
    names = [entry.name for entry in entries_of(path.parent)] if path.is_file() else []
    if path.name in names:
        return path
    # A hard link is the same file too, so names that differ only in case come first.
    names.sort(key=lambda name: name.casefold() != path.name.casefold())
    return next((other for other in map(path.with_name, names) if _is_same_file(path, other)), path)


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return os.path.samestat(one.lstat(), other.lstat())
    except OSError:
        return False


def read_shard_file(path: Path) -> ShardFile | None:
    """A data file and its header, or None if nothing suggests that it is MindRecord."""
    looks_right, watch = index_path(path).is_file(), InputWatch([path])
    try:
        with path.open("rb") as file:
            # Model weights in safetensors also begin with a length and JSON.
            if header_length(file.read(LENGTH_BYTES + 1)) and path.suffix != ".safetensors":
                looks_right = True
            file.seek(0)
            try:
                return ShardFile(path, read_header(file), None, watch) if looks_right else None
            except FormatError as error:
                reason = FormatError("it is encrypted", "encrypted") if is_encrypted(file) else error
    except OSError as error:
        reason = FormatError(f"it cannot be opened ({error.strerror})", "unreadable-mode")
    return ShardFile(path, None, reason, watch) if looks_right else None


def _set_of(path: Path) -> ShardSet:
    own = read_shard_file(path)
    if own is None:
        with path.open("rb") as file:
            if is_encrypted(file):
                return ShardSet((ShardFile(path, None, FormatError("it is encrypted", "encrypted")),))
        raise DataError(f"{path} is not a MindRecord file: it has neither a header nor an index.")
    listed_names = set(own.header.shard_names if own.header else ())

    def is_near(name: str) -> bool:
        return name in listed_names or family(name) == family(path.name)

    # The whole folder is read only if the files with likely names do not make the set whole.
    for wanted in (is_near, lambda _name: True):
        names = (name for name in _data_names(path.parent) if name != path.name and wanted(name))
        others = (read_shard_file(path.with_name(name)) for name in names)
        found = _holding(own, group_shards([own, *(file for file in others if file)]))
        if found.header and not found.missing:
            break
    return found


def _holding(file: ShardFile, sets: Iterable[ShardSet]) -> ShardSet:
    found = next(found for found in sets if file in found.shards or file in found.stale)
    if file in found.stale:
        return _holding(file, group_shards(found.stale))
    return found


def _data_names(folder: Path) -> list[str]:
    # An entry's own `is_file` raises on a link that leads in a circle.
    files = (e.name for e in entries_of(folder) if (os.path.isfile(e) if e.is_symlink() else e.is_file()))  # noqa: PTH113
    return [name for name in files if not name.endswith(INDEX_SUFFIX) and not is_litter(name)]
