"""What a detector would trip over, or a user be surprised by, told before the images are read."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import numpy as np

from mrtool._util.display import counted, format_size, listed
from mrtool.dataset.classes import Classes
from mrtool.inputs.trees import Tree, UnreadableError
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError
from mrtool.model.contracts import Contract
from mrtool.model.ragged import Array
from mrtool.sources.boxes.annotations import CLASS, CROWDS, IS_CROWD, AnnotatedImage, Annotations
from mrtool.sources.boxes.box_rows import BoxLayout, has_no_area

_BOXES_AT_A_TIME = 10_000
_IMAGES_FOR_A_SIZE = 50
_HEADERS_FOR_A_SIZE = 20


def on_layout(layout: BoxLayout) -> Iterator[str]:
    trainer = layout.trainer
    if layout.rows > 0 and "iscrowd" not in (trainer.box_columns or ()):
        yield f"The model zoo's {trainer.name} takes padding for boxes. To run that script, leave out --max-boxes."
    elif trainer.most_boxes and layout.rows > trainer.most_boxes:
        yield f"{trainer.name} crashes on more than {trainer.most_boxes} boxes. Raise its {trainer.most_boxes_setting}."


def on_evaluation(trainer: Contract, parts: Collection[Annotations]) -> Iterator[str]:
    """The lines for the summary of a set that was not made for scoring."""
    if trainer.instance_masks.evaluation_shape:
        yield f"{trainer.name} cannot batch masks when it scores. Make the set to score on with --evaluation."
    coco_parts = (part for part in parts if part.categories)
    if trainer.scored_without_crowds and any(
        p.table[:, IS_CROWD].any() or p.counts[CROWDS] for p in coco_parts
    ):
        yield (
            f"The evaluation set of {trainer.name}'s own script lacks each COCO image that has a crowd. "
            "For scores that compare with its published ones, make that set with --evaluation."
        )


def on_part(name: str, part: Annotations, classes: Classes, layout: BoxLayout) -> Iterator[str]:
    """The boxes of `part` have their final labels."""
    trainer, table = layout.trainer, part.table
    is_chosen = part.of_sound_images() & (table[:, CLASS] >= 0)
    boxes = _count_by_image(part, is_chosen)
    if not (layout.most or layout.is_blank) and trainer.most_boxes and (boxes > trainer.most_boxes).any():
        yield (
            f"{trainer.name} crashes when it trains on more than {trainer.most_boxes} boxes in an image: "
            f"{_shown(part, boxes > trainer.most_boxes)}. Raise its {trainer.most_boxes_setting} to "
            f"{boxes.max()}, or add --overflow truncate to keep the first {trainer.most_boxes} of each."
        )
    if (used := trainer.most_boxes_used) and (is_cut := np.clip(boxes, 0, layout.most) > used).any():
        yield (
            f"{trainer.name} trains on only the first {used} boxes of an image, and some have more: "
            f"{_shown(part, is_cut)}. Raise its {trainer.most_boxes_setting} to {boxes.max()}."
        )
    if trainer.needs_area:
        # A rounded copy of all boxes at once would raise the peak of memory.
        pieces = np.array_split(table, len(table) // _BOXES_AT_A_TIME + 1)
        is_flat = np.concatenate([has_no_area(p if part.is_relative else np.rint(p)) for p in pieces])
        if (is_stuck := (boxes > 0) & (_count_by_image(part, is_chosen & ~is_flat) == 0)).any():
            yield (
                f"{trainer.name} hangs when it trains on an image none of whose boxes has an area: "
                f"{_shown(part, is_stuck)}. Remove those boxes from the annotations."
            )
    if trainer.scored_by_position and part.categories:
        yield from _on_categories(part, classes, trainer.name)
    if part.segmentations and boxes.any() and not layout.is_blank:
        yield _on_size(name, part, np.clip(boxes, max(layout.rows, 1), layout.most))


def _on_categories(part: Annotations, classes: Classes, trainer: str) -> Iterator[str]:
    ours = classes.names[1:]
    # The classes that only another part has come last, and shift nothing.
    if ours[: len(part.categories)] != part.categories[: len(ours)] or len(ours) < len(part.categories):
        yield (
            f"{trainer} scores class k as the k-th category of a COCO file. The input lists "
            f"{listed(part.categories, 4)}, but the classes from 1 are {listed(ours, 4)}. To score on this set, "
            "use the file that mrtool export --format coco writes."
        )


def _on_size(name: str, part: Annotations, masks: Array) -> str:
    images = [
        (image, count)
        for image, count in zip(part.images, masks.tolist())
        if isinstance(image, AnnotatedImage)
    ]
    sample = images[:: len(images) // _IMAGES_FOR_A_SIZE + 1]
    files = sum(part.tree.size_of(image.name) or 0 for image, _ in sample) * len(images) / max(len(sample), 1)
    usual = _mean_pixels(
        part.tree, [image.name for image, _ in images if not image.size][:_HEADERS_FOR_A_SIZE]
    )
    pixels = sum(count * (math.prod(image.size) if image.size else usual) for image, count in images)
    return (
        f"A mask takes a byte for each pixel of its image, so {name or 'the set'} will take about "
        f"{format_size(files + pixels)}, of which the images are {format_size(files)}. While it is written, "
        "up to twice as much room is needed."
    )


def _mean_pixels(tree: Tree, names: Iterable[str]) -> float:
    """The mean size of these images stands in for the sizes that annotations do not state."""
    found = []
    for name in names:
        with suppress(BadImageError, UnreadableError):
            header = read_header(tree.fetch(name)())
            found.append(header.width * header.height)
    return sum(found) / max(len(found), 1)


def _count_by_image(part: Annotations, is_counted: Array) -> Array:
    return np.bincount(np.frombuffer(part.owners, np.int64)[is_counted], minlength=len(part.images))


def _shown(part: Annotations, is_shown: Array) -> str:
    images = (part.images[place] for place in np.flatnonzero(is_shown).tolist())
    names = [image.file_name for image in images if isinstance(image, AnnotatedImage)]
    return f"{counted(len(names), 'image')} ({listed(names, 3)})"
