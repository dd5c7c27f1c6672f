"""Moving the rows of finished tasks into drafts of their shards, while later tasks run."""

from __future__ import annotations

from collections.abc import Sequence

from mrtool.dataset.writing.drafts import Drafts, Forecast, Totals
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.spool import Span, remove_left_files, totals_of
from mrtool.dataset.writing.staging import Staging


class Drafting:
    """This collects the rows of one part, in order. Without a `sharding` they stay where their tasks put them.

    `total` is the size of all the part's tasks, if that is known. The first forecast stands, so a run that goes on
    from an interrupted one finds each row in the place that it would choose.
    """

    def __init__(
        self, staging: Staging, name: str, sharding: Sharding | None, total: int | None, *, is_part: bool
    ) -> None:
        self._staging, self._name, self._sharding = staging, name, sharding
        self._total, self._is_part = None if is_part else total, is_part
        self._totals, self._size_read = Totals(), 0
        self._waiting: dict[str, Sequence[Span]] = {}
        self._drafted: list[Span] = []
        self._drafts: Drafts | None = None

    def add(self, task: str, size: int, spans: Sequence[Span]) -> None:
        """Take the rows of a task whose outcome is saved under this name."""
        self._waiting[task] = spans
        self._totals, self._size_read = self._totals.plus(totals_of(spans)), self._size_read + size
        if not self._drafts and (forecast := self._forecast()):
            self._drafts = Drafts(self._staging, self._name, forecast)
        if self._drafts:
            for name, some in self._waiting.items():
                self._move(name, some, self._drafts)
            self._waiting.clear()

    def finish(self) -> list[Span]:
        """All rows."""
        if self._drafts:
            self._drafts.finish()
        return [*self._drafted, *(span for spans in self._waiting.values() for span in spans)]

    def close(self) -> None:
        if self._drafts:
            self._drafts.close()

    def _forecast(self) -> Forecast | None:
        if not self._sharding:
            return None
        if self._total and self._size_read:
            return self._sharding.foresee(self._totals.times(self._total / self._size_read))
        return self._sharding.foresee(self._totals, is_part=self._is_part)

    def _move(self, task: str, spans: Sequence[Span], drafts: Drafts) -> None:
        moved = [span.moved_to(drafts) for span in spans]
        self._staging.save(task, {**self._staging.load(task), "spans": [span.to_json() for span in moved]})
        remove_left_files(spans, moved)
        self._drafted += moved
