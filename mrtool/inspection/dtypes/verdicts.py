"""What the evidence comes to: which rows to read as which dtype, and how sure that is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mrtool.inspection.dtypes.stored import Sample, Stored
from mrtool.model.ragged import Array
from mrtool.model.schema import Field

CERTAIN, LIKELY, POSSIBLE = "certain", "likely", "possible"


@dataclass(frozen=True)
class Reading:
    """Which rows of a field hold values of another dtype. With no condition, all do."""

    dtype: str
    nbytes: int | None = None
    """If it is set, the reading applies only to rows of this size."""
    test: Callable[[Stored], Array] | None = None
    """If it is set, the reading applies only to rows that pass this test."""
    leader: str | None = None
    """The field whose rows must meet these conditions, if not this one's own."""

    @property
    def width(self) -> int:
        return np.dtype(self.dtype).itemsize

    def chosen(self, name: str, arrays: Mapping[str, Stored]) -> Array:
        own, judged = arrays[name], arrays[self.leader or name]
        rows: Array = (own.nbytes > 0) & (own.nbytes % self.width == 0)
        if own.overflows:
            return np.zeros_like(rows)
        if self.nbytes is not None:
            rows &= judged.nbytes == self.nbytes
        return rows & self.test(judged) if self.test else rows


@dataclass(frozen=True)
class Verdict:
    """Rows of a field that hold, or may hold, another dtype."""

    field: Field
    reading: Reading
    confidence: str
    rows: int
    evidence: str
    """A clause that tells what shows the other dtype."""
    sample: Sample
    open_question: str | None = None
    """A clause that tells what the data leaves open, although it is damaged."""

    @property
    def is_settled(self) -> bool:
        """Whether a repair may go ahead without asking."""
        return self.confidence != POSSIBLE and not self.open_question

    def doubted(self, objection: str) -> Verdict:
        """No more than possible, for the reason in this clause. Proof stands."""
        if self.confidence != LIKELY:
            return self
        return replace(self, confidence=POSSIBLE, evidence=f"{self.evidence}, but {objection}")

    @property
    def code(self) -> str:
        if not self.field.is_integer:
            return "float-width"
        is_wider = self.reading.width > self.field.dtype.itemsize
        return "interleaved-zeros" if is_wider else "packed-integers"

    @property
    def example(self) -> str:
        stored, meant = self.field.dtype, np.dtype(self.reading.dtype)
        unit = max(stored.itemsize, meant.itemsize)
        size = min(2 * unit if meant.itemsize > 1 else unit, len(self.sample.memory) // unit * unit)
        before, after = (
            _listed(np.frombuffer(self.sample.memory[:size], dtype)) for dtype in (stored, meant)
        )
        verb = "perhaps meant" if self.confidence == POSSIBLE else "meant"
        return f"stored {before}, {verb} {after} (the start of {self.sample.where})"


def _listed(values: Array) -> str:
    items = (f"{value:.6g}" if isinstance(value, float) else str(value) for value in values.tolist())
    return f"[{', '.join(items)}]"
