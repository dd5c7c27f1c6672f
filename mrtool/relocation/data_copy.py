"""Bringing data files into a work folder in parts, which a later run can go on from, and verifying them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mrtool._util.files import remove, sync_file
from mrtool._util.progress import Advance, progress_bar
from mrtool._util.writeback import start_writeback
from mrtool.dataset.writing.staging import Staging
from mrtool.format.checksums import digest, digest_json
from mrtool.format.index import index_path
from mrtool.relocation.checks import check_records, damaged_ranges
from mrtool.relocation.job import Relocation
from mrtool.relocation.placeholders import head_of
from mrtool.relocation.places import FoundSets
from mrtool.relocation.plans import SetPlan, ShardPlan, shards_of
from mrtool.storage.base import Readings, Store, files_at_once, in_parallel
from mrtool.storage.local import LocalStore, check_space, file_content, write_sparsely
from mrtool.storage.stand_in import TRIES, damaged

_Part = tuple[int, int]
"""The start and stop of a piece of a file."""


def receive(
    found: FoundSets, shards: Sequence[ShardPlan], staging: Staging, job: Relocation, more_bytes: int = 0
) -> dict[ShardPlan, Path]:
    """A verified data file for each shard, with its old names. The disk must have room for `more_bytes` too."""
    if found.place.is_archive:
        check_space(staging.folder.parent, more_bytes)
        return {shard: _unpacked(found.store, shard) for shard in shards}
    copies = [_DataCopy(shard, found.store, staging, job) for shard in shards]
    wanted = {path for copy in copies for path in (copy.path, copy.log_path)}
    for path in {*staging.folder.glob("data-*"), *staging.folder.glob("parts-*")} - wanted:
        path.unlink()
    check_space(staging.folder.parent, more_bytes + sum(copy.bytes_missing for copy in copies))
    label, at_once = "Copying", 1
    if found.place.is_remote:
        label = "Downloading"
        at_once = files_at_once((shard.original for shard in shards), job.access.workers)
    with progress_bar(label, sum(shard.entry.size for shard in shards), show=job.progress) as advance:
        return dict(zip(shards, in_parallel(lambda copy: copy.run(advance), copies, at_once)))


def with_data(found: FoundSets, plans: Sequence[SetPlan], job: Relocation) -> list[SetPlan]:
    """The same plans, after each stand-in has been replaced by the data file that it stands for."""
    with Staging(job.scratch(), "incoming") as staging:
        for shard, path in receive(found, shards_of(plans), staging, job).items():
            path.replace(shard.path)
    return [
        replace(
            plan, shards=tuple(replace(shard, original=file_content(shard.path)) for shard in plan.shards)
        )
        for plan in plans
    ]


def _unpacked(archive: Store, shard: ShardPlan) -> Path:
    """What was unpacked is ours, and needs no copying."""
    assert isinstance(archive, LocalStore)
    path = archive.path(shard.entry.key)
    if damaged_ranges(path, shard.header):
        raise damaged(archive.locate(shard.entry.key))
    return path


class _DataCopy:
    """A log lists the digest of each part that was written, so a part is never trusted unread."""

    def __init__(self, shard: ShardPlan, store: Store, staging: Staging, job: Relocation) -> None:
        self._shard, self._store, self._job = shard, store, job
        self._place = store.locate(shard.entry.key)
        name = digest_json([self._place, shard.entry.size, shard.entry.version])
        self.path, self.log_path = staging.path(f"data-{name}"), staging.path(f"parts-{name}")
        self._digests = self._logged_digests()
        self._lock = threading.Lock()

    @property
    def bytes_missing(self) -> int:
        return sum(stop - start for start, stop in self._shard.original.parts if start not in self._digests)

    def run(self, advance: Advance) -> Path:
        """The verified file, on the disk."""
        is_new = not self.path.exists()
        wanted = self._shard.original.parts if is_new else self._unwritten_parts()
        advance(self._shard.entry.size - sum(stop - start for start, stop in wanted))
        with self.path.open("ab") as file:
            file.truncate(self._shard.entry.size)
        readings = Readings(self._store.checksum(self._shard.entry))
        for _ in range(TRIES):
            self._copy(wanted, advance, is_blank=is_new)
            wanted, is_new = self._wrong_parts(readings), False
            if not wanted:
                break
            advance(-sum(stop - start for start, stop in wanted))
        else:
            remove(self.log_path)
            remove(self.path)
            raise damaged(self._place)
        if not isinstance(self._store, LocalStore):
            self._check_unconfirmed(readings)
        with self.path.open("r+b") as file:
            sync_file(file)
        return self.path

    def _check_unconfirmed(self, readings: Readings) -> None:
        """Check what can be checked of a shard that no checksum of the bucket confirms, and say so."""
        shard = self._shard
        if not (readings.has_matched or shard.header.stamp):
            check_records(self.path, shard.header, self._place)
            if not readings.checksum:
                self._job.warn(
                    f"{self._place} has no checksum, so only its size and its records' lengths were checked."
                )
        if readings.checksum and not readings.has_matched:
            self._warn_of_etag(self._place)
        index = shard.index_entry
        checksum = self._store.checksum(index) if index else None
        if index and checksum and not checksum.matches(file_content(index_path(shard.path))):
            self._warn_of_etag(self._store.locate(index.key))

    def _warn_of_etag(self, place: str) -> None:
        self._job.warn(
            f"The ETag of {place} is not its MD5, so it was read until two reads agreed. That is usual after an "
            "append and on some servers. Otherwise, compare the file with its original."
        )

    def _copy(self, parts: Sequence[_Part], advance: Advance, *, is_blank: bool) -> None:
        def copy(part: _Part) -> None:
            data = self._shard.original.read(*part)
            with self.path.open("r+b") as file:
                file.seek(part[0])
                if is_blank:
                    write_sparsely(file, [data])
                else:
                    file.write(data)
                start_writeback(file, part[0])
            self._digests[part[0]] = digest(data)
            with self._lock, self.log_path.open("a", encoding="ascii") as log:
                log.write(f"\n{part[0]} {self._digests[part[0]]}")
            advance(len(data))

        in_parallel(copy, parts, self._job.access.workers)

    def _wrong_parts(self, readings: Readings) -> list[_Part]:
        parts = self._shard.original.parts
        if ranges := damaged_ranges(self.path, self._shard.header):
            return [(start, stop) for start, stop in parts if any(a < stop and start < b for a, b in ranges)]
        if readings.checksum and not readings.accept(file_content(self.path)):
            return parts
        if readings.has_matched:
            return []
        # The checksums in a header cover only the pages.
        head = head_of(file_content(self._shard.path))
        if head_of(file_content(self.path)) != head:
            return [part for part in parts if part[0] < len(head)]
        return self._unwritten_parts()

    def _unwritten_parts(self) -> list[_Part]:
        content = file_content(self.path)

        def is_written(start: int, stop: int) -> bool:
            is_there = start in self._digests and stop <= content.size
            return is_there and digest(content.read(start, stop)) == self._digests[start]

        return [part for part in self._shard.original.parts if not is_written(*part)]

    def _logged_digests(self) -> dict[int, str]:
        digests = {}
        with suppress(FileNotFoundError):
            for line in self.log_path.read_text("ascii", "replace").splitlines():
                start, _, written = line.partition(" ")
                if start.isdigit():
                    digests[int(start)] = written
        return digests
