"""The rows that repeat an earlier one, of the same input or of the sets that it is appended to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from mrtool._util.disk_buckets import DiskBuckets
from mrtool.model.chunks import Engine
from mrtool.model.equal_rows import ENTRY, EqualRows, entries_of, starts_of
from mrtool.model.ragged import Array
from mrtool.model.row_keys import RowKeys
from mrtool.model.schema import Schema
from mrtool.pipeline.equal_rows import Batches, Categories, keys_of


@dataclass(frozen=True)
class FoundRepeats:
    """What was found for one part of the input."""

    held: int
    """How many of its rows the old sets hold already."""
    categories: Categories
    """Those of its rows and of the old ones."""
    _firsts: DiskBuckets
    _first_run: int

    def first_rows(self, run: int) -> Array:
        """The rows of one of its runs that repeat neither an old row nor an earlier one of the part."""
        return np.sort(self._firsts.read(self._first_run + run)["row"])


@dataclass(frozen=True)
class RepeatFinder:
    """Rows that differ in a label are no repeats, since choosing among them would be a guess."""

    engine: Engine
    folder: Path
    schema: Schema
    keys: RowKeys

    def find(
        self, old: Sequence[Batches], parts: Sequence[Sequence[Batches]], rows: int, *, by_name: bool = False
    ) -> list[FoundRepeats]:
        """`rows` counts all. With `by_name`, a row under another id or name is no repeat either."""
        names = (*self.keys.content, *self.keys.labels, *(self.keys.names if by_name else ()))
        stem = "named-repeats" if by_name else "repeats"
        # The old sets are owner 0, and the parts follow.
        counts = [len(old), *map(len, parts)]
        owners = np.repeat(np.arange(len(counts)), counts)
        equal, categories = EqualRows(self.folder / f"{stem}-keys.db", rows), [Categories() for _ in counts]
        calls = (
            partial(_entries, run, self.schema.only(names), self.keys.content) for run in chain(old, *parts)
        )
        for run, (entries, seen) in enumerate(self.engine.run(calls)):
            equal.add(entries, run)
            categories[owners[run]] = categories[owners[run]].plus(seen)
        held = np.zeros(len(counts))
        firsts = DiskBuckets(self.folder / f"{stem}-firsts.db", ENTRY, len(owners))
        for entries, starts in equal:
            own = owners[entries["run"]]
            is_held = np.repeat(own[starts] == 0, np.diff(starts, append=len(entries)))
            held += np.bincount(own[is_held], entries["rows"][is_held], len(counts))
            places = starts_of(entries["high"], entries["low"], own)
            first = entries.take(places[~is_held[places]])
            firsts.add(first, first["run"])
        return [
            FoundRepeats(int(held[owner]), categories[0].plus(categories[owner]), firsts, sum(counts[:owner]))
            for owner in range(1, len(counts))
        ]


def _entries(run: Batches, wanted: Schema, content: Sequence[str]) -> tuple[Array, Categories]:
    keys, categories = [np.empty((0, 2), np.uint64)], Categories()
    for batch in run(wanted):
        keys.append(keys_of(batch, wanted.names))
        categories = categories.after(batch, content)
    return entries_of(np.concatenate(keys)), categories
