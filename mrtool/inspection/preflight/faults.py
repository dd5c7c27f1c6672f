"""What the checks of a contract share: counting the rows that have each fault."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.fields import Affected
from mrtool.inspection.findings import Finding, finding, share
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.ragged import Array, Ragged


@dataclass(frozen=True)
class Fault:
    code: str
    field: str
    seen: str
    """The end of a sentence that starts like "In 3 of 8 rows,"."""
    fix: str


class RowCheck:
    """A meter that finds faults in rows."""

    def __init__(self) -> None:
        self._affected: dict[Fault, Affected] = defaultdict(Affected)

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        raise NotImplementedError

    def findings(self, all_rows: int) -> Iterator[Finding]:
        for fault, affected in self._affected.items():
            if affected.rows:
                message = f"In {share(affected.rows, all_rows)}, {fault.seen}"
                yield finding(fault.code, message, fault.fix, field=fault.field, **affected.details)

    def note_rows(self, fault: Fault, piece: Piece, rows: Array, describe: Callable[[int], str]) -> None:
        self._affected[fault].add(piece, rows, describe)

    def note_row(self, fault: Fault, piece: Piece, row: int, example: str) -> None:
        self.note_rows(fault, piece, np.arange(len(piece)) == row, lambda _row: example)

    def note_values(self, fault: Fault, piece: Piece, is_bad: Ragged, describe: Callable[[int], str]) -> None:
        """`describe` is given the place of the first bad value among all values of the piece."""
        if is_bad.values.any():
            first = int(is_bad.values.argmax())
            self.note_rows(fault, piece, is_bad.row_sums() > 0, lambda _row: describe(first))
