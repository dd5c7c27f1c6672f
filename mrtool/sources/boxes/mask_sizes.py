"""How large a set with the masks of instances will be, told before the images are read."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from mrtool._util.display import format_size
from mrtool.inputs.trees import Tree, UnreadableError
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError
from mrtool.sources.boxes.annotations import CLASS, AnnotatedImage, Annotations
from mrtool.sources.boxes.box_rows import BoxLayout

_IMAGES_FOR_A_SIZE = 50
_HEADERS_FOR_A_SIZE = 20


def size_note(name: str, part: Annotations, layout: BoxLayout) -> str:
    """The boxes of `part` have their final labels."""
    owners = np.frombuffer(part.owners, np.int64)[part.table[:, CLASS] >= 0]
    masks = np.clip(np.bincount(owners, minlength=len(part.images)), max(layout.rows, 1), layout.most)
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
