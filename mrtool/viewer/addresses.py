"""The address of each view. It holds all that the view shows, so it can be reloaded and kept."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qs, urlencode

from mrtool._util.display import brief
from mrtool.errors import UsageError


@dataclass(frozen=True)
class Address:
    set: int | None = None
    """The place of the set in the list. None shows the list, if there are several."""
    where: tuple[str, ...] = ()
    find: str | None = None
    marked: int | None = None
    """With 1, only marked rows are shown."""
    finding: int | None = None
    """The place in the report of the finding whose rows are shown."""
    shuffle: int | None = None
    """The seed."""
    at: int | None = None
    """The place in the order of the rows at which the page starts. Without a shuffle, that is a row's number."""
    before: int | None = None
    """The place before which the page ends, so that it is filled backwards."""
    row: int | None = None
    """The row that is shown whole."""

    @classmethod
    def parse(cls, query: str) -> Address:
        given = parse_qs(query)
        numbers: dict[str, Any] = {
            name: whole(given[name][-1])
            for name in ("set", "marked", "finding", "shuffle", "at", "before", "row")
            if name in given
        }
        return cls(where=tuple(given.get("where", ())), find=given.get("find", [None])[-1], **numbers)

    @property
    def pairs(self) -> list[tuple[str, object]]:
        lists = {name: value if name == "where" else [value] for name, value in vars(self).items()}
        return [(name, item) for name, items in lists.items() for item in items if item is not None]

    def but(self, **changes: Any) -> Address:
        """Another view, from its start unless the changes say where."""
        return replace(replace(self, at=None, before=None, row=None), **changes)

    def __str__(self) -> str:
        return f"?{urlencode(self.pairs)}"


def whole(text: str) -> int:
    digits = text.strip().replace(",", "")
    if not (digits.isdecimal() and len(digits) < 18):
        raise UsageError(f"{brief(text)} is not a whole number from 0 up.")
    return int(digits)
