"""Results on stdout and the rest on stderr, with nothing in them that a terminal would act on."""

import json
import logging
import sys
import unicodedata
from collections.abc import Sequence
from typing import TextIO

from mrtool._util.display import printable


def say(line: str = "") -> None:
    _write(sys.stdout, printable(line))


def complain(line: str) -> None:
    _write(sys.stderr, printable(line))


def say_json(value: object, indent: "int | None" = 2) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
    # JSON's own escapes keep the value exact where the text could not be shown as it is.
    if printable(text, keep="\n") != text or _encodable(sys.stdout, text) != text:
        text = json.dumps(value, indent=indent, allow_nan=False)
    _write(sys.stdout, text)


def say_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    for line in table_lines(rows):
        say(indent + line)


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table with left-aligned columns."""
    widths = [max(map(_width, column)) for column in zip(*rows)]
    padded = ((cell + " " * (width - _width(cell)) for cell, width in zip(row, widths)) for row in rows)
    return ["  ".join(cells).rstrip() for cells in padded]


class WarningHandler(logging.Handler):
    """This handler shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(f"note: {record.getMessage()}")


def _width(text: str) -> int:
    """A Chinese character takes two columns of a terminal."""
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _write(stream: TextIO, line: str) -> None:
    print(_encodable(stream, line), file=stream, flush=True)


def _encodable(stream: TextIO, text: str) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
