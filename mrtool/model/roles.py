"""What a field means to a trainer, as its name and the header tell."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np

from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.schema import Field, Schema

IGNORED = -100
"""The label of a token that is not learned."""
IGNORED_PIXEL = 255
"""The id of a pixel of a mask that is not learned."""

IDS, MASK, LABELS, SEGMENTS, CLASS = "input_ids", "attention_mask", "labels", "token_type_ids", "label"
LOSS_MASK, POSITIONS, ENDS = "loss_mask", "position_ids", "actual_seq_len"
USUAL_NAMES = {
    IDS: (IDS, "target_sos_ids", "token_ids", "tokens", "ids"),
    MASK: (MASK, "input_mask", "target_sos_mask"),
    LABELS: (LABELS, "target_ids"),
    SEGMENTS: (SEGMENTS, "segment_ids"),
    CLASS: (CLASS, "label_ids"),
    LOSS_MASK: (LOSS_MASK,),
    POSITIONS: (POSITIONS,),
    ENDS: (ENDS,),
}
"""What a layout can give, and the names under which trainers know it."""
BOX_COLUMNS = ("xmin", "ymin", "xmax", "ymax", "class", "iscrowd")
SURE_LABELS = (CLASS, "fine_label")
"""A label of another name is a guess, which may be shown but never decides what is written."""

_TOKENS = re.compile(r"(?!label|segment|position|.*type_).*(ids|tokens)")
_MASK = re.compile(r"(?!loss).*mask")
_LABEL = re.compile(r"(.*_)?(label|class|category|target)(e?s|_ids?)?", re.IGNORECASE)
_NO_LABEL = re.compile(r"-+|\?+|_|-1(\.0)?|n/a|nan|null|<na>|unlabell?ed|无标签|未标注", re.IGNORECASE)


def means_no_label(name: str) -> bool:
    """Whether a label is one of the usual marks for a row that has none, such as SNLI's `-`."""
    return bool(_NO_LABEL.fullmatch(name))


def is_named_like_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name)) or name == "class_name"


def holds_labels(field: Field) -> bool:
    return field.type == "string" or (field.is_integer and field.shape in (None, (1,)))


def label_field(schema: Schema, stated: str | None = None) -> Field | None:
    """The field with a row's class: the `stated` one, or a sure one, or else the first that is named so."""
    names = (*filter(None, [stated]), *SURE_LABELS, *filter(_LABEL.fullmatch, schema.names))
    return next((schema[name] for name in names if name in schema and holds_labels(schema[name])), None)


def token_fields(names: Collection[str], metadata: Metadata) -> dict[str, str]:
    """The field of each role in a row of tokens: the one that the header records, or else one of a usual name."""
    recorded = metadata.settings.token_fields or {}
    return {
        role: name
        for role in (IDS, MASK, LABELS, LOSS_MASK, POSITIONS, ENDS)
        for name in reversed((recorded.get(role), *USUAL_NAMES[role]))
        if isinstance(name, str) and name in names
    }


class Roles:
    """Which field of a set is what."""

    def __init__(self, schema: Schema, metadata: Metadata, box_columns: Sequence[str] | None = None) -> None:
        """`box_columns` is how a trainer reads boxes, which counts before what the header says."""
        lists = [f for f in schema.fields if f.is_integer and len(f.shape or ()) == 1 and f.shape != (1,)]
        lists.sort(key=lambda field: field.name != IDS)
        self.tokens = next((f for f in lists if _TOKENS.fullmatch(f.name)), None)
        masks = (f for f in lists if _MASK.fullmatch(f.name))
        self.mask = next((f for f in masks if self.tokens and f.shape == self.tokens.shape), None)
        self.label = label_field(schema)
        self.pad_id = metadata.tokenizer.pad_id
        self.class_names = list(map(str, metadata.classes or ()))
        self.box_columns = list(box_columns or metadata.boxes.columns or ())
        name = metadata.boxes.field or "annotation"
        tables = (f for f in schema.fields if (f.shape or ())[1:] == (len(self.box_columns),))
        self.boxes = next((f for f in tables if f.name == name and "class" in self.box_columns), None)

    def are_boxes(self, table: Array) -> Array:
        """Which lines of the boxes' field are real, unlike padding and the stand-in for no box."""
        corners = table[:, [at for at, name in enumerate(self.box_columns) if name in BOX_COLUMNS[:4]]]
        labels = table[:, self.box_columns.index("class")]
        is_stand_in = (labels == 0) & ~corners.any(axis=1) & bool(corners.size)
        return np.asarray(np.isfinite(table).all(axis=1) & (labels >= 0) & ~is_stand_in)

    def class_name(self, label: object) -> str:
        names = self.class_names
        return names[label] if isinstance(label, int) and 0 <= label < len(names) else str(label)
