"""Tables for what would not fit in memory, such as the names in an archive of millions of files."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mrtool.errors import DataError

_CACHE_KIB = 8192


class WorkTable:
    """SQLite keeps it in memory while it is small, and then in a temporary file that has no name."""

    def __init__(self, definition: str) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB}; {definition}"
        )

    def change(self, statement: str, *values: object) -> bool:
        """Whether any row was changed."""
        with _explaining():
            return self._database.execute(statement, values).rowcount > 0

    def add_rows(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with _explaining():
            self._database.executemany(statement, rows)

    def rows(self, query: str, *values: object) -> Iterator[tuple[Any, ...]]:
        with _explaining():
            # Not `yield from`, which would close the cursor, perhaps after the database.
            for row in self._database.execute(query, values):  # noqa: UP028
                yield row

    def first(self, query: str, *values: object) -> tuple[Any, ...] | None:
        return next(self.rows(query, *values), None)


def as_blob(name: str) -> bytes:
    """SQLite takes no text with surrogates, which stand for the bytes of a name that are not UTF-8."""
    return name.encode("utf-8", "surrogatepass")


def as_text(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogatepass")


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise DataError(
            f"A table of names cannot be kept in the temporary folder ({error}). "
            "Make room there, or set TMPDIR to another folder."
        ) from None
