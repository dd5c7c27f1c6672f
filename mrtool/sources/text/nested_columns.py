"""Columns that lie inside another, such as `translation.en`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mrtool.inputs.reader import TASK_BYTES, Reader
from mrtool.model.chunks import Chunk, Item, Task


def outer_column(name: str, present: Sequence[str]) -> str:
    """The column that holds this one, or else its own name. A column's own name may have a dot too."""
    outer = name.partition(".")[0]
    return outer if name not in present and outer in present else name


def column_tasks(reader: Reader, names: Sequence[str], size: int = TASK_BYTES) -> Iterator[Task]:
    """The reader's tasks, whose chunks have the nested columns too."""
    outers = [outer_column(name, reader.columns) for name in names]
    nested = [name for name, outer in zip(names, outers) if name != outer]
    for task in reader.tasks(outers, size=size):
        yield replace(task, read=partial(_with_nested, task.read, nested)) if nested else task


def _with_nested(read: Callable[[], Iterable[Item]], names: Sequence[str]) -> Iterator[Item]:
    for item in read():
        if isinstance(item, Chunk):
            item = replace(item, columns={**item.columns, **{name: _values(item, name) for name in names}})
        yield item


def _values(chunk: Chunk, name: str) -> list[Any]:
    outer, *keys = name.split(".")
    values = chunk.values(outer)
    for key in keys:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values
