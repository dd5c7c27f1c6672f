"""The bytes of a file or a pipe, unpacked if they are compressed."""

from __future__ import annotations

import importlib
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property, partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, Any

from mrtool._util.display import KIB, MIB
from mrtool._util.files import temporary_file
from mrtool.errors import DataError, UsageError, require
from mrtool.inputs.file_search import STDIN

HEAD_BYTES = 256 * KIB

_READ_STEP = 64 * KIB
_MARKS = {
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
# Zstandard's decoder takes no limit on its output, so it is given little at a time.
_ZSTD_STEP = 2 * KIB
# Past this size, an unpacked copy may grow only so much faster than its file is read.
_FREELY_COPIED_BYTES = 256 * MIB
_MOST_EXPANSION = 200


def suffix_of(path: Path) -> str:
    """`.csv` for `a.CSV.gz`."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _PACKED_SUFFIXES else suffix


def is_lasting_file(path: Path) -> bool:
    """Whether a path gives the same bytes each time, and to each process."""
    return path != STDIN and path.is_file() and not str(path).startswith(("/dev/stdin", "/dev/fd/"))


def compression_of(start: bytes) -> str | None:
    return next((name for name, mark in _MARKS.items() if mark.match(start)), None)


def check_expansion(name: str, stored: int, unpacked: int) -> None:
    """Refuse a tiny file that would fill the disk or the memory before its content can be checked."""
    if unpacked > max(_FREELY_COPIED_BYTES, _MOST_EXPANSION * stored):
        raise DataError(
            f"{name} unpacks to over {_MOST_EXPANSION} times its size, the limit. If it is sound, unpack it first."
        )


class Stream:
    """One input. A file can be read again and again, a pipe only once."""

    def __init__(
        self, path: Path, name: str | None = None, detect: Callable[[bytes], str | None] = compression_of
    ) -> None:
        self.path, self._detect = path, detect
        self.name = name or ("stdin" if path == STDIN else str(path))
        self.is_file = is_lasting_file(path)
        self.compression: str | None = None
        """The compression is known once `head` has been read."""
        self._stored_bytes = self._reported = 0
        self._rest_of_pipe: Iterator[bytes] | None = None

    @cached_property
    def head(self) -> bytes:
        """At least the first `HEAD_BYTES`, if there are so many."""
        chunks = self.unpacked()
        if self.is_file:
            with closing(chunks):
                return take(chunks, HEAD_BYTES)
        self._rest_of_pipe = chunks
        return take(chunks, HEAD_BYTES)

    @property
    def is_seekable(self) -> bool:
        """Whether a worker can find the bytes at the same offsets of `path`."""
        return bool(self.head) and self.is_file and not self.compression

    def chunks(self) -> Iterator[bytes]:
        """All bytes, from the start."""
        if self.is_file:
            self._reported = 0
            return self.unpacked()
        head, rest, self._rest_of_pipe = self.head, self._rest_of_pipe, None
        assert rest, "A pipe is read only once."
        return chain([head], rest)

    def progress(self, used: int, drawn: int) -> int:
        """The stored bytes to report next, now that `used` of the `drawn` bytes of content are dealt with."""
        amount = max(0, self._stored_bytes * used // max(drawn, 1) - self._reported)
        self._reported += amount
        return amount

    def kept_in(self, path: Path) -> Stream:
        """A copy of a pipe that can be read more than once."""
        with self._open() as pipe, path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy, MIB)
        return Stream(path, self.name, self._detect)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes as a real file, for formats that have their table of contents at the end."""
        with self.path.open("rb") if self.is_seekable else temporary_file() as file:
            if not self.is_seekable:
                for chunk in self.chunks():
                    file.write(chunk)
                    check_expansion(self.name, self._stored_bytes, file.tell())
                file.seek(0)
            yield file

    def _open(self) -> AbstractContextManager[IO[bytes]]:
        if self.path != STDIN:
            return self.path.open("rb")
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("The input - is stdin, but nothing is piped in. Pipe the data, or name a file.")
        return nullcontext(sys.stdin.buffer)

    def unpacked(self) -> Generator[bytes]:
        """Open the input anew, and keep it open until the generator ends or is closed."""
        with self._open() as file:
            stored = self._stored(file)
            first = next(stored, b"")
            self.compression = self._detect(first)
            chunks = chain([first], stored)
            yield from _decompressed(chunks, self.compression, self.name) if self.compression else chunks

    def _stored(self, file: IO[bytes]) -> Iterator[bytes]:
        self._stored_bytes = 0
        while chunk := file.read(_READ_STEP):
            self._stored_bytes += len(chunk)
            yield chunk


class ForwardFile:
    """Chunks as a file that seeks only ahead."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held, self._position = chunks, memoryview(b""), 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        for _ in self.pieces(position - self._position):
            pass

    def read(self, size: int) -> bytes:
        return b"".join(self.pieces(size))

    def pieces(self, size: int) -> Iterator[memoryview]:
        while size > 0:
            if not self._held:
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._held = memoryview(chunk)
            piece, self._held = self._held[:size], self._held[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece


def take(chunks: Iterator[bytes], size: int, *start: bytes) -> bytes:
    """`start` and the next chunks, until they make `size` bytes or end."""
    taken = list(start)
    size -= sum(map(len, start))
    while size > 0 and (chunk := next(chunks, None)) is not None:
        taken.append(chunk)
        size -= len(chunk)
    return b"".join(taken)


def _decompressed(chunks: Iterable[bytes], kind: str, name: str) -> Iterator[bytes]:
    """Unpack one member after another, as `cat a.gz b.gz` and parallel compressors write them.

    `bz2.open` and `lzma.open` would take a damaged later member for the end, and lose the rest silently.
    """
    new_member, errors = _codec(kind)
    member = None
    try:
        for chunk in chunks:
            data = chunk
            while data:
                if member is None:
                    # Zeros may pad the space between members.
                    data = data.lstrip(b"\0")
                    if not data:
                        break
                    member = new_member()
                data = yield from _feed(member, kind, data)
                if member.eof:
                    member = None
    except errors as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise DataError(f"{name} is a damaged {kind} file ({error}). Get it again.") from None
    if member:
        raise DataError(f"{name} is a {kind} file that is cut short. Get it again.")


def _codec(kind: str) -> tuple[Callable[[], Any], type[Exception]]:
    if kind == "zstd":
        zstandard = require("zstandard", "tables")
        return zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj, zstandard.ZstdError
    if kind == "xz":
        lzma = importlib.import_module("lzma")
        return lzma.LZMADecompressor, lzma.LZMAError
    if kind == "bz2":
        return importlib.import_module("bz2").BZ2Decompressor, OSError
    # The 32 accepts a zlib header as well as a gzip one.
    return partial(zlib.decompressobj, zlib.MAX_WBITS | 32), zlib.error


def _feed(member: Any, kind: str, data: bytes) -> Generator[bytes, None, bytes]:
    """Yield what `data` unpacks to, a little at a time, and return what lies past the member's end."""
    if kind == "zstd":
        source = BytesIO(data)
        while not member.eof and (piece := source.read(_ZSTD_STEP)):
            unpacked = member.decompress(piece)
            yield from (unpacked[start : start + MIB] for start in range(0, len(unpacked), MIB))
        return bytes(member.unused_data) + source.read()
    while not member.eof and (unpacked := member.decompress(data, MIB)):
        yield unpacked
        data = getattr(member, "unconsumed_tail", b"")
    return bytes(member.unused_data)
