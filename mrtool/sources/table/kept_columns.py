"""The columns that are parsed to infer their types, kept in work files so that they are parsed only once."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from mrtool.model.chunks import Chunk, Item, Task
from mrtool.sources.table.columns import columns_of

# These hold about a GiB of text. More would leave the system's cache, and take room that the set needs.
_MOST_TASKS = 256


class KeptColumns:
    """`draw` gives the same tasks at each call, and `file_of` names the work file for each task's number."""

    def __init__(self, draw: Callable[[], Iterator[Task]], file_of: Callable[[int], Path]) -> None:
        self._draw, self._file_of = draw, file_of
        self._kept: list[Task] = []

    def first_pass(self) -> Iterator[Task]:
        """Each of these must be read to its end before the second pass."""
        tasks = self._draw()
        for number, task in enumerate(islice(tasks, _MOST_TASKS)):
            path = self._file_of(number)
            self._kept.append(Task(partial(_load, path), task.size))
            yield Task(partial(_read_and_keep, task, path), task.size)
        yield from tasks

    def second_pass(self) -> Iterator[Task]:
        yield from self._kept
        if len(self._kept) == _MOST_TASKS:
            yield from islice(self._draw(), _MOST_TASKS, None)


def _read_and_keep(task: Task, path: Path) -> Iterator[Item]:
    kept: list[Item] = []
    for item in task.read():
        if isinstance(item, Chunk):
            columns = columns_of(item)
            yield replace(item, columns=columns)
            kept.append(replace(item, columns={name: column.to_keep() for name, column in columns.items()}))
        else:
            yield item
            kept.append(item)
    with path.open("wb") as file:
        pickle.dump(kept, file, pickle.HIGHEST_PROTOCOL)


def _load(path: Path) -> list[Item]:
    # This run wrote the file itself, so it is no pickle of an input.
    with path.open("rb") as file:
        items: list[Item] = pickle.load(file)
    return items
