"""A folder on a disk as the destination."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from mrtool._util.files import check_not_open, move_file, remove, sync_file
from mrtool.dataset.writing.staging import Placement
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.cache import Cache
from mrtool.relocation.checks import damaged_ranges
from mrtool.relocation.data_copy import receive
from mrtool.relocation.in_place import obstacle
from mrtool.relocation.indexes import build_index
from mrtool.relocation.plans import ShardPlan, shards_of
from mrtool.relocation.receivers import Difference, Holdings, Receiver, Transfer
from mrtool.storage.base import Entry, holds
from mrtool.storage.local import file_content


class ToFolder(Receiver):
    """Files are verified in a work folder, and then get their names under a journal."""

    def __init__(self, transfer: Transfer, cache: Cache | None) -> None:
        super().__init__(transfer)
        self._folder, self._cache = self._destination.path(""), cache
        self._staying: list[ShardPlan] = []
        self._staged_data: dict[ShardPlan, Path] = {}
        self._staged_indexes: dict[ShardPlan, Path] = {}

    def needs_no_copy(self) -> bool:
        """Whether the sets are to be mended or renamed where they lie."""
        if not self._found.has_data:
            return False
        is_same_folder = all(map(self._lies_here, self._shards))
        if is_same_folder and all(shard.name == shard.path.name for shard in self._shards):
            return True
        inputs = {shard.path.resolve() for shard in self._shards}
        for path in (self._folder / shard.key for shard in self._shards):
            if path.resolve() in inputs:
                raise OutputError(
                    f"{path} is a file of the source, which is never replaced. Choose another name."
                )
        if not (is_same_folder and self._job.move) or any(map(obstacle, self._plans)):
            return False
        return self._holdings().is_vacant

    def compare(self) -> Difference:
        for path in (self._folder / key for shard in self._shards for key in shard.keys):
            if path.is_dir():
                raise OutputError(f"{path} is a folder. Choose another destination.")
        if not self._job.dry_run:
            # The lock keeps the comparison true until the commit.
            self._staging()
        difference = self._holdings().difference(self._found.place, self._has_data, self._has_index)
        if difference.data or difference.replaced:
            # Unlinked shards that stay would load without the others, so they are published again with them.
            unlinked = shards_of(
                plan for plan in self._plans if plan.found.unlinked and plan in difference.changing
            )
            self._staying = [shard for shard in unlinked if shard not in difference.data]
            difference.data += self._staying
            difference.indexes = [shard for shard in difference.indexes if shard not in self._staying]
            difference.replaced += [shard.key for shard in self._staying]
        return difference

    def transfer(self, difference: Difference) -> None:
        staging, data = self._staging(), self._staged_data
        for number, shard in enumerate(difference.data):
            path = staging.path(f"linked-{number}")
            if self._link(shard, path):
                data[shard] = path
        shards = [*difference.data, *difference.indexes]
        wanted = [shard for shard in difference.data if shard not in data]
        index_bytes = sum(shard.index_entry.size for shard in shards if shard.index_entry)
        for shard, path in receive(self._found, wanted, staging, self._job, index_bytes).items():
            if shard.data_patch:
                shard.data_patch.apply(path)
            data[shard] = path
        for number, shard in enumerate(shards):
            self._staged_indexes[shard] = staging.path(f"index-{number}")
            self._write_index(shard, data.get(shard, self._folder / shard.key), self._staged_indexes[shard])

    def commit(self, difference: Difference) -> None:
        data, indexes = self._staged_data, self._staged_indexes
        if self._cache:
            self._cache.claim(
                [shard for shard in difference.data if shard not in self._staying], difference.replaced
            )
        for shard in difference.indexes:
            move_file(indexes[shard], self._folder / shard.index_key)
        self._staging().publish(
            [Placement(data[shard], indexes[shard], self._folder / shard.key) for shard in difference.data],
            [self._folder / key for key in difference.replaced],
        )

    def _lies_here(self, shard: ShardPlan) -> bool:
        """Whether the shard already lies in the folder that it goes to."""
        return (self._folder / shard.key).parent.resolve() == shard.path.parent.resolve()

    def _holdings(self) -> Holdings:
        spared = {
            plan.folder + shard.path.name
            for plan in self._plans
            for shard in plan.shards
            if self._found.has_data and self._lies_here(shard)
        }
        replaceable = self._cache.replaceable if self._cache else ()
        return Holdings(self._plans, self._destination, self._job, replaceable=replaceable, spared=spared)

    def _has_data(self, shard: ShardPlan, _entry: Entry) -> bool:
        if self._cache and self._cache.holds(shard):
            return True
        path = self._folder / shard.key
        if shard.data_patch:
            is_same = shard.data().equals(file_content(path))
        else:
            is_same = holds(self._found.store, shard.entry, file_content(path))
        return is_same and not damaged_ranges(path, shard.header)

    def _has_index(self, shard: ShardPlan, _entry: Entry) -> bool:
        if self._cache and self._cache.holds(shard):
            return True
        wanted = shard.index(self._job, self._folder / shard.key)
        return wanted.equals(file_content(self._folder / shard.index_key))

    def _link(self, shard: ShardPlan, staged: Path) -> bool:
        """Take over a file without copying it, if it is here already or is about to be deleted unchanged."""
        # A download that is taken up again may have left one.
        remove(staged)
        if shard in self._staying and _hard_link(self._folder / shard.key, staged):
            return True
        if not (self._job.move and self._found.has_data):
            return False
        check_not_open(shard.path)
        return not shard.data_patch and _hard_link(shard.path, staged)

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
