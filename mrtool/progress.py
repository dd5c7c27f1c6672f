"""Progress bars on stderr."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mrtool.display import printable

Advance = Callable[[int], None]


@contextmanager
def progress_bar(label: str, total: int | None, *, unit: str = "B", show: bool) -> Iterator[Advance]:
    """Yield a thread-safe function that advances a bar, drawn only if `show` and stderr is a terminal."""
    if not (show and sys.stderr.isatty()):
        yield lambda _amount: None
        return

    from tqdm import tqdm

    lock = threading.Lock()
    divisor = 1024 if unit == "B" else 1000
    with tqdm(
        desc=printable(label), total=total, unit=unit, unit_scale=True, unit_divisor=divisor, leave=False
    ) as bar:

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
