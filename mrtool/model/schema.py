"""What a row holds: named fields, each with a type and perhaps a shape."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.errors import SchemaError

INTEGER_TYPES = ("int32", "int64")
FLOAT_TYPES = ("float32", "float64")
TYPES = (*INTEGER_TYPES, *FLOAT_TYPES, "string", "bytes")
FIELD_NAME = re.compile(r"[0-9A-Za-z_]+")
# A row is at most 256 MiB and a value takes at least a byte.
MAX_ARRAY_VALUES = 1 << 28
# A SQLite table has at most 2,000 columns. An index takes eight, and two for each field.
MAX_INDEX_FIELDS = 996

_SMALL_INTEGERS = (
    "MindRecord has neither 8-bit nor 16-bit integers. Use int32: "
    "small values in an int32 array already take only one or two bytes each."
)
_TYPE_ADVICE = {
    **dict.fromkeys(("int8", "uint8", "int16", "uint16"), _SMALL_INTEGERS),
    **dict.fromkeys(("uint32", "uint64", "int", "long"), "Use int64."),
    **dict.fromkeys(("float16", "bfloat16", "float"), "Use float32."),
    "double": "Use float64.",
    "bool": "Use int32, with 0 and 1.",
    "str": "Use string.",
}


@dataclass(frozen=True)
class Field:
    """One column. A number type with a `shape` is an array, and one size in it may be -1."""

    name: str
    type: str
    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not FIELD_NAME.fullmatch(self.name):
            raise SchemaError(f"The field name {self.name!r} may hold only ASCII letters, digits and _.")
        if self.type not in TYPES:
            advice = _TYPE_ADVICE.get(str(self.type), f"The types are {listed(TYPES)}.")
            raise SchemaError(f"Field {self.name} cannot have the type {brief(self.type)}. {advice}")
        if self.shape is not None:
            self._check_shape(self.shape)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if not self.is_number:
            raise SchemaError(f"Field {self.name} is {self.type}, which cannot have a shape. Remove it.")
        if not shape:
            raise SchemaError(f"Field {self.name} has an empty shape. For a scalar, leave the shape out.")
        if any(type(size) is not int or size == 0 or size < -1 for size in shape) or shape.count(-1) > 1:
            raise SchemaError(
                f"Field {self.name} has the shape {brief(list(shape))}. "
                "Sizes must be positive integers, with at most one -1."
            )
        if self.size > MAX_ARRAY_VALUES:
            raise SchemaError(f"Field {self.name} has {self.size:,} values, more than fit in a 256 MiB row.")

    @property
    def is_integer(self) -> bool:
        return self.type in INTEGER_TYPES

    @property
    def is_number(self) -> bool:
        return self.type in INTEGER_TYPES or self.type in FLOAT_TYPES

    @property
    def is_array(self) -> bool:
        return self.shape is not None

    @property
    def is_variable(self) -> bool:
        """Whether this is an array whose shape has a -1."""
        return -1 in (self.shape or ())

    @property
    def is_blob(self) -> bool:
        """Whether values go in the blob record. All others go in the raw record."""
        return self.is_array or self.type == "bytes"

    @property
    def size(self) -> int:
        """Values in a row; with a -1 in the shape, the number of which a row holds a multiple."""
        return abs(math.prod(self.shape or ()))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of a number field; uint8 for the others."""
        return np.dtype(self.type if self.is_number else "uint8")

    @property
    def type_and_shape(self) -> str:
        return self.type if self.shape is None else f"{self.type} {list(self.shape)}"

    def holds(self, other: Field) -> bool:
        """Whether every value of the other field is one of this field too, as `[4]` is of `[-1]`."""
        ours, theirs = self.shape or (), other.shape or ()
        sizes_agree = len(ours) == len(theirs) and all(a in (-1, b) for a, b in zip(ours, theirs))
        return self.type == other.type and sizes_agree

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type} if self.shape is None else {"type": self.type, "shape": list(self.shape)}

    @classmethod
    def from_json(cls, name: str, entry: object) -> Field:
        if not isinstance(entry, Mapping) or "type" not in entry:
            raise SchemaError(f'Field {name} is {brief(entry)}. Write it like {{"type": "int32"}}.')
        if unknown := set(entry) - {"type", "shape"}:
            raise SchemaError(f"Field {name} has the key {listed(unknown)}; only type and shape are known.")
        shape = entry.get("shape")
        if shape is None:
            return cls(name, entry["type"])
        if not isinstance(shape, (list, tuple)):
            raise SchemaError(f"Field {name} has the shape {brief(shape)}. Write it as a list, like [128].")
        return cls(name, entry["type"], tuple(int(n) if isinstance(n, np.integer) else n for n in shape))


@dataclass(frozen=True)
class Schema:
    """The fields of a set. `index_fields` of None leaves the choice to the writer."""

    fields: tuple[Field, ...]
    description: str = ""
    index_fields: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not self.fields:
            raise SchemaError("A schema needs at least one field.")
        if len(self._by_name) < len(self.fields):
            raise SchemaError(f"A field is named twice among {listed(self.names)}.")
        chosen = self.index_fields or ()
        allowed = {field.name for field in self.raw_fields}
        for name in chosen:
            if name not in allowed:
                raise SchemaError(
                    f"{brief(name)} cannot be an index field: it must be a scalar or a string of the schema "
                    f"({listed(sorted(allowed)) or 'there is none'})."
                )
        if _valid_columns(chosen) != chosen:
            raise SchemaError(
                f"The index fields {listed(chosen)} become SQL columns, so they must differ by more than "
                "case, and none may be INC or start with a digit."
            )

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    def __getitem__(self, name: str) -> Field:
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    def only(self, names: Iterable[str]) -> Schema:
        """These fields, once each, in the order given."""
        return Schema(tuple(self[name] for name in dict.fromkeys(names)))

    def with_strings_as_bytes(self) -> Schema:
        """The fields to ask a reader for, if it is to leave strings as UTF-8."""
        return Schema(tuple(Field(f.name, "bytes") if f.type == "string" else f for f in self.fields))

    @cached_property
    def blob_fields(self) -> tuple[Field, ...]:
        """Arrays and bytes, in the order in which they are stored."""
        return tuple(self[name] for name in sorted(self.names) if self[name].is_blob)

    @cached_property
    def raw_fields(self) -> tuple[Field, ...]:
        """Scalars and strings, in the order in which they are stored."""
        return tuple(self[name] for name in sorted(self.names) if not self[name].is_blob)

    def describe(self, name: str) -> str | None:
        """The type and shape of a field, or None if the schema lacks it."""
        return self[name].type_and_shape if name in self else None

    def with_default_index(self, *, every_raw_field: bool = False) -> Schema:
        """Settle the index fields if none were chosen: the integer scalars, or all that FileWriter takes."""
        if self.index_fields is not None:
            return self
        names = (field.name for field in self.raw_fields if every_raw_field or field.is_integer)
        return replace(self, index_fields=_valid_columns(names))

    def to_json(self) -> dict[str, dict[str, Any]]:
        """The schema in the form that MindSpore's FileWriter takes."""
        return {field.name: field.to_json() for field in self.fields}

    @classmethod
    def from_json(
        cls, fields: Mapping[str, Any], description: str = "", index_fields: Iterable[str] | None = None
    ) -> Schema:
        return cls(
            tuple(Field.from_json(name, entry) for name, entry in fields.items()),
            description,
            None if index_fields is None else tuple(index_fields),
        )


def check_index_size(names: Sequence[str]) -> None:
    """Refuse more index fields than an index can hold."""
    if len(names) > MAX_INDEX_FIELDS:
        raise SchemaError(
            f"There are {len(names):,} index fields, but MindSpore's index holds at most {MAX_INDEX_FIELDS}. "
            "In index_fields, name only those that a sampler selects by; the others are stored all the same."
        )


def fitting_index(names: tuple[str, ...], most: int = MAX_INDEX_FIELDS) -> tuple[str, ...]:
    """Index fields that nobody asked for: all if there are at most `most`, or else `label` or the first."""
    if len(names) <= most:
        return names
    return ("label",) if "label" in names else names[:1]


def _valid_columns(names: Iterable[str]) -> tuple[str, ...]:
    """Those names that can stand together as columns of MindSpore's index."""
    taken = {"inc"}
    valid = []
    for name in names:
        if name.lower() not in taken and not name[0].isdigit():
            taken.add(name.lower())
            valid.append(name)
    return tuple(valid)
