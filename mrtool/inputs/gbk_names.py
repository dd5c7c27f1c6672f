"""Names in GBK, as Chinese Windows writes them into archives and as unpacking leaves them on the disk."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

_UNDECODED = re.compile("[\udc80-\udcff]")
_FIRST_OF_THREE_BYTES = "\u0800"


def decode(data: bytes, expect_gbk: bool = False) -> str:
    """UTF-8 or else GBK. Some short GBK is valid UTF-8 too, where `猫` reads `è`; `expect_gbk` decides that."""
    try:
        text = data.decode()
    except UnicodeError:
        return data.decode("gb18030")
    if expect_gbk and max(text, default="") < _FIRST_OF_THREE_BYTES:
        with suppress(UnicodeError):
            return data.decode("gb18030")
    return text


def readable(name: str, expect_gbk: bool = False) -> str:
    """A path in which Python stands for the bytes that are not UTF-8 with surrogates, as text."""
    if name.isascii():
        return name
    with suppress(UnicodeError):
        parts = name.encode(errors="surrogateescape").split(b"/")
        return "/".join(decode(part, expect_gbk) for part in parts)
    return name


def has_undecoded(names: Iterable[str]) -> bool:
    return any(_UNDECODED.search(name) for name in names if not name.isascii())
