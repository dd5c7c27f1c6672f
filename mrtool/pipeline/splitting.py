"""Dealing rows to the parts of `--split`, so that no sample and no group is in two of them.

The rows that share a key go to their part first. Single rows then fill each class of each part up to its share.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.disk_buckets import DiskBuckets
from mrtool.dataset.writing.spool import Span, row_count
from mrtool.model.batch import Batch
from mrtool.model.equal_rows import ENTRY, EqualRows, entries_of
from mrtool.model.ragged import Array, Utf8
from mrtool.model.schema import Schema
from mrtool.pipeline.equal_rows import Batches, Categories, keys_of, spooled
from mrtool.pipeline.row_order import Arranger, Step, in_runs, remove_files

# A sample that more groups than this have is a common one, such as an empty text, and no copy.
_MOST_GROUPS_OF_A_COPY = 4
# Rows that are equal by chance would otherwise chain all groups into one.
_MOST_GROUPS_JOINED = 8


@dataclass(frozen=True)
class _RunKeys:
    """What a split needs to know of the rows of one run."""

    entries: Array
    """The tag of each is the place of its row's label among `labels`."""
    labels: Counter[Any]
    categories: Categories


@dataclass(frozen=True)
class SplitKeys:
    """The fields that decide the part of a row."""

    schema: Schema
    together: tuple[str, ...]
    """Rows that are equal in these stay together."""
    label: str | None
    joined: Mapping[int, int] = field(default_factory=dict)
    """The keys that count as another, since their groups share a sample."""

    def read(self, batches: Batches, kept: Path) -> _RunKeys:
        """The key and the stratum of each row are also saved in `kept`, so that no row is decoded again."""
        keys, categories = [np.empty(0, np.uint64)], Categories()
        places: dict[Any, int] = {}
        strata = [np.empty(0, np.int64)]
        wanted = self.schema.only((*self.together, *filter(None, [self.label])))
        for batch in batches(wanted.with_strings_as_bytes()):
            keys.append(keys_of(batch, self.together)[:, 0])
            categories = categories.after(batch, self.together)
            strata.append(self._strata(batch, places))
        halves, tags = np.concatenate(keys), np.concatenate(strata)
        if self.joined:
            halves = np.array([self.joined.get(key, key) for key in halves.tolist()], np.uint64)
        kept.write_bytes(halves.tobytes() + tags.tobytes())
        labels = dict(zip(places, np.bincount(tags).tolist()))
        return _RunKeys(entries_of(np.column_stack([halves, halves]), tags), Counter(labels), categories)

    def _strata(self, batch: Batch, places: dict[Any, int]) -> Array:
        """The place of each row's label in `places`, which gets the labels that are new."""
        if self.label is None:
            return np.full(len(batch), places.setdefault(0, 0))
        column = batch.columns[self.label]
        labels = list(column) if isinstance(column, (list, Utf8)) else batch.flat(self.label).values.tolist()
        for label in dict.fromkeys(labels):
            places.setdefault(label, len(places))
        return np.fromiter(map(places.__getitem__, labels), np.int64, len(labels))


@dataclass(frozen=True)
class Splitter:
    """`old` has the runs of the sets that are appended to, each with its part. Their samples keep that part."""

    arranger: Arranger
    shares: Sequence[float]
    samples: SplitKeys
    group: str | None
    """The field of `--split-by`."""
    old: Sequence[tuple[int, Batches]] = ()
    old_rows: int = 0

    def split(self, spans: Sequence[Span]) -> list[list[Span]]:
        """Random parts, as close to their shares within each label as the groups allow. Rows keep their order."""
        runs, step = list(in_runs(spans)), self.arranger.step("split", 0, 0)
        readers = [*(reader for _, reader in self.old), *(spooled(run, self.samples.schema) for run in runs)]
        rows = self.old_rows + row_count(spans)
        keys = self._group_keys(readers, rows, self.group) if self.group else self.samples
        equal, categories = EqualRows(self.arranger.folder / "split-keys.db", rows), Categories()
        counts: list[Counter[Any]] = []
        kept = [self.arranger.folder / f"split-keys-{number}.db" for number in range(len(readers))]
        for found in self.arranger.engine.run(partial(keys.read, *run) for run in zip(readers, kept)):
            equal.add(found.entries, len(counts))
            categories = categories.plus(found.categories)
            counts.append(found.labels)
        singles = counts[len(self.old) :]
        totals = _sum_of(singles)
        random = step.random()
        quotas = _quotas(random, totals, self.shares)
        dealer = _GroupDealer(self, [list(some) for some in counts], singles)
        if self.group or not categories.explain_repeats(rows):
            dealer.deal(equal)
        unfilled = {label: dealer.left(label, quota) for label, quota in quotas.items()}

        def calls() -> Iterator[partial[list[list[Span]]]]:
            for number, (run, own) in enumerate(zip(runs, singles)):
                drawn = [_draw(random, unfilled[label], count) for label, count in own.items()]
                own_keys = kept[len(self.old) + number]
                yield partial(_divide, step.at(number), own_keys, run, dealer.places.read(number), drawn)

        divided = list(self.arranger.engine.run(calls()))
        remove_files([spans])
        return [[span for parts in divided for span in parts[place]] for place in range(len(self.shares))]

    def _group_keys(self, readers: Sequence[Batches], rows: int, group: str) -> SplitKeys:
        """The keys of `--split-by`. Groups that share a sample count as one."""
        equal, categories = EqualRows(self.arranger.folder / "split-samples.db", rows), Categories()
        calls = (partial(_samples_by_group, self.samples, group, reader) for reader in readers)
        for run, (entries, seen) in enumerate(self.arranger.engine.run(calls)):
            equal.add(entries, run)
            categories = categories.plus(seen)
        leaders: dict[int, int] = {}
        followers: Counter[int] = Counter()

        def leader(key: int) -> int:
            while key in leaders:
                key = leaders[key]
            return key

        for entries, starts in () if categories.explain_repeats(rows) else equal:
            stops = np.append(starts[1:], len(entries))
            for start, stop in np.column_stack([starts, stops])[stops - starts > 1].tolist():
                if len(groups := set(entries["tag"][start:stop].tolist())) <= _MOST_GROUPS_OF_A_COPY:
                    first, *others = sorted(set(map(leader, groups)))
                    joining = sum(1 + followers[other] for other in others)
                    if followers[first] + joining < _MOST_GROUPS_JOINED:
                        leaders.update(dict.fromkeys(others, first))
                        followers[first] += joining
        return replace(self.samples, together=(group,), joined={key: leader(key) for key in leaders})


class _GroupDealer:
    """Each group goes, in a random order, to the part that is furthest behind its share."""

    def __init__(
        self, splitter: Splitter, labels: Sequence[list[Any]], singles: Sequence[Counter[Any]]
    ) -> None:
        """`labels` has those of each run. The rows that are dealt here are taken off `singles`."""
        self._splitter, self._labels, self._singles = splitter, labels, singles
        self._shares = [share / sum(splitter.shares) for share in splitter.shares]
        self._old_parts = [part for part, _ in splitter.old]
        self._dealt: dict[Any, list[int]] = {}
        self._all = [0] * len(self._shares)
        self._groups_left = self._single_rows = 0
        self.places = DiskBuckets(splitter.arranger.folder / "split-places.db", ENTRY, len(singles))
        """The entries of the groups in each new run, with their part as the tag."""

    def deal(self, equal: EqualRows) -> None:
        for entries, starts in equal:
            is_single = np.add.reduceat(entries["rows"], starts) == 1
            is_new = entries["run"][starts] >= len(self._old_parts)
            self._single_rows += int(np.count_nonzero(is_single & is_new))
            self._groups_left += int(np.count_nonzero(~is_single & is_new))
        # Samples that are all alike can only be split by row.
        is_possible = self._old_parts or self._single_rows + self._groups_left >= len(self._shares)
        if (is_possible or self._splitter.group) and (self._groups_left or self._old_parts):
            random = self._splitter.arranger.step("groups", 0, 0).random()
            for entries, starts in equal:
                self._deal_some(entries, starts, random)

    def left(self, label: Any, quota: list[int]) -> list[int]:
        """The single rows of a label that each part gets."""
        dealt = self._dealt.get(label, [0] * len(quota))
        singles, lacking = sum(quota) - sum(dealt), np.maximum(np.subtract(quota, dealt), 0).tolist()
        # Where groups have overfilled a part, the others share the lack.
        bounds = [singles * sum(lacking[:stop]) // max(sum(lacking), 1) for stop in range(len(quota) + 1)]
        return [stop - start for start, stop in zip(bounds, bounds[1:])]

    def _deal_some(self, entries: Array, starts: Array, random: np.random.Generator) -> None:
        old_runs, stops = len(self._old_parts), np.append(starts[1:], len(entries))
        is_group = (np.add.reduceat(entries["rows"], starts) > 1) & (entries["run"][stops - 1] >= old_runs)
        runs, strata, rows = (entries[name].tolist() for name in ("run", "tag", "rows"))
        parts = np.full(len(entries), -1)
        for start, stop in random.permutation(np.column_stack([starts, stops])[is_group]).tolist():
            sizes: Counter[Any] = Counter()
            for at in (at for at in range(start, stop) if runs[at] >= old_runs):
                label = self._labels[runs[at]][strata[at]]
                sizes[label] += rows[at]
                self._singles[runs[at] - old_runs][label] -= rows[at]
            part = self._old_parts[runs[start]] if runs[start] < old_runs else self._choose(sizes)
            parts[start:stop] = part
            for label, size in sizes.items():
                self._dealt.setdefault(label, [0] * len(self._all))[part] += size
                self._all[part] += size
        is_placed = (parts >= 0) & (entries["run"] >= old_runs)
        placed = entries[is_placed]
        placed["tag"] = parts[is_placed]
        self.places.add(placed, placed["run"] - old_runs)

    def _choose(self, sizes: Mapping[Any, int]) -> int:
        empty = [part for part, rows in enumerate(self._all) if not rows]
        must_fill = not self._old_parts and self._groups_left + self._single_rows <= len(empty)
        self._groups_left -= 1
        size = sum(sizes.values())
        tallies = [(size, self._all), *((n, self._dealt.get(label, ())) for label, n in sizes.items())]

        def lag(part: int) -> float:
            share = self._shares[part]
            return sum(n * (share * (sum(rows) + n) - (rows[part] if rows else 0)) for n, rows in tallies)

        return max(empty if must_fill else range(len(self._all)), key=lag)


def _samples_by_group(samples: SplitKeys, group: str, batches: Batches) -> tuple[Array, Categories]:
    content = [name for name in samples.together if name != group] or [group]
    keys, groups, categories = [np.empty((0, 2), np.uint64)], [np.empty(0, np.uint64)], Categories()
    for batch in batches(samples.schema.only((*content, group))):
        keys.append(keys_of(batch, content))
        groups.append(keys_of(batch, [group])[:, 0])
        categories = categories.after(batch, content)
    return entries_of(np.concatenate(keys), np.concatenate(groups)), categories


def _divide(
    step: Step, kept: Path, spans: Sequence[Span], placed: Array, quotas: Sequence[Sequence[int]]
) -> list[list[Span]]:
    """`placed` has the groups of this run, and `quotas` the single rows of each label for each part."""
    count = len(quotas[0])
    parts = np.full(row_count(spans), -1)
    keys, strata = np.frombuffer(kept.read_bytes(), np.uint64).reshape(2, -1)
    if len(placed):
        placed = np.sort(placed, order="high")
        nearest = placed[np.searchsorted(placed["high"], keys).clip(max=len(placed) - 1)]
        parts = np.where(nearest["high"] == keys, nearest["tag"].astype(np.int64), -1)
    singles = np.flatnonzero(parts < 0)
    shuffled = singles[np.argsort(step.random().random(len(singles)))]
    # NumPy sorts small integers in linear time.
    by_stratum = shuffled[np.argsort(strata[shuffled].astype(np.min_scalar_type(len(quotas))), kind="stable")]
    parts[by_stratum] = np.repeat(np.tile(np.arange(count), len(quotas)), list(chain.from_iterable(quotas)))
    return step.sort(spans, parts, count)


def _sum_of(counts: Sequence[Counter[Any]]) -> Counter[Any]:
    totals: Counter[Any] = Counter()
    for some in counts:
        totals.update(some)
    return totals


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
