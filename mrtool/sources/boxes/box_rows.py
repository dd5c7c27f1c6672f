"""From the boxes of one image to the columns of its row, once the image's size is known."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.media.recipe import Size
from mrtool.model.contracts import Contract
from mrtool.model.ragged import Array
from mrtool.model.roles import BOX_COLUMNS
from mrtool.sources.boxes.annotations import IS_CROWD
from mrtool.sources.boxes.instance_masks import Outlines
from mrtool.sources.images.rows import Columns

# The values are in the order of `BOX_COLUMNS`. Faster R-CNN passes over crowds, and so over the padding.
_PADDING = (0, 0, 0, 0, -1, 1)


@dataclass(frozen=True)
class BoxLayout:
    """How a set stores boxes."""

    trainer: Contract
    is_integer: bool
    rows: int
    """The number of boxes that each image is padded to, or -1."""
    most: int | None
    """The number of boxes after which the others are cut off."""

    def columns(self, boxes: Array, is_relative: bool, outlines: Outlines | None, size: Size) -> Columns:
        """`boxes` has `BOX_COLUMNS`, with the final labels. A size of zeros is unknown."""
        values: dict[str, Any] = {}
        counts: dict[str, int] = {}
        if is_relative:
            boxes = boxes * (*size, *size, 1, 1)
        if outlines:
            masks, is_kept = outlines.drawn(size, is_relative)
            counts["instances left out whose mask is empty"] = len(boxes) - len(masks)
            boxes, masks = boxes[is_kept], masks[: self.most]
            values = outlines.columns(masks, max(self.rows, len(masks), 1), size)
        kept = boxes[: self.most]
        counts |= {
            "boxes": len(kept),
            f"boxes cut off by {'--max-boxes' if self.rows > 0 else '--overflow truncate'}": len(boxes)
            - len(kept),
            "images that have no box": int(not len(kept)),
        }
        if self.is_integer:
            rounded = np.rint(kept)
            counts["boxes rounded to whole pixels"] = int((rounded != kept).any(axis=1).sum())
            kept = rounded
        counts |= self._oddities(kept, size)
        stored = kept if len(kept) else np.array([self.trainer.no_box], np.float64)
        if self.rows > len(stored):
            stored = np.vstack([stored, np.tile(_PADDING, (self.rows - len(stored), 1))])
        order = [BOX_COLUMNS.index(name) for name in self.trainer.box_columns or ()]
        return Columns({**values, "annotation": stored[:, order], "box_count": len(kept)}, counts)

    def _oddities(self, boxes: Array, size: Size) -> dict[str, int]:
        counts = {"boxes with no area": int(has_no_area(boxes).sum())}
        if all(size):
            outside = (boxes[:, :2] < 0) | (boxes[:, 2:4] > size)
            counts["boxes that reach outside their image"] = int(outside.any(axis=1).sum())
        if "iscrowd" not in (self.trainer.box_columns or ()):
            counts["crowds stored as plain boxes (--skip-crowds leaves them out)"] = int(
                boxes[:, IS_CROWD].sum()
            )
        return counts


def has_no_area(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:4] == boxes[:, :2]).any(axis=1))
