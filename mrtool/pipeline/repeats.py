"""The rows that repeat an earlier one, of the same input or of the sets that it is appended to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mrtool._util.disk_buckets import DiskBuckets
from mrtool.model.chunks import Engine
from mrtool.model.equal_rows import EqualRows, entries_of, work_buckets
from mrtool.model.ragged import Array
from mrtool.model.row_keys import RowKeys
from mrtool.model.schema import Schema
from mrtool.pipeline.equal_rows import Batches, Categories, keys_of, only


@dataclass(frozen=True)
class FoundRepeats:
    held: int
    """How many of the new rows the old sets hold already."""
    categories: Categories
    _firsts: DiskBuckets
    _old_runs: int

    def first_rows(self, run: int) -> Array:
        """The rows of one new run that repeat no earlier row."""
        return np.sort(self._firsts.read(self._old_runs + run)["row"]).astype(np.int64)


@dataclass(frozen=True)
class RepeatFinder:
    """Rows that differ in a label are no repeats, since choosing among them would be a guess."""

    engine: Engine
    stem: Path
    schema: Schema
    keys: RowKeys

    def find(
        self, old: Sequence[Batches], new: Sequence[Batches], rows: int, *, by_name: bool = False
    ) -> FoundRepeats:
        """`rows` counts both. With `by_name`, a row under another id or name is no repeat either."""
        names = (*self.keys.content, *self.keys.labels, *(self.keys.names if by_name else ()))
        equal, categories = EqualRows(Path(f"{self.stem}-keys.db"), rows), Categories()
        calls = (partial(_entries, run, only(self.schema, names), self.keys.content) for run in (*old, *new))
        for run, (entries, seen) in enumerate(self.engine.run(calls)):
            equal.add(entries, run)
            categories = categories.plus(seen)
        held, firsts = 0, work_buckets(Path(f"{self.stem}-firsts.db"), len(old) + len(new))
        for entries, starts in equal:
            is_old = entries["run"] < len(old)
            is_held = np.repeat(is_old[starts], np.diff(starts, append=len(entries)))
            held += int(entries["rows"][is_held & ~is_old].sum())
            first = entries[starts[~is_old[starts]]]
            firsts.add(first, first["run"])
        return FoundRepeats(held, categories, firsts, len(old))


def _entries(run: Batches, wanted: Schema, content: Sequence[str]) -> tuple[Array, Categories]:
    keys, categories = [np.empty((0, 2), np.uint64)], Categories()
    for batch in run(wanted):
        keys.append(keys_of(batch, wanted.names))
        categories = categories.after(batch, content)
    return entries_of(np.concatenate(keys)), categories
