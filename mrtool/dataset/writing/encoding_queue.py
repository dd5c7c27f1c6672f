"""Encoding and spooling batches on threads, mostly without the GIL, while the caller prepares the next."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future

from mrtool._util.processes import usable_cores
from mrtool._util.threads import Threads
from mrtool.dataset.writing.drafting_spool import DraftingSpool
from mrtool.dataset.writing.spool import Span
from mrtool.format import records
from mrtool.format.records import Records
from mrtool.model.batch import Batch

# With more, they would mostly wait for the GIL.
_MOST_THREADS = 4


class EncodingQueue:
    """The queue spools batches in the order given. They must not change until `flush` returns."""

    def __init__(self, spool: DraftingSpool) -> None:
        self._spool = spool
        self._threads = min(usable_cores(), _MOST_THREADS)
        self._pool = Threads(self._threads)
        self._spooler = Threads(1)
        self._pending: deque[Future[None]] = deque()
        self.rows = 0

    def add(self, rows: Batch | Records) -> None:
        encoded = self._pool.submit(lambda: records.encode(rows) if isinstance(rows, Batch) else rows)
        self._pending.append(self._spooler.submit(lambda: self._spool.add(encoded.result())))
        self.rows += len(rows)
        self.flush(leave=2 * self._threads)

    def flush(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending.popleft().result()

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
        self._spooler.shutdown(cancel_futures=True)
        self._pool.shutdown(cancel_futures=True)
        self._spool.close()
