"""Which shards belong together, judged by their headers and names alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.input_watch import InputWatch
from mrtool.dataset.names import Naming, family
from mrtool.errors import FormatError
from mrtool.format.header import Header


@dataclass(frozen=True, eq=False)
class ShardFile:
    """A data file with its header, or with the reason why that cannot be read."""

    path: Path
    header: Header | None
    error: FormatError | None = None
    since_header: InputWatch = field(default_factory=InputWatch)
    """This watch began before the header was read."""

    @property
    def name(self) -> str:
        return self.path.name

    def checked_header(self) -> Header:
        """The header, if it can be read, matches its checksum and has a schema that MindSpore opens."""
        try:
            if self.header is None:
                raise self.error or FormatError("it has no header")
            if not self.header.is_intact:
                raise FormatError("its header does not match its checksum", "checksum-mismatch")
            _ = self.header.schema
        except FormatError as error:
            raise unreadable(self.path, error) from None
        return self.header


@dataclass(frozen=True, eq=False)
class ShardSet:
    """The files of one set, whatever they are called now."""

    shards: tuple[ShardFile, ...]
    """The shards that exist, in order."""
    missing: tuple[str, ...] = ()
    """The names of shards that a header lists, but that do not exist."""
    stale: tuple[ShardFile, ...] = ()
    """Surplus shards of an earlier, larger set of the same name."""
    unlinked: bool = False
    """Whether each shard lists only itself, as FileWriter's `parallel_writer` leaves them."""

    @property
    def path(self) -> Path:
        """The first shard."""
        return self.shards[0].path

    @property
    def paths(self) -> list[Path]:
        return [shard.path for shard in self.shards]

    @property
    def header(self) -> Header | None:
        """The first header that can be read."""
        return next((shard.header for shard in self.shards if shard.header), None)

    @property
    def headers(self) -> list[Header]:
        """All that can be read."""
        return [shard.header for shard in self.shards if shard.header]

    @property
    def rows(self) -> int:
        """The rows that those headers list."""
        return sum(header.rows for header in self.headers)

    def watch_with(self, watch: Callable[[list[Path]], None]) -> None:
        """Hand the shards to a run's watch, if they are still the files that the headers came from."""
        watch(self.paths)
        for shard in self.shards:
            shard.since_header.check()

    def checked_headers(self) -> list[Header]:
        """The header of each shard, if the set is whole."""
        if self.missing:
            raise unreadable(self.path, FormatError(f"its set lacks {listed(self.missing)}", "shard-missing"))
        return [shard.checked_header() for shard in self.shards]


def check_is_whole(path: Path, header: Header) -> None:
    if path.stat().st_size < header.data_end:
        raise unreadable(path, FormatError("it is shorter than its header says", "truncated"))


def unreadable(path: Path, error: FormatError) -> FormatError:
    """An error of the format layer as a sentence that names its file."""
    reason = str(error).rstrip(".")
    return FormatError(f"{path} cannot be read: {reason}. Run mrtool inspect on it for a remedy.", error.code)


@dataclass(eq=False)
class _Group:
    """Readable shards that claim different places in one list."""

    header: Header
    places: dict[int, ShardFile]

    @property
    def absent(self) -> list[str]:
        return [name for place, name in enumerate(self.header.shard_names) if place not in self.places]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.places[place].name for place in sorted(self.places))

    @property
    def origin(self) -> tuple[str | None, str, int]:
        header = self.header
        return (header.stamp.set_id if header.stamp else None, header.layout_key, len(header.shard_addresses))


def group_shards(files: Iterable[ShardFile]) -> list[ShardSet]:
    """Sort the data files of one folder into sets, in order of name."""
    files = sorted(files, key=lambda file: file.name)
    broken = {file.name: file for file in files if file.header is None}
    groups = _join_half_renamed(_groups(files))
    whole = {group.names[0]: group for group in groups if group.names == group.header.shard_names}
    stale: dict[_Group, list[ShardFile]] = defaultdict(list)
    current = []
    for group in groups:
        successor = whole.get(group.header.shard_names[0])
        if successor and set(successor.names) <= set(group.absent):
            stale[successor] += group.places.values()
        else:
            current.append(group)
    sets = [replace(_with_broken(group, broken), stale=tuple(stale[group])) for group in current]
    sets += [ShardSet((file,)) for file in broken.values()]
    return sorted(_join_unlinked(sets), key=lambda found: found.path.name)


def _groups(files: Sequence[ShardFile]) -> list[_Group]:
    claims: dict[object, list[_Group]] = defaultdict(list)
    for file in files:
        if header := file.header:
            single = _Group(header, {header.shard_id: file})
            claims[single.origin, header.shard_names].append(single)
    groups = []
    for singles in claims.values():
        # Copies of one set claim the same places, and only their names tell them apart.
        has_copies = len({single.header.shard_id for single in singles}) < len(singles)
        by_family: dict[object, list[_Group]] = defaultdict(list)
        for single in singles:
            relatives = by_family[family(single.names[0]) if has_copies else None]
            home = next((group for group in relatives if single.header.shard_id not in group.places), None)
            if home:
                home.places.update(single.places)
            else:
                relatives.append(single)
                groups.append(single)
    return groups


def _join_half_renamed(groups: list[_Group]) -> list[_Group]:
    """Join the halves of a set of which only some headers list the present names."""
    partial = [group for group in groups if group.absent]
    for group in partial:
        for other in partial:
            if other is not group and group.places and other.places and other.origin == group.origin:
                joined = _Group(group.header, {**other.places, **group.places})
                if joined.names == group.header.shard_names and not group.places.keys() & other.places.keys():
                    group.places, other.places = joined.places, {}
    return [group for group in groups if group.places]


def _with_broken(group: _Group, broken: dict[str, ShardFile]) -> ShardSet:
    """The set of a group, which takes the unreadable files that it lists out of `broken`."""
    for place, name in enumerate(group.header.shard_names):
        if place not in group.places and name in broken:
            group.places[place] = broken.pop(name)
    return ShardSet(tuple(group.places[place] for place in sorted(group.places)), tuple(group.absent))


def _join_unlinked(sets: list[ShardSet]) -> list[ShardSet]:
    relatives: dict[object, list[ShardSet]] = defaultdict(list)
    for found in sets:
        header = found.header
        if header and len(header.shard_addresses) == 1 and not header.stamp:
            before, after = family(found.path.name)
            if not after and before != found.path.name:
                relatives[before, header.layout_key].append(found)
    for members in relatives.values():
        naming = Naming(Path(family(members[0].path.name)[0] + "{shard}"))
        if len(members) > 1 and [member.path.name for member in members] == naming.names(len(members)):
            stale = tuple(file for member in members for file in member.stale)
            joined = ShardSet(tuple(member.shards[0] for member in members), stale=stale, unlinked=True)
            sets = [found for found in sets if found not in members] + [joined]
    return sets
