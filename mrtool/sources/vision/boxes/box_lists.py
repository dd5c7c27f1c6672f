"""`mrtool.Boxes`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import Tree, has_image_suffix
from mrtool.model.chunks import Reject
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.boxes.annotation_files import ListLine, lines_of
from mrtool.sources.vision.boxes.box_source import (
    BoxSource,
    joined,
    name_classes,
    names_for,
    numbers_in,
)
from mrtool.sources.vision.boxes.box_tables import ORDERS, BoxTable, box_columns_of
from mrtool.sources.vision.drawings import (
    CROWDS,
    BadAnnotationError,
    Drawing,
    are_shares,
    class_number,
    corners_of,
    numbers,
)
from mrtool.sources.vision.planner import Parsed
from mrtool.sources.vision.resolver import find_listed
from mrtool.sources.vision.sample import Entry, ImageSample, Samples, drawn
from mrtool.sources.vision.target import RowTarget

# A path may hold spaces, so the boxes start at the first word that is a number and a comma.
_FIRST_BOX = re.compile(r"\s+(?=[-+]?[\d.]+ *,(?!.*\.[A-Za-z]{3,4}\b))")
_FASTER_RCNN_NO_BOX = [0, 0, 0, 0, 0, 1]


class _BoxLine(NamedTuple):
    path: str
    where: str
    drawing: Drawing | str


@dataclass(frozen=True)
class Boxes(BoxSource):
    """Tables with a box on each line, or the model zoo's lists of `path x1,y1,x2,y2,class[,iscrowd] ...`."""

    order: str | None = None
    """What the four numbers of a box are: `xyxy`, `yxyx`, `xywh` or `cxcywh`."""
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

    def _parts(
        self, inputs: Mapping[str, Path], request: Request, target: RowTarget, found: Parsed
    ) -> Mapping[str, Samples]:
        read = {name: self._read(path, request, target, found) for name, path in inputs.items()}
        lists = [entries for _, entries in read.values()]
        drawings = [e.drawing for e in chain(*lists) if isinstance(e, ImageSample) and e.drawing]
        names = {name for own in drawings for name in (*own.names, *own.unused_classes)}
        if names and all(map(str.isdecimal, names)):
            self._name_classes(lists, target, found)
        if are_shares(drawings):
            found.notes.append(
                "The coordinates are fractions, so they are taken as shares of each image's size."
            )
            for drawing in drawings:
                drawing.is_relative = True
        parts = {name: Samples.of(*read[name], [path]) for name, path in inputs.items()}
        return joined({name: samples.divided() for name, samples in parts.items()})

    def _read(
        self, path: Path, request: Request, target: RowTarget, found: Parsed
    ) -> tuple[Tree, list[Entry]]:
        if path.is_file() and (columns := box_columns_of(path, self.encoding)):
            table = BoxTable(path, columns, self.root, self.encoding, self.classes, request)
            found.notes += table.notes
            found.gives_groups = table.group is not None
            return table.tree, table.entries(self.order, self.skip_crowds)
        if self.order is None and target.boxes and (target.boxes.trainer.box_columns or [])[0] == "ymin":
            raise UsageError(
                f"Lists for {target.boxes.trainer.name}'s own script have y before x, but those of other detectors "
                "have x first.",
                Advice("If a box is xmin,ymin,xmax,ymax,class", order="xyxy"),
                Advice("If a box is ymin,xmin,ymax,xmax,class", order="yxyx"),
            )
        lines = [
            line if isinstance(line, Reject) else self._parsed(line)
            for line in lines_of(path, self.encoding, request)
        ]
        sound = [
            line.path for line in lines if isinstance(line, _BoxLine) and isinstance(line.drawing, Drawing)
        ]
        if not sound:
            faults = (
                line if isinstance(line, Reject) else Reject(line.where, str(line.drawing)) for line in lines
            )
            raise DataError(
                f"{path} has no line like a.jpg 10,20,110,220,0, and no columns like filename, class, xmin, "
                f"ymin, xmax and ymax. If it is a table, name its columns so in its first line. "
                f"{next(faults, 'It is empty.')}"
            )
        resolver = find_listed(path, self.root, sound, request)
        return resolver.tree, [
            line if isinstance(line, Reject) else drawn(resolver.file(line.path), line.where, line.drawing)
            for line in lines
        ]

    def _parsed(self, line: ListLine) -> _BoxLine:
        path, *boxes = _FIRST_BOX.split(line.text.strip(), maxsplit=1)
        path = path.strip('"')
        if not (boxes or has_image_suffix(path)):
            return _BoxLine(
                path, line.where, "it is not a path and then boxes, each with commas between its numbers"
            )
        try:
            return _BoxLine(path, line.where, self._drawing("".join(boxes)))
        except BadAnnotationError as error:
            return _BoxLine(path, line.where, str(error))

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
            corners = corners_of(values[:4], self.order)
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

    def _name_classes(self, lists: Sequence[list[Entry]], target: RowTarget, found: Parsed) -> None:
        numbers, has_background = numbers_in(chain(*lists)), target.has_background
        first = int(has_background and 0 not in numbers) if self.first_class is None else self.first_class
        if self.first_class is None and target.contract:
            found.notes += _on_first_class(target.contract.name, has_background, 0 in numbers)
        found.classes = names_for(numbers, self.classes, first)
        for entries in lists:
            name_classes(entries, found.classes, found.notes, first)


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
