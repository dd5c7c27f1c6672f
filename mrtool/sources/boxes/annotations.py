"""The boxes of one part of a dataset, whatever format they came in."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.files import PathLike
from mrtool.inputs.trees import Tree
from mrtool.media.recipe import Size
from mrtool.model.chunks import Reject
from mrtool.model.ragged import Array, offsets_of
from mrtool.model.roles import BOX_COLUMNS
from mrtool.sources.boxes.drawings import Drawing
from mrtool.sources.boxes.instance_masks import Segmentations

CLASS, IS_CROWD = BOX_COLUMNS.index("class"), BOX_COLUMNS.index("iscrowd")
CROWDS = "crowds left out"
UNANNOTATED = "images left out that have no annotation"


class AnnotatedImage(NamedTuple):
    name: str
    """The name of the image in its tree."""
    file_name: str
    id: Any
    origin: str
    size: Size | None


@dataclass
class Annotations:
    """A box takes 56 bytes here, since COCO lists boxes in no order and all must be held."""

    tree: Tree
    files: Iterable[PathLike]
    """The files that the boxes were read from."""
    images: list[AnnotatedImage | Reject] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    """The classes are in the format's own order, and a box's class is a place in this list."""
    boxes: array[float] = field(default_factory=lambda: array("d"))
    """The values of `BOX_COLUMNS` for one box after another."""
    owners: array[int] = field(default_factory=lambda: array("q"))
    """For each box, the place of its image."""
    is_relative: bool = False
    """Whether coordinates are shares of the image's width and height, and not pixels."""
    segmentations: Segmentations | None = None
    """The outlines of the boxes, which are kept only if masks are wanted."""
    categories: list[str] = field(default_factory=list)
    """The classes as a COCO file lists them."""
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    _places: dict[str, int] = field(default_factory=dict)

    def keep_outlines(self) -> None:
        self.segmentations = Segmentations()

    def add(
        self, name: str, origin: str, drawing: Drawing | str, folder: str = "", id: int | None = None
    ) -> None:
        """Add an image with its boxes, or with a clause that says why they cannot be used.

        Its `file_name` is its name from `folder` on, and its id is by default its place.
        """
        if isinstance(drawing, str):
            self.images.append(Reject(origin, drawing))
            return
        place, file_name = len(self.images), self.tree.readable(name.removeprefix(folder))
        self.images.append(AnnotatedImage(name, file_name, place if id is None else id, origin, drawing.size))
        self.counts.update(drawing.remarks)
        for kind in drawing.unused_classes:
            self._place_of(kind)
        outlines = drawing.outlines or repeat(None)
        for (kind, corners, is_crowd), outline in zip(drawing.boxes(), outlines):
            self.add_box(place, corners, self._place_of(kind), is_crowd, outline)

    def add_box(self, image: int, corners: Sequence[float], kind: int, is_crowd: bool, outline: Any) -> None:
        if self.segmentations:
            self.segmentations.add(len(self.owners), outline)
        self.boxes.extend((*corners, kind, is_crowd))
        self.owners.append(image)

    def reject(self, place: int, reason: str) -> None:
        """Make a bad record of an image, unless it is one already."""
        if isinstance(image := self.images[place], AnnotatedImage):
            self.images[place] = Reject(image.origin, reason)

    @property
    def table(self) -> Array:
        """The boxes as rows, in the same memory."""
        return np.frombuffer(self.boxes, np.float64).reshape(-1, len(BOX_COLUMNS))

    def of_sound_images(self) -> Array:
        """For each box, whether its image is no bad record."""
        is_sound = np.array([isinstance(image, AnnotatedImage) for image in self.images], bool)
        return is_sound[np.frombuffer(self.owners, np.int64)]

    def by_image(self) -> Iterator[tuple[AnnotatedImage | Reject, Array]]:
        """Each image with the places of its boxes in `table`."""
        owners = np.frombuffer(self.owners, np.int64)
        order = np.argsort(owners, kind="stable")
        bounds = offsets_of(np.bincount(owners, minlength=len(self.images)))
        for place, image in enumerate(self.images):
            yield image, order[bounds[place] : bounds[place + 1]]

    def inputs(self) -> Iterator[PathLike]:
        yield from self.files
        yield from self.tree.inputs(name for name, _ in self.named_images())

    def named_images(self) -> Iterator[tuple[str, str]]:
        """The name of each image in the tree, and where it is named."""
        return ((image.name, image.origin) for image in self.images if isinstance(image, AnnotatedImage))

    def _place_of(self, kind: str) -> int:
        if kind not in self._places:
            self._places[kind] = len(self.classes)
            self.classes.append(kind)
        return self._places[kind]
