"""Running calls on a Ray cluster whose nodes share a disk with this machine."""

from __future__ import annotations

import logging
import os
import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from mrtool.conversion.answers import answer, unpack_answer
from mrtool.errors import WorkerError, require
from mrtool.version import __version__

T = TypeVar("T")

_RETRIES = 3
_CONNECT_SECONDS = 5


class RayEngine:
    """Calls write their files to the shared disk and return only descriptions. Ray repeats one whose worker dies."""

    def __init__(self, address: str | None, workers: int | None, work_folder: Path) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray = require("ray", "ray")
        self._owns_connection = not self._ray.is_initialized()
        if self._owns_connection:
            self._connect(address or "auto")
        self._ahead = workers or 2 * max(1, int(self._ray.cluster_resources().get("CPU", 1)))
        self._remote = self._ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_run_on_node)
        self._setting = (__version__, Path.cwd(), work_folder)
        self._unfinished: set[Any] = set()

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
        for reference in self._unfinished:
            self._ray.cancel(reference, force=True)
        if self._unfinished:
            self._ray.wait(
                list(self._unfinished), num_returns=len(self._unfinished), timeout=_CONNECT_SECONDS
            )
        if self._owns_connection:
            self._ray.shutdown()

    def _connect(self, address: str) -> None:
        try:
            host, _, port = address.removeprefix("ray://").rpartition(":")
            if port.isdigit():
                # Ray itself would go on trying for many minutes.
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            self._ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, OverflowError) as error:
            place = "was found" if address == "auto" else f"answers at {address}"
            raise WorkerError(
                f"No Ray cluster {place}. Start one with ray start --head, or name it with --ray-address."
            ) from error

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
