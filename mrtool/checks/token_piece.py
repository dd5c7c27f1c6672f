"""The tokens of many rows laid end to end, so that one array operation judges them all."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from mrtool.checks.faults import CheckedRows
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS, LOSS_MASK


class TokenPiece:
    """Unless a docstring says otherwise, an array has a value for each token."""

    def __init__(self, rows: CheckedRows, columns: Mapping[str, Ragged]) -> None:
        self.rows, self.columns = rows, columns
        self.offsets, self.lengths = columns[IDS].offsets, columns[IDS].lengths

    def __getitem__(self, role: str) -> Array:
        return self.columns[role].values

    def count(self, mask: Array) -> Array:
        """How many tokens of each row the mask chooses."""
        return Ragged(mask, self.offsets).row_sums()

    def has_any(self, mask: Array) -> Array:
        """Which rows have a token that the mask chooses. This is much quicker than counting them."""
        found, is_filled = np.zeros(len(self.lengths), bool), self.lengths > 0
        found[is_filled] = np.logical_or.reduceat(mask, self.offsets[:-1][is_filled])
        return found

    def spread(self, by_row: Array) -> Array:
        """The value of each row, for each of its tokens."""
        return np.repeat(by_row, self.lengths)

    @cached_property
    def places(self) -> Array:
        """The number of each token within its row."""
        places: Array = np.arange(self.offsets[-1]) - self.spread(self.offsets[:-1])
        return places

    @cached_property
    def is_first(self) -> Array:
        is_first = np.zeros(self.offsets[-1], bool)
        is_first[self.offsets[:-1][self.lengths > 0]] = True
        return is_first

    @cached_property
    def is_learned(self) -> Array:
        is_learned = np.ones(self.offsets[-1], bool)
        for role, masked in ((LABELS, IGNORED), (LOSS_MASK, 0)):
            if role in self.columns:
                is_learned &= self[role] != masked
        return is_learned

    def ahead(self, values: Array, steps: int, past_the_end: int) -> Array:
        """The value that stands this many places ahead in the same row."""
        moved = np.roll(values, -steps) if steps else values
        for step in range(1, steps + 1):
            moved[self.offsets[1:][self.lengths >= step] - step] = past_the_end
        return moved

    def labels_match(self, shift: int) -> Array:
        """Which learned labels are the token that stands this many places ahead."""
        matches: Array = self.is_learned & (self[LABELS] == self.ahead(self[IDS], shift, IGNORED))
        return matches

    def last_place(self, mask: Array) -> Array:
        """For each row, the place of the last token that the mask chooses, or a negative number."""
        chosen = np.append(-1, np.flatnonzero(mask))
        places: Array = chosen[np.searchsorted(chosen, self.offsets[1:]) - 1] - self.offsets[:-1]
        return places

    def differs_from_last(self, mask: Array) -> Array:
        """Which of the chosen tokens have another id than the last chosen one of their row."""
        chosen = np.flatnonzero(mask)
        ids, bounds = self[IDS][chosen], np.searchsorted(chosen, self.offsets)
        differs = np.zeros(len(mask), bool)
        if len(chosen):
            differs[chosen] = ids != np.repeat(ids[bounds[1:] - 1], np.diff(bounds))
        return differs

    @cached_property
    def has_sound_ends(self) -> Array:
        """For each row, whether its ends rise from above 0 to its length, and stay there."""
        ends = self.columns[ENDS]
        filled = ends.lengths > 0
        width, before = np.repeat(self.lengths, ends.lengths), np.roll(ends.values, 1)
        before[ends.starts[filled]] = 0
        is_wrong = (ends.values > width) | ((ends.values <= before) & (ends.values != width))
        last = ends.offsets[1:][filled] - 1
        is_wrong[last] |= ends.values[last] != width[last]
        is_sound: Array = filled & (Ragged(is_wrong, ends.offsets).row_sums() == 0)
        return is_sound

    @cached_property
    def is_start(self) -> Array:
        """Which tokens follow the end of a record in their row."""
        ends = self.columns[ENDS]
        is_inside = (ends.values > 0) & (ends.values < np.repeat(self.lengths, ends.lengths))
        is_start = np.zeros(self.offsets[-1], bool)
        is_start[(ends.values + np.repeat(self.offsets[:-1], ends.lengths))[is_inside]] = True
        return is_start
