"""A call's result or error on its way from a worker to the process that asked for it."""

from __future__ import annotations

import pickle
import traceback
from collections.abc import Callable
from typing import Any


class _RemoteError(Exception):
    """The traceback of an error in a worker, for `--debug`."""


def answer(call: Callable[[], object]) -> bytes:
    """Make a call, and pack what it returns or raises."""
    try:
        return pickle.dumps((call(), None))
    except Exception as error:
        trace = traceback.format_exc()
        try:
            message = pickle.dumps((error, trace))
            pickle.loads(message)
        except Exception:
            # Some libraries' errors cannot be pickled, or cannot be made again from their pickle.
            message = pickle.dumps((RuntimeError(repr(error)), trace))
        return message


def unpack_answer(message: bytes) -> Any:
    """Return what the call returned, or raise what it raised."""
    value, trace = pickle.loads(message)
    if trace:
        raise value from _RemoteError(trace)
    return value
