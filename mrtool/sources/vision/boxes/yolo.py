"""`mrtool.Yolo`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.display import brief
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import shown_path
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.boxes.annotation_files import read_drawings
from mrtool.sources.vision.boxes.box_source import (
    OutlineSource,
    joined,
    name_classes,
    names_for,
    numbers_in,
)
from mrtool.sources.vision.boxes.yolo_layout import YoloLayout
from mrtool.sources.vision.drawings import (
    KEYPOINTS,
    BadAnnotationError,
    Drawing,
    class_number,
    corners_of,
    numbers,
)
from mrtool.sources.vision.planner import Parsed
from mrtool.sources.vision.sample import Entry, ImageSample, Samples, drawn
from mrtool.sources.vision.target import RowTarget

# Exporters round, so a share may lie a little outside the image.
_SLACK = 0.01
_SIXTH_NUMBER = "boxes stored without their sixth number, such as a track or a score"
_LIKE_A_BOX = "polygons that could be a box and further numbers"


@dataclass(frozen=True)
class Yolo(OutlineSource):
    """A dataset with a text file of boxes for each image: its YAML file, its folder or an archive of it."""

    lines: str | None = None
    """What a line of more than five numbers is: `polygons`, or `boxes` with keypoints or scores after them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lines not in (None, "boxes", "polygons"):
            raise UsageError(f"--lines is boxes or polygons, not {brief(self.lines)}.")

    def _parts(
        self, inputs: Mapping[str, Path], request: Request, target: RowTarget, found: Parsed
    ) -> Mapping[str, Samples]:
        return joined({name: self._read(path, request, target, found) for name, path in inputs.items()})

    def _read(self, path: Path, request: Request, target: RowTarget, found: Parsed) -> dict[str, Samples]:
        layout = YoloLayout(path, request)
        images = require_tree(Path(self.images), request) if self.images else None
        pairs = layout.parts(images)
        lines = self.lines or ("boxes" if layout.has_keypoints else None)
        parse = partial(_parse, lines=lines, keeps_outlines=bool(target.outlines))
        tree, images = layout.tree, images or layout.tree
        parts: dict[str, list[Entry]] = {}
        labels = {name: [pair.labels for pair in some if pair.labels] for name, some in pairs.items()}
        for name, some in pairs.items():
            drawings = iter(read_drawings(request, tree, labels[name], parse))
            parts[name] = [
                drawn(
                    pair.image,
                    shown_path(tree, pair.labels) if pair.labels else str(images.path),
                    next(drawings) if pair.labels else parse(""),
                )
                for pair in some
            ]
        _check_polygons(path, list(chain(*parts.values())))
        if not layout.names and self.classes is None:
            found.notes.append(
                f"{path} does not name its classes. To name them, give --classes cat,dog or a file."
            )
        names = layout.names or names_for(numbers_in(chain(*parts.values())), self.classes)
        for entries in parts.values():
            name_classes(entries, names, found.notes)
        found.notes += layout.notes
        found.classes = [*(found.classes or ()), *names]
        found.scopes.append(layout.scope(list(chain(*pairs.values()))))
        return {
            name: Samples.of(images, parts[name], tree.inputs([*layout.files, *labels[name]]))
            for name in parts
        }


def _check_polygons(path: Path, entries: Sequence[Entry]) -> None:
    """One polygon may look like a box with keypoints by chance, but most of them do not."""
    drawings = [entry.drawing for entry in entries if isinstance(entry, ImageSample) and entry.drawing]
    alike = sum(drawing.remarks.count(_LIKE_A_BOX) for drawing in drawings)
    if 2 * alike > sum(len(drawing.names) for drawing in drawings):
        raise DataError(
            f"The lines in {path} could be polygons, or boxes with keypoints or scores after them.",
            Advice("If the first four numbers are a box", lines="boxes"),
            Advice("If they are polygons", lines="polygons"),
        )
    for drawing in drawings if alike else ():
        drawing.remarks = [remark for remark in drawing.remarks if remark != _LIKE_A_BOX]


def _parse(text: str, lines: str | None, keeps_outlines: bool) -> Drawing:
    drawing = Drawing(outlines=[] if keeps_outlines else None, is_relative=True, is_upright=True)
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.split():
            try:
                _add_line(drawing, numbers(words, "it"), lines)
            except BadAnnotationError as error:
                raise BadAnnotationError(f"in line {number}, {error}") from None
    return drawing


def _add_line(drawing: Drawing, values: Sequence[float], lines: str | None) -> None:
    name, shares = class_number(values[0]), values[1:]
    if len(shares) == 5 or (len(shares) > 5 and lines == "boxes"):
        drawing.remarks.append(_SIXTH_NUMBER if len(shares) == 5 else KEYPOINTS)
        shares = shares[:4]
    is_box = len(shares) == 4
    hint = "; if the first four are a box, add --lines boxes" if len(shares) > 4 else ""
    if not is_box and (len(shares) < 4 or len(shares) % 2):
        raise BadAnnotationError(
            f"the class is followed by {len(shares)} numbers, where a box has 4 and a polygon 6, 8 or more{hint}"
        )
    if min(shares) < -_SLACK or max(shares) > 1 + _SLACK:
        raise BadAnnotationError(f"{brief(shares)} are not shares of the image's size, from 0 to 1{hint}")
    if is_box:
        drawing.add_box(name, corners_of(shares, "cxcywh"))
        return
    drawing.add_polygons(name, [shares])
    if lines is None and _is_like_a_box(corners_of(shares[:4], "cxcywh"), shares):
        drawing.remarks.append(_LIKE_A_BOX)


def _is_like_a_box(box: Sequence[float], shares: Sequence[float]) -> bool:
    """Keypoints lie in their box, and its width and height do not, as the second corner of a polygon would."""
    inside = [box[0] <= x <= box[2] and box[1] <= y <= box[3] for x, y in zip(shares[2::2], shares[3::2])]
    is_tracked = len(shares) == 6 and shares[5] == 1
    return (
        min(box) >= -_SLACK and max(box) <= 1 + _SLACK and (is_tracked or (all(inside[1:]) and not inside[0]))
    )
