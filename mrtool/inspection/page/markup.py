"""Building HTML in which text can never become markup."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import Any, Union

from mrtool._util.display import format_size, printable


class Html(str):
    """Finished markup. Any other string is text, and is escaped."""

    __slots__ = ()


Content = Union[str, None, Iterable["Content"]]
_VALUES = 12
_VOID = {"img", "meta"}


def tag(name: str, /, *children: Content, **attributes: object) -> Html:
    """An element. In an attribute's name `_` stands for `-`, and a last one is dropped, as in `class_`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(str(value)))}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{pairs}>" + ("" if name in _VOID else f"{joined(children)}</{name}>"))


def joined(content: Content) -> Html:
    if content is None or isinstance(content, Html):
        return content or Html()
    if isinstance(content, str):
        return Html(escape(printable(content, keep="\n\t\u200c\u200d")))
    return Html("".join(map(joined, content)))


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def cell(value: Any, limit: int) -> str:
    """A stored value as short text, in which a string has at most `limit` characters."""
    if isinstance(value, bytes):
        return format_size(len(value))
    if isinstance(value, str):
        return shortened(value, limit)
    items = ", ".join(map(str, value.reshape(-1)[:_VALUES]))
    return f"[{items}{', …' if value.size > _VALUES else ''}]" if value.ndim else items
