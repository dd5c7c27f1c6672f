"""Whether a file that is one JSON object is one record, or holds a whole table."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from mrtool._util.display import brief, listed
from mrtool.errors import Advice, DataError
from mrtool.inputs.blocks import TextStream

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[][{},]')
_ROW_KEYS = {"data", "rows", "records", "examples", "instances", "samples"}
# An object with one of these is a document or a conversation, whatever lists it has besides.
_TEXT_KEYS = ("text", "content", "instruction", "prompt")
_RECORD_KEYS = {"messages", "conversations", "conversation", "chosen", "input_ids"}
_ABOUT_THE_FILE = re.compile(r"version|description|license|split|name|count|total|code|status|msg|message")
_DEEPEST_KEY = 3
_MOST_READINGS = 4
_MOST_LEVELS = 200
_MANY_KEYS = 50


class Shape(NamedTuple):
    form: str
    """One of `JSON_FORMS`."""
    key: str | None = None


RECORDS = Shape("records")


def lone_object(text: TextStream) -> dict[str, Any] | None:
    """The object that is the whole file. Of a long one, this is as much as the file's start holds."""
    head = text.head.strip()
    if not head.startswith("{"):
        return None
    try:
        found: dict[str, Any] = json.loads(head if text.is_all_in_head else _closed(head), strict=False)
    except (ValueError, RecursionError):
        return None
    return found if text.is_all_in_head or not _has_further_record(text) else None


def shape_of(name: str, top: Mapping[str, Any], *, is_whole: bool, is_one_of_many: bool) -> Shape:
    """The one plausible reading of an object. If there are several, this raises."""
    values = list(top.values())
    if not top or _RECORD_KEYS & set(top) or any(isinstance(top.get(key), str) for key in _TEXT_KEYS):
        return RECORDS
    if "columns" in top and set(top) <= {"columns", "index", "data"} and not any(_row_lists(top)):
        return Shape("split") if "data" in top or not is_whole else RECORDS
    keys = list(_row_lists(top))
    is_table_schema = set(top) == {"schema", "data"}
    if (is_table_schema and "data" in keys) or (len(keys) == 1 and keys[0].rpartition(".")[2] in _ROW_KEYS):
        return Shape("records", "data" if is_table_schema else keys[0])
    are_objects = all(isinstance(value, dict) and value for value in values)
    if are_objects and _are_numbers(top) != all(map(_are_numbers, values)):
        return Shape("index" if _are_numbers(top) else "columns")
    # A folder may well have a record a file, each with an id or the like beside its lists.
    if is_one_of_many and any(
        not isinstance(value, (list, dict)) and not _ABOUT_THE_FILE.fullmatch(key)
        for key, value in top.items()
    ):
        return RECORDS
    ways = _forms(top, are_objects, is_whole) or [
        Advice(f"If the rows are under {key}", json_key=key) for key in keys[:_MOST_READINGS]
    ]
    if ways:
        raise whole_table_error(name, top, ways)
    return RECORDS


def whole_table_error(name: str, keys: Mapping[str, Any], ways: list[Advice]) -> DataError:
    return DataError(
        f"{name} is one JSON object, with the keys {listed(map(brief, keys))}. It may hold a whole table.",
        *ways,
        Advice("If the whole object is one row", json_form="records"),
    )


def _forms(top: Mapping[str, Any], are_objects: bool, is_whole: bool) -> list[Advice]:
    """The readings in which the keys are the columns, or the rows."""
    by_column = Advice("If each key is a column", json_form="columns")
    by_row = Advice("If each key is a row", json_form="index")
    values = list(top.values())
    if are_objects:
        is_alike = all(value.keys() & values[0].keys() for value in values) and (len(top) > 1 or not is_whole)
        return [by_row, by_column] if is_alike else []
    lists = [value for value in values if isinstance(value, list)]
    # The last list of a long file is cut short.
    lengths = set(map(len, lists if is_whole else lists[:-1] or lists))
    is_rectangle = len(lengths) == 1 and min(lengths) > 1 and not any(_row_lists(top))
    is_all_lists = all(
        isinstance(value, list) or _ABOUT_THE_FILE.fullmatch(key) for key, value in top.items()
    )
    if is_rectangle and (len(lists) > 1 or is_all_lists):
        return [by_column]
    is_mapping = len(set(map(type, values))) == 1 and (len(top) >= _MANY_KEYS or _are_numbers(top))
    return [by_row] if is_mapping and len(top) > 1 else []


def _row_lists(value: Mapping[str, Any], depth: int = 1) -> Iterator[str]:
    """The dotted keys of the lists of objects."""
    for key, item in value.items():
        if isinstance(item, list) and item and isinstance(item[0], dict):
            yield key
        elif isinstance(item, dict) and depth < _DEEPEST_KEY and not _are_numbers(item):
            yield from (f"{key}.{inner}" for inner in _row_lists(item, depth + 1))


def _are_numbers(keys: Mapping[str, Any]) -> bool:
    return all(key.isdecimal() for key in keys)


def _closed(start: str) -> str:
    """The start of a value, cut at its last comma and with its brackets closed. It is empty if the value ends."""
    open_brackets, closed = "", (0, "")
    for token in _TOKEN.finditer(start):
        mark = token[0]
        if mark == ",":
            closed = token.start(), open_brackets
        elif len(open_brackets) > _MOST_LEVELS:
            return ""
        elif mark in ("[", "{"):
            open_brackets = ("]" if mark == "[" else "}") + open_brackets
        elif mark in ("]", "}") and not (open_brackets := open_brackets[1:]):
            return ""
    return start[: closed[0]] + closed[1]


def _has_further_record(text: TextStream) -> bool:
    """A record a line looks like one object if the first is longer than the file's start."""
    if not text.stream.is_file or "\n" in text.head.strip():
        return False
    with closing(text.stream.unpacked()) as chunks:
        return any(b"}\n{" in chunk or b"}\r\n{" in chunk for chunk in chunks)
