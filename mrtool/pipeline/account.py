"""The account of an input. Each file and column is used, inert or set aside by the user, or else the run stops."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mrtool._util.display import brief, counted, listed
from mrtool._util.files import PathLike, kind_of
from mrtool.checks.pieces import PARTS, files_that_matter, why_values_matter
from mrtool.errors import Advice, DataError
from mrtool.inputs.exclusion import Exclusion, pattern_for
from mrtool.inputs.nested_columns import is_within, opened_towards
from mrtool.model.chunks import Chunk

_ROWS_JUDGED = 200
_MOST_NAMED_FILES = 4
_MOST_OTHER_WAYS = 2


@dataclass
class Account:
    """A source says what it saw. The files that its plan does not read must then be inert."""

    exclusion: Exclusion
    inert_files: Counter[str] = field(default_factory=Counter)
    """The number of each kind, such as `.md`."""
    inert_columns: dict[str, None] = field(default_factory=dict)
    set_aside_columns: dict[str, None] = field(default_factory=dict)
    _unused: dict[str, None] = field(default_factory=dict)
    _used: list[Path] = field(default_factory=list)

    def saw_files(self, paths: Iterable[PathLike]) -> None:
        self._unused.update(dict.fromkeys(map(os.path.normpath, map(str, paths))))

    def set_aside(self, columns: Iterable[str]) -> None:
        """The user has left these out, by name or by the choice of a schema."""
        self.set_aside_columns.update(dict.fromkeys(columns))

    def reading(self, inputs: Iterable[PathLike]) -> Iterator[PathLike]:
        """The inputs of a plan, each of which is marked as used as it goes by."""
        for path in inputs:
            if self._unused and (name := os.path.normpath(path)) in self._unused:
                del self._unused[name]
                self._used.append(Path(name))
            yield path

    def settle_files(self, outputs: Collection[Path]) -> None:
        """Raise if a file matters and is not used. `outputs` are those that the run writes beside its sets."""
        own = {path.resolve() for path in outputs}
        unused = [path for path in map(Path, self._unused) if not own or path.resolve() not in own]
        if kinds := files_that_matter(unused, self._used):
            paths = [path for some in kinds.values() for path in some]
            patterns = (pattern for kind, some in kinds.items() for pattern in self._patterns(kind, some))
            raise DataError(
                f"The input has {counted(len(paths), 'file')} that would not be read: {listed(paths, 3)}. "
                "To read a file whatever its name, give it as an input.",
                self.exclusion.advice("If they are no part of the data", patterns),
            )
        self.inert_files.update(kind_of(path.name) for path in unused)

    def to_json(self) -> dict[str, Any]:
        return {
            "inert_files": dict(self.inert_files),
            "inert_columns": list(self.inert_columns),
            "set_aside_files": self.exclusion.count,
            "set_aside_columns": list(self.set_aside_columns),
        }

    def _patterns(self, kind: str, paths: Sequence[Path]) -> list[str]:
        is_kind_used = any(kind_of(path.name) == kind for path in self._used)
        if len(paths) <= _MOST_NAMED_FILES or is_kind_used or not kind.startswith("."):
            return list(map(pattern_for, paths))
        return sorted({f"*{path.suffix}" for path in paths})


@dataclass(frozen=True)
class ColumnAudit:
    """The columns that a source makes its rows of. Any process can hold further records against them."""

    used: Sequence[str]
    dropped: Sequence[str]
    records: str
    """What the records are to the trainer, such as `conversations`."""
    uses: Mapping[str, str] = field(default_factory=dict)
    """The options that would read another column, each with the start of a sentence on it."""
    settled: frozenset[str] = frozenset()
    """The columns that are known to be inert or set aside."""
    has_parts: bool = True
    """Whether parts are kept apart, so that a column which names them matters."""

    def after(self, samples: Iterable[Chunk], account: Account) -> ColumnAudit:
        """Judge the columns of these records for good, so that a long run does not stop at an odd value."""
        audit = self
        for records in (opened_towards(sample, self.used) for sample in samples):
            names = audit._judged(records)
            account.set_aside(name for name in records.columns if self._is_dropped(name))
            account.inert_columns.update(dict.fromkeys(names))
            filled = (name for name in names if any(v is not None for v in _values(records, name)))
            audit = replace(audit, settled=audit.settled.union(filled))
        return audit

    def passed(self, records: Chunk) -> list[Chunk]:
        """The records with only the columns that are used."""
        self._judged(opened_towards(records, self.used))
        columns = {name: column for name, column in records.columns.items() if name in self.used}
        return [replace(records, columns=columns, length=len(records))]

    def _is_dropped(self, name: str) -> bool:
        return any(is_within(name, other) for other in self.dropped)

    def _judged(self, records: Chunk) -> list[str]:
        """The unused columns that are new. It is an error if one matters."""
        known = (*self.used, *self.dropped, *self.settled)
        names = [name for name in records.columns if not any(is_within(name, other) for other in known)]
        found: dict[str, tuple[str, Chunk]] = {}
        for name in names:
            some = _first_filled(records, name)
            used = list(zip(*(_values(some, column) for column in some.columns if column in self.used)))
            reason = why_values_matter(
                name.rpartition(".")[2], _values(some, name), used or [()] * len(some), self.records
            )
            if reason and (self.has_parts or reason != PARTS):
                found[name] = reason, some
        if found:
            raise self._error(found)
        return names

    def _error(self, found: Mapping[str, tuple[str, Chunk]]) -> DataError:
        lines = []
        for name, (reason, some) in found.items():
            row, value = next(((n, v) for n, v in enumerate(_values(some, name)) if v), (0, False))
            lines.append(
                f"{some.where(row)}: {name} would not be read, but holds {reason}, such as {brief(value)}."
            )
        ways = [
            Advice(
                f"{meaning} {name}", drop=[*self.dropped, *(n for n in found if n != name)], **{option: name}
            )
            for name in list(found)[:_MOST_OTHER_WAYS]
            for option, meaning in self.uses.items()
            if found[name][0] != PARTS and str in map(type, _values(found[name][1], name))
        ]
        drop = Advice(f"To train without {listed(found)}", drop=[*self.dropped, *found])
        if [reason for reason, _ in found.values()] == [PARTS]:
            lines.append("Parts are found only in files, by a column that the first rows have.")
            drop = Advice("To put all rows into one set", merge_parts=True)
        return DataError(" ".join(lines), *ways, drop)


def _first_filled(records: Chunk, name: str) -> Chunk:
    """Some rows from the first on that has a value, since a key may be rare."""
    column = records.columns[name]
    start = (
        next((n for n, value in enumerate(column) if value is not None), 0) if isinstance(column, list) else 0
    )
    return records[0 if start < _ROWS_JUDGED // 2 else start :][:_ROWS_JUDGED]


def _values(records: Chunk, name: str) -> list[Any]:
    # Arrow cannot give every type as Python values, such as a date beyond the calendar.
    with suppress(ValueError, OverflowError):
        return records[:_ROWS_JUDGED].values(name)
    return []
