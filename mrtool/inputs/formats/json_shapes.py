"""Whether a file that is one JSON object is one record, or holds a whole table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from mrtool._util.display import brief, listed
from mrtool.errors import Advice, DataError
from mrtool.inputs.blocks import TextStream
from mrtool.inputs.formats.json_stream import JsonScanner

SPLIT_NAMES, SPLIT_ROWS = ("columns", "header", "headers"), ("data", "rows", "values")
"""The keys of a table in the form `split`. The first of each is pandas' own."""

_ROW_KEYS = {"data", "rows", "records", "examples", "instances", "samples"}
_TEXT_KEYS = ("text", "content", "instruction", "prompt")
_CONVERSATION_KEYS = ("messages", "conversations", "conversation", "chosen", "prompt")
_KEYS_ARE = {"columns": "column", "index": "row"}
_ABOUT_THE_FILE = re.compile(r"version|description|license|split|name|count|total|code|status|msg|message")
_FILE_NAME = re.compile(r".+\.(jpe?g|png|bmp|tiff?|wav|mp[34]|flac|txt|npy)", re.IGNORECASE)
_DEEPEST_KEY = 3
_MOST_READINGS = 4
_LEVELS_SHOWN = _DEEPEST_KEY + 3
_MANY_KEYS = 50


class Shape(NamedTuple):
    form: str
    """One of `JSON_FORMS`."""
    key: str | None = None


RECORDS = Shape("records")


def lone_object(text: TextStream) -> dict[str, Any] | None:
    """The object that is the whole file. Of a long one, this is as much as the file's start holds."""
    scanner = JsonScanner.of_block(text.head_block())
    if scanner.next_character() != "{":
        return None
    found: dict[str, Any] | None = None
    try:
        whole = scanner.value()
        if text.is_all_in_head and not scanner.next_character():
            found = whole
    except DataError:
        if not (text.is_all_in_head or _has_further_record(text)):
            found = JsonScanner.of_block(text.head_block()).start_of_value(_LEVELS_SHOWN)
    return found


def shape_of(
    name: str, top: Mapping[str, Any], *, is_whole: bool, may_be_record: bool, is_lines: bool
) -> Shape:
    """The one plausible reading of an object. If there are several, this raises.

    `may_be_record` tells that there are other files, and `is_lines` that the file's name promises a record a line.
    """
    keys = (
        ["data"]
        if set(top) == {"schema", "data"} and isinstance(top["data"], list)
        else list(_row_lists(top))
    )
    usual = [key for key in keys if key.rpartition(".")[2] in _ROW_KEYS]
    if is_lines or _is_document(top):
        return _record_unless(name, top, [] if may_be_record else _under(usual))
    scalars = [key for key, value in top.items() if not isinstance(value, (list, dict))]
    if len(keys) == 1 and usual:
        # Pages of one table look just like records that each hold a list.
        if may_be_record and not all(map(_ABOUT_THE_FILE.fullmatch, scalars)):
            raise whole_table_error(name, top, _under(usual))
        return Shape("records", keys[0])
    tables: dict[str | None, Mapping[str, Any]] = {None: top}
    tables |= {
        key: top[key]
        for key in top
        if key in _ROW_KEYS and isinstance(top[key], dict) and top[key] and not keys
    }
    for key, table in tables.items():
        if form := _sure_form(table, is_whole):
            return Shape(form, key)
    # A folder may well have a record a file, each with an id or the like beside its lists.
    has_texts = any(isinstance(value, list) and str in map(type, value) for value in top.values())
    is_named = "name" in scalars and not (keys or has_texts)
    if may_be_record and (is_named or not all(map(_ABOUT_THE_FILE.fullmatch, scalars))):
        return RECORDS
    ways = [_as_form(form, key) for key, table in tables.items() for form in _possible_forms(table, is_whole)]
    return _record_unless(name, top, ways + _under(keys))


def whole_table_error(name: str, keys: Mapping[str, Any], ways: list[Advice]) -> DataError:
    return DataError(
        f"{name} is one JSON object, with the keys {listed(map(brief, keys))}. It may hold a whole table.",
        *ways,
        Advice("If the whole object is one row", json_form="records"),
    )


def _is_document(top: Mapping[str, Any]) -> bool:
    """Whether an object is a text, a conversation or a row of ids, whatever lists it has besides."""
    firsts = {key: type(value[0]) for key, value in top.items() if isinstance(value, list) and value}
    has_text = any(isinstance(top.get(key), str) for key in _TEXT_KEYS)
    return (
        not top or has_text or firsts.get("input_ids") is int or dict in map(firsts.get, _CONVERSATION_KEYS)
    )


def _record_unless(name: str, top: Mapping[str, Any], other_ways: list[Advice]) -> Shape:
    if other_ways:
        raise whole_table_error(name, top, other_ways)
    return RECORDS


def _as_form(form: str, key: str | None) -> Advice:
    if key is None:
        return Advice(f"If each key is a {_KEYS_ARE[form]}", json_form=form)
    return Advice(f"If each key under {key} is a {_KEYS_ARE[form]}", json_key=key, json_form=form)


def _under(keys: list[str]) -> list[Advice]:
    return [Advice(f"If the rows are under {key}", json_key=key) for key in keys[:_MOST_READINGS]]


def _sure_form(table: Mapping[str, Any], is_whole: bool) -> str | None:
    """The form, if the keys or the numbers of the rows show it."""
    has_names, has_rows = (not table.keys().isdisjoint(keys) for keys in (SPLIT_NAMES, SPLIT_ROWS))
    is_split = (
        has_names and table.keys() <= {*SPLIT_NAMES, *SPLIT_ROWS, "index"} and not any(_row_lists(table))
    )
    if is_split and all(isinstance(value, list) for value in table.values()) and (has_rows or not is_whole):
        return "split"
    if _are_objects(table) and _are_numbers(table) != all(map(_are_numbers, table.values())):
        return "index" if _are_numbers(table) else "columns"
    return None


def _possible_forms(top: Mapping[str, Any], is_whole: bool) -> list[str]:
    """The readings in which the keys are the columns, or the rows."""
    values = list(top.values())
    if _are_objects(top):
        is_alike = all(value.keys() & values[0].keys() for value in values) and (len(top) > 1 or not is_whole)
        return ["index", "columns"] if is_alike else []
    lists = [value for value in values if isinstance(value, list)]
    # The last list of a long file is cut short.
    lengths = set(map(len, lists if is_whole else lists[:-1] or lists))
    is_rectangle = len(lengths) == 1 and min(lengths) > 1 and not any(_row_lists(top))
    is_all_lists = all(
        isinstance(value, list) or _ABOUT_THE_FILE.fullmatch(key) for key, value in top.items()
    )
    if is_rectangle and (len(lists) > 1 or is_all_lists):
        return ["columns"]
    are_keys_data = len(top) >= _MANY_KEYS or _are_numbers(top) or all(map(_FILE_NAME.fullmatch, top))
    are_groups = (
        is_all_lists and len(lists) > 1 and all(isinstance(item, str) for some in lists for item in some)
    )
    is_mapping = len(top) > 1 and len(set(map(type, values))) == 1
    return ["index"] if is_mapping and (are_keys_data or are_groups) else []


def _row_lists(value: Mapping[str, Any], depth: int = 1) -> Iterator[str]:
    """The dotted keys of the lists of objects."""
    for key, item in value.items():
        if isinstance(item, list) and (isinstance(item[0], dict) if item else key in _ROW_KEYS):
            yield key
        elif isinstance(item, dict) and depth < _DEEPEST_KEY and not _are_numbers(item):
            yield from (f"{key}.{inner}" for inner in _row_lists(item, depth + 1))


def _are_objects(table: Mapping[str, Any]) -> bool:
    return all(isinstance(value, dict) and value for value in table.values())


def _are_numbers(keys: Mapping[str, Any]) -> bool:
    return all(key.isdecimal() for key in keys)


def _has_further_record(text: TextStream) -> bool:
    """A record a line looks like one object if the first is longer than the file's start."""
    if not text.stream.is_file or "\n" in text.head.strip():
        return False
    with closing(text.stream.unpacked()) as chunks:
        return any(b"}\n{" in chunk or b"}\r\n{" in chunk for chunk in chunks)
