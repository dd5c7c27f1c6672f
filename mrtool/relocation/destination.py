"""What a destination already holds of the planned sets, and what is in their way."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mrtool._util.display import KIB
from mrtool.dataset.discovery import sets_in
from mrtool.dataset.names import family
from mrtool.dataset.sets import ShardSet
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.aliases import refuse_aliases
from mrtool.relocation.job import Relocation
from mrtool.relocation.placeholders import is_placeholder_file, lists_only_itself
from mrtool.relocation.places import Place
from mrtool.relocation.plans import SetPlan, ShardPlan, shards_of, source_entries
from mrtool.storage.base import Entry
from mrtool.storage.parallel import in_parallel
from mrtool.storage.stand_in import standing_in

Matches = Callable[[ShardPlan, Entry], bool]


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

    def action(self, plan: SetPlan, job: Relocation) -> str:
        return "moved" if job.move else "copied" if plan in self.changing else "unchanged"


class Destination:
    """`replaceable` keys give way without `overwrite`. `spared` ones are the source's own."""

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
        keys = {
            key + suffix for key in self._targets if key not in self._spared for suffix in ("", INDEX_SUFFIX)
        }
        return not (keys & self._entries.keys() or any(map(self._surplus, self._plans)))

    def difference(self, source: Place, has_data: Matches, has_index: Matches) -> Difference:
        """This raises `OutputError` if something is in the way, or may be the source under another name."""

        def compare(shard: ShardPlan) -> tuple[bool, bool]:
            data, index = self._entries.get(shard.key), self._entries.get(shard.index_key)
            is_same = data is not None and has_data(shard, data)
            if data and not is_same:
                self._check_replaceable(data)
            is_same_index = (
                index is not None and (is_same or not shard.needs_index) and has_index(shard, index)
            )
            if index and not is_same_index:
                self._check_replaceable(index)
            return is_same, is_same_index

        difference = Difference()
        shards = [(plan, shard) for plan in self._plans for shard in plan.shards]
        for plan in self._plans:
            for key in self._surplus(plan):
                self._check_replaceable(self._entries[key])
                difference.replaced += [] if key in difference.replaced else [key]
                difference.changing.add(plan)
        verdicts = in_parallel(compare, [shard for _, shard in shards], self._job.access.workers)
        for (plan, shard), (is_same, is_same_index) in zip(shards, verdicts):
            if not is_same and {shard.key, shard.index_key} & self._entries.keys():
                difference.replaced.append(shard.key)
            if not (is_same and is_same_index):
                (difference.indexes if is_same else difference.data).append(shard)
                difference.changing.add(plan)
        difference.unlinked = {k: self._unlinked[k] for k in difference.replaced if k in self._unlinked}
        at_stake = difference.replaced + [shard.index_key for shard in difference.indexes]
        if self._job.move:
            at_stake += [key for _, shard in shards for key in (shard.key, shard.index_key)]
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
            is_index = entry.key != data_key and b"PAGE_OFFSET_BLOB" in store.read(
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
