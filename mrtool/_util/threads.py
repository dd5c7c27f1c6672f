"""Work on other threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Threads(Executor):
    """A pool that goes on after the main thread has ended, when a `ThreadPoolExecutor` refuses all work.

    A script may leave its writing to a thread that it never joins. Calls start in the order given.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads: list[threading.Thread] = []
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._is_cancelled = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if len(self._threads) < self._count:
            thread = threading.Thread(target=self._work, daemon=True)
            # Some versions of Python start no thread that late. The caller then does the work.
            with suppress(RuntimeError):
                thread.start()
                self._threads.append(thread)
        future: Future[T] = Future()
        call = partial(fn, *args, **kwargs)
        if self._threads:
            self._calls.put((future, call))
        else:
            self._run(future, call)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_cancelled = cancel_futures
        threads, self._threads = self._threads, []
        for _ in threads:
            self._calls.put(None)
        if wait:
            for thread in threads:
                thread.join()

    def _work(self) -> None:
        while work := self._calls.get():
            self._run(*work)
            # An idle thread must not keep the last rows in memory.
            del work

    def _run(self, future: Future[Any], call: Callable[[], Any]) -> None:
        if self._is_cancelled:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


def prefetched(items: Generator[T, None, None], depth: int) -> Generator[T, None, None]:
    """The same items, of which another thread draws up to `depth` while the caller works on one."""

    def draw() -> list[T]:
        return list(islice(items, 1))

    with closing(items), Threads(1) as pool:
        pending = deque(pool.submit(draw) for _ in range(depth))
        while drawn := pending.popleft().result():
            pending.append(pool.submit(draw))
            yield from drawn
