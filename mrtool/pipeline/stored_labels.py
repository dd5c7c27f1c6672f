"""The census of the labels that are stored: how many rows or boxes each class has, and whether they can stand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mrtool.checks.census import Census, stop_at
from mrtool.checks.class_doubts import Doubt
from mrtool.dataset.classes import with_classes
from mrtool.dataset.writing.spool import Span
from mrtool.errors import Advice
from mrtool.format import records
from mrtool.model.contracts import EXAMPLES
from mrtool.model.roles import SURE_LABELS, label_field
from mrtool.model.schema import Field, Schema
from mrtool.pipeline.job import Job
from mrtool.pipeline.result import INPUT, ClassCount, ClassTable

# A field with more or longer values than these holds no classes, and its counts would grow with the data.
_MOST_CLASSES = 100_000
_LONGEST_NAME = 200


def count_classes(
    job: Job, schema: Schema, parts: Mapping[str, Sequence[Span]], scope: str
) -> ClassTable | None:
    """The classes of these rows, if a field has them; or else what the source has counted."""
    field = label_field(job.samples, job.plan.label_field)
    if field is None or job.plan.metadata.boxes.field:
        return classes_of_input(job)
    counts: dict[str, Counter[Any]] = {part: Counter() for part in parts}
    spans = [(part, span) for part, own in parts.items() for span in own]
    calls = (partial(_count, span, schema, field) for _, span in spans)
    for (part, _), found in zip(spans, job.run(calls, sum(span.raw_bytes for _, span in spans))):
        counts[part].update(found or {})
        if found is None or len(counts[part]) > _MOST_CLASSES:
            return None
    return _named(job, field.name, counts, scope) if any(counts.values()) else None


def classes_of_input(job: Job) -> ClassTable | None:
    """The classes as the source counted them while it planned, if it did."""
    label = label_field(job.samples, job.plan.label_field)
    field = job.plan.metadata.boxes.field or (label and label.name)
    counts = job.plan.class_counts
    return _named(job, field, counts, INPUT) if field and any(counts.values()) else None


def judge_labels(job: Job, table: ClassTable | None) -> None:
    """Raise at labels that no source has judged, or that the user's trainer cannot take."""
    plan, named = job.plan, job.trainer.named
    is_sure = table and (table.field in (plan.label_field, *SURE_LABELS) or named)
    if not (table and is_sure and table.unit != "boxes") or plan.trusts_labels:
        return
    parts = {
        part: {
            item.name or str(item.label).strip(): item.counts[part]
            for item in table.classes
            if item.counts[part]
        }
        for part in table.classes[0].counts
    }
    census, doubt = Census(parts), None
    if plan.has_raw_labels:
        are_classes = not (plan.metadata.classes or census.doubt_about_values())
        are_named = set(census.marks) <= {item.name for item in table.classes}
        doubt = census.doubt_about_marks() if not are_named else None
        doubt = doubt or (census.doubt_about_classes() if are_classes else None)
        doubt = doubt if doubt and doubt.sign in ("marks", "spelling") else None
    negative = [item for item in table.classes if isinstance(item.label, int) and item.label < 0]
    is_mixed = any(item.counts[part] and len(parts[part]) > 1 for item in negative for part in parts)
    if not doubt and is_mixed and named and named.records == EXAMPLES:
        doubt = Doubt("marks", f"the label {negative[0].label} is none that {named.name} can take")
    if doubt:
        stop_at(f"field {table.field}", doubt, *_ways(job, table, doubt))


def _ways(job: Job, table: ClassTable, doubt: Doubt) -> Iterator[Advice]:
    options = job.encoder.gate.options
    if doubt.sign == "marks" and "unlabelled" in options:
        yield Advice("To leave out the rows that have no label", unlabelled="skip")
    if "classes" in options and not job.plan.metadata.classes:
        yield from with_classes("If each value is a class", (str(item.label) for item in table.classes))
    elif "classes" not in options and "trust_labels" in options:
        yield Advice("To store the labels as they are", trust_labels=True)


def _count(span: Span, schema: Schema, field: Field) -> Mapping[Any, int] | None:
    """The rows of each value, or None if one is too long for a class."""
    if field.is_blob:
        column: Any = records.decode(span.read(), schema, wanted=Schema((field,))).columns[field.name]
    else:
        column = records.read_raw_columns(span.read_raws(), schema, [field])[field.name]
    if isinstance(column, list):
        return Counter(column) if max(len(str(label)) for label in set(column)) <= _LONGEST_NAME else None
    values, counts = np.unique(column, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist()))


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
    unit = "boxes" if metadata.boxes.field else "samples" if metadata.samples_per_row else "rows"
    return ClassTable(field, unit, scope, tuple(classes))
