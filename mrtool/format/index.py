"""The SQLite index beside each data file."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from mrtool.errors import FormatError
from mrtool.format.header import Stamp
from mrtool.format.pages import RowGroup
from mrtool.model.ragged import Array
from mrtool.model.schema import FLOAT_TYPES, Field

INDEX_SUFFIX = ".db"
LOCATION_COLUMNS = (
    "ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END",
)  # fmt: skip
APPLICATION_ID = int.from_bytes(b"mrtl", "big")
# SQLite takes 512 bytes, and keeps eight of them for the suffix of a journal.
MAX_INDEX_PATH = 504
_PRIME = 2**31 - 1
# The sum of this many 32-bit values, each times a 24-bit factor, fits in 64 bits.
_MOST_SUMMED = 64


def is_index(path: Path) -> bool:
    """Whether a file is named as the index of one beside it."""
    return path.suffix == INDEX_SUFFIX and path.with_suffix("").is_file()


def index_path(data_path: Path) -> Path:
    return data_path.with_name(data_path.name + INDEX_SUFFIX)


def real_length(path: Path) -> int:
    """The bytes of a path as SQLite counts them: absolute, and with the links among its folders resolved."""
    return len(os.fsencode(Path(os.path.realpath(path.parent), path.name)))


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

    def columns(self) -> list[Array]:
        """The `LOCATION_COLUMNS` of a right index."""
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
        return list(np.broadcast_arrays(*columns))

    def to_table(self) -> Array:
        return np.column_stack(self.columns())


class IndexReader:
    """An index, opened so that SQLite neither locks nor writes anything."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise FormatError(f"its index {path.name} is missing", "index-missing")
        self._path = path
        try:
            self._db = sqlite3.connect(
                sqlite_uri(path, "mode=ro&immutable=1"), uri=True, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._unreadable(error) from None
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
        return int(self._query(f"SELECT COUNT(*) FROM {self._table}")[0][0])

    def rows(self, start: int, stop: int, fields: Sequence[Field] = ()) -> list[tuple[Any, ...]]:
        """The `LOCATION_COLUMNS`, then the values of `fields`, for the row ids from `start` to `stop`."""
        columns = ", ".join([*LOCATION_COLUMNS, *(f"{field.name}_0" for field in fields)])
        where = "ROW_ID >= ? AND ROW_ID < ? ORDER BY ROW_ID LIMIT ?"
        rows = self._query(
            f"SELECT {columns} FROM {self._table} WHERE {where}", start, stop, stop - start + 1
        )
        floats = {place for place, f in enumerate(fields, len(LOCATION_COLUMNS)) if f.type in FLOAT_TYPES}
        if floats:
            return [tuple(_number(v) if n in floats else v for n, v in enumerate(row)) for row in rows]
        return rows

    def seems_to_list(self, locations: Locations, values: Mapping[str, Array]) -> bool:
        """Whether the entries of some rows have the checksum of these locations and integer index fields.

        SQLite computes it several times faster than it can hand the entries over.
        """
        columns = dict(zip(LOCATION_COLUMNS, locations.columns()))
        ids = columns.pop("ROW_ID")
        equal = [
            f"{name} = {columns.pop(name)[0]}" for name in ("PAGE_ID_RAW", "ROW_GROUP_ID", "PAGE_ID_BLOB")
        ]
        columns.update({f"{name}_0": column for name, column in values.items()})
        factors = [pow(16807, place + 3, _PRIME) >> 7 for place in range(len(columns))]
        if len(columns) > _MOST_SUMMED or any(
            max(-int(c.min()), int(c.max())) >> 32 for c in columns.values()
        ):
            return False
        # Both sides take the remainder as C does, with the sign of the dividend.
        mixed = np.fmod(sum(factor * column for factor, column in zip(factors, columns.values())), _PRIME)
        expected = int(np.fmod(mixed * (ids + 1), _PRIME).sum())
        terms = " + ".join(f"{factor} * {name}" for factor, name in zip(factors, columns))
        # Any text or blob is greater than any number.
        conditions = " AND ".join([*equal, *(f"{name} < 9e99" for name in columns)])
        found = self._query(
            f"SELECT count(*), total(CASE WHEN {conditions} THEN ({terms}) % {_PRIME} * (ROW_ID + 1) % {_PRIME} "
            f"ELSE 9e99 END) FROM {self._table} WHERE ROW_ID BETWEEN ? AND ?",
            int(ids[0]),
            int(ids[-1]),
        )
        return found == [(len(ids), expected)]

    def record_ends(self, start: int, stop: int) -> Array:
        """For each row from `start` to `stop`, where its blob record and its raw record end in their pages."""
        # A text is several times faster to fetch than a tuple for each row.
        ((ids, ends),) = self._query(
            "SELECT group_concat(ROW_ID - ?), group_concat(PAGE_OFFSET_BLOB_END | (PAGE_OFFSET_RAW_END << 32)) "
            f"FROM {self._table} WHERE ROW_ID >= ? AND ROW_ID < ?",
            start,
            start,
            stop,
        )
        pairs = np.fromstring(ends or "", "<i8", sep=",")
        # In a damaged b-tree, SQLite hands over entries that were not asked for.
        if ids != _counting_to(stop - start) or len(pairs) != stop - start:
            raise FormatError(f"its index lacks or repeats entries from row {start:,} on", "index-mismatch")
        return pairs.view("<u4").reshape(-1, 2).astype(np.int64)

    def close(self) -> None:
        self._db.close()

    @cached_property
    def _table(self) -> str:
        # A view of that name could compute for ever.
        if not self._query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'INDEXES'"):
            raise FormatError(f"its index {self._path.name} has no INDEXES table", "index-mismatch")
        return "INDEXES"

    def _query(self, sql: str, *parameters: int) -> list[tuple[Any, ...]]:
        try:
            return self._db.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> FormatError:
        reason = str(error)
        if reason.startswith("unable to open") and real_length(self._path) > MAX_INDEX_PATH:
            reason = f"its path is over SQLite's {MAX_INDEX_PATH} bytes; move its folder to a shorter one"
        return FormatError(f"its index {self._path.name} cannot be read ({reason})", "index-mismatch")


@lru_cache(maxsize=16)
def _counting_to(count: int) -> str:
    return ",".join(map(str, range(count)))


def _number(value: object) -> object:
    """Our indexes hold floats as text. SQLite's own cast would not always give the nearest double."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def sqlite_uri(path: Path, options: str) -> str:
    location = quote(path.absolute().as_posix().encode(errors="surrogateescape"))
    return f"file://{'' if location.startswith('/') else '/'}{location}?{options}"
