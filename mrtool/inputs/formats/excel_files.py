"""A sheet of an Excel workbook, as the text of a CSV file. Titles, headers and types are then read alike."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from mrtool._util.display import MIB, brief, listed
from mrtool.errors import Advice, DataError, MrtoolError, UsageError, require
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import Stream, check_expansion

_ROWS_AT_ONCE = 200
_MOST_ADVICE = 5
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


class SheetStream(Stream):
    """A sheet as CSV. The line numbers are those of the rows, until a cell holds a line break."""

    def __init__(self, workbook: Stream, options: ReadOptions) -> None:
        super().__init__(workbook.path, workbook.name)
        self._workbook, self._options = workbook, options
        self.is_file, self.compression = workbook.is_file, "xlsx"

    def unpacked(self) -> Generator[bytes]:
        with self._workbook.seekable() as file, closing(self._rows(file)) as rows:
            size, width, margin = file.seek(0, io.SEEK_END), 0, 0
            while some := self._next_rows(rows):
                if not width:
                    width = max(map(len, some))
                    margin = next((n for n in range(width) if any(any(row[n : n + 1]) for row in some)), 0)
                text = io.StringIO()
                writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
                writer.writerows(_within(row, margin, width) for row in some)
                yield text.getvalue().encode(errors="replace")
            self._stored_bytes = size

    def _next_rows(self, rows: Iterator[list[str]]) -> list[list[str]]:
        try:
            # The library warns of styles and extensions, which hold no values.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return list(islice(rows, _ROWS_AT_ONCE))
        except MrtoolError:
            raise
        except Exception as error:  # The library has no error class of its own for a damaged file.
            raise DataError(
                f"{self.name} cannot be read as an Excel workbook ({brief(str(error))}). "
                "If it is another kind of document, save it as CSV or text."
            ) from None

    def _rows(self, file: IO[bytes]) -> Generator[list[str]]:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
        check_expansion(self.name, sum(m.compress_size for m in members), sum(m.file_size for m in members))
        with ExitStack() as stack:

            def workbook(*, data_only: bool) -> Any:
                load = require("openpyxl", "tables").load_workbook
                return stack.enter_context(
                    closing(load(file, read_only=True, data_only=data_only, keep_links=False))
                )

            sheet = self._chosen(workbook(data_only=False).worksheets)
            results, merged = None, _MergedCells(sheet)
            for number, cells in enumerate(_cells(sheet)):
                # The library gives either formulas or their results, so the second reading starts at need.
                if results is None and any(cell.data_type == "f" for cell in cells):
                    results = islice(_cells(workbook(data_only=True)[sheet.title]), number, None)
                row = list(map(self._text, cells, next(results) if results else cells))
                merged.fill(number + 1, row)
                while row and not row[-1]:
                    row.pop()
                yield row

    def _chosen(self, sheets: list[Any]) -> Any:
        wanted, titles = self._options.sheet, [sheet.title for sheet in sheets]
        if wanted is not None:
            if wanted not in titles:
                raise UsageError(
                    f"--sheet is {wanted}, but the sheets of {self.name} are {listed(titles, 20)}."
                )
            return sheets[titles.index(wanted)]
        filled = [s for s in sheets if any(cell.value is not None for cell in chain.from_iterable(_cells(s)))]
        if len(filled) > 1:
            ways = [Advice(f"For {sheet.title}", sheet=sheet.title) for sheet in filled[:_MOST_ADVICE]]
            raise DataError(
                f"{self.name} has several sheets: {listed((sheet.title for sheet in filled), 20)}. Take one at a time.",
                *(ways if self._options.may_ask else []),
            )
        return (filled or sheets)[0]

    def _text(self, written: Any, result: Any) -> str:
        value = result.value
        if value is None and written.data_type == "f" and result.data_type == "n":
            raise DataError(
                f"{self.name}, cell {written.coordinate}: the formula was never calculated. "
                "Open the workbook in a spreadsheet program, and save it."
            )
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        if isinstance(value, int) and _is_zeros(result.number_format):
            return f"{value:0{len(result.number_format)}}"
        return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)


class _MergedCells:
    """A cell that spans several rows, such as the label of a group, holds its value only in the first of them."""

    def __init__(self, sheet: Any) -> None:
        self._starts: dict[int, dict[int, int]] = {}
        """By the first row and then by the column, the last row of each span."""
        self._open: dict[int, tuple[int, str]] = {}
        """By column, the last row and the value of the span that has begun."""
        column_number = require("openpyxl.utils", "tables").column_index_from_string
        # A streamed sheet tells nothing of its merged cells, which the file lists after all rows.
        with sheet._get_source() as xml:
            text = b""
            for piece in iter(partial(xml.read, MIB), b""):
                text = text[-100:] + piece
                for letters, first, last in _MERGED_RANGE.findall(text) if b"mergeCell" in text else ():
                    self._starts.setdefault(int(first), {})[column_number(letters.decode()) - 1] = int(last)

    def fill(self, number: int, row: list[str]) -> None:
        """Give a row the values of the cells that reach down into it. A row with no value of its own stays blank."""
        self._open = {column: span for column, span in self._open.items() if span[0] >= number}
        for column, (_, value) in self._open.items() if any(row) else ():
            row += [""] * (column + 1 - len(row))
            row[column] = value
        for column, last in self._starts.pop(number, {}).items():
            self._open[column] = last, "".join(row[column : column + 1])


def _within(row: list[str], margin: int, width: int) -> list[str]:
    """A row as wide as the table, which need not start in column A. One that is wider stays so, and is refused."""
    whole = row and row + [""] * (width - len(row))
    return [*whole[margin:], *filter(None, whole[:margin])]


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Some programs state too small a range, and the library would stop there.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _is_zeros(number_format: str | None) -> bool:
    """A format like `00000` is how a sheet keeps the leading zeros of a code."""
    return set(number_format or "") == {"0"} and number_format != "0"
