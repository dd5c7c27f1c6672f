"""JSON objects as typed records, which give back all that they were read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, Union, get_args, get_origin

_Self = TypeVar("_Self", bound="JsonObject")


@dataclass(frozen=True)
class JsonObject:
    """A field takes the key of its name, if the value has the field's type and is not its default.

    The types are read at run time, so a subclass's module does not postpone its annotations.
    """

    others: Mapping[str, Any] = field(default_factory=dict)
    """Every other key, as it was read. A `...` keeps the place of one that a field took."""

    @classmethod
    def from_json(cls: type[_Self], document: Mapping[str, Any]) -> _Self:
        blank, kinds = cls(), {known.name: known.type for known in fields(cls)}
        read = {
            key: _read(value, kinds[key])
            for key, value in document.items()
            if key in kinds and key != "others"
        }
        taken = {key: value for key, value in read.items() if value not in (None, getattr(blank, key))}
        return cls({**document, **dict.fromkeys(taken, ...)}, **taken)

    def to_json(self) -> dict[str, Any]:
        blank, document = type(self)(self.others), dict(self.others)
        for key, value in vars(self).items():
            if key != "others" and value != getattr(blank, key):
                document[key] = value.to_json() if isinstance(value, JsonObject) else value
        return {key: value for key, value in document.items() if value is not ...}


def _read(value: Any, kind: Any) -> Any:
    """The value as the type `kind`, or None if it is of another."""
    kind = get_args(kind)[0] if get_origin(kind) is Union else kind
    if get_origin(kind) is None and issubclass(kind, JsonObject):
        return kind.from_json(value) if isinstance(value, Mapping) else None
    return value if type(value) is (get_origin(kind) or kind) else None
