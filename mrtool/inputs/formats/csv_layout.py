"""How a CSV file is laid out: how its lines split into cells, its header, and what stands above that."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from mrtool._util.display import brief
from mrtool._util.text import UNDECODED, free_name
from mrtool.errors import DataError
from mrtool.inputs.blocks import TextStream
from mrtool.inputs.formats.csv_header import SampledRow, check_header
from mrtool.inputs.options import ReadOptions

# Of delimiters that fit equally well, the one that is rarest inside values comes first.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=([ -~\t])"?\r?\n')
_LONG_DELIMITER = re.compile(r"_[^\w\s]_|([:#@$^~])\1+")
_COLUMN_NAME = re.compile(r"[a-z_][a-z_0-9]*")
_SAMPLED_ROWS = 100
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quotes: bool
    is_spaced: bool = False
    """Whether a space follows each delimiter."""

    @property
    def is_long(self) -> bool:
        """Whether the delimiter takes several bytes. It is chosen so that no value needs quotes, and none has them."""
        return len(self.delimiter.encode()) > 1

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )

    def rows(
        self, lines: Sequence[str], start: int = 0, *, strict: bool = True
    ) -> Iterator[tuple[list[str], int]]:
        """Each row from the line `start` on, with the place of the line after it. Raises `csv.Error`."""
        if self.is_long:
            for place in range(start, len(lines)):
                yield lines[place].rstrip("\r\n").split(self.delimiter), place + 1
            return
        while True:
            first = start
            reader = self.reader(map(lines.__getitem__, range(first, len(lines))), strict=strict)
            try:
                for row in reader:
                    start = first + reader.line_num
                    yield row, start
                return
            except csv.Error as error:
                if "field limit" not in str(error):
                    raise
            # That limit belongs to the whole process, so it is not ours to raise.
            row, start = self._long_row(lines, start, strict)
            yield row, start

    def _long_row(self, lines: Sequence[str], place: int, strict: bool) -> tuple[list[str], int]:
        """What `csv.reader` would give if it had no limit."""
        cell_end = re.compile(rf"[{re.escape(self.delimiter)}\r\n]|\Z")
        cells, at = [], 0
        while True:
            while self.is_spaced and lines[place].startswith(" ", at):
                at += 1
            quoted = None
            if self.quotes and lines[place].startswith('"', at):
                quoted, place, at = _quoted(lines, place, at + 1, strict)
            line, end = lines[place], cell_end.search(lines[place], at)
            assert end
            if strict and quoted is not None and end.start() > at:
                raise csv.Error("more follows a closing quotation mark")
            cells.append((quoted or "") + line[at : end.start()])
            at = end.end()
            if end[0] != self.delimiter:
                if line[at:].strip("\r\n"):
                    raise csv.Error("new-line character seen in unquoted field")
                return cells, place + 1


def _quoted(lines: Sequence[str], first: int, at: int, strict: bool) -> tuple[str, int, int]:
    """The text up to the closing quotation mark, and the line and column after that."""
    parts = []
    for place in range(first, len(lines)):
        line = lines[place]
        end = line.find('"', at)
        while end >= 0 and line.startswith('"', end + 1):
            end = line.find('"', end + 2)
        parts.append(line[at : None if end < 0 else end].replace('""', '"'))
        if end >= 0:
            return "".join(parts), place, end + 1
        at = 0
    if strict:
        raise csv.Error("unexpected end of data")
    return "".join(parts), len(lines) - 1, len(lines[-1])


@dataclass(frozen=True)
class CsvLayout:
    dialect: Dialect
    names: tuple[str, ...]
    header: tuple[str, ...]
    """The cells of the header as they stand."""
    title_rows: int
    is_crlf: bool
    """Whether every line break is CRLF, as when a whole file has been converted for Windows."""


def find_layout(
    text: TextStream, options: ReadOptions, usual_delimiter: str
) -> tuple[CsvLayout, str, list[str]]:
    """The layout, the text before the first record, and notes on what was assumed."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", _whole_lines(text))
    hint = _EXCEL_HINT.match(text.head)
    first = 1 if hint else 0
    if options.header_line:
        first = options.header_line - 1
    chosen = options.delimiter or (hint[1] if hint else None)
    may_have_title = options.header and not options.header_line
    guesses = [
        _Guess.of(Dialect(delimiter, options.quotes), lines, first, may_have_title)
        for delimiter in ([chosen] if chosen else _delimiters(usual_delimiter, lines[first:]))
    ]
    guess = max(guesses, key=lambda guess: guess.fit(usual_delimiter))
    # The last column of `1::Heat::Action|Crime` may hold a short delimiter in every line by chance.
    if guesses[-1].dialect.is_long and guesses[-1].width > guess.width and guess.dialect.delimiter != "\t":
        guess = guesses[-1]
    if not guess.rows:
        if options.header_line or not text.is_all_in_head:
            raise DataError(
                f"{text.name} has no header on line {first + 1}, or one over 256 KiB, the limit. Is it CSV?"
            )
        return CsvLayout(guess.dialect, (), (), 0, False), text.head, []

    top, notes = guess.rows[guess.header], list(guess.notes(text.name))
    if guess.dialect.is_long and not chosen:
        notes.append(
            f"{text.name}: took {guess.dialect.delimiter!r} as the delimiter. --delimiter sets another."
        )
    if options.header:
        if UNDECODED.search("".join(top.cells)):
            raise text.encoding_error()
        if may_have_title:
            notes += check_header(text.name, guess.rows[guess.header :], options)
    names = _names(text.name, guess.header_cells if options.header else [""] * top.width, notes)
    is_crlf = text.head.count("\n") == text.head.count("\r\n") > 0
    header = tuple(top.cells) if options.header else ()
    before = "".join(lines[: top.last_line if options.header else first])
    return CsvLayout(guess.dialect, names, header, guess.header, is_crlf), before, notes


def _delimiters(usual: str, lines: Sequence[str]) -> list[str]:
    """The delimiters to try. A long one, such as `::`, must occur equally often in every line, and not start it."""
    delimiters = list(_DELIMITERS if usual == "," else usual + ",;")
    sample = list(filter(str.strip, lines[:_SAMPLED_ROWS]))
    long = _LONG_DELIMITER.search(sample[0]) if len(sample) > 1 else None
    if long and long.start() and len({line.count(long[0]) for line in sample}) == 1:
        delimiters.append(long[0])
    return delimiters


def _whole_lines(text: TextStream) -> str:
    return text.head if text.is_all_in_head else text.head[: text.head.rfind("\n") + 1]


@dataclass(frozen=True)
class _Guess:
    """The start of a file as one dialect reads it."""

    dialect: Dialect
    rows: list[SampledRow]
    header: int
    dropped_quotes: bool

    @classmethod
    def of(cls, dialect: Dialect, lines: Sequence[str], first: int, may_have_title: bool) -> _Guess:
        dropped_quotes = (
            dialect.quotes and dialect.delimiter == "\t" and _quotes_are_text(dialect, lines[first:])
        )
        dialect = replace(dialect, quotes=dialect.quotes and not (dropped_quotes or dialect.is_long))
        rows = list(islice(_rows(dialect, lines, first), _SAMPLED_ROWS))
        header = _header_among(rows) if may_have_title else 0
        if rows:
            line = lines[rows[header].line - 1]
            is_spaced = line.count(dialect.delimiter + " ") == line.count(dialect.delimiter) > 0
            if (is_spaced and not dialect.is_long) or dialect.delimiter == " ":
                dialect = replace(dialect, is_spaced=True)
                rows = list(islice(_rows(dialect, lines, first), _SAMPLED_ROWS)) or rows
        return cls(dialect, rows, min(header, max(len(rows) - 1, 0)), dropped_quotes)

    @property
    def width(self) -> int:
        return self.rows[self.header].width if self.rows else 0

    def fit(self, usual_delimiter: str) -> tuple[bool, float]:
        if (width := self.width) < 2:
            return False, self.dialect.delimiter == usual_delimiter
        return True, sum(len(r.cells) <= width <= r.width for r in self.rows[self.header :]) / len(self.rows)

    @property
    def header_cells(self) -> list[str]:
        """Nameless columns at the end count only if they hold something."""
        top = self.rows[self.header]
        used = min(top.width, max(len(row.cells) for row in self.rows[self.header :]))
        return top.cells + [""] * (used - len(top.cells))

    def notes(self, name: str) -> Iterator[str]:
        if self.header:
            yield (
                f"{name}: took line {self.rows[self.header].line} as the header, and what is above it "
                f"({brief(self.rows[0].cells[0])}) as a title. If that is wrong, give --header-line."
            )
        if self.dropped_quotes:
            yield f"{name}: its quotation marks do not enclose values, so they are kept as text."


def _rows(dialect: Dialect, lines: Sequence[str], first: int) -> Iterator[SampledRow]:
    """The rows that are not blank."""
    cleaned = [line.replace("\0", " ").replace("\r", "") for line in lines]
    line = first + 1
    for row, last_line in dialect.rows(cleaned, first, strict=False):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield SampledRow(line, last_line, cells, len(row))
        line = last_line + 1


def _quotes_are_text(dialect: Dialect, lines: Sequence[str]) -> bool:
    """Many TSV files quote nothing. One is told by a value like `"Yes," she said`, which CSV forbids."""
    if len({line.count("\t") for line in lines if line.strip()}) > 1:
        return False
    try:
        return sum(1 for _ in dialect.rows(lines)) < len(lines) and "\t" in lines[0]
    except csv.Error:
        return True


def _header_among(rows: Sequence[SampledRow]) -> int:
    """The first row, unless the rows above a later one are clearly a title."""
    if len(rows) < 2:
        return 0
    width, count = Counter(row.width for row in reversed(rows[1:])).most_common(1)[0]
    for place, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if row.width == width and len(row.cells) > 1 and not _is_label(rows, place):
            is_regular = 2 * count > len(rows) - place
            return place if place and is_regular and _is_title(rows, place) else 0
    return 0


def _is_label(rows: Sequence[SampledRow], place: int) -> bool:
    """Whether a row is like `Exported:,2024-05-01,,` or a comment, and is set off from a fuller one."""
    row = rows[place]
    for above, below in zip(rows[place:_MOST_TITLE_ROWS], rows[place + 1 :]):
        if len(above.cells) == above.width and not above.cells[0].startswith("# "):
            return False
        if len(below.cells) == below.width == row.width and not below.cells[0].startswith("# "):
            # A lone comment may be a header, as NumPy writes it.
            is_marked = row.cells[0].endswith(":") or (place > 0 and row.cells[0].startswith("# "))
            return not below.numbers and (is_marked or below.line > above.last_line + 1)
    return False


def _is_title(rows: Sequence[SampledRow], place: int) -> bool:
    above, header = rows[:place], rows[place]
    if header.line > above[-1].last_line + 1 and not header.numbers:
        return True
    if all(len(row.cells) == 1 or row.cells[0].startswith("#") for row in above):
        # A lone `text` is the header of one column, whose values happen to hold the delimiter.
        return not (above[0].width == 1 and _COLUMN_NAME.fullmatch(above[0].cells[0]))
    return not header.numbers and any(row.numbers for row in rows[place + 1 : place + 2])


def _names(file: str, cells: Sequence[str], notes: list[str]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    given = set(cells)
    for place, cell in enumerate(cells, 1):
        name = cell
        if not cell or cell in names:
            name = free_name(cell or f"column_{place}", lambda name: name in names or name in given)
        if cell and name != cell:
            notes.append(f"{file}: column {place} repeats the name {cell}, so it is called {name}.")
        names[name] = None
    return tuple(names)
