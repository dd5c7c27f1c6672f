"""The classes and lengths of a set. They are read as tests read them, so each bar leads to just its rows."""

from __future__ import annotations

from collections import Counter

import numpy as np

from mrtool.inspection.spread import Spread
from mrtool.model.batch import Batch
from mrtool.model.ragged import Ragged
from mrtool.model.schema import Schema
from mrtool.selection.subjects import BOX_COUNT, CLASSES, HEIGHT, SIZE, TOKEN_COUNT, WIDTH, Subjects

_MOST_CHARTS, _MOST_CLASSES = 5, 100_000


class Tallies:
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
