"""A JSON object whose arrays are too long to parse at once."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from mrtool._util.display import MIB
from mrtool._util.notes import log
from mrtool._util.text import UNDECODED
from mrtool.errors import DataError
from mrtool.inputs.blocks import Block, TextStream
from mrtool.inputs.formats.json_values import MOST_EMPTY_ITEMS, ValueEnds, decoder_for
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import Stream

_LONGEST_VALUE = 64 * MIB
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")


def array_items(path: Path, encoding: str | None, size: int = MIB) -> Iterator[tuple[str, Any]]:
    """Each item of each array in the file's top object, with the key of its array."""
    text = TextStream(Stream(path), ReadOptions(encoding=encoding, max_record_bytes=_LONGEST_VALUE))
    for note in text.notes:
        log.warning("%s", note)
    scanner = JsonScanner(text, size)
    if not scanner.takes("{"):
        raise DataError(f"{path} is not a JSON object with images, annotations and categories. Is it COCO?")
    for key in scanner.members():
        if scanner.takes("["):
            empty = 0
            for _ in scanner.until("]"):
                item = scanner.value()
                empty = 0 if item or item == 0 else empty + 1
                if empty > MOST_EMPTY_ITEMS:
                    scanner.fail(f"an array has over {MOST_EMPTY_ITEMS:,} empty items in a row, the limit")
                yield key, item
        else:
            for _ in scanner.members() if scanner.takes("{") else [key]:
                scanner.value()
    if scanner.next_character():
        scanner.fail("more follows the end")


class JsonScanner:
    """A scanner steps through the outer `levels`. Whatever lies deeper is whole within one block."""

    def __init__(
        self, text: TextStream, size: int, levels: int = 2, too_long: str = "Is it the right file?"
    ) -> None:
        ends = ValueEnds(inside=levels)
        self._blocks = text.blocks(lambda: ends, size, too_long=too_long)
        self._text, self._at, self._passed, self._share = "", 0, 0, 0
        self._next_block()

    def next_character(self) -> str:
        """The character after any space. It is empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or self._block.is_last:
                return self._text[self._at : self._at + 1]
            self._next_block()

    def takes(self, mark: str) -> bool:
        is_there = self.next_character() == mark
        self._at += is_there
        return is_there

    def expect(self, mark: str) -> None:
        if not self.takes(mark):
            self.fail(f"expecting {mark!r}" if self.next_character() else "the file is cut short")

    def until(self, closing: str) -> Iterator[None]:
        """Stop before each item of an array or object."""
        if not self.takes(closing):
            yield
            while self.takes(","):
                yield
            self.expect(closing)

    def members(self) -> Iterator[Any]:
        """Give each key of an object, and stop before its value."""
        for _ in self.until("}"):
            key = self.value()
            self.expect(":")
            yield key

    def value(self) -> Any:
        self.next_character()
        try:
            value, self._at = self._decode(self._text, self._at)
        except (ValueError, RecursionError) as error:
            self._at = getattr(error, "pos", self._at)
            problem = (
                getattr(error, "msg", "a value is nested too deeply or is too long")
                .lower()
                .removesuffix(" at")
            )
            may_be_cut = ", or the file is cut short" * self._block.is_last
            self.fail(f"it is not valid JSON: {problem}{may_be_cut}")
        return value

    def skip(self, levels: int) -> None:
        """Pass a value, of which so many outer levels may span blocks."""
        if levels and self.takes("["):
            for _ in self.until("]"):
                self.skip(levels - 1)
        elif levels and self.takes("{"):
            for _ in self.members():
                self.skip(levels - 1)
        else:
            self.value()

    def item_blocks(self) -> Iterator[tuple[Block, int]]:
        """The rest of an array, as blocks of whole items, each with its share of the progress."""
        while True:
            self.next_character()
            block, text, start, end = self._block, self._text, self._at, self._at
            has_more = not text.startswith("]", start)
            while has_more and self._block is block:
                self.value()
                end = self._at
                has_more = self.takes(",")
                self.next_character()
            line, share, self._share = block.first_line + text.count("\n", 0, start), self._share, 0
            yield replace(block, first_line=line, content=text[start:end].encode()), share
            if not has_more:
                self.expect("]")
                return

    def fail(self, problem: str, advice: str = "Fix the file there, or get it again.") -> NoReturn:
        raise DataError(
            f"{self._block.name}, character {self._passed + self._at + 1:,}: {problem}. {advice}"
        ) from None

    def _next_block(self) -> None:
        self._passed += len(self._text)
        self._block, share = next(self._blocks)
        self._share += share
        (self._text, is_damaged), self._at = self._block.text(), 0
        self._decode = decoder_for(self._text).raw_decode
        if is_damaged and (damage := UNDECODED.search(self._text)):
            self._at = damage.start()
            self.fail(f"it is not {self._block.encoding.upper()}", "Name its encoding, as in --encoding gbk.")
