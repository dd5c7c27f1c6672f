"""How many rows or boxes each class has, for the summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from mrtool.dataset.writing.spool import Span
from mrtool.model.roles import label_field
from mrtool.pipeline.job import Job
from mrtool.pipeline.result import INPUT, ClassCount, ClassTable
from mrtool.pipeline.row_order import LabelReader

# A field with more or longer values than these holds no classes, and its counts would grow with the data.
_MOST_CLASSES = 100_000
_LONGEST_NAME = 200


def count_classes(job: Job, parts: Mapping[str, Sequence[Span]], scope: str) -> ClassTable | None:
    """The classes of these rows, if a field has them; or else what the source has counted."""
    field = label_field(job.schema, job.plan.label_field)
    if field is None or job.plan.metadata.boxes.field:
        return classes_of_input(job)
    reader = LabelReader(job.schema, field.name)
    counts: dict[str, Counter[Any]] = {part: Counter() for part in parts}
    for part, spans in parts.items():
        for span in spans:
            found = reader.count(span)
            counts[part].update(found)
            if len(counts[part]) > _MOST_CLASSES or max(len(str(label)) for label in found) > _LONGEST_NAME:
                return None
    return _named(job, field.name, counts, scope)


def classes_of_input(job: Job) -> ClassTable | None:
    """The classes as the source counted them while it planned, if it did."""
    label = label_field(job.schema, job.plan.label_field)
    field = job.plan.metadata.boxes.field or (label and label.name)
    counts = job.plan.class_counts
    return _named(job, field, counts, INPUT) if field and any(counts.values()) else None


def _named(job: Job, field: str, counts: Mapping[str, Mapping[Any, int]], scope: str) -> ClassTable:
    """A class that the header names is listed even if it has no row."""
    metadata = job.plan.metadata
    labels = {label for some in counts.values() for label in some}
    is_numbered = not any(isinstance(label, str) for label in labels)
    names = dict(enumerate(metadata.class_names(field) or metadata.classes or ())) if is_numbered else {}
    # Where labels have gaps, the header names each gap by its number.
    labels.update(label for label, name in names.items() if name != str(label))
    classes = (
        ClassCount(label, names.get(label), {part: some.get(label, 0) for part, some in counts.items()})
        for label in sorted(labels)
    )
    return ClassTable(field, "boxes" if metadata.boxes.field else "rows", scope, tuple(classes))
