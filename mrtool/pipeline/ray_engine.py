"""Running calls on a Ray cluster whose nodes share a disk with this machine."""

from __future__ import annotations

import faulthandler
import logging
import os
import pickle
import re
import signal
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mrtool.errors import MissingExtraError, MrtoolError, WorkerError, require
from mrtool.pipeline.replies import answer, unpack_answer
from mrtool.version import __version__

T = TypeVar("T")
Setting = tuple[Callable[[], Any], Callable[[Any], object]]
"""The functions that read and write one setting of this process."""

_START_ONE = "Start one with ray start --head, or name it with --ray-address."
_RETRIES = 3
_CONNECT_SECONDS = 5
_VERSIONS = re.compile(r"Ray: (\S+)\s+Python: (\S+)")


class RayEngine:
    """Calls write their files to the shared disk and return only descriptions. Ray repeats one whose worker dies."""

    def __init__(self, address: str | None, workers: int | None, work_folder: Path) -> None:
        self._setting = (__version__, Path.cwd(), work_folder)
        self._unfinished: set[Any] = set()
        with ExitStack() as cleanup:
            with undone_later(cleanup.enter_context(ExitStack()), logger="ray"):
                os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
                self._ray = require("ray", "ray")
                if not self._ray.is_initialized():
                    # A failed attempt leaves Ray half connected, so it is shut down too.
                    cleanup.callback(self._ray.shutdown)
                    self._connect(address or "auto")
            self._ahead = workers or 2 * max(1, int(self._ray.cluster_resources().get("CPU", 1)))
            self._remote = self._ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_run_on_node)
            self._cleanup = cleanup.pop_all()

    def run(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        pending: deque[Any] = deque()
        for call in calls:
            pending.append(self._remote.remote(*self._setting, pickle.dumps(call)))
            self._unfinished.add(pending[-1])
            if len(pending) >= self._ahead:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def close(self) -> None:
        with self._cleanup:
            for reference in self._unfinished:
                self._ray.cancel(reference, force=True)
            if self._unfinished:
                self._ray.wait(
                    list(self._unfinished), num_returns=len(self._unfinished), timeout=_CONNECT_SECONDS
                )

    def _connect(self, address: str) -> None:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        try:
            if port.isdigit():
                # Ray itself would go on trying for many minutes.
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except (OSError, ValueError, OverflowError) as error:
            raise WorkerError(f"No Ray cluster answers at {address}. {_START_ONE}") from error
        try:
            self._ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError, self._ray.exceptions.RayError) as error:
            raise self._explain(error, address) from error

    def _explain(self, error: Exception, address: str) -> MrtoolError:
        """Ray has no error classes for these causes, and some releases wrap them in a bare `ConnectionError`."""
        reasons = [reason for reason in map(str, _with_causes(error)) if reason.strip()]
        text = "\n".join(reasons)
        cluster = "The Ray cluster" if address == "auto" else f"The Ray cluster at {address}"
        if "ray[client]" in text:
            return MissingExtraError(
                f'A ray:// address needs Ray\'s client. Run: pip install "ray[client]=={self._ray.__version__}"'
            )
        if "Version mismatch" in text and len(versions := _VERSIONS.findall(text)) >= 2:
            theirs, ours = (f"Ray {ray} on Python {python}" for ray, python in versions[:2])
            return WorkerError(
                f"{cluster} runs {theirs}, but this is {ours}. Run mrtool with the cluster's versions of both."
            )
        if "Could not find any running Ray" in text:
            return WorkerError(f"No Ray cluster was found. {_START_ONE}")
        reason = " ".join(reasons[0].split()).rstrip(".") if reasons else type(error).__name__
        return WorkerError(f"{cluster} cannot be joined: {reason}. Check --ray-address and ray status.")

    def _result(self, reference: Any) -> Any:
        try:
            message = self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            reason = str(error).strip().rpartition("\n")[2].rstrip(".")
            raise WorkerError(
                f"Ray could not finish a task: {reason}. Every node needs mrtool {__version__}. "
                "Run the command again to go on."
            ) from error
        self._unfinished.discard(reference)
        return unpack_answer(message)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _run_on_node(version: str, folder: Path, work_folder: Path, message: bytes) -> bytes:
    def checked() -> Any:
        node = socket.gethostname()
        if version != __version__:
            raise WorkerError(
                f"Node {node} has mrtool {__version__}, not {version}. Install the same on all."
            )
        if not work_folder.is_dir():
            raise WorkerError(f"Node {node} cannot see {work_folder.parent}. All nodes must share that disk.")
        # Paths are as the user gave them, so that messages name them that way.
        if folder.is_dir():
            os.chdir(folder)
        return pickle.loads(message)()

    return answer(checked)


@contextmanager
def undone_later(cleanup: ExitStack, *, logger: str) -> Iterator[None]:
    """Have `cleanup` undo what Ray changes in the process within the block. Other settings are never written."""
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
