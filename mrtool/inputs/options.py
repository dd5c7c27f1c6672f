"""What the user may say about how files were saved."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from typing import Any

from mrtool._util.display import MIB, listed
from mrtool._util.text import GBK, UNDECODED
from mrtool.errors import UsageError

MAX_RECORD_BYTES = 256 * MIB
FORMATS = ("text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "npy", "npz", "xlsx", "tfrecord")
DOCUMENTS = ("line", "paragraph", "file")
JSON_FORMS = ("records", "columns", "index", "split")

_SHARED_CHOICES = (
    "format",
    "encoding",
    "delimiter",
    "header",
    "header_line",
    "quotes",
    "sheet",
    "json_key",
    "json_form",
)
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SUPERSETS = {"gbk": GBK, "gb2312": GBK, "utf-8-sig": "utf-8"}


@dataclass(frozen=True)
class ReadOptions:
    """How files are read. An option that is None is detected in each file."""

    format: str | None = None
    encoding: str | None = None
    document: str = "line"
    """What one record of plain text is."""
    delimiter: str | None = None
    header: bool = True
    """Without a header, the columns of CSV are column_1, column_2 and so on."""
    header_line: int | None = None
    quotes: bool = True
    """Whether `"` encloses values in CSV, or is a character like any other."""
    max_record_bytes: int = MAX_RECORD_BYTES
    """In a text format, reading stops at a record that is longer."""
    sheet: str | None = None
    json_key: str | None = None
    """Where the rows are in a file that is one JSON object. Dots lead to a key inside another."""
    json_form: str | None = None
    """One of `JSON_FORMS`, which are pandas' names."""
    may_ask: bool = False
    """Whether the user has all these choices, so that a file that leaves doubt can stop the run with advice."""
    named_columns: frozenset[str] = frozenset()
    """The columns that the user's other choices name. A row of CSV that holds one is the header."""

    @classmethod
    def of(cls, source: object, **more: Any) -> ReadOptions:
        """The choices that `Text` and `Table` share, from either."""
        return cls(**{name: getattr(source, name) for name in _SHARED_CHOICES}, **more, may_ask=True)

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise UsageError(f"There is no format {self.format!r}. They are {listed(FORMATS, 20)}.")
        if self.document not in DOCUMENTS:
            raise UsageError(f"A document is a line, a paragraph or a file, not {self.document!r}.")
        if self.json_form not in (None, *JSON_FORMS):
            raise UsageError(f"--json-form is one of {listed(JSON_FORMS)}; not {self.json_form!r}.")
        if self.header_line is not None and (self.header_line < 1 or not self.header):
            raise UsageError("--header-line counts from 1, and does not go with --no-header.")
        if self.encoding is not None:
            object.__setattr__(self, "encoding", _codec(self.encoding))
        if self.delimiter is not None:
            object.__setattr__(self, "delimiter", _delimiter(self.delimiter))


def _codec(name: str) -> str:
    try:
        # Codecs for other things than files, such as idna, take no error handler.
        "a".encode(name).decode(name, "backslashreplace")
    except (LookupError, ValueError):
        raise UsageError(f"There is no encoding {name!r}. Try utf-8, gbk, utf-16, big5 or cp1252.") from None
    codec = codecs.lookup(name).name
    return _SUPERSETS.get(codec, codec)


def _delimiter(given: str) -> str:
    delimiter = _DELIMITER_NAMES.get(given.lower(), given)
    if not delimiter or not set(delimiter).isdisjoint('"\r\n\0') or UNDECODED.search(delimiter):
        raise UsageError(
            f"The delimiter is like ';', '::' or tab, and holds no quote or line break; not {given!r}."
        )
    return delimiter
