"""From a path that a user gave to the sets that it stands for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from mrtool.dataset.names import Naming, family
from mrtool.dataset.sets import ShardFile, ShardSet, group_shards
from mrtool.display import listed
from mrtool.errors import DataError, FormatError, UsageError
from mrtool.files import PathLike, is_litter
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


def find_sets(path: PathLike) -> list[ShardSet]:
    """The sets, at least one, of a shard, its index, a name without its number, or a folder and all below."""
    path = Path(path)
    if path.is_dir():
        sets = [found for folder in _folders(path) for found in sets_in(folder)]
        if not sets:
            raise DataError(f"{path} holds no MindRecord file.")
        return sets
    if path.name.endswith(INDEX_SUFFIX) and path.name != INDEX_SUFFIX:
        path = path.with_name(path.name[: -len(INDEX_SUFFIX)])
    if path.is_file():
        return [_set_of(path)]
    sets = sets_in(path.parent, Naming(path).fits)
    if not sets:
        nearby = listed(found.path.name for found in sets_in(path.parent))
        hint = f"The sets in that folder start with {nearby}." if nearby else "Check the path."
        raise DataError(f"There is no MindRecord file {path}, with or without a shard number. {hint}")
    return [_set_of(found.path) if found.missing else found for found in sets]


def sets_in(folder: Path, wanted: Callable[[str], bool] = lambda _name: True) -> list[ShardSet]:
    """The sets among those files of one folder whose names are `wanted`. Other kinds of file are ignored."""
    files = (read_shard_file(folder / name) for name in _data_names(folder) if wanted(name))
    return group_shards(file for file in files if file)


def read_shard_file(path: Path) -> ShardFile | None:
    """A data file and its header, or None if nothing suggests that it is MindRecord."""
    looks_right = index_path(path).is_file()
    try:
        with path.open("rb") as file:
            looks_right |= header_length(file.read(LENGTH_BYTES + 1)) is not None and not _is_safetensors(
                path
            )
            file.seek(0)
            try:
                return ShardFile(path, read_header(file)) if looks_right else None
            except FormatError as error:
                reason = FormatError("it is encrypted", "encrypted") if is_encrypted(file) else error
    except OSError as error:
        reason = FormatError(f"it cannot be opened ({error.strerror})", "unreadable-mode")
    return ShardFile(path, None, reason) if looks_right else None


def _is_safetensors(path: Path) -> bool:
    # Model weights in that format also begin with a length and JSON.
    return path.suffix == ".safetensors"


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
    try:
        with os.scandir(folder) as entries:
            files = [entry.name for entry in entries if entry.is_file()]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name for name in files if not name.endswith(INDEX_SUFFIX) and not is_litter(name)]


def _folders(top: Path) -> Iterable[Path]:
    for folder, subfolders, _ in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not is_litter(name))
        yield Path(folder)
