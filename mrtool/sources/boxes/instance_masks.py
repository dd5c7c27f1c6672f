"""The masks of COCO's instances, as Mask R-CNN takes them: a byte for each pixel of each instance."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool._util.display import MIB, brief, counted, format_size
from mrtool._util.work_table import WorkTable
from mrtool.errors import require
from mrtool.media.image_headers import BadImageError
from mrtool.media.recipe import Size
from mrtool.model.ragged import Array

MASK, MASK_SHAPE = "mask", "mask_shape"
MOST_MASK_BYTES = 240 * MIB
"""The masks of one image must leave it room in MindRecord's largest page, of 256 MiB."""


class Segmentations:
    """The `segmentation` of each box of a part. They are most of a COCO file, so they wait on the disk."""

    def __init__(self) -> None:
        self._table = WorkTable("CREATE TABLE outlines (box INTEGER PRIMARY KEY, json)")

    def add(self, box: int, segmentation: Any) -> None:
        self._table.change("INSERT INTO outlines VALUES (?, ?)", box, json.dumps(segmentation))

    def of(self, boxes: Iterable[int]) -> Outlines:
        query = "SELECT json FROM outlines WHERE box = ?"
        return Outlines([text for box in boxes for (text,) in self._table.rows(query, box)])


@dataclass(frozen=True)
class Outlines:
    """The segmentations of one image, as JSON."""

    texts: Sequence[str]

    def drawn(self, size: Size, is_relative: bool) -> tuple[list[Array], Array]:
        """The masks that are not empty, and for each instance whether its mask is among them."""
        if (needed := len(self.texts) * size[0] * size[1]) > MOST_MASK_BYTES:
            raise BadImageError(
                f"its {counted(len(self.texts), 'mask')} would take {format_size(needed)}, and a row holds "
                f"{format_size(MOST_MASK_BYTES)}; scale the image and its annotations down"
            )
        masks = [_mask_of(json.loads(text), size, is_relative) for text in self.texts]
        is_kept = np.array([mask.any() for mask in masks], bool)
        return [mask for mask, keeps in zip(masks, is_kept) if keeps], is_kept

    def columns(self, masks: Sequence[Array], count: int, size: Size) -> dict[str, Any]:
        """Masks of zeros fill the row up to `count`, so that each row of its boxes has one."""
        stack = np.zeros((count, size[1], size[0]), np.uint8)
        for place, mask in enumerate(masks):
            stack[place] = mask
        return {MASK: stack.tobytes(), MASK_SHAPE: list(stack.shape)}


def check_library() -> Any:
    return require("pycocotools.mask", "coco")


def _mask_of(segmentation: Any, size: Size, is_relative: bool) -> Array:
    tools, (width, height) = check_library(), size
    if not segmentation:
        return np.zeros((height, width), np.uint8)
    if isinstance(segmentation, list):
        polygons = [
            (np.reshape(p, (-1, 2)) * size).ravel().tolist() if is_relative else p for p in segmentation
        ]
        return np.asarray(tools.decode(tools.merge(tools.frPyObjects(polygons, height, width))))
    if (stated := segmentation.get("size")) != [height, width]:
        raise BadImageError(
            f"it is {height} pixels high and {width} wide, but a mask has the size {brief(stated)}"
        )
    counts = segmentation["counts"]
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(counts, str):
            return np.asarray(tools.decode(segmentation))
        if sum(counts) == width * height:
            return np.asarray(tools.decode(tools.frPyObjects(segmentation, height, width)))
    raise BadImageError("the run lengths of a mask do not add up to its size")
