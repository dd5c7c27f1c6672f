"""A sheet of an Excel workbook, as the text of a CSV file. Titles, headers and types are then read alike."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import IO, Any

from mrtool._util.display import MIB, brief, listed
from mrtool.errors import Advice, DataError, MrtoolError, UsageError, require
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.streams import Stream, check_expansion

_ROWS_AT_ONCE = 200
_MOST_ADVICE = 5
_MOST_ROWS = 1_048_576
_FIRST_CUSTOM_FORMAT = 164
# The file gives only the numbers of these formats, and openpyxl does not know them.
_EAST_ASIAN_DATES = {*range(27, 37), *range(50, 59), *range(71, 82)}
# A program that cannot calculate stores 0 for each formula, and asks for a calculation when the file is opened.
_RECALCULATES = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_Cell = dict[str, Any]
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
                    margin = min((_first_value(row) for row in some if row), default=0)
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
        with closing(_Workbook(file, self.name)) as book:
            sheet = self._chosen(book)
            merged, done = _MergedCells(sheet), 0
            for number, row in book.rows(sheet):
                yield from ([] for _ in range(done + 1, number))
                merged.fill(number, row)
                while row and not row[-1]:
                    row.pop()
                yield row
                done = number

    def _chosen(self, book: _Workbook) -> Any:
        sheets = book.sheets
        wanted, titles = self._options.sheet, [sheet.title for sheet in sheets]
        if wanted is not None:
            if wanted not in titles:
                raise UsageError(
                    f"--sheet is {wanted}, but the sheets of {self.name} are {listed(titles, 20)}."
                )
            return sheets[titles.index(wanted)]
        filled = [sheet for sheet in sheets if book.has_values(sheet)]
        if len(filled) > 1:
            ways = [Advice(f"For {sheet.title}", sheet=sheet.title) for sheet in filled[:_MOST_ADVICE]]
            raise DataError(
                f"{self.name} has several sheets: {listed((sheet.title for sheet in filled), 20)}. Take one at a time.",
                *(ways if self._options.may_ask else []),
            )
        return (filled or sheets)[0]


class _Workbook:
    """This takes the cells from the parser of openpyxl, whose own rows have every gap filled with an empty cell."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name = name
        reader = require("openpyxl.reader.excel", "tables").ExcelReader(
            file, read_only=True, keep_links=False
        )
        # The library's own reading of the texts drops the escape of an underscore, so escapes cannot be undone.
        reader.read_strings = lambda: None
        reader.read()
        self._book, self._strings = reader.wb, _shared_strings(reader)
        self.sheets: list[Any] = self._book.worksheets
        self._zero_is_no_result = bool(
            _RECALCULATES.search(reader.archive.read(reader.parser.workbook_part_name))
        )
        self._date_styles = set(self._book._date_formats)
        self._digits: dict[int, int] = {}
        """By style, the width of a format like `00000`, which is how a sheet keeps the leading zeros of a code."""
        formats = dict(enumerate(self._book._number_formats, _FIRST_CUSTOM_FORMAT))
        for number, style in enumerate(self._book._cell_styles):
            if style.numFmtId in _EAST_ASIAN_DATES:
                self._date_styles.add(number)
            elif set(code := formats.get(style.numFmtId) or "") == {"0"}:
                self._digits[number] = len(code)

    def close(self) -> None:
        self._book.close()

    def has_values(self, sheet: Any) -> bool:
        return any(cells for _, cells in self._cells(sheet))

    def rows(self, sheet: Any) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold something, each with its number."""
        for number, cells in self._cells(sheet):
            if not cells:
                continue
            if number > _MOST_ROWS:
                raise DataError(
                    f"{self._name} has a row numbered {number:,}, but a sheet ends at {_MOST_ROWS:,}. Save it as CSV."
                )
            texts = {cell["column"]: self._text(cell) for cell in cells}
            width = max((column for column, text in texts.items() if text), default=0)
            yield number, [texts.get(column, "") for column in range(1, width + 1)]

    def _cells(self, sheet: Any) -> Iterator[tuple[int, list[_Cell]]]:
        """Of each row, the cells that have a value or a formula."""
        module, book = require("openpyxl.worksheet._reader", "tables"), self._book
        with sheet._get_source() as xml:
            parser = module.WorkSheetParser(
                xml, self._strings, True, book.epoch, self._date_styles, book._timedelta_formats
            )
            parse_result = parser.parse_cell

            def parse_cell(element: Any) -> _Cell:
                cell: _Cell = parse_result(element)
                cell["is_formula"] = element.find(module.FORMULA_TAG) is not None
                return cell

            parser.parse_cell = parse_cell
            for number, cells in parser.parse():
                parser.row_dimensions.clear()
                yield number, [cell for cell in cells if cell["value"] is not None or cell["is_formula"]]

    def _text(self, cell: _Cell) -> str:
        value = cell["value"]
        is_no_result = value is None or (value == 0 and self._zero_is_no_result)
        if cell["is_formula"] and cell["data_type"] == "n" and is_no_result:
            letters = require("openpyxl.utils", "tables").get_column_letter(cell["column"])
            raise DataError(
                f"{self._name}, cell {letters}{cell['row']}: the formula was never calculated. "
                "Open the workbook in a spreadsheet program, and save it."
            )
        if isinstance(value, str):
            return _unescaped(value)
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, int):
            return str(value).zfill(self._digits.get(cell["style_id"], 0))
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        return "" if value is None else str(value)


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
                if b"mergeCell" not in text:
                    continue
                for letters, first, last in _MERGED_RANGE.findall(text):
                    self._starts.setdefault(int(first), {})[column_number(letters.decode()) - 1] = int(last)

    def fill(self, number: int, row: list[str]) -> None:
        """Give a row the values of the cells that reach down into it. A row with no value of its own stays blank."""
        self._open = {column: span for column, span in self._open.items() if span[0] >= number}
        if row:
            for column, (_, value) in self._open.items():
                row += [""] * (column + 1 - len(row))
                row[column] = value
        for column, last in self._starts.pop(number, {}).items():
            self._open[column] = last, "".join(row[column : column + 1])


def _first_value(row: list[str]) -> int:
    return next(place for place, text in enumerate(row) if text)


def _within(row: list[str], margin: int, width: int) -> list[str]:
    """A row as wide as the table, which need not start in column A. One that is wider stays so, and is refused."""
    if not row:
        return row
    whole = row + [""] * (width - len(row))
    return [*whole[margin:], *filter(None, whole[:margin])]


def _shared_strings(reader: Any) -> list[str]:
    names = require("openpyxl.xml.constants", "tables")
    text_of = require("openpyxl.cell.text", "tables").Text.from_tree
    strings = []
    if (part := reader.package.find(names.SHARED_STRINGS)) is not None:
        with reader.archive.open(part.PartName[1:]) as xml:
            for _, node in require("openpyxl.xml.functions", "tables").iterparse(xml):
                if node.tag == f"{{{names.SHEET_MAIN_NS}}}si":
                    strings.append(text_of(node).content)
                    node.clear()
    return strings


def _unescaped(text: str) -> str:
    """The format spells what XML cannot hold by its units of UTF-16, such as `_x000D_` for a carriage return."""
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
