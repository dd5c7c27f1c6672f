"""Parsing JSON without losing the sign of zero, and measuring a value before it is parsed."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from mrtool._util.display import MIB

# A parsed list, object or string takes over 50 bytes, however short its text.
MOST_OBJECTS = 5_000_000
# No row holds more numbers than this.
MOST_VALUES = 2**26
MOST_EMPTY_ITEMS = 100_000
"""The limit on empty items in succession. Each takes time, and a small compressed file can hold billions."""

MINUS_ZERO = re.compile(r"-0(?![\d.eE])")


class CrowdedError(Exception):
    """A record has more parts than the limit. The message is a clause that lacks its subject."""


class MinusZero(int):
    """`-0`, which is 0 among integers and -0.0 among floats."""

    def __float__(self) -> float:
        return -0.0


def _integer(text: str) -> int:
    return MinusZero() if text == "-0" else int(text)


_DECODERS = {
    (strict, is_signed): json.JSONDecoder(strict=strict, parse_int=_integer if is_signed else None)
    for strict in (False, True)
    for is_signed in (False, True)
}


def decoder_for(text: str, *, strict: bool = False) -> json.JSONDecoder:
    """The fastest that keeps all of `text`. Unless `strict`, a tab that was left raw in a string is a tab."""
    return _DECODERS[strict, "-" in text and bool(MINUS_ZERO.search(text))]


def parse(text: str) -> Any:
    """One whole value. Raises `ValueError` or `RecursionError`."""
    decoder = decoder_for(text, strict=True)
    if decoder.parse_int is int:
        # This parser is several times as fast, but refuses NaN, and has no sign for an integer zero.
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(text)
    return decoder.decode(text)


class ValueEnds:
    """This finds where values end in JSON text that comes piece by piece, and counts the parts of a long one."""

    def __init__(self, inside: int = 0) -> None:
        self._inside = inside
        self._carried = b""
        """These bytes go before the next piece, so that it starts in a string or an escape if the last ended there."""
        self._depth = self._objects = self._commas = 0

    def __call__(self, piece: bytes) -> int:
        """The end of the last `}` or `,` that is outside strings and within at most `inside` brackets, or 0.

        After an end, the next piece is what follows it.
        """
        places, marks, depths = self._scan(piece)
        ends = np.flatnonzero(
            (depths >= 0) & (depths <= self._inside) & ((marks == ord(",")) | (marks == ord("}")))
        )
        if len(ends):
            self._carried, self._depth, self._objects, self._commas = b"", int(depths[ends[-1]]), 0, 0
            return int(places[ends[-1]]) + 1
        self._count(marks)
        return 0

    def count(self, piece: bytes) -> None:
        """Take all of a piece for a part of one value."""
        self._count(self._scan(piece)[1])

    def _scan(self, piece: bytes) -> tuple[Any, Any, Any]:
        """The commas, brackets and closing quotation marks outside strings: where, which, and how deep."""
        data, shift = self._carried + piece, len(self._carried)
        if b"\\" in data:
            data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        codes = np.frombuffer(data, np.uint8)
        # Setting this bit turns square brackets into curly ones.
        folded = codes | 0x20
        places = np.flatnonzero(
            (codes == ord('"')) | (codes == ord(",")) | (folded == ord("{")) | (folded == ord("}"))
        )
        is_in_string = np.logical_xor.accumulate(codes[places] == ord('"'))
        places = places[~is_in_string]
        brackets = folded[places]
        steps = (brackets == ord("{")).astype(np.int8) - (brackets == ord("}"))
        depths = np.cumsum(steps, dtype=np.int32) + self._depth
        self._depth = int(depths[-1]) if len(depths) else self._depth
        self._carried = b'"' if is_in_string[-1:].any() else b""
        if data.endswith(b"\\"):
            self._carried += b"\\"
        return places - shift, codes[places], depths

    def _count(self, marks: Any) -> None:
        self._commas += int(np.count_nonzero(marks == ord(",")))
        self._objects += sum(int(np.count_nonzero(marks == mark)) for mark in b'[{"')
        if self._objects > MOST_OBJECTS:
            raise CrowdedError(f"has over {MOST_OBJECTS:,} lists, objects and strings, the limit")
        if self._commas > MOST_VALUES:
            raise CrowdedError(f"has over {MOST_VALUES:,} values, the limit")


def check_first_value(text: str) -> None:
    """Raise `CrowdedError` if the value with which `text` starts has too many parts to be parsed."""
    if len(text) > MOST_OBJECTS:
        ends = ValueEnds()
        for start in range(0, len(text), MIB):
            if ends(text[start : start + MIB].encode(errors="replace")):
                return
