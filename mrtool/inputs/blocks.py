"""Text in any encoding, cut into blocks of UTF-8 that end where a record ends."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from mrtool._util.display import format_size
from mrtool._util.notes import log
from mrtool._util.regions import Region
from mrtool._util.text import GBK, UNDECODED, encoding_of, gbk_note, unless_marked
from mrtool.errors import DataError
from mrtool.inputs.formats.json_values import CrowdedError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import HEAD_BYTES, Stream, take
from mrtool.model.chunks import Item, Task

# Bytes that could not be decoded stand in the text as lone surrogates, so that only their record is lost.
_MARK_UNDECODED = "mrtool-mark"
codecs.register_error(_MARK_UNDECODED, lambda error: ("\udcff", error.end))

_ENCODING_ADVICE = "name the file's encoding, as in --encoding cp1252 or --encoding gbk"
_LINES_THAT_CONDEMN = 3
# No character of any candidate is cut at a multiple of four bytes, before a space or a punctuation mark.
_WHOLE_CHARACTERS = re.compile(rb"(?:....)*(?=[\0-/][^\xdc-\xdf])", re.DOTALL)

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
    is_first: bool
    is_last: bool
    content: bytes | Region

    def text(self) -> tuple[str, bool]:
        """The text, and whether it holds anything `UNDECODED`."""
        data = bytes(self.content)
        try:
            return data.decode(), False
        except UnicodeDecodeError:
            return data.decode(errors="surrogateescape"), True

    @property
    def size(self) -> int:
        return self.content.size if isinstance(self.content, Region) else len(self.content)

    @property
    def undecoded_reason(self) -> str:
        return f"it is not valid {self.encoding.upper()}; {_ENCODING_ADVICE}"


class TextStream:
    """A stream of text, without its byte order mark. Its encoding shows in the first piece that is not ASCII."""

    def __init__(self, stream: Stream, options: ReadOptions) -> None:
        self.stream, self.name, self._limit = stream, stream.name, options.max_record_bytes
        self.is_all_in_head = len(stream.head) < HEAD_BYTES
        self._chosen = options.encoding
        self._is_settled = bool(self._chosen) or not stream.head.isascii()
        self.encoding = self._encoding_of(stream.head)
        head = b"".join(_as_utf8([stream.head], self.encoding, final=self.is_all_in_head))
        if head.count(0) > 1 + len(head) // 100 and not head.strip(b"\0").startswith(b"{"):
            raise NotTextError(
                f"{self.name} is not text, nor in a known binary format. Is it the right file? "
                "UTF-16 without its byte order mark needs --encoding utf-16-le or utf-16-be."
            )
        self._mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        self._ends_lines_with_cr = _has_cr_line_ends(head)
        self._head = self._with_lf(head[self._mark :])
        self.notes = self._notes_on(stream.head)

    @cached_property
    def head(self) -> str:
        """The start of the text. It may end within a line."""
        return self._head.decode(errors="surrogateescape")

    def head_block(self, skip: str = "") -> Block:
        """What follows `skip` in the head. Unlike other blocks, it may end within a record."""
        content = self._head[len(skip.encode(errors="surrogateescape")) :]
        return Block(self.name, self.encoding, 1 + skip.count("\n"), True, self.is_all_in_head, content)

    def check_encoding(self) -> None:
        """Refuse a file in another encoding as a whole, since some of its lines would decode, wrongly."""
        if UNDECODED.search(self.head[:-4]):
            foreign = [line for line in self.head.split("\n") if not line.isascii()]
            bad = [line for line in foreign if UNDECODED.search(line)]
            if len(bad) >= _LINES_THAT_CONDEMN and 2 * len(bad) > len(foreign):
                raise self.encoding_error()

    def encoding_error(self) -> DataError:
        number = next(n for n, line in enumerate(self.head.split("\n"), 1) if UNDECODED.search(line))
        tried = self.encoding.upper() if self._chosen else "UTF-8, UTF-16 or GBK"
        return DataError(f"{self.name}, line {number}: the file is not {tried}; {_ENCODING_ADVICE}.")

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
        chunks = self._chunks()
        offset = start = self._mark + len(skip.encode(errors="surrogateescape"))
        line = 1 + skip.count("\n")
        piece = take(chunks, offset + size)[offset:]
        # The pieces before this one, in which no record has ended.
        held: list[bytes | Region] = []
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
            is_in_place = (
                self.encoding == "utf-8" and self.stream.is_seekable and not self._ends_lines_with_cr
            )
            held.append(Region(self.stream.path, offset + length, end) if is_in_place else piece[:end])
            length += end
            lines += int(np.count_nonzero(np.frombuffer(piece, np.uint8, end) == ord("\n")))
            if is_whole:
                content = (
                    Region(self.stream.path, offset, length) if is_in_place else b"".join(map(bytes, held))
                )
                block = Block(self.name, self.encoding, line, offset == start, not following, content)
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
        chunks = self.stream.chunks()
        while not self._is_settled and (chunk := next(chunks, None)) is not None:
            if chunk.isascii():
                yield self._with_lf(chunk)
                continue
            sample = take(chunks, HEAD_BYTES, chunk)
            self.encoding, self._is_settled = self._encoding_of(sample), True
            for note in self._notes_on(sample):
                log.warning("%s", note)
            chunks = chain([sample], chunks)
        yield from map(self._with_lf, _as_utf8(chunks, self.encoding, final=True))

    def _with_lf(self, data: bytes) -> bytes:
        return data.replace(b"\r", b"\n") if self._ends_lines_with_cr else data

    def _encoding_of(self, sample: bytes) -> str:
        """A sample that fits no candidate counts as damaged UTF-8, of which only the bad records are lost."""
        if len(sample) >= HEAD_BYTES and not sample.isascii() and (whole := _WHOLE_CHARACTERS.match(sample)):
            sample = whole[0]
        # Python's codecs of these names refuse a stream that lacks the byte order mark.
        chosen = f"{self._chosen}-le" if self._chosen in ("utf-16", "utf-32") else self._chosen
        return unless_marked(chosen, encoding_of(sample) or "utf-8").removesuffix("-sig")

    def _notes_on(self, sample: bytes) -> list[str]:
        if self._chosen or self.encoding != GBK:
            return []
        return [gbk_note(self.name, sample.decode(GBK, "ignore"), "add --encoding")]


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def _has_cr_line_ends(head: bytes) -> bool:
    """Whether lines end as Excel for Mac writes them, with LF only inside cells."""
    first_line = head[:-1].partition(b"\n")[0]
    return b"\r" in first_line and b"\r\n" not in head and head.count(b"\r") >= head.count(b"\n")


def _as_utf8(chunks: Iterable[bytes], encoding: str, *, final: bool) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)(_MARK_UNDECODED)
    for chunk in chunks:
        yield decoder.decode(chunk).encode(errors="surrogateescape")
    yield decoder.decode(b"", final).encode(errors="surrogateescape")
