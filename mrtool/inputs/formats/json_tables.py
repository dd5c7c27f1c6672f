"""A table inside one JSON object: rows under a key, or one of the forms that pandas writes.

Such an object may also be one record. Its start tells which, and where it does not, the run stops and asks.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from mrtool._util.display import MIB, brief, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.blocks import Block, TextStream
from mrtool.inputs.formats.json_files import SAMPLED_RECORDS, JsonFile, JsonRecords, loose_values
from mrtool.inputs.formats.json_stream import JsonScanner
from mrtool.inputs.options import MAX_RECORD_BYTES, ReadOptions
from mrtool.inputs.records import Opened, at_rows, in_order
from mrtool.model.chunks import Chunk, Item, Task

_INDEX = "index"
_ROWS_IN_A_TASK = 8192
_Columns = dict[str, list[Any]]

_SPLIT_NAMES, _SPLIT_ROWS = ("columns", "header", "headers"), ("data", "rows", "values")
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


def open_json(text: TextStream, options: ReadOptions, *, is_lines: bool, is_one_of_many: bool) -> Opened:
    """`is_lines` tells that the name or `--format` promises a record a line."""
    shape = Shape(options.json_form or RECORDS.form, options.json_key)
    is_undecided = options.may_ask and not (options.json_form or options.json_key)
    # Looking for the end of a long first line is not worth it where the name promises more lines.
    may_be_one_object = text.is_all_in_head or not is_lines
    top = _lone_object(text) if is_undecided and may_be_one_object else None
    if top is not None:
        shape = _shape_of(
            text.name, top, is_whole=text.is_all_in_head, may_be_record=is_one_of_many, is_lines=is_lines
        )
    if shape == RECORDS:
        return JsonFile(text, may_have_header=options.header)
    if shape.form == RECORDS.form and shape.key:
        return KeyedRows(text, shape.key, top, may_have_header=options.header)
    return PandasTable(
        TextStream(text.stream, replace(options, max_record_bytes=MAX_RECORD_BYTES)),
        shape,
        is_chosen=top is not None,
    )


class KeyedRows(JsonRecords):
    """An array of records somewhere in an object, which is streamed. `top` is given if the key is our own choice."""

    def __init__(
        self, text: TextStream, key: str, top: Mapping[str, Any] | None, *, may_have_header: bool
    ) -> None:
        self._text, self._key, self._top = text, key, top
        others = [name for name in top or () if not f"{key}.".startswith(f"{name}.")]
        rest = f", and left out {listed(others)}" if others else ""
        self.notes = list(text.notes)
        if top:
            self.notes.append(f"{text.name}: took the rows under the key {key}{rest}.")
        blocks = self._blocks(MIB // 4)
        first = next(blocks)
        # A pipe cannot be started again.
        self._rest_of_pipe = None if text.stream.is_file else chain([first], blocks)
        super().__init__(loose_values, first[0], may_have_header=may_have_header)

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        for block, share in self._rest_of_pipe or self._blocks(size):
            yield Task(partial(self.parser(columns), block), share)

    def _blocks(self, size: int) -> Iterator[tuple[Block, int]]:
        levels = self._key.count(".") + 2
        scanner = JsonScanner.of_text(self._text, size, levels)
        seen: list[str] = []
        if scanner.takes("{"):
            yield from self._search(scanner, "", levels - 1, seen)
        if seen and scanner.next_character():
            scanner.fail(
                "more follows the end of the object", "--json-key goes with a file that is one object."
            )
        if self._key not in seen:
            raise UsageError(
                f"--json-key is {self._key}, but the keys of {self._text.name} are {listed(seen, 20) or 'none'}."
            )

    def _search(
        self, scanner: JsonScanner, above: str, levels: int, seen: list[str]
    ) -> Iterator[tuple[Block, int]]:
        """Go through the members of an object, and add the first of their keys to `seen`."""
        for member in scanner.members():
            key = f"{above}{member}"
            if key == self._key or len(seen) < SAMPLED_RECORDS:
                seen.append(key)
            if key == self._key:
                if not scanner.takes("["):
                    raise UsageError(
                        f"{self._text.name} has no array under {key}. For an object, add --json-form."
                    )
                yield from scanner.item_blocks()
            elif self._key.startswith(f"{key}.") and scanner.takes("{"):
                yield from self._search(scanner, f"{key}.", levels - 1, seen)
            elif self._top and not above and member not in self._top and scanner.takes("["):
                # The file's start did not show this array, which may hold the rows just as well.
                if scanner.next_character() == "{":
                    ways = _under([self._key, key])
                    raise _whole_table_error(self._text.name, {**self._top, member: None}, ways)
                for _ in scanner.until("]"):
                    scanner.skip(levels - 1)
            else:
                scanner.skip(levels)


class PandasTable:
    """A row's values lie all over such a file, so it is read whole."""

    def __init__(self, text: TextStream, shape: Shape, *, is_chosen: bool) -> None:
        self._text, self._form = text, shape.form
        self.notes = list(text.notes)
        scanner = JsonScanner.of_text(
            text, MIB, 0, 'Save the table with to_json(orient="records", lines=True).'
        )
        table = scanner.value()
        if scanner.next_character():
            scanner.fail(
                "more follows the end of the object", "--json-form goes with a file that is one object."
            )
        for key in shape.key.split(".") if shape.key else ():
            table = table.get(key) if isinstance(table, dict) else None
        if not (isinstance(table, dict) and table):
            raise self._misfit(f"{shape.key or 'it'} is no object with keys")
        read = {"columns": self._by_column, "index": self._by_row, "split": self._split}[shape.form]
        if shape.key and is_chosen:
            self.notes.append(
                f"{text.name}: took the table under the key {shape.key}, and nothing beside it."
            )
        self._columns = self._with_index(*read(table))
        self.columns = list(self._columns)
        self.sample = [
            dict(zip(self.columns, row)) for row in islice(zip(*self._columns.values()), SAMPLED_RECORDS)
        ]

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        rows = len(next(iter(self._columns.values()), ()))
        for first in range(0, rows, _ROWS_IN_A_TASK):
            count = min(_ROWS_IN_A_TASK, rows - first)
            part = {
                n: c[first : first + count]
                for n, c in self._columns.items()
                if columns is None or n in columns
            }
            stored = self._text.stream.path.stat().st_size if self._text.stream.is_file else 0
            share = stored * count // rows
            yield Task(partial(_rows, part, self._text.name, first, count, share), share)

    def _by_column(self, table: dict[str, Any]) -> tuple[_Columns, list[Any]]:
        if all(isinstance(column, dict) for column in table.values()):
            index = list(dict.fromkeys(chain.from_iterable(table.values())))
            return {name: list(map(column.get, index)) for name, column in table.items()}, index
        lists = {name: column for name, column in table.items() if isinstance(column, list)}
        if len(set(map(len, lists.values()))) != 1:
            raise self._misfit("its keys do not hold lists of one length")
        if others := [name for name in table if name not in lists]:
            self.notes.append(f"{self._text.name}: left out {listed(others)}, which holds no list.")
        return lists, []

    def _by_row(self, table: dict[str, Any]) -> tuple[_Columns, list[Any]]:
        rows = [row if isinstance(row, dict) else {"value": row} for row in table.values()]
        names = dict.fromkeys(chain.from_iterable(rows))
        if len(names) * len(rows) > 100 * max(sum(map(len, rows)), 1000):
            raise self._misfit("its rows share hardly any key")
        return {name: [row.get(name) for row in rows] for name in names}, list(table)

    def _split(self, table: dict[str, Any]) -> tuple[_Columns, list[Any]]:
        names, rows = (
            next((table[k] for k in keys if k in table), None) for keys in (_SPLIT_NAMES, _SPLIT_ROWS)
        )
        index = table.get(_INDEX, [])
        if not (isinstance(names, list) and isinstance(rows, list) and isinstance(index, list)):
            raise self._misfit("it lacks the lists columns and data")
        if len(set(map(str, names))) < len(names) or len(index) not in (0, len(rows)):
            raise self._misfit("it has two columns of one name, or an index of another length")
        for number, row in enumerate(rows):
            if not isinstance(row, list) or len(row) != len(names):
                raise self._misfit(f"row {number}, {brief(row)}, has not a value for each column")
        return {str(name): [row[place] for row in rows] for place, name in enumerate(names)}, index

    def _with_index(self, columns: _Columns, index: list[Any]) -> _Columns:
        """The labels of the rows become a column, unless they only number them."""
        if set(map(str, index)) == set(map(str, range(len(index)))):
            return columns
        name = _INDEX
        while name in columns:
            name += "_"
        self.notes.append(f"{self._text.name}: the keys of its rows are the column {name}.")
        return {name: index, **columns}

    def _misfit(self, clause: str) -> DataError:
        return DataError(f"{self._text.name} does not fit --json-form {self._form}: {clause}.")


def _rows(columns: _Columns, name: str, first: int, count: int, size: int) -> Iterator[Item]:
    return in_order(Chunk(columns, at_rows(name, first), length=count), size)


def _lone_object(text: TextStream) -> dict[str, Any] | None:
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


def _shape_of(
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
            raise _whole_table_error(name, top, _under(usual))
        return Shape("records", keys[0])
    tables: dict[str | None, Mapping[str, Any]] = {None: top}
    if not keys:
        tables.update((key, inner) for key, inner in top.items() if key in _ROW_KEYS and _is_object(inner))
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


def _whole_table_error(name: str, keys: Mapping[str, Any], ways: list[Advice]) -> DataError:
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
        raise _whole_table_error(name, top, other_ways)
    return RECORDS


def _as_form(form: str, key: str | None) -> Advice:
    if key is None:
        return Advice(f"If each key is a {_KEYS_ARE[form]}", json_form=form)
    return Advice(f"If each key under {key} is a {_KEYS_ARE[form]}", json_key=key, json_form=form)


def _under(keys: list[str]) -> list[Advice]:
    return [
        Advice(f"To take the rows under {key}, and nothing beside them", json_key=key)
        for key in keys[:_MOST_READINGS]
    ]


def _sure_form(table: Mapping[str, Any], is_whole: bool) -> str | None:
    """The form, if the keys or the numbers of the rows show it."""
    if _is_split(table, is_whole):
        return "split"
    if _are_objects(table) and _are_numbers(table) != all(map(_are_numbers, table.values())):
        return "index" if _are_numbers(table) else "columns"
    return None


def _is_split(table: Mapping[str, Any], is_whole: bool) -> bool:
    if table.keys().isdisjoint(_SPLIT_NAMES) or not table.keys() <= {*_SPLIT_NAMES, *_SPLIT_ROWS, "index"}:
        return False
    if any(_row_lists(table)) or not all(isinstance(value, list) for value in table.values()):
        return False
    # The rows of a long file may begin after its start.
    return not is_whole or not table.keys().isdisjoint(_SPLIT_ROWS)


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


def _is_object(value: object) -> bool:
    return isinstance(value, dict) and bool(value)


def _are_objects(table: Mapping[str, Any]) -> bool:
    return all(map(_is_object, table.values()))


def _are_numbers(keys: Mapping[str, Any]) -> bool:
    return all(key.isdecimal() for key in keys)


def _has_further_record(text: TextStream) -> bool:
    """A record a line looks like one object if the first is longer than the file's start."""
    if not text.stream.is_file or "\n" in text.head.strip():
        return False
    with closing(text.stream.unpacked()) as chunks:
        return any(b"}\n{" in chunk or b"}\r\n{" in chunk for chunk in chunks)
