"""Tar archives, plain or compressed."""

from __future__ import annotations

import io
import posixpath
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from mrtool._util.display import MIB
from mrtool._util.text import ShortTexts
from mrtool._util.work_table import WorkTable
from mrtool.errors import DataError
from mrtool.inputs.archives.contents import IMPOSSIBLE_SIZE, Archive, Member, refuse
from mrtool.inputs.streams import ForwardFile, Stream
from mrtool.inputs.trees import MAX_FILE_BYTES, Fetch, check_size

_LINK = Member(-1, 0)
_SPARSE = 1
"""The `method` of a file with holes, whose `start` is that of its header."""
_MOST_EXTENSION_BYTES = 16 * MIB
# A whole header of the type 0, with an octal size and no prefix to its name.
_PLAIN_FILE = re.compile(
    rb"(?P<name>.{100}).{24}(?P<size>[0-7]{11})[\0 ].{12}(?P<sum>[0-7]{6})\0 0.{188}\0.{166}", re.DOTALL
)
_EXTENSIONS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)


class Tar(Archive):
    def __init__(self, stream: Stream) -> None:
        members = ((name, _LINK if m and m.method == _SPARSE else m) for name, m in tar_members(stream))
        super().__init__(stream.path, members)

    def fetch_member(self, name: str, member: Member) -> Fetch:
        if member == _LINK:
            return partial(refuse, "it is a link or a special file; pack the archive with tar -h")
        return partial(_read, self.path, member.start, member.size)


class CompressedTar(Tar):
    """It can only be read from its start, so a file that is passed before its turn waits in a work file."""

    def __init__(self, stream: Stream, scratch_file: Callable[[str], Path]) -> None:
        super().__init__(stream)
        self._stream = stream
        self._waiting_file = partial(scratch_file, f"archive-{id(self)}")
        self._waiting = WorkTable("CREATE TABLE waiting (start INTEGER PRIMARY KEY, place)")
        self._is_second_pass = False
        self._unread = self._contents()

    def fetch_member(self, name: str, member: Member) -> Fetch:
        if member == _LINK or member.size > MAX_FILE_BYTES:
            return super().fetch_member(name, member)
        return partial(bytes, self._content(member))

    def _content(self, member: Member) -> bytes:
        place = self._place_of(member.start)
        while place is None:
            start, pieces = next(self._unread, (None, iter(())))
            if start == member.start and not self._is_second_pass:
                return b"".join(pieces)
            if start is None:
                # It is wanted a second time. From now on all files wait, so there is never a third pass.
                self._unread, self._is_second_pass = self._contents(), True
            elif self._place_of(start) is None:
                with self._waiting_file().open("ab") as file:
                    self._waiting.change("INSERT INTO waiting VALUES (?, ?)", start, file.tell())
                    place = file.tell() if start == member.start else None
                    file.writelines(pieces)
        return _read(self._waiting_file(), place, member.size)

    def _place_of(self, start: int) -> int | None:
        row = self._waiting.first("SELECT place FROM waiting WHERE start = ?", start)
        return row[0] if row else None

    def _contents(self) -> Iterator[tuple[int, Iterator[bytes]]]:
        contents = TarContents(self._stream)
        for start, size in self._extents():
            if start != _LINK.start and size <= MAX_FILE_BYTES:
                yield start, contents.pieces(Member(start, size))


class TarContents:
    """It reads the files of a tar at any size, fastest in the order of the archive."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._file = ForwardFile(iter(()))

    def pieces(self, member: Member) -> Iterator[bytes]:
        if not member.size:
            return
        if self._stream.is_seekable and member.method != _SPARSE:
            for done in range(0, member.size, MIB):
                yield _read(self._stream.path, member.start + done, min(MIB, member.size - done))
            return
        if not 0 < self._file.tell() <= member.start:
            self._file = ForwardFile(self._stream.chunks())
        self._file.seek(member.start)
        if member.method == _SPARSE:
            with tarfile.open(None, "r:", cast(IO[bytes], self._file)) as archive:
                file = cast(IO[bytes], archive.extractfile(cast(tarfile.TarInfo, archive.next())))
                yield from iter(partial(file.read, MIB), b"")
        else:
            yield from map(bytes, self._file.pieces(member.size))


def tar_members(stream: Stream, *, whole: bool = False) -> Iterator[tuple[str, Member | None]]:
    """Each name in the order of the archive. A folder comes with None, and a link to no file of it is empty.

    With `whole`, the archive must have its full end and nothing after it.
    """
    seen = WorkTable("CREATE TABLE seen (name, target, start, size, packed_size, method, crc)")
    rows = (
        (_stored(header.name), _stored(posixpath.normpath(header.name)), *_member(header, seen))
        for header in _headers(stream, whole)
    )
    seen.add_rows("INSERT INTO seen VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    names = ShortTexts.of(
        (name for (name,) in seen.rows("SELECT name FROM seen")), f"The names in {stream.path}"
    )
    for name, _, *member in seen.rows("SELECT * FROM seen ORDER BY rowid"):
        yield names.name(name), None if member[0] is None else Member(*member)


def _stored(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _member(header: tarfile.TarInfo, seen: WorkTable) -> tuple[int | None, ...]:
    """A hard link is only ever looked up among the files before it, so it cannot lead outside."""
    if header.isdir():
        return (None,) * len(_LINK)
    if header.issparse():
        return Member(header.offset, header.size, method=_SPARSE)
    if not header.islnk():
        return Member(header.offset_data, header.size) if header.isreg() else _LINK
    # The index is made only now, since few archives have hard links and it slows every insertion.
    seen.change("CREATE INDEX IF NOT EXISTS targets ON seen (target)")
    query = "SELECT * FROM seen WHERE target = ? AND start IS NOT NULL ORDER BY rowid DESC LIMIT 1"
    row = seen.first(query, _stored(posixpath.normpath(header.linkname)))
    return row[2:] if row else _LINK


class _StrictTarInfo(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the end of the archive, which would lose the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Any:
        """Of a plain file only the name and size are read, since its other fields take most of the time."""
        plain = _PLAIN_FILE.match(buf)
        # The checksum counts its own field as spaces.
        if not plain or int(plain["sum"], 8) != sum(buf) - sum(buf[148:156]) + 8 * ord(" "):
            return super().frombuf(buf, encoding, errors)
        header = cls(plain["name"].partition(b"\0")[0].decode(encoding, errors))
        header.size = int(plain["size"], 8)
        return header

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """This is the hook that `tarfile` gives subclasses. It would read a long name whole, whatever its size."""
        if self.type in _EXTENSIONS and self.size > _MOST_EXTENSION_BYTES:
            raise OverflowError
        return super()._proc_member(archive)  # type: ignore[misc]


def _headers(stream: Stream, whole: bool) -> Iterator[tarfile.TarInfo]:
    forward = cast(IO[bytes], ForwardFile(stream.chunks()))
    opened = stream.path.open("rb") if stream.is_seekable else nullcontext(forward)
    try:
        with (
            opened as file,
            tarfile.open(None, "r:", file, tarinfo=_StrictTarInfo, encoding="utf-8") as archive,
        ):
            while header := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if not 0 <= header.size < IMPOSSIBLE_SIZE:
                    raise tarfile.ReadError
                yield header
            if whole:
                _check_end(file)
            # The checksum of a compressed file comes last.
            while stream.compression and file.read(MIB):
                pass
    except OverflowError:
        raise DataError(
            f"{stream.path} has a header of over {_MOST_EXTENSION_BYTES // MIB} MiB, the limit. Get it again."
        ) from None
    except (tarfile.TarError, ValueError):
        raise DataError(
            f"{stream.path} is a tar archive that is damaged or cut short. Get it again."
        ) from None


def _check_end(file: IO[bytes]) -> None:
    """`tarfile` stops at the first of the two blocks of zeros, and would not see a second archive after them."""
    rest = iter(partial(file.read, MIB), b"")
    first = next(rest, b"")
    if len(first) < tarfile.BLOCKSIZE or any(piece.strip(b"\0") for piece in chain([first], rest)):
        raise tarfile.ReadError


def _read(path: Path, start: int, size: int) -> bytes:
    check_size(size)
    # Without a buffer, a small file is read in half the time.
    with io.FileIO(path) as file:
        file.seek(start)
        data = file.read(size)
        while len(data) < size and (more := file.read(size - len(data))):
            data += more
        return data
