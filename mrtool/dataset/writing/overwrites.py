"""Which files an output takes the place of, and which it must leave alone."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from mrtool._util.walk import entries_of
from mrtool.dataset.discovery import fits_on_disk, read_shard_file, sets_in
from mrtool.dataset.names import Naming
from mrtool.dataset.sets import ShardSet
from mrtool.errors import OutputError
from mrtool.format.header import header_length
from mrtool.format.index import INDEX_SUFFIX, index_path
from mrtool.format.records import LENGTH_BYTES
from mrtool.format.trailers import is_encrypted

_SQLITE_MARK = b"SQLite format 3\0"


def files_to_replace(
    naming: Naming, targets: Iterable[Path] = (), *, overwrite: bool, inputs: Collection[Path] = ()
) -> list[Path]:
    """The data files of the earlier set of this name, surplus shards too, and any debris at `targets`.

    It is an error if there are any and `overwrite` is not set, or if something else is in the way.
    `inputs` are resolved paths.
    """
    old = [shard.path for found in sets_named(naming) for shard in (*found.shards, *found.stale)]
    folded = {path.name.casefold() for path in old}
    for target in targets:
        is_known = target in old or (target.name.casefold() in folded and _is_spelt_otherwise(target))
        if not is_known and (target.exists() or index_path(target).exists()):
            _check_is_debris(target)
            old.append(target)
    check_is_no_input(old, inputs)
    if old and not overwrite:
        shown = old[0] if old[0].exists() else index_path(old[0])
        raise OutputError(f"{shown} exists. Choose another name, or replace the set with --overwrite.")
    return old


def sets_named(naming: Naming) -> list[ShardSet]:
    """The sets that were written under this name, whether or not they have grown since."""
    dashed, sets = replace(naming, is_dashed=True), []
    for found in sets_in(naming.path.parent, lambda name: fits_on_disk(naming, name) or dashed.fits(name)):
        names = naming.names(len(found.shards) + len(found.missing))
        if found.header and not found.unlinked and naming.could_grow_to(found.header.shard_names):
            names += found.header.shard_names
        is_ours = found.header or _is_damaged_shard(found.path)
        if is_ours and {shard.name.casefold() for shard in found.shards} <= set(map(str.casefold, names)):
            sets.append(found)
    return sets


def check_is_no_input(shards: Iterable[Path], inputs: Collection[Path]) -> None:
    for path in shards:
        if path.resolve() in inputs or index_path(path).resolve() in inputs:
            raise OutputError(f"{path} is an input, which is never replaced. Choose another output.")


def check_spares_sets(path: Path, option: str) -> None:
    """Refuse a place for another kind of output, such as a report, where a set has or lacks a file."""
    if path.is_dir():
        return
    for name in {path, path.resolve()}:
        data = name.with_name(name.name.removesuffix(INDEX_SUFFIX) or name.name)
        partner = index_path(name) if data == name else data
        if _is_part_of_set(name) or _is_part_of_set(partner):
            raise OutputError(
                f"{path} belongs to a MindRecord set, which {option} never replaces. Choose another name."
            )


def _is_part_of_set(path: Path) -> bool:
    return _has_content(path) and (_starts_like_shard(path) or _is_index(path))


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_spelt_otherwise(path: Path) -> bool:
    """Whether a path finds a file only because the disk ignores case."""
    return path.exists() and path.name not in (entry.name for entry in entries_of(path.parent))


def _check_is_debris(target: Path) -> None:
    """Accept an empty file, a shard with no readable header, or an index without its shard."""
    index = index_path(target)
    if target.is_dir() or index.is_dir():
        raise OutputError(f"{target if target.is_dir() else index} is a folder. Choose another output.")
    if target.exists() and target.stat().st_size:
        file = read_shard_file(target)
        if file is None or file.header or not _is_damaged_shard(target):
            kind = "belongs to another set" if file and file.header else "is not a MindRecord file"
            raise OutputError(f"{target} {kind}, so it is not replaced. Choose another output, or remove it.")
    elif index.exists() and not _is_index(index):
        raise OutputError(f"{index} is not a MindRecord index, so it is not replaced. Choose another output.")


def _is_damaged_shard(path: Path) -> bool:
    """Whether a file with no readable header is a shard. A `.db` beside it may be anyone's database."""
    index = index_path(path)
    return (_has_content(index) and _is_index(index)) or _starts_like_shard(path)


def _starts_like_shard(path: Path) -> bool:
    with path.open("rb") as file:
        return header_length(file.read(LENGTH_BYTES + 1)) is not None or is_encrypted(file)


def _is_index(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return not start or (start.startswith(_SQLITE_MARK) and b"PAGE_OFFSET_BLOB" in start)
