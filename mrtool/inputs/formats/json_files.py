"""JSON: a record a line, an array of records, or indented records one after another."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any

from mrtool._util.display import brief
from mrtool._util.text import UNDECODED
from mrtool.errors import DataError
from mrtool.inputs.blocks import Block, TextStream, after_last_line
from mrtool.inputs.formats.json_values import MOST_EMPTY_ITEMS, ValueEnds, decoder_for
from mrtool.inputs.formats.plain_files import split_lines
from mrtool.inputs.records import ParsedLines, in_order
from mrtool.model.chunks import Count, Item, Task

_ARRAY_START = re.compile(r'\s*\[(?=[ \t\r]*([\n{"]|\](?!,)))')
_STRINGS_START = re.compile(r'\s*\[?\s*"')
_RECORDS_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_INDENTED_START = re.compile(r'\s*\{[ \t\r]*\n\s*"|\s*\{.*[,\[{][ \t\r]*\n[ \t]+["{]')
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_MOST_COLUMNS = 10_000
SAMPLED_RECORDS = 200


def looks_like_json(head: str) -> bool:
    return bool(_RECORDS_START.match(head))


class JsonFile:
    """Records are objects. A file of bare strings has the one column `text`."""

    def __init__(self, text: TextStream) -> None:
        self._text, self.notes = text, text.notes
        array = _ARRAY_START.match(text.head)
        self._opening = array[0] if array else ""
        self._is_lines = not array and not _INDENTED_START.match(text.head)
        self._takes_strings = bool(_STRINGS_START.match(text.head))

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first records."""
        if self._takes_strings:
            return [{"text": ""}]
        head, position = self._text.head, len(self._opening)
        records = []
        decode = decoder_for(head).raw_decode
        for _ in range(SAMPLED_RECORDS):
            position = _next_record(head, position)
            try:
                record, position = decode(head, position)
                records += [record] if isinstance(record, dict) else []
            except (ValueError, RecursionError):
                position = head.find("\n", position)
                if position < 0 or not self._is_lines:
                    break
        return records

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.sample)))

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        if self._is_lines:
            parse = partial(_lines, columns, self._takes_strings)
            return self._text.tasks(parse, _LineEnds, size, too_long="Save a record a line.")
        parse = partial(parse_values, columns, self._takes_strings, bool(self._opening))
        advice = "The records must be in an array at the top level, or one per line."
        return self._text.tasks(parse, ValueEnds, size, skip=self._opening, too_long=advice)


class _LineEnds:
    def __init__(self) -> None:
        self._value = ValueEnds()

    def __call__(self, piece: bytes) -> int:
        end = after_last_line(piece)
        if not end:
            self._value.count(piece)
        return end


def _lines(columns: Collection[str] | None, takes_strings: bool, block: Block) -> Iterator[Item]:
    """This is no generator, so the text is gone by the time its records are converted."""
    text, is_damaged = block.text()
    parsed, decode = ParsedLines(block.name), decoder_for(text).raw_decode
    blank = 0
    for number, line in enumerate(split_lines(text), block.first_line):
        # Files that were joined with `cat` have byte order marks between their records.
        content = line.strip(" \t\r\ufeff")
        if not content:
            blank += 1
        elif is_damaged and UNDECODED.search(content):
            parsed.reject(number, block.undecoded_reason)
        else:
            try:
                record, end = decode(content)
                if end < len(content) and content[end:] != ",":
                    raise json.JSONDecodeError("More follows the record", content, end)
            except (ValueError, RecursionError) as error:
                parsed.reject(number, f"it is not valid JSON: {_problem(error)}")
            else:
                _add(parsed, number, record, takes_strings)
    return chain([Count("blank lines", blank)] if blank else [], _as_columns(parsed, columns, len(text)))


def parse_values(
    columns: Collection[str] | None, takes_strings: bool, is_array: bool, block: Block
) -> Iterator[Item]:
    """After a fault in the syntax nobody can tell where the next record starts, so it ends the run."""
    text, is_damaged = block.text()
    parsed, decode = ParsedLines(block.name), decoder_for(text).raw_decode
    line, start, end, empty = block.first_line, 0, 0, 0
    fault = None
    while True:
        previous, start = start, _next_record(text, end)
        line += text.count("\n", previous, start)
        if start == len(text) or (is_array and text[start] == "]"):
            fault = _fault_at_end(text[start:], is_array and block.is_last)
            break
        try:
            record, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            line += text.count("\n", start, getattr(error, "pos", start))
            fault = f"it is not valid JSON: {_problem(error)}"
            break
        has_data = bool(record) if isinstance(record, dict) else takes_strings and isinstance(record, str)
        empty = 0 if has_data else empty + 1
        if empty > MOST_EMPTY_ITEMS:
            raise DataError(
                f"{block.name}, line {line}: over {MOST_EMPTY_ITEMS:,} items in a row, the limit, are empty "
                "or are no records. Is it the right file?"
            )
        if is_damaged and UNDECODED.search(text, start, end):
            parsed.reject(line, block.undecoded_reason)
        else:
            _add(parsed, line, record, takes_strings)
    items = _as_columns(parsed, columns, len(text))
    del text
    yield from items
    if fault:
        raise DataError(f"{block.name}, line {line}: {fault}. Fix the file there, or get it again.")


def _fault_at_end(rest: str, must_close: bool) -> str | None:
    if rest[1:].strip():
        return "more follows the end of the array"
    return "the array is cut short" if must_close and not rest else None


def _next_record(text: str, position: int) -> int:
    match = _BETWEEN_RECORDS.match(text, position)
    return match.end() if match else position


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at column {error.colno}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"


def _add(parsed: ParsedLines, line: int, record: object, takes_strings: bool) -> None:
    if isinstance(record, dict):
        parsed.add(line, record)
    elif takes_strings and isinstance(record, str):
        parsed.add(line, {"text": record})
    else:
        parsed.reject(line, f'{brief(record)} is not a record like {{"name": value}}')


def _as_columns(parsed: ParsedLines, wanted: Collection[str] | None, size: int) -> Iterator[Item]:
    names = dict.fromkeys(chain.from_iterable(parsed.items))
    if wanted is None and len(names) > _MOST_COLUMNS:
        raise DataError(
            f"{parsed.name}, from line {parsed.lines[0]}: the records have over {_MOST_COLUMNS:,} different "
            "keys, the limit. Are the keys data? Make them values."
        )
    columns = {
        name: [record.get(name) for record in parsed.items]
        for name in names
        if wanted is None or name in wanted
    }
    return in_order(parsed.records(columns), size, parsed.rejects)
