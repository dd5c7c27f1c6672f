"""The options and the steps that the formats of boxes share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mrtool._util.files import PathLike
from mrtool._util.walk import distinct_matches
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import DataError
from mrtool.media.image_check import MAX_PIXELS
from mrtool.model.chunks import Reject
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.boxes.annotations import UNANNOTATED, Annotations
from mrtool.sources.boxes.box_plan import BoxChoices, BoxPlanner
from mrtool.sources.input_parts import input_name, named_apart

T = TypeVar("T")


@dataclass(frozen=True)
class BoxInputs:
    """Some inputs with boxes, and the options that every format has."""

    paths: PathLike | Sequence[PathLike]
    """Several inputs become a part each."""
    classes: ClassesLike | None = None
    """The classes, in any form that `Images` takes. Boxes of other classes are left out."""
    trainer: str | None = None
    """The trainer whose order of coordinates a schema of one's own takes, such as `ssd`."""
    max_boxes: int | None = None
    overflow: str = "fail"
    check: str = "decode"
    exif: str = "report"
    max_pixels: int = MAX_PIXELS
    drop: str | Sequence[str] = ()
    """The classes whose boxes are left out."""

    def __post_init__(self) -> None:
        BoxChoices.of(self)

    def _planned(self, found: Mapping[str, Annotations], planner: BoxPlanner) -> Plan:
        parts = _annotated(found)
        return planner.plan(parts, self._classes_of(list(parts.values()), planner))

    def _classes_of(self, parts: Sequence[Annotations], planner: BoxPlanner) -> list[str]:
        """The classes of all parts, in the order in which they are numbered by default."""
        return sorted({name for part in parts for name in part.classes})

    def _inputs(self, request: Request) -> dict[str, Path]:
        paths = request.exclusion.among(distinct_matches(self.paths))
        if absent := [path for path in paths if not path.exists()]:
            raise DataError(f"{absent[0]} does not exist. Check the path.")
        # Roboflow writes train/_annotations.txt and valid/_annotations.txt.
        named = named_apart(paths, input_name, lambda path: path.absolute().parent.name)
        return {WHOLE: paths[0]} if len(paths) == 1 else named


class BoxSource(BoxInputs, ABC):
    """A format is a subclass that reads one input into `Annotations`."""

    def plan(self, request: Request) -> Plan:
        planner = BoxPlanner(BoxChoices.of(self), request)
        found = {name: self._read(path, request, planner) for name, path in self._inputs(request).items()}
        return self._planned(joined(found), planner)

    @abstractmethod
    def _read(self, path: Path, request: Request, planner: BoxPlanner) -> Mapping[str, Annotations]:
        """The parts of one input."""


@dataclass(frozen=True)
class OutlineSource(BoxSource):
    """A format whose tool saves a file of boxes or polygons for each image."""

    exif: str = "apply"
    """Labelling tools show a photo upright, so its shapes belong to the turned one."""
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    evaluation: bool = False
    """Whether the set is made for scoring, as in `Coco`."""


def joined(inputs: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """The parts of all inputs, each named after its input and itself."""
    return {
        "_".join(filter(None, (outer, inner))): part
        for outer, parts in inputs.items()
        for inner, part in parts.items()
    }


def _annotated(parts: Mapping[str, Annotations]) -> dict[str, Annotations]:
    """A part without any box, such as the test images of a contest, is left out."""
    kept = {
        name: part
        for name, part in parts.items()
        if part.owners or any(isinstance(image, Reject) for image in part.images)
    }
    if not kept:
        counts = (f" {name}: {n:,}." for part in parts.values() for name, n in part.counts.items() if n)
        raise DataError(f"No image of the input has a box, so nothing was written.{''.join(counts)}")
    first = next(iter(kept.values()))
    for name in (name for name in parts if name not in kept):
        first.notes += [
            *parts[name].notes,
            f"No image of the part {name} has a box, so that part is left out.",
        ]
        first.counts.update(parts[name].counts)
        first.counts[UNANNOTATED] += len(parts[name].images)
    return kept
