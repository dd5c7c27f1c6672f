"""Undoing what a library changes in the process that hosts mrtool."""

from __future__ import annotations

import faulthandler
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

Setting = tuple[Callable[[], Any], Callable[[Any], object]]
"""The functions that read and write one setting."""


@contextmanager
def undone_later(cleanup: ExitStack, *, logger: str) -> Iterator[None]:
    """Have `cleanup` undo what the block changes. Settings that the block leaves alone are never written."""
    variables = dict(os.environ)
    settings = [(read, write, read()) for read, write in _settings(logging.getLogger(logger))]
    try:
        yield
    finally:
        for name in {name for name, _ in variables.items() ^ os.environ.items()}:
            cleanup.callback(_set_variable, name, variables.get(name))
        for read, write, before in settings:
            if read() != before:
                cleanup.callback(write, before)


def _settings(logger: logging.Logger) -> Iterator[Setting]:
    yield lambda: logger.level, logger.setLevel
    yield lambda: sys.excepthook, partial(setattr, sys, "excepthook")
    yield faulthandler.is_enabled, lambda is_on: faulthandler.enable() if is_on else faulthandler.disable()
    # None stands for a handler that was not set from Python, which cannot be put back.
    if signal.getsignal(signal.SIGTERM) is not None:
        yield partial(signal.getsignal, signal.SIGTERM), partial(signal.signal, signal.SIGTERM)
    if sys.platform != "win32":
        import resource

        files = resource.RLIMIT_NOFILE
        yield partial(resource.getrlimit, files), partial(resource.setrlimit, files)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
