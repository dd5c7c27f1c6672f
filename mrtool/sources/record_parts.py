"""The parts of an input of records, as the names of its files or a column tell them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from mrtool._util.display import brief, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.file_parts import files_by_part
from mrtool.inputs.formats.csv_cells import CsvCells
from mrtool.inputs.nested_columns import opened_towards
from mrtool.inputs.reader import Reader
from mrtool.inputs.row_filter import RowFilter
from mrtool.model.chunks import Chunk, Count, Task
from mrtool.model.parts import are_parts, in_order_of_use, is_held_out, role_of
from mrtool.model.ragged import Utf8
from mrtool.model.roles import is_named_like_label, means_no_label
from mrtool.pipeline.contract import WHOLE, Request

UNLABELLED = "unlabelled examples left out"

_NAMED_FOR_PARTS = re.compile(
    r"(.*[-_. ])?(split|set|subset|part|partition|usage|fold|phase|stage)|划分|集合", re.I
)
_FLAG = re.compile(r"is[-_ ]?(?:(?P<train>train)|test)(?:ing)?(?:_(?:set|image|img))?", re.I)
_TRUTHS = {"1": True, "true": True, "0": False, "false": False}
_ROWS_SAMPLED = 200
# A table may have thousands of columns whose names say nothing of parts.
_ROWS_GLANCED_AT = 10
_PART_NAME = re.compile(r"\w[\w .-]{0,39}")
_MOST_PARTS = 20


def parts_of(reader: Reader, request: Request, besides: Collection[str] = ()) -> dict[str, Reader]:
    """A reader for each part, or one for all under `WHOLE`. The columns `besides` are known to name no part."""
    if request.merges_parts:
        return {WHOLE: reader}
    files = files_by_part(reader.paths, request.exclusion, are_asked=request.wants_parts)
    readers = {name: reader.of_files(paths) for name, paths in files.items()} if len(files) > 1 else {}
    parts: dict[str, Reader] = {}
    for name, own in (readers or {WHOLE: reader}).items():
        nested = [column for column in own.inner_columns if column.endswith(".split")]
        sample = opened_towards(own.sample, nested)
        filters = part_filters(sample, own.tasks, request, besides) if not is_held_out(name) else {}
        if twice := [part for part in filters if part != name and part in readers]:
            raise DataError(
                f"{twice[0]} is both a file's part and a part in column {filters[twice[0]].column}. "
                "Convert these files one at a time.",
                Advice("To put all rows into one set", merge_parts=True),
            )
        parts.update({part: own.of_rows(chosen) for part, chosen in filters.items()} or {name: own})
    return parts


def part_filters(
    sample: Chunk,
    tasks_for: Callable[[Collection[str]], Iterable[Task]],
    request: Request,
    besides: Collection[str] = (),
) -> dict[str, RowFilter]:
    """What chooses the rows of each part, if a column names the parts. `tasks_for` reads some columns."""
    labels = [column for name, column in request.columns.items() if is_named_like_label(name)]
    for column in sample.columns:
        has_other_use = column in (*besides, *labels) or is_named_like_label(column)
        if has_other_use or not _may_name_parts(sample, column):
            continue
        found: set[str] = set()
        for some in request.engine.run(partial(_names_in, task, column) for task in tasks_for([column])):
            if len(found := found | some) > _MOST_PARTS:
                break
        names = in_order_of_use(found - {""})
        if 1 < len(names) <= _MOST_PARTS and _are_parts(column, names):
            if odd := [name for name in found if not _PART_NAME.fullmatch(name)]:
                raise DataError(
                    f"Column {column} names the parts {listed(names)}, but some rows have {brief(odd[0])} there. "
                    "Give each row its part.",
                    Advice("To put all rows into one set", merge_parts=True),
                )
            return {
                name: RowFilter(column, partial(_is_named, column, name), is_repeat=bool(place))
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
    name = str(int(value) if isinstance(value, bool) else value).strip()
    # A lone surrogate could not be stored.
    return name.encode(errors="backslashreplace").decode()


def _is_label(classes: Collection[str], value: Any) -> bool:
    name = label_name(value)
    return name is None or name in classes or not (name == "" or means_no_label(name))


def _may_name_parts(sample: Chunk, column: str) -> bool:
    """The rows may be sorted, so the first show only one part."""
    stored, is_named = sample.columns[column], _NAMED_FOR_PARTS.fullmatch(column) or _FLAG.fullmatch(column)
    may_be_text = isinstance(stored, (list, CsvCells, Utf8)) or "string" in str(getattr(stored, "type", ""))
    if not (may_be_text or is_named):
        return False
    first = Chunk({column: stored}, str)[: _ROWS_SAMPLED if is_named else _ROWS_GLANCED_AT]
    names = [_name(column, value) for value in first.values(column)]
    if is_named:
        return any(map(str.isalpha, "".join(names)))
    return 2 * sum(role_of(name) is not None for name in names) >= len(names)


def _are_parts(column: str, names: Sequence[str]) -> bool:
    """The less a column's name says, the more its values must: `dev` and `test` may also be teams."""
    if column.lower().rpartition(".")[2] == "split":
        return any(map(role_of, names))
    has_both = "train" in map(role_of, names) and any(is_held_out(name) or "test" in name for name in names)
    return has_both or (bool(_NAMED_FOR_PARTS.fullmatch(column)) and are_parts(names))


def _name(column: str, value: Any) -> str:
    """The part of a row, in small letters, since Windows takes `Train` and `train` for one file."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if (flag := _FLAG.fullmatch(column)) and (truth := _TRUTHS.get(str(value).lower())) is not None:
        return "train" if truth == bool(flag["train"]) else "test"
    return value.strip().lower() if isinstance(value, str) else ""


def _is_named(column: str, part: str, value: Any) -> bool:
    return _name(column, value) == part


def _names_in(task: Task, column: str) -> set[str]:
    names: set[str] = set()
    for item in task.read():
        if isinstance(item, Chunk) and len(names) <= _MOST_PARTS:
            names.update(_name(column, value) for value in item.values(column))
    return names
