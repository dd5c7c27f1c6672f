"""What a trainer expects of a set beyond the types of its fields. A schema file has it under `contract`."""

from dataclasses import dataclass, field, replace
from typing import Optional

from mrtool.model.json_objects import JsonObject
from mrtool.model.roles import BOX_COLUMNS

DOCUMENTS, CONVERSATIONS, EXAMPLES, BOXES = "documents", "conversations", "examples", "boxes"
MASKS = "masks"
TEXTS = (DOCUMENTS, CONVERSATIONS, EXAMPLES)
MINDFORMERS = "mindformers"
LEGACY, CURRENT = "legacy", "current"
# The ways of being packed and of being shifted that each kind of record can be laid out in.
_LAYOUTS = {
    DOCUMENTS: [(False, False), (True, False), (True, True)],
    CONVERSATIONS: [(False, False), (False, True), (True, True)],
    EXAMPLES: [(False, False)],
    BOXES: [(False, False)],
    MASKS: [(False, False)],
}


@dataclass(frozen=True)
class InstanceMasks(JsonObject):
    """Where a row has a mask for each of its boxes. The row that stands in for no box has one of zeros."""

    field: Optional[str] = None
    """The field of bytes that holds them, as one array in C order."""
    shape_field: Optional[str] = None
    """The field that holds the shape of that array."""
    dtype: Optional[str] = None
    axes: Optional[list[str]] = None
    evaluation_shape: Optional[list[int]] = None
    """The shape in each row of an evaluation set, whose boxes and masks are never read."""


@dataclass(frozen=True)
class Contract(JsonObject):
    name: str = ""
    """The built-in schema that it comes from."""
    records: str = ""
    """What the rows are made of: `documents`, `conversations`, labelled `examples`, `boxes` or `masks`."""
    loader: Optional[str] = None
    """The program whose rule for finding shards applies: `mindformers`."""
    models: Optional[str] = None
    """Which models of MindFormers train on it: the `legacy` or the `current` ones."""
    file_names: Optional[list[str]] = None
    """The first shard of the training set, and of the evaluation set, if the trainer fixes their names."""
    other_file_names: Optional[list[str]] = None
    """The first shards that other trainers of the same rows open."""
    one_shard: bool = False
    """Whether the trainer reads only the one shard that its config names."""

    end_token: Optional[str] = None
    """Whether it stands `before` or `after` each document. Otherwise the tokenizer frames each row."""
    packed: bool = False
    """Whether records share rows."""
    shifted: bool = False
    """Whether a label stands beside the token that predicts it. Otherwise the trainer shifts the labels."""

    box_columns: Optional[list[str]] = None
    background: bool = False
    """Whether label 0 is taken, so that the classes start at 1."""
    no_box: Optional[list[int]] = None
    """What stands in for the boxes of an image that has none. Without it, the image is left out."""
    classes_setting: Optional[str] = None
    """The trainer's setting that lists the names of the classes."""
    most_boxes: Optional[int] = None
    """The trainer crashes on an image with more."""
    most_boxes_used: Optional[int] = None
    """The trainer passes over an image's later boxes without a word."""
    most_boxes_setting: Optional[str] = None
    """What raises either limit."""
    remark: Optional[str] = None
    """A sentence for each user of the trainer."""
    needs_area: bool = False
    """Whether the trainer hangs on an image none of whose boxes has an area."""
    zero_based_voc: bool = False
    """Whether the trainer's own script takes 1 from VOC's coordinates."""
    instance_masks: InstanceMasks = field(default_factory=InstanceMasks)
    scored_by_id: bool = False
    """Whether evaluation looks each row's `img_id` up in a COCO file."""
    scored_without_crowds: bool = False
    """Whether the trainer's own evaluation set lacks each image that has a crowd."""
    scored_by_position: bool = False
    """Whether evaluation pairs each row with the image at its place in a COCO file."""

    image_field: Optional[str] = None
    mask_field: Optional[str] = None
    """The field with an 8-bit grey PNG of class ids, as large as the image, in which 255 is ignored."""

    @property
    def is_running_text(self) -> bool:
        """Whether documents lie end to end, and go on from row to row."""
        return self.packed and self.records == DOCUMENTS

    @property
    def is_scored(self) -> bool:
        """Whether the trainer scores against a COCO file."""
        return self.scored_by_id or self.scored_by_position

    def without_limits(self) -> "Contract":
        """The layout of the rows alone, for a trainer that is not known."""
        return replace(self, most_boxes=None, most_boxes_used=None, needs_area=False)

    def unread_shards(self, shards: int) -> Optional[str]:
        """A sentence on the shards that the trainer would not read, of a set that has this many."""
        if not self.one_shard or shards == 1:
            return None
        return f"The model zoo's trainer for {self.name} would read only one of the {shards:,} shards."

    @property
    def is_sound(self) -> bool:
        columns, no_box = self.box_columns or (), self.no_box or [0] * len(BOX_COLUMNS)
        return (
            all(value is ... or value is False for value in self.others.values())
            and (self.packed, self.shifted) in _LAYOUTS.get(self.records, ())
            and self.loader in (None, MINDFORMERS)
            and self.models in (None, LEGACY, CURRENT)
            and self.end_token in (None, "before", "after")
            and (self.records != BOXES or (len(columns) > 0 and all(name in BOX_COLUMNS for name in columns)))
            and list(map(type, no_box)) == [int] * len(BOX_COLUMNS)
        )
