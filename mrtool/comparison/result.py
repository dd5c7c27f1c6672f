"""What a comparison of two sets returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class SchemaDifference:
    """The type and shape of a field in each set, or None where a set lacks it."""

    field: str
    a: str | None
    b: str | None


@dataclass(frozen=True)
class ValueDifference:
    """A short text for the value of a field in each set. A long value is shown from where the two part."""

    field: str
    a: str | None
    b: str | None
    position: int | None = None
    """The first value, byte or character that differs, if the field holds several."""


@dataclass(frozen=True)
class RowDifference:
    """Two rows that differ, or one row that the other set lacks. Rows are counted from 0 over all shards."""

    row_a: int | None
    row_b: int | None
    values: tuple[ValueDifference, ...]


@dataclass(frozen=True)
class DiffResult:
    """How two sets differ. Rows are compared in the fields whose values are of one kind in both."""

    a: Path
    b: Path
    rows_a: int
    rows_b: int
    any_order: bool
    schema_differences: tuple[SchemaDifference, ...]
    compared_fields: tuple[str, ...]
    notes: tuple[str, ...]
    """These name differences that lie outside the rows, such as in the index fields."""
    differing_rows: int = 0
    """The rows that differ from the row of the same number. With `any_order` there are none."""
    differing_fields: Mapping[str, int] = field(default_factory=dict)
    """In how many of those rows each field differs."""
    only_in_a: int = 0
    """The rows past the end of the other set, or with `any_order` the rows that have no equal there."""
    only_in_b: int = 0
    reordered: bool = False
    """Whether the rows differ in nothing but their order."""
    first_differences: tuple[RowDifference, ...] = ()

    @property
    def same_values(self) -> bool:
        """Whether the compared fields hold the same rows, although the schemas may differ."""
        return bool(self.compared_fields) and not (self.differing_rows or self.only_in_a or self.only_in_b)

    @property
    def same(self) -> bool:
        return self.same_values and not self.schema_differences

    def to_json(self) -> dict[str, Any]:
        verdict = {"same": self.same, "same_values": self.same_values}
        return {**verdict, **asdict(self), "a": str(self.a), "b": str(self.b)}
