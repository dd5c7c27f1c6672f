"""The steps that the formats of boxes share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

from mrtool._util.files import PathLike, kind_of
from mrtool._util.walk import distinct_matches
from mrtool.errors import Advice, DataError
from mrtool.inputs.trees import has_image_suffix
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.vision.boxes.copies import spare_copies
from mrtool.sources.vision.input_parts import input_name, named_apart
from mrtool.sources.vision.masks.names import is_mask_folder
from mrtool.sources.vision.options import BoxOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.sample import Samples
from mrtool.sources.vision.target import RowTarget, box_target

T = TypeVar("T")


@dataclass(frozen=True)
class BoxSource(BoxOptions, Inputs, ABC):
    """A format is a subclass that only parses. Several inputs become a part each."""

    _has_outlines: ClassVar[bool] = False

    def plan(self, request: Request) -> Plan:
        target, found = box_target(self, request, has_outlines=self._has_outlines), Parsed({})
        keep_annotated(found, self._parts(inputs_of(self, request), request, target, found), request)
        spare_copies(found)
        return Planner(self, request, target, found).plan()

    @abstractmethod
    def _parts(
        self, inputs: Mapping[str, Path], request: Request, target: RowTarget, found: Parsed
    ) -> Mapping[str, Samples]:
        """The parts of all inputs. What else the parser saw goes into `found`."""


@dataclass(frozen=True)
class OutlineSource(BoxSource):
    """A format whose tool saves a file of boxes or polygons for each image."""

    _has_outlines: ClassVar[bool] = True
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    evaluation: bool = False
    """Whether the set is made for scoring, as in `Coco`."""


def inputs_of(source: Inputs, request: Request) -> dict[str, Path]:
    paths = request.exclusion.among(distinct_matches(source.paths))
    if absent := [path for path in paths if not path.exists()]:
        raise DataError(f"{absent[0]} does not exist. Check the path.")
    # Roboflow writes train/_annotations.txt and valid/_annotations.txt.
    named = named_apart(paths, input_name, lambda path: path.absolute().parent.name)
    return {WHOLE: paths[0]} if len(paths) == 1 else named


def joined(inputs: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """The parts of all inputs, each named after its input and itself."""
    return {
        "_".join(filter(None, (outer, inner))): part
        for outer, parts in inputs.items()
        for inner, part in parts.items()
    }


def keep_annotated(found: Parsed, parts: Mapping[str, Samples], request: Request) -> None:
    """A part without any box may be the test images of a contest, or may have lost its labels."""
    bare = [name for name, samples in parts.items() if not (samples.tally.boxes or samples.tally.bad)]
    if len(bare) == len(parts):
        remarks = {
            r for samples in parts.values() for s in samples.glance() if s.drawing for r in s.drawing.remarks
        }
        seen = "".join(f" There are {remark}." for remark in sorted(remarks))
        raise DataError(f"No image of the input has a box, so nothing was written.{seen}")
    # ModelArts calls the images that nobody has labelled `inference`.
    if (lost := [name for name in bare if name != "inference"]) and not request.skip_errors:
        raise DataError(
            f"No image of the part {lost[0]} has a box. If it has labels, they are not where they belong.",
            Advice("To leave out that part", on_error="skip"),
        )
    found.parts = {name: [samples] for name, samples in parts.items() if name not in bare}
    found.set_aside += (parts[name] for name in bare)
    found.notes += (f"No image of the part {name} has a box, so that part is left out." for name in bare)


def is_mask_picture(name: str) -> bool:
    """Whether a file is a mask that a dataset has besides its boxes, such as one in VOC's `SegmentationObject`."""
    folders = name.lower().split("/")[:-1]
    is_named = any(
        is_mask_folder(n) or n.startswith(("segmentation", "panoptic", "stuff")) for n in folders[-2:]
    )
    return is_named and has_image_suffix(name) and kind_of(name) not in (".jpg", ".jpeg")
