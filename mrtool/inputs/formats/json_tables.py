"""A table inside one JSON object: rows under a key, or one of the forms that pandas writes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from mrtool._util.display import MIB, brief, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.blocks import Block, TextStream
from mrtool.inputs.formats.json_files import SAMPLED_RECORDS, JsonFile, JsonRecords, loose_values
from mrtool.inputs.formats.json_shapes import (
    RECORDS,
    SPLIT_NAMES,
    SPLIT_ROWS,
    Shape,
    lone_object,
    shape_of,
    whole_table_error,
)
from mrtool.inputs.formats.json_stream import JsonScanner
from mrtool.inputs.options import MAX_RECORD_BYTES, ReadOptions
from mrtool.inputs.records import Opened, at_rows, in_order
from mrtool.model.chunks import Chunk, Item, Task

_INDEX = "index"
_ROWS_IN_A_TASK = 8192
_Columns = dict[str, list[Any]]


def open_json(text: TextStream, options: ReadOptions, *, is_lines: bool, is_one_of_many: bool) -> Opened:
    """`is_lines` tells that the name or `--format` promises a record a line."""
    shape = Shape(options.json_form or RECORDS.form, options.json_key)
    is_undecided = options.may_ask and not (options.json_form or options.json_key)
    # Looking for the end of a long first line is not worth it where the name promises more lines.
    may_be_one_object = text.is_all_in_head or not is_lines
    top = lone_object(text) if is_undecided and may_be_one_object else None
    if top is not None:
        shape = shape_of(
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
                    ways = [
                        Advice(f"If the rows are under {name}", json_key=name) for name in (self._key, key)
                    ]
                    raise whole_table_error(self._text.name, {**self._top, member: None}, ways)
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
            next((table[k] for k in keys if k in table), None) for keys in (SPLIT_NAMES, SPLIT_ROWS)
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
