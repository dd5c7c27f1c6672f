"""A local stand-in for sets that lie elsewhere, so that the code for disks can find and inspect them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from mrtool._util.files import PathLike, writing_to
from mrtool.dataset.discovery import find_sets
from mrtool.dataset.names import Naming, family
from mrtool.dataset.sets import ShardSet
from mrtool.errors import DataError, FormatError
from mrtool.format.geometry import MIN_HEADER_SIZE
from mrtool.format.header import header_length, read_header
from mrtool.format.index import INDEX_SUFFIX
from mrtool.format.records import LENGTH_BYTES
from mrtool.storage.base import Entry, Readings, StorageError, Store, content_of, in_parallel
from mrtool.storage.bucket import open_bucket
from mrtool.storage.connection import Access
from mrtool.storage.local import LocalStore, check_space, file_content
from mrtool.storage.urls import Url

TRIES = 3
"""How often a file is read before a wrong checksum counts as damage at its source."""
_LONGEST_TRAILER = 512
# Each look at a file costs a request, so a crowd of files with unlikely names is passed over.
_MOST_STRANGERS = 200


@contextmanager
def standing_in(store: Store, entries: Sequence[Entry], workers: int) -> Iterator[StandIn]:
    with TemporaryDirectory(prefix="mrtool-") as folder:
        yield StandIn(store, entries, Path(folder), workers)


@contextmanager
def mirror(
    url: PathLike, *, endpoint: str | None = None, ca_bundle: PathLike | None = None
) -> Iterator[Path]:
    """A temporary path that stands for `url`, with the indexes, and the headers in files of the true size."""
    access = Access(endpoint, ca_bundle)
    store, name = open_bucket(Url.parse(url), access)
    with standing_in(store, store.entries(deep=not name), access.workers) as stand_in:
        stand_in.add_indexes(stand_in.find(name))
        yield stand_in.root / name


class StandIn:
    """Each data file is a sparse file of the true size that holds only the header and any trailer."""

    def __init__(self, store: Store, entries: Sequence[Entry], root: Path, workers: int) -> None:
        self.root = root
        self._store, self._workers = store, workers
        self._entries = {entry.key: entry for entry in entries}
        self._seen: set[str] = set()

    def find(self, name: str) -> list[ShardSet]:
        """The sets that a name stands for, or all if it is empty. Their indexes are still empty files."""
        name = name.removesuffix(INDEX_SUFFIX)
        keys = [key for key in self._entries if not key.endswith(INDEX_SUFFIX)]
        if name:
            self.add_headers(
                key for key in keys if family(key) == family(name) or Naming(Path(name)).fits(key)
            )
            if self._seen and not any(found.missing for found in self._sets(name)):
                return self._sets(name)
        indexed = {family(key) for key in keys if key + INDEX_SUFFIX in self._entries}
        likely = [key for key in keys if family(key) in indexed or has_shard_name(key)]
        self.add_headers(keys if len(keys) - len(likely) <= _MOST_STRANGERS else likely)
        return self._sets(name)

    def add_headers(self, keys: Iterable[str]) -> None:
        new = [key for key in keys if key not in self._seen]
        self._seen.update(new)
        in_parallel(self._add_header, new, self._workers)

    def add_indexes(self, sets: Iterable[ShardSet]) -> None:
        paths = [shard.path for found in sets for shard in (*found.shards, *found.stale)]
        keys = [path.relative_to(self.root).as_posix() + INDEX_SUFFIX for path in paths]
        entries = [self._entries[key] for key in keys if key in self._entries]
        check_space(self.root, sum(entry.size for entry in entries))
        in_parallel(self._add_index, entries, self._workers)

    def shown(self, text: str) -> str:
        """A message with the true place instead of the temporary one."""
        place = self._store.locate("")
        return text.replace(f"{self.root}{os.sep}", place).replace(str(self.root), place)

    def _sets(self, name: str) -> list[ShardSet]:
        try:
            return find_sets(self.root / name)
        except DataError as error:
            raise DataError(self.shown(str(error))) from None

    def _add_header(self, key: str) -> None:
        entry, path = self._entries[key], self.root / key
        head = self._steady_head(entry)
        has_index = key + INDEX_SUFFIX in self._entries
        # Another kind of file may have a name that this disk refuses, or that a folder has too.
        if not (has_index or header_length(head)):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if has_index:
            (self.root / (key + INDEX_SUFFIX)).touch()
        with writing_to(path), path.open("wb") as file:
            file.write(head)
            file.truncate(entry.size)
            if entry.size != _data_end(head):
                start = file.seek(max(entry.size - _LONGEST_TRAILER, len(head)))
                file.write(self._store.read(entry, start, entry.size))

    def _steady_head(self, entry: Entry) -> bytes:
        """The start of a file, read until it is the same twice: no checksum covers the names in a header."""
        heads: list[bytes] = []
        for _ in range(TRIES + 1):
            head = self._store.read(entry, 0, min(entry.size, MIN_HEADER_SIZE))
            end = min(entry.size, LENGTH_BYTES + (header_length(head) or 0))
            head += self._store.read(entry, len(head), max(end, len(head)))
            if head in heads:
                return head
            heads.append(head)
        raise damaged(self._store.locate(entry.key))

    def _add_index(self, entry: Entry) -> None:
        """An index that comes over a network with no certain checksum is read until it is the same twice."""
        readings = Readings(self._store.checksum(entry))
        for _ in range(TRIES if readings.checksum else TRIES + 1):
            LocalStore(self.root).write(entry.key, content_of(self._store, entry), lambda _size: None)
            if isinstance(self._store, LocalStore) or readings.accept(file_content(self.root / entry.key)):
                return
        raise damaged(self._store.locate(entry.key))


def has_shard_name(key: str) -> bool:
    return bool(re.search(r"mindrecord|\.mr(?![a-z])", key.rpartition("/")[2]))


def damaged(location: str) -> StorageError:
    return StorageError(
        f"{location} does not match its checksum, however often it is read. Replace it from a sound copy."
    )


def _data_end(head: bytes) -> int | None:
    try:
        return read_header(BytesIO(head)).data_end
    except FormatError:
        return None
