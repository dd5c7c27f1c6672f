"""Columns that lie inside another, such as `translation.en` or `answers.text.0`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mrtool.errors import require
from mrtool.model.chunks import Chunk, Task

_DEEPEST = _ITEMS_OPENED = 8


def outer_column(name: str, present: Collection[str]) -> str:
    """The column that holds this one, or else its own name. A column's own name may have a dot too."""
    return next((outer for outer in _holders(name) if outer in present), name)


def is_within(column: str, name: str) -> bool:
    """`image.bytes` is within `image`."""
    return column == name or column.startswith(f"{name}.")


def inner_names(opened: object) -> list[str]:
    """The dotted names that the schema of a file shows, or its first records."""
    if schema := getattr(opened, "schema", None):
        return [name for name in arrow_names(schema) if name not in schema.names]
    records = getattr(opened, "sample", ())
    return list(
        dict.fromkeys(name for record in records for name in _keys(record, "", 0) if name not in record)
    )


def arrow_names(fields: Any) -> list[str]:
    """The columns of an Arrow schema, with the members of each struct in its place."""
    return [
        n for field in fields for n in (arrow_names(field.flatten()) if _is_struct(field) else [field.name])
    ]


def struct_members(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """The column itself or, if it is an Arrow struct, its members under the names of `arrow_names`."""
    if _is_struct(column):
        for field, member in zip(column.type, column.flatten()):
            yield from struct_members(f"{name}.{field.name}", member)
    else:
        yield name, column


def with_inner(
    tasks: Callable[[Collection[str] | None], Iterator[Task]],
    columns: Collection[str] | None,
    inner: Collection[str],
) -> Iterator[Task]:
    """The tasks of a reader that knows only whole columns, made to give the dotted ones among these too."""
    dotted = [name for name in (*(columns or ()), *inner) if "." in name]
    if not dotted:
        return tasks(columns)
    outer = None if columns is None else {holder for name in (*columns, *dotted) for holder in _holders(name)}
    return (task.then(partial(_taken_out, dotted, columns)) for task in tasks(outer))


def opened_towards(records: Chunk, names: Collection[str]) -> Chunk:
    """The records with each column that holds one of these replaced by its members, as deep as the names go."""
    columns: dict[str, Any] = {}
    pending = list(records.columns.items())[::-1]
    while pending:
        name, column = pending.pop()
        if name in names or not any(is_within(inner, name) for inner in names):
            columns.setdefault(name, column)
            continue
        values = replace(records, columns={name: column}).values(name)
        keys = dict.fromkeys(key for value in values for key in _members(value))
        pending += [(f"{name}.{key}", [_at(value, key) for value in values]) for key in reversed(keys)]
    return replace(records, columns=columns, length=len(records))


def _members(value: Any) -> list[str]:
    if isinstance(value, list):
        return list(map(str, range(min(len(value), _ITEMS_OPENED))))
    return list(map(str, value)) if isinstance(value, dict) else []


def _taken_out(names: Collection[str], keep: Collection[str] | None, records: Chunk) -> list[Chunk]:
    """The records with these inner columns, and without the columns that were read only to reach them."""
    columns: dict[str, Any] = {}
    for outer, column in records.columns.items():
        if keep is None or outer in keep:
            columns[outer] = column
        # A cell of CSV has nothing inside it.
        for name in () if records.delimiter else names:
            if name != outer and outer_column(name, records.columns) == outer:
                columns[name] = _inner_column(records, outer, name)
    return [replace(records, columns=columns, length=len(records))]


def _inner_column(records: Chunk, outer: str, name: str) -> Any:
    """A member of an Arrow struct stays an Arrow array, and so keeps its type."""
    column, path = records.columns[outer], name[len(outer) + 1 :]
    while _is_struct(column):
        members = dict(zip((field.name for field in column.type), column.flatten()))
        if (member := outer_column(path, members)) not in members:
            break
        column, path = members[member], path[len(member) + 1 :]
        if not path:
            return column
    return [_at(value, path) for value in replace(records, columns={outer: column}).values(outer)]


def _at(value: Any, path: str) -> Any:
    while path and value is not None:
        key = outer_column(path, value) if isinstance(value, dict) else path.partition(".")[0]
        if isinstance(value, list) and key.isdecimal() and len(key) < 10:
            value = value[int(key)] if int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
        path = path[len(key) + 1 :]
    return value


def _holders(name: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    return [name.rsplit(".", depth)[0] for depth in range(name.count(".") + 1)]


def _keys(record: Mapping[str, Any], above: str, depth: int) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value and depth < _DEEPEST:
            yield from _keys(value, f"{above}{key}.", depth + 1)
        else:
            yield f"{above}{key}"


def _is_struct(column: Any) -> bool:
    return hasattr(column, "type") and bool(require("pyarrow", "tables").types.is_struct(column.type))
