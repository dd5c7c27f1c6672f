"""Turning bytes into text, which is one call of `charset_normalizer`, and small helpers for text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, count, filterfalse

from mrtool._util.display import brief
from mrtool._util.notes import log
from mrtool.errors import DataError

GBK = "gb18030"
"""Files that are said to be GBK often hold characters that only this superset has."""
_WESTERN = "cp1252"
CANDIDATES = ("utf_8", "utf_16", "utf_32", "gb2312", GBK, _WESTERN)
"""Text is in the first of these in which it is valid. UTF-16 and UTF-32 need their byte order mark.

Western text can be valid in GBK, but hardly ever in its common part GB2312. So cp1252 stands here for the library to
tell such text by. It is never chosen, since the library takes Polish and Turkish for it too.
"""

UNDECODED = re.compile("[\udc80-\udcff]")
"""Python stands for bytes that it could not decode with these lone surrogates."""

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")

# With fewer accents among plain letters, the look of a text says too little, and GBK wins.
_ACCENT, _LEAST_ACCENTS = re.compile(rb"(?<![\x80-\xff])[\x80-\xff][A-Za-z]"), 8
_PHRASE = re.compile(rb"[ 0-9@-\xff]+")
_MOST_PHRASES = 1000
_FOREIGN_TEXT = re.compile(r"\w{0,20}[^\0-\x7f]\S{0,20}")
# These bytes are a Chinese character in GBK and a letter in UTF-8, as `猫` and `è` are.
_IN_DOUBT = re.compile(rb"(?:[\0-\x7f]*[\xc2-\xdf][\xa1-\xbf])+[\0-\x7f]*")
_FEW_BYTES = re.compile(rb"([\xc3-\xdf][\xa1-\xbf]){1,2}")


class EncodingError(DataError):
    """Bytes are text in none of the candidates."""


def encoding_of(data: bytes) -> str | None:
    """The name of the codec, or None if no candidate fits. It is `utf-8-sig` for UTF-8 with a byte order mark."""
    if data.isascii():
        return "utf-8"
    from charset_normalizer import from_bytes

    # Sound data often looks odd, so the library is to rank the valid candidates but reject none for its looks.
    matches = from_bytes(data, cp_isolation=list(CANDIDATES), threshold=99, preemptive_behaviour=False)
    valid = {name: match for match in matches for name in match.could_be_from_charset}
    name = next((name for name in CANDIDATES if name in valid), _WESTERN)
    if name == GBK and len(_ACCENT.findall(data)) >= _LEAST_ACCENTS:
        name = matches[0].encoding
    if name == _WESTERN:
        return None
    if name == "utf_8" and valid[name].bom:
        return "utf-8-sig"
    return GBK if name == "gb2312" else codecs.lookup(name).name


def decode(data: bytes, origin: object = None) -> str:
    """The text without its byte order mark. Given an `origin`, a note shows a sample of GBK."""
    encoding = encoding_of(data)
    if encoding is None:
        raise EncodingError(f"{origin or 'It'} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8.")
    text = data.decode(encoding)
    if origin and encoding == GBK:
        log.warning("%s", gbk_note(origin, text))
    return text


def gbk_note(origin: object, text: str, remedy: str = "save it as UTF-8") -> str:
    sample = _FOREIGN_TEXT.search(text)
    return f"{origin}: read as GBK, which gives {brief(sample[0] if sample else text)}. If that is wrong, {remedy}."


@dataclass(frozen=True)
class ShortTexts:
    """Names or small files that belong together. Some may be UTF-8, and others GBK.

    A few bytes can be valid in both. Then GBK wins, if others are GBK or one short word is all there is to go by.
    """

    has_gbk: bool = False

    @classmethod
    def of(cls, texts: Iterable[bytes], origin: str) -> ShortTexts:
        """A note shows a sample of GBK."""
        phrases = foreign_phrases(texts)
        words = {phrase.strip(b"0123456789_") for phrase in phrases}
        is_all_doubt = len(words) == 1 and _FEW_BYTES.fullmatch(words.pop()) is not None
        for phrase in phrases:
            if cls(has_gbk=is_all_doubt).encoding_of(phrase) == GBK:
                log.warning("%s", gbk_note(origin, phrase.decode(GBK), "use UTF-8 there"))
                return cls(has_gbk=True)
        return cls()

    def encoding_of(self, data: bytes) -> str:
        """Bytes that fit no candidate count as damaged UTF-8."""
        return GBK if self.has_gbk and _IN_DOUBT.fullmatch(data) else encoding_of(data) or "utf-8"

    def decode(self, data: bytes, chosen: str | None = None) -> str:
        """A byte order mark outranks the `chosen` encoding. This raises `UnicodeError`."""
        return data.decode(unless_marked(chosen, self.encoding_of(data)))

    def name(self, data: bytes) -> str:
        """A path, which keeps what cannot be decoded. Its folders may differ from its file in their encoding."""
        if data.isascii():
            return data.decode()
        return "/".join(part.decode(self.encoding_of(part), "surrogateescape") for part in data.split(b"/"))


def unless_marked(chosen: str | None, found: str) -> str:
    """The user's choice may be meant for other files of the input than one with a byte order mark."""
    return found if not chosen or found in ("utf-8-sig", "utf-16", "utf-32") else chosen


def foreign_phrases(texts: Iterable[bytes]) -> list[bytes]:
    """The first runs of words that are not ASCII, once each. UTF-16 cannot be cut into such runs."""
    phrases: dict[bytes, None] = {}
    for text in texts:
        if len(phrases) >= _MOST_PHRASES:
            break
        if not text.isascii() and not text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            phrases.update(dict.fromkeys(filterfalse(bytes.isascii, _PHRASE.findall(text))))
    return list(phrases)[:_MOST_PHRASES]


def free_name(stem: str, is_taken: Callable[[str], bool]) -> str:
    """The first of `stem`, `stem_2`, `stem_3` and so on that is not taken."""
    return next(filterfalse(is_taken, chain([stem], (f"{stem}_{number}" for number in count(2)))))
