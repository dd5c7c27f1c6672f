"""For each shard: its name at the destination, and what must be mended on the way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from mrtool._util.display import counted, format_size, listed
from mrtool.dataset.discovery import read_shard_file
from mrtool.dataset.names import Naming, family
from mrtool.dataset.sets import ShardFile, ShardSet
from mrtool.dataset.writing.journal import Patch, header_patch
from mrtool.errors import DataError, UsageError
from mrtool.format.header import Header
from mrtool.format.index import INDEX_SUFFIX, IndexReader, index_path
from mrtool.format.trailers import index_trailer_size
from mrtool.relocation.checks import refuse_faults, refuse_unfinished
from mrtool.relocation.indexes import build_index, index_patch
from mrtool.relocation.job import Relocation
from mrtool.relocation.places import FoundSets, Place
from mrtool.storage.base import Content, Entry, changed, content_of
from mrtool.storage.local import file_content


@dataclass(frozen=True, eq=False)
class ShardPlan:
    path: Path
    """Where its header and its index can be read."""
    header: Header
    entry: Entry
    index_entry: Entry | None
    key: str
    """The shard's key at the destination."""
    original: Content
    data_patch: Patch | None = None
    index_patch: Patch | None = None
    needs_index: bool = False
    """Whether the index must be built from the data."""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def index_key(self) -> str:
        return self.key + INDEX_SUFFIX

    @property
    def keys(self) -> tuple[str, str]:
        """The shard's files at the destination."""
        return self.key, self.index_key

    @property
    def is_mended(self) -> bool:
        return bool(self.data_patch or self.index_patch or self.needs_index)

    @property
    def entries(self) -> list[Entry]:
        """The shard's files at the source."""
        return [self.entry, self.index_entry] if self.index_entry else [self.entry]

    def data(self) -> Content:
        return _patched(self.original, self.data_patch)

    def index(self, job: Relocation, data: Path | None = None) -> Content:
        """The mended index, or one built from the shard's data, which may lie at `data` by now."""
        if not self.needs_index:
            return _patched(file_content(index_path(self.path)), self.index_patch)
        path = job.scratch() / "index"
        build_index(data or self.path, self.header, path, self.name, progress=job.progress)
        return file_content(path)


def _patched(content: Content, patch: Patch | None) -> Content:
    if patch is None:
        return content

    def read(start: int, stop: int) -> bytes:
        head = patch.head[start:stop]
        return head + content.read(start + len(head), stop) if start + len(head) < stop else head

    return Content(patch.size, read)


@dataclass(frozen=True, eq=False)
class SetPlan:
    found: ShardSet
    source: str
    shards: tuple[ShardPlan, ...]
    naming: Naming
    """The naming fits the shards of any set that this one replaces."""
    changes: tuple[str, ...]

    @property
    def folder(self) -> str:
        """The set's folder at the destination, which is empty or ends in a slash."""
        return self.shards[0].key.removesuffix(self.shards[0].name)


def shards_of(plans: Iterable[SetPlan]) -> list[ShardPlan]:
    return [shard for plan in plans for shard in plan.shards]


def source_entries(plans: Iterable[SetPlan]) -> list[Entry]:
    return [entry for shard in shards_of(plans) for entry in shard.entries]


def plan_sets(source: FoundSets, destination: Place | None, job: Relocation) -> list[SetPlan]:
    """A plan for each set, if none has a fault that relocating cannot mend."""
    sets = _outside(destination, source)
    for found in sets:
        refuse_unfinished(found, source)
    name = destination.name if destination and not destination.is_archive else ""
    if len(sets) > 1 and (name or job.is_fetch):
        paths = listed(source.locate(found.path) for found in sets)
        remedy = "Fetch one at a time" if job.is_fetch else "Give a folder as the destination, or name one"
        raise UsageError(f"The source holds {len(sets):,} sets. {remedy}: {paths}.")
    is_leaving = destination is not None and not destination.is_folder
    for found in sets:
        refuse_faults(found, source, job, quick=True, counts_padding=is_leaving)
    scratch = cache(lambda: job.scratch() / "index")
    plans = [_ShardPlanner(source, found, name, scratch).plan() for found in sets]
    for plan in plans:
        if plan.found.unlinked:
            _warn_of_parts(plan, job)
    return plans


def _warn_of_parts(plan: SetPlan, job: Relocation) -> None:
    """Only their names hold unlinked shards together, and nothing counts them."""
    names = [shard.name for shard in plan.shards]
    if not all(shard.index_entry for shard in plan.shards):
        job.warn(
            f"{plan.source} is one of {len(names):,} unlinked shards that lack indexes, as after a copy that "
            "was cut short. Nothing records how many there should be, so check that none is missing."
        )
    if names != Naming(Path(family(names[0])[0] + "{shard}")).names(len(names)):
        job.warn(
            f"Under the names {listed(names, 3)}, mrtool takes each unlinked shard for a set of its own. "
            "Always give all of them, or link them with mrtool repair."
        )


def _outside(destination: Place | None, source: FoundSets) -> Sequence[ShardSet]:
    """The sets but those that an earlier run copied to a folder within the source."""
    if not (destination and destination.folder and not destination.name):
        return source.sets
    inner = destination.folder.resolve()
    if source.root.resolve() not in inner.parents:
        return source.sets
    return [found for found in source.sets if inner not in found.path.resolve().parents] or source.sets


class _ShardPlanner:
    def __init__(self, source: FoundSets, found: ShardSet, name: str, scratch: Callable[[], Path]) -> None:
        self._source, self._found, self._scratch = source, found, scratch
        present = [shard.name for shard in found.shards]
        self._naming = Naming(Path(name)) if name else _naming_of(present)
        self._names = self._naming.names(len(present)) if name else present
        self._folder = "" if name else source.key(found.path).removesuffix(present[0])

    def plan(self) -> SetPlan:
        shards = [self._shard(file, name) for file, name in zip(self._found.shards, self._names)]
        has_wrong_names = any(map(self._has_wrong_names, shards))
        if has_wrong_names:
            shards = list(map(self._renamed, shards))
        source = self._source.locate(self._found.path)
        return SetPlan(self._found, source, tuple(shards), self._naming, _changes(shards, has_wrong_names))

    def _shard(self, file: ShardFile, name: str) -> ShardPlan:
        source, key = self._source, self._source.key(file.path)
        if "\\" in name or name != name.encode(errors="replace").decode():
            raise DataError(
                f"The name of {source.store.locate(key)} is not UTF-8, or holds a backslash, so MindSpore cannot "
                "store it. Give the set a new name, like: mrtool relocate SRC train.mindrecord --move"
            )
        entry = source.entry(key)
        index = source.entry(key + INDEX_SUFFIX) if index_path(file.path).is_file() else None
        header, content = file.checked_header(), content_of(source.store, entry)
        return ShardPlan(file.path, header, entry, index, self._folder + name, content, needs_index=not index)

    def _addresses(self, shard: ShardPlan) -> tuple[str, ...]:
        return (shard.name,) if self._found.unlinked else tuple(self._names)

    def _has_wrong_names(self, shard: ShardPlan) -> bool:
        if shard.header.shard_addresses != self._addresses(shard):
            return True
        return shard.index_entry is not None and _indexed_name(shard) != shard.name

    def _renamed(self, shard: ShardPlan) -> ShardPlan:
        # The header was read before the file's version was noted, and must not be put on newer data.
        now = read_shard_file(shard.path)
        if now is None or now.header != shard.header:
            raise changed(self._source.locate(shard.path))
        patch = header_patch(shard.path, replace(shard.header, shard_addresses=self._addresses(shard)))
        if patch is None:
            raise DataError(
                f"The header of {self._source.locate(shard.path)} has no room for these names in its "
                f"{format_size(shard.header.geometry.header_size)}. Choose a shorter name, or use mrtool repair."
            )
        if shard.header.shard_addresses != self._addresses(shard) or patch.size != shard.entry.size:
            shard = replace(shard, data_patch=patch)
        if shard.index_entry is None:
            return shard
        path = index_path(shard.path)
        with path.open("rb") as file:
            if _indexed_name(shard) == shard.name and not index_trailer_size(file):
                return shard
        patch = index_patch(path, shard.name, self._scratch()) if _is_own_index(shard) else None
        return replace(shard, index_patch=patch, needs_index=patch is None)


def _indexed_name(shard: ShardPlan) -> str | None:
    with closing(IndexReader(index_path(shard.path))) as index:
        return index.shard_name()


def _is_own_index(shard: ShardPlan) -> bool:
    """Whether the index names this shard. That may be the only sign of a swap, and renaming would hide it."""
    listed_names = shard.header.shard_names
    made_for = (_indexed_name(shard) or "").replace("\\", "/").rpartition("/")[2]
    if made_for in listed_names:
        return made_for == listed_names[shard.header.shard_id]
    return made_for == shard.path.name


def _changes(shards: Sequence[ShardPlan], has_wrong_names: bool) -> tuple[str, ...]:
    changes = []
    if has_wrong_names:
        headers = counted(sum(bool(shard.data_patch) for shard in shards), "header")
        indexes = counted(sum(bool(shard.index_patch) for shard in shards), "index", "indexes")
        changes.append(f"Stored the names in {headers} and {indexes}.")
    if built := sum(shard.needs_index for shard in shards):
        changes.append(f"Built {counted(built, 'index', 'indexes')} from the data.")
    patches = [(s.data_patch, s.entry) for s in shards] + [(s.index_patch, s.index_entry) for s in shards]
    if cut := sum(patch.size < entry.size for patch, entry in patches if patch and entry):
        changes.append(f"Dropped the hash trailer of {counted(cut, 'file')}, which covered the old names.")
    return tuple(changes)


def _naming_of(names: Sequence[str]) -> Naming:
    if len(names) == 1:
        return Naming(Path(names[0]))
    before, after = family(names[0])
    return Naming(Path(f"{before}{{shard}}{after}" if after or not before else before))
