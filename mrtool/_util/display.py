"""Numbers, sizes and users' text, as people read them."""

from __future__ import annotations

import re
import reprlib
import unicodedata
from collections.abc import Iterable
from typing import Any

from mrtool.errors import UsageError, shortened

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

_LONGEST_ITEM = 200
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?(b)?\s*", re.IGNORECASE)
# Controls, direction overrides, lone surrogates and line separators could rewrite a terminal.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def format_size(size: float) -> str:
    """`1536` as `1.5 KiB`."""
    if size < KIB:
        return f"{size:.0f} B" if size == int(size) else f"{size:.1f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        size /= KIB
        if size < KIB or unit == "TiB":
            break
    return f"{size:.1f} {unit}"


def parse_size(size: str | int) -> int:
    """Bytes in `500MB` (powers of 1000), or in `2GiB` or `2G` (powers of 1024)."""
    match = _SIZE.fullmatch(str(size))
    if match:
        number, prefix, binary, suffix = match.groups()
        base = 1000 if suffix and not binary else KIB
        count = int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))
        if count > 0:
            return count
    raise UsageError(f"{size!r} is not a size. Write it like 500MB or 2GiB.")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `1,024 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, and how many follow."""
    texts = [shortened(str(item), _LONGEST_ITEM) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def brief(value: object) -> str:
    """A short `repr`, for quoting a value in a message."""
    # Only what the message shows is spelt out, since a value may take hundreds of megabytes.
    if isinstance(value, bytes) and len(value) > 2 * _LONGEST_ITEM:
        value = value[:_LONGEST_ITEM] + value[-_LONGEST_ITEM:]
    shown: Any = value
    if hasattr(value, "strides") and hasattr(value, "dtype") and shown.ndim:
        shown = shown[(slice(reprlib.aRepr.maxlist + 1),) * shown.ndim]
    return shortened(reprlib.repr(shown.tolist() if hasattr(shown, "tolist") else shown), _LONGEST_ITEM)


def printable(text: str, keep: str = "") -> str:
    """`text` with whatever a terminal would act on written as an escape, except the characters in `keep`."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE and char not in keep else char
        for char in text
    )
