"""Shuffling and splitting spooled rows, a few MiB in memory at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from mrtool.dataset.writing.spool import SEGMENT_BYTES, Span, byte_count, cut, row_count, spool_all
from mrtool.format import integers
from mrtool.format.records import Records, read_raw_columns, read_raw_fields, split_blobs
from mrtool.model.chunks import Engine
from mrtool.model.ragged import Array
from mrtool.model.schema import Schema
from mrtool.pipeline.duplicate_rows import DuplicateFilter

_MOST_BUCKETS = 64
# What a row costs in memory besides its records, in offsets and sort keys.
_ROW_OVERHEAD = 64


@dataclass(frozen=True)
class LabelReader:
    """This reads a field that holds one integer or string a row."""

    schema: Schema
    name: str

    def read(self, span: Span) -> list[Any]:
        field = self.schema[self.name]
        if field.is_blob:
            return list(
                integers.unpack(split_blobs(span.read().blobs, self.schema)[self.name]).values.tolist()
            )
        return read_raw_fields(span.read_raws(), [field])[self.name]

    def count(self, span: Span) -> Mapping[Any, int]:
        """The rows of each value."""
        field = self.schema[self.name]
        if field.is_blob or not field.is_integer:
            return Counter(self.read(span))
        column = read_raw_columns(span.read_raws(), self.schema, [field])[self.name]
        values, counts = np.unique(column, return_counts=True)
        return dict(zip(values.tolist(), counts.tolist()))


@dataclass(frozen=True)
class Arranger:
    """Each method uses up the spans that it is given. Its result follows from them and the seed alone."""

    engine: Engine
    folder: Path
    seed: int
    with_digests: bool

    def unique(self, spans: Sequence[Span], part: int, duplicates: DuplicateFilter) -> list[Span]:
        """The rows that repeat no earlier one, in order."""
        groups, step = list(_groups(spans)), self._step("unique", part, 0)
        kept = duplicates.first_rows(groups, self.engine)
        calls = (
            partial(step.at(n).reorder, group, rows) for n, (group, rows) in enumerate(zip(groups, kept))
        )
        result = [span for done in self.engine.run(calls) for span in done]
        _remove([spans])
        return result

    def shuffled(self, spans: Sequence[Span], part: int) -> list[Span]:
        """The rows in a uniformly random order: dealt to random buckets until each fits in memory."""
        buckets = [list(spans)]
        level = 0
        while not all(map(_fits, buckets)):
            level += 1
            buckets = self._deal_again(buckets, self._step("deal", part, level))
        step = self._step("shuffle", part, 0)
        calls = (partial(step.at(number).permute, bucket) for number, bucket in enumerate(buckets))
        result = [span for done in self.engine.run(calls) for span in done]
        _remove(buckets)
        return result

    def split(
        self, spans: Sequence[Span], shares: Sequence[float], label: LabelReader | None
    ) -> list[list[Span]]:
        """Random parts of these shares, as exact as rounding allows within each label, rows kept in order."""
        groups = list(_groups(spans))
        group_counts = list(self.engine.run(partial(_count_labels, group, label) for group in groups))
        totals: Counter[Any] = Counter()
        for counts in group_counts:
            totals.update(counts)
        step = self._step("split", 0, 0)
        random = step.random()
        unfilled = _quotas(random, totals, shares)

        def calls() -> Iterator[partial[list[list[Span]]]]:
            for number, (group, counts) in enumerate(zip(groups, group_counts)):
                quotas = {key: _draw(random, unfilled[key], count) for key, count in counts.items()}
                yield partial(step.at(number).divide, group, label, quotas, len(shares))

        divided = list(self.engine.run(calls()))
        _remove([spans])
        return [[span for parts in divided for span in parts[place]] for place in range(len(shares))]

    def _deal_again(self, buckets: list[list[Span]], step: _Step) -> list[list[Span]]:
        """Each bucket becomes as many as it needs. One that fits is copied, so that all old files can go."""
        widths = [
            1 if _fits(b) else min(_MOST_BUCKETS, 1 + 4 * _weight(b) // (3 * SEGMENT_BYTES)) for b in buckets
        ]
        firsts = [0, *accumulate(widths)]
        work = [(place, group) for place, bucket in enumerate(buckets) for group in _groups(bucket)]
        calls = (partial(step.at(n).deal, group, widths[place]) for n, (place, group) in enumerate(work))
        dealt: list[list[Span]] = [[] for _ in range(firsts[-1])]
        for (place, _), pieces in zip(work, self.engine.run(calls)):
            for bucket, spans in enumerate(pieces, firsts[place]):
                dealt[bucket] += spans
        _remove(buckets)
        return [bucket for bucket in dealt if bucket]

    def _step(self, name: str, part: int, level: int) -> _Step:
        key = (self.seed, int.from_bytes(name.encode(), "big"), part, level)
        return _Step(self.folder / f"{name}-{part}-{level}", key, self.with_digests)


@dataclass(frozen=True)
class _Step:
    """A step reorders rows that fit in memory, with its own files and its own random numbers."""

    stem: Path
    key: tuple[int, ...]
    with_digests: bool

    def at(self, number: int) -> _Step:
        return replace(
            self, stem=self.stem.with_name(f"{self.stem.name}-{number}"), key=(*self.key, number + 1)
        )

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.key)

    def permute(self, spans: Sequence[Span]) -> list[Span]:
        return self.reorder(spans, self.random().permutation(row_count(spans)))

    def deal(self, spans: Sequence[Span], buckets: int) -> list[list[Span]]:
        return self._sort(spans, self.random().integers(buckets, size=row_count(spans)), buckets)

    def divide(
        self,
        spans: Sequence[Span],
        label: LabelReader | None,
        quotas: Mapping[Any, Sequence[int]],
        parts: int,
    ) -> list[list[Span]]:
        places = {key: place for place, key in enumerate(quotas)}
        strata = np.array([places[key] for key in _labels(spans, label)])
        keys = np.empty(len(strata), np.int64)
        by_stratum = np.lexsort((self.random().random(len(strata)), strata))
        keys[by_stratum] = np.repeat(np.tile(np.arange(parts), len(quotas)), np.ravel(list(quotas.values())))
        return self._sort(spans, keys, parts)

    def _sort(self, spans: Sequence[Span], keys: Array, count: int) -> list[list[Span]]:
        ordered = self.reorder(spans, np.argsort(keys, kind="stable"))
        return cut(ordered, np.bincount(keys, minlength=count).tolist())

    def reorder(self, spans: Sequence[Span], order: Array) -> list[Span]:
        records = Records.concatenate([span.read() for span in spans])
        digests = np.concatenate([span.read_digests() for span in spans]) if self.with_digests else None
        pieces = np.array_split(order, 1 + records.nbytes // (1 << 20))
        return spool_all(
            self.stem, ((records.take(p), None if digests is None else digests[p]) for p in pieces)
        )


def _weight(spans: Sequence[Span]) -> int:
    return byte_count(spans) + _ROW_OVERHEAD * row_count(spans)


def _fits(spans: Sequence[Span]) -> bool:
    return _weight(spans) <= SEGMENT_BYTES or row_count(spans) == 1


def _groups(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Runs of spans that fit in memory together."""
    group: list[Span] = []
    weight = 0
    for span in spans:
        if group and weight + _weight([span]) > SEGMENT_BYTES:
            yield group
            group, weight = [], 0
        group.append(span)
        weight += _weight([span])
    yield group


def _remove(buckets: Sequence[Sequence[Span]]) -> None:
    for segment in {span.segment for spans in buckets for span in spans}:
        segment.remove()


def _labels(spans: Sequence[Span], label: LabelReader | None) -> list[Any]:
    if label is None:
        return [0] * row_count(spans)
    return [key for span in spans for key in label.read(span)]


def _count_labels(spans: Sequence[Span], label: LabelReader | None) -> Counter[Any]:
    return Counter(_labels(spans, label))


def _quotas(
    random: np.random.Generator, totals: Mapping[Any, int], shares: Sequence[float]
) -> dict[Any, list[int]]:
    """The rows of each label for each part. Leftovers go to the parts that are furthest behind."""
    quotas, behind = {}, np.zeros(len(shares))
    # The order is random, or else a label with a single row would go to the same part for every seed.
    keys = sorted(totals)
    for key in map(keys.__getitem__, random.permutation(len(keys))):
        exact = totals[key] * np.array(shares) / sum(shares)
        quota = np.floor(exact).astype(np.int64)
        behind += exact - quota
        lucky = np.argsort(-np.where(exact > quota, behind, -np.inf), kind="stable")[
            : totals[key] - quota.sum()
        ]
        quota[lucky] += 1
        behind[lucky] -= 1
        quotas[key] = quota.tolist()
    return quotas


def _draw(random: np.random.Generator, unfilled: list[int], count: int) -> list[int]:
    """Take `count` random places out of the unfilled ones, and say how many belong to each part."""
    # NumPy's multivariate_hypergeometric would do, but refuses a billion rows.
    ends = np.cumsum(unfilled, dtype=np.int64)
    parts = ends.searchsorted(random.choice(ends[-1], count, replace=False), side="right")
    drawn: list[int] = np.bincount(parts, minlength=len(unfilled)).tolist()
    unfilled[:] = [left - taken for left, taken in zip(unfilled, drawn)]
    return drawn
