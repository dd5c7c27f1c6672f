"""The files that all readers of this process keep open, within one budget."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

_MOST_FILES = 256

lock = threading.RLock()
"""A fork waits for this. Hold it around SQLite, whose own locks would stay taken in the child for ever."""

# The least recently used comes first. Each step on it is atomic, so a finalizer needs no lock.
_idle: OrderedDict[object, Any] = OrderedDict()


class _Closable(Protocol):
    def close(self) -> None: ...


_File = TypeVar("_File", bound=_Closable)


class FileSlot(Generic[_File]):
    """A slot keeps one file open between uses, while there is room. A copy or a forked child opens its own."""

    # At exit, a finalizer can run after Python has cleared the names of this module.
    _idle_files = _idle

    def __init__(self) -> None:
        self._key = object()

    def borrow(self, open_file: Callable[[], _File]) -> _File:
        """The file, which nobody else uses or closes until `give_back`. A `with` block would slow every row."""
        file: _File | None = _idle.pop(self._key, None)
        if file is None:
            _close_all_but(_budget() - 1)
            file = open_file()
        return file

    def give_back(self, file: _File) -> None:
        if _idle.setdefault(self._key, file) is not file:
            file.close()

    def close(self) -> None:
        if (file := self._idle_files.pop(self._key, None)) is not None:
            file.close()

    def __del__(self) -> None:
        self.close()


def _budget() -> int:
    """A quarter of the process's limit, since the rest of the program needs files too."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(limit // 4, _MOST_FILES) if limit > 0 else _MOST_FILES


def _close_all_but(count: int) -> None:
    with suppress(KeyError):
        while len(_idle) > count:
            with lock:
                _idle.popitem(last=False)[1].close()


def _after_fork_in_child() -> None:
    # Inherited files share their positions with the parent's.
    _close_all_but(0)
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=_after_fork_in_child
    )
