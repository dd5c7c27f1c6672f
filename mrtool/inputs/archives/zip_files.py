"""Zip archives. `zipfile` unpacks the files, but cannot list them without holding an object for each."""

from __future__ import annotations

import os
import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from mrtool._util.display import KIB, MIB
from mrtool._util.text import ShortTexts
from mrtool.errors import DataError
from mrtool.inputs.archives.contents import IMPOSSIBLE_SIZE, Archive, Member
from mrtool.inputs.trees import Fetch, UnreadableError, check_size

# The records of PKWARE's APPNOTE, with the fields that are not needed skipped.
_LOCAL_HEADER = struct.Struct("<26xHH")
_CENTRAL_HEADER = struct.Struct("<4s2xBxHH4xIIIHHH8xI")
_EXTRA_HEADER = struct.Struct("<HH")
_END = struct.Struct("<10xHII2x")
_END_64 = struct.Struct("<4s28xQQQ")
_LOCATOR_64 = struct.Struct("<4sI8xI")

_LONGEST_COMMENT = 64 * KIB
_NEWEST_VERSION = 63
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_EXTRA_64 = 1
_IN_EXTRA_64 = 0xFFFFFFFF


class _ZipEntry(NamedTuple):
    name: bytes
    flags: int
    member: Member


class Zip(Archive):
    def __init__(self, path: Path) -> None:
        super().__init__(path, zip_members(path))

    def fetch_member(self, name: str, member: Member) -> Fetch:
        return partial(_read, self.path, name, member)


def zip_members(path: Path) -> Iterator[tuple[str, Member | None]]:
    """Each name in the order of the archive. A folder comes with None."""
    try:
        unmarked = (entry.name for entry in _entries(path) if not entry.flags & _UTF8_NAME)
        names = ShortTexts.of(unmarked, f"The names in {path}")
        for name, flags, member in _entries(path):
            if flags & _ENCRYPTED:
                raise DataError(f"{path} has a password. Unpack it, and give the folder.")
            text = name.decode() if flags & _UTF8_NAME else names.name(name)
            yield text.replace("\\", "/"), None if text.endswith(("/", "\\")) else member
    except (zipfile.BadZipFile, struct.error, UnicodeError):
        raise DataError(f"{path} is a zip archive that is damaged or cut short. Get it again.") from None


def _entries(path: Path) -> Iterator[_ZipEntry]:
    with path.open("rb") as file:
        count, left, shift = _seek_directory(file)
        while left > 0:
            mark, version, flags, method, crc, packed_size, size, *lengths, start = _CENTRAL_HEADER.unpack(
                file.read(_CENTRAL_HEADER.size)
            )
            name, extra, _comment = map(file.read, lengths)
            left -= _CENTRAL_HEADER.size + sum(lengths)
            count -= 1
            if mark != b"PK\1\2" or version > _NEWEST_VERSION or left < 0:
                raise zipfile.BadZipFile
            if _IN_EXTRA_64 in (size, packed_size, start):
                size, packed_size, start = _widened([size, packed_size, start], extra)
            name = name if flags & _UTF8_NAME else name.partition(b"\0")[0]
            yield _ZipEntry(name, flags, Member(start + shift, size, packed_size, method, crc))
    # A damaged length can swallow entries. More than stated is no fault: some tools keep 16 bits of the count.
    if count > 0:
        raise zipfile.BadZipFile


def _seek_directory(file: IO[bytes]) -> tuple[int, int, int]:
    """The central directory's number of entries and size, and how far data before the archive shifts offsets."""
    longest = _END_64.size + _LOCATOR_64.size + _END.size + _LONGEST_COMMENT
    tail_start = file.seek(max(0, file.seek(0, os.SEEK_END) - longest))
    tail = file.read()
    end = tail.rfind(b"PK\5\6", 0, len(tail) - _END.size + 4)
    if end < 0:
        raise zipfile.BadZipFile
    count, size, offset = _END.unpack_from(tail, end)
    locator = end - _LOCATOR_64.size
    if locator >= _END_64.size and tail.startswith(b"PK\6\7", locator):
        end = locator - _END_64.size
        _, disk, disks = _LOCATOR_64.unpack_from(tail, locator)
        mark, count, size, offset = _END_64.unpack_from(tail, end)
        if mark != b"PK\6\6" or disk or disks > 1:
            raise zipfile.BadZipFile
    start = tail_start + end - size
    if start < 0 or offset >= IMPOSSIBLE_SIZE:
        raise zipfile.BadZipFile
    return count, size, file.seek(start) - offset


def _widened(values: list[int], extra: bytes) -> list[int]:
    """Zip64 keeps those that need more than 32 bits in an extra field, in this order."""
    while len(extra) >= _EXTRA_HEADER.size:
        kind, length = _EXTRA_HEADER.unpack_from(extra)
        field, extra = extra[_EXTRA_HEADER.size :][:length], extra[_EXTRA_HEADER.size + length :]
        if kind == _EXTRA_64:
            wide = iter(struct.unpack_from(f"<{values.count(_IN_EXTRA_64)}Q", field))
            values = [next(wide) if value == _IN_EXTRA_64 else value for value in values]
    if max(values) >= IMPOSSIBLE_SIZE:
        raise zipfile.BadZipFile
    return values


def _read(path: Path, name: str, member: Member) -> bytes:
    check_size(member.size)
    return b"".join(zip_pieces(path, name, member, member.size + 1))


def zip_pieces(path: Path, name: str, member: Member, step: int = MIB) -> Iterator[bytes]:
    """A file is unpacked without a `ZipFile`, which would read the whole table of contents again in each task."""
    info = zipfile.ZipInfo(name)
    start, info.file_size, info.compress_size, info.compress_type, info.CRC = member
    with path.open("rb") as file:
        try:
            file.seek(start)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
            yield from iter(partial(zipfile.ZipExtFile(file, "r", info).read, step), b"")
        except NotImplementedError:
            raise UnreadableError("Python cannot undo its compression; unpack the archive") from None
        except Exception as error:  # Each compression has errors of its own.
            raise UnreadableError(f"it is damaged inside the archive ({error})") from None
