"""Evidence that a 32-bit field with a -1 in its shape holds 64-bit values, each as a pair of words."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mrtool._util.display import counted
from mrtool.inspection.dtypes.stored import Sample, Stored, is_filled
from mrtool.inspection.dtypes.verdicts import LIKELY, POSSIBLE, Reading, Verdict
from mrtool.inspection.spread import Spread
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field

_ENOUGH_BITS = 12
"""Of evidence, when no row speaks against it. A repeated row counts once."""
_CONVINCING_BITS, _SUSPICIOUS_BITS = 20, 8
"""Of surprise at some rows among sound ones."""
_LEAST_CHANCE = 1 / 64
"""No pair counts as rarer than this in sound rows, since they may differ among themselves."""
_PLAIN_BY_CHANCE = 1 / 6
"""How often a float64 looks like two plain float32."""
_CLEARLY_SOUND, _TOP_SCORE = -12, 63
_WORDS_SAMPLED, _MOST_PAIRS_SAMPLED = 8192, 1 << 18
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class _Pairs:
    """What each pair of words says about being one 64-bit value."""

    fits: Array
    filled: Array
    marked: Array
    """Whether it shows the pattern of the damage."""
    score: Array
    """1 for a marked pair that padding does not explain, -1 for one that damaged rows seldom hold."""
    bits: Array
    """The bits of evidence that each pair gives if all rows fit."""


def _integer_pairs(pairs: Ragged) -> _Pairs:
    values = pairs.values
    fits = values == values.astype(np.int32)
    filled = is_filled(values)
    return _sparse_pairs(pairs, fits, filled, fits & filled, is_rich=(values > 1) | (values < 0))


def _float_pairs(pairs: Ragged) -> _Pairs:
    """The low word of a float64 is zero or noise, and the high word reads as a float32 near 2."""
    size, low = np.abs(pairs.values.view(np.float64)), pairs.values.astype(np.uint32)
    exponent = (low >> 23 & 255).astype(np.int16) - 127
    with np.errstate(invalid="ignore"):
        fits = (size == 0) | ((size > 1e-100) & (size <= _FLOAT32_MAX)) | (~np.isfinite(size) & (low == 0))
        is_usual = (size > 1e-12) & (size < 1e12)
    round_values = _sparse_pairs(pairs, fits, size != 0, is_usual & (low == 0), is_rich=is_usual)
    is_huge, is_tiny = is_usual & (exponent > 45), is_usual & (exponent < -40) & (low != 0)
    is_plain = (np.abs(exponent) <= 20) & (low != np.roll(low, 1))
    is_plain[pairs.starts] = np.abs(exponent[pairs.starts]) <= 20
    # A float64 that was once a float32 has just three bits in its low word, which may spell 2.0.
    is_plain &= low & 0x1FFFFFFF != 0
    score = round_values.score + (is_huge | is_tiny).view(np.int8) - is_plain.view(np.int8)
    marked, bits = round_values.marked | is_huge | is_tiny, round_values.bits + 4 * is_huge.view(np.int8)
    return _Pairs(fits, round_values.filled, marked, score, bits)


def _sparse_pairs(pairs: Ragged, fits: Array, filled: Array, half_empty: Array, is_rich: Array) -> _Pairs:
    """Padding also leaves a pair half empty, so one counts only after another, or as a whole row."""
    later = half_empty.copy()
    later[pairs.starts] = False
    chained = later & np.roll(half_empty, 1)
    bits = later.view(np.int8) + 3 * (chained & is_rich).view(np.int8)
    lone = pairs.starts[pairs.lengths == 1]
    chained[lone] = half_empty[lone]
    return _Pairs(fits, filled, half_empty, chained.view(np.int8), bits)


def _judge(field: Field, pairs: Ragged) -> _Pairs:
    return _integer_pairs(pairs) if field.is_integer else _float_pairs(pairs)


def _candidates(stored: Stored) -> Array:
    """The rows of whole pairs. A glance at two pairs rules out most sound rows of integers."""
    if stored.overflows:
        return np.zeros(len(stored), bool)
    rows: Array = (stored.nbytes > 0) & (stored.nbytes % (8 * stored.field.size) == 0)
    if stored.field.is_integer and rows.any():
        words, starts = stored.words.values, stored.words.starts[rows]
        places = (starts, starts + stored.nbytes[rows] // 16 * 2)
        rows[rows] = np.all([words[at + 1] == words[at] >> 31 for at in places], axis=0)
    return rows


class _RowCounts:
    """Which rows could hold 64-bit values, and the score of each."""

    def __init__(self, stored: Stored) -> None:
        self.candidates = _candidates(stored)
        self.values = stored.read_as("int64", self.candidates)
        self.pairs = _judge(stored.field, self.values)
        self.fit, self.scores = self.candidates.copy(), np.zeros(len(stored), np.int64)
        self.fit[self.candidates] = Ragged(~self.pairs.fits, self.values.offsets).row_sums() == 0
        self.scores[self.candidates] = Ragged(self.pairs.score, self.values.offsets).row_sums()


def fitting_rows(stored: Stored) -> Array:
    """The rows whose every pair is a 64-bit value that the field could hold."""
    return _RowCounts(stored).fit


def leaning_rows(stored: Stored) -> Array:
    """The rows that fit, and do not look more like sound ones."""
    rows = _RowCounts(stored)
    leaning: Array = rows.fit & (rows.scores >= 0)
    return leaning


class WideValues:
    """This sorts rows into those that can be read as pairs and the others, which show what chance produces."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self.dtype = "int64" if field.is_integer else "float64"
        self._fitting: Counter[tuple[int, int]] = Counter()
        """How many fitting rows there are of each size and score."""
        self.sound_rows = 0
        self.sound_even_rows = 0
        self._witnesses: dict[tuple[int, int], int] = {}
        """The bits of each distinct place and value, until there are enough."""
        self._sound_pairs = self._sound_marks = self._pairs_sampled = 0
        self._sample: Sample | None = None
        self._sample_score = _CLEARLY_SOUND

    def add(self, stored: Stored) -> None:
        rows = _RowCounts(stored)
        fit = rows.fit & (rows.scores > _CLEARLY_SOUND)
        sound = ~fit & (stored.nbytes > 0)
        self.sound_rows += int(sound.sum())
        self.sound_even_rows += int((sound & (stored.nbytes % 8 == 0)).sum())
        if sound.any() and self._pairs_sampled < _MOST_PAIRS_SAMPLED and not stored.overflows:
            self._sample_sound(stored, sound)
        if not fit.any():
            return
        scores = np.minimum(rows.scores, _TOP_SCORE)
        # A size and a score are counted as one number, with the score in its last byte.
        keys, counts = np.unique((stored.nbytes << 8 | scores + 128)[fit], return_counts=True)
        self._fitting.update({(k >> 8, (k & 255) - 128): n for k, n in zip(keys.tolist(), counts.tolist())})
        best = int(np.where(fit, np.minimum(scores, 3), _CLEARLY_SOUND).argmax())
        if min(scores[best], 3) > self._sample_score:
            self._sample, self._sample_score = stored.sample(best), min(scores[best], 3)
        if self._bits < _ENOUGH_BITS:
            self._note_witnesses(rows, fit)

    def verdict(self, sizes: Spread) -> Verdict | None:
        """`sizes` has the bytes of all rows."""
        fitting = self._rows()
        if not fitting:
            return None
        if self.sound_rows or self._has_plain_rows():
            return self._by_size(sizes) or self._among_sound_rows(sizes)
        # Sound pairs, such as points on an axis, can fit as well; but then not in every row count.
        may_be_pairs = (self._field.shape or ())[-1] == 2 and len(sizes.counts) < 8
        if self._bits >= _ENOUGH_BITS and not may_be_pairs:
            return self._verdict(Reading(self.dtype), LIKELY, fitting, f"each {self._pattern}")
        total = sum(score * rows for (_, score), rows in self._fitting.items())
        if total > 0 or (total == 0 and self._bits):
            evidence = f"each {self._pattern}, but sound data this plain could do so too"
            return self._verdict(Reading(self.dtype), POSSIBLE, fitting, evidence)
        return None

    def _has_plain_rows(self) -> bool:
        """Whether more fitting rows look like plain floats than damage would leave by chance."""
        fitting = self._rows()
        return any(
            self._rows(below=1 - depth) > 3 * fitting * _PLAIN_BY_CHANCE**depth + (depth == 1)
            for depth in range(1, -_CLEARLY_SOUND)
        )

    def _by_size(self, sizes: Spread) -> Verdict | None:
        """The verdict for a field whose rows had one length before some were doubled."""
        long = sizes.most
        rows = sizes.counts[long]
        if set(sizes.counts) - {0} != {long, long / 2} or self._rows(nbytes=long) < rows:
            return None
        is_common = rows >= 16 and self._bits >= _ENOUGH_BITS and self._rows(below=0, nbytes=long) < rows / 3
        if is_common or self._surprise(long) >= _CONVINCING_BITS:
            evidence = f"each is twice as long as the others, and {self._pattern}"
            return self._verdict(Reading(self.dtype, nbytes=long), LIKELY, rows, evidence)
        return None

    def _among_sound_rows(self, sizes: Spread) -> Verdict | None:
        reading, leaning = Reading(self.dtype, test=leaning_rows), self._rows(least=0)
        total, surprise = self.sound_rows + self._rows(), self._surprise()
        evidence = f"each {self._pattern}, unlike the others"
        if surprise >= _CONVINCING_BITS:
            undecided = self._undecided_rows(sizes)
            question = f"{counted(undecided, 'row')} could be either" if undecided else None
            verdict = self._verdict(reading, LIKELY, leaning, evidence, question)
            # Such as the first row of a table of sines and cosines. Doubling would have made it longer.
            return verdict.doubted("all rows have one length") if sizes.least == sizes.most else verdict
        # The few rows that do not fit may hold values too large for the field.
        if self._rows(least=2) > total / 2 and self.sound_even_rows == self.sound_rows:
            return self._verdict(Reading(self.dtype), POSSIBLE, total, f"nearly every row {self._pattern}")
        if self._rows(least=2) > total / 2 or surprise >= _SUSPICIOUS_BITS:
            return self._verdict(reading, POSSIBLE, leaning, f"{evidence}, which may be chance")
        return None

    def _surprise(self, nbytes: int | None = None) -> float:
        """How unlikely it is, in bits, that so many sound rows would score so high."""
        total, chance = self.sound_rows + self._rows(), max(self._chance, _LEAST_CHANCE)
        if chance > 1 / 2:
            return 0.0
        bits = [0.0]
        for score in range(2, _TOP_SCORE + 1):
            found, expected = self._rows(least=score, nbytes=nbytes), total * chance**score
            if not found:
                break
            # A bound on the tail of a Poisson count. The margin allows for rows that differ among themselves.
            if found >= 20 * expected:
                bits.append(found * math.log2(found / math.e / expected))
        return max(bits)

    def _undecided_rows(self, sizes: Spread) -> int:
        """The fitting rows whose score the other kind of row may well reach too."""
        leaning: Counter[int] = Counter()
        for (nbytes, score), rows in self._fitting.items():
            leaning[nbytes] += rows if score >= 0 else 0
        undecided = 0
        for (nbytes, score), rows in self._fitting.items():
            if score > 0:
                others = sizes.counts.get(nbytes, sizes.count) * self._chance**score
            else:
                others = max(leaning[nbytes], 1) * _PLAIN_BY_CHANCE**-score
            undecided += rows if others > 0.01 else 0
        return undecided

    def _verdict(
        self, reading: Reading, confidence: str, rows: int, evidence: str, question: str | None = None
    ) -> Verdict:
        assert self._sample
        return Verdict(self._field, reading, confidence, rows, evidence, self._sample, question)

    def _rows(self, least: float = -math.inf, below: float = math.inf, nbytes: int | None = None) -> int:
        """How many fitting rows have a score in this range, and this size."""
        counts = self._fitting.items()
        return sum(n for (size, score), n in counts if least <= score < below and nbytes in (None, size))

    @property
    def _pattern(self) -> str:
        if self._field.is_integer:
            return "has a 0 after each value, or a -1 after a negative one"
        return "alternates noise or zeros with numbers near 2"

    @property
    def _bits(self) -> int:
        return sum(self._witnesses.values())

    @property
    def _chance(self) -> float:
        """That a pair of a sound row scores."""
        return (self._sound_marks + 1) / (self._sound_pairs + 2)

    def _sample_sound(self, stored: Stored, sound: Array) -> None:
        words = stored.words
        rows = np.flatnonzero(sound & (words.lengths > 1))
        lengths = np.minimum(words.lengths[rows] // 2 * 2, _WORDS_SAMPLED)
        step = int(lengths.sum()) // _WORDS_SAMPLED + 1
        pairs = Ragged.gather(words.values, words.starts[rows[::step]], lengths[::step]).view(np.int64)
        judged = _judge(self._field, pairs)
        self._sound_pairs += int(judged.filled.sum())
        self._sound_marks += int(judged.marked.sum())
        self._pairs_sampled += len(pairs.values)

    def _note_witnesses(self, rows: _RowCounts, fit: Array) -> None:
        values = rows.values
        bits = rows.pairs.bits * np.repeat(fit[rows.candidates], values.lengths)
        at = np.flatnonzero(bits)[:_WORDS_SAMPLED]
        places = at - values.starts[np.searchsorted(values.offsets, at, side="right") - 1]
        self._witnesses.update(zip(zip(places.tolist(), values.values[at].tolist()), bits[at].tolist()))
