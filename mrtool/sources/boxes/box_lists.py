"""`mrtool.Boxes`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import has_image_suffix
from mrtool.model.chunks import Reject
from mrtool.pipeline.contract import WHOLE, Request
from mrtool.sources.boxes.annotation_files import lines_of
from mrtool.sources.boxes.annotations import CROWDS, AnnotatedImage, Annotations
from mrtool.sources.boxes.box_plan import BoxPlanner
from mrtool.sources.boxes.box_source import BoxSource
from mrtool.sources.boxes.class_numbers import name_classes, names_for
from mrtool.sources.boxes.drawings import BadAnnotationError, Drawing, class_number, numbers
from mrtool.sources.boxes.places import Locator
from mrtool.sources.images.list_places import require_some_file

ORDERS = ("xyxy", "yxyx", "xywh")
# A path may hold spaces, so the boxes start at the first word that is a number and a comma.
_FIRST_BOX = re.compile(r"\s+(?=[-+]?[\d.]+ *,(?!.*\.[A-Za-z]{3,4}\b))")
_FASTER_RCNN_NO_BOX = [0, 0, 0, 0, 0, 1]


@dataclass(frozen=True)
class Boxes(BoxSource):
    """The model zoo's lists, with `path box box ...` on each line. A box is `x1,y1,x2,y2,class[,iscrowd]`."""

    order: str | None = None
    """What the four numbers of a box are: `xyxy`, `yxyx` or `xywh`."""
    first_class: int | None = None
    """The number that the first class has in the list: 0, or 1 where 0 is the background."""
    root: PathLike | None = None
    """The folder or archive that the paths start from, if not the list's own folder."""
    skip_crowds: bool = False
    encoding: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order not in (None, *ORDERS):
            raise UsageError(f"--order is one of {listed(ORDERS)}, not {brief(self.order)}.")
        if self.first_class not in (None, 0, 1):
            raise UsageError(f"--first-class is 0 or 1, not {brief(self.first_class)}.")

    def _read(self, path: Path, request: Request, planner: BoxPlanner) -> Mapping[str, Annotations]:
        locator = Locator.of_list(path, self.root, request)
        part = Annotations(locator.tree, [path])
        for line in lines_of(path, self.encoding, request):
            if isinstance(line, Reject):
                part.images.append(line)
                continue
            name, *boxes = _FIRST_BOX.split(line.text.strip(), maxsplit=1)
            name = name.strip('"')
            try:
                if not (boxes or has_image_suffix(name)):
                    raise BadAnnotationError(
                        "it is not a path and then boxes, each with commas between its numbers"
                    )
                drawing: Drawing | str = self._drawing("".join(boxes))
            except BadAnnotationError as error:
                drawing = str(error)
            part.add(locator.file(name), line.where, drawing)
        if not any(isinstance(image, AnnotatedImage) for image in part.images):
            raise DataError(
                f"{path} has no line like a.jpg 10,20,110,220,0. {next(iter(part.images), 'It is empty.')}"
            )
        if (corners := part.table[:, :4]).max(initial=0) <= 1 and (corners % 1).any():
            raise DataError(
                f"No coordinate in {path} is above 1. Give the boxes in pixels, not as shares of the image."
            )
        require_some_file(part.tree, part.named_images())
        return {WHOLE: part}

    def _drawing(self, text: str) -> Drawing:
        drawing = Drawing()
        for word in re.sub(r"\s*,\s*", ",", text).split():
            values = numbers(word.split(","), "a box")
            if len(values) not in (5, 6) or values[5:] not in ([], [0], [1]):
                raise BadAnnotationError(
                    f"the box {brief(word)} is not four numbers, a class and perhaps iscrowd"
                )
            if values == _FASTER_RCNN_NO_BOX:
                continue
            a, b, c, d = values[:4]
            corners = {"yxyx": (b, a, d, c), "xywh": (a, b, a + c, b + d)}.get(self.order or "", (a, b, c, d))
            name, is_crowd = class_number(values[4]), values[5:] == [1]
            if is_crowd and self.skip_crowds:
                drawing.leave_out(name, CROWDS)
                continue
            try:
                drawing.add_box(name, corners, is_crowd)
            except BadAnnotationError as error:
                hint = "" if self.order else "; if the list has widths and heights, add --order xywh"
                raise BadAnnotationError(f"{error}{hint}") from None
        return drawing

    def _classes_of(self, parts: Sequence[Annotations], planner: BoxPlanner) -> list[str]:
        trainer, has_zero = planner.trainer, any("0" in part.classes for part in parts)
        if self.order is None and (trainer.box_columns or [])[0] == "ymin":
            raise UsageError(
                f"Lists for {trainer.name}'s own script have y before x, but those of other detectors have x first.",
                Advice("If a box is xmin,ymin,xmax,ymax,class", order="xyxy"),
                Advice("If a box is ymin,xmin,ymax,xmax,class", order="yxyx"),
            )
        first = int(trainer.background and not has_zero) if self.first_class is None else self.first_class
        if self.first_class is None:
            parts[0].notes += _on_first_class(trainer.name, trainer.background, has_zero)
        names = names_for(parts, self.classes, first)
        for part in parts:
            name_classes(part, names, first)
        return list(dict.fromkeys(names))


def _on_first_class(trainer: str, has_background: bool, has_zero: bool) -> Iterator[str]:
    if has_background and has_zero:
        yield (
            f"The list has the class 0, which {trainer} keeps for the background, so each label is the list's "
            "number plus 1. Give --first-class 0 to this dataset's other lists, so that they agree."
        )
    elif not has_zero:
        other = int(not has_background)
        yield (
            "No box has the class 0. The labels are the list's numbers as they are; if the dataset counts its "
            f"classes from {other}, add --first-class {other}."
        )
