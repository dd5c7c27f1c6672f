"""The cells of well-formed CSV, found all at once and left in the file's bytes until they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrtool.inputs.formats.csv_layout import Dialect
from mrtool.model.ragged import Array, Ragged, Utf8, each_ended, texts_at

_QUOTE, _SPACE, _LINE_FEED = b'" \n'
_BYTE_ORDER_MARK = "\ufeff".encode()


@dataclass(frozen=True, eq=False)
class CsvCells:
    """One column. A string for each cell would cost more than all else that is done with a number."""

    codes: Array
    """The UTF-8 of the rows."""
    starts: Array
    lengths: Array
    has_doubled_quotes: bool

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Array) -> CsvCells:
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    take = __getitem__

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def tolist(self) -> list[str]:
        texts = texts_at(self.codes, self.starts, self.lengths)
        return [text.replace('""', '"') for text in texts] if self.has_doubled_quotes else texts

    def end_in_digits(self) -> Array:
        last = self.codes.take(self.starts + self.lengths - 1)
        is_digit: Array = (last >= ord("0")) & (last <= ord("9"))
        return is_digit

    def utf8(self) -> Ragged | None:
        return None if self.has_doubled_quotes else Utf8.gather(self.codes, self.starts, self.lengths)

    def starting_with(self, is_wanted: Array) -> CsvCells:
        """Those that are empty, or whose first byte is marked in a table of 256."""
        return self[np.flatnonzero(is_wanted.take(self.codes.take(self.starts)) | (self.lengths == 0))]

    def with_commas(self) -> str:
        """All cells, with a comma between them. Their quotation marks are as the file has them."""
        return str(each_ended(self.codes, self.starts, self.lengths, ord(",")).data[:-1], "utf-8")


def split_cells(
    data: bytes, dialect: Dialect, width: int, first_line: int
) -> tuple[list[CsvCells], Sequence[int]] | None:
    """The columns of some UTF-8, and the line of each row. It is None unless each row has `width` cells.

    What `csv.reader` might read otherwise, such as a quotation mark inside an unquoted value, gives None too.
    """
    has_crlf = b"\r" in data
    data = data.replace(b"\r\n", b"\n") if has_crlf else data
    if not data or b"\r" in data or b"\0" in data or _BYTE_ORDER_MARK in data:
        return None
    delimiter = dialect.delimiter.encode()
    if dialect.is_spaced and delimiter == b" ":
        return None
    if dialect.is_long:
        data, delimiter = data.replace(delimiter, b"\0"), b"\0"
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    is_break = codes == _LINE_FEED
    is_end = is_break | (codes == ord(delimiter))
    has_quotes = dialect.quotes and not dialect.is_long and b'"' in data
    ends, quote_count = _ends_outside_quotes(codes, is_end) if has_quotes else (np.flatnonzero(is_end), 0)
    row_ends = np.flatnonzero(is_break.take(ends))
    if not len(ends) or len(ends) != len(row_ends) * width or (row_ends % width != width - 1).any():
        return None
    lines: Any = range(first_line, first_line + len(row_ends))
    if np.count_nonzero(is_break) > len(row_ends):
        if has_crlf:
            return None
        row_starts = np.append(0, ends[row_ends[:-1]] + 1)
        lines = first_line + np.searchsorted(np.flatnonzero(is_break), row_starts)
    columns = _columns(
        codes, ends, width, is_spaced=dialect.is_spaced and not dialect.is_long, quotes=quote_count
    )
    return None if columns is None else (columns, lines)


def _columns(codes: Array, ends: Array, width: int, *, is_spaced: bool, quotes: int) -> list[CsvCells] | None:
    """The cells without their enclosing quotation marks, and without the space after a delimiter."""
    ends = ends.astype(np.int32) if len(codes) < 2**31 else ends
    starts: Array = np.insert(ends[:-1] + 1, 0, 0)
    if is_spaced:
        starts += codes.take(starts) == _SPACE
        if (codes.take(starts) == _SPACE).any():
            return None
    if quotes:
        is_quoted = codes.take(starts) == _QUOTE
        quotes -= 2 * int(np.count_nonzero(is_quoted))
        starts += is_quoted
        ends -= is_quoted
    columns = zip(starts.reshape(-1, width).T.copy(), (ends - starts).reshape(-1, width).T.copy())
    return [CsvCells(codes, *bounds, has_doubled_quotes=quotes > 0) for bounds in columns]


def _ends_outside_quotes(codes: Array, is_end: Array) -> tuple[Array, int]:
    """Where cells end, and the number of quotation marks. No end is given if one of those is out of place."""
    marks = np.flatnonzero(is_end | (codes == _QUOTE))
    is_quote = codes.take(marks) == _QUOTE
    is_inside = np.logical_xor.accumulate(is_quote)
    # An opening mark directly follows the end of a cell or a closing mark. The reverse holds for a closing mark.
    is_apart = np.diff(marks, prepend=-1) > 1
    opens_late = is_quote & is_inside & is_apart
    closes_early = (is_quote & ~is_inside)[:-1] & is_apart[1:]
    if is_inside[-1] or opens_late.any() or closes_early.any():
        return marks[:0], 0
    return marks.compress(~(is_quote | is_inside)), int(np.count_nonzero(is_quote))
