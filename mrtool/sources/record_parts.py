"""The parts of an input of records, as the names of its files or a column tell them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from mrtool._util.display import brief, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.file_parts import files_by_part
from mrtool.inputs.reader import Reader
from mrtool.inputs.row_filter import RowFilter
from mrtool.model.chunks import Chunk, Count, Task
from mrtool.model.parts import are_parts, in_order_of_use, is_held_out, role_of
from mrtool.model.roles import is_named_like_label, means_no_label
from mrtool.pipeline.contract import WHOLE, Request

UNLABELLED = "unlabelled examples left out"

_NAMED_FOR_PARTS = re.compile(
    r"(.*[-_ ])?(split|set|subset|part|partition|usage|fold|phase|stage)|划分|集合", re.I
)
_PART_NAME = re.compile(r"\w[\w .-]{0,39}")
_MOST_PARTS = 20


def parts_of(reader: Reader, request: Request, besides: Collection[str] = ()) -> dict[str, Reader]:
    """A reader for each part, or one for all under `WHOLE`. The columns `besides` are known to name no part."""
    if request.merges_parts:
        return {WHOLE: reader}
    files = files_by_part(reader.paths, request.exclusion, are_asked=request.wants_parts)
    if len(files) > 1:
        return {name: reader.of_files(paths) for name, paths in files.items()}
    filters = part_filters(reader.sample, lambda column: reader.tasks([column]), request, besides)
    return {name: reader.of_rows(chosen) for name, chosen in filters.items()} or {WHOLE: reader}


def part_filters(
    sample: Chunk, tasks_for: Callable[[str], Iterable[Task]], request: Request, besides: Collection[str] = ()
) -> dict[str, RowFilter]:
    """What chooses the rows of each part, if a column names the parts. `tasks_for` reads a column."""
    for column in sample.columns:
        is_named = bool(_NAMED_FOR_PARTS.fullmatch(column))
        if column in besides or is_named_like_label(column) or not _may_name_parts(sample, column, is_named):
            continue
        found: set[str] = set()
        for some in request.engine.run(partial(_names_in, task, column) for task in tasks_for(column)):
            if len(found := found | some) > _MOST_PARTS:
                break
        names = in_order_of_use(found - {""})
        has_both = "train" in map(role_of, names) and any(
            is_held_out(n) or "test" in n.lower() for n in names
        )
        if 1 < len(names) <= _MOST_PARTS and (are_parts(names) or (is_named and has_both)):
            if odd := [name for name in found if not _PART_NAME.fullmatch(name)]:
                raise DataError(
                    f"Column {column} names the parts {listed(names)}, but some rows have {brief(odd[0])} there. "
                    "Give each row its part.",
                    Advice("To put all rows into one set", merge_parts=True),
                )
            return {
                name: RowFilter(column, partial(_is_named, name), is_repeat=bool(place))
                for place, name in enumerate(names)
            }
    return {}


def checked_unlabelled(choice: str | None) -> str | None:
    if choice not in (None, "skip", "keep"):
        raise UsageError(f"--unlabelled is skip or keep, not {choice!r}.")
    return choice


def labelled_parts(
    parts: dict[str, Reader], column: str, notes: list[str], classes: Collection[str] = ()
) -> dict[str, Reader]:
    """The rows that have a label, for `--unlabelled skip`. A part that has none is left out."""
    labelled = RowFilter(column, partial(_is_label, frozenset(classes)), UNLABELLED)
    parts = {name: reader.of_rows(labelled) for name, reader in parts.items()}

    def has_rows(reader: Reader) -> bool:
        return any(not isinstance(item, Count) for task in reader.tasks([column]) for item in task.read())

    kept = {name: reader for name, reader in parts.items() if len(parts) == 1 or has_rows(reader)} or parts
    notes += (
        f"No row of {name} has a label, so that part is left out." for name in parts if name not in kept
    )
    return kept


def label_name(value: Any) -> str | None:
    """A label as text. It is empty if there is none, and None if the value is no single label."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    # NaN is how pandas writes that there is no value.
    if value is None or value != value:
        return ""
    if not isinstance(value, (str, int, float)):
        return None
    return (
        str(int(value) if isinstance(value, bool) else value)
        .strip()
        .encode(errors="backslashreplace")
        .decode()
    )


def _is_label(classes: Collection[str], value: Any) -> bool:
    name = label_name(value)
    return name is None or name in classes or not (name == "" or means_no_label(name))


def _may_name_parts(sample: Chunk, column: str, is_named: bool) -> bool:
    """The rows may be sorted, so the first show only one part."""
    stored = sample.columns[column]
    if not (isinstance(stored, list) or "string" in str(getattr(stored, "type", "")) or is_named):
        return False
    names = (_name(value) for value in sample.values(column))
    return any(map(str.isalpha, "".join(names))) if is_named else all(map(role_of, names))


def _name(value: Any) -> str:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return value.strip() if isinstance(value, str) else ""


def _is_named(part: str, value: Any) -> bool:
    return _name(value) == part


def _names_in(task: Task, column: str) -> set[str]:
    names: set[str] = set()
    for item in task.read():
        if isinstance(item, Chunk) and len(names) <= _MOST_PARTS:
            names.update(map(_name, item.values(column)))
    return names
