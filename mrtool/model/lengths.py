"""How long the documents of a corpus are, for choosing the length of a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.model.chunks import Count
from mrtool.model.ragged import Array

USUAL_LENGTHS = tuple(1 << power for power in range(7, 18))
_COUNTED = "documents of the length "
_SHARES_SHOWN = 4


@dataclass(frozen=True)
class Lengths:
    """Each length is in tokens, with the special ones."""

    documents: int
    median: int
    p90: int
    p99: int
    longest: int
    fitting: Mapping[int, float]
    """The share of the documents that a row of each usual length holds whole."""

    @classmethod
    def of(cls, documents_by_length: Mapping[int, int]) -> Lengths | None:
        if not documents_by_length:
            return None
        lengths, counts = np.array(sorted(documents_by_length.items())).T
        reached, total = counts.cumsum(), int(counts.sum())
        places = np.searchsorted(100 * reached, total * np.array([50, 90, 99, 100]))
        median, p90, p99, longest = lengths[places].tolist()
        fitting = {usual: int(counts[lengths <= usual].sum()) / total for usual in USUAL_LENGTHS}
        return cls(total, median, p90, p99, longest, fitting)

    @classmethod
    def among(cls, counts: Mapping[str, int]) -> Lengths | None:
        """The lengths that `counted_lengths` has put among the counts of a conversion."""
        return cls.of(
            {int(name[len(_COUNTED) :]): n for name, n in counts.items() if name.startswith(_COUNTED)}
        )

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "fitting": {str(length): share for length, share in self.fitting.items()}}

    def __str__(self) -> str:
        enough = next((length for length in USUAL_LENGTHS if length >= self.longest), USUAL_LENGTHS[-1])
        shown = [length for length in USUAL_LENGTHS if length <= enough][-_SHARES_SHOWN:]
        # A share is rounded down, so that 100% means all.
        shares = ", ".join(f"{length:,} holds {int(1000 * self.fitting[length]) / 10:g}%" for length in shown)
        return (
            f"median {self.median:,}, 90th percentile {self.p90:,}, 99th {self.p99:,}, longest {self.longest:,} "
            f"tokens. A row of {shares}."
        )


def counted_lengths(lengths: Array) -> Iterator[Count]:
    values, counts = np.unique(lengths, return_counts=True)
    return (Count(f"{_COUNTED}{value}", count) for value, count in zip(values.tolist(), counts.tolist()))


def without_lengths(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in counts.items() if not name.startswith(_COUNTED)}
