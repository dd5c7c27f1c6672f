"""Processors, and starting another Python that sees the same modules as this one."""

from __future__ import annotations

import os
import signal
import sys
from typing import IO


def python_command(module: str, function: str) -> list[str]:
    """The command that calls `function` of `module`.

    Unlike `multiprocessing` it never runs the user's script again, and unlike `-m` it imports nothing from
    the current folder.
    """
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function}; {function}()"
    return [sys.executable, "-c", code, *(entry for entry in sys.path if isinstance(entry, str))]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def private_stdout() -> IO[bytes]:
    """In a child: take stdout for answers to the parent, and send whatever libraries print to stderr."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return channel


def describe_exit(code: int) -> str:
    """`was killed by SIGKILL`, or `ended with exit code 3`."""
    if -code in set(signal.Signals):
        return f"was killed by {signal.Signals(-code).name}"
    return f"ended with exit code {code}"
