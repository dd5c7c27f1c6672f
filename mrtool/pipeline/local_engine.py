"""Running calls on the processors of this machine."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any, TypeVar

from mrtool._util.processes import describe_exit, private_stdin, private_stdout, python_command, usable_cores
from mrtool.errors import WorkerError
from mrtool.pipeline.replies import answer, unpack_answer

T = TypeVar("T")

# More would mostly wait on one disk, and a container often sees far more processors than it may use.
_MOST_DEFAULT_WORKERS = 16
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}


def default_workers() -> int:
    return min(usable_cores(), _MOST_DEFAULT_WORKERS)


class LocalEngine:
    """Worker processes, started only when there is more than one call to make."""

    def __init__(self, workers: int) -> None:
        self._count = workers
        self._threads = ThreadPoolExecutor(workers)
        self._own = threading.local()
        self._lock = threading.Lock()
        self._workers: list[_Worker] = []
        self._is_closed = False

    def run(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        calls = iter(calls)
        first = list(islice(calls, 1 if self._count == 1 else 2))
        if len(first) < 2:
            yield from (call() for call in chain(first, calls))
            return
        pending: deque[Future[T]] = deque()
        try:
            for call in chain(first, calls):
                pending.append(self._threads.submit(self._call, pickle.dumps(call)))
                while pending and (len(pending) > 2 * self._count or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def close(self) -> None:
        """End all workers, whatever they are doing."""
        with self._lock:
            self._is_closed = True
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _call(self, message: bytes) -> Any:
        with self._lock:
            if self._is_closed:
                raise WorkerError("The workers were stopped.")
            if not hasattr(self._own, "worker"):
                self._own.worker = _Worker()
                self._workers.append(self._own.worker)
        return self._own.worker.call(message)


class _Worker:
    def __init__(self) -> None:
        pipe = subprocess.PIPE
        command = python_command(__name__, "_serve")
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env={**os.environ, **_ONE_THREAD})
        assert self._process.stdin
        assert self._process.stdout
        self._questions, self._answers = self._process.stdin, self._process.stdout

    def call(self, message: bytes) -> Any:
        reply = None
        with suppress(OSError):
            _send(self._questions, message)
            reply = _receive(self._answers)
        if reply is None:
            raise WorkerError(
                f"A worker {describe_exit(self._process.wait())}, perhaps for lack of memory. "
                "Run the command again to go on, with fewer --workers if it recurs."
            )
        return unpack_answer(reply)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.wait()
        self._answers.close()
        with suppress(OSError):
            self._questions.close()


def _serve() -> None:
    """Run the parent's calls in a worker process."""
    questions, answers = private_stdin(), private_stdout()
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(questions, messages), daemon=True).start()
    try:
        while True:
            _send(answers, answer(lambda: pickle.loads(messages.get())()))
    finally:
        # The parent is gone, or a call asked to exit. A normal exit would abort on the pipe that is being read.
        os._exit(1)


def _listen(questions: IO[bytes], messages: queue.SimpleQueue[bytes]) -> None:
    try:
        while (message := _receive(questions)) is not None:
            messages.put(message)
    finally:
        # The parent is gone, and the next run may already own the work files.
        os._exit(1)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8, "little"))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    size = int.from_bytes(pipe.read(8), "little")
    message = pipe.read(size)
    return message if size and len(message) == size else None
