"""Inspecting the set that is on show, while its pages are served."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError
from mrtool.format import records
from mrtool.inspection.api import Checks, examine
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.measurements import Facts
from mrtool.inspection.remedies import Remedies
from mrtool.inspection.report import Report
from mrtool.inspection.shards import measure_shard
from mrtool.inspection.spread import Spread
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.batch import Batch
from mrtool.model.ragged import Ragged
from mrtool.model.schema import Schema
from mrtool.selection.subjects import BOX_COUNT, CLASSES, HEIGHT, SIZE, TOKEN_COUNT, WIDTH, Subjects

_MOST_CHARTS, _MOST_CLASSES = 5, 100_000


class Tallies:
    """The classes and lengths of a set. They are read as tests read them, so each bar leads to just its rows."""

    def __init__(self, subjects: Subjects) -> None:
        schema = subjects.schema
        names = [name for name in (TOKEN_COUNT, WIDTH, HEIGHT, BOX_COUNT) if name in subjects.derived]
        names = [name for name in names if name not in schema]
        told = {subjects.class_field, *(schema[name] for name in subjects.tokens.fields.values())}
        varying = (field for field in schema.fields if field.is_variable or not field.is_number)
        names += [f"{field.name}{SIZE}" for field in varying if field not in told]
        self._measured = {name: subject for name in names[:_MOST_CHARTS] if (subject := subjects.named(name))}
        self._class_subject = subjects.derived.get(CLASSES)
        read = {name for s in (*self._measured.values(), self._class_subject) if s for name in s.fields}
        self.needs = Schema(tuple(f for f in schema.fields if f.name in read) or schema.fields[:1])
        self.rows = 0
        self.classes: Counter[int | str] = Counter()
        """The rows that have each label. It is empty if there are too many labels for them to be classes."""
        self.spreads = {name: Spread() for name in self._measured}

    def add(self, batch: Batch) -> None:
        self.rows += len(batch)
        for name, subject in self._measured.items():
            self.spreads[name].add(subject.values(batch).values)
        if self._class_subject:
            self.classes.update(_rows_by_label(self._class_subject.values(batch)))
        if len(self.classes) > _MOST_CLASSES:
            self.classes, self._class_subject = Counter(), None


def _rows_by_label(labels: Ragged) -> dict[int | str, int]:
    values = labels.values.astype(np.int64) if labels.values.dtype.kind == "f" else labels.values
    distinct, places = np.unique(values, return_inverse=True)
    if labels.lengths.max() > 1:
        owners = np.repeat(np.arange(len(labels)), labels.lengths)
        places = np.unique(owners * len(distinct) + places) % len(distinct)
    return dict(zip(distinct.tolist(), np.bincount(places).tolist()))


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
