"""Sending sets from a disk to a bucket or into an archive. Names are mended on the way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash

from mrtool._util.display import listed
from mrtool._util.progress import progress_bar
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.checks import refuse_faults
from mrtool.relocation.destination import Destination, Difference
from mrtool.relocation.job import Relocation
from mrtool.relocation.placeholders import put_placeholder
from mrtool.relocation.places import FoundSets, Place
from mrtool.relocation.plans import SetPlan, ShardPlan, shards_of
from mrtool.relocation.result import RelocatedSet
from mrtool.storage.archives import members, write_archive
from mrtool.storage.base import Content, StorageError, holds
from mrtool.storage.bucket import NotStoredError
from mrtool.storage.local import check_space, file_content
from mrtool.storage.parallel import files_at_once, in_parallel


class SetUpload:
    def __init__(
        self, found: FoundSets, plans: Sequence[SetPlan], destination: Place, job: Relocation
    ) -> None:
        self._found, self._plans, self._destination, self._job = found, plans, destination, job
        self._shards = shards_of(plans)
        self._data = cache(ShardPlan.data)
        self._index = cache(lambda shard: shard.index(job))

    def upload(self, source: Place) -> list[RelocatedSet]:
        store, job = self._destination.store, self._job
        difference = Destination(self._plans, self._destination, job).difference(
            source,
            lambda shard, entry: holds(store, entry, self._data(shard)),
            lambda shard, entry: holds(store, entry, self._index(shard)),
        )
        self._refuse_faults([plan for plan in self._plans if job.move or plan in difference.changing])
        if not job.dry_run:
            self._write(difference)
        return [
            plan.described(self._destination, difference.action(plan, job), job, self._index)
            for plan in self._plans
        ]

    def pack(self, path: Path) -> list[RelocatedSet]:
        job = self._job
        if job.dry_run:
            is_there = self._is_packed(path)
        else:
            with Staging(path.parent, path.name) as staging:
                staging.resume(None)
                is_there = self._is_packed(path)
                if not is_there:
                    self._write_archive(staging.path("archive"), path)
                    staging.replace(staging.path("archive"), path)
        action = "moved" if job.move else "unchanged" if is_there else "copied"
        return [plan.described(self._destination, action, job, self._index) for plan in self._plans]

    def _write(self, difference: Difference) -> None:
        """Old indexes go first and new ones come last, so that no state in between passes for a set."""
        store, job = self._destination.store, self._job
        data = {shard.key: self._data(shard) for shard in difference.data}
        indexes = {s.index_key: self._index(s) for s in (*difference.data, *difference.indexes)}
        unlinked = {s.key for plan in self._plans if plan.found.unlinked for s in plan.shards} & data.keys()
        self._clear(difference, unlinked | (difference.unlinked.keys() & data.keys()))
        # They go in order, because a gap in the numbers would cut the placeholders off from shards that stay.
        for key in sorted(unlinked):
            put_placeholder(store, key, data[key])

        def send(file: tuple[str, Content]) -> None:
            key, content = file
            try:
                store.write(key, content, advance)
            except NotStoredError:
                if key in unlinked:
                    put_placeholder(store, key, content)
                raise

        total = sum(content.size for content in (*data.values(), *indexes.values()))
        with progress_bar("Uploading", total, show=job.progress) as advance:
            for files in (data, indexes):
                in_parallel(send, files.items(), files_at_once(files.values(), job.access.workers))

    def _clear(self, difference: Difference, written_over: Set[str]) -> None:
        """Remove what is replaced, in such a way that no smaller set of unlinked shards is ever left."""
        store, workers, unlinked = self._destination.store, self._job.access.workers, difference.unlinked
        in_parallel(store.delete, [key + INDEX_SUFFIX for key in difference.replaced], workers)
        in_parallel(lambda key: put_placeholder(store, key, file_content(unlinked[key])), unlinked, workers)
        doomed = [key for key in difference.replaced if key not in written_over]
        in_parallel(store.delete, [key for key in doomed if key not in unlinked], workers)
        for key in sorted(unlinked.keys() & doomed, reverse=True):
            store.delete(key)

    def _is_packed(self, path: Path) -> bool:
        """Whether the archive is there already. If not, it is checked that it may be written."""
        with suppress(StorageError):
            if path.is_file() and self._is_all_in(path):
                return True
        if path.exists() and not self._job.overwrite:
            raise OutputError(
                f"{path} exists and differs. Choose another name, or replace it with --overwrite."
            )
        self._refuse_faults(self._plans)
        return False

    def _is_all_in(self, path: Path) -> bool:
        files = self._files()
        if not self._job.move:
            return _holds_exactly(path, files)
        held = dict(_compared(path, files))
        lacking = [key for key in files if not held.get(key)]
        others = sorted(held.keys() - files.keys())
        # A move that was stopped as it deleted leaves a part of the source, and the only copy of the rest here.
        if others and all(key.endswith(INDEX_SUFFIX) for key in lacking):
            if lacking:
                raise OutputError(
                    f"{path} holds these shards and more ({listed(others, 3)}), as after a move that was "
                    "stopped, so it is not replaced. Choose another name, or remove the source by hand."
                )
            self._job.warn(f"{path} already holds these sets, and is kept with its {listed(others, 3)}.")
        return not lacking

    def _write_archive(self, staged: Path, path: Path) -> None:
        files = self._files()
        # Padding shrinks to almost nothing.
        check_space(path.parent, sum(page.page_size for s in self._shards for page in s.header.pages))
        total = sum(content.size for content in files.values())
        with progress_bar(f"Packing {path.name}", total, show=self._job.progress) as advance:
            write_archive(staged, path.name, files, advance)
        if not _holds_exactly(staged, files):
            raise OutputError(f"{path} did not read back as it was written. Check the disk.")

    def _files(self) -> dict[str, Content]:
        """Indexes come last, so that what a lenient tool unpacks from a cut archive does not load."""
        return {s.key: self._data(s) for s in self._shards} | {
            s.index_key: self._index(s) for s in self._shards
        }

    def _refuse_faults(self, plans: Sequence[SetPlan]) -> None:
        for plan in plans:
            refuse_faults(plan.found, self._found, self._job, quick=False)


def _holds_exactly(archive: Path, files: Mapping[str, Content]) -> bool:
    seen = set()
    for key, is_same in _compared(archive, files):
        if not is_same:
            return False
        seen.add(key)
    return seen == files.keys()


def _compared(archive: Path, files: Mapping[str, Content]) -> Iterator[tuple[str, bool]]:
    """Each name in an archive, and whether it has the content that `files` has for it."""
    for member in members(archive):
        content = files.get(member.key)
        if content is None or content.size != member.size:
            yield member.key, False
            continue
        hasher = xxhash.xxh3_128()
        for chunk in member.chunks:
            hasher.update(chunk)
        yield member.key, hasher.hexdigest() == content.checksum.digest
