"""What a header of ours records about the meaning of its rows. A `Writer` may put anything there."""

from dataclasses import dataclass, field, replace
from typing import Any, Optional

from mrtool.model.json_objects import JsonObject

CLASS_NAMES, TOKENIZERS, SHIFTS = "class names", "tokenizers", "shifts of the labels"


@dataclass(frozen=True)
class TokenizerIdentity(JsonObject):
    name: Optional[str] = None
    format: Optional[str] = None
    revision: Optional[str] = None
    sha256: Optional[str] = None
    lowercase: Optional[bool] = None
    vocab_size: Optional[int] = None
    eos_id: Optional[int] = None
    pad_id: Optional[int] = None


@dataclass(frozen=True)
class BoxFormat(JsonObject):
    field: Optional[str] = None
    columns: Optional[list[Any]] = None


@dataclass(frozen=True)
class MaskFormat(JsonObject):
    field: Optional[str] = None
    """The field with a grey PNG of class ids."""
    image_field: Optional[str] = None


@dataclass(frozen=True)
class Settings(JsonObject):
    """The choices that made a set, in the order in which a header lists them."""

    source: Optional[str] = None
    layout: Optional[str] = None
    token_fields: Optional[dict[str, Any]] = None
    """The field of each role, such as `input_ids`."""
    overflow: Optional[str] = None
    shifted_labels: Optional[bool] = None
    chat_template_sha256: Optional[str] = None
    tool_use_template_sha256: Optional[str] = None
    date: Optional[str] = None
    trainer: Optional[str] = None
    evaluation: Optional[bool] = None
    check: Optional[str] = None
    exif: Optional[str] = None
    resize: Optional[object] = None
    crop: Optional[object] = None
    quality: Optional[int] = None
    white: Optional[int] = None
    weights: Optional[list[float]] = None
    limit: Optional[int] = None
    shuffle: Optional[bool] = None
    split: Optional[dict[str, float]] = None
    document_split: Optional[dict[str, float]] = None
    """A split that was made before the documents were laid out in rows, and so kept the rows in order."""
    split_by: Optional[str] = None
    seed: Optional[int] = None
    appended_at: Optional[list[int]] = None
    """In running text, the first row of each append or merged set. No document goes on from the row before it."""

    @property
    def keeps_order(self) -> bool:
        """Whether the rows are known to stand as their source gave them."""
        return bool(self.source) and not (self.shuffle or self.split)


@dataclass(frozen=True)
class Metadata(JsonObject):
    """It must hold no local path."""

    coarse_classes: Optional[list[Any]] = None
    classes: Optional[list[Any]] = None
    """The name of each label."""
    tokenizer: TokenizerIdentity = field(default_factory=TokenizerIdentity)
    boxes: BoxFormat = field(default_factory=BoxFormat)
    masks: MaskFormat = field(default_factory=MaskFormat)
    settings: Settings = field(default_factory=Settings)
    columns: Optional[dict[str, str]] = None
    """The input's column for each field that has another name."""
    stacks: Optional[dict[str, Any]] = None
    """The names of the scalars that each of these arrays was stacked from, in their order."""
    samples_per_row: Optional[int] = None
    confirmed_fields: Optional[list[Any]] = None
    """The fields whose dtype a user has stated, so that it is not doubted again."""
    copied_from_other_writer: bool = False
    """Whether the rows come from a writer that may not have cast them."""

    def class_names(self, label_field: str) -> list[str]:
        """The names of a field `coarse_label` are under `coarse_classes`, and so on."""
        names = self.to_json().get(label_field.replace("fine_label", "label").replace("label", "classes"))
        return list(map(str, names)) if isinstance(names, list) else []

    def meanings(self) -> dict[str, object]:
        """What gives the numbers their meaning. Rows of sets that differ in any of it must not be mixed."""
        document = self.to_json()
        # One tokenizer may be recorded under several names, and padding is never learned.
        tokenizer = self.tokenizer.sha256 and (self.tokenizer.sha256, self.tokenizer.lowercase)
        unpadded = replace(self, tokenizer=replace(self.tokenizer, pad_id=None)).to_json()
        found = {
            CLASS_NAMES: document.get("classes"),
            TOKENIZERS: tokenizer or unpadded.get("tokenizer"),
            SHIFTS: self.settings.shifted_labels,
            "stacked columns": self.stacks,
            "orders of box coordinates": document.get("boxes"),
        }
        return {name: value for name, value in found.items() if value is not None}
