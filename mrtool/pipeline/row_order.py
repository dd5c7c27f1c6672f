"""Shuffling, choosing and rewriting spooled rows, a few MiB in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from mrtool.dataset.writing.spool import (
    SEGMENT_BYTES,
    Span,
    byte_count,
    cut,
    in_pieces,
    read_all,
    row_count,
    spool_all,
)
from mrtool.format import records
from mrtool.model.batch import Batch
from mrtool.model.chunks import Engine
from mrtool.model.ragged import Array
from mrtool.model.schema import Schema

_MOST_BUCKETS = 64
# What a row costs in memory besides its records, in offsets and sort keys.
_ROW_OVERHEAD = 64


@dataclass(frozen=True)
class Arranger:
    """Each method uses up the spans that it is given. Its result follows from them and the seed alone."""

    engine: Engine
    folder: Path
    seed: int
    with_digests: bool

    def chosen(self, spans: Sequence[Span], part: int, rows_of: Callable[[int], Array]) -> list[Span]:
        """Some rows of each of the spans' `in_runs`."""
        step = self.step("choose", part, 0)
        calls = (partial(step.at(n).reorder, run, rows_of(n)) for n, run in enumerate(in_runs(spans)))
        return self._in_place_of(spans, calls)

    def rewritten(
        self, spans: Sequence[Span], name: str, schema: Schema, change: Callable[[Batch], Batch]
    ) -> list[Span]:
        """The rows as `change` makes them. Their old files stay, since other parts may have rows in them."""
        step = self.step(name, 0, 0)
        calls = (partial(step.at(n).rewrite, run, schema, change) for n, run in enumerate(in_runs(spans)))
        return [span for done in self.engine.run(calls) for span in done]

    def shuffled(self, spans: Sequence[Span], part: int) -> list[Span]:
        """The rows in a uniformly random order: dealt to random buckets until each fits in memory."""
        buckets = [list(spans)]
        level = 0
        while not all(map(_fits, buckets)):
            level += 1
            buckets = self._deal_again(buckets, self.step("deal", part, level))
        step = self.step("shuffle", part, 0)
        calls = (partial(step.at(number).permute, bucket) for number, bucket in enumerate(buckets))
        return self._in_place_of([span for bucket in buckets for span in bucket], calls)

    def _in_place_of(self, spans: Sequence[Span], calls: Iterable[Callable[[], list[Span]]]) -> list[Span]:
        result = [span for done in self.engine.run(calls) for span in done]
        remove_files([spans])
        return result

    def _deal_again(self, buckets: list[list[Span]], step: Step) -> list[list[Span]]:
        """Each bucket becomes as many as it needs. One that fits is copied, so that all old files can go."""
        widths = [
            1 if _fits(b) else min(_MOST_BUCKETS, 1 + 4 * _weight(b) // (3 * SEGMENT_BYTES)) for b in buckets
        ]
        firsts = [0, *accumulate(widths)]
        work = [(place, group) for place, bucket in enumerate(buckets) for group in in_runs(bucket)]
        calls = (partial(step.at(n).deal, group, widths[place]) for n, (place, group) in enumerate(work))
        dealt: list[list[Span]] = [[] for _ in range(firsts[-1])]
        for (place, _), pieces in zip(work, self.engine.run(calls)):
            for bucket, spans in enumerate(pieces, firsts[place]):
                dealt[bucket] += spans
        remove_files(buckets)
        return [bucket for bucket in dealt if bucket]

    def step(self, name: str, part: int, level: int) -> Step:
        key = (self.seed, int.from_bytes(name.encode(), "big"), part, level)
        return Step(self.folder / f"{name}-{part}-{level}", key, self.with_digests)


@dataclass(frozen=True)
class Step:
    """A step reorders rows that fit in memory, with its own files and its own random numbers."""

    stem: Path
    key: tuple[int, ...]
    with_digests: bool

    def at(self, number: int) -> Step:
        return replace(
            self, stem=self.stem.with_name(f"{self.stem.name}-{number}"), key=(*self.key, number + 1)
        )

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.key)

    def permute(self, spans: Sequence[Span]) -> list[Span]:
        return self.reorder(spans, self.random().permutation(row_count(spans)))

    def deal(self, spans: Sequence[Span], buckets: int) -> list[list[Span]]:
        return self.sort(spans, self.random().integers(buckets, size=row_count(spans)), buckets)

    def rewrite(self, spans: Sequence[Span], schema: Schema, change: Callable[[Batch], Batch]) -> list[Span]:
        batches = (change(records.decode(span.read(), schema)) for span in in_pieces(spans))
        return spool_all(
            self.stem, ((records.encode(b), b.digests() if self.with_digests else None) for b in batches)
        )

    def sort(self, spans: Sequence[Span], keys: Array, count: int) -> list[list[Span]]:
        ordered = self.reorder(spans, np.argsort(keys.astype(np.min_scalar_type(count)), kind="stable"))
        return cut(ordered, np.bincount(keys, minlength=count).tolist())

    def reorder(self, spans: Sequence[Span], order: Array) -> list[Span]:
        stored = read_all(spans)
        digests = np.concatenate([span.read_digests() for span in spans]) if self.with_digests else None
        pieces = np.array_split(order, 1 + stored.nbytes // (1 << 20))
        return spool_all(
            self.stem, ((stored.take(p), None if digests is None else digests[p]) for p in pieces)
        )


def _weight(spans: Sequence[Span]) -> int:
    return byte_count(spans) + _ROW_OVERHEAD * row_count(spans)


def _fits(spans: Sequence[Span]) -> bool:
    return _weight(spans) <= SEGMENT_BYTES or row_count(spans) == 1


def in_runs(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Runs of spans that fit in memory together."""
    group: list[Span] = []
    weight = 0
    for span in spans:
        if group and weight + _weight([span]) > SEGMENT_BYTES:
            yield group
            group, weight = [], 0
        group.append(span)
        weight += _weight([span])
    if group:
        yield group


def remove_files(buckets: Sequence[Sequence[Span]]) -> None:
    for segment in {span.segment for spans in buckets for span in spans}:
        segment.remove()
