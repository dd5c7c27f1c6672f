"""The MindRecord files of an archive, unpacked under names that no loader picks up."""

from __future__ import annotations

import re
from itertools import chain
from pathlib import Path

from mrtool._util.files import sync_file
from mrtool._util.progress import progress_bar
from mrtool.format.header import header_length
from mrtool.format.index import INDEX_SUFFIX
from mrtool.storage.archives import members
from mrtool.storage.base import Entry, StorageError, is_visible
from mrtool.storage.local import LocalStore, check_space, write_sparsely
from mrtool.storage.stand_in import has_shard_name

# Any other hidden file may be the user's own work, which --move must not delete with the archive.
_SYSTEM_LITTER = re.compile(
    r"(^|/)(__MACOSX/|@eaDir/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$|\.mrtool-cache)"
)


class UnpackedArchive(LocalStore):
    """A store whose keys are the names in the archive. Its files lie in `folder`."""

    def __init__(self, archive: Path, folder: Path, *, progress: bool = False) -> None:
        super().__init__(folder)
        self._archive = archive
        self._numbers: dict[str, int] = {}
        self.passed_over: list[str] = []
        """The files that are neither MindRecord nor a system's litter."""
        headless: set[int] = set()
        with progress_bar(f"Unpacking {archive.name}", None, show=progress) as advance:
            for member in members(archive):
                if not is_visible(member.key):
                    if not _SYSTEM_LITTER.search(member.key):
                        self.passed_over.append(member.key)
                    continue
                is_named = member.key.endswith(INDEX_SUFFIX) or has_shard_name(member.key)
                # To look at a link means to go back in the archive, which a known original spares.
                start = b"" if member.start in headless and not is_named else next(member.chunks, b"")
                if not (is_named or header_length(start)):
                    headless.add(member.start)
                    self.passed_over.append(member.key)
                    continue
                if member.key in self._numbers:
                    raise StorageError(f"{archive} holds {member.key} twice. Pack it again.")
                self._numbers[member.key] = len(self._numbers)
                check_space(folder, member.size)
                with self.path(member.key).open("wb") as file:
                    for chunk in chain([start], member.chunks):
                        write_sparsely(file, [chunk])
                        advance(len(chunk))
                    file.truncate()
                    sync_file(file)
        for key in self.passed_over:
            if key + INDEX_SUFFIX in self._numbers:
                raise StorageError(
                    f"{self.locate(key)} has an index but no header. Pack it from a sound copy."
                )

    def path(self, key: str) -> Path:
        return self.root / f"unpacked-{self._numbers[key]}{INDEX_SUFFIX}"

    def locate(self, key: str) -> str:
        return f"{self._archive}/{key}"

    def entries(self, folder: str = "", *, deep: bool = True) -> list[Entry]:
        keys = (key for key in sorted(self._numbers) if key.startswith(folder))
        return [self.entry(key) for key in keys if deep or "/" not in key[len(folder) :]]
