"""What a conversion returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mrtool.dataset.writing.written_set import WrittenSet
from mrtool.model.batch import Row
from mrtool.model.json_rows import row_to_json
from mrtool.model.lengths import Lengths

OUTPUT, APPENDED, INPUT, START = "output", "appended", "input", "start"
MOST_NOTES_SHOWN = 4


@dataclass(frozen=True)
class ClassCount:
    """One class, and how often it occurs."""

    label: int | str
    name: str | None
    """The name is None if the header has none for this label."""
    counts: Mapping[str, int]
    """The count in each part, by the part's name. That name is empty if there is only one part."""


@dataclass(frozen=True)
class ClassTable:
    """The classes of one field, in the order of their labels."""

    field: str
    unit: str
    """What is counted: `rows`, `boxes`, or the `samples` of `--group`."""
    scope: str
    """Where they are counted: in the `output`, in the `appended` rows, in the `input`, or in its `start` only."""
    classes: tuple[ClassCount, ...]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "classes": list(map(vars, self.classes))}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> ClassTable:
        return cls(**{**entry, "classes": tuple(ClassCount(**item) for item in entry["classes"])})


@dataclass(frozen=True)
class Preview:
    """What a dry run found out from the start of the input."""

    outputs: tuple[Path, ...]
    """The name of each set, without shard numbers."""
    first_rows: tuple[Row, ...]
    estimated_rows: int | None
    """The estimate is None where the size of the input is unknown, as for a pipe."""
    estimated_bytes: int | None
    parts: tuple[str, ...] = ()
    """The name of the part in each of the `outputs`, which is empty if there is only one."""
    minddataset_bytes: int | None = None
    """About how much memory MindDataset would need on each rank, for the largest set."""

    def to_json(self) -> dict[str, Any]:
        rows = list(map(row_to_json, self.first_rows))
        return {**vars(self), "outputs": list(map(str, self.outputs)), "first_rows": rows}


@dataclass(frozen=True)
class ConvertResult:
    """The sets that were written, and all that was skipped, cut or changed on the way."""

    sets: tuple[WrittenSet, ...]
    schema: Mapping[str, Mapping[str, Any]]
    seconds: float
    skipped: int
    """The records that `on_error="skip"` left out."""
    counts: Mapping[str, int]
    """What the source counted, such as documents or re-encoded images."""
    summary: tuple[str, ...]
    """The counts as sentences."""
    warnings: tuple[str, ...]
    """The first few are also logged, as they arise, to the logger `mrtool`."""
    verified: str | None = None
    """Who read the output back: `mrtool`, `mindspore` or nobody."""
    preview: Preview | None = None
    """Only a dry run has a preview, and it has no `sets`."""
    trainer_config: tuple[str, ...] = ()
    """The lines of YAML that give the output to the schema's trainer, if the user has named one."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """What filled each field that no column of its own name did, such as `column 城市` or `the class folders`."""
    class_counts: ClassTable | None = None
    """The counts are None if no field holds classes."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """The files among the input that were not read, by their kind, such as `.txt`."""
    account: Mapping[str, Any] = field(default_factory=dict)
    """What was not used: `inert_files`, `inert_columns`, `set_aside_files` and `set_aside_columns`."""
    coco_files: tuple[Path, ...] = ()
    """The COCO file that was written with each set that a detector scores on."""
    lengths: Lengths | None = None
    """How long the documents or conversations of the input are, before any is cut or left out."""

    @property
    def rows(self) -> int:
        return sum(written.rows for written in self.sets)

    @property
    def bytes_on_disk(self) -> int:
        return sum(written.bytes_on_disk for written in self.sets)

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "bytes_on_disk": self.bytes_on_disk,
            "bytes_per_sample": self.bytes_on_disk / self.rows if self.rows else None,
            **vars(self),
            "sets": [written.to_json() for written in self.sets],
            "coco_files": list(map(str, self.coco_files)),
            "lengths": self.lengths.to_json() if self.lengths else None,
            "preview": self.preview.to_json() if self.preview else None,
            "class_counts": self.class_counts.to_json() if self.class_counts else None,
        }
