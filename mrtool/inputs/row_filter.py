"""Choosing records by the value of one column."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mrtool.model.chunks import Chunk, Count, Item, Task


@dataclass(frozen=True)
class RowFilter:
    column: str
    keeps: Callable[[Any], bool]
    """This must be picklable."""
    counted_as: str | None = None
    """What the summary calls the records that are left out."""
    is_repeat: bool = False
    """Whether another filter reads the same records, and reports the bad ones."""

    def applied_to(self, task: Task) -> Task:
        return Task(partial(self._read, task), task.size)

    def _read(self, task: Task) -> Iterator[Item]:
        for item in task.read():
            if isinstance(item, Chunk):
                kept = np.flatnonzero(list(map(self.keeps, item.values(self.column))))
                if self.counted_as:
                    yield Count(self.counted_as, len(item) - len(kept))
                if len(kept):
                    yield item if len(kept) == len(item) else item.take(kept)
            elif not self.is_repeat:
                yield item
