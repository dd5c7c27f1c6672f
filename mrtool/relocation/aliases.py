"""Noticing that a source and a destination are one place under two names, such as a bucket and its mount.

A probe that is written to one place and appears in the other proves that they are one. A mount's cache can hide the
probe, so a FUSE mount is also judged by its path. That may refuse two places that differ, which loses no data.
"""

from __future__ import annotations

import os
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from mrtool.errors import OutputError
from mrtool.relocation.job import Relocation
from mrtool.relocation.places import Place
from mrtool.relocation.plans import SetPlan, source_entries
from mrtool.storage.base import Content, Entry, content_of, holds
from mrtool.storage.bucket import BucketStore
from mrtool.storage.local import LocalStore
from mrtool.storage.requests import RefusedError

_MOUNTS = Path("/proc/self/mountinfo")
_WINDOWS_DISKS = {"NTFS", "ReFS", "exFAT", "FAT32", "FAT"}


@dataclass(frozen=True)
class _Whereabouts:
    """This is the folder in which a file really lies."""

    store: LocalStore | BucketStore
    prefix: str
    path: Path | None
    """A folder on a disk has this path, with links resolved."""

    @cached_property
    def steps(self) -> tuple[str, ...] | None:
        """The known part of the folder's path in a bucket, or None if it lies in no bucket."""
        if self.path:
            return _steps_in_mount(self.path)
        return tuple(self.store.locate(self.prefix).partition("://")[2].split("/")[:-1])

    def has(self, name: str) -> bool:
        if isinstance(self.store, BucketStore):
            return self.store.has_prefix(self.prefix + name)
        return self.path is not None and (self.path / name).exists()


def refuse_own_place(source: Place, plans: Sequence[SetPlan], destination: Place) -> None:
    """Refuse an archive or a set in a bucket that would take the place of its own source."""
    is_source = False
    if source.is_archive and destination.is_archive:
        is_source = source.path(source.name).resolve() == destination.path(destination.name).resolve()
    elif source.is_remote and destination.is_remote:
        inputs = defaultdict(set)
        for entry in source_entries(plans):
            folder = _Whereabouts(source.store, _prefix(entry.key), None)
            inputs[folder.steps].add(entry.key.rpartition("/")[2])
        for plan in plans:
            names = inputs[_Whereabouts(destination.store, plan.folder, None).steps]
            if any(map(plan.naming.fits, names)) or any(shard.name in names for shard in plan.shards):
                is_source = True
    if is_source:
        raise OutputError(
            f"{destination} would replace the source, which is never done. Choose another place."
        )


def refuse_aliases(
    source: Place, inputs: Iterable[Entry], destination: Place, keys: Collection[str], job: Relocation
) -> None:
    """Refuse if a file of `keys` at the destination is, or may be, one of the source's `inputs`."""
    # Two buckets are told apart by their URLs alone.
    if source.is_archive or (source.is_remote and destination.is_remote) or not keys:
        return
    store, folder_at = destination.store, cache(_Whereabouts)

    def located(place: Place, key: str) -> tuple[_Whereabouts, str]:
        path = place.folder and (place.folder / key).resolve()
        name = path.name if path else key.rpartition("/")[2]
        return folder_at(place.store, _prefix(key), path and path.parent), name

    namesakes = defaultdict(list)
    for entry in inputs:
        folder, name = located(source, entry.key)
        namesakes[name].append((folder, entry))
    present = {e.key: e for prefix in set(map(_prefix, keys)) for e in store.entries(prefix, deep=False)}
    probed = set()
    for key in keys:
        theirs, name = located(destination, key)
        for ours, entry in namesakes[name]:
            there = present.get(key)
            if (ours, theirs) in probed or not _is_nested(ours.prefix, theirs.prefix):
                continue
            if ours.path and theirs.path and theirs.path.exists() and ours.path.samefile(theirs.path):
                raise _alias(store.locate(key))
            is_doubtful = _may_be_one(ours, theirs)
            if ours.path and theirs.path and not is_doubtful:
                continue
            # A mount's listing may be old, so a move takes no comfort from what it shows.
            is_twin = there is not None and there.size == entry.size
            if not job.move and not (there and is_twin and _is_same(source, entry, destination, there)):
                continue
            probed.add((ours, theirs))
            if is_twin and not job.dry_run and _shows_through(theirs, ours, job):
                raise _alias(store.locate(key))
            if is_doubtful:
                advice = "Copy without --move" if job.move else "Copy it to a local disk first"
                raise OutputError(
                    f"{store.locate(key)} may be {source.store.locate(entry.key)} under another name: a mount "
                    f"can be a bucket, and their paths agree. Nothing is replaced or deleted. {advice}."
                )


def _prefix(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _is_nested(one: str, other: str) -> bool:
    """Two keys lead to one folder only if the root of one lies on the way to the other."""
    return one.endswith(other) or other.endswith(one)


def _is_same(source: Place, entry: Entry, destination: Place, there: Entry) -> bool:
    if source.is_remote:
        return holds(source.store, entry, content_of(destination.store, there))
    return holds(destination.store, there, content_of(source.store, entry))


def _may_be_one(ours: _Whereabouts, theirs: _Whereabouts) -> bool:
    """A mount may cache both reads and writes, so only paths that cannot be each other's prove two places."""
    if ours.steps is None or theirs.steps is None:
        return False
    if ours.path and theirs.path and _top(ours.path, ours.steps) == _top(theirs.path, theirs.steps):
        return False
    return all(a == b for a, b in zip(reversed(ours.steps), reversed(theirs.steps)))


def _top(path: Path, steps: Sequence[str]) -> tuple[str, ...]:
    return path.parts[: len(path.parts) - len(steps)]


def _shows_through(destination: _Whereabouts, source: _Whereabouts, job: Relocation) -> bool:
    """Whether a new file in one folder appears in the other. No cache can know its name."""
    name = f".mrtool-probe-{uuid.uuid4().hex}.db"
    if destination.path:
        (destination.path / name).touch()
        try:
            return source.has(name)
        finally:
            (destination.path / name).unlink()
    store, key = destination.store, destination.prefix + name
    store.write(key, Content(0, lambda _start, _stop: b""), lambda _size: None)
    try:
        return source.has(name)
    finally:
        try:
            store.delete(key)
        except RefusedError:
            job.warn(f"The empty file {store.locate(key)} could not be removed. It is not needed.")


def _alias(place: str) -> OutputError:
    return OutputError(
        f"{place} is a file of the source under another name, so nothing is replaced or deleted. "
        "Choose another place."
    )


def _steps_in_mount(folder: Path) -> tuple[str, ...] | None:
    """The path from its mount point to a resolved folder, which need not exist; None if it is no bucket's."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    top = next((path for path in (nearest, *nearest.parents) if os.path.ismount(path)), Path(folder.anchor))
    may_be_bucket = not _is_windows_disk(top) and _may_be_bucket(nearest.stat().st_dev)
    return folder.relative_to(top).parts if may_be_bucket else None


def _is_windows_disk(top: Path) -> bool:
    """Whether a drive has the file system of a plain disk. A mounted bucket names its own, like FUSE-rclone."""
    name = ""
    if sys.platform == "win32":
        import ctypes

        buffer = ctypes.create_unicode_buffer(64)
        root = str(top).rstrip("\\") + "\\"
        ctypes.windll.kernel32.GetVolumeInformationW(root, None, 0, None, None, None, buffer, len(buffer))
        name = buffer.value
    return name in _WINDOWS_DISKS


def _may_be_bucket(device: int) -> bool:
    """s3fs, obsfs, rclone and their like all use FUSE."""
    try:
        lines = _MOUNTS.read_text("utf-8", "replace").splitlines()
    except OSError:
        # Without that list, only the system's own disk is above doubt.
        return device != Path(tempfile.gettempdir()).stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    kinds = (line.partition(" - ")[2].split()[0] for line in lines if line.split()[2] == number)
    return any(kind.partition(".")[0] == "fuse" for kind in kinds)
