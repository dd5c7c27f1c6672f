"""Making an index, and changing the name in one."""

from __future__ import annotations

import errno
import math
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Union

import numpy as np

from mrtool._util.files import sync_file
from mrtool._util.writeback import start_writeback
from mrtool.errors import OutputError
from mrtool.format.header import Stamp
from mrtool.format.index import (
    APPLICATION_ID,
    LOCATION_COLUMNS,
    MAX_INDEX_PATH,
    Locations,
    real_length,
    sqlite_uri,
    tag_of,
)
from mrtool.format.pages import RowGroup
from mrtool.format.sqlite_table import MAX_COLUMNS, PAGE_SIZE, IntegerTable
from mrtool.model.ragged import Array
from mrtool.model.schema import FLOAT_TYPES, Field

Values = Union[Array, list[Any]]
"""An array of integers, or a list of anything."""

# The most that SQLite before 3.32 binds in one statement.
_MAX_VARIABLES = 999


class IndexWriter:
    """This writer builds a new index. The file is whole only after `finish`."""

    def __init__(self, path: Path, shard_name: str, fields: Sequence[Field]) -> None:
        self._target, self._fields = path, fields
        # SQLite would create the file as 0644 whatever the umask allows.
        path.write_bytes(b"")
        self._detour = ExitStack()
        self._path = path = self._detour.enter_context(_within_reach(path))
        columns = ["ROW_ID INTEGER PRIMARY KEY", *(f"{name} INT NOT NULL" for name in LOCATION_COLUMNS[1:])]
        for place, field in enumerate(fields):
            columns += [f"INC_{place} INT", f"{field.name}_0 {'INTEGER' if field.is_integer else 'TEXT'}"]
        with _transaction(path) as db:
            db.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
            db.execute("INSERT INTO SHARD_NAME VALUES (?)", (shard_name,))
            db.execute(f"CREATE TABLE INDEXES({', '.join(columns)})")
            (root_page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'INDEXES'").fetchone()
        is_direct = len(columns) <= MAX_COLUMNS and all(field.is_integer for field in fields)
        self._rows = _DirectRows(path, root_page) if is_direct else _InsertedRows(path, fields)

    def add(self, locations: Locations, values: Sequence[Values]) -> None:
        """Add the next rows. `values` has a column for each index field."""
        # In a file from elsewhere, an integer field may hold anything.
        if isinstance(self._rows, _DirectRows) and not all(map(_are_int64, values)):
            self._rows.finish()
            self._rows.close()
            self._rows = _InsertedRows(self._path, self._fields)
        self._rows.add(locations, values)

    def finish(self, stamp: Stamp | None) -> None:
        """Tie the index to the shard with this stamp, and put it on the disk."""
        self._rows.finish()
        self._rows.close()
        if stamp:
            with _transaction(self._path) as db:
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {tag_of(stamp)}")
        self._detour.close()
        with self._target.open("r+b") as file:
            sync_file(file)

    def close(self) -> None:
        self._rows.close()
        self._detour.close()


def set_shard_name(path: Path, shard_name: str) -> None:
    """Change the name in an index. There is no journal, so call this on a copy and rename that."""
    with _within_reach(path) as near, _transaction(near) as db:
        db.execute("CREATE TABLE IF NOT EXISTS SHARD_NAME(NAME TEXT NOT NULL)")
        db.execute("DELETE FROM SHARD_NAME")
        db.execute("INSERT INTO SHARD_NAME VALUES (?)", (shard_name,))


class _DirectRows:
    def __init__(self, path: Path, root_page: int) -> None:
        self._file = path.open("r+b", buffering=64 * PAGE_SIZE)
        self._table = IntegerTable(self._file, root_page)
        self._unsynced = 0

    def add(self, locations: Locations, values: Sequence[Values]) -> None:
        zeros = np.zeros(len(locations), np.int64)
        fields = (column for own in values for column in (zeros, own))
        self._table.add(np.array([*locations.columns()[1:], *fields], np.int64))
        self._unsynced = start_writeback(self._file, self._unsynced)

    def finish(self) -> None:
        self._table.finish()

    def close(self) -> None:
        self._file.close()


class _InsertedRows:
    def __init__(self, path: Path, fields: Sequence[Field]) -> None:
        self._path = path
        self._fields = fields
        self._rows_per_statement = max(1, min(128, _MAX_VARIABLES // (2 + len(fields))))
        with _writing(path):
            self._db = _begin(path)

    def add(self, locations: Locations, values: Sequence[Values]) -> None:
        # Binding is most of the cost, so a record's start and end travel as one number.
        extents = (
            offsets[:-1] << 32 | offsets[1:] for offsets in (locations.raw_offsets, locations.blob_offsets)
        )
        columns = [*(extent.tolist() for extent in extents), *map(_cells, self._fields, values)]
        width, rows = len(columns), len(locations)
        cells: list[Any] = [None] * (rows * width)
        for place, column in enumerate(columns):
            cells[place::width] = column
        # Row ids count on by themselves, but from 1 in an empty table.
        done = 1 if locations.first_row == 0 else 0
        with _writing(self._path):
            if done:
                self._db.execute(self._insert(locations.group, 1, row_id="0"), cells[:width])
            for count in (self._rows_per_statement, 8, 1):
                stop = done + (rows - done) // count * count
                batches = (cells[row * width : (row + count) * width] for row in range(done, stop, count))
                if stop > done:
                    self._db.executemany(self._insert(locations.group, count), batches)
                done = stop

    def _insert(self, group: RowGroup, rows: int, row_id: str = "NULL") -> str:
        values = "".join(f", 0, column{3 + place}" for place in range(len(self._fields)))
        marks = ",".join([f"({','.join('?' * (2 + len(self._fields)))})"] * rows)
        return (
            f"INSERT INTO INDEXES SELECT {row_id}, {group.raw_page}, column1 >> 32, column1 & 4294967295, "
            f"{group.group_id}, {group.blob_page}, column2 >> 32, column2 & 4294967295{values} "
            f"FROM (VALUES {marks})"
        )

    def finish(self) -> None:
        with _writing(self._path):
            self._db.execute("COMMIT")

    def close(self) -> None:
        self._db.close()


def _are_int64(values: Values) -> bool:
    return isinstance(values, np.ndarray) or all(type(v) is int and -(2**63) <= v < 2**63 for v in values)


def _cells(field: Field, values: Values) -> list[Any]:
    cells = values if isinstance(values, list) else list(values.tolist())
    if field.type in FLOAT_TYPES:
        return [_exact_text(c) if type(c) is float and math.isfinite(c) else c for c in cells]
    return cells


def _exact_text(number: float) -> str:
    """MindSpore reads an index as text, in which SQLite would give a REAL 15 digits and a zero no sign."""
    short = f"{number:.15g}"
    if float(short) != number:
        return repr(number)
    # Old releases of MindSpore find a category only under SQLite's own spelling, which always has a point.
    digits, e, exponent = short.partition("e")
    return short if "." in digits else f"{digits}.0{e}{exponent}"


@contextmanager
def _within_reach(path: Path) -> Iterator[Path]:
    """A work file's path is longer than its final one. If SQLite cannot open it, a copy stands in for it."""
    if real_length(path) <= MAX_INDEX_PATH:
        yield path
        return
    # A file can be removed when the process may open no more, which a folder cannot.
    descriptor, near = tempfile.mkstemp(prefix="mrtool-")
    os.close(descriptor)
    try:
        yield shutil.copyfile(path, Path(near))
        shutil.copyfile(near, path)
    finally:
        Path(near).unlink()


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    with _writing(path), closing(_begin(path)) as db:
        yield db
        db.execute("COMMIT")


def _begin(path: Path) -> sqlite3.Connection:
    # Locks fail on network disks, and nobody else knows of the file yet.
    db = sqlite3.connect(sqlite_uri(path, "mode=rw&nolock=1"), uri=True, isolation_level=None)
    try:
        # The first two decide how a new file is laid out, and leave any other as it is.
        for setting in (
            f"page_size = {PAGE_SIZE}",
            "auto_vacuum = NONE",
            "journal_mode = OFF",
            "synchronous = OFF",
        ):
            db.execute(f"PRAGMA {setting}")
        db.execute("BEGIN")
    except sqlite3.Error:
        db.close()
        raise
    return db


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        # Before Python 3.11, only its words tell SQLite's errors apart.
        if "disk is full" in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(path)) from error
        raise OutputError(f"The index {path} cannot be written: {error}.") from error
