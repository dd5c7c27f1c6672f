"""Options that hold several values: `A,B`, or a repeated `KEY=VALUE`."""

from collections.abc import Iterable
from typing import Optional

from mrtool.errors import UsageError


def parse_names(text: Optional[str]) -> Optional[list[str]]:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def parse_pairs(items: Optional[Iterable[str]], option: str, form: str) -> dict[str, str]:
    """The values of a repeated option by key. `form`, such as `FIELD=COLUMN`, is for the message."""
    pairs: dict[str, str] = {}
    for item in items or ():
        key, equals, value = item.partition("=")
        if not (key and equals):
            raise UsageError(f"{option} takes {form}, not {item!r}.")
        if key in pairs:
            raise UsageError(f"{option} names {key} twice. Remove one.")
        pairs[key] = value
    return pairs
