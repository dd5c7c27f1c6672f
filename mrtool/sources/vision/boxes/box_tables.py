"""Tables with a box on each line, such as `filename,class,xmin,ymin,xmax,ymax`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool.dataset.classes import ClassesLike, load_classes, with_classes
from mrtool.errors import Advice, DataError, MrtoolError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.trees import has_image_suffix
from mrtool.model.chunks import Chunk, Reject
from mrtool.pipeline.contract import GROUP, Request
from mrtool.sources.vision.drawings import (
    CROWDS,
    BadAnnotationError,
    Drawing,
    are_shares,
    corners_of,
    four_numbers,
    is_background,
    stated_size,
)
from mrtool.sources.vision.images.list_columns import clean_label, labels_in, named_for_labels, paths_in
from mrtool.sources.vision.images.lists import ImageList, ListOptions
from mrtool.sources.vision.sample import Entry, ImageSample

ORDERS = {
    "xyxy": "xmin, ymin, xmax and ymax",
    "yxyx": "ymin, xmin, ymax and xmax",
    "xywh": "xmin, ymin, width and height",
    "cxcywh": "x and y of the centre, width and height",
}
_CENTRES = (
    ("cx", "cy"),
    ("xc", "yc"),
    ("xcenter", "ycenter"),
    ("centerx", "centery"),
    ("xcentre", "ycentre"),
)
_NAMED_ORDERS: dict[tuple[str, ...], str | None] = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("xmin", "ymin", "w", "h"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "xywh",
    **{(*centre, *size): "cxcywh" for centre in _CENTRES for size in (("w", "h"), ("width", "height"))},
    ("x", "y", "w", "h"): "xywh",
    ("x", "y", "width", "height"): "xywh",
    ("bbox",): None,
}
_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_ONLY_CLASS = "object"
_LIST_OF_BOXES = re.compile(r"\s*\[\s*(\{|[\[(][^\])]*[\])][\s,]*[\[(])")
_LIKE_A_CLASS = re.compile(r"class|cls|label|categor|species|kind|type|类", re.IGNORECASE)


@dataclass(frozen=True)
class BoxColumns:
    box: Sequence[str]
    order: str | None
    """What the four numbers are, if the names of the columns tell."""
    size: Sequence[str]
    crowd: str | None
    label: str | None

    @classmethod
    def among(cls, columns: Sequence[str]) -> BoxColumns | None:
        named = {re.sub(r"[\W_]", "", name.lower()): name for name in columns}
        box = next((names for names in _NAMED_ORDERS if named.keys() >= set(names)), None)
        if box is None:
            return None
        size = next((names for names in _SIZES if named.keys() - set(box) >= set(names)), ())
        label = named_for_labels(columns) or named.get("labelname") or named.get("name")
        return cls(
            [named[n] for n in box], _NAMED_ORDERS[box], [named[n] for n in size], named.get("iscrowd"), label
        )

    @classmethod
    def by_values(cls, first: Chunk) -> BoxColumns | None:
        """A table without a header has a path, four numbers, and perhaps a class before or after them."""
        paths, *others = first.columns
        if len(others) not in (4, 5) or not all(map(has_image_suffix, paths_in(first, paths))):
            return None
        if len(others) == 4:
            return cls(others, None, (), None, None)
        label = _class_at_an_end(first, others[-1], others[0])
        return cls([name for name in others if name != label], None, (), None, label)


def box_columns_of(path: Path, encoding: str | None) -> BoxColumns | None:
    """The columns of a file, if it is a table of boxes."""
    with suppress(MrtoolError):
        if named := BoxColumns.among(Reader(path, ReadOptions(encoding=encoding), default="csv").columns):
            return named
    # A reader that is in doubt about the header has raised.
    try:
        first = Reader(path, ReadOptions(encoding=encoding, header=False), default="csv").first_records()
    except MrtoolError:
        return None
    return BoxColumns.by_values(first) if len(first) else None


def _class_at_an_end(first: Chunk, *ends: str) -> str:
    """Among whole numbers, the classes are the smaller ones, and must also be the less varied."""
    values = {name: labels_in(first, name) for name in ends}
    label, other = sorted(ends, key=lambda name: _unlike_a_class(values[name]))
    are_numbers = all(map(str.isdecimal, [*values[label], *values[other]]))
    if are_numbers and len(set(values[label])) >= len(set(values[other])) > 1:
        raise DataError(
            f"{first.where(0)}: the class may be the first number or the last. Put a line of names above it, "
            "such as filename,xmin,ymin,xmax,ymax,class."
        )
    return label


def _unlike_a_class(values: Sequence[str]) -> float:
    """Classes are words, or else small whole numbers."""
    if any(re.search(r"[^-+.e\d]", value) for value in values):
        return -1
    return max(map(int, values), default=0) if all(map(str.isdecimal, values)) else math.inf


class BoxTable:
    """The lines of one image may lie anywhere in the table."""

    def __init__(
        self,
        path: Path,
        columns: BoxColumns,
        root: PathLike | None,
        encoding: str | None,
        classes: ClassesLike | None,
        request: Request,
    ) -> None:
        request.watch([path])
        self._source = ImageList.given(path, root, ListOptions(encoding=encoding, is_flat=True), request)
        self.tree, self._columns = self._source.resolver.tree, columns
        self.notes = self._source.notes
        first, paths = self._source.first, self._source.columns.paths
        self._parts, self.group = self._source.parts, self._source.group
        used = {
            paths,
            *columns.box,
            *columns.size,
            columns.crowd,
            columns.label,
            self.group,
            self._parts.name,
        }
        others = [name for name in first.columns if name not in used]
        self._only_class = _ONLY_CLASS
        if not columns.label:
            self._columns = replace(columns, label=self._class_column(others, classes))
        request.account.set_aside(name for name in others if name != self._columns.label)

    def _class_column(self, others: Sequence[str], classes: ClassesLike | None) -> str | None:
        """A column of words may as well tell where a photo was taken, so its name or `--classes` must speak for it."""
        first, shown = self._source.first, self._source.path
        named = [name for name in others if _LIKE_A_CLASS.search(name)]
        words = [name for name in others if any(map(str.isalpha, "".join(labels_in(first, name))))]
        columns = [name for name in named if name in words] or named or words
        if len(columns) > 1:
            raise DataError(
                f"{shown} has the columns {listed(columns)}. Rename the one with the classes to class."
            )
        if not columns:
            return None
        if not named:
            values = sorted(self._values_of(columns[0]))
            given = [] if classes is None else load_classes(classes, values).labels
            chosen = [name for name in given if not is_background(name)]
            if not chosen:
                raise DataError(
                    f"{shown} has no column class, and {columns[0]} has {listed(values, 3)}. "
                    "If those are the classes, rename that column to class.",
                    *with_classes("To take them as the classes without that", values),
                    *with_classes("If all boxes are of one class", [_ONLY_CLASS]),
                )
            if len(chosen) == 1 and chosen[0] not in values:
                self._only_class = chosen[0]
                return None
        self.notes.append(f"The classes are those in the column {columns[0]}.")
        return columns[0]

    def _values_of(self, column: str) -> set[str]:
        items = (item for task in self._source.tasks() for item in task.read())
        return {value for item in items if isinstance(item, Chunk) for value in labels_in(item, column)}

    def entries(self, order: str | None, skip_crowds: bool) -> list[Entry]:
        self._require_single_boxes()
        order = order or self._only_order()
        found: dict[object, Entry] = {}
        for item in (item for task in self._source.tasks() for item in task.read()):
            if isinstance(item, Chunk):
                self._add_lines(found, item, order, skip_crowds)
            else:
                found[len(found)] = item
        return list(found.values())

    def _require_single_boxes(self) -> None:
        column = self._columns.box[0]
        if any(_LIST_OF_BOXES.match(str(cell)) for cell in self._source.first.values(column)):
            raise DataError(
                f"A cell in {column} of {self._source.path} holds a list of boxes. Give each box a line of its "
                "own, or make the rows in Python with mrtool.Rows."
            )

    def _only_order(self) -> str:
        """What the four numbers are. The user says so where the columns and the first values leave it open."""
        columns = self._columns
        orders = [columns.order] if columns.order else ["xywh"]
        # COCO's `x` and `bbox` start at a corner in pixels, and YOLO's at the centre in shares.
        is_nameless = not columns.order and len(columns.box) > 1
        if is_nameless or (orders == ["xywh"] and are_shares(self._first_boxes("cxcywh"))):
            orders.append("cxcywh")
        if not columns.order and self._first_boxes("xyxy"):
            orders.append("xyxy")
        if len(orders) > 1:
            classes = f", with the class in {columns.label}," if columns.label else ""
            raise DataError(
                f"The four numbers in {listed(columns.box)} of {self._source.path}{classes} "
                f"can be read in {'two' if len(orders) == 2 else 'three'} ways.",
                *(Advice(f"If they are {ORDERS[order]}", order=order) for order in orders),
            )
        return orders[0]

    def _first_boxes(self, order: str) -> list[Drawing]:
        """The boxes of the first lines, unless one cannot be read in this order."""
        drawing = Drawing()
        with suppress(BadAnnotationError):
            for cells in self._source.first.rows():
                self._add(drawing, cells, order, skip_crowds=False)
            return [drawing]
        return []

    def _add_lines(self, found: dict[object, Entry], records: Chunk, order: str, skip_crowds: bool) -> None:
        """The first line of an image makes its sample, and each adds a box to it."""
        images = self._source.cells(records, self._source.columns.paths)
        for row, (image, cells, part) in enumerate(zip(images, records.rows(), self._parts.of_each(records))):
            if not image:
                found[len(found)] = Reject(records.where(row), "it has no path")
                continue
            key = part, image.name
            if key not in found:
                size = stated_size(*map(cells.get, self._columns.size)) if self._columns.size else None
                values = {GROUP: clean_label(cells.get(self.group))} if self.group else None
                found[key] = ImageSample(
                    image, records.where(row), part=part, drawing=Drawing(size=size), values=values
                )
            try:
                if isinstance(sample := found[key], ImageSample) and sample.drawing:
                    self._add(sample.drawing, cells, order, skip_crowds)
            except BadAnnotationError as error:
                found[key] = Reject(records.where(row), str(error))

    def _add(self, drawing: Drawing, cells: Mapping[str, Any], order: str, skip_crowds: bool) -> None:
        """A line with an empty box names an image that has none."""
        columns = self._columns
        values: Any = list(map(cells.get, columns.box))
        if not any(map(clean_label, values)):
            return
        if len(values) == 1:
            values = (
                values[0] if isinstance(values[0], list) else re.findall(r"[^\s,;()\[\]]+", str(values[0]))
            )
        name = clean_label(cells.get(columns.label)) if columns.label else self._only_class
        if not name:
            raise BadAnnotationError("its box has no class")
        is_crowd = columns.crowd is not None and clean_label(cells.get(columns.crowd)).lower() in (
            "1",
            "true",
        )
        if is_crowd and skip_crowds:
            drawing.leave_out(name, CROWDS)
        else:
            drawing.add_box(name, corners_of(four_numbers(values), order), is_crowd)
