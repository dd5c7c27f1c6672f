"""Running transfers side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from mrtool.storage.base import Content

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_WORKERS = 8


def in_parallel(work: Callable[[T], R], items: Iterable[T], workers: int) -> list[R]:
    """The results in order. After a failure or Ctrl-C, no further item is started."""
    items = list(items)
    if workers == 1 or len(items) <= 1:
        return [work(item) for item in items]

    from concurrent.futures import ThreadPoolExecutor, as_completed

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def files_at_once(contents: Iterable[Content], workers: int) -> int:
    """How many files to send together, given that the parts of each also travel side by side."""
    return max(1, workers // max([1, *(len(content.parts) for content in contents)]))
