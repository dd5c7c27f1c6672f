"""`mrtool.relocate` and `mrtool.fetch`."""

from __future__ import annotations

import time
from contextlib import ExitStack
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.errors import UsageError
from mrtool.relocation.job import RelocateResult, Relocation
from mrtool.relocation.places import NoSetError, destination_at, source_at
from mrtool.relocation.steps import relocate_sets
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
            sets = relocate_sets(origin, place, job)
        except NoSetError as error:
            if not move:
                raise
            raise NoSetError(
                f"{error} Nothing was moved. If an earlier run did this move, look at {place}."
            ) from None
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
        (found,) = relocate_sets(origin, destination_at(folder, origin, job), job)
    return [str(Path(path).absolute()) for path in found.paths]


def _access(endpoint: str | None, ca_bundle: PathLike | None, workers: int) -> Access:
    if not 1 <= workers <= _MOST_WORKERS:
        raise UsageError(f"--workers is {workers}, and must be from 1 to {_MOST_WORKERS}.")
    return Access(endpoint, ca_bundle, workers)
