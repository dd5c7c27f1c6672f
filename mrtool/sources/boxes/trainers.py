"""What each detector of MindSpore's model zoo expects of its boxes."""

from __future__ import annotations

from dataclasses import dataclass

from mrtool.sources.boxes.annotations import COLUMNS


@dataclass(frozen=True)
class Trainer:
    name: str
    columns: tuple[str, ...]
    has_background: bool
    """Whether label 0 is taken, so that the classes start at 1."""
    no_box: tuple[int, ...] | None = None
    """What stands in for the boxes of an image that has none. Without it, the image is left out."""


TRAINERS = {
    trainer.name: trainer
    for trainer in (
        Trainer("yolov3", COLUMNS[:5], has_background=False),
        Trainer("ssd", ("ymin", "xmin", "ymax", "xmax", "class"), has_background=True),
        Trainer("faster-rcnn", COLUMNS, has_background=True, no_box=(0, 0, 0, 0, 0, 1)),
    )
}
