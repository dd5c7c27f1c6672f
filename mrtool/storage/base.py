"""What a folder and a bucket have in common: files, their checksums, and transfers side by side."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import xxhash

from mrtool._util.display import MIB
from mrtool._util.files import is_litter
from mrtool._util.progress import Advance
from mrtool._util.threads import Threads
from mrtool.errors import MrtoolError

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_WORKERS = 8
PART_SIZE = 8 * MIB
_MAX_PARTS = 10_000


class StorageError(MrtoolError):
    """A bucket, a folder or an archive cannot be reached, read or written."""


@dataclass(frozen=True)
class Entry:
    """A stored file. Its `key` is relative to the store and has `/` between folders."""

    key: str
    size: int
    version: str
    """The version changes when the file does."""


@dataclass(frozen=True, eq=False)
class Content:
    """The bytes of a file, which any thread can read in any order."""

    size: int
    read: Callable[[int, int], bytes]
    """The bytes from a start up to a stop."""

    @property
    def parts(self) -> list[tuple[int, int]]:
        """The start and stop of each piece in which it travels."""
        # A bucket takes only so many parts, so those of a huge file are a multiple of the usual size.
        step = PART_SIZE * max(1, math.ceil(self.size / (PART_SIZE * _MAX_PARTS)))
        return [(start, min(start + step, self.size)) for start in range(0, self.size, step)]

    def chunks(self) -> Iterator[bytes]:
        return (self.read(start, stop) for start, stop in self.parts)

    @cached_property
    def checksum(self) -> Checksum:
        return Checksum.of(self)

    def equals(self, other: Content) -> bool:
        return self.size == other.size and all(a == b for a, b in zip(self.chunks(), other.chunks()))


@dataclass(frozen=True)
class Checksum:
    """A digest of a whole file: `xxh3`, which mrtool stores with an upload, or an ETag as `md5`."""

    algorithm: str
    digest: str

    @classmethod
    def of(cls, content: Content, algorithm: str = "xxh3") -> Checksum:
        hasher: Any = xxhash.xxh3_128() if algorithm == "xxh3" else hashlib.md5(usedforsecurity=False)
        for chunk in content.chunks():
            hasher.update(chunk)
        return cls(algorithm, hasher.hexdigest())

    @property
    def is_certain(self) -> bool:
        """Whether content that does not match is wrong. An ETag may only look like an MD5, as after an append."""
        return self.algorithm == "xxh3"

    def matches(self, content: Content) -> bool:
        return self == (content.checksum if self.algorithm == "xxh3" else self.of(content, self.algorithm))


class Readings:
    """This judges the copies that come of reading one stored file several times."""

    def __init__(self, checksum: Checksum | None) -> None:
        self.checksum = checksum
        self.has_matched = False
        self._earlier: list[Checksum] = []

    def accept(self, copy: Content) -> bool:
        """Whether a copy matches the checksum or, if there is no certain one, an earlier copy."""
        if self.checksum:
            self.has_matched = self.checksum.matches(copy)
            if self.has_matched or self.checksum.is_certain:
                return self.has_matched
        self._earlier.append(copy.checksum)
        return self._earlier.count(copy.checksum) > 1


class Store(Protocol):
    """The files below one folder, on a disk or in a bucket."""

    def locate(self, key: str) -> str:
        """The path or URL of a key."""

    def entries(self, folder: str = "", *, deep: bool = True) -> list[Entry]:
        """The files in `folder`, which is empty or ends in `/`, sorted and without hidden ones."""

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        """Exactly these bytes. It is an error if the file has changed since it was listed."""

    def checksum(self, entry: Entry) -> Checksum | None:
        """The checksum that is kept with a file, if there is one."""

    def write(self, key: str, content: Content, advance: Advance) -> None:
        """Store a file, which appears only when it is whole."""

    def delete(self, key: str) -> None:
        """Remove a file, if it is there."""


def content_of(store: Store, entry: Entry) -> Content:
    return Content(entry.size, partial(store.read, entry))


def holds(store: Store, entry: Entry, content: Content) -> bool:
    """Whether a stored file has this content. It is read only if no checksum settles that."""
    if entry.size != content.size:
        return False
    checksum = store.checksum(entry)
    if checksum and checksum.matches(content):
        return True
    if checksum and checksum.is_certain:
        return False
    return content.equals(content_of(store, entry))


def is_plain_name(name: str) -> bool:
    """Whether a name stays in the folder that it is joined to."""
    forbidden = "/\0\\:" if os.name == "nt" else "/\0"
    return name not in ("", ".", "..") and set(name).isdisjoint(forbidden)


def is_visible(key: str) -> bool:
    """Whether a key is neither litter nor a way out of its folder."""
    return all(is_plain_name(name) and not is_litter(name) for name in key.split("/"))


def changed(location: str) -> StorageError:
    return StorageError(f"{location} changed while it was read. Run again when nothing writes to it.")


def in_parallel(work: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """The results in order. After a failure or Ctrl-C, no further item is started."""
    items = list(items)
    if workers == 1 or len(items) <= 1:
        return [work(item) for item in items]

    pool = Threads(workers)
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def files_at_once(contents: Iterable[Content], workers: int) -> int:
    """How many files to send together, given that the parts of each also travel side by side."""
    most_parts = max([1, *(len(content.parts) for content in contents)])
    return max(1, workers // most_parts)
