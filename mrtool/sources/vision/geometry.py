"""Turning, resizing and cropping an image together with its boxes and masks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Optional

import numpy as np

from mrtool.errors import Advice
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import (
    JPEG_MARK,
    PNG_MARK,
    UPRIGHT,
    BadImageError,
    ImageHeader,
    UnclearImageError,
    without_rotation,
)
from mrtool.media.masks import Mask
from mrtool.media.recipe import Prepared, Recipe, Size
from mrtool.model.ragged import Array
from mrtool.sources.vision.drawings import Drawing

_UNTURNED = "images whose EXIF rotation was removed, since their labels lie on the stored pixels"
_SCALED = "images whose boxes were scaled from the size that their annotation states"
# VOC counts from 1, and tools let a box reach a little past the edge.
_SLACK_PIXELS = 2


Corners = list[Optional[Sequence[float]]]
"""The corners of each box in a stored image, or None for one of which nothing is left."""


class PointMap(NamedTuple):
    """How a point gets from the picture that was labelled into the stored image."""

    drawn: Size
    scaled: Size
    cropped: Size

    def boxes(self, drawing: Drawing) -> Corners:
        (old_x, old_y), (x, y) = (1, 1) if drawing.is_relative else self.drawn, self.scaled
        boxes: Sequence[Sequence[float]] = drawing.corners.tolist()
        if (old_x, old_y) != (x, y):
            boxes = [(a * x / old_x, b * y / old_y, c * x / old_x, d * y / old_y) for a, b, c, d in boxes]
        return list(boxes if self.cropped == self.scaled else map(self._cut, boxes))

    def mask(self, pixels: Array) -> Array:
        """Each new pixel takes the value under its centre, so that no ids are blended."""
        if self.drawn == self.scaled == self.cropped:
            return pixels
        columns, rows = (
            (2 * np.arange(start, start + length) + 1) * old // (2 * new)
            for start, length, old, new in zip(self._corner, self.cropped, self.drawn, self.scaled)
        )
        return np.ascontiguousarray(pixels[rows][:, columns])

    def _cut(self, box: Sequence[float]) -> Sequence[float] | None:
        edges = zip(box, self._corner * 2, self.cropped * 2)
        a, b, c, d = (min(max(value - start, 0), end) for value, start, end in edges)
        return (a, b, c, d) if a < c and b < d else None

    @property
    def _corner(self) -> Size:
        return (self.scaled[0] - self.cropped[0]) // 2, (self.scaled[1] - self.cropped[1]) // 2


@dataclass(frozen=True)
class ImageGeometry:
    recipe: Recipe
    stated_size: str | None = None

    def copies(self, data: bytes) -> bool:
        """Whether an image goes into its row unseen, as `--check none` asks."""
        if not self.recipe.only_copies:
            return False
        if self.recipe.exif != "report" and data.startswith((JPEG_MARK, PNG_MARK)):
            with suppress(BadImageError):
                return read_header(data).orientation == UPRIGHT
        return True

    def apply(self, data: bytes, drawing: Drawing | None, mask: Mask | None) -> tuple[Prepared, PointMap]:
        header = read_header(data)
        turn = header.orientation != UPRIGHT and self._turns(header, drawing, mask)
        size = header.upright_size if turn else header.size
        if mask and mask.size != size:
            raise BadImageError(
                "it is {} x {}, but its mask is {} x {}".format(*header.upright_size, *mask.size)
            )
        drawn, changes = size, []
        if drawing and drawing.size not in (None, size) and self._scales(drawing, size):
            drawn = drawing.size or size
            changes.append(_SCALED)
        # OpenCV applies an EXIF rotation and MindSpore does not, so a mask's image must not keep one.
        if header.orientation != UPRIGHT and not turn and (mask or self.recipe.exif == "ignore"):
            header = read_header(data := without_rotation(data))
            changes.append(_UNTURNED)
        prepared = self.recipe.prepare(data, header, turn)
        if changes:
            prepared = prepared._replace(changes=(*prepared.changes, *changes))
        return prepared, PointMap(drawn, self.recipe.resized(size), prepared.size)

    def _turns(self, header: ImageHeader, drawing: Drawing | None, mask: Mask | None) -> bool:
        """A size that is known shows which way up the labels were drawn, whatever `--exif` says."""
        recipe, ways = self.recipe, {header.upright_size: True, header.size: False}
        known = mask.size if mask else drawing.size if drawing else None
        if known and known in ways and len(ways) == 2:
            return ways[known]
        if recipe.exif in ("apply", "ignore"):
            return recipe.exif == "apply"
        if not (mask or (drawing and drawing.names)):
            # An image that is encoded anew loses its rotation, so it must be turned.
            is_encoded = recipe.resize or recipe.crop or recipe.channels or header.obstacle
            return recipe.exif == "auto" or bool(is_encoded)
        if mask and (mask.is_turned or known not in ways):
            return True
        if drawing and not mask:
            if recipe.exif == "report" or drawing.is_upright:
                return recipe.exif == "auto"
            reach = drawing.corners[:, 2:].max(axis=0) - _SLACK_PIXELS
            fitting = [turn for size, turn in ways.items() if (reach <= size).all()]
            if len(fitting) == 1 < len(ways):
                return fitting[0]
        raise UnclearImageError(
            f"it has an EXIF rotation, and {'the size of its mask fits' if mask else 'its boxes fit'} either way up",
            Advice("If it was labelled as a viewer shows it", exif="apply"),
            Advice("If it was labelled on its stored pixels", exif="ignore"),
        )

    def _scales(self, drawing: Drawing, size: Size) -> bool:
        if self.stated_size is None and drawing.names:
            raise UnclearImageError(
                "it is {} x {}, but its annotation states {} x {}".format(*size, *drawing.size or ()),
                Advice("If the boxes fit the images as they are", stated_size="ignore"),
                Advice("If the images were resized after they were labelled", stated_size="scale"),
            )
        return self.stated_size == "scale"
