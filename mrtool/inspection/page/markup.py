"""Building HTML in which text can never become markup, in English or in Chinese."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from html import escape
from pathlib import Path
from typing import Union

from mrtool._util.display import printable


class Html(str):
    """Finished markup. Any other string is text, and is escaped."""

    __slots__ = ()


Content = Union[str, None, Iterable["Content"]]
_VOID = {"img", "input", "link", "meta"}

is_chinese = ContextVar("is_chinese", default=False)
"""Whether a browser has asked the viewer for Chinese."""


def tag(name: str, /, *children: Content, **attributes: object) -> Html:
    """An element. In an attribute's name `_` stands for `-`, and a last one is dropped, as in `class_`.

    An attribute that is None is left out.
    """
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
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


def asset(module: str, name: str) -> Html:
    """A style sheet or a script that lies beside a module's file."""
    return Html(Path(module).with_name(name).read_text("utf-8"))


def worded(english: str, chinese: str) -> str:
    return chinese if is_chinese.get() else english


def row_name(number: int) -> str:
    return worded(f"row {number:,}", f"第 {number:,} 行")
