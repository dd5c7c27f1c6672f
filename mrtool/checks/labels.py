"""Whether the label of each row is one of the set's classes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mrtool.checks.faults import CheckedRows, Fault, Sightings
from mrtool.checks.findings import Finding
from mrtool.model.ragged import Ragged


@dataclass(frozen=True)
class LabelCheck:
    field: str
    classes: int
    """The number is 0 if the header names none."""

    def look_at(self, rows: CheckedRows) -> None:
        name, labels = self.field, rows.flat(self.field)
        seen = f"{name} is negative, which usually means that a row has no label."
        faults = {
            Fault("doubtful-labels", name, seen, "Do not train or score on those rows."): labels.values < 0
        }
        if self.classes:
            seen = f"{name} is past the {self.classes:,} classes that the header names."
            faults[Fault("class-out-of-range", name, seen)] = labels.values >= self.classes
        for fault, is_bad in faults.items():
            rows.note_values(fault, Ragged(is_bad, labels.offsets), lambda at: f"has {labels.values[at]}")

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]:
        return seen.findings([self.field], all_rows)
