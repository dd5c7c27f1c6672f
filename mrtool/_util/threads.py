"""Overlapping two steps of a stream."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Generator[T, None, None], depth: int) -> Generator[T, None, None]:
    """The same items, of which another thread draws up to `depth` while the caller works on one."""

    def draw() -> list[T]:
        return list(islice(items, 1))

    with closing(items), ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(draw) for _ in range(depth))
        while drawn := pending.popleft().result():
            pending.append(pool.submit(draw))
            yield from drawn
