"""Mending, renaming and deleting sets where they lie. No data is copied."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from mrtool._util.walk import Walker
from mrtool.dataset.names import family
from mrtool.dataset.writing.journal import is_linked
from mrtool.dataset.writing.staging import Placement, Staging, undo_killed_appends
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX, index_path
from mrtool.relocation.checks import check_records
from mrtool.relocation.indexes import build_index
from mrtool.relocation.job import RelocatedSet, Relocation
from mrtool.relocation.placeholders import is_placeholder, put_placeholder
from mrtool.relocation.places import Place
from mrtool.relocation.plans import SetPlan, source_entries
from mrtool.relocation.receivers import Difference, Receiver
from mrtool.storage.base import Entry, changed, content_of
from mrtool.storage.local import LocalStore
from mrtool.storage.requests import RefusedError


def recover(source: Place, job: Relocation) -> None:
    """Put back what a killed run left half done at a source."""
    if source.folder is None:
        return
    folders = [source.folder] if source.name else [folder for folder, _ in Walker().walk(source.folder)]
    for folder in folders:
        if not job.dry_run:
            _staging(folder).recover()
            undo_killed_appends(folder)
        elif _staging(folder).folder.is_dir():
            job.warn(f"A run in {folder} has not finished. A real run would first undo its changes.")


def _staging(folder: Path) -> Staging:
    return Staging(folder, "in-place", shown=folder)


class InPlace(Receiver):
    """Each set gets the names of its plan, in the folder where it lies."""

    def compare(self) -> Difference:
        if self._job.is_fetch:
            for shard in self._shards:
                check_records(shard.path, shard.header, str(shard.path))
        difference = Difference()
        for plan in self._plans:
            if _is_renamed(plan) or any(shard.is_mended for shard in plan.shards):
                if reason := obstacle(plan):
                    raise OutputError(f"{reason}. Make a fixed copy instead: mrtool relocate SRC DST")
                difference.changing.add(plan)
        return difference

    def transfer(self, difference: Difference) -> None:
        """The data stays where it is."""

    def commit(self, difference: Difference) -> None:
        for plan in self._plans:
            if plan in difference.changing:
                _edit(plan, self._job)

    def _action(self, plan: SetPlan, difference: Difference) -> str:
        if _is_renamed(plan):
            return "moved"
        return "mended" if plan in difference.changing else "unchanged"


def _is_renamed(plan: SetPlan) -> bool:
    return any(shard.name != shard.path.name for shard in plan.shards)


def obstacle(plan: SetPlan) -> str | None:
    """Why the files of a set cannot be edited where they lie, if so."""
    if not os.access(plan.found.path.parent, os.W_OK):
        return f"{plan.found.path.parent} is read-only"
    edited = [shard.path for shard in plan.shards if shard.data_patch]
    edited += [index_path(shard.path) for shard in plan.shards if shard.index_patch]
    for path in edited:
        if is_linked(path):
            return f"{path} is a link, so editing it would spoil the file under its other name"
        if not os.access(path, os.W_OK):
            return f"{path} is read-only"
    return None


def _edit(plan: SetPlan, job: Relocation) -> None:
    folder, placements = plan.found.path.parent, []
    with _staging(folder) as staging:
        staging.resume(None)
        for number, shard in enumerate(plan.shards):
            index = index_path(shard.path)
            if shard.needs_index:
                index = staging.path(f"built-{number}")
                build_index(shard.path, shard.header, index, shard.name, progress=job.progress)
            final = folder / shard.name
            placements.append(Placement(shard.path, index, final, shard.data_patch, shard.index_patch))
        _check_unchanged(folder, source_entries([plan]))
        staging.publish(placements)


def delete_source(
    source: Place, entries: Iterable[Entry], destination: Place, sets: Sequence[RelocatedSet]
) -> None:
    """Delete the files that `sets` were copied from. Indexes go first, so that no part of a set ever loads."""
    ordered = sorted(entries, key=lambda entry: not entry.key.endswith(INDEX_SUFFIX))
    if source.folder is None:
        _delete_from_bucket(source, ordered, sets)
        return
    by_folder = defaultdict(list)
    for entry in ordered:
        by_folder[(source.folder / entry.key).parent].append(entry)
    for folder, own in by_folder.items():
        copies = [found for found in sets if source.is_archive or Path(found.source).parent == folder]
        with _staging(folder) as staging:
            staging.resume(None)
            _check_unchanged(folder, own)
            paths = [source.folder / entry.key for entry in own]
            staging.delete(paths, partial(_check_still_there, destination, copies))


def _delete_from_bucket(source: Place, entries: Sequence[Entry], sets: Sequence[RelocatedSet]) -> None:
    store = source.store
    present = {entry.key: entry for entry in source.entries()}
    for entry in entries:
        # A move that was stopped has deleted some files, or left placeholders for them.
        now = present.get(entry.key, entry)
        if now != entry and not is_placeholder(content_of(store, now)):
            raise changed(store.locate(entry.key))
    data = [entry for entry in entries if not entry.key.endswith(INDEX_SUFFIX)]
    for entry in entries:
        if entry.key.endswith(INDEX_SUFFIX):
            store.delete(entry.key)
    unlinked = {family(found.source) for found in sets if found.unlinked}
    for entry in data:
        if present.get(entry.key) == entry and family(store.locate(entry.key)) in unlinked:
            try:
                put_placeholder(store, entry.key, content_of(store, entry))
            except RefusedError as error:
                # Keys that may delete need not be allowed to write.
                if error.status != 403:
                    raise
                break
    for entry in data:
        store.delete(entry.key)


def _check_still_there(destination: Place, sets: Sequence[RelocatedSet]) -> None:
    """Check that the copy outlived its source. Two mounts or spellings may turn out to be one place."""
    paths = [path + suffix for found in sets for path in found.paths for suffix in ("", INDEX_SUFFIX)]
    if destination.is_archive:
        paths = [str(destination)]
    if destination.is_remote:
        store = destination.store
        folders = {path[: path.rfind("/") + 1].removeprefix(store.locate("")) for path in paths}
        there = {store.locate(entry.key) for folder in folders for entry in store.entries(folder, deep=False)}
        gone = [path for path in paths if path not in there]
    else:
        gone = [path for path in paths if not Path(path).is_file()]
    if gone:
        raise OutputError(
            f"{gone[0]} is a file of the source under another name, so nothing is deleted. Choose another place."
        )


def _check_unchanged(folder: Path, entries: Iterable[Entry]) -> None:
    for entry in entries:
        name = entry.key.rpartition("/")[2]
        now = LocalStore(folder).entry(name)
        if (now.size, now.version) != (entry.size, entry.version):
            raise changed(str(folder / name))
