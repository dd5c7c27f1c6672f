"""A folder that many processes fetch into: the lock they queue at, and the record of what came from where."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from mrtool._util.display import listed
from mrtool._util.files import whole_file
from mrtool._util.notes import log
from mrtool.dataset.discovery import read_shard_file
from mrtool.dataset.writing.lock import Lock
from mrtool.format.checksums import digest, digest_json
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.aliases import refuse_aliases
from mrtool.relocation.job import RelocatedSet, Relocation
from mrtool.relocation.placeholders import is_placeholder
from mrtool.relocation.places import Place
from mrtool.relocation.plans import SetPlan, ShardPlan, shards_of
from mrtool.storage.base import Entry, content_of, is_visible

_RECORD, _LOCK = ".mrtool-cache.db", ".mrtool-cache-lock.db"
_SECONDS_BETWEEN_LOOKS = 0.05
_QUIET_LOOKS = 100
# File times advance in steps, and a change within the step of our own last write would not show.
_TIME_STEP_SECONDS = 0.02


class Copies(NamedTuple):
    """Sets at their new place, and the files of the source that they are verified copies of."""

    sets: list[RelocatedSet]
    originals: list[Entry]


@dataclass(frozen=True)
class _Shard:
    """A shard in the cache."""

    source: str
    """The source is empty for a set that was checked in place, and so is no copy."""
    origin: str
    """This digest stands for the files that it was made from."""
    status: list[list[int]]
    """The data file and the index had these sizes and times when they were verified."""
    header: str = ""
    """This digest stands for its header at that time."""


@dataclass(frozen=True)
class _Fetch:
    """A finished request."""

    listing: list[Entry]
    source_keys: list[str]
    origins: dict[str, str]
    sets: list[RelocatedSet]
    """The paths of these sets are keys of the cache."""


class Cache:
    def __init__(self, source: Place, destination: Place, job: Relocation) -> None:
        self._place, self._destination, self._job = source, destination, job
        self._folder = destination.path("")
        self._source = str(source) if source.folder is None else str(source.folder.resolve() / source.name)
        self.listing: list[Entry] = []
        """The files of the source, when they were last listed."""
        self._request = digest_json([self._source, destination.name])
        self._copies: dict[str, _Shard] = {}
        self._fetches: dict[str, _Fetch] = {}
        self._load()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for our turn. The system frees the lock of a process that dies, so the next one takes over."""
        lock = Lock(self._folder / _LOCK)
        try:
            looks = 0
            while self._is_writable() and not lock.take():
                looks += 1
                if looks == _QUIET_LOOKS:
                    log.warning(f"Waiting for another process that is fetching into {self._folder}.")
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            self._load()
            yield
        finally:
            lock.release()

    def current(self) -> Copies | None:
        """List the source, and give what this request made, if neither side has changed since it was served."""
        self.listing = self._place.entries()
        fetch = self._fetches.get(self._request)
        if fetch is None or not self._is_source_unchanged(fetch):
            return None
        if not all(self._is_intact(key, origin) for key, origin in fetch.origins.items()):
            return None
        source_keys = set(fetch.source_keys)
        originals = [entry for entry in fetch.listing if entry.key in source_keys]
        if self._job.move:
            keys = [key + suffix for key in fetch.origins for suffix in ("", INDEX_SUFFIX)]
            refuse_aliases(self._place, originals, self._destination, keys, self._job)
        locate, action = self._destination.store.locate, "moved" if self._job.move else "unchanged"
        sets = [
            replace(one, paths=tuple(map(locate, one.paths)), action=action, changes=()) for one in fetch.sets
        ]
        return Copies(sets, originals)

    def holds(self, shard: ShardPlan) -> bool:
        return self._is_intact(shard.key, self._origin(shard))

    @property
    def replaceable(self) -> set[str]:
        """The copies that newer ones may replace: those of this source or, for `fetch`, of any source."""
        sources = {copy.source for copy in self._copies.values()} if self._job.is_fetch else {self._source}
        return {
            key
            for key, copy in self._copies.items()
            if copy.source and copy.source in sources and not self._is_taken_over(key, copy)
        }

    def claim(self, shards: Sequence[ShardPlan], replaced: Sequence[str]) -> None:
        """Note that these are about to be written, so that a later run may replace what a kill leaves."""
        earlier = {self._copies[key].source for key in replaced if key in self._copies} - {"", self._source}
        if earlier and not self._job.overwrite:
            self._job.warn(
                f"{self._source} replaces the set of the same name that {self._folder} has from "
                f"{listed(sorted(earlier))}. To use both, fetch each into its own folder."
            )
        self._copies.update((shard.key, _Shard(self._source, "", [])) for shard in shards)
        self._save()

    def record(self, plans: Sequence[SetPlan], copies: Copies) -> None:
        """Note a finished request."""
        sets, keys = copies.sets, [entry.key for entry in copies.originals]
        if not keys:
            # The sets were mended in place, so the source itself has changed.
            self.listing = self._place.entries()
            keys = [key for shard in shards_of(plans) for key in shard.keys]
        origins = {shard.key: self._origin(shard) for shard in shards_of(plans)}
        for key, origin in origins.items():
            # Files that were already there are somebody else's, and are never replaced unasked.
            is_copy = key in self._copies and self._copies[key].source
            self._copies[key] = _Shard(
                self._source if is_copy else "", origin, self._status(key), self._header(key)
            )
        self._copies = {key: copy for key, copy in self._copies.items() if (self._folder / key).exists()}
        keyed = [replace(one, paths=tuple(s.key for s in plan.shards)) for plan, one in zip(plans, sets)]
        self._fetches[self._request] = _Fetch(_relevant(self.listing, keys), keys, origins, keyed)
        self._save()
        time.sleep(_TIME_STEP_SECONDS)

    @contextmanager
    def losing_its_source(self) -> Iterator[None]:
        """While the source is deleted, these are no mere copies that may be replaced. Then they are forgotten."""
        for key in self._fetches[self._request].origins:
            self._copies[key] = replace(self._copies[key], source="")
        self._save()
        yield
        for key in self._fetches.pop(self._request).origins:
            self._copies.pop(key, None)
        self._save()

    def _is_source_unchanged(self, fetch: _Fetch) -> bool:
        now, before = set(_relevant(self.listing, fetch.source_keys)), set(fetch.listing)
        if not self._job.move:
            return now == before
        # A move that was stopped has deleted some files, or left placeholders for them.
        return all(is_placeholder(content_of(self._place.store, entry)) for entry in now - before)

    def _origin(self, shard: ShardPlan) -> str:
        patches = [patch and digest(patch.head) for patch in (shard.data_patch, shard.index_patch)]
        return digest_json([self._source, list(map(asdict, shard.entries)), patches])

    def _is_intact(self, key: str, origin: str) -> bool:
        copy = self._copies.get(key)
        return copy is not None and (copy.origin, copy.status) == (origin, self._status(key))

    def _is_taken_over(self, key: str, copy: _Shard) -> bool:
        """Whether another sound shard has been put in its place. That is somebody's work, and not damage."""
        if not copy.header or copy.status == self._status(key):
            return False
        return self._header(key) not in ("", copy.header)

    def _header(self, key: str) -> str:
        """The digest is empty if the header is damaged. Names are left out, because no checksum covers them."""
        file = read_shard_file(self._folder / key)
        if not (file and file.header and file.header.is_intact):
            return ""
        return digest_json({**file.header.to_json(), "shard_addresses": None})

    def _status(self, key: str) -> list[list[int]]:
        try:
            found = [(self._folder / name).stat() for name in (key, key + INDEX_SUFFIX)]
        except OSError:
            return []
        return [[status.st_size, status.st_mtime_ns, status.st_ctime_ns] for status in found]

    def _is_writable(self) -> bool:
        if self._job.dry_run:
            return False
        self._folder.mkdir(parents=True, exist_ok=True)
        return os.access(self._folder, os.W_OK)

    def _load(self) -> None:
        self._copies, self._fetches = {}, {}
        # Without a readable record, files are compared with their source instead.
        with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
            document = json.loads((self._folder / _RECORD).read_bytes())
            self._copies = {
                key: _Shard(**copy) for key, copy in document["copies"].items() if is_visible(key)
            }
            for request, fetch in document["fetches"].items():
                listing = [Entry(**entry) for entry in fetch["listing"]]
                sets = [RelocatedSet(**one) for one in fetch["sets"]]
                origins = {key: fetch["origins"][key] for one in sets for key in one.paths}
                self._fetches[request] = _Fetch(listing, list(fetch["source_keys"]), origins, sets)

    def _save(self) -> None:
        if self._is_writable():
            document = {"copies": self._copies, "fetches": self._fetches}
            with whole_file(self._folder / _RECORD) as file:
                file.write(json.dumps(document, default=asdict).encode())


def _relevant(entries: Sequence[Entry], keys: Sequence[str]) -> list[Entry]:
    """The files that a set came from, and every index, because a new one is the sign of a new set."""
    known = set(keys)
    return [entry for entry in entries if entry.key in known or entry.key.endswith(INDEX_SUFFIX)]
