"""Walking through JSON that is too long to parse at once, or of which only a part is at hand."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from mrtool._util.display import MIB
from mrtool._util.notes import log
from mrtool._util.text import UNDECODED
from mrtool.errors import DataError
from mrtool.inputs.blocks import Block, TextStream
from mrtool.inputs.formats.json_values import MOST_EMPTY_ITEMS, ValueEnds, decoder_for, parse
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import Stream

_LONGEST_VALUE = 64 * MIB
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_SPACE_AND_COMMAS = re.compile(r"[\s,\ufeff]*")


class Unreadable(NamedTuple):
    """This stands in for a value that is lost, where the next can still be read."""

    reason: str


class JsonScanner:
    """A scanner steps through the outer levels of JSON. Whatever lies deeper is whole within one block."""

    def __init__(self, blocks: Iterator[tuple[Block, int]]) -> None:
        """Each block comes with its share of the progress."""
        self._blocks = blocks
        self._text, self._passed, self._share = "", 0, 0
        self._at, self._counted, self._line = 0, 0, 0
        """The position in the block's text, how far its lines are counted, and the line there."""
        self._decode = decoder_for("").raw_decode
        self._next_block()
        self._is_from_start = self._block.is_first

    @classmethod
    def of_text(
        cls, text: TextStream, size: int, levels: int = 2, too_long: str = "Is it the right file?"
    ) -> JsonScanner:
        """Only the outer `levels` may span blocks."""
        ends = ValueEnds(inside=levels)
        return cls(text.blocks(lambda: ends, size, too_long=too_long))

    @classmethod
    def of_block(cls, block: Block) -> JsonScanner:
        return cls(iter([(replace(block, is_first=False), 0)]))

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def next_character(self) -> str:
        """The character after any space. It is empty at the end."""
        while True:
            self._at = _end_of(_SPACE, self._text, self._at)
            if self._at < len(self._text) or not self._next_block():
                return self._text[self._at : self._at + 1]

    def takes(self, mark: str) -> bool:
        if self.next_character() != mark:
            return False
        self._at += 1
        return True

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

    def items(self) -> Iterator[Any]:
        """The rest of an array. Where it goes on past a block, that block is parsed at once, which is faster."""
        tried = None
        for _ in self.until("]"):
            self.next_character()
            values = []
            if tried is not self._block and not self._is_damaged:
                tried, rest = self._block, self._text[self._at :].removesuffix(",")
                with suppress(ValueError, RecursionError):
                    values = parse(f"[{rest}]")
                    self._at += len(rest)
            yield from values or [self.value()]

    def loose_values(self) -> Iterator[tuple[int, Any]]:
        """The values up to a closing bracket or the block's end, with or without commas, each after its line."""
        text, decode, line, start = self._text, self._decode, self.line, self._at
        end = start
        while True:
            previous, start = start, _end_of(_SPACE_AND_COMMAS, text, end)
            if start == len(text) or text[start] == "]":
                self._at = start
                return
            line += text.count("\n", previous, start)
            try:
                value, end = decode(text, start)
            except (ValueError, RecursionError) as error:
                self._fail_to_parse(start, error)
            if self._is_damaged and UNDECODED.search(text, start, end):
                value = Unreadable(self._block.undecoded_reason)
            yield line, value

    def value(self) -> Any:
        self.next_character()
        start = self._at
        try:
            value, self._at = self._decode(self._text, start)
        except (ValueError, RecursionError) as error:
            self._fail_to_parse(start, error)
        if self._is_damaged and (damage := UNDECODED.search(self._text, start, self._at)):
            self._at = damage.start()
            self.fail(self._block.undecoded_reason)
        return value

    def start_of_value(self, levels: int) -> Any:
        """As much of a value as the text holds, down to so many levels. It is None if nothing is whole."""
        self.next_character()
        start = self._at
        with suppress(DataError):
            return self.value()
        self._at = start
        is_object = self.takes("{")
        found: dict[Any, Any] = {}
        if levels and (is_object or self.takes("[")):
            with suppress(DataError):
                for place, key in enumerate(self.members() if is_object else self.until("]")):
                    item = self.start_of_value(levels - 1)
                    if item is not None or self.next_character():
                        found[key if is_object else place] = item
        self._at = len(self._text)
        if not found:
            return None
        return found if is_object else list(found.values())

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
            has_more = self.next_character() != "]"
            block, text, line = self._block, self._text, self.line
            start = end = self._at
            while has_more and self._block is block:
                self.value()
                end = self._at
                has_more = self.takes(",")
                self.next_character()
            share, self._share = self._share, 0
            yield replace(block, first_line=line, content=text[start:end].encode()), share
            if not has_more:
                self.expect("]")
                return

    def fail(self, problem: str, advice: str = "Fix the file there, or get it again.") -> NoReturn:
        # A long file may be all one line.
        character = f", character {self._passed + self._at + 1:,}" if self._is_from_start else ""
        raise DataError(f"{self._block.name}, line {self.line}{character}: {problem}. {advice}") from None

    def _fail_to_parse(self, start: int, error: Exception) -> NoReturn:
        self._at = getattr(error, "pos", start)
        doubt = ", or the file is cut short" if self._block.is_last else ""
        self.fail(f"it is not valid JSON: {problem_of(error)}{doubt}")

    def _next_block(self) -> bool:
        following = next(self._blocks, None)
        if following is None:
            return False
        self._passed += len(self._text)
        self._block, share = following
        self._share += share
        self._text, self._is_damaged = self._block.text()
        self._at, self._counted, self._line = 0, 0, self._block.first_line
        self._decode = decoder_for(self._text).raw_decode
        return True


def _end_of(filler: re.Pattern[str], text: str, start: int) -> int:
    match = filler.match(text, start)
    return match.end() if match else start


def problem_of(error: Exception) -> str:
    """What the parser of JSON found, as a clause."""
    if isinstance(error, json.JSONDecodeError):
        return error.msg[0].lower() + error.msg[1:].removesuffix(" at")
    return "it is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"


def array_items(path: Path, encoding: str | None, size: int = MIB) -> Iterator[tuple[str, Any]]:
    """Each item of each array in the file's top object, with the key of its array."""
    text = TextStream(Stream(path), ReadOptions(encoding=encoding, max_record_bytes=_LONGEST_VALUE))
    for note in text.notes:
        log.warning("%s", note)
    scanner = JsonScanner.of_text(text, size)
    if not scanner.takes("{"):
        raise DataError(f"{path} is not a JSON object with images, annotations and categories. Is it COCO?")
    for key in scanner.members():
        if not scanner.takes("["):
            scanner.skip(1)
            continue
        empty = 0
        for item in scanner.items():
            empty = 0 if item or item == 0 else empty + 1
            if empty > MOST_EMPTY_ITEMS:
                scanner.fail(f"an array has over {MOST_EMPTY_ITEMS:,} empty items in a row, the limit")
            yield key, item
    if scanner.next_character():
        scanner.fail("more follows the end")
