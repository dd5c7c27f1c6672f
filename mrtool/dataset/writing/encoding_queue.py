"""The way of a `Writer`'s batches to the disk: on threads, mostly without the GIL, while the caller makes the next."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future

from mrtool._util.processes import usable_cores
from mrtool._util.threads import Threads
from mrtool.dataset.writing.drafts import Drafts, Totals
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.spool import Span, Spool
from mrtool.dataset.writing.staging import Staging
from mrtool.format import records
from mrtool.format.records import Records
from mrtool.model.batch import Batch

# With more, they would mostly wait for the GIL.
_MOST_THREADS = 4


class EncodingQueue:
    """The queue spools batches in the order given. They must not change until `flush` returns.

    Given a `sharding`, it drafts the shards as soon as the rows so far are enough to foresee them.
    """

    def __init__(self, staging: Staging, sharding: Sharding | None) -> None:
        self._staging, self._sharding = staging, sharding
        self._spool = Spool(staging.folder / "rows")
        self._totals = Totals()
        self._drafts: Drafts | None = None
        self._threads = min(usable_cores(), _MOST_THREADS)
        self._pool = Threads(self._threads)
        self._spooler = Threads(1)
        self._pending: deque[Future[None]] = deque()
        self.rows = 0

    def add(self, rows: Batch | Records) -> None:
        encoded = self._pool.submit(lambda: records.encode(rows) if isinstance(rows, Batch) else rows)
        self._pending.append(self._spooler.submit(lambda: self._store(encoded.result())))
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
        if self._drafts:
            self._drafts.finish()
        return self._spool.finish()

    def close(self) -> None:
        self._spooler.shutdown(cancel_futures=True)
        self._pool.shutdown(cancel_futures=True)
        if self._drafts:
            self._drafts.close()
        self._spool.close()

    def _store(self, encoded: Records) -> None:
        if self._sharding and not self._drafts:
            added = Totals(len(encoded), len(encoded.blobs.values), len(encoded.raws.values))
            self._totals = self._totals.plus(added)
            if forecast := self._sharding.foresee(self._totals):
                self._drafts = Drafts(self._staging, "rows", forecast)
                self._spool.move_to(self._drafts)
        self._spool.add(encoded)
