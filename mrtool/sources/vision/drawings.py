"""What was drawn on one image, whatever tool it was drawn with."""

from __future__ import annotations

import json
import math
import sys
from array import array
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Union

import numpy as np

from mrtool._util.display import brief
from mrtool.media.recipe import Size
from mrtool.model.ragged import Array

Outline = Union[str, Array]
"""A mask, or JSON of a list of pieces: polygons, COCO's run lengths, or a PNG with its place."""
INSTANCE_MASKS, CLASS_MASK = "instance masks", "class mask"
IGNORE = "__ignore__"
"""The class of a region that a trainer is to pass over."""
CROWDS = "crowds left out"
KEYPOINTS = "boxes stored without their keypoints"
NO_AREA = "points and lines left out, which have no area"
OUTLINES = "polygons and circles stored as their bounding boxes"

# With a multiple of 4, the polygon has the circle's own bounding box.
_CORNERS_OF_A_CIRCLE = 64
# A mask is drawn by walking along each edge, so a point far outside the image would fill the memory.
_FARTHEST_POINT = 100_000


class BadAnnotationError(Exception):
    """The boxes of one image cannot be used. The message is a clause with no full stop."""


@dataclass
class Drawing:
    file_name: str = ""
    """The image, as the annotation names it."""
    size: Size | None = None
    """The size of the picture that was drawn on, if the annotation states it."""
    outlines: list[Outline] | None = None
    """If masks are wanted, the outline of each box."""
    id: int | str | None = None
    is_relative: bool = False
    """Whether coordinates are shares of the image's width and height, and not pixels."""
    is_upright: bool = False
    """Whether the format's tools show a photo upright, so that its shapes belong to the turned one."""
    is_layered: bool = False
    """Whether a later object covers an earlier one."""
    holds_image: bool = False
    """Whether the annotation has a copy of the image inside it."""
    remarks: list[str] = field(default_factory=list)
    """The counts of the summary that it adds 1 to."""
    unused_classes: list[str] = field(default_factory=list)
    """The classes of boxes that an option leaves out. They keep their labels, so that it renumbers nothing."""
    names: list[str] = field(default_factory=list)
    """The class of each box."""
    _numbers: array[float] = field(default_factory=lambda: array("d"))

    @property
    def corners(self) -> Array:
        """xmin, ymin, xmax and ymax of each box."""
        return np.frombuffer(self._numbers, np.float64).reshape(-1, 5)[:, :4]

    @property
    def crowds(self) -> Sequence[float]:
        return self._numbers[4::5]

    def add_box(
        self, name: str, corners: Sequence[float], is_crowd: bool = False, outline: Outline | None = None
    ) -> None:
        if self.outlines is not None and outline is None:
            raise BadAnnotationError(
                f"a box of the class {name} has no polygon; for boxes alone, give --schema faster-rcnn"
            )
        xmin, ymin, xmax, ymax = corners
        if xmax < xmin or ymax < ymin:
            raise BadAnnotationError(
                f"the box from ({xmin:g}, {ymin:g}) to ({xmax:g}, {ymax:g}) has a negative width or height"
            )
        self._numbers.fromlist([xmin, ymin, xmax, ymax, is_crowd])
        self.names.append(sys.intern(name))
        if self.outlines is not None and outline is not None:
            self.outlines.append(outline)

    def add_polygons(self, name: str, polygons: Sequence[Sequence[float]]) -> None:
        """Add the pieces of one object, each of which is x, y, x, y and so on."""
        xmin, ymin, xmax, ymax = box = box_around(polygons)
        if sum(map(len, polygons)) < 6 or xmin == xmax or ymin == ymax:
            self.remarks.append(NO_AREA)
            return
        if self.outlines is None:
            self.remarks.append(OUTLINES)
        outline = None if self.outlines is None else json.dumps(checked_segmentation(polygons))
        self.add_box(name, box, outline=outline)

    def leave_out(self, name: str, remark: str) -> None:
        self.unused_classes.append(name)
        self.remarks.append(remark)

    def extend(self, other: Drawing) -> None:
        """Add all that another file has on the same image."""
        self.remarks += other.remarks
        self.unused_classes += other.unused_classes
        self.names += other.names
        self._numbers += other._numbers
        if self.outlines is not None:
            self.outlines += other.outlines or ()

    def of_classes(self, chosen: Container[str]) -> Drawing:
        if all(map(chosen.__contains__, self.names)):
            return self
        places = [place for place, name in enumerate(self.names) if name in chosen]
        return replace(
            self,
            outlines=self.outlines and [self.outlines[place] for place in places],
            names=[self.names[place] for place in places],
            _numbers=array("d", (n for place in places for n in self._numbers[5 * place : 5 * place + 5])),
        )


def are_shares(drawings: Iterable[Drawing]) -> bool:
    """Whether coordinates go from 0 to 1. As pixels, they would leave nothing of any box."""
    numbers = np.frombuffer(b"".join(drawing._numbers for drawing in drawings), np.float64)
    return bool((numbers < 2).all() and (numbers % 1).any())


def is_background(name: str) -> bool:
    return name.lower() in ("background", "__background__", "_background_")


def box_around(polygons: Iterable[Sequence[float]]) -> tuple[float, float, float, float]:
    values = list(chain.from_iterable(polygons)) or [0, 0]
    xs, ys = values[::2], values[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def circle(x: float, y: float, radius: float) -> list[float]:
    """A circle as a polygon."""
    angles = (math.tau * step / _CORNERS_OF_A_CIRCLE for step in range(_CORNERS_OF_A_CIRCLE))
    return [
        value for angle in angles for value in (x + radius * math.cos(angle), y + radius * math.sin(angle))
    ]


def numbers(values: Any, what: str) -> list[float]:
    """`what` names the values in a message."""
    if (found := _finite(values)) is None:
        raise BadAnnotationError(f"{what} has {brief(values)} where numbers belong")
    return found


def four_numbers(values: Any) -> list[float]:
    found = _finite(values)
    if found is None or len(found) != 4:
        raise BadAnnotationError(f"the box {brief(values)} is not four numbers")
    return found


def class_number(value: float) -> str:
    """The name of a class that is known only by its number."""
    if value < 0 or not value.is_integer():
        raise BadAnnotationError(f"the class {value:g} is not a whole number from 0")
    return str(int(value))


def corners_of(values: Sequence[float], order: str | None) -> tuple[float, ...]:
    a, b, c, d = values
    if order == "cxcywh":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    if order == "xywh":
        return a, b, a + c, b + d
    return (b, a, d, c) if order == "yxyx" else (a, b, c, d)


def checked_segmentation(given: Any) -> list[Any]:
    """Run lengths, or polygons. One of fewer than three points has no area, and would be misread as a box."""
    if isinstance(given, dict) and isinstance(given.get("counts"), (str, list)):
        return [{"counts": given["counts"], "size": given.get("size")}]
    if not (isinstance(given, list) and given):
        raise BadAnnotationError("there is no segmentation; for boxes alone, give --schema faster-rcnn")
    # Some tools write a single polygon without the list around it.
    polygons = [
        numbers(polygon, "a polygon") for polygon in (given if isinstance(given[0], list) else [given])
    ]
    if any(len(polygon) % 2 or max(map(abs, polygon), default=0) > _FARTHEST_POINT for polygon in polygons):
        raise BadAnnotationError("a polygon is not pairs of x and y in pixels")
    return [polygon for polygon in polygons if len(polygon) >= 6]


def stated_size(width: Any, height: Any) -> Size | None:
    """Some labelling tools write 0, or nothing."""
    size = [int(side) for side in _finite([width, height]) or [0]]
    return (size[0], size[1]) if min(size) > 0 else None


def _finite(values: Any) -> list[float] | None:
    try:
        found = list(map(float, values)) if isinstance(values, list) else None
    except (TypeError, ValueError, OverflowError):
        return None
    return found if found is not None and all(map(math.isfinite, found)) else None
