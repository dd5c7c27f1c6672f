"""Records as sequences of tokens, before they are cut into rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from mrtool.model.chunks import Chunk
from mrtool.model.ragged import Array, Ragged, offsets_of

T = TypeVar("T")


class RecordError(Exception):
    """One record cannot be used. The message is a clause with no full stop."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """One sequence for each record of a batch. That of a faulty record is a placeholder."""

    ids: Ragged
    faults: Mapping[int, str]
    """Why each record that cannot be used cannot."""
    per_token: Mapping[str, Ragged] = field(default_factory=dict)
    """Labels or segment ids, under their role."""
    per_record: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    counts: Mapping[str, Array] = field(default_factory=dict)
    """An amount for each record, for the summary."""


class Sequencer(Protocol):
    """A picklable way from records to tokens."""

    @property
    def columns(self) -> Sequence[str]:
        """All that it may read."""

    def sequences(self, records: Chunk) -> Sequences: ...


def each(values: Sequence[Any], convert: Callable[[Any], T], instead: T, faults: dict[int, str]) -> list[T]:
    """Convert every value. One that raises `RecordError` is added to `faults`, and gives `instead`."""
    converted = []
    for place, value in enumerate(values):
        try:
            converted.append(instead if place in faults else convert(value))
        except RecordError as error:
            faults[place] = str(error)
            converted.append(instead)
    return converted


def framed(rows: Ragged, before: Sequence[int], after: Sequence[int], chosen: Array | None = None) -> Ragged:
    """Each row, or each `chosen` one, between `before` and `after`."""
    if not before and not after:
        return rows
    chosen = np.ones(len(rows), bool) if chosen is None else chosen
    offsets = offsets_of(rows.lengths + chosen * (len(before) + len(after)))
    values, is_own = np.empty(offsets[-1], np.int32), np.ones(offsets[-1], bool)
    for starts, ids in ((offsets[:-1][chosen], before), (offsets[1:][chosen] - len(after), after)):
        for step, id_ in enumerate(ids):
            values[starts + step] = id_
            is_own[starts + step] = False
    values[is_own] = rows.values
    return Ragged(values, offsets)
