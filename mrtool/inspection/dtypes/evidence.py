"""All the evidence on one array field, and what the fields of a set say about each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xxhash

from mrtool.inspection.dtypes.narrow_values import NarrowValues
from mrtool.inspection.dtypes.row_sizes import RowSizes
from mrtool.inspection.dtypes.stored import Sample, Stored
from mrtool.inspection.dtypes.verdicts import CERTAIN, LIKELY, POSSIBLE, Reading, Verdict
from mrtool.inspection.dtypes.wide_values import WideValues, leaning_rows
from mrtool.inspection.spread import Spread
from mrtool.model.schema import Field


class Evidence:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.sizes = Spread()
        """The bytes of memory in each row."""
        self.first: Sample | None = None
        self.is_binary = field.is_integer
        self._size_digest = xxhash.xxh3_64()
        self._sizing = RowSizes(field)
        self._doubling = WideValues(field)
        self._narrowing = NarrowValues(field)

    def add(self, stored: Stored) -> None:
        self.sizes.add(stored.nbytes)
        self._size_digest.update(stored.nbytes.tobytes())
        self.first = self.first or stored.sample(0)
        self.is_binary &= stored.extremes[0] >= 0 and stored.extremes[1] <= 1
        if not self.field.is_variable:
            self._sizing.add(stored)
            return
        if self.field.dtype.itemsize == 4:
            self._doubling.add(stored)
        self._narrowing.add(stored)

    def own_verdicts(self) -> list[Verdict]:
        if not self.field.is_variable:
            return self._sizing.verdicts()
        found = filter(None, (self._doubling.verdict(self.sizes), self._narrowing.verdict()))
        return sorted(found, key=lambda verdict: verdict.confidence == POSSIBLE)[:1]

    def is_twin_of(self, other: Evidence) -> bool:
        """Whether two fields have one type and the same length in every row, as ids and their mask do."""
        is_alike = self is not other and self.field.type == other.field.type
        return is_alike and self._size_digest.digest() == other._size_digest.digest()

    def unproven(self, dtype: str) -> Reading:
        """Read all rows as `dtype`, unless rows of odd length prove that only some can have been doubled."""
        is_mixed = self._doubling.sound_rows > self._doubling.sound_even_rows
        return Reading(dtype, test=leaning_rows if is_mixed and dtype == self._doubling.dtype else None)

    def allows(self, reading: Reading) -> bool:
        """Whether no row speaks against this reading."""
        if reading.width > self.field.dtype.itemsize:
            return not self._doubling.sound_even_rows
        return not self._narrowing.sound_rows


def weigh(fields: Sequence[Evidence], stated: Mapping[str, str], *, was_cast: bool) -> list[Verdict]:
    """The verdicts on a set. `stated` has the dtypes that a user vouches for, which overrule the evidence.

    In a set that `was_cast`, a pattern is either meant or came with the input, so it is only ever a doubt.
    """
    own = {evidence: evidence.own_verdicts() for evidence in fields}
    for evidence in fields:
        if was_cast:
            own[evidence] = [v.doubted("mrtool wrote the values as it was given them") for v in own[evidence]]
        if evidence.field.name in stated:
            own[evidence] = _as_stated(evidence, own[evidence], stated[evidence.field.name])
    verdicts = []
    for evidence, found in own.items():
        if not evidence.field.is_variable or evidence.field.name in stated:
            verdicts += found
            continue
        twins = {other: theirs for other, theirs in own.items() if evidence.is_twin_of(other)}
        if leaders := [v for theirs in twins.values() for v in theirs if v.confidence != POSSIBLE]:
            verdicts += _beside_damaged(evidence, found, leaders)
        else:
            verdicts += _beside_sound(evidence, found, [other for other in twins if not twins[other]])
    return verdicts


def _as_stated(evidence: Evidence, found: Sequence[Verdict], dtype: str) -> list[Verdict]:
    """The user names the dtype. Which rows have it still follows from the evidence, where there is any."""
    field, width = evidence.field, np.dtype(dtype).itemsize
    if dtype == field.type or not evidence.first:
        return []
    alike = [verdict for verdict in found if verdict.reading.width == width]
    if field.is_variable:
        reading, others = replace(alike[0].reading, dtype=dtype) if alike else evidence.unproven(dtype), []
    else:
        reading, others = Reading(dtype, width * field.size), [v for v in found if v not in alike]
    rows = alike[0].rows if alike else evidence.sizes.count
    return [Verdict(field, reading, CERTAIN, rows, "--stored-as says so", evidence.first), *others]


def _beside_damaged(evidence: Evidence, found: list[Verdict], leaders: Sequence[Verdict]) -> list[Verdict]:
    """A field that says little by itself, such as one of zeros, was damaged in the same rows as its twin."""
    leader = next((verdict for verdict in leaders if verdict.is_settled), leaders[0])
    if any(verdict.is_settled for verdict in found) or not evidence.first:
        return found
    if found and found[0].reading.width == leader.reading.width:
        is_sign_open = found[0].reading.dtype.startswith("u") and found[0].open_question
        if is_sign_open:
            return found
    elif not evidence.allows(leader.reading):
        return found
    return [
        replace(
            leader,
            field=evidence.field,
            reading=replace(leader.reading, leader=leader.field.name),
            confidence=LIKELY,
            evidence=f"its rows are as long as the damaged ones of {leader.field.name}",
            sample=found[0].sample if found else evidence.first,
        )
    ]


def _beside_sound(evidence: Evidence, found: list[Verdict], twins: Iterable[Evidence]) -> list[Verdict]:
    """A mask of 1, 0, 1, 0 that is as long as a clearly sound field may well be meant that way."""
    if found and evidence.is_binary:
        for twin in twins:
            if not twin.allows(found[0].reading):
                return [found[0].doubted(f"its rows are as long as the sound ones of {twin.field.name}")]
    return found
