"""Telling which rows hold the same sample, whatever it is called and however it is labelled."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array, Ragged, common_length, windows
from mrtool.model.roles import IDS, is_named_like_label, token_fields
from mrtool.model.schema import Schema

_NAME = re.compile(
    r"(file|image|img)_?(name|path|id)|(sample_|row_|uu?)?id|idx|index|path|file|url|key", re.I
)
_POINTER = re.compile(r"(file|image|img)_?(name|path)|(image|img)_?id|path", re.I)
_PIXELS = ("image", "img", "pixels")

# A longer value is hashed by a call of its own, and then counts as two words.
_SHORT_BYTES = 64
_MOST_WORDS = 1 + _SHORT_BYTES // 8
# Line n of this table is a mask of n bytes.
_KEPT_BYTES = (255 * np.tri(_SHORT_BYTES + 1, _SHORT_BYTES, -1, np.uint8)).view("<u8")
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_WORDS_IN_THE_CACHE = 1 << 16


@dataclass(frozen=True)
class RowKeys:
    """The fields of a schema in three groups, each of which narrows down the one before."""

    content: tuple[str, ...]
    """The image or the tokens, or else all that neither labels nor names a row."""
    labels: tuple[str, ...]
    """All that is said about the content: a class, boxes, a caption, a mask."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, schema: Schema, metadata: Metadata) -> RowKeys:
        tokens = token_fields([f.name for f in schema.fields if f.is_array], metadata).get(IDS)
        images = [f.name for f in schema.fields if f.type == "bytes" or (f.is_array and f.name in _PIXELS)]
        names = [
            f.name for f in schema.fields if f.type != "bytes" and f.size == 1 and _NAME.fullmatch(f.name)
        ]
        # Where the set holds no file, the name of one stands for it: two pictures may have one caption.
        names = [name for name in names if images or not _POINTER.fullmatch(name)]
        plain = [name for name in schema.names if name not in names and not is_named_like_label(name)]
        # Headers list fields in their writer's order, so the choice goes by name.
        images.sort(key=lambda name: (name not in _PIXELS, is_named_like_label(name) or "mask" in name, name))
        content = images[:1] or ([tokens] if tokens else plain) or names or schema.names
        names = [name for name in names if name not in content]
        labels = [name for name in schema.names if name not in (*content, *names)]
        return cls(tuple(sorted(content)), tuple(sorted(labels)), tuple(sorted(names)))

    def hashes(self, flat: Callable[[str], Ragged], rows: int) -> list[Array]:
        """The `row_hashes` of the content, of that and the labels, and of all fields. `flat` gives a field."""
        total, place, hashes = np.zeros((rows, 2), np.uint64), 0, []
        for group in (self.content, self.labels, self.names):
            total += _weighted_sums(list(map(flat, group)), rows, place)
            hashes.append(_scrambled(total.copy()))
            place += len(group)
        return hashes


def row_hashes(columns: Sequence[Ragged], rows: int) -> Array:
    """128 bits for each row of some columns, as two integers.

    The sums are scrambled, or else the total over some rows would not change if they exchanged values.
    """
    return _scrambled(_weighted_sums(columns, rows, 0))


def _weighted_sums(columns: Sequence[Ragged], rows: int, first_place: int) -> Array:
    """Two sums of each row's scrambled words, in which each place has factors of its own."""
    words: list[Array] = []
    places: list[int] = []
    for place, column in enumerate(columns, first_place):
        own = _words(column)
        words += own
        places += range(place * _MOST_WORDS, place * _MOST_WORDS + len(own))
    counters = 2 * np.array(places, np.uint64) + np.array([[1], [2]], np.uint64)
    factors = _scrambled(counters * _GOLDEN_RATIO) | np.uint64(1)
    sums = np.zeros((rows, 2), np.uint64)
    step = max(1, _WORDS_IN_THE_CACHE // max(rows, 1))
    for start in range(0, len(words), step):
        some = _scrambled(np.array(words[start : start + step], np.uint64))
        sums += np.einsum("hw,wr->hr", factors[:, start : start + step], some).T
    return sums


def _words(column: Ragged) -> list[Array]:
    """The words that stand for each row. Zeros add nothing to a hash, so those at the end may be left out."""
    size = column.values.itemsize
    if common_length(column.lengths) == 1:
        return [np.ascontiguousarray(column.values).view(f"<u{size}")]
    data = column.view(np.uint8)
    lengths = data.lengths
    long = np.flatnonzero(lengths > _SHORT_BYTES)
    short_lengths = np.where(lengths > _SHORT_BYTES, 0, lengths)
    count = max(1 + (int(short_lengths.max(initial=1)) - 1) // 8, 2 if len(long) else 1)
    words = np.zeros((len(column), count), np.uint64)
    if len(long) < len(column):
        padded = np.concatenate([data.values, np.zeros(8 * count, np.uint8)])
        words = windows(padded, f"V{8 * count}")[data.starts].view("<u8").reshape(-1, count)
        words &= _KEPT_BYTES[:, :count].take(short_lengths, axis=0)
    if len(long):
        view, starts = data.values.data, data.starts[long]
        bounds = zip(starts.tolist(), (starts + lengths[long]).tolist())
        digests = b"".join([xxhash.xxh3_128_digest(view[start:stop]) for start, stop in bounds])
        words[long, :2] = np.frombuffer(digests, "<u8").reshape(-1, 2)
    # The second word is the number of values beyond one, which tells `a` from `a` and a zero.
    return [words[:, 0], (column.lengths - 1).view(np.uint64), *words.T[1:]]


def _scrambled(words: Array) -> Array:
    """The last step of SplitMix64, in place. It gives each word another value, but leaves zero as it is."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
