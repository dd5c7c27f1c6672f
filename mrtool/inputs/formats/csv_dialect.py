"""Splitting lines of CSV into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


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
            reader = csv.reader(
                map(lines.__getitem__, range(first, len(lines))),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
                skipinitialspace=self.is_spaced,
                strict=strict,
            )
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
