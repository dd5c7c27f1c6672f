"""Evidence that each word of a field with a -1 in its shape holds several narrower values.

The bytes of a sound word differ in kind: its low ones vary and its high ones hardly do, or, as in a hash, all
are uniform. Narrow values make the bytes repeat their statistics with the period of their own width.
"""

from __future__ import annotations

import math

import numpy as np

from mrtool._util.display import counted
from mrtool.inspection.dtypes.stored import Sample, Stored, is_filled
from mrtool.inspection.dtypes.verdicts import LIKELY, POSSIBLE, Reading, Verdict
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field

_WORDS_SAMPLED = 4096
_CLEARLY_NARROW = 32
_FEWEST_WORDS, _ENOUGH_WORDS, _DECISIVE_WORDS = 8, 48, 2048
# Small bytes and 255 each have a bin, since high bytes take few values. The rest share one in sixteens.
_BIN_STARTS = np.array([*range(16), *range(16, 256, 16), 255])
_UNIFORM = np.diff([*_BIN_STARTS, 256]) / 256
_BITS_OF_BYTE = np.arange(256)[:, None] >> np.arange(8) & 1


def wide_rows(stored: Stored) -> Array:
    """The rows with a word that needs its upper half."""
    words, half = _bit_patterns(stored), 4 * stored.field.dtype.itemsize
    low, high = -(1 << half - 1), 1 << half
    if stored.field.is_integer and low <= stored.extremes[0] and stored.extremes[1] < high:
        return np.zeros(len(stored), bool)
    wide: Array = Ragged((words.values < low) | (words.values >= high), words.offsets).row_sums() > 0
    return wide


def _bit_patterns(stored: Stored) -> Ragged:
    return stored.words.view(f"<i{stored.words.values.itemsize}")


class ByteCounts:
    """How often each byte occurs at even and at odd places, which tells whether narrow integers were signed."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 256), np.int64)

    def add(self, values: Array) -> None:
        memory = np.ascontiguousarray(values).view(np.uint8)
        for place in (0, 1):
            self._counts[place] += np.bincount(memory[place::2], minlength=256)

    def dtype_for(self, field: Field, width: int) -> tuple[str, str | None]:
        """The likeliest dtype of this width, and a clause if another is about as likely."""
        if width > 1 and not field.is_integer:
            return f"float{8 * width}", None
        if width == 4:
            return "int32", None
        if width == 2:
            # Signed data that has negative values has small ones.
            may_be_signed = self._counts[1, 255] > 0
        else:
            # Signed bytes cluster around zero, which leaves the middle of the unsigned range empty.
            counts = self._counts.sum(axis=0)
            may_be_signed = counts[128:].any() and counts[96:160].sum() < 0.05 * counts[1:].sum()
        signed = f"int{8 * width}"
        return f"u{signed}", f"they could be {signed} as well as u{signed}" if may_be_signed else None


class _Lanes:
    """How often each value occurs in each byte of the words that have something in both halves."""

    def __init__(self, itemsize: int) -> None:
        self._counts = np.zeros((itemsize, 256), np.int64)
        self._changes = np.zeros(2, np.int64)
        """How often each half differs from that of the word before."""
        self.words = self._filled_words = self._small_words = 0

    def add(self, words: Array) -> None:
        words = np.ascontiguousarray(words[is_filled(words)][:_WORDS_SAMPLED])
        halves = words.view(f"<i{words.itemsize // 2}").reshape(-1, 2)
        self._small_words += int((~is_filled(halves[:, 1])).sum())
        halves = halves[is_filled(halves).all(axis=1)]
        for lane, values in enumerate(halves.view(np.uint8).reshape(-1, words.itemsize).T):
            self._counts[lane] += np.bincount(values, minlength=256)
        self._changes += (halves[1:] != halves[:-1]).sum(axis=0)
        self.words += len(halves)
        self._filled_words += len(words)

    def period(self) -> int | None:
        """The width of the narrowest values that explain the bytes."""
        # A few large words among small ones are markers; a half that seldom changes is part of a key.
        is_marker = 3 * self.words < self._filled_words
        if self.words < _FEWEST_WORDS or is_marker:
            return None
        # Padding sets the bytes of a mask apart, but no other data is all zeros and ones in every byte.
        if not self._counts[:, 2:].any() and self._counts[:, 1].all():
            return 1
        if self._changes.max() > 2 * self._changes.min() + 4:
            return None
        fine = self._counts / self.words
        coarse = np.add.reduceat(fine, _BIN_STARTS, axis=1)
        skew, noise = _distances(coarse, _UNIFORM).max(), 4 / math.sqrt(self.words)
        if skew < min(0.1 + noise, 0.9):
            return None
        for width in (1, 2, 4)[: len(fine).bit_length() - 1]:
            others = np.roll(fine, width, axis=0)
            fine_noise = 1.2 * np.sqrt(((fine + others) > 0).sum(axis=1) / self.words)
            coarse_distance = _distances(coarse, np.roll(coarse, width, axis=0)).max()
            is_alike = coarse_distance <= min(0.6 * skew, 0.08 + noise)
            if is_alike and (_distances(fine, others) <= 0.08 + fine_noise).all():
                return width
        return None

    def is_distinct(self, width: int) -> bool:
        """Whether values of half this width are clearly a worse explanation."""
        coarse = np.add.reduceat(self._counts, _BIN_STARTS, axis=1) / self.words
        own, half = (_distances(coarse, np.roll(coarse, n, axis=0)).max() for n in (width, width // 2))
        return width == 1 or bool(half > 2 * own + 0.1)

    @property
    def small_share(self) -> float:
        """The share of the non-zero words whose upper half is empty."""
        return (self._small_words + 1) / (self._filled_words + 2)

    @property
    def may_be_flags(self) -> bool:
        """Whether all eight bits of a byte are set about as often, as in a set of flags."""
        shares = self._counts.sum(axis=0) @ _BITS_OF_BYTE
        return bool(shares.max() < 3 * shares.min() + 24)


def _distances(shares: Array, others: Array) -> Array:
    distances: Array = np.abs(shares - others).sum(axis=1) / 2
    return distances


class NarrowValues:
    """This sorts rows into wide ones, which may hold narrow values, and those whose small words rule that out."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._lanes = _Lanes(field.dtype.itemsize)
        self._bytes = ByteCounts()
        self._wide_rows = self._misshapen_rows = 0
        self._narrow_rows = np.zeros(_CLEARLY_NARROW + 1, np.int64)
        """The rows with small words, counted by how many of their words are not zero."""
        self._is_ruled_out = self._is_uneven = False
        self._sample: Sample | None = None

    def add(self, stored: Stored) -> None:
        if self._is_ruled_out or stored.overflows:
            self._narrow_rows[-1] += len(stored)
            return
        wide, words = wide_rows(stored), _bit_patterns(stored)
        self._misshapen_rows += int(stored.is_misshapen.sum())
        self._count_narrow(words, ~wide & (stored.nbytes > 0))
        if not wide.any():
            return
        self._wide_rows += int(wide.sum())
        self._sample = self._sample or stored.sample(int(wide.argmax()))
        values = words.take(np.flatnonzero(wide)).values
        self._bytes.add(values)
        spread_out = values[: len(values) // 64 * 64].reshape(-1, 64)[:: len(values) // _WORDS_SAMPLED + 1]
        sampled = values if len(values) <= _WORDS_SAMPLED else spread_out.reshape(-1)
        own = _Lanes(words.values.itemsize)
        for lanes in (own, self._lanes):
            lanes.add(sampled)
        self._is_uneven |= own.words >= _DECISIVE_WORDS and own.period() is None
        self._is_ruled_out = self._lanes.words >= _DECISIVE_WORDS and self._lanes.period() is None

    def verdict(self) -> Verdict | None:
        width = self._lanes.period()
        if width is None or self._sample is None or (width == 1 and not self._field.is_integer):
            return None
        dtype, question = self._bytes.dtype_for(self._field, width)
        evidence = f"the bytes of its words repeat their pattern every {counted(width, 'byte')}"
        # Floats fill their words whether they are sound or not, so nothing tells such rows apart.
        is_clear = self._field.is_integer and not (width == 1 and self._lanes.may_be_flags)
        is_clear = (is_clear or self._misshapen_rows > 0) and self._lanes.words >= _ENOUGH_WORDS
        is_likely = is_clear and self._lanes.is_distinct(width) and not self._is_uneven
        confidence = LIKELY if is_likely else POSSIBLE
        narrow, sound = int(self._narrow_rows.sum()), self.sound_rows
        if not sound or not self._field.is_integer:
            rows = self._wide_rows + narrow
            return Verdict(self._field, Reading(dtype), confidence, rows, evidence, self._sample, question)
        if narrow > sound:
            question = f"{counted(narrow - sound, 'row')} could be either"
        reading = Reading(dtype, test=wide_rows)
        return Verdict(self._field, reading, confidence, self._wide_rows, evidence, self._sample, question)

    @property
    def sound_rows(self) -> int:
        """How many rows have more small words than narrow values would leave by chance."""
        rows, chance = self._wide_rows + int(self._narrow_rows.sum()), self._lanes.small_share
        fewest = max(2, math.ceil(math.log(1000 * rows + 1) / -math.log(chance))) if self._wide_rows else 2
        return int(self._narrow_rows[min(fewest, _CLEARLY_NARROW) :].sum())

    def _count_narrow(self, words: Ragged, narrow: Array) -> None:
        rows = np.flatnonzero(narrow)
        starts, lengths = words.starts[rows], words.lengths[rows]
        # The start of a row mostly settles it.
        counts = _filled_counts(Ragged.gather(words.values, starts, np.minimum(lengths, 2 * _CLEARLY_NARROW)))
        unsettled = (counts < _CLEARLY_NARROW) & (lengths > 2 * _CLEARLY_NARROW)
        counts[unsettled] = _filled_counts(words.take(rows[unsettled]))
        self._narrow_rows += np.bincount(np.minimum(counts, _CLEARLY_NARROW), minlength=_CLEARLY_NARROW + 1)


def _filled_counts(words: Ragged) -> Array:
    return Ragged(is_filled(words.values), words.offsets).row_sums()
