"""What all checks of rows share: the rows that they look at, and the count of what they saw there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from mrtool.checks.findings import MOST_PLACES, Finding, finding, share
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError
from mrtool.model.ragged import Array, Ragged


class NamedRows(Protocol):
    @property
    def shard(self) -> str | None: ...

    @property
    def first_row(self) -> int: ...

    def where(self, row: int) -> str: ...


@dataclass
class Affected:
    """How many rows have some fault, and the first of them."""

    rows: int = 0
    shard: str | None = None
    example: str | None = None
    places: list[tuple[str, int]] = field(default_factory=list)

    def add(self, place: NamedRows, rows: Array, describe: Callable[[int], str]) -> None:
        """`rows` is a mask. `describe` gives a clause on one row."""
        if count := int(np.count_nonzero(rows)):
            if not self.rows:
                row = int(rows.argmax())
                self.shard, self.example = place.shard, f"{place.where(row)} {describe(row)}"
            self.rows += count
            if place.shard:
                numbers = place.first_row + np.flatnonzero(rows)[: MOST_PLACES - len(self.places)]
                self.places += [(place.shard, number) for number in numbers.tolist()]

    @property
    def details(self) -> dict[str, Any]:
        return dict(vars(self))


class Fault(NamedTuple):
    code: str
    field: str
    seen: str
    """The end of a sentence that starts like "In 3 of 8 rows,"."""
    fix: str = ""
    """What helps, besides making the set again."""


@dataclass
class Sightings:
    """What the checks saw in some rows. Those of several workers add up."""

    faults: dict[Fault, Affected] = field(default_factory=dict)
    amounts: Counter[str] = field(default_factory=Counter)
    """What a check can judge only over all rows, such as the share of unknown tokens."""
    peaks: Counter[str] = field(default_factory=Counter)

    def update(self, later: Sightings) -> None:
        self.amounts.update(later.amounts)
        self.peaks |= later.peaks
        for fault, affected in later.faults.items():
            known = self.faults.setdefault(fault, Affected(0, affected.shard, affected.example))
            known.rows += affected.rows
            known.places += affected.places[: MOST_PLACES - len(known.places)]

    def findings(self, fields: Container[str], all_rows: int) -> Iterator[Finding]:
        """A finding for each fault of these fields."""
        for fault, affected in self.faults.items():
            if fault.field in fields:
                message = f"In {share(affected.rows, all_rows)}, {fault.seen}"
                yield finding(fault.code, message, fault.fix, field=fault.field, **affected.details)

    def to_json(self) -> dict[str, Any]:
        faults = [(fault, affected.details) for fault, affected in self.faults.items()]
        return {"faults": faults, "amounts": self.amounts, "peaks": self.peaks}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Sightings:
        faults = {Fault(*fault): Affected(**details) for fault, details in entry["faults"]}
        return cls(faults, Counter(entry["amounts"]), Counter(entry["peaks"]))


@dataclass(eq=False)
class CheckedRows:
    """Some consecutive rows, of an input or of a shard, and what the checks note on them."""

    count: int
    flat: Callable[[str], Ragged]
    """This gives the values of a field."""
    where: Callable[[int], str]
    shard: str | None = None
    first_row: int = 0
    """The number of the first of them in their shard, if they have one."""
    seen: Sightings = field(default_factory=Sightings)
    marked: list[tuple[Fault, Array]] = field(default_factory=list)
    """Each fault that was noted, with a mask of its rows."""

    def image_sizes(self, name: str | None) -> Array:
        """The width and height of each row's image. Where they cannot be told, they are infinite."""
        sizes = np.full((self.count, 2), np.inf)
        for row, data in enumerate(self.flat(name).to_bytes() if name else ()):
            with suppress(BadImageError):
                header = read_header(data)
                sizes[row] = header.width, header.height
        return sizes

    def note(self, fault: Fault, rows: Array, describe: Callable[[int], str]) -> None:
        if rows.any():
            self.seen.faults.setdefault(fault, Affected()).add(self, rows, describe)
            self.marked.append((fault, rows))

    def note_row(self, fault: Fault, row: int, example: str) -> None:
        self.note(fault, np.arange(self.count) == row, lambda _row: example)

    def note_values(self, fault: Fault, is_bad: Ragged, describe: Callable[[int], str]) -> None:
        """`describe` is given the place of the first bad value among the values of all rows."""
        if is_bad.values.any():
            first = int(is_bad.values.argmax())
            self.note(fault, is_bad.row_sums() > 0, lambda _row: describe(first))


class RowCheck(Protocol):
    """A check keeps no state, so any process can look at any rows."""

    def look_at(self, rows: CheckedRows) -> None: ...

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]: ...
