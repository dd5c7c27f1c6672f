"""Text in any encoding, cut into blocks of UTF-8 that end where a record ends."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mrtool._util.display import KIB, brief, format_size
from mrtool._util.text import UNDECODED, UNICODE, UNMARKED_UTF16, Candidates, EncodingError, decode
from mrtool.errors import DataError
from mrtool.inputs.formats.json_values import CrowdedError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import HEAD_BYTES, Extent, Stream, take
from mrtool.model.chunks import Item, Task

# Bytes that could not be decoded stand in the text as lone surrogates, so that only their record is lost.
_MARK_UNDECODED = "mrtool-mark"
codecs.register_error(_MARK_UNDECODED, lambda error: ("\udcff", error.end))

_ENCODING_ADVICE = "name the file's encoding, as in --encoding gbk"
_LINES_THAT_CONDEMN = 3
# The low threshold keeps UTF-8 that is odd or damaged from passing for UTF-16.
_TOLD_BY_CONTENT = Candidates((*UNICODE.encodings, *UNMARKED_UTF16), threshold=0.08)
_SAMPLE_BYTES = 4 * KIB
# In UTF-16, the same byte is also part of some emoji.
_UP_TO_LINE_BREAK = re.compile(rb".{2,}\n(?![\xdc-\xdf])", re.DOTALL)

FindEnd = Callable[[bytes], int]
"""It takes the next piece of text, and returns where its last record ends, or 0. The first piece starts a record.

Once it has found an end, it is not used again. It may raise `CrowdedError`.
"""


class NotTextError(DataError):
    """A file is binary."""


@dataclass(frozen=True)
class Block:
    """Whole records of one file."""

    name: str
    encoding: str
    first_line: int
    is_last: bool
    content: bytes | Extent

    def text(self) -> tuple[str, bool]:
        """The text, and whether it holds anything `UNDECODED`."""
        data = bytes(self.content)
        try:
            return data.decode(), False
        except UnicodeDecodeError:
            return data.decode(errors="surrogateescape"), True

    @property
    def undecoded_reason(self) -> str:
        return f"it is not valid {self.encoding.upper()}; {_ENCODING_ADVICE}"


class TextStream:
    """A stream of text, without its byte order mark."""

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        self.stream, self.name, self._limit = stream, stream.name, options.max_record_bytes
        self.encoding = _encoding_of(stream.head, options.encoding)
        self.is_all_in_head = len(stream.head) < HEAD_BYTES
        head = b"".join(_as_utf8([stream.head], self.encoding, final=self.is_all_in_head))
        if head.count(0) > 1 + len(head) // 100 and not head.strip(b"\0").startswith(b"{"):
            raise NotTextError(
                f"{self.name} is not text, nor in a known binary format. Is it the right file?"
            )
        self._mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        self._ends_lines_with_cr = _has_cr_line_ends(head)
        self._head = (
            head[self._mark :].replace(b"\r", b"\n") if self._ends_lines_with_cr else head[self._mark :]
        )

    @cached_property
    def head(self) -> str:
        """The start of the text. It may end within a line."""
        return self._head.decode(errors="surrogateescape")

    def check_encoding(self) -> None:
        """Refuse a file in another encoding as a whole, since some of its lines would decode, wrongly."""
        if UNDECODED.search(self.head[:-4]):
            foreign = [line for line in self.head.split("\n") if not line.isascii()]
            bad = [line for line in foreign if UNDECODED.search(line)]
            if len(bad) >= _LINES_THAT_CONDEMN and 2 * len(bad) > len(foreign):
                raise self.encoding_error()

    def encoding_error(self) -> DataError:
        number, line = next((n, s) for n, s in enumerate(self.head.split("\n"), 1) if UNDECODED.search(s))
        problem = f"{self.name}, line {number}: the file is not {self.encoding.upper()}."
        with suppress(EncodingError):
            text, encoding = decode(line.encode(errors="surrogateescape"))
            if (self.encoding, encoding) == ("utf-8", "gb18030"):
                return DataError(
                    f"{problem} As GBK, the line reads {brief(text.strip())}. If that is right, add "
                    "--encoding gbk; if not, name another encoding, such as cp1252."
                )
        return DataError(f"{problem} Name its encoding, as in --encoding gbk or --encoding cp1252.")

    def tasks(
        self,
        parse: Callable[[Block], Iterator[Item]],
        new_finder: Callable[[], FindEnd],
        size: int,
        *,
        skip: str = "",
        too_long: str,
    ) -> Iterator[Task]:
        for block, share in self.blocks(new_finder, size, skip=skip, too_long=too_long):
            yield Task(partial(parse, block), share)

    def blocks(
        self, new_finder: Callable[[], FindEnd], size: int, *, skip: str = "", too_long: str
    ) -> Iterator[tuple[Block, int]]:
        """Cut what follows `skip`, the start of `head`. Each block comes with its share of the progress.

        `too_long` is advice on a record past the limit.
        """
        is_in_place = self.encoding == "utf-8" and not self._ends_lines_with_cr and self.stream.is_seekable
        chunks = self._chunks()
        offset = self._mark + len(skip.encode(errors="surrogateescape"))
        line = 1 + skip.count("\n")
        piece = take(chunks, offset + size)[offset:]
        # The pieces before this one, in which no record has ended.
        held: list[bytes] = []
        find_end, length, lines = new_finder(), 0, 0
        while True:
            following = take(chunks, 1)
            try:
                end = find_end(piece) if following else len(piece)
            except CrowdedError as error:
                raise DataError(
                    f"{self.name}, line {line}: the record {error}. Is it the right file?"
                ) from None
            is_whole = bool(end) or not following
            end = end if is_whole else len(piece)
            length += end
            lines += int(np.count_nonzero(np.frombuffer(piece, np.uint8, end) == ord("\n")))
            if not is_in_place:
                held.append(piece[:end])
            if is_whole:
                content = Extent(self.stream.path, offset, length) if is_in_place else b"".join(held)
                block = Block(self.name, self.encoding, line, not following, content)
                offset, line = offset + length, line + lines
                find_end, length, lines, held = new_finder(), 0, 0, []
                yield block, self.stream.progress(offset, offset + len(piece) - end + len(following))
                if not following:
                    return
            elif length > self._limit:
                raise DataError(
                    f"{self.name}, line {line}: the record is over {format_size(self._limit)}, "
                    f"the limit. {too_long}"
                )
            piece = take(chunks, size, piece[end:], following)

    def _chunks(self) -> Iterator[bytes]:
        chunks = _as_utf8(self.stream.chunks(), self.encoding, final=True)
        return (chunk.replace(b"\r", b"\n") for chunk in chunks) if self._ends_lines_with_cr else chunks


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def _has_cr_line_ends(head: bytes) -> bool:
    """Whether lines end as Excel for Mac writes them, with LF only inside cells."""
    first_line = head[:-1].partition(b"\n")[0]
    return b"\r" in first_line and b"\r\n" not in head and head.count(b"\r") >= head.count(b"\n")


def _encoding_of(head: bytes, chosen: str | None) -> str:
    """A byte order mark outranks the user's choice, which may be meant for other files of the input."""
    # A line break is the one place where a sample can end without cutting a character, in any encoding.
    lines = (
        _UP_TO_LINE_BREAK.match(head, 0, _SAMPLE_BYTES)
        if len(head) >= min(HEAD_BYTES, _SAMPLE_BYTES)
        else None
    )
    sample = head[: lines.end() // 2 * 2] if lines else head
    is_wide = chosen in ("utf-16", "utf-32")
    candidates = (
        Candidates((*UNICODE.encodings, f"{chosen}-le", f"{chosen}-be")) if is_wide else _TOLD_BY_CONTENT
    )
    with suppress(EncodingError):
        found = decode(sample, candidates).encoding
        if not chosen or found in ("utf-8-sig", "utf-16", "utf-32") or found.startswith(chosen):
            return found.removesuffix("-sig")
    return f"{chosen}-le" if is_wide else chosen or "utf-8"


def _as_utf8(chunks: Iterable[bytes], encoding: str, *, final: bool) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)(_MARK_UNDECODED)
    for chunk in chunks:
        yield decoder.decode(chunk).encode(errors="surrogateescape")
    yield decoder.decode(b"", final).encode(errors="surrogateescape")
