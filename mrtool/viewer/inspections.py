"""Inspecting the set that is on show, while its pages are served."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import suppress

from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError
from mrtool.format import records
from mrtool.inspection.api import Checks, examine
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.measurements import Facts
from mrtool.inspection.remedies import Remedies
from mrtool.inspection.report import Report
from mrtool.inspection.shards import measure_shard
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.batch import Batch
from mrtool.viewer.tallies import Tallies


class _CancelledError(Exception):
    pass


class Inspection(threading.Thread):
    """One pass over a set, for its findings and its tallies. It rests whenever a request holds the `turn`."""

    def __init__(
        self, found: ShardSet, checks: Checks, tallies: Tallies | None, turn: threading.Lock
    ) -> None:
        super().__init__(daemon=True)
        self._found, self._checks, self._turn = found, checks, turn
        self.tallies = tallies
        self.rows_seen = 0
        self.is_cancelled = False
        self.outcome: Report | Exception | None = None

    def run(self) -> None:
        try:
            shards = []
            for shard in self._found.shards:
                self._give_way()
                shards.append(measure_shard(shard))
            self.outcome = examine(
                Facts(self._found, Remedies(self._found, None), shards), self._checks, [self]
            )
        except _CancelledError:
            pass
        except Exception as error:  # The page shows it, and the rows can still be browsed.
            self.outcome = error

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        self._give_way()
        self.rows_seen += len(piece)
        if self.tallies:
            schema = self.tallies.needs
            # Rows that contradict their schema are a finding, and have no class or length to count.
            with suppress(FormatError):
                columns = {f.name: records.as_declared(f, piece.columns[f.name]) for f in schema.fields}
                self.tallies.add(Batch(schema, columns))

    def _give_way(self) -> None:
        with self._turn:
            if self.is_cancelled:
                raise _CancelledError
