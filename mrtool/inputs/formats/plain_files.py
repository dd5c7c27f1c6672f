"""Plain text, with a line, a paragraph or a file as the record. Its one column is `text`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache

from mrtool._util.text import UNDECODED
from mrtool.inputs.blocks import Block, FindEnd, TextStream, after_last_line
from mrtool.inputs.records import ParsedLines, at_lines, in_order
from mrtool.model.chunks import Chunk, Count, Item, Task

_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
_PARAGRAPH = re.compile(r"^[^\S\n]*\S.*(?:\n[^\S\n]*\S.*)*", re.MULTILINE)


@dataclass(frozen=True)
class PlainFile:
    text: TextStream
    document: str
    columns = ("text",)

    @property
    def notes(self) -> list[str]:
        return self.text.notes

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        ways: dict[str, tuple[Callable[[Block], Iterator[Item]], Callable[[], FindEnd]]] = {
            "line": (_lines, lambda: after_last_line),
            "paragraph": (_paragraphs, _ParagraphEnds),
            "file": (_whole, lambda: lambda _piece: 0),
        }
        parse, new_finder = ways[self.document]
        advice = f"Break the text up, so that a {self.document} is shorter."
        return self.text.tasks(parse, new_finder, size, too_long=advice)


def split_lines(text: str) -> list[str]:
    """Only LF and CRLF end a line: `str.splitlines` would also cut at form feeds and U+2028."""
    lines = with_lf(text).split("\n")
    return lines if lines[-1] else lines[:-1]


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n") if "\r" in text else text


class _ParagraphEnds:
    def __init__(self) -> None:
        self._carried = b""
        """A line break, if the last piece ended in what may become a blank line."""

    def __call__(self, piece: bytes) -> int:
        data = self._carried + piece
        if match := _UP_TO_LAST_BLANK_LINE.match(data):
            return match.end() - len(self._carried)
        self._carried = b"\n" if data.rstrip(b" \t\r").endswith(b"\n") else b""
        return 0


def _lines(block: Block) -> Iterator[Item]:
    text, is_damaged = block.text()
    lines = split_lines(text)
    kept = list(filter(str.strip, lines))
    if len(kept) < len(lines):
        yield Count("blank lines", len(lines) - len(kept))

    @cache
    def numbers() -> list[int]:
        return [number for number, line in enumerate(lines, block.first_line) if line.strip()]

    if is_damaged:
        yield from _documents(block, kept, numbers(), len(text), is_damaged)
    else:
        # Line numbers are worked out only if a message needs one.
        records = Chunk({"text": kept}, lambda row: at_lines(block.name, numbers())(row))
        yield from in_order(records, len(text))


def _paragraphs(block: Block) -> Iterator[Item]:
    text, is_damaged = block.text()
    text = with_lf(text)
    paragraphs, numbers = [], []
    line, position = block.first_line, 0
    for match in _PARAGRAPH.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        paragraphs.append(match[0])
        numbers.append(line)
    yield from _documents(block, paragraphs, numbers, len(text), is_damaged)


def _whole(block: Block) -> Iterator[Item]:
    text, is_damaged = block.text()
    if not text or text.isspace():
        yield Count("empty files")
        return
    damage = UNDECODED.search(text) if is_damaged else None
    line = 1 + text.count("\n", 0, damage.start()) if damage else 1
    yield from _documents(block, [with_lf(text)], [line], len(text), is_damaged)


def _documents(
    block: Block, texts: list[str], lines: list[int], size: int, is_damaged: bool
) -> Iterator[Item]:
    if not is_damaged:
        return in_order(Chunk({"text": texts}, at_lines(block.name, lines)), size)
    parsed = ParsedLines(block.name)
    for line, text in zip(lines, texts):
        if UNDECODED.search(text):
            parsed.reject(line, block.undecoded_reason)
        else:
            parsed.add(line, text)
    return in_order(parsed.records({"text": parsed.items}), size, parsed.rejects)
