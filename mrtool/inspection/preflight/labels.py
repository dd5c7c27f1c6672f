"""Whether the label of each row is one of the set's classes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.preflight.faults import Fault, RowCheck
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.ragged import Ragged


class LabelCheck(RowCheck):
    def __init__(self, field: str, classes: int, fix: str) -> None:
        """`classes` is 0 if the header names none."""
        super().__init__()
        self._field, self._classes, self._fix = field, classes, fix

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        name = self._field
        labels = arrays[name].words if name in arrays else Ragged.from_matrix(np.array(piece.columns[name]))
        seen = f"{name} is negative, which usually means that a row has no label."
        faults = {
            Fault("doubtful-labels", name, seen, "Do not train or score on those rows."): labels.values < 0
        }
        if self._classes:
            seen = f"{name} is past the {self._classes:,} classes that the header names."
            faults[Fault("class-out-of-range", name, seen, self._fix)] = labels.values >= self._classes
        for fault, is_bad in faults.items():
            self.note_values(
                fault, piece, Ragged(is_bad, labels.offsets), lambda at: f"has {labels.values[at]}"
            )
