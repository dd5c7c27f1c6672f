"""A JSON object whose arrays are too long to parse at once."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from mrtool._util.display import MIB, format_size
from mrtool.errors import DataError
from mrtool.inputs.blocks import TextStream
from mrtool.inputs.formats.json_values import MOST_EMPTY_ITEMS, CrowdedError, check_first_value, decoder_for
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import Stream, take

_LONGEST_VALUE = 64 * MIB
# What ends this close to the end of the text read so far may go on in the next chunk.
_MARGIN = 32
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")


def array_items(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    """Each item of each array in the file's top object, with the key of its array."""
    scanner = _Scanner(path, encoding)
    if not scanner.takes("{"):
        raise DataError(f"{path} is not a JSON object with images, annotations and categories. Is it COCO?")
    for _ in scanner.until("}"):
        key = scanner.value()
        scanner.expect(":")
        if scanner.takes("["):
            empty = 0
            for _ in scanner.until("]"):
                item = scanner.value()
                empty = 0 if item or item == 0 else empty + 1
                if empty > MOST_EMPTY_ITEMS:
                    scanner.refuse(f"has over {MOST_EMPTY_ITEMS:,} empty items in a row, the limit")
                yield key, item
        else:
            scanner.value()
    if scanner.next_character():
        scanner.fail("more follows the end")


class _Scanner:
    def __init__(self, path: Path, encoding: str | None) -> None:
        stream = Stream(path)
        self._path, self._encoding = path, TextStream(stream, ReadOptions(encoding=encoding)).encoding
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self._chunks = stream.chunks()
        self._text, self._at, self._passed = "", 0, 0
        self._json = decoder_for("")

    def next_character(self) -> str:
        """After any space; empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def takes(self, mark: str) -> bool:
        is_there = self.next_character() == mark
        self._at += is_there
        return is_there

    def expect(self, mark: str) -> None:
        if not self.takes(mark):
            self.fail(f"expecting {mark!r}" if self.next_character() else "the file is cut short")

    def until(self, closing: str) -> Iterator[None]:
        """Stops before each item of an array or object."""
        if not self.takes(closing):
            yield
            while self.takes(","):
                yield
            self.expect(closing)

    def value(self) -> Any:
        self.next_character()
        while True:
            try:
                value, end = self._json.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos + _MARGIN > len(self._text) or error.msg.startswith("Unterminated")
                if not (may_go_on and self._read_more()):
                    self._at = error.pos
                    self.fail(
                        error.msg.lower().removesuffix(" at") + ", or the file is cut short" * may_go_on
                    )
            except (RecursionError, ValueError):
                self.fail("a value is nested too deeply or is too long")
            else:
                if end + _MARGIN <= len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def fail(self, problem: str) -> NoReturn:
        raise DataError(
            f"{self._path} is not valid JSON at character {self._passed + self._at + 1:,}: {problem}. "
            "Mend it there, or get it again."
        )

    def refuse(self, problem: str) -> NoReturn:
        raise DataError(
            f"{self._path}, character {self._passed + self._at + 1:,}: a value {problem}. Is it COCO?"
        ) from None

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long value is parsed only a few times."""
        held = len(self._text) - self._at
        if held > _LONGEST_VALUE:
            self.refuse(f"is over {format_size(_LONGEST_VALUE)}, the limit")
        data = take(self._chunks, held + 1)
        try:
            more = self._decoder.decode(data, not data)
        except UnicodeError:
            raise DataError(
                f"{self._path} is not {self._encoding.upper()}. Name its encoding, as in --encoding gbk."
            ) from None
        if data:
            self._text, self._at, self._passed = self._text[self._at :] + more, 0, self._passed + self._at
            self._json = decoder_for(self._text)
            try:
                check_first_value(self._text)
            except CrowdedError as error:
                self.refuse(str(error))
        return bool(data)
