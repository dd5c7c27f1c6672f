"""A folder on a disk as a store."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

from mrtool._util.display import MIB, format_size
from mrtool._util.files import remove, whole_file
from mrtool._util.progress import Advance
from mrtool._util.walk import Walker
from mrtool.storage.base import Content, Entry, StorageError, changed, content_of

_ZEROS = bytes(MIB)


class LocalStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, key: str) -> Path:
        return self.root / key

    def locate(self, key: str) -> str:
        return str(self.path(key))

    def entry(self, key: str) -> Entry:
        return _entry(key, self.path(key).stat())

    def entries(self, folder: str = "", *, deep: bool = True) -> list[Entry]:
        return sorted(self._walk(folder, deep), key=lambda entry: entry.key)

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        try:
            with self.path(entry.key).open("rb") as file:
                file.seek(start)
                data = file.read(stop - start)
            is_same = self.entry(entry.key) == entry
        except FileNotFoundError:
            is_same = False
        if not is_same or len(data) != stop - start:
            raise changed(self.locate(entry.key))
        return data

    def checksum(self, entry: Entry) -> None:
        return None

    def write(self, key: str, content: Content, advance: Advance) -> None:
        path = self.path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as file:
            for chunk in content.chunks():
                file.write(chunk)
                advance(len(chunk))

    def delete(self, key: str) -> None:
        remove(self.path(key))

    def _walk(self, top: str, deep: bool) -> Iterator[Entry]:
        for folder, files in islice(Walker().walk(self.root / top), None if deep else 1):
            steps = "".join(f"{step}/" for step in folder.relative_to(self.root).parts)
            for name in files:
                # Another process may have just taken the file away.
                with suppress(FileNotFoundError):
                    status = (folder / name).stat()
                    if stat.S_ISREG(status.st_mode):
                        yield _entry(steps + name, status)


def _entry(key: str, status: os.stat_result) -> Entry:
    return Entry(key, status.st_size, str(status.st_mtime_ns))


def file_content(path: Path) -> Content:
    store = LocalStore(path.parent)
    return content_of(store, store.entry(path.name))


def write_sparsely(file: IO[bytes], chunks: Iterable[bytes]) -> None:
    """Write to a part of a file that holds nothing yet, leaving holes for padding. The caller sets the length."""
    for chunk in chunks:
        for start in range(0, len(chunk), MIB):
            if chunk.startswith(_ZEROS, start):
                file.seek(MIB, os.SEEK_CUR)
            else:
                file.write(memoryview(chunk)[start : start + MIB])


def check_space(folder: Path, needed: int) -> None:
    """Refuse to start what the disk of `folder`, which need not exist yet, has no room for."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    usage = shutil.disk_usage(nearest)
    # Some mounted buckets report a disk of no size at all.
    if usage.total and needed > usage.free:
        raise StorageError(
            f"{folder} has {format_size(usage.free)} free, and {format_size(needed)} is needed. "
            "Make room, or choose another disk."
        )
