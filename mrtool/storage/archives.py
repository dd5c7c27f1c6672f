"""Zip and tar files, written with UTF-8 names and read to their very end."""

from __future__ import annotations

import gzip
import re
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO

from mrtool._util.display import KIB
from mrtool._util.files import sync_file
from mrtool._util.progress import Advance, progress_bar
from mrtool.errors import DataError
from mrtool.format.header import header_length
from mrtool.format.index import INDEX_SUFFIX
from mrtool.inputs.archives.detection import PackedFile, packed_files
from mrtool.inputs.trees import UnreadableError
from mrtool.storage.base import Content, Entry, StorageError, is_visible
from mrtool.storage.local import LocalStore, check_space, write_sparsely
from mrtool.storage.stand_in import has_shard_name

_MODE = 0o644
_FASTEST = 1
_SAMPLES, _SAMPLE_SIZE = 16, 16 * KIB
# Any other hidden file may be the user's own work, which --move must not delete with the archive.
_SYSTEM_LITTER = re.compile(
    r"(^|/)(__MACOSX/|@eaDir/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$|\.mrtool-cache)"
)


def members(path: Path) -> Iterator[PackedFile]:
    """Each file in turn, under a key that cannot lead outside its folder."""
    try:
        for file in packed_files(path):
            yield file._replace(key=_key(path, file.key), chunks=_chunks(path, file))
    except DataError as error:
        raise StorageError(str(error)) from None


def write_archive(path: Path, name: str, files: Mapping[str, Content], advance: Advance) -> None:
    """Write to `path` the kind of archive that `name` stands for."""
    with path.open("wb") as file:
        if name.lower().endswith(".zip"):
            _write_zip(file, files, advance)
        elif name.lower().endswith(".tar"):
            _write_tar(file, files, advance)
        else:
            with gzip.GzipFile("", "wb", _FASTEST, file) as packed:
                _write_tar(packed, files, advance)
        sync_file(file)


def _chunks(path: Path, file: PackedFile) -> Iterator[bytes]:
    try:
        yield from file.chunks
    except UnreadableError as error:
        raise StorageError(f"{path / file.key}: {error}.") from None


def _key(path: Path, name: str) -> str:
    steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".")]
    if not steps or ".." in steps or re.match(r"[/\\]|[A-Za-z]:", name):
        raise StorageError(
            f"{path} holds {name}, which leads outside its folder. Pack it with relative names."
        )
    return "/".join(steps)


def _write_zip(file: IO[bytes], files: Mapping[str, Content], advance: Advance) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for key, content in files.items():
            info = zipfile.ZipInfo(key, time.localtime()[:6])
            info.external_attr = (stat.S_IFREG | _MODE) << 16
            info.file_size = content.size
            info.compress_type = zipfile.ZIP_DEFLATED if _shrinks(content) else zipfile.ZIP_STORED
            # This has a public name only from Python 3.13 on.
            info._compresslevel = _FASTEST  # type: ignore[attr-defined]
            with archive.open(info, "w") as stream:
                for chunk in content.chunks():
                    stream.write(chunk)
                    advance(len(chunk))


def _shrinks(content: Content) -> bool:
    """Compressing takes most of the time, and gains nothing on images."""
    starts = range(0, content.size, max(_SAMPLE_SIZE, content.size // _SAMPLES))
    sample = b"".join(content.read(start, min(start + _SAMPLE_SIZE, content.size)) for start in starts)
    return len(zlib.compress(sample, _FASTEST)) < 0.9 * len(sample)


def _write_tar(file: IO[bytes] | gzip.GzipFile, files: Mapping[str, Content], advance: Advance) -> None:
    for key, content in files.items():
        info = tarfile.TarInfo(key)
        info.size, info.mode, info.mtime = content.size, _MODE, int(time.time())
        file.write(info.tobuf(tarfile.PAX_FORMAT, "utf-8"))
        for chunk in content.chunks():
            file.write(chunk)
            advance(len(chunk))
        file.write(bytes(-content.size % tarfile.BLOCKSIZE))
    file.write(bytes(tarfile.RECORDSIZE))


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
