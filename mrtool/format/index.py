"""The SQLite index beside each data file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from mrtool.errors import FormatError, OutputError
from mrtool.files import sync_file
from mrtool.format.header import Stamp
from mrtool.format.pages import RowGroup
from mrtool.ragged import Array
from mrtool.schema import Field

INDEX_SUFFIX = ".db"
LOCATION_COLUMNS = (
    "ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END",
)  # fmt: skip
APPLICATION_ID = int.from_bytes(b"mrtl", "big")

_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float32": "REAL", "float64": "REAL", "string": "TEXT"}
# The most that SQLite before 3.32 binds in one statement.
_MAX_VARIABLES = 999


def index_path(data_path: Path) -> Path:
    return data_path.with_name(data_path.name + INDEX_SUFFIX)


def tag_of(stamp: Stamp) -> int:
    """The 31 bits of a shard's checksum that its index carries as `user_version`."""
    return int(stamp.data_digest[:8], 16) >> 1


@dataclass(frozen=True, eq=False)
class Locations:
    """Where some consecutive rows of one row group lie in their pages.

    Each array holds the start of every record, and then the end of the last.
    """

    group: RowGroup
    first_row: int
    blob_offsets: Array
    raw_offsets: Array

    def __len__(self) -> int:
        return len(self.blob_offsets) - 1

    def to_table(self) -> Array:
        """The rows that a right index holds, with the columns of `LOCATION_COLUMNS`."""
        group, raws, blobs = self.group, self.raw_offsets, self.blob_offsets
        ids = self.first_row + np.arange(len(self))
        columns = (
            ids,
            group.raw_page,
            raws[:-1],
            raws[1:],
            group.group_id,
            group.blob_page,
            blobs[:-1],
            blobs[1:],
        )
        return np.column_stack(np.broadcast_arrays(*columns))


class IndexWriter:
    """Builds a new index. The file is whole only after `finish`."""

    def __init__(self, path: Path, shard_name: str, fields: Sequence[Field]) -> None:
        self._path = path
        self._fields = fields
        self._rows_per_statement = max(1, min(128, _MAX_VARIABLES // (2 + len(fields))))
        # SQLite would create the file as 0644 whatever the umask allows.
        path.write_bytes(b"")
        columns = ["ROW_ID INTEGER PRIMARY KEY", *(f"{name} INT NOT NULL" for name in LOCATION_COLUMNS[1:])]
        for place, field in enumerate(fields):
            columns += [f"INC_{place} INT", f"{field.name}_0 {_SQL_TYPES[field.type]}"]
        with _writing(path):
            self._db = _connect_for_writing(path)
            self._db.execute("BEGIN")
            self._db.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
            self._db.execute("INSERT INTO SHARD_NAME VALUES (?)", (shard_name,))
            self._db.execute(f"CREATE TABLE INDEXES({', '.join(columns)})")

    def add(self, locations: Locations, values: Sequence[Sequence[Any]]) -> None:
        """Add the next rows. `values` has a list for each index field."""
        # Binding is most of the cost, so a record's start and end travel as one number.
        extents = (
            offsets[:-1] << 32 | offsets[1:] for offsets in (locations.raw_offsets, locations.blob_offsets)
        )
        columns = [*(extent.tolist() for extent in extents), *values]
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

    def finish(self, stamp: Stamp | None) -> None:
        """Tie the index to the shard with this stamp, and put it on the disk."""
        with _writing(self._path):
            if stamp:
                self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {tag_of(stamp)}")
            self._db.execute("COMMIT")
        self.close()
        with self._path.open("r+b") as file:
            sync_file(file)

    def close(self) -> None:
        self._db.close()


class IndexReader:
    """An index, opened so that SQLite neither locks nor writes anything."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise FormatError(f"its index {path.name} is missing", "index-missing")
        self._path = path
        with self._reading():
            self._db = sqlite3.connect(_uri(path, "mode=ro&immutable=1"), uri=True, check_same_thread=False)
            self._db.text_factory = lambda data: data.decode(errors="replace")

    def shard_name(self) -> str | None:
        """The name of the data file that the index was made for. The oldest indexes have none."""
        if not self._query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'SHARD_NAME'"):
            return None
        names = self._query("SELECT NAME FROM SHARD_NAME LIMIT 1")
        return str(names[0][0]) if names else None

    def tag(self) -> int | None:
        """The `tag_of` the shard that mrtool made this index for, if it did."""
        ours = self._query("PRAGMA application_id")[0][0] == APPLICATION_ID
        return int(self._query("PRAGMA user_version")[0][0]) if ours else None

    def count(self) -> int:
        return int(self._query(f"SELECT COUNT(*) FROM {self._table()}")[0][0])

    def rows(self, start: int, stop: int, fields: Sequence[Field] = ()) -> list[tuple[Any, ...]]:
        """The `LOCATION_COLUMNS`, then the values of `fields`, for the row ids from `start` to `stop`."""
        columns = ", ".join([*LOCATION_COLUMNS, *(f"{field.name}_0" for field in fields)])
        where = "ROW_ID >= ? AND ROW_ID < ? ORDER BY ROW_ID LIMIT ?"
        return self._query(
            f"SELECT {columns} FROM {self._table()} WHERE {where}", start, stop, stop - start + 1
        )

    def close(self) -> None:
        self._db.close()

    def _table(self) -> str:
        # A view of that name could compute for ever.
        if not self._query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'INDEXES'"):
            raise FormatError(f"its index {self._path.name} has no INDEXES table", "index-mismatch")
        return "INDEXES"

    def _query(self, sql: str, *parameters: int) -> list[tuple[Any, ...]]:
        with self._reading():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise FormatError(
                f"its index {self._path.name} cannot be read ({error})", "index-mismatch"
            ) from None


def set_shard_name(path: Path, shard_name: str) -> None:
    """Change the name in an index. There is no journal, so call this on a copy and rename that."""
    with _writing(path):
        db = _connect_for_writing(path)
        try:
            db.execute("BEGIN")
            db.execute("CREATE TABLE IF NOT EXISTS SHARD_NAME(NAME TEXT NOT NULL)")
            db.execute("DELETE FROM SHARD_NAME")
            db.execute("INSERT INTO SHARD_NAME VALUES (?)", (shard_name,))
            db.execute("COMMIT")
        finally:
            db.close()


def _connect_for_writing(path: Path) -> sqlite3.Connection:
    # Locks fail on network disks, and nobody else knows of the file yet.
    db = sqlite3.connect(_uri(path, "mode=rw&nolock=1"), uri=True, isolation_level=None)
    db.execute("PRAGMA journal_mode = OFF")
    db.execute("PRAGMA synchronous = OFF")
    return db


def _uri(path: Path, options: str) -> str:
    location = quote(path.absolute().as_posix().encode(errors="surrogateescape"))
    return f"file://{'' if location.startswith('/') else '/'}{location}?{options}"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise OutputError(f"The index {path} cannot be written: {error}.") from error
