"""A zip or tar file as the destination."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

from mrtool._util.display import listed
from mrtool._util.progress import progress_bar
from mrtool.errors import OutputError
from mrtool.format.index import INDEX_SUFFIX
from mrtool.relocation.receivers import Difference, Receiver
from mrtool.storage.archives import members, write_archive
from mrtool.storage.base import Content, StorageError
from mrtool.storage.local import check_space


class ToArchive(Receiver):
    """An archive is written whole or not at all, and is read back before it gets its name."""

    @property
    def _path(self) -> Path:
        return self._destination.path(self._destination.name)

    def compare(self) -> Difference:
        path = self._path
        if not self._job.dry_run:
            # The lock keeps the comparison true until the commit.
            self._staging()
        with suppress(StorageError):
            if path.is_file() and self._is_all_in(path):
                return Difference()
        if path.exists() and not self._job.overwrite:
            raise OutputError(
                f"{path} exists and differs. Choose another name, or replace it with --overwrite."
            )
        return Difference(changing=set(self._plans))

    def transfer(self, difference: Difference) -> None:
        path, staged, files = self._path, self._staging().path("archive"), self._files()
        # Padding shrinks to almost nothing.
        check_space(path.parent, sum(page.page_size for s in self._shards for page in s.header.pages))
        total = sum(content.size for content in files.values())
        with progress_bar(f"Packing {path.name}", total, show=self._job.progress) as advance:
            write_archive(staged, path.name, files, advance)
        if not _holds_exactly(staged, files):
            raise OutputError(f"{path} did not read back as it was written. Check the disk.")

    def commit(self, difference: Difference) -> None:
        self._staging().replace(self._staging().path("archive"), self._path)

    def _is_all_in(self, path: Path) -> bool:
        files = self._files()
        if not self._job.move:
            return _holds_exactly(path, files)
        held = dict(_compared(path, files))
        lacking = [key for key in files if not held.get(key)]
        others = sorted(held.keys() - files.keys())
        # A move that was stopped as it deleted leaves a part of the source, and the only copy of the rest here.
        if others and all(key.endswith(INDEX_SUFFIX) for key in lacking):
            if lacking:
                raise OutputError(
                    f"{path} holds these shards and more ({listed(others, 3)}), as after a move that was "
                    "stopped, so it is not replaced. Choose another name, or remove the source by hand."
                )
            self._job.warn(f"{path} already holds these sets, and is kept with its {listed(others, 3)}.")
        return not lacking

    def _files(self) -> dict[str, Content]:
        """Indexes come last, so that what a lenient tool unpacks from a cut archive does not load."""
        data = {shard.key: self._data(shard) for shard in self._shards}
        return data | {shard.index_key: self._index(shard) for shard in self._shards}


def _holds_exactly(archive: Path, files: Mapping[str, Content]) -> bool:
    seen = set()
    for key, is_same in _compared(archive, files):
        if not is_same:
            return False
        seen.add(key)
    return seen == files.keys()


def _compared(archive: Path, files: Mapping[str, Content]) -> Iterator[tuple[str, bool]]:
    """Each name in an archive, and whether it has the content that `files` has for it."""
    for member in members(archive):
        content = files.get(member.key)
        if content is None or content.size != member.size:
            yield member.key, False
            continue
        hasher = xxhash.xxh3_128()
        for chunk in member.chunks:
            hasher.update(chunk)
        yield member.key, hasher.hexdigest() == content.checksum.digest
