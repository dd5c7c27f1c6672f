"""The steps of every relocation: find, plan, compare, transfer, commit, and delete the source."""

from __future__ import annotations

from contextlib import ExitStack, nullcontext
from functools import cache as once
from pathlib import Path

from mrtool.dataset.writing.staging import Staging
from mrtool.relocation.aliases import refuse_own_place
from mrtool.relocation.cache import Cache, Copies
from mrtool.relocation.checks import refuse_faults
from mrtool.relocation.data_copy import with_data
from mrtool.relocation.in_place import InPlace, delete_source, recover
from mrtool.relocation.job import RelocatedSet, Relocation
from mrtool.relocation.places import Place, find_at, incoming
from mrtool.relocation.plans import plan_sets, source_entries
from mrtool.relocation.receivers import Receiver, Transfer, work_folder
from mrtool.relocation.to_bucket import ToBucket
from mrtool.relocation.to_folder import ToFolder


def relocate_sets(source: Place, destination: Place | None, job: Relocation) -> list[RelocatedSet]:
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
    originals = [] if isinstance(receiver, InPlace) else archive or source_entries(plans)
    copies = Copies(sets, originals)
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
