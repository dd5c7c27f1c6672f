"""Progress bars on stderr."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mrtool._util.display import printable

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LOOKS = 0.5


@contextmanager
def progress_bar(label: str, total: int | None, *, unit: str = "B", show: bool) -> Iterator[Advance]:
    """Yield a thread-safe function that advances a bar, drawn only if `show` and stderr is a terminal."""
    if not _is_drawn(show):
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


@contextmanager
def watching_bar(label: str, total: int, bytes_done: Callable[[], int], *, show: bool) -> Iterator[None]:
    """A bar for work in other processes, which cannot advance it. A thread asks how far they have come."""
    if not _is_drawn(show):
        yield
        return

    is_over = threading.Event()

    def watch() -> None:
        with progress_bar(label, total, show=show) as advance:
            shown = 0
            while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
                done = max(shown, bytes_done())
                advance(done - shown)
                shown = done

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()


def _is_drawn(show: bool) -> bool:
    return show and sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()
