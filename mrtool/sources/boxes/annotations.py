"""The boxes of one part of a dataset, whatever format they came in."""

from __future__ import annotations

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.display import brief
from mrtool._util.files import PathLike
from mrtool.inputs.trees import Tree
from mrtool.media.recipe import Size
from mrtool.model.chunks import Reject
from mrtool.model.ragged import Array, offsets_of
from mrtool.model.roles import BOX_COLUMNS

CLASS, IS_CROWD = BOX_COLUMNS.index("class"), BOX_COLUMNS.index("iscrowd")

_LEADS_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


class BadAnnotationError(Exception):
    """The boxes of one image cannot be used. The message is a clause with no full stop."""


class AnnotatedImage(NamedTuple):
    name: str
    """In the tree of the images."""
    file_name: str
    id: Any
    origin: str
    size: Size | None


@dataclass
class Annotations:
    """A box takes 56 bytes here, since COCO lists boxes in no order and all must be held."""

    tree: Tree
    files: Iterable[PathLike]
    """Those that the boxes were read from."""
    images: list[AnnotatedImage | Reject] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """In the format's own order. A box's class is a place in this list."""
    boxes: array[float] = field(default_factory=lambda: array("d"))
    """`BOX_COLUMNS`, box after box."""
    owners: array[int] = field(default_factory=lambda: array("q"))
    """For each box, the place of its image."""
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add_box(self, image: int, corners: Sequence[float], kind: int, is_crowd: bool = False) -> None:
        self.boxes.extend((*corners, kind, is_crowd))
        self.owners.append(image)

    @property
    def table(self) -> Array:
        """The boxes as rows, in the same memory."""
        return np.frombuffer(self.boxes, np.float64).reshape(-1, len(BOX_COLUMNS))

    def by_image(self) -> Iterator[tuple[AnnotatedImage | Reject, Array]]:
        owners, table = np.frombuffer(self.owners, np.int64), self.table
        order = np.argsort(owners, kind="stable")
        bounds = offsets_of(np.bincount(owners, minlength=len(self.images)))
        for place, image in enumerate(self.images):
            yield image, table[order[bounds[place] : bounds[place + 1]]]


def four_numbers(values: Any) -> list[float]:
    try:
        numbers = [float(value) for value in values] if isinstance(values, list) else []
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise BadAnnotationError(f"the box {brief(values)} is not four numbers")
    return numbers


def checked_corners(xmin: float, ymin: float, xmax: float, ymax: float) -> tuple[float, ...]:
    if xmax < xmin or ymax < ymin:
        raise BadAnnotationError(
            f"the box from ({xmin:g}, {ymin:g}) to ({xmax:g}, {ymax:g}) has a negative width or height"
        )
    return xmin, ymin, xmax, ymax


def stated_size(width: Any, height: Any) -> Size | None:
    """Some labelling tools write 0, or nothing."""
    try:
        size = int(float(width)), int(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def inner_name(name: str) -> str:
    """A file's name from an annotation. Tools write paths of their own machine, of which only the end counts."""
    name = name.strip().replace("\\", "/").removeprefix("./")
    return name.rpartition("/")[2] if _LEADS_OUTSIDE.search(name) else name
