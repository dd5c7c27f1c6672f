"""Records in JSON: one per line, in an array, or indented one after another."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice, repeat
from typing import Any

from mrtool._util.display import brief, counted
from mrtool._util.text import UNDECODED
from mrtool.errors import DataError
from mrtool.inputs.blocks import Block, TextStream, after_last_line
from mrtool.inputs.formats.csv_header import SampledRow, has_names
from mrtool.inputs.formats.json_stream import JsonScanner, Unreadable, problem_of
from mrtool.inputs.formats.json_values import MOST_EMPTY_ITEMS, ValueEnds, decoder_for, parse
from mrtool.inputs.formats.plain_files import split_lines
from mrtool.inputs.records import ParsedLines, in_order
from mrtool.model.chunks import Count, Item, Task

SAMPLED_RECORDS = 200

_ARRAY_START = re.compile(r'\s*\[(?=[ \t\r]*([\n{\["]|\](?!,)))')
_RECORDS_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_INDENTED_START = re.compile(r'\s*\{[ \t\r]*\n\s*"|\s*\{.*[,\[{][ \t\r]*\n[ \t]+["{]')
_MOST_COLUMNS = 10_000
# So few objects stay in the processor's cache from when they are parsed until their values are taken.
_RECORDS_AT_ONCE = 256


_BLANK_LINE = object()

Values = Callable[[Block], Iterator[tuple[int, Any]]]
"""It gives each value of a block after its line."""


def looks_like_json(head: str) -> bool:
    return bool(_RECORDS_START.match(head))


@dataclass(frozen=True)
class RecordForm:
    """Objects are records. Bare strings or lists are too, if the file starts with one."""

    takes_strings: bool = False
    names: tuple[str, ...] = ()
    """The columns of rows that are lists."""
    header: list[str] | None = None

    @classmethod
    def of(cls, values: Sequence[Any], *, may_have_header: bool) -> RecordForm:
        first = values[0] if values else None
        if not isinstance(first, list) or dict in map(type, [*values, *first]):
            return cls(takes_strings=isinstance(first, str))
        if may_have_header and _is_header(first, values[1:]):
            return cls(names=tuple(first), header=first)
        return cls(names=tuple(f"column_{place}" for place in range(1, len(first) + 1)))

    def record(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, dict):
            return value
        if self.takes_strings and isinstance(value, str):
            return {"text": value}
        if self.names and isinstance(value, list) and len(value) == len(self.names):
            return dict(zip(self.names, value))
        return None

    def misfit(self, value: Any) -> str:
        form = (
            f"a list of {counted(len(self.names), 'value')}"
            if self.names
            else 'a record like {"name": value}'
        )
        return f"{brief(value)} is not {form}"


class JsonRecords:
    """What the first values of a file show."""

    def __init__(self, values: Values, start: Block, *, may_have_header: bool) -> None:
        self._values, self._start, self._may_have_header = values, start, may_have_header

    @cached_property
    def _first_values(self) -> list[Any]:
        found = []
        # The start of a file may end within a value. A real fault is told when its rows are reached.
        with suppress(DataError):
            for _, value in islice(self._values(self._start), SAMPLED_RECORDS):
                if value is not _BLANK_LINE and not isinstance(value, Unreadable):
                    found.append(value)
        return found

    @cached_property
    def form(self) -> RecordForm:
        # A first string that is longer than the file's start is cut short there.
        if bytes(self._start.content).lstrip().startswith(b'"'):
            return RecordForm(takes_strings=True)
        return RecordForm.of(self._first_values, may_have_header=self._may_have_header)

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first records."""
        if self.form.takes_strings:
            return [{"text": ""}]
        return list(filter(None, map(self.form.record, self._first_values)))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.sample)))

    def parser(self, columns: Collection[str] | None) -> Callable[[Block], Iterator[Item]]:
        return partial(_parse, self._values, self.form, columns)


class JsonFile(JsonRecords):
    def __init__(self, text: TextStream, *, may_have_header: bool) -> None:
        self._text, self.notes = text, text.notes
        array = _ARRAY_START.match(text.head)
        self._opening = array[0] if array else ""
        self._is_lines = not array and not _INDENTED_START.match(text.head)
        values: Values = _line_values if self._is_lines else partial(loose_values, is_array=bool(array))
        super().__init__(values, text.head_block(self._opening), may_have_header=may_have_header)

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        if self._is_lines:
            return self._text.tasks(self.parser(columns), _LineEnds, size, too_long="Save a record a line.")
        advice = "The records must be in an array at the top level, or one per line."
        return self._text.tasks(self.parser(columns), ValueEnds, size, skip=self._opening, too_long=advice)


class _LineEnds:
    def __init__(self) -> None:
        self._value = ValueEnds()

    def __call__(self, piece: bytes) -> int:
        end = after_last_line(piece)
        if not end:
            self._value.count(piece)
        return end


def _line_values(block: Block) -> Iterator[tuple[int, Any]]:
    text, is_damaged = block.text()
    lines = split_lines(text)
    runs = (
        _run_of_lines(block, start, lines[start : start + _RECORDS_AT_ONCE], is_damaged=is_damaged)
        for start in range(0, len(lines), _RECORDS_AT_ONCE)
    )
    return chain.from_iterable(runs)


def _run_of_lines(
    block: Block, start: int, lines: list[str], *, is_damaged: bool
) -> Iterator[tuple[int, Any]]:
    if not is_damaged and len(lines) > 1 and all(map(str.startswith, lines, repeat("{"))):
        # As one array, the records share their keys. Strictness keeps a string from running on into the next line.
        with suppress(ValueError, RecursionError):
            values = parse("[" + "\n,".join(lines) + "]")
            if len(values) == len(lines):
                return enumerate(values, block.first_line + start)
    return enumerate(
        (_line_value(block, line, is_damaged=is_damaged) for line in lines), block.first_line + start
    )


def _line_value(block: Block, line: str, *, is_damaged: bool) -> Any:
    """A fault in the syntax costs only its line."""
    # Files that were joined with `cat` have byte order marks between their records.
    content = line.strip(" \t\r\ufeff")
    if not content:
        return _BLANK_LINE
    if is_damaged and UNDECODED.search(content):
        return Unreadable(block.undecoded_reason)
    try:
        value, end = decoder_for(content).raw_decode(content)
        if end < len(content) and content[end:] != ",":
            raise json.JSONDecodeError("More follows the record", content, end)
    except (ValueError, RecursionError) as error:
        column = f" at column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        return Unreadable(f"it is not valid JSON: {problem_of(error)}{column}")
    return value


def loose_values(block: Block, *, is_array: bool = False) -> Iterator[tuple[int, Any]]:
    """After a fault in the syntax nobody can tell where the next record starts, so it ends the run."""
    scanner = JsonScanner.of_block(block)
    yield from scanner.loose_values()
    if is_array and not scanner.takes("]") and block.is_last:
        scanner.fail("the array is cut short")
    if scanner.next_character():
        scanner.fail("more follows the end of the array")


def _parse(values: Values, form: RecordForm, columns: Collection[str] | None, block: Block) -> Iterator[Item]:
    """The records before a fault that ends the run are given first, since a limit may be reached among them."""
    parsed = _ParsedRecords(block.name, wanted=columns)
    blank = empty = 0
    fault = None
    try:
        for line, value in values(block):
            if type(value) is dict and value:
                parsed.add(line, value)
                empty = 0
                continue
            record = form.record(value)
            empty = 0 if record or value is _BLANK_LINE else empty + 1
            if empty > MOST_EMPTY_ITEMS:
                break
            if value is _BLANK_LINE:
                blank += 1
            elif record is None:
                parsed.reject(line, value.reason if isinstance(value, Unreadable) else form.misfit(value))
            elif value != form.header:
                parsed.add(line, record)
    except DataError as error:
        fault = str(error)
    if empty > MOST_EMPTY_ITEMS:
        raise DataError(
            f"{block.name}, line {line}: over {MOST_EMPTY_ITEMS:,} items in a row, the limit, are empty "
            "or are no records. Is it the right file?"
        )
    if blank:
        yield Count("blank lines", blank)
    parsed.finish()
    yield from in_order(parsed.records(parsed.columns), block.size, parsed.rejects)
    if fault:
        raise DataError(fault)


@dataclass
class _ParsedRecords(ParsedLines):
    """The records of a block, whose values move to `columns` every so often."""

    wanted: Collection[str] | None = None
    columns: dict[str, list[Any]] = field(default_factory=dict)
    _keys: set[str] = field(default_factory=set)

    def add(self, line: int, item: Any) -> None:
        self.items.append(item)
        self.lines.append(line)
        if len(self.items) == _RECORDS_AT_ONCE:
            self._keys.update(*self.items)
            # Where the keys are data, columns would fill the memory before the limit on them is reached.
            if len(self._keys) < _RECORDS_AT_ONCE:
                self._move_values()

    def finish(self) -> None:
        self._keys.update(*self.items)
        if self.wanted is None and len(self._keys) > _MOST_COLUMNS:
            raise DataError(
                f"{self.name}, from line {self.lines[0]}: the records have over {_MOST_COLUMNS:,} different "
                "keys, the limit. Are the keys data? Make them values."
            )
        self._move_values()

    def _move_values(self) -> None:
        new = self._keys.difference(self.columns)
        if new := new if self.wanted is None else new.intersection(self.wanted):
            for name in filter(new.__contains__, dict.fromkeys(chain.from_iterable(self.items))):
                self.columns[name] = [None] * (len(self.lines) - len(self.items))
        for name, column in self.columns.items():
            column.extend(map(dict.get, self.items, repeat(name)))
        self.items.clear()


def _is_header(first: list[Any], below: Sequence[Any]) -> bool:
    if set(map(type, first)) != {str} or len(set(first)) < len(first):
        return False
    top, *rest = (
        SampledRow(0, 0, list(map(str, row)), len(row)) for row in (first, *below) if type(row) is list
    )
    return has_names(top, rest)
