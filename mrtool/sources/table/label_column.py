"""What a table says about its classes. Its labels are stored as they are, so a doubt about them is only a note."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mrtool._util.display import brief, counted
from mrtool.model.class_doubts import doubt_about_values, marks_for_no_label, notes_on_classes
from mrtool.model.metadata import Metadata
from mrtool.model.roles import CLASS, label_field
from mrtool.model.schema import Schema
from mrtool.sources.table.columns import Column

MOST_CLASSES = 10_000
_LONGEST_NAME = 200


def count_labels(column: Column) -> Counter[str]:
    """The rows of each integer or string. Other values are no classes."""
    if not set(map(type, column.values[:1])) <= {int, str}:
        return Counter()
    return Counter(
        str(value)[:_LONGEST_NAME].strip() for value in column.values if isinstance(value, (int, str))
    )


def notes_on_labels(column: str, rows: Mapping[str, int]) -> list[str]:
    names = {name: count for name, count in rows.items() if name}
    if not names or len(names) > MOST_CLASSES:
        return []
    marks = marks_for_no_label(names)
    notes = [
        f"Column {column} has {brief(mark)} in {counted(names[mark], 'row')}. That often means no label, "
        "but it is stored like any other value."
        for mark in marks
    ]
    classes = {name: count for name, count in names.items() if name not in marks}
    doubt = doubt_about_values(classes)
    if doubt and doubt.sign in ("lists", "boxes") and not any(name.startswith("[") for name in classes):
        notes.append(f"In column {column}, {doubt.seen}. They are stored as text.")
    return notes or notes_on_classes(classes)


def named_classes(
    metadata: Metadata,
    names: Mapping[str, Sequence[str]],
    schema: Schema,
    columns: Mapping[str, str],
    notes: list[str],
) -> Metadata:
    """The metadata with the `names` of the label's column. A header has no place for those of other columns."""
    label = label_field(schema)
    for field, column in columns.items():
        if column not in names or not schema[field].is_integer:
            continue
        if label and field == label.name:
            metadata = replace(metadata, classes=list(names[column]))
        elif field == "coarse_label":
            metadata = replace(metadata, coarse_classes=list(names[column]))
        else:
            how = "" if label else f" --map {CLASS}={column} makes it the label, and records them."
            notes.append(f"The class names of column {column} are not recorded.{how}")
    return metadata
