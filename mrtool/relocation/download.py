"""Bringing sets into a folder on a disk, from another folder, a bucket or an archive."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from mrtool._util.files import check_not_open, move_file, remove, sync_file
from mrtool._util.progress import progress_bar
from mrtool.dataset.writing.staging import Placement, Staging
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.aliases import refuse_aliases
from mrtool.relocation.cache import Cache
from mrtool.relocation.checks import check_records, damaged_extents
from mrtool.relocation.data_copy import DataCopy
from mrtool.relocation.destination import Destination, Difference
from mrtool.relocation.in_place import delete_source, edit_in_place, obstacle, recover
from mrtool.relocation.indexes import build_index
from mrtool.relocation.job import Relocation
from mrtool.relocation.places import FoundSets, Place, find_at, incoming
from mrtool.relocation.plans import SetPlan, ShardPlan, plan_sets, shards_of, source_entries
from mrtool.relocation.result import RelocatedSet
from mrtool.storage.base import Entry, holds
from mrtool.storage.local import LocalStore, check_space, file_content
from mrtool.storage.parallel import files_at_once, in_parallel
from mrtool.storage.stand_in import damaged


def bring(source: Place, destination: Place, folder: Path, job: Relocation) -> list[RelocatedSet]:
    """Copy or move to `destination`, which lies in `folder`."""
    if not (source.is_remote or job.is_fetch):
        download = SetDownload(source, destination, folder, job)
        sets = download.run()
        if job.move and not job.dry_run:
            delete_source(source, download.copied_entries, destination, sets)
        return sets
    cache = Cache(source, destination, folder, job)
    entries = source.entries()
    if not job.move and (known := cache.current(entries)):
        return known
    if source.is_remote and not entries and not job.move:
        find_at(source, job, job.scratch, entries)
    with cache.locked():
        entries = source.entries()
        known = cache.current(entries)
        if known and job.move:
            refuse_aliases(source, cache.source_entries(), destination, cache.copied_keys(), job)
        sets = known or SetDownload(source, destination, folder, job, cache).run(entries)
        if job.move and not job.dry_run:
            cache.release()
            delete_source(source, cache.source_entries(), destination, sets)
            cache.forget()
    return sets


class SetDownload:
    def __init__(
        self, source: Place, destination: Place, folder: Path, job: Relocation, cache: Cache | None = None
    ) -> None:
        self._source, self._destination, self._folder = source, destination, folder
        self._job, self._cache = job, cache
        self._stack = ExitStack()
        self.copied_entries: list[Entry] = []
        """The files of the source that now have a verified copy."""

    def run(self, entries: Sequence[Entry] | None = None) -> list[RelocatedSet]:
        source, job = self._source, self._job
        recover(source, job)
        if not job.dry_run and (job.move or incoming(self._folder).is_half_published):
            # This comes before the source is looked at, which may lie in the same folder.
            incoming(self._folder).recover()
        archive = source.entries() if source.is_archive else []
        with self._stack:
            found = find_at(
                source, job, lambda: job.scratch() if job.dry_run else self._staging.folder, entries
            )
            plans = plan_sets(found, self._destination, job)
            shards = shards_of(plans)
            if self._stays(found, plans):
                for shard in shards if job.is_fetch else ():
                    check_records(shard.path, shard.header, str(shard.path))
                sets = edit_in_place(plans, self._destination, job)
                entries = source.entries() if self._cache else None
                keys = [key for shard in shards for key in (shard.key, shard.index_key)]
            else:
                sets = self._copy(found, plans)
                self.copied_entries = archive or source_entries(plans)
                keys = [entry.key for entry in self.copied_entries]
        if self._cache and entries is not None and not job.dry_run:
            self._cache.record(plans, sets, entries, keys)
        return sets

    @cached_property
    def _staging(self) -> Staging:
        """Taking it undoes what a killed run had half published."""
        staging = self._stack.enter_context(incoming(self._folder))

        def keep_parts(_type: object, error: BaseException | None, _traceback: object) -> None:
            # A download is worth going on from, unless it is what filled the disk.
            if error and not isinstance(error, OSError) and any(staging.folder.glob("parts-*")):
                staging.keep()

        if self._source.is_remote:
            self._stack.push(keep_parts)
        staging.resume("parts" if self._source.is_remote else None)
        return staging

    def _stays(self, found: FoundSets, plans: Sequence[SetPlan]) -> bool:
        """Whether the sets are to be mended or renamed where they lie."""
        if not found.has_data:
            return False
        targets = {shard: self._folder / shard.key for shard in shards_of(plans)}
        is_same_folder = all(
            target.parent.resolve() == s.path.parent.resolve() for s, target in targets.items()
        )
        if is_same_folder and all(shard.name == shard.path.name for shard in targets):
            return True
        inputs = {shard.path.resolve() for shard in targets}
        for target in targets.values():
            if target.resolve() in inputs:
                raise OutputError(
                    f"{target} is a file of the source, which is never replaced. Choose another name."
                )
        if not (is_same_folder and self._job.move) or any(map(obstacle, plans)):
            return False
        return self._comparison(found, plans).is_vacant

    def _comparison(self, found: FoundSets, plans: Sequence[SetPlan]) -> Destination:
        spared = {
            plan.folder + shard.path.name
            for plan in plans
            for shard in plan.shards
            if found.has_data and (self._folder / plan.folder).resolve() == shard.path.parent.resolve()
        }
        replaceable = self._cache.replaceable if self._cache else ()
        return Destination(plans, self._destination, self._job, replaceable=replaceable, spared=spared)

    def _copy(self, found: FoundSets, plans: Sequence[SetPlan]) -> list[RelocatedSet]:
        job, cache = self._job, self._cache

        def has_data(shard: ShardPlan, _entry: Entry) -> bool:
            if cache and cache.holds(shard):
                return True
            path = self._folder / shard.key
            if shard.data_patch:
                is_same = shard.data().equals(file_content(path))
            else:
                is_same = holds(found.store, shard.entry, file_content(path))
            return is_same and not damaged_extents(path, shard.header)

        def has_index(shard: ShardPlan, _entry: Entry) -> bool:
            data, present = self._folder / shard.key, file_content(self._folder / shard.index_key)
            return bool(cache and cache.holds(shard)) or shard.index(job, data).equals(present)

        for key in (key for shard in shards_of(plans) for key in (shard.key, shard.index_key)):
            if (self._folder / key).is_dir():
                raise OutputError(f"{self._folder / key} is a folder. Choose another destination.")
        if not job.dry_run:
            _ = self._staging
        difference = self._comparison(found, plans).difference(self._source, has_data, has_index)
        if difference.changing and not job.dry_run:
            self._write(found, plans, difference)
        return [plan.described(self._destination, difference.action(plan, job), job) for plan in plans]

    def _write(self, found: FoundSets, plans: Sequence[SetPlan], difference: Difference) -> None:
        new = difference.data
        # Unlinked shards that stay would load without the others, so they are published again with them.
        unlinked = shards_of(plan for plan in plans if plan.found.unlinked and plan in difference.changing)
        staying = [shard for shard in unlinked if shard not in new and (new or difference.replaced)]
        difference = Difference(
            new + staying,
            [shard for shard in difference.indexes if shard not in staying],
            difference.replaced + [shard.key for shard in staying],
        )
        data = self._stage_data(found, difference, staying)
        data.update((shard, self._folder / shard.key) for shard in difference.indexes)
        indexes = {shard: self._staging.path(f"index-{number}") for number, shard in enumerate(data)}
        for shard, path in indexes.items():
            self._write_index(shard, data[shard], path)
        if self._cache:
            self._cache.claim(new, difference.replaced)
        for shard in difference.indexes:
            move_file(indexes[shard], self._folder / shard.index_key)
        self._staging.publish(
            [Placement(data[shard], indexes[shard], self._folder / shard.key) for shard in difference.data],
            [self._folder / key for key in difference.replaced],
        )

    def _stage_data(
        self, found: FoundSets, difference: Difference, staying: Sequence[ShardPlan]
    ) -> dict[ShardPlan, Path]:
        """A verified and mended data file in the work folder for each shard."""
        job, staging = self._job, self._staging
        linked = {}
        for number, shard in enumerate(difference.data):
            path = staging.path(f"linked-{number}")
            # A download that is taken up again may have left one.
            remove(path)
            is_linked = shard in staying and _hard_link(self._folder / shard.key, path)
            if is_linked or self._link(found, shard, path):
                linked[shard] = path
        copies = {s: DataCopy(s, found.store, staging, job) for s in difference.data if s not in linked}
        wanted = {path for copy in copies.values() for path in (copy.path, copy.log_path)}
        for path in {*staging.folder.glob("data-*"), *staging.folder.glob("parts-*")} - wanted:
            path.unlink()
        indexes = sum(s.index_entry.size for s in (*difference.data, *difference.indexes) if s.index_entry)
        check_space(self._folder, indexes + sum(copy.bytes_missing for copy in copies.values()))
        label = "Downloading" if self._source.is_remote else "Copying"
        with progress_bar(label, sum(shard.entry.size for shard in copies), show=job.progress) as advance:
            at_once = files_at_once((shard.original for shard in copies), job.access.workers)
            paths = in_parallel(
                lambda copy: copy.run(advance), copies.values(), at_once if self._source.is_remote else 1
            )
        return {**linked, **dict(zip(copies, paths))}

    def _link(self, found: FoundSets, shard: ShardPlan, staged: Path) -> bool:
        """Take over a file without copying it, if it is ours or is about to be deleted unchanged."""
        if not isinstance(found.store, LocalStore):
            return False
        path = found.store.path(shard.entry.key)
        if self._source.is_archive:
            if damaged_extents(path, shard.header):
                raise damaged(found.store.locate(shard.entry.key))
            path.replace(staged)
            if shard.data_patch:
                shard.data_patch.apply(staged)
            return True
        if self._job.move:
            check_not_open(path)
        return self._job.move and not shard.data_patch and _hard_link(path, staged)

    def _write_index(self, shard: ShardPlan, data: Path, path: Path) -> None:
        if shard.needs_index:
            build_index(data, shard.header, path, shard.name, progress=self._job.progress)
            return
        content = shard.index(self._job)
        with path.open("wb") as file:
            file.writelines(content.chunks())
            sync_file(file)
        if not content.equals(file_content(path)):
            raise OutputError(
                f"The copy of {shard.name}{INDEX_SUFFIX} did not read back as written. Check the disk."
            )


def _hard_link(path: Path, link: Path) -> bool:
    with suppress(OSError):
        if not path.is_symlink():
            os.link(path, link)
            return True
    return False
