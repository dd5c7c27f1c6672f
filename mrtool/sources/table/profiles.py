"""What kinds of value each column holds, gathered task by task."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import DataError
from mrtool.inputs.formats.json_values import CrowdedError
from mrtool.inputs.formats.tfrecord_files import ByteStrings
from mrtool.model.chunks import Chunk, Reject, Task, where_at
from mrtool.sources.table import cell_text
from mrtool.sources.table.columns import EXACT_IN_FLOAT64, MOST_DIMENSIONS, Column, Numbers, columns_of

_ANY_NUMBER = "|".join(
    form.pattern.replace(r"\.", "[.,]")
    for form in (
        cell_text.INTEGER,
        cell_text.DECIMAL,
        cell_text.DOTTED,
        cell_text.FORMATTED,
        cell_text.NOT_FINITE,
    )
)
_MAY_NOT_BE_TEXT = re.compile(rf"\s*(\[|({_ANY_NUMBER})\s*\Z)|{cell_text.NO_VALUE.pattern}\Z")
# Of ASCII letters, only those of words like NaN, null and inf can begin such a text.
_MAY_BEGIN_OTHER = np.array([not bytes([code]).isalpha() or code in b"NnIi" for code in range(256)])
_LONGEST_INTEGER = 400


class Kind(Enum):
    MISSING = auto()
    BLANK = auto()
    """Text like NA or none at all, which is a missing number but a good string."""
    BOOLEAN = auto()
    INTEGER = auto()
    LARGE = auto()
    """An integer that no float holds exactly."""
    HUGE = auto()
    """An integer beyond int64."""
    FLOAT = auto()
    NOT_FINITE = auto()
    """Text like NaN, which is a float among numbers and a word among words."""
    POINT = auto()
    """A decimal point in a file of semicolons."""
    DOTTED = auto()
    """A number like 1.234 in such a file, whose point may be a thousands mark."""
    COMMA = auto()
    """A decimal comma in such a file."""
    GROUPED = auto()
    """A number like 1,234 in such a file."""
    STRAY_COMMA = auto()
    """A number like 1,5 in any other file, where it may well be a list."""
    STRAY_DOTTED = auto()
    """A number like 1.234 in any other file."""
    FORMATTED = auto()
    """A number like $1,234.50."""
    TEXT = auto()
    BYTES = auto()
    BYTE_STRINGS = auto()
    ARRAY = auto()
    EMPTY_LIST = auto()
    CUT_LIST = auto()
    """An array that NumPy printed without its middle, like [1 2 ... 9]."""
    UNEVEN = auto()
    """Lists of numbers in a list that do not make a rectangle."""
    NESTED = auto()

    # Kinds are counted for each value, and the hash of `Enum` is a call in Python.
    __hash__ = object.__hash__


ABSENT = {Kind.MISSING, Kind.BLANK, Kind.EMPTY_LIST}


@dataclass
class Sighting:
    """How often a kind was seen, and the first time."""

    count: int
    where: str
    value: str


@dataclass
class Profile:
    """One column."""

    kinds: dict[Kind, Sighting] = field(default_factory=dict)
    inside: set[Kind] = field(default_factory=set)
    """The kinds in its arrays."""
    dtypes: set[str] = field(default_factory=set)
    """The narrowest field types for its numbers."""
    shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """The shape of the arrays of each number of dimensions, with -1 for a size that differs."""
    ranks: Counter[int] = field(default_factory=Counter)
    is_cells: bool = False

    def count(self, kinds: Iterable[Kind]) -> int:
        return sum(self.kinds[kind].count for kind in kinds if kind in self.kinds)

    def add_shape(self, shape: tuple[int, ...], count: int) -> None:
        known = self.shapes.get(len(shape), shape)
        self.shapes[len(shape)] = tuple(a if a == b else -1 for a, b in zip(known, shape))
        self.ranks[len(shape)] += count

    def update(self, later: Profile) -> None:
        for kind, sighting in later.kinds.items():
            self.kinds.setdefault(kind, Sighting(0, sighting.where, sighting.value)).count += sighting.count
        for rank, shape in later.shapes.items():
            self.add_shape(shape, later.ranks[rank])
        self.inside |= later.inside
        self.dtypes |= later.dtypes
        self.is_cells |= later.is_cells


@dataclass
class TableProfile:
    """All columns, in the order in which they first appear."""

    profiles: dict[str, Profile] = field(default_factory=dict)
    rows: int = 0
    first_reject: str | None = None

    def update(self, later: TableProfile) -> None:
        for name, profile in later.profiles.items():
            self.profiles.setdefault(name, Profile()).update(profile)
        self.rows += later.rows
        self.first_reject = self.first_reject or later.first_reject


def survey(task: Task, decimal: str | None, as_text: Collection[str]) -> TableProfile:
    """Bad records are passed over here, and reported when the rows are converted."""
    found = TableProfile()
    for item in task.read():
        if isinstance(item, Chunk):
            columns = columns_of(item)
            profiles = {
                name: Profile() if name in as_text else _profile(name, column, item.where, decimal)
                for name, column in columns.items()
            }
            found.update(TableProfile(profiles, len(item)))
        elif isinstance(item, Reject):
            found.update(TableProfile(first_reject=str(item)))
    return found


def _profile(name: str, column: Column, where: Callable[[int], str], decimal: str | None) -> Profile:
    profile = Profile(is_cells=bool(column.delimiter))
    if column.holds:
        profile.kinds[Kind.TEXT if column.holds is str else Kind.BYTES] = Sighting(
            len(column), where(0), "text"
        )
        return profile
    if not column.numbers and (parts := column.around_gaps):
        for rows, part in sorted(parts, key=lambda part: part.rows[0]):
            profile.update(_profile(name, part, partial(where_at, where, rows), decimal))
    elif not (column.numbers and _add_numbers(profile, column.numbers, column, where, decimal)):
        _add_values(profile, name, column, where, decimal)
    if column.dtype is not None:
        profile.dtypes = {field_type(column.dtype)}
    return profile


def _add_values(
    profile: Profile, name: str, column: Column, where: Callable[[int], str], decimal: str | None
) -> None:
    texts = column.texts(_MAY_BEGIN_OTHER)
    if texts is None:
        kinds = [_kind_of(value, profile) for value in column.values]
    elif not (odd := list(filter(_MAY_NOT_BE_TEXT.match, dict.fromkeys(texts)))):
        profile.kinds[Kind.TEXT] = Sighting(len(column), where(0), brief(column.first()))
        return
    else:
        try:
            known = {text: _kind_of_text(text, profile, column.delimiter, decimal) for text in odd}
        except CrowdedError as error:
            row = column.values.index(max(odd, key=len))
            raise DataError(
                f"{where(row)}, column {name}: the list {error}. Add --type {name}=string to keep it as text."
            ) from None
        kinds = list(map(known.get, column.values, repeat(Kind.TEXT)))
    for kind, count in Counter(kinds).items():
        row = kinds.index(kind)
        profile.kinds[kind] = Sighting(count, where(row), brief(column.values[row]))


def field_type(dtype: np.dtype[Any]) -> str:
    """The narrowest that holds every value of a dtype; for uint64, half of them."""
    if dtype.kind == "f":
        return "float32" if dtype.itemsize <= 4 else "float64"
    return "int32" if np.can_cast(dtype, np.int32) else "int64"


def _add_numbers(
    profile: Profile, numbers: Numbers, column: Column, where: Callable[[int], str], decimal: str | None
) -> bool:
    """Add a block of numbers to the profile. Return False if the values must be looked at one by one."""
    flat = numbers.flat
    if flat.dtype.kind == "f":
        kind = Kind.FLOAT
        if column.delimiter and not numbers.shape:
            if decimal == "," or column.delimiter == ";":
                return False
            if not decimal and _are_all_dotted(column):
                kind = Kind.STRAY_DOTTED
    elif flat.dtype.kind == "b":
        kind = Kind.BOOLEAN
    else:
        kind = _kind_of_integer(max(int(flat.max()), -int(flat.min()) - 1))
        if kind is Kind.HUGE or (kind is Kind.LARGE and column.dtype is None and not numbers.shape):
            return False
    if kind is not Kind.BOOLEAN:
        profile.dtypes.add(field_type(flat.dtype))
    if numbers.shape:
        profile.inside.add(kind)
        profile.add_shape(numbers.shape, len(column))
        kind = Kind.ARRAY
    example = {Kind.ARRAY: "a list", Kind.BOOLEAN: "true or false"}.get(kind, "a number")
    profile.kinds[kind] = Sighting(len(column), where(0), example)
    return True


def _are_all_dotted(column: Column) -> bool:
    """The first cell mostly settles it, and then no string is made of the others."""

    def is_dotted(cell: str) -> bool:
        return bool(cell_text.MAYBE_DOTTED.fullmatch(cell)) or cell.lstrip("-").isdigit()

    return is_dotted(column.first()) and all(map(is_dotted, column.values))


def _kind_of_text(text: str, profile: Profile, delimiter: str | None, decimal: str | None) -> Kind:
    return _kind_of_cell(text.strip(), profile, delimiter, decimal) if delimiter else _kind_of_scalar(text)


def _kind_of_cell(cell: str, profile: Profile, delimiter: str, decimal: str | None) -> Kind:
    if cell_text.NO_VALUE.fullmatch(cell):
        return Kind.BLANK
    if cell_text.INTEGER.fullmatch(cell):
        return _kind_of_integer(int(cell[:_LONGEST_INTEGER]))
    if cell.startswith("["):
        value = cell_text.parse_list(cell)
        if value is None:
            return Kind.CUT_LIST if cell_text.is_cut_list(cell) else Kind.TEXT
        return _kind_of_list(value, profile)
    if cell_text.NOT_FINITE.fullmatch(cell):
        return Kind.NOT_FINITE
    if cell_text.DOTTED.fullmatch(cell):
        if decimal == ",":
            return (
                Kind.FLOAT if "," in cell else _kind_of_integer(int(cell[:_LONGEST_INTEGER].replace(".", "")))
            )
        if "," in cell and delimiter == ";" and not decimal:
            return Kind.COMMA
    with_point = cell.replace(",", ".")
    if not cell_text.DECIMAL.fullmatch(with_point) or math.isinf(float(with_point)):
        return Kind.FORMATTED if cell_text.FORMATTED.fullmatch(cell) else Kind.TEXT
    return _kind_of_fraction(cell, delimiter, decimal)


def _kind_of_fraction(cell: str, delimiter: str, decimal: str | None) -> Kind:
    if "," not in cell and "." not in cell:
        return Kind.FLOAT
    if decimal:
        return Kind.FLOAT if decimal in cell else Kind.TEXT
    if delimiter != ";":
        if "," in cell:
            return Kind.STRAY_COMMA
        return Kind.STRAY_DOTTED if cell_text.MAYBE_DOTTED.fullmatch(cell) else Kind.FLOAT
    if "," in cell:
        return Kind.GROUPED if cell_text.MAYBE_GROUPED.fullmatch(cell) else Kind.COMMA
    return Kind.DOTTED if cell_text.MAYBE_DOTTED.fullmatch(cell) else Kind.POINT


def _kind_of_integer(value: int) -> Kind:
    if abs(value) < EXACT_IN_FLOAT64:
        return Kind.INTEGER
    return Kind.LARGE if -(2**63) <= value < 2**63 else Kind.HUGE


def _kind_of_scalar(value: object) -> Kind:
    if isinstance(value, str):
        if cell_text.NO_VALUE.fullmatch(value):
            return Kind.BLANK
        return Kind.NOT_FINITE if cell_text.NOT_FINITE.fullmatch(value) else Kind.TEXT
    if isinstance(value, bool):
        return Kind.BOOLEAN
    if isinstance(value, int):
        return _kind_of_integer(value)
    if isinstance(value, (float, np.floating)):
        return Kind.FLOAT
    if value is None:
        return Kind.MISSING
    return Kind.BYTES if isinstance(value, bytes) or cell_text.is_spelt_bytes(value) else Kind.NESTED


def _kind_of(value: object, profile: Profile) -> Kind:
    if isinstance(value, ByteStrings):
        if not value:
            return Kind.EMPTY_LIST
        return Kind.BYTES if len(value) == 1 else Kind.BYTE_STRINGS
    if isinstance(value, np.ndarray):
        profile.dtypes.add(field_type(value.dtype))
        return _kind_of_list(value.tolist(), profile)
    return _kind_of_list(value, profile) if isinstance(value, list) else _kind_of_scalar(value)


def _kind_of_list(value: list[Any], profile: Profile) -> Kind:
    shape: list[int] = []
    items = [value]
    while items and all(type(item) is list for item in items):
        if len(set(map(len, items))) > 1:
            return Kind.UNEVEN
        if len(shape) >= MOST_DIMENSIONS - 1:
            return Kind.NESTED
        shape.append(len(items[0]))
        items = list(chain.from_iterable(items))
    if not items:
        return Kind.EMPTY_LIST
    if list in map(type, items):
        return Kind.UNEVEN
    inside = set(map(_kind_of_scalar, items))
    if not inside.isdisjoint({Kind.TEXT, Kind.BLANK, Kind.BYTES, Kind.NESTED, Kind.HUGE}):
        return Kind.NESTED
    profile.inside |= inside
    profile.add_shape(tuple(shape), 1)
    return Kind.ARRAY
