"""Rows of a fixed shape that have the wrong size. A size that another dtype explains is proof of it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from mrtool._util.display import counted
from mrtool.inspection.dtypes.narrow_values import ByteCounts
from mrtool.inspection.dtypes.stored import Sample, Stored, is_filled
from mrtool.inspection.dtypes.verdicts import CERTAIN, Reading, Verdict
from mrtool.inspection.dtypes.wide_values import fitting_rows
from mrtool.model.ragged import Array
from mrtool.model.schema import Field


@dataclass
class _Width:
    """The rows whose size gives each value one width."""

    sample: Sample
    rows: int = 0
    telling: int = 0
    """Rows or values that suit the field's kind of number at this width."""
    odd: int = 0
    """The rows or values that do not suit it."""
    counts: ByteCounts = field(default_factory=ByteCounts)


class RowSizes:
    def __init__(self, field: Field) -> None:
        self._field = field
        self._widths: dict[int, _Width] = {}
        self._stray_rows = 0
        """The rows of a size that no dtype explains."""

    def add(self, stored: Stored) -> None:
        wrong = stored.is_misshapen
        if not wrong.any():
            return
        for width in (1, 2, 4, 8):
            rows = wrong & (stored.nbytes == width * self._field.size)
            if rows.any() and not stored.overflows:
                if width not in self._widths:
                    self._widths[width] = _Width(stored.sample(int(rows.argmax())))
                self._measure(self._widths[width], width, stored, rows)
                wrong = wrong & ~rows
        self._stray_rows += int(wrong.sum())

    def verdicts(self) -> list[Verdict]:
        field, verdicts = self._field, []
        for width, found in self._widths.items():
            # Among rows of every length, some have twice or half the right one by chance.
            if found.odd > found.telling or self._stray_rows > found.rows:
                continue
            dtype, question = field.type.replace("32", "64"), None
            if width < 8:
                dtype, question = found.counts.dtype_for(field, width)
            elif found.odd:
                question = f"{counted(found.odd, 'row')} would then hold values that {field.type} cannot"
            nbytes = width * field.size
            evidence = (
                f"each takes {counted(nbytes, 'byte')}, where {field.type_and_shape} takes "
                f"{field.size * field.dtype.itemsize:,}"
            )
            reading = Reading(dtype, nbytes=nbytes)
            verdicts.append(Verdict(field, reading, CERTAIN, found.rows, evidence, found.sample, question))
        return verdicts

    def _measure(self, found: _Width, width: int, stored: Stored, rows: Array) -> None:
        found.rows += int(rows.sum())
        if width == 8:
            telling = fitting_rows(stored)[rows]
        else:
            memory = stored.read_as("uint8", rows).values
            found.counts.add(memory)
            telling = self._telling_values(memory, width)
        found.telling += int(telling.sum())
        found.odd += int((~telling).sum())

    def _telling_values(self, memory: Array, width: int) -> Array:
        if self._field.is_integer:
            # Narrow values land in either half of a word alike; those of a row that is just short, in the lower.
            halves = memory.view(f"<i{self._field.dtype.itemsize // 2}").reshape(-1, 2)
            lower, upper = is_filled(halves).sum(axis=0)
            return np.array([lower < 4 or 4 * upper >= lower])
        if width == 1:
            return np.ones(1, bool)
        # Small integers read as floats are subnormal.
        values = np.abs(memory.view(f"<f{width}"))
        with np.errstate(invalid="ignore"):
            telling: Array = values[values != 0] >= np.finfo(values.dtype).tiny
        return telling
