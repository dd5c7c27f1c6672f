"""What the user may say about the columns of any table."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from mrtool._util.arguments import whole_number
from mrtool._util.display import listed
from mrtool.errors import UsageError
from mrtool.inputs.nested_columns import is_within
from mrtool.model.schema import TYPES, Field
from mrtool.sources.record_parts import checked_unlabelled
from mrtool.sources.table.cell_text import INTEGER, MisspeltError, parse_number

Names = Union[str, Sequence[str]]
FillValue = Union[str, int, float]
Fill = Union[FillValue, Mapping[str, FillValue], None]

EVERY_NUMBER = "*"
"""The fill under this key is for every column of numbers that has none of its own."""


class Choices:
    """The options of a `Table`, or the fewer of a `TFRecord`, checked and each in one form."""

    def __init__(self, source: Any) -> None:
        self.select, self.drop = names_in(source.select), names_in(source.drop)
        self.load = names_in(getattr(source, "load", ()))
        self.types: Mapping[str, str] = source.types or {}
        fill, root = source.fill, getattr(source, "root", None)
        fills = fill if isinstance(fill, Mapping) else {} if fill is None else {EVERY_NUMBER: fill}
        self.fills = {column: str(value) for column, value in fills.items()}
        self.decimal: str | None = getattr(source, "decimal", None)
        self.root = None if root is None else Path(root)
        self.save_schema = None if source.save_schema is None else Path(source.save_schema)
        self.unlabelled = checked_unlabelled(source.unlabelled)
        self.trusts_labels = bool(source.trust_labels or self.unlabelled == "keep")
        self.can_fold = hasattr(source, "stack")
        self.stack = {
            name: [pattern.strip() for pattern in given.split(",")] if isinstance(given, str) else list(given)
            for name, given in (getattr(source, "stack", None) or {}).items()
        }
        group, self.remainder = getattr(source, "group", None), getattr(source, "remainder", None)
        self.group = None if group is None else whole_number(group, "--group", 1)
        if self.remainder is not None and not (self.group and self.remainder in ("drop", "keep")):
            raise UsageError("--remainder is drop or keep, and goes with --group.")
        if not all(self.stack.values()):
            raise UsageError("Each field of --stack needs a column.")
        for column, kind in self.types.items():
            if kind not in (*TYPES, "json"):
                raise UsageError(
                    f"--type gives {column} the type {kind!r}. The types are {listed(TYPES)}, json."
                )
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal is a point or a comma, not {self.decimal!r}.")
        if self.root and not (self.load and self.root.is_dir()):
            raise UsageError(
                f"--root must be a folder, and goes with --load. {root} is where its paths would start."
            )

    @property
    def named(self) -> list[str]:
        """The columns that the user wants something of."""
        return [*self.select, *self.load, *self.types, *(name for name in self.fills if name != EVERY_NUMBER)]

    def check_names(self, columns: Collection[str], mapped: Iterable[str]) -> None:
        named = {
            "--select": self.select,
            "--drop": self.drop,
            "--load": self.load,
            "--type": [name for name in self.types if name not in self.stack],
            "--fill": set(self.fills) - {EVERY_NUMBER},
            "--map": mapped,
        }
        for option, names in named.items():
            matches = is_within if option in ("--select", "--drop") else operator.eq
            for name in names:
                if not any(matches(column, name) for column in columns):
                    raise UsageError(
                        f"{option} names the column {name}, but the columns are {listed(columns, 20)}."
                    )

    def keeps(self, column: str) -> bool:
        is_selected = not self.select or any(is_within(column, name) for name in self.select)
        return is_selected and not any(is_within(column, name) for name in self.drop)

    def fill_for(self, column: str, field: Field) -> FillValue | None:
        """A fill for all numbers may be a fraction that an integer field has no use for, and the reverse."""
        text = self.fills.get(column, self.fills.get(EVERY_NUMBER) if field.is_number else None)
        if text is None or not field.is_number:
            return text
        try:
            return parse_number(text, ".,", whole=not self.is_fraction(column))
        except MisspeltError:
            raise UsageError(f"--fill gives {text!r} for {column}, whose values are numbers.") from None

    def type_of_fill(self, column: str) -> str:
        """The type of a column that holds nothing but its fill."""
        if self.is_fraction(column):
            return "float64"
        return "int64" if INTEGER.fullmatch(self.fills[column]) else "string"

    def is_fraction(self, column: str) -> bool:
        """Whether the column's fill is a number that no integer field holds."""
        try:
            text = self.fills.get(column, self.fills.get(EVERY_NUMBER, "0"))
            return not float(text.replace(",", ".")).is_integer()
        except ValueError:
            return False


def names_in(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
