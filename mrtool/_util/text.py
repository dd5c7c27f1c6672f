"""Turning bytes into text, which is one call of `charset_normalizer`, and small helpers for text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable
from itertools import chain, count, filterfalse
from typing import NamedTuple

from mrtool._util.display import brief
from mrtool._util.notes import log
from mrtool.errors import DataError

UNDECODED = re.compile("[\udc80-\udcff]")
"""Python stands for bytes that it could not decode with these lone surrogates."""

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")

_WORD = re.compile(rb"[0-9@-\xff]+")
_FOREIGN_TEXT = re.compile(r"\w{0,20}[^\0-\x7f].{0,20}")
_MOST_WORDS = 20_000
# The library finds no fault with a few characters, however odd, so a short input is shown to it several times.
_ENOUGH_BYTES = 200


class Candidates(NamedTuple):
    """The arguments of the library's call for one kind of input."""

    encodings: tuple[str, ...]
    chunk_size: int = 512
    """How much text is judged. With 1 next to nothing is, so that valid UTF-8 wins however odd it looks."""
    threshold: float = 99
    """How odd a text may look. By default the least odd is taken."""


UNICODE = Candidates(("utf_8", "utf_16", "utf_32"), chunk_size=1)
"""UTF-16 and UTF-32 need their byte order mark here."""
UNICODE_OR_GBK = Candidates((*UNICODE.encodings, "gb18030"), chunk_size=1)
UNMARKED_UTF16 = ("utf_16_le", "utf_16_be")
"""Almost any bytes are valid in these, so they are candidates only where much of the text is ASCII."""


class DecodedText(NamedTuple):
    text: str
    encoding: str


class EncodingError(DataError):
    """Bytes are text in none of the candidates."""


def decode(data: bytes, candidates: Candidates = UNICODE_OR_GBK, origin: object = None) -> DecodedText:
    """The text without its byte order mark. Given an `origin`, a choice that is not Unicode is named in a note."""
    from charset_normalizer import from_bytes

    match = from_bytes(
        data * (_ENOUGH_BYTES // (len(data) + 1) | 1),
        cp_isolation=list(candidates.encodings),
        steps=1,
        chunk_size=candidates.chunk_size,
        threshold=candidates.threshold,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise EncodingError(f"{origin} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8.")
    encoding = codecs.lookup(match.encoding).name
    encoding += "-sig" * (match.bom and encoding == "utf-8")
    text = data.decode(encoding, "surrogateescape")
    if origin and not encoding.startswith("utf") and (sample := _FOREIGN_TEXT.search(text)):
        log.warning(
            "Read %s as %s, which gives %s. If that is wrong, use UTF-8 there.",
            origin, encoding.upper(), brief(sample[0]),
        )  # fmt: skip
    return DecodedText(text, encoding)


def foreign_words(texts: Iterable[bytes]) -> bytes:
    """The words that are not ASCII, once each. They are the evidence on which many texts are decoded alike."""
    words: dict[bytes, None] = {}
    for word in chain.from_iterable(_WORD.findall(text) for text in texts if not text.isascii()):
        if not word.isascii() and len(words) < _MOST_WORDS:
            words[word + b"\n"] = None
    return b"".join(words)


def free_name(stem: str, is_taken: Callable[[str], bool]) -> str:
    """The first of `stem`, `stem_2`, `stem_3` and so on that is not taken."""
    return next(filterfalse(is_taken, chain([stem], (f"{stem}_{number}" for number in count(2)))))
