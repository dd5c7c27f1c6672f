"""Encoding batches on threads while the caller prepares the next. NumPy does most of it without the GIL."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from mrtool._util.processes import usable_cores
from mrtool.dataset.spool import Span, Spool
from mrtool.format import records
from mrtool.format.records import Records
from mrtool.model.batch import Batch

# With more, they would mostly wait for the GIL.
_MOST_THREADS = 4


class EncodingQueue:
    """The queue spools batches in the order given. They must not change until `flush` returns."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._threads = min(usable_cores(), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads)
        self._pending: deque[Future[Records]] = deque()
        self.rows = 0

    def add(self, rows: Batch | Records) -> None:
        self._pending.append(
            self._pool.submit(lambda: records.encode(rows) if isinstance(rows, Batch) else rows)
        )
        self.rows += len(rows)
        self.flush(leave=2 * self._threads)

    def flush(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._spool.add(self._pending.popleft().result())

    def truncate(self, rows: int) -> None:
        """Forget all but the first rows."""
        if rows < self.rows:
            self.flush()
            self._spool.truncate(rows)
            self.rows = rows

    def finish(self) -> list[Span]:
        self.flush()
        return self._spool.finish()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._spool.close()
