"""Zip and tar files, written with UTF-8 names and read to their very end."""

from __future__ import annotations

import gzip
import io
import lzma
import posixpath
import re
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mrtool._util.display import KIB, MIB
from mrtool._util.files import sync_file
from mrtool._util.progress import Advance
from mrtool.inputs.archives.tar_headers import LongHeaderError, StrictTarInfo
from mrtool.storage.base import Content, StorageError

_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
_MODE = 0o644
_FASTEST = 1
_SAMPLES, _SAMPLE_SIZE = 16, 16 * KIB
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
)


@dataclass(frozen=True)
class PackedFile:
    key: str
    size: int
    chunks: Iterator[bytes]
    """Good only until the next member is taken."""
    original: str | None = None
    """For a hard link, the key of the file whose content it has."""


def members(path: Path) -> Iterator[PackedFile]:
    """Each file in turn; a hard link is one, and any other link counts as an empty file.

    The kind of archive is told by its content.
    """
    with path.open("rb") as file, _reading(path):
        mark = file.read(2)
        file.seek(0)
        if mark == b"PK":
            yield from _zip_members(path, file)
        else:
            yield from _tar_members(path, _unpacked(file))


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


def _zip_members(path: Path, file: IO[bytes]) -> Iterator[PackedFile]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            is_marked = info.flag_bits & _UTF8_FLAG
            name = info.filename if is_marked else _decoded(info.orig_filename.encode("cp437"))
            if name.endswith(("/", "\\")):
                continue
            if info.flag_bits & _ENCRYPTED_FLAG:
                raise StorageError(f"{path} needs a password. Unpack it first, then relocate the folder.")
            with archive.open(info) as stream:
                yield PackedFile(_key(path, name), info.file_size, _chunks(path, stream))


def _unpacked(file: io.BufferedReader) -> IO[bytes] | gzip.GzipFile:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _open_tar(file: IO[bytes] | gzip.GzipFile) -> tarfile.TarFile:
    return tarfile.open(fileobj=file, mode="r:", tarinfo=StrictTarInfo, encoding="utf-8")


def _tar_members(path: Path, file: IO[bytes] | gzip.GzipFile) -> Iterator[PackedFile]:
    # A hard link is only ever looked up here, among the files before it, so it cannot lead outside.
    files: dict[str, tuple[str, tarfile.TarInfo]] = {}
    # Links are read through a second handle, since going back in gzip means starting again.
    with _open_tar(file) as archive, path.open("rb") as again, _open_tar(_unpacked(again)) as behind:
        for info in archive:
            if info.isdir():
                continue
            key = _key(path, _decoded(info.name.encode(errors="surrogateescape")))
            name = posixpath.normpath(info.name)
            if info.isfile():
                files[name] = key, info
                yield PackedFile(key, info.size, _tar_chunks(path, archive, info))
            elif info.islnk() and (target := posixpath.normpath(info.linkname)) in files:
                original, stored = files[name] = files[target]
                yield PackedFile(key, stored.size, _tar_chunks(path, behind, stored), original)
            else:
                files.pop(name, None)
                yield PackedFile(key, 0, iter(()))
    # tarfile stops at the first of the two end blocks, and short of gzip's checksum.
    rest = 0
    while chunk := file.read(MIB):
        rest += len(chunk)
        if chunk.strip(b"\0"):
            raise tarfile.ReadError
    if rest < tarfile.BLOCKSIZE:
        raise EOFError


def _tar_chunks(path: Path, archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    stream = archive.extractfile(info)
    assert stream
    return _chunks(path, stream)


def _chunks(path: Path, stream: IO[bytes]) -> Iterator[bytes]:
    with _reading(path):
        while chunk := stream.read(MIB):
            yield chunk


def _decoded(name: bytes) -> str:
    """Archivers on Chinese Windows store GBK, and say nothing of it."""
    for encoding in ("utf-8", "gb18030"):
        with suppress(UnicodeDecodeError):
            return name.decode(encoding)
    return name.decode("cp437")


def _key(path: Path, name: str) -> str:
    steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".")]
    if not steps or ".." in steps or re.match(r"[/\\]|[A-Za-z]:", name):
        raise StorageError(
            f"{path} holds {name}, which leads outside its folder. Pack it with relative names."
        )
    return "/".join(steps)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise StorageError(f"{path} is packed in a way that Python cannot read. Unpack it first.") from error
    except LongHeaderError as error:
        raise StorageError(f"{path} {error}. Copy it again.") from error
    except _DAMAGE as error:
        raise StorageError(f"{path} is cut short, damaged or not an archive. Copy it again.") from error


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
