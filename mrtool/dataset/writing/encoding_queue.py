"""The way of a `Writer`'s batches to the disk: on threads, mostly without the GIL, while the caller makes the next."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future

from mrtool._util.display import KIB
from mrtool._util.processes import usable_cores
from mrtool._util.threads import Threads
from mrtool.dataset.writing.drafts import ONE_PAGE, Drafts, Forecast, Totals
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.spool import Span, Spool
from mrtool.dataset.writing.staging import Staging
from mrtool.format import records
from mrtool.format.records import Records
from mrtool.model.batch import Batch

# With more, they would mostly wait for the GIL.
_MOST_THREADS = 4
# Rows of this size come faster than a disk takes them. If they outgrew one page, it would lag behind for nothing.
_LARGE_ROW = 32 * KIB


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


class DraftingSpool:
    """This spool drafts the set that the rows so far would make, and moves them when the forecast changes.

    Without a `sharding` it drafts nothing.
    """

    def __init__(self, staging: Staging, sharding: Sharding | None) -> None:
        self._staging, self._sharding = staging, sharding
        self._spool = Spool(staging.folder / "rows")
        self._totals = Totals()
        self._drafts: Drafts | None = None
        self._tried: set[Forecast | None] = {None}

    def add(self, records: Records) -> None:
        self._totals = self._totals.plus(
            Totals(len(records), len(records.blobs.values), len(records.raws.values))
        )
        forecast = self._sharding.foresee(self._totals) if self._sharding else None
        # Totals that waver about a limit must not move the rows again and again.
        if forecast not in self._tried:
            self._follow(forecast)
        elif self._drafts and self._drafts.forecast != forecast:
            self._follow(None)
        self._spool.add(records)

    def truncate(self, rows: int) -> None:
        """Forget all but the first rows."""
        self._spool.truncate(rows)

    def finish(self) -> list[Span]:
        if self._drafts:
            self._drafts.finish()
        return self._spool.finish()

    def close(self) -> None:
        if self._drafts:
            self._drafts.close()
        self._spool.close()

    def _follow(self, forecast: Forecast | None) -> None:
        if self._drafts:
            self._drafts.finish()
        self._tried.add(forecast)
        has_large_rows = self._totals.nbytes >= _LARGE_ROW * self._totals.rows
        is_eager = not (forecast and forecast.geometry == ONE_PAGE and has_large_rows)
        self._drafts = Drafts(self._staging, "rows", forecast, is_eager=is_eager) if forecast else None
        self._spool.move_to(self._drafts)
