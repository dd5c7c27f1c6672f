"""What every kind of destination does, and how it tells what it already holds and what is in the way."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mrtool._util.display import KIB
from mrtool.dataset.discovery import sets_in
from mrtool.dataset.names import family
from mrtool.dataset.sets import ShardSet
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.aliases import refuse_aliases
from mrtool.relocation.job import RelocatedSet, Relocation
from mrtool.relocation.placeholders import is_placeholder_file, lists_only_itself
from mrtool.relocation.places import FoundSets, Place, incoming
from mrtool.relocation.plans import SetPlan, ShardPlan, shards_of, source_entries
from mrtool.storage.base import Content, Entry, in_parallel
from mrtool.storage.stand_in import standing_in

Matches = Callable[[ShardPlan, Entry], bool]

_INDEX_COLUMN = b"PAGE_OFFSET_BLOB"


class Transfer(NamedTuple):
    """The planned sets, and where they come from and go."""

    found: FoundSets
    plans: Sequence[SetPlan]
    destination: Place
    job: Relocation
    staging: Callable[[], Staging]
    """The destination's work folder, which is made and locked when it is first asked for."""


@dataclass
class Difference:
    """What must be done for a destination to hold the planned sets."""

    data: list[ShardPlan] = field(default_factory=list)
    """The shards to write with their indexes."""
    indexes: list[ShardPlan] = field(default_factory=list)
    """The shards that are there, and lack only the right index."""
    replaced: list[str] = field(default_factory=list)
    """The keys of the data files to remove with their indexes. Either may be absent."""
    changing: set[SetPlan] = field(default_factory=set)
    unlinked: dict[str, Path] = field(default_factory=dict)
    """The files in `replaced` that are unlinked shards or placeholders, and where their headers can be read."""


class Receiver(ABC):
    """A kind of destination. A dry run only compares."""

    def __init__(self, transfer: Transfer) -> None:
        self._found, self._plans, self._destination, self._job, self._staging = transfer
        self._shards = shards_of(self._plans)
        # Each content remembers its checksum, and an index may have to be built.
        self._data = cache(ShardPlan.data)
        self._index: Callable[[ShardPlan], Content] = cache(lambda shard: shard.index(self._job))

    @abstractmethod
    def compare(self) -> Difference:
        """What the destination lacks. This raises `OutputError` if something is in the way."""

    @abstractmethod
    def transfer(self, difference: Difference) -> None:
        """Bring the bytes there and verify them, in a form that no reader takes for a set."""

    @abstractmethod
    def commit(self, difference: Difference) -> None:
        """Make the sets appear."""

    def describe(self, plan: SetPlan, difference: Difference) -> RelocatedSet:
        place, action = self._destination, self._action(plan, difference)
        keys = [shard.key for shard in plan.shards]
        return RelocatedSet(
            source=plan.source,
            paths=tuple(f"{place}/{key}" if place.is_archive else place.store.locate(key) for key in keys),
            rows=sum(shard.header.rows for shard in plan.shards),
            bytes_on_disk=sum(self._data(shard).size + self._index_size(shard) for shard in plan.shards),
            action=action,
            changes=() if action == "unchanged" else plan.changes,
            unlinked=plan.found.unlinked,
        )

    def _action(self, plan: SetPlan, difference: Difference) -> str:
        if self._job.move:
            return "moved"
        return "copied" if plan in difference.changing else "unchanged"

    def _index_size(self, shard: ShardPlan) -> int:
        if self._job.dry_run:
            return shard.index_entry.size if shard.index_entry else 0
        if self._destination.is_folder:
            return self._destination.path(shard.index_key).stat().st_size
        return self._index(shard).size


@contextmanager
def work_folder(destination: Place, source: Place) -> Iterator[Staging]:
    """Where files wait for their names on a disk. Taking it undoes what a killed run had half published."""
    folder = destination.path("")
    can_resume = source.is_remote and destination.is_folder
    with Staging(folder, destination.name) if destination.is_archive else incoming(folder) as staging:
        staging.resume("parts" if can_resume else None)
        try:
            yield staging
        except BaseException as error:
            # A download is worth going on from, unless it is what filled the disk.
            if can_resume and not isinstance(error, OSError) and any(staging.folder.glob("parts-*")):
                staging.keep()
            raise


class Holdings:
    """The files of a folder or a bucket that lie where the planned sets go.

    `replaceable` keys give way without `overwrite`. `spared` ones are the source's own.
    """

    def __init__(
        self,
        plans: Sequence[SetPlan],
        destination: Place,
        job: Relocation,
        *,
        replaceable: Collection[str] = (),
        spared: Collection[str] = (),
    ) -> None:
        self._plans, self._destination, self._job = plans, destination, job
        self._replaceable, self._spared = replaceable, spared
        self._targets = {shard.key for shard in shards_of(plans)}
        folders = sorted({plan.folder for plan in plans})
        store = destination.store
        self._entries = {
            entry.key: entry for folder in folders for entry in store.entries(folder, deep=False)
        }
        self._shard_keys: set[str] = set()
        self._placeholders: set[str] = set()
        self._unlinked: dict[str, Path] = {}
        self._neighbours = {folder: self._sets_in(folder) for folder in folders}

    @property
    def is_vacant(self) -> bool:
        """Whether no file but the source's own has a name that the sets need or replace."""
        for key in self._targets.difference(self._spared):
            if key in self._entries or key + INDEX_SUFFIX in self._entries:
                return False
        return not any(map(self._surplus, self._plans))

    def difference(self, source: Place, has_data: Matches, has_index: Matches) -> Difference:
        """This raises `OutputError` if something is in the way, or may be the source under another name."""

        def compare(shard: ShardPlan) -> tuple[bool, bool]:
            data, index = self._entries.get(shard.key), self._entries.get(shard.index_key)
            is_same = data is not None and has_data(shard, data)
            if data and not is_same:
                self._check_replaceable(data)
            # An index that must be built can be compared only once the data is there.
            is_comparable = is_same or not shard.needs_index
            is_same_index = index is not None and is_comparable and has_index(shard, index)
            if index and not is_same_index:
                self._check_replaceable(index)
            return is_same, is_same_index

        difference = Difference()
        shards = [(plan, shard) for plan in self._plans for shard in plan.shards]
        for plan in self._plans:
            for key in self._surplus(plan):
                self._check_replaceable(self._entries[key])
                if key not in difference.replaced:
                    difference.replaced.append(key)
                difference.changing.add(plan)
        verdicts = in_parallel(compare, [shard for _, shard in shards], self._job.access.workers)
        for (plan, shard), (is_same, is_same_index) in zip(shards, verdicts):
            if is_same and is_same_index:
                continue
            difference.changing.add(plan)
            if is_same:
                difference.indexes.append(shard)
                continue
            difference.data.append(shard)
            if shard.key in self._entries or shard.index_key in self._entries:
                difference.replaced.append(shard.key)
        difference.unlinked = {k: self._unlinked[k] for k in difference.replaced if k in self._unlinked}
        at_stake = difference.replaced + [shard.index_key for shard in difference.indexes]
        if self._job.move:
            at_stake += [key for _, shard in shards for key in shard.keys]
        refuse_aliases(source, source_entries(self._plans), self._destination, at_stake, self._job)
        return difference

    def _sets_in(self, folder: str) -> list[ShardSet]:
        """The sets whose names are like those that are planned."""
        plans = [plan for plan in self._plans if plan.folder == folder]
        families = {family(shard.name) for plan in plans for shard in plan.shards}

        def is_near(name: str) -> bool:
            return family(name) in families or any(plan.naming.fits(name) for plan in plans)

        root: Path | None = self._destination.folder
        if root is None:
            entries = list(self._entries.values())
            stand_in = self._job.cleanup.enter_context(
                standing_in(self._destination.store, entries, self._job.access.workers)
            )
            names = (key.removeprefix(folder) for key in self._entries if key.startswith(folder))
            data_names = (name for name in names if "/" not in name and not name.endswith(INDEX_SUFFIX))
            stand_in.add_headers(folder + name for name in data_names if is_near(name))
            root = stand_in.root
        sets = sets_in(root / folder, is_near)
        for found in sets:
            self._shard_keys.update(folder + shard.name for shard in (*found.shards, *found.stale))
            for shard in found.shards:
                if is_placeholder_file(shard):
                    self._placeholders.add(folder + shard.name)
                if found.unlinked or folder + shard.name in self._placeholders:
                    self._unlinked[folder + shard.name] = shard.path
        return sets

    def _surplus(self, plan: SetPlan) -> list[str]:
        """The other shards of the set of the same name, which must not stay beside the new ones."""
        surplus = []
        own = {shard.name for shard in plan.shards}
        for found in self._neighbours[plan.folder]:
            names = {shard.name for shard in found.shards}
            keys = [plan.folder + shard.name for shard in (*found.shards, *found.stale)]
            others = [key for key in keys if key not in self._targets and key not in self._spared]
            if not others or any(key in self._spared for key in keys):
                continue
            is_touched = bool(names & own) and not found.unlinked
            is_namesake = names <= set(plan.naming.names(len(names) + len(found.missing)))
            is_leftover = self._placeholders.issuperset(keys)
            if is_namesake or ((is_touched or is_leftover) and all(map(plan.naming.fits, names))):
                surplus += others
            elif _would_join(found, plan):
                raise OutputError(
                    f"{self._destination.store.locate(others[0])} would pass for one more of these unlinked "
                    "shards. Move it away, or choose another name."
                )
            elif is_touched and not all(key in self._replaceable for key in keys):
                place = self._destination.store.locate(plan.folder + min(names & own))
                raise OutputError(
                    f"{place} belongs to another set, so it is not replaced. Choose another name."
                )
        return surplus

    def _check_replaceable(self, entry: Entry) -> None:
        store = self._destination.store
        place, data_key = store.locate(entry.key), entry.key.removesuffix(INDEX_SUFFIX)
        if data_key in self._replaceable or data_key in self._placeholders:
            return
        if entry.size and data_key not in self._shard_keys:
            is_index = entry.key != data_key and _INDEX_COLUMN in store.read(
                entry, 0, min(entry.size, 64 * KIB)
            )
            if not is_index:
                raise OutputError(
                    f"{place} is not a MindRecord file, so it is not replaced. Choose another name."
                )
        if not self._job.overwrite:
            raise OutputError(
                f"{place} exists and differs. Choose another place, or replace its set with --overwrite."
            )


def _would_join(found: ShardSet, plan: SetPlan) -> bool:
    """Whether a stranger has the name and the layout of the shard after the last planned one."""
    if not (plan.found.unlinked and found.header and lists_only_itself(found.header)):
        return False
    is_next = found.path.name == plan.naming.names(len(plan.shards) + 1)[-1]
    return is_next and found.header.layout_key == plan.shards[0].header.layout_key
