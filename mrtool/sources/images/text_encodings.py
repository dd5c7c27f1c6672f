"""The encoding of lists of images, and of the small files beside images, where the user names none."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path

from mrtool._util.display import brief
from mrtool._util.text import UNDECODED, UNICODE, Candidates, EncodingError, decode, foreign_words
from mrtool.inputs.streams import Stream, is_lasting_file

NOT_UNICODE = Candidates(("gb18030", "cp1252"))
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PIECES_JUDGED = 4


def list_encoding(path: Path, chosen: str | None, notes: list[str], shown: Path | None = None) -> str | None:
    """The user's choice, or else GBK for a file that is clearly in it. With None, a reader takes it as Unicode."""
    if chosen or not is_lasting_file(path):
        return chosen
    stream = Stream(path)
    if stream.head.startswith(_MARKS) or b"\0" in stream.head:
        return None
    words = foreign_words(islice(filterfalse(bytes.isascii, _whole_words(stream)), _PIECES_JUDGED))
    as_utf8 = words.decode(errors="surrogateescape").split("\n")[:-1]
    # A few damaged words leave a file UTF-8, and some words in GBK are valid UTF-8 too.
    if words and 2 * len(list(filter(UNDECODED.search, as_utf8))) >= len(as_utf8):
        with suppress(EncodingError):
            text, encoding = decode(words, NOT_UNICODE)
            if encoding == "gb18030":
                example = brief(text.partition("\n")[0])
                notes.append(
                    f"Read {shown or path} as GBK, which gives {example}. If that is wrong, add --encoding."
                )
                return encoding
    return None


def common_encoding(texts: Iterable[bytes], origin: str) -> str:
    """A short text in GBK may be valid UTF-8 too, so many are judged together."""
    words = foreign_words(text for text in texts if not text.startswith(_MARKS))
    return decode(words, origin=origin).encoding if words else "utf-8"


def short_text(data: bytes, encoding: str) -> str:
    """A file's own byte order mark outranks the encoding of the others."""
    return decode(data, UNICODE).text if data.startswith(_MARKS) else data.decode(encoding)


def _whole_words(stream: Stream) -> Iterator[bytes]:
    """Each piece ends at a line break or a quotation mark, which is no part of a character in GBK."""
    rest = b""
    for chunk in stream.chunks():
        end = max(chunk.rfind(b"\n"), chunk.rfind(b'"')) + 1 or len(chunk)
        yield rest + chunk[:end]
        rest = chunk[end:]
    yield rest
