"""`run`: a script in a Python of its own, so that its arguments, exit code and tracebacks stay its own."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.dataset.writing.written_set import WrittenSet
from mrtool.errors import UsageError
from mrtool.mindrecord import ledger

_STARTUP = Path(__file__).absolute().with_name("startup")


@dataclass(frozen=True)
class RunResult:
    """How a script ended, and what it and its child processes wrote."""

    exit_code: int
    """The script's own, or 1 if that is 0 although a set is `uncommitted`. As in `subprocess`, a signal is negative."""
    sets: tuple[WrittenSet, ...]
    uncommitted: tuple[Path, ...]
    """The names of sets that were opened but not committed, and so were not written."""


def run(script: PathLike, arguments: Sequence[object] = (), *, geometry: str | None = None) -> RunResult:
    """Run a script as `python` would, with mrtool's FileWriter and FileReader in the place of MindSpore's.

    By default all its sets share one small geometry. `geometry` may be `fit` or `stock` instead.
    """
    if geometry not in (None, "fit", "stock"):
        raise UsageError(f"The geometry is fit or stock, not {geometry!r}.")
    if isinstance(arguments, str):
        raise UsageError(f"The arguments must be a list, such as {arguments.split()!r}.")
    with tempfile.TemporaryDirectory(prefix="mrtool-run-") as folder:
        variables = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
            "MRTOOL_RUN_PREFIX": os.path.realpath(sys.prefix),
            ledger.FOLDER_VARIABLE: folder,
            ledger.GEOMETRY_VARIABLE: geometry or "",
        }
        command = [sys.executable, os.fspath(script), *map(str, arguments)]
        # Descriptors stay open for a script that is given a pipe by name, such as /dev/fd/63.
        with subprocess.Popen(command, env=variables, close_fds=False) as process, _passing_signals(process):
            process.wait()
        sets, uncommitted = ledger.read_ledger(Path(folder))
    has_lost_rows = process.returncode == 0 and uncommitted
    return RunResult(1 if has_lost_rows else process.returncode, sets, uncommitted)


@contextmanager
def _passing_signals(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Leave it to the script how it ends when this process is told to."""

    def pass_on(number: int, _frame: object) -> None:
        # A terminal has sent its Ctrl-C to the script as well.
        if number != signal.SIGINT or not (os.name == "nt" or any(map(os.isatty, (0, 1, 2)))):
            process.send_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, pass_on) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
