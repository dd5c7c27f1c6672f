"""An archive's table of contents, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from mrtool._util.display import counted, listed
from mrtool._util.notes import log
from mrtool._util.work_table import WorkTable, as_blob, as_text
from mrtool.inputs.exclusion import Exclusion
from mrtool.inputs.trees import Fetch, Listing, UnreadableError, files_below

IMPOSSIBLE_SIZE = 1 << 62
"""Only a damaged archive states such a size or offset, which SQLite might not hold."""

_ABSENT = "there is no such file"
_NAMES_SHOWN = 3
_TABLES = """
CREATE TABLE folders (folder, name, PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE TABLE files (folder, name, start, size, packed_size, method, crc, PRIMARY KEY (folder, name)) WITHOUT ROWID
"""


class Member(NamedTuple):
    """Where a file lies in its archive, and how it is packed there."""

    start: int
    size: int
    packed_size: int = 0
    method: int = 0
    crc: int = 0


class Archive(ABC):
    """A tree whose names wait on disk, so that memory does not grow with them."""

    def __init__(self, path: Path, members: Iterable[tuple[str, Member | None]]) -> None:
        """A folder comes with None. Of two files with one name the later counts, as in unpacking."""
        self.path, self.exclusion = path, Exclusion()
        self._table = WorkTable(_TABLES)
        self._last_listing: dict[str, Listing] = {}
        self._last_member: dict[str, Member | None] = {}
        repeated: list[str] = []
        last_folders: list[str] = []
        for name, member in members:
            parts = _parts(name)
            folders = parts if member is None else parts[:-1]
            if folders != last_folders:
                self._add_folders(last_folders := folders)
            if member is not None and parts and not self._add_file(parts, member):
                repeated.append("/".join(parts) if len(repeated) < _NAMES_SHOWN else "")
        self.repeated = next(iter(repeated), None)
        """The first name that two files have."""
        if repeated:
            log.warning(
                "Left out %s of %s, since a later one has the same name: %s.",
                counted(len(repeated), "file"), path, listed(repeated, _NAMES_SHOWN),
            )  # fmt: skip

    def listing(self, folder: str) -> Listing:
        # Several callers hold the top folder's listing at once, and it may have a million names.
        if folder not in self._last_listing:
            self._last_listing.clear()
            kept = (
                self.exclusion.kept(self.path, folder, self._names(kind, folder))
                for kind in ("folders", "files")
            )
            self._last_listing[folder] = Listing.of(*kept)
        return self._last_listing[folder]

    def readable(self, name: str) -> str:
        return name

    def size_of(self, name: str) -> int | None:
        member = self._member(name)
        return member.size if member else None

    def members(self) -> dict[str, Member]:
        """The listed files by their whole names, in the order of the archive."""
        kept = set(files_below(self))
        rows = self._table.rows("SELECT * FROM files ORDER BY start")
        found = ((as_text(folder + name), Member(*place)) for folder, name, *place in rows)
        return {name: member for name, member in found if name in kept}

    def fetch(self, name: str) -> Fetch:
        member = self._member(name)
        return self.fetch_member(name, member) if member else partial(refuse, _ABSENT)

    def inputs(self, names: Iterable[str]) -> Iterable[Path]:
        return [self.path]

    @abstractmethod
    def fetch_member(self, name: str, member: Member) -> Fetch: ...

    def _add_folders(self, parts: list[str]) -> None:
        """From the innermost outwards, up to one that is known."""
        for depth in range(len(parts), 0, -1):
            if not self._table.change("INSERT OR IGNORE INTO folders VALUES (?, ?)", *_key(parts[:depth])):
                break

    def _add_file(self, parts: list[str], member: Member) -> bool:
        """Whether its name is new."""
        row = *_key(parts), *member
        is_new = self._table.change("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        if not is_new:
            self._table.change("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        return is_new

    def _names(self, table: str, folder: str) -> list[str]:
        rows = self._table.rows(f"SELECT name FROM {table} WHERE folder = ?", as_blob(folder))
        return [as_text(name) for (name,) in rows]

    def _member(self, name: str) -> Member | None:
        # Each image is asked for twice in a row: for its size and for its content.
        if name not in self._last_member:
            query = "SELECT start, size, packed_size, method, crc FROM files WHERE folder = ? AND name = ?"
            row = self._table.first(query, *_key(_parts(name) or [""]))
            self._last_member = {name: Member(*row) if row else None}
        return self._last_member[name]

    def _extents(self) -> Iterator[tuple[int, ...]]:
        """The start and size of each file, in the order of the archive."""
        return self._table.rows("SELECT start, size FROM files GROUP BY start ORDER BY start")


def refuse(reason: str) -> NoReturn:
    raise UnreadableError(reason)


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _key(parts: list[str]) -> tuple[bytes, bytes]:
    """The folder, as a tree names it, and the name in it."""
    return as_blob("/".join([*parts[:-1], ""])), as_blob(parts[-1])
