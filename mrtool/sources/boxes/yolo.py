"""`mrtool.Yolo`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mrtool._util.display import brief
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree
from mrtool.pipeline.contract import Request
from mrtool.sources.boxes.annotation_files import read_drawings
from mrtool.sources.boxes.annotations import Annotations
from mrtool.sources.boxes.box_plan import BoxPlanner
from mrtool.sources.boxes.box_source import OutlineSource
from mrtool.sources.boxes.class_numbers import name_classes, names_for
from mrtool.sources.boxes.drawings import BadAnnotationError, Drawing, class_number, numbers
from mrtool.sources.boxes.yolo_layout import LabelledImage, YoloLayout

# Exporters round, so a share may lie a little outside the image.
_SLACK = 0.01


@dataclass(frozen=True)
class Yolo(OutlineSource):
    """A dataset with a text file of boxes for each image: its YAML file, its folder or an archive of it."""

    def _read(self, path: Path, request: Request, planner: BoxPlanner) -> Mapping[str, Annotations]:
        layout = YoloLayout(path, request)
        images = require_tree(Path(self.images), request) if self.images else None
        parts = {
            name: _read_part(request, layout, images or layout.tree, pairs, planner.draws_masks)
            for name, pairs in layout.parts(images).items()
        }
        if not layout.names and self.classes is None:
            layout.notes.append(
                f"{path} does not name its classes. To name them, give --classes cat,dog or a file."
            )
        names = layout.names or names_for(list(parts.values()), self.classes)
        for part in parts.values():
            name_classes(part, names)
        first = next(iter(parts.values()))
        first.notes += layout.notes
        first.counts.update(layout.counts)
        return parts

    def _classes_of(self, parts: Sequence[Annotations], planner: BoxPlanner) -> list[str]:
        return list(dict.fromkeys(name for part in parts for name in part.classes))


def _read_part(
    request: Request, layout: YoloLayout, images: Tree, pairs: Sequence[LabelledImage], keeps_outlines: bool
) -> Annotations:
    tree, labels = layout.tree, [pair.labels for pair in pairs if pair.labels]
    parse = partial(_parse, has_keypoints=layout.has_keypoints, keeps_outlines=keeps_outlines)
    drawings = iter(read_drawings(request, tree, labels, parse))
    part = Annotations(images, tree.inputs([*layout.files, *labels]), is_relative=True)
    if keeps_outlines:
        part.keep_outlines()
    for pair in pairs:
        origin = tree.path / pair.labels if pair.labels else images.path
        part.add(pair.image, str(origin), next(drawings) if pair.labels else Drawing(), pair.folder)
    return part


def _parse(text: str, has_keypoints: bool, keeps_outlines: bool) -> Drawing:
    drawing = Drawing(outlines=[] if keeps_outlines else None)
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.split():
            try:
                _add_line(drawing, numbers(words, "it"), has_keypoints)
            except BadAnnotationError as error:
                raise BadAnnotationError(f"in line {number}, {error}") from None
    return drawing


def _add_line(drawing: Drawing, values: Sequence[float], has_keypoints: bool) -> None:
    name, shares = class_number(values[0]), values[1:]
    if has_keypoints and len(shares) > 4:
        shares = shares[:4]
        drawing.remarks.append("boxes stored without their keypoints")
    if len(shares) < 4 or len(shares) % 2:
        raise BadAnnotationError(
            f"the class is followed by {len(shares)} numbers, where a box has 4 and a polygon 6, 8 or more"
        )
    if min(shares) < -_SLACK or max(shares) > 1 + _SLACK:
        raise BadAnnotationError(f"{brief(shares)} are not shares of the image's size, from 0 to 1")
    if len(shares) == 4:
        x, y, width, height = shares
        drawing.add_box(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    else:
        drawing.add_polygons(name, [shares])
