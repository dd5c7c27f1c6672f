"""Copying one data file into a work folder in parts, which a later run can go on from, and verifying it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mrtool._util.files import remove, sync_file
from mrtool._util.progress import Advance
from mrtool._util.writeback import start_writeback
from mrtool.dataset.writing.staging import Staging
from mrtool.format.checksums import digest, digest_json
from mrtool.format.index import index_path
from mrtool.relocation.checks import check_records, damaged_extents
from mrtool.relocation.job import Relocation
from mrtool.relocation.placeholders import head_of
from mrtool.relocation.plans import ShardPlan
from mrtool.storage.base import Readings, Store
from mrtool.storage.local import LocalStore, file_content, write_sparsely
from mrtool.storage.parallel import in_parallel
from mrtool.storage.stand_in import TRIES, damaged

Extent = tuple[int, int]


class DataCopy:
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
        """The mended and verified file, on the disk."""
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
        if self._shard.data_patch:
            self._shard.data_patch.apply(self.path)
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

    def _copy(self, parts: Sequence[Extent], advance: Advance, *, is_blank: bool) -> None:
        def copy(part: Extent) -> None:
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

    def _wrong_parts(self, readings: Readings) -> list[Extent]:
        parts = self._shard.original.parts
        if extents := damaged_extents(self.path, self._shard.header):
            return [
                part for part in parts if any(start < part[1] and part[0] < stop for start, stop in extents)
            ]
        if readings.checksum and not readings.accept(file_content(self.path)):
            return parts
        if readings.has_matched:
            return []
        # The checksums in a header cover only the pages.
        head = head_of(file_content(self._shard.path))
        if head_of(file_content(self.path)) != head:
            return [part for part in parts if part[0] < len(head)]
        return self._unwritten_parts()

    def _unwritten_parts(self) -> list[Extent]:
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
