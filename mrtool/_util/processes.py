"""Processors, and starting another Python that sees the same modules as this one."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import IO


def python_command(module: str, function: str) -> list[str]:
    """The command that calls `function` of `module`.

    Unlike `multiprocessing` it never runs the user's script again, and unlike `-m` it imports nothing from
    the current folder. Ctrl-C reaches the whole process group, and is left to the parent.
    """
    code = (
        "import sys; sys.path[:] = sys.argv[1:]; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
        f"from {module} import {function}; {function}()"
    )
    return [sys.executable, "-c", code, *(entry for entry in sys.path if isinstance(entry, str))]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fill_standard_descriptors() -> None:
    """Put the null device on each of 0, 1 and 2 that is closed.

    The next file to be opened would otherwise get that number, and with it whatever a library prints.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def private_stdin() -> IO[bytes]:
    """Take a child's stdin for questions from the parent, and leave the null device in its place.

    On Windows, loading NumPy hangs while another thread is reading descriptor 0.
    """
    fill_standard_descriptors()
    channel = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return channel


def private_stdout() -> IO[bytes]:
    """Take a child's stdout for answers to the parent, and send whatever libraries print to stderr."""
    fill_standard_descriptors()
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The old stream would hold its text back, and lose it when the child is ended.
    sys.stdout = sys.stderr
    return channel


def describe_exit(code: int) -> str:
    """`was killed by SIGKILL`, or `ended with exit code 3`."""
    if -code in set(signal.Signals):
        return f"was killed by {signal.Signals(-code).name}"
    return f"ended with exit code {code}"
