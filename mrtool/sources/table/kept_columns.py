"""The columns that are parsed to infer their types, kept in work files so that they are parsed only once."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

from mrtool._util.display import MIB
from mrtool.model.chunks import Chunk, Item, Task
from mrtool.sources.table.columns import columns_of

# These hold about a GiB of text. More would leave the system's cache, and take room that the set needs.
_MOST_TASKS = 256
# A task of small compressed files may unpack to any size.
_MOST_BYTES_OF_A_TASK = 64 * MIB
# Neighbours share the bytes of their block, which one pickle holds only once.
_ITEMS_IN_A_PICKLE = 16


class KeptColumns:
    """`draw` gives the same tasks at each call, and `file_of` names the work file for each task's number."""

    def __init__(self, draw: Callable[[], Iterator[Task]], file_of: Callable[[int], Path]) -> None:
        self._draw, self._file_of = draw, file_of
        self._sizes: dict[Path, int] = {}

    def first_pass(self) -> Iterator[Task]:
        """Each of these must be read to its end before the second pass."""
        tasks = self._draw()
        for number, task in enumerate(islice(tasks, _MOST_TASKS)):
            path = self._file_of(number)
            self._sizes[path] = task.size
            yield Task(partial(_read_and_keep, task, path), task.size)
        yield from tasks

    def second_pass(self) -> Iterator[Task]:
        """A task that has left no work file is read again."""
        kept = [
            Task(partial(_load, path), size) if path.exists() else None for path, size in self._sizes.items()
        ]
        if len(kept) < _MOST_TASKS and all(kept):
            return filter(None, kept)
        return (own or task for task, own in zip(self._draw(), chain(kept, repeat(None))))


def _read_and_keep(task: Task, path: Path) -> Iterator[Item]:
    items = (replace(i, columns=columns_of(i)) if isinstance(i, Chunk) else i for i in task.read())
    pickles, size = [], 0
    while some := list(islice(items, _ITEMS_IN_A_PICKLE)):
        yield from some
        data = _pickled(some)
        if data is None or (size := size + len(data)) > _MOST_BYTES_OF_A_TASK:
            yield from items
            return
        pickles.append(data)
    with path.open("wb") as file:
        pickle.dump(pickles, file, pickle.HIGHEST_PROTOCOL)


def _pickled(items: list[Item]) -> bytes | None:
    """None if JSON is nested too deeply for a pickle, or a format names its rows with a local function."""
    try:
        return pickle.dumps(list(map(_to_keep, items)), pickle.HIGHEST_PROTOCOL)
    except (RecursionError, pickle.PicklingError, AttributeError):
        return None


def _to_keep(item: Item) -> Item:
    if not isinstance(item, Chunk):
        return item
    return replace(item, columns={name: column.to_keep() for name, column in item.columns.items()})


def _load(path: Path) -> Iterator[Item]:
    # This run wrote the file itself, so it is no pickle of an input.
    with path.open("rb") as file:
        return chain.from_iterable(map(pickle.loads, pickle.load(file)))
