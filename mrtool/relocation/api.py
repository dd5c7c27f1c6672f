"""`mrtool.relocate` and `mrtool.fetch`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.errors import OutputError, UsageError
from mrtool.relocation.download import SetDownload, bring
from mrtool.relocation.in_place import delete_source, edit_in_place, recover
from mrtool.relocation.job import Relocation
from mrtool.relocation.places import NoSetError, Place, destination_at, find_at, source_at
from mrtool.relocation.plans import plan_sets, source_entries
from mrtool.relocation.result import RelocatedSet, RelocateResult
from mrtool.storage.connection import Access
from mrtool.storage.local import LocalStore
from mrtool.storage.parallel import DEFAULT_WORKERS
from mrtool.storage.urls import is_remote

_MOST_WORKERS = 64


def relocate(
    source: PathLike,
    destination: PathLike | None = None,
    *,
    move: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    endpoint: str | None = None,
    ca_bundle: PathLike | None = None,
    workers: int = DEFAULT_WORKERS,
    progress: bool = False,
) -> RelocateResult:
    """Copy sets to a folder, a new name, a bucket or an archive, so that MindSpore opens them there.

    Without a destination, their names and missing indexes are mended in place. Files that are already
    there and identical are skipped, and others are replaced only with `overwrite`. `move` deletes the
    source once the copy is verified. A destination is a folder if it exists as one or ends in a slash.
    """
    started = time.perf_counter()
    if destination is None and (move or overwrite):
        raise UsageError(f"--{'move' if move else 'overwrite'} needs a destination.")
    if destination is None and is_remote(source):
        raise UsageError(
            "Files in a bucket cannot be edited in place. Give a destination, and the copy is fixed."
        )
    with ExitStack() as cleanup:
        job = Relocation(_access(endpoint, ca_bundle, workers), cleanup, move, overwrite, dry_run, progress)
        origin = source_at(source, job)
        if destination is None:
            sets = _mend(origin, job)
        else:
            sets = _copy(origin, destination_at(destination, origin, job), job)
    return RelocateResult(tuple(sets), time.perf_counter() - started, dry_run, tuple(job.warnings))


def fetch(
    url: PathLike,
    folder: PathLike,
    *,
    overwrite: bool = False,
    endpoint: str | None = None,
    ca_bundle: PathLike | None = None,
    workers: int = DEFAULT_WORKERS,
    progress: bool = False,
) -> list[str]:
    """Make sure that `folder` has a verified copy of one set, and return its files as MindDataset takes them.

    `url` is in a bucket, or is a mounted folder or an archive. Any number of processes may call this at
    once: one copies, and the others wait. An earlier fetch that is stale or damaged is replaced; files
    of the same names that came another way only with `overwrite`.
    """
    if is_remote(folder):
        raise UsageError("fetch copies to a folder on a disk. To upload, use relocate.")
    with ExitStack() as cleanup:
        access = _access(endpoint, ca_bundle, workers)
        job = Relocation(access, cleanup, overwrite=overwrite, progress=progress, is_fetch=True)
        origin = source_at(url, job)
        (found,) = _copy(origin, destination_at(folder, origin, job), job)
    return [str(Path(path).absolute()) for path in found.paths]


def _access(endpoint: str | None, ca_bundle: PathLike | None, workers: int) -> Access:
    if not 1 <= workers <= _MOST_WORKERS:
        raise UsageError(f"--workers is {workers}, and must be from 1 to {_MOST_WORKERS}.")
    return Access(endpoint, ca_bundle, workers)


def _mend(source: Place, job: Relocation) -> list[RelocatedSet]:
    if source.is_archive:
        raise UsageError(f"{source} is an archive. Give a folder to unpack it to.")
    recover(source, job)
    return edit_in_place(plan_sets(find_at(source, job, job.scratch), None, job), source, job)


def _copy(source: Place, destination: Place, job: Relocation) -> list[RelocatedSet]:
    try:
        if destination.folder and not destination.is_archive:
            return bring(source, destination, destination.folder, job)
        if source.is_remote or source.is_archive:
            return _send_by_way_of_a_disk(source, destination, job)
        return _send(source, destination, job)
    except NoSetError as error:
        if not job.move:
            raise
        raise NoSetError(
            f"{error} Nothing was moved. If an earlier run did this move, look at {destination}."
        ) from None


def _send(source: Place, destination: Place, job: Relocation) -> list[RelocatedSet]:
    from mrtool.relocation.upload import SetUpload

    recover(source, job)
    found = find_at(source, job, job.scratch)
    plans = plan_sets(found, destination, job)
    upload = SetUpload(found, plans, destination, job)
    folder = destination.folder
    sets = upload.pack(folder / destination.name) if folder else upload.upload(source)
    if job.move and not job.dry_run:
        delete_source(source, source_entries(plans), destination, sets)
    return sets


def _send_by_way_of_a_disk(source: Place, destination: Place, job: Relocation) -> list[RelocatedSet]:
    """A set is inspected before it is sent, which needs its data on a disk."""
    folder = job.scratch()
    stopover = Place(LocalStore(folder), "")
    download = SetDownload(source, stopover, folder, replace(job, dry_run=False))
    arrived = {found.paths[0]: found for found in download.run()}
    _check_apart(source, [entry.key for entry in download.copied_entries], stopover, destination, job)
    sets = _send(stopover, destination, replace(job, move=False))
    if job.move and not job.dry_run:
        delete_source(source, download.copied_entries, destination, sets)
    return [
        replace(
            found,
            source=arrived[found.source].source,
            action="moved" if job.move else found.action,
            changes=arrived[found.source].changes + found.changes,
        )
        for found in sets
    ]


def _check_apart(
    source: Place, keys: Sequence[str], stopover: Place, destination: Place, job: Relocation
) -> None:
    """Refuse a destination whose set would take the place of the source."""
    if source.folder and destination.folder:
        is_source = (source.folder / source.name).resolve() == (
            destination.folder / destination.name
        ).resolve()
    else:
        inputs = [source.store.locate(key).partition("://")[2].rpartition("/") for key in keys]
        plans = plan_sets(find_at(stopover, job, job.scratch), destination, job)
        is_source = any(
            f"{folder}/" == destination.store.locate(plan.folder).partition("://")[2]
            and (plan.naming.fits(name) or name in {shard.name for shard in plan.shards})
            for plan in plans
            for folder, _, name in inputs
        )
    if is_source:
        raise OutputError(
            f"{destination} would replace the source, which is never done. Choose another place."
        )
