"""The names that a table's files give to its labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mrtool.model.metadata import Metadata
from mrtool.model.roles import CLASS, label_field
from mrtool.model.schema import Schema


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
