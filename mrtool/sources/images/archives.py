"""Zip and tar archives as trees. Nothing is unpacked under its own name."""

from __future__ import annotations

import logging
import struct
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, TypeVar, cast

from mrtool.display import counted, listed
from mrtool.errors import DataError
from mrtool.sources.images.names import decode, has_undecoded, readable
from mrtool.sources.images.trees import (
    MAX_FILE_BYTES,
    Fetch,
    Folder,
    Listing,
    Tree,
    UnreadableError,
    check_size,
)
from mrtool.sources.reading.streams import Stream

log = logging.getLogger("mrtool")

Member = TypeVar("Member")

_ZIP_ENCRYPTED = 0x1
_ZIP_UTF8_NAME = 0x800
_ZIP_WINDOWS = 0
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")


def open_tree(path: Path, scratch_file: Callable[[str], Path]) -> Tree | None:
    """The folder or archive at `path`, told by content. None for any other file."""
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise DataError(f"{path} is a pipe or a device, which cannot be read twice. Save it as a file.")
    stream = Stream(path)
    if stream.head.startswith((b"PK\3\4", b"PK\5\6")) and not stream.compression:
        return _Zip(path)
    if stream.head[257:262] == b"ustar":
        return _CompressedTar(stream, scratch_file) if stream.compression else _Tar(stream)
    if stream.head.startswith((b"Rar!\x1a", b"7z\xbc\xaf")):
        raise DataError(f"{path} is a RAR or 7z archive. Unpack it, or pack it again as zip or tar.")
    return None


def require_tree(path: Path, scratch_file: Callable[[str], Path]) -> Tree:
    tree = open_tree(path, scratch_file)
    if tree is None:
        raise DataError(f"{path} is neither a folder nor a zip or tar archive. Give one of those.")
    return tree


class _Archive(Generic[Member]):
    """The table of contents, which is held in memory."""

    def __init__(self, path: Path, members: Iterable[tuple[str, Member | None]]) -> None:
        """A folder comes with None. Of two files with one name the later counts, as in unpacking."""
        self.path = path
        self._folders: defaultdict[str, set[str]] = defaultdict(set)
        self._files: defaultdict[str, dict[str, Member]] = defaultdict(dict)
        repeated = []
        for name, member in members:
            parts, folder = _parts(name), ""
            for part in parts if member is None else parts[:-1]:
                self._folders[folder].add(part)
                folder += f"{part}/"
            if member is not None and parts:
                if parts[-1] in self._files[folder]:
                    repeated.append(folder + parts[-1])
                self._files[folder][parts[-1]] = member
        if repeated:
            log.warning(
                "Left out %s of %s, since a later one has the same name: %s.",
                counted(len(repeated), "file"), path, listed(repeated, 3),
            )  # fmt: skip

    def listing(self, folder: str) -> Listing:
        return Listing.of(self._folders.get(folder, ()), list(self._files.get(folder, ())))

    def readable(self, name: str) -> str:
        return name

    def inputs(self, names: Iterable[str]) -> Iterable[Path]:
        return [self.path]

    def _member(self, name: str) -> Member | None:
        *folders, last = _parts(name) or [""]
        return self._files.get("".join(f"{part}/" for part in folders), {}).get(last)


class _Zip(_Archive[zipfile.ZipInfo]):
    def __init__(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
            raise DataError(f"{path} is a zip archive that is damaged or cut short. Get it again.") from None
        if any(member.flag_bits & _ZIP_ENCRYPTED for member in members):
            raise DataError(f"{path} has a password. Unpack it, and give the folder.")
        named = zip(_zip_names(members), members)
        super().__init__(path, ((name, None if name.endswith("/") else member) for name, member in named))

    def size_of(self, name: str) -> int | None:
        member = self._member(name)
        return member.file_size if member else None

    def fetch(self, name: str) -> Fetch:
        member = self._member(name)
        return partial(_read_zipped, self.path, member) if member else _absent


class _Extent(NamedTuple):
    start: int
    size: int


_LINK = _Extent(-1, 0)


class _Tar(_Archive[_Extent]):
    def __init__(self, stream: Stream) -> None:
        members = list(_tar_members(stream))
        has_gbk = has_undecoded(name for name, _ in members)
        super().__init__(stream.path, ((readable(name, has_gbk), extent) for name, extent in members))

    def size_of(self, name: str) -> int | None:
        extent = self._member(name)
        return extent.size if extent else None

    def fetch(self, name: str) -> Fetch:
        extent = self._member(name)
        if extent is None:
            return _absent
        if extent == _LINK:
            return partial(_refuse, "it is a link or a special file; pack the archive with tar -h")
        return self._fetch(extent)

    def _fetch(self, extent: _Extent) -> Fetch:
        return partial(_read_extent, self.path, extent)


class _CompressedTar(_Tar):
    """Can only be read from its start, so a file that is passed before its turn waits in a work file."""

    def __init__(self, stream: Stream, scratch_file: Callable[[str], Path]) -> None:
        super().__init__(stream)
        self._stream = stream
        self._waiting_file = partial(scratch_file, f"archive-{id(self)}")
        self._waiting: dict[_Extent, _Extent] = {}
        self._is_second_pass = False
        self._unread = self._contents()

    def _fetch(self, extent: _Extent) -> Fetch:
        if extent.size > MAX_FILE_BYTES:
            return super()._fetch(extent)
        while extent not in self._waiting:
            found, data = next(self._unread, (None, b""))
            if found == extent and not self._is_second_pass:
                return partial(bytes, data)
            if found is None:
                # It is wanted a second time. From now on all files wait, so there is never a third pass.
                self._unread, self._is_second_pass = self._contents(), True
            elif found not in self._waiting:
                with self._waiting_file().open("ab") as file:
                    self._waiting[found] = _Extent(file.tell(), file.write(data))
        return partial(bytes, _read_extent(self._waiting_file(), self._waiting[extent]))

    def _contents(self) -> Iterator[tuple[_Extent, bytes]]:
        file = _Forward(self._stream.chunks())
        for extent in sorted({extent for files in self._files.values() for extent in files.values()}):
            if extent != _LINK and extent.size <= MAX_FILE_BYTES:
                file.seek(extent.start)
                yield extent, file.read(extent.size)


class _Forward:
    """Chunks as a file that seeks only ahead."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held, self._position = chunks, memoryview(b""), 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        for _ in self._pieces(position - self._position):
            pass

    def read(self, size: int) -> bytes:
        return b"".join(self._pieces(size))

    def _pieces(self, size: int) -> Iterator[memoryview]:
        while size > 0:
            if not self._held:
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._held = memoryview(chunk)
            piece, self._held = self._held[:size], self._held[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece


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


def _tar_members(stream: Stream) -> Iterator[tuple[str, _Extent | None]]:
    chunks = stream.chunks()
    file = cast(IO[bytes], _Forward(chunks)) if stream.compression else None
    extents: dict[str, _Extent] = {}
    try:
        with tarfile.open(stream.path, "r:", file, tarinfo=_StrictTarInfo, encoding="utf-8") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if member.isreg() and not member.issparse():
                    extents[member.name] = _Extent(member.offset_data, member.size)
                extent = extents.get(member.linkname if member.islnk() else member.name, _LINK)
                yield member.name, None if member.isdir() else extent
    except tarfile.TarError:
        raise DataError(
            f"{stream.path} is a tar archive that is damaged or cut short. Get it again."
        ) from None
    # The checksum of a compressed file comes last.
    for _ in chunks if stream.compression else ():
        pass


def _zip_names(members: list[zipfile.ZipInfo]) -> Iterator[str]:
    """Names that are not marked as UTF-8 are UTF-8 all the same from macOS, and GBK from Chinese Windows."""
    unmarked = [member for member in members if not member.flag_bits & _ZIP_UTF8_NAME]
    names: Iterator[str] = (member.orig_filename for member in unmarked)
    with suppress(UnicodeError):
        # As one text, since the more there is, the surer the encoding.
        data = "\0".join(member.orig_filename.partition("\0")[0] for member in unmarked).encode("cp437")
        names = iter(
            decode(data, any(member.create_system == _ZIP_WINDOWS for member in unmarked)).split("\0")
        )
    for member in members:
        yield (member.orig_filename if member.flag_bits & _ZIP_UTF8_NAME else next(names)).replace("\\", "/")


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _read_zipped(path: Path, member: zipfile.ZipInfo) -> bytes:
    """Without a `ZipFile`, which would read the whole table of contents again in each task."""
    check_size(member.file_size)
    with path.open("rb") as file:
        try:
            file.seek(member.header_offset)
            file.seek(sum(_ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size))), 1)
            return zipfile.ZipExtFile(file, "r", member).read(member.file_size + 1)
        except NotImplementedError:
            raise UnreadableError("Python cannot undo its compression; unpack the archive") from None
        except Exception as error:  # Each compression has errors of its own.
            raise UnreadableError(f"it is damaged inside the archive ({error})") from None


def _read_extent(path: Path, extent: _Extent) -> bytes:
    check_size(extent.size)
    with path.open("rb") as file:
        file.seek(extent.start)
        return file.read(extent.size)


def _refuse(reason: str) -> bytes:
    raise UnreadableError(reason)


_absent = partial(_refuse, "there is no such file")
