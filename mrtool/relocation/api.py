"""`mrtool.relocate` and `mrtool.fetch`, and their steps: find, plan, compare, transfer, commit, delete the source."""

from __future__ import annotations

import time
from contextlib import ExitStack, nullcontext
from functools import cache as once
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import UsageError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.aliases import refuse_own_place
from mrtool.relocation.cache import Cache, Copies
from mrtool.relocation.checks import refuse_faults
from mrtool.relocation.data_copy import with_data
from mrtool.relocation.in_place import InPlace, delete_source, recover
from mrtool.relocation.job import RelocatedSet, RelocateResult, Relocation
from mrtool.relocation.places import NoSetError, Place, destination_at, find_at, incoming, source_at
from mrtool.relocation.plans import plan_sets, source_entries
from mrtool.relocation.receivers import Receiver, Transfer, work_folder
from mrtool.relocation.to_bucket import ToBucket
from mrtool.relocation.to_folder import ToFolder
from mrtool.storage.base import DEFAULT_WORKERS
from mrtool.storage.connection import Access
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
        if destination is None and origin.is_archive:
            raise UsageError(f"{origin} is an archive. Give a folder to unpack it to.")
        place = None if destination is None else destination_at(destination, origin, job)
        try:
            sets = _relocate_sets(origin, place, job)
        except NoSetError as error:
            if place is None or not move:
                raise
            # A finished move and a mistyped source look alike, so both fail, as with `mv`.
            is_filled = any(entry.key.endswith(INDEX_SUFFIX) or place.is_archive for entry in place.entries())
            hint = (
                f" If you ran this command before, it has finished: the set is at {place}."
                if is_filled
                else ""
            )
            raise NoSetError(f"Nothing was moved. {error}{hint}") from None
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
        (found,) = _relocate_sets(origin, destination_at(folder, origin, job), job)
    return [str(Path(path).absolute()) for path in found.paths]


def _access(endpoint: str | None, ca_bundle: PathLike | None, workers: int) -> Access:
    if not 1 <= workers <= _MOST_WORKERS:
        raise UsageError(f"--workers is {workers}, and must be from 1 to {_MOST_WORKERS}.")
    return Access(endpoint, ca_bundle, workers)


def _relocate_sets(source: Place, destination: Place | None, job: Relocation) -> list[RelocatedSet]:
    """Without a destination, the sets are mended where they lie."""
    cache = None
    if destination and destination.is_folder and (source.is_remote or job.is_fetch):
        cache = Cache(source, destination, job)
    if cache and not job.move:
        # A complete cache is served without waiting for its lock.
        if known := cache.current():
            return known.sets
        if source.is_remote and not cache.listing:
            # This raises before the lock makes a folder for nothing.
            find_at(source, job, job.scratch, cache.listing)
    with cache.locked() if cache else nullcontext():
        known = cache.current() if cache else None
        sets, originals = known or _copy(source, destination, job, cache)
        if destination and job.move and not job.dry_run:
            with cache.losing_its_source() if cache else nullcontext():
                delete_source(source, originals, destination, sets)
    return sets


def _copy(source: Place, destination: Place | None, job: Relocation, cache: Cache | None) -> Copies:
    place = destination or source
    recover(source, job)
    if destination and place.is_folder and not job.dry_run:
        # This comes before the source is looked at, which may lie in the same folder.
        work = incoming(place.path(""))
        if job.move or work.is_half_published:
            work.recover()
    archive = source.entries() if source.is_archive else []
    with ExitStack() as stack:

        @once
        def staging() -> Staging:
            return stack.enter_context(work_folder(place, source))

        def unpacking_folder() -> Path:
            return staging().folder if place.is_folder and not job.dry_run else job.scratch()

        found = find_at(source, job, unpacking_folder, cache.listing if cache else None)
        plans = plan_sets(found, destination, job)
        # What leaves for a bucket or an archive is inspected whole, which needs its data on a disk.
        if not place.is_folder and not found.has_data:
            refuse_own_place(source, plans, place)
            plans = with_data(found, plans, job)
        transfer = Transfer(found, plans, place, job, staging)
        receiver = _receiver(transfer, cache) if destination else InPlace(transfer)
        difference = receiver.compare()
        for plan in plans:
            if not place.is_folder and (job.move or plan in difference.changing):
                refuse_faults(plan.found, found, job, quick=False)
        if difference.changing and not job.dry_run:
            receiver.transfer(difference)
            receiver.commit(difference)
        sets = [receiver.describe(plan, difference) for plan in plans]
    originals = archive or source_entries(plans)
    copies = Copies(sets, [] if isinstance(receiver, InPlace) else originals)
    if cache and not job.dry_run:
        cache.record(plans, copies)
    return copies


def _receiver(transfer: Transfer, cache: Cache | None) -> Receiver:
    if transfer.destination.is_remote:
        return ToBucket(transfer)
    if transfer.destination.is_archive:
        # The code for archives is slow to import.
        from mrtool.relocation.to_archive import ToArchive

        return ToArchive(transfer)
    to_folder = ToFolder(transfer, cache)
    return InPlace(transfer) if to_folder.needs_no_copy() else to_folder
