"""CSV and TSV. Every value is a string."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, starmap, zip_longest
from statistics import fmean

import numpy as np

from mrtool._util.display import counted
from mrtool._util.text import UNDECODED
from mrtool.inputs.blocks import Block, TextStream, after_last_line
from mrtool.inputs.formats.csv_cells import CsvCells, split_cells
from mrtool.inputs.formats.csv_layout import CsvLayout, Dialect, find_layout
from mrtool.inputs.formats.json_values import CrowdedError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.records import ParsedLines, at_lines, in_order
from mrtool.model.batch import least_batch_bytes
from mrtool.model.chunks import Chunk, Count, Item, Task
from mrtool.model.ragged import Array

# This is more than the longest header can name.
_MOST_CELLS = 2_000_000
_MANY_COLUMNS = 1000
_AMOUNT = re.compile(r"[-+]?[$€£¥￥]?[0-9][0-9.,' \xa0]*[%€元]?")
_MEAN = re.compile(r"(average|avg|mean|平均[值分]?)[:：]?", re.IGNORECASE)
_TOTAL = re.compile(
    rf"((grand |sub)?totals?|sum|summe|gesamt|[合总總小]\s*[计計]|总和|汇总)[:：]?|{_MEAN.pattern}",
    re.IGNORECASE,
)
_QUOTE_ADVICE = 'write a " inside a value as "", or add --no-quotes if no value is quoted'


class CsvFile:
    def __init__(self, text: TextStream, options: ReadOptions, usual_delimiter: str) -> None:
        self._text = text
        self._layout, self._before_records, notes = find_layout(text, options, usual_delimiter)
        self.notes = [*text.notes, *notes]
        self.columns = self._layout.names

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        if self._layout.title_rows:
            yield Task(partial(iter, [Count("title rows", self._layout.title_rows)]), 0)
        yield from self._text.tasks(
            partial(_parse, self._layout, columns),
            partial(_RowEnds, self._layout.dialect),
            max(size, least_batch_bytes(len(self.columns))) if len(self.columns) > _MANY_COLUMNS else size,
            skip=self._before_records,
            too_long=f"If a quotation mark is left open there, {_QUOTE_ADVICE}.",
        )


class _RowEnds:
    """This finds where rows end in text that comes piece by piece, and counts the cells of a long one."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._delimiters = dialect, 0
        self._carried = b""
        """These bytes go before the next piece, so that it starts inside quotes or a cell if the last ended there."""

    def __call__(self, piece: bytes) -> int:
        """The end of the last line break that is outside quotes, or 0."""
        dialect, data = self._dialect, self._carried + piece
        end = after_last_line(data)
        quotes = (
            _enclosing_quotes(dialect, data) if dialect.quotes and b'"' in data else np.empty(0, np.int64)
        )
        while end and (before := int(np.searchsorted(quotes, end))) % 2:
            end = data.rfind(b"\n", 0, quotes[before - 1]) + 1
        if end:
            return end - len(self._carried)
        if len(quotes):
            delimiters = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(dialect.delimiter))
            self._delimiters += int(np.count_nonzero(np.searchsorted(quotes, delimiters, "right") % 2 == 0))
        else:
            self._delimiters += data.count(dialect.delimiter.encode())
        if self._delimiters > _MOST_CELLS:
            raise CrowdedError(f"has over {_MOST_CELLS:,} values, the limit")
        self._carried = self._stand_in(data, quotes)
        return 0

    def _stand_in(self, data: bytes, quotes: Array) -> bytes:
        """The shortest text that ends as `data` does: inside quotes, just after them, in a cell or before one."""
        last_quote = quotes[-1] if len(quotes) else None
        if len(quotes) % 2 or last_quote == len(data):
            return b'"'
        if last_quote == len(data) - 1:
            return b'""'
        delimiter = self._dialect.delimiter.encode()
        last = (data.rstrip(b" ") if self._dialect.is_spaced and delimiter != b" " else data)[-1:]
        # NUL is never a delimiter.
        return b"" if last in (b"", delimiter) else b"\0"


def _enclosing_quotes(dialect: Dialect, data: bytes) -> Array:
    """Where quoted text opens and closes, by turns."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    openers = quotes[::2]
    if np.isin(codes[openers[openers > 0] - 1], list(f'{dialect.delimiter}\n"'.encode())).all():
        return quotes
    # Some are inside unquoted values, as in `a 5" nail`, and open nothing.
    spaces = " *" if dialect.is_spaced else ""
    quoted = rf'(?<![^{re.escape(dialect.delimiter)}\n]){spaces}"[^"]*(?:""[^"]*)*'
    return np.array(
        [place for match in re.finditer(quoted.encode(), data) for place in match.span()], np.int64
    )


def _parse(layout: CsvLayout, wanted: Collection[str] | None, block: Block) -> Iterator[Item]:
    """This is no generator, so the text is gone by the time its records are converted."""
    width, delimiter = len(layout.names), layout.dialect.delimiter
    places = {name: place for place, name in enumerate(layout.names) if wanted is None or name in wanted}
    if (sound := _sound_rows(layout, block)) is not None:
        cells, lines = sound
        taken = {name: cells[place] for name, place in places.items()}
        whole = Chunk(taken, at_lines(block.name, lines), delimiter=delimiter, length=len(lines))
        return in_order(whole, block.size)
    text, is_damaged = block.text()
    parsed, counts = ParsedLines(block.name), Counter[str]()
    for line, row in _rows(layout, block, text, parsed, counts):
        if is_damaged and UNDECODED.search("".join(row)):
            parsed.reject(line, block.undecoded_reason)
        elif len(row) < width or (len(row) > width and "".join(row[width:]).strip()):
            parsed.reject(line, _misfit(layout, row))
        else:
            # The garbage collector stops watching a tuple of strings, but would visit a list again and again.
            parsed.add(line, tuple(row))
    if block.is_last and _ends_with_totals(parsed.items, is_whole=block.is_first):
        parsed.reject_last("it holds the totals of the rows above it; delete it")
    columns = {name: [row[place] for row in parsed.items] for name, place in places.items()}
    records = in_order(parsed.records(columns, delimiter), len(text), parsed.rejects)
    return chain(starmap(Count, counts.items()), records)


def _sound_rows(layout: CsvLayout, block: Block) -> tuple[list[CsvCells], Sequence[int]] | None:
    """The columns and the line of each row, if no row needs a look of its own."""
    data = bytes(block.content)
    if not layout.names or not _is_utf8(data):
        return None
    found = split_cells(data, layout.dialect, len(layout.names), block.first_line)
    if found is None:
        return None
    columns = found[0]
    # A blank row or a repeated header shows in every column, so the shortest are asked first.
    by_size = sorted(
        zip_longest(columns, layout.header[: len(columns)]), key=lambda pair: pair[0].lengths.sum()
    )
    if all(not {"", name}.isdisjoint(map(str.strip, set(cells.tolist()))) for cells, name in by_size):
        return None
    if block.is_last and _may_be_totals([cell for cells in columns for cell in cells[-1:]]):
        return None
    return found


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _rows(
    layout: CsvLayout, block: Block, text: str, parsed: ParsedLines, counts: Counter[str]
) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold data, each with its first line. One that cannot be parsed costs only that line."""
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
    header = list(layout.header) if len(layout.header) > 1 else None
    done = 0
    while done < len(lines):
        try:
            for row, following in layout.dialect.rows(lines, done):
                first, done = done, following
                if done - first > 1 and layout.is_crlf:
                    counts["rows whose quoted CRLF became LF"] += 1
                    row[:] = [cell.replace("\r\n", "\n") for cell in row]
                if not (row and row[0].strip()) and _is_blank(row, lines[first], len(layout.names)):
                    counts["blank rows"] += 1
                elif header and header[-1] in row and [cell.strip(" \ufeff") for cell in row] == header:
                    counts["repeated headers"] += 1
                else:
                    yield block.first_line + first, row
        except csv.Error as error:
            parsed.reject(block.first_line + done, _syntax_fault(error))
            done += 1


def _is_blank(row: list[str], line: str, width: int) -> bool:
    """In a table of one column, `""` is how an empty value is written."""
    return not "".join(row).strip() and not (width == 1 and '"' in line)


def _may_be_totals(row: Sequence[str]) -> bool:
    """Whether a row has only numbers, beside a word like Total or beside gaps."""
    words = [cell.strip() for cell in row if not _AMOUNT.fullmatch(cell.strip())]
    return 0 < len(words) < len(row) and all(not word or _TOTAL.fullmatch(word) for word in words)


def _ends_with_totals(rows: Sequence[Sequence[str]], *, is_whole: bool) -> bool:
    """Whether the last row sums up or averages the others. Unless `is_whole`, earlier rows are not at hand."""
    if not rows or not _may_be_totals(last := rows[-1]):
        return False
    *above, _ = rows
    is_named = any(_TOTAL.fullmatch(cell.strip()) for cell in last)
    is_mean = any(_MEAN.fullmatch(cell.strip()) for cell in last)

    def is_total(cell: str, column: Sequence[str], decimal: str) -> bool:
        total = _amount(cell, decimal)
        amounts = [amount for text in column if (amount := _amount(text, decimal)) is not None]
        if not total or len(amounts) < 2:
            return False
        if not is_whole:
            return is_named and total > sum(amounts)
        return math.isclose(total, fmean(amounts) if is_mean else sum(amounts), rel_tol=0.01)

    totals = sum(
        is_total(cell, column, ".") or is_total(cell, column, ",") for cell, column in zip(last, zip(*above))
    )
    if is_named:
        return totals > 0
    # One sum beside a gap may be chance, and so may sums of very few rows.
    return totals > 1 and len(above) > 2


def _amount(cell: str, decimal: str) -> float | None:
    if not _AMOUNT.fullmatch(cell.strip()):
        return None
    try:
        return float(re.sub(rf"[^-0-9{decimal}]", "", cell).replace(",", "."))
    except ValueError:
        return None


def _syntax_fault(error: csv.Error) -> str:
    if "new-line" in str(error):
        return "a value holds a carriage return but is not quoted"
    if "NUL" in str(error):
        return "it holds a NUL character"
    return f"a quotation mark is not closed where its value ends; {_QUOTE_ADVICE}"


def _misfit(layout: CsvLayout, row: list[str]) -> str:
    delimiter = layout.dialect.delimiter
    advice = (
        f"quote values that hold {delimiter!r}, or "
        if len(row) > len(layout.names) and not layout.dialect.is_long
        else ""
    )
    return (
        f"it has {counted(len(row), 'value')}, but the table has {counted(len(layout.names), 'column')}; "
        f"{advice}check --delimiter and --header-line"
    )
