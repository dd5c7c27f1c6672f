"""Tar archives, plain or compressed."""

from __future__ import annotations

import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

from mrtool._util.display import MIB
from mrtool.errors import DataError
from mrtool.inputs.archives.contents import IMPOSSIBLE_SIZE, Archive, Member, refuse
from mrtool.inputs.archives.tar_headers import LongHeaderError, StrictTarInfo
from mrtool.inputs.archives.work_tables import WorkTable, as_blob, as_text
from mrtool.inputs.gbk_names import has_undecoded, readable
from mrtool.inputs.streams import ForwardFile, Stream
from mrtool.inputs.trees import MAX_FILE_BYTES, Fetch, check_size

_LINK = Member(-1, 0)


class Tar(Archive):
    def __init__(self, stream: Stream) -> None:
        super().__init__(stream.path, _members(stream))

    def _fetch(self, name: str, member: Member) -> Fetch:
        if member == _LINK:
            return partial(refuse, "it is a link or a special file; pack the archive with tar -h")
        return partial(_read, self.path, member.start, member.size)

    def _pieces(self, name: str, member: Member) -> Iterator[bytes]:
        return _pieces_at(self.path, member.start, member.size)


class CompressedTar(Tar):
    """Can only be read from its start, so a file that is passed before its turn waits in a work file."""

    def __init__(self, stream: Stream, scratch_file: Callable[[str], Path]) -> None:
        super().__init__(stream)
        self._stream = stream
        self._waiting_file = partial(scratch_file, f"archive-{id(self)}")
        self._waiting = WorkTable("CREATE TABLE waiting (start INTEGER PRIMARY KEY, place)")
        self._is_second_pass = False
        self._unread = self._contents()

    def _fetch(self, name: str, member: Member) -> Fetch:
        if member == _LINK or member.size > MAX_FILE_BYTES:
            return super()._fetch(name, member)
        return partial(bytes, b"".join(self._pieces(name, member)))

    def _pieces(self, name: str, member: Member) -> Iterator[bytes]:
        place = self._place_of(member.start)
        while place is None:
            start, pieces = next(self._unread, (None, iter(())))
            if start == member.start and not self._is_second_pass:
                return pieces
            if start is None:
                # It is wanted a second time. From now on all files wait, so there is never a third pass.
                self._unread, self._is_second_pass = self._contents(), True
            elif self._place_of(start) is None:
                with self._waiting_file().open("ab") as file:
                    self._waiting.change("INSERT INTO waiting VALUES (?, ?)", start, file.tell())
                    place = file.tell() if start == member.start else None
                    file.writelines(pieces)
        return _pieces_at(self._waiting_file(), place, member.size)

    def _place_of(self, start: int) -> int | None:
        row = self._waiting.first("SELECT place FROM waiting WHERE start = ?", start)
        return row[0] if row else None

    def _contents(self) -> Iterator[tuple[int, Iterator[bytes]]]:
        file = ForwardFile(self._stream.chunks())
        for start, size in self._extents():
            if start != _LINK.start and size <= MAX_FILE_BYTES:
                file.seek(start)
                yield start, map(bytes, file.pieces(size))


def _members(stream: Stream) -> Iterator[tuple[str, Member | None]]:
    """The names are kept until the last is known, since any one of them may show that all are GBK."""
    seen = WorkTable("CREATE TABLE seen (name, start, size)")
    has_gbk = False
    for header in _headers(stream):
        has_gbk = has_gbk or has_undecoded([header.name])
        seen.change("INSERT INTO seen VALUES (?, ?, ?)", as_blob(header.name), *_extent(header, seen))
    for name, start, size in seen.rows("SELECT * FROM seen ORDER BY rowid"):
        yield readable(as_text(name), has_gbk), None if start is None else Member(start, size)


def _extent(header: tarfile.TarInfo, seen: WorkTable) -> tuple[int | None, ...]:
    """Start and size; a folder has neither, and a hard link those of the file that it names."""
    if header.isdir():
        return None, None
    if header.isreg() and not header.issparse():
        return header.offset_data, header.size
    if not header.islnk():
        return _LINK[:2]
    # Not before it is needed, since few archives have hard links and it slows every insertion.
    seen.change("CREATE INDEX IF NOT EXISTS names ON seen (name)")
    query = "SELECT start, size FROM seen WHERE name IN (?, ?) AND start IS NOT NULL ORDER BY rowid DESC"
    target = header.linkname.removeprefix("./")
    return seen.first(f"{query} LIMIT 1", as_blob(target), as_blob(f"./{target}")) or _LINK[:2]


def _headers(stream: Stream) -> Iterator[tarfile.TarInfo]:
    chunks = stream.chunks()
    file = cast(IO[bytes], ForwardFile(chunks)) if stream.compression else None
    try:
        with tarfile.open(stream.path, "r:", file, tarinfo=StrictTarInfo, encoding="utf-8") as archive:
            while header := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if not 0 <= header.size < IMPOSSIBLE_SIZE:
                    raise tarfile.ReadError
                yield header
    except LongHeaderError as error:
        raise DataError(f"{stream.path} {error}. Get it again.") from None
    except tarfile.TarError:
        raise DataError(
            f"{stream.path} is a tar archive that is damaged or cut short. Get it again."
        ) from None
    # The checksum of a compressed file comes last.
    for _ in chunks if stream.compression else ():
        pass


def _read(path: Path, start: int, size: int) -> bytes:
    check_size(size)
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def _pieces_at(path: Path, start: int, size: int) -> Iterator[bytes]:
    return (_read(path, start + done, min(MIB, size - done)) for done in range(0, size, MIB))
