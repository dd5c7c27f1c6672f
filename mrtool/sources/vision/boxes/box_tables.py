"""Tables with a box on each line, such as `filename,class,xmin,ymin,xmax,ymax`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mrtool._util.display import listed
from mrtool.dataset.classes import ClassesLike, load_classes, with_classes
from mrtool.errors import Advice, DataError, MrtoolError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.model.chunks import Chunk, Reject
from mrtool.pipeline.contract import GROUP, Request
from mrtool.sources.vision.drawings import (
    CROWDS,
    BadAnnotationError,
    Drawing,
    four_numbers,
    is_background,
    stated_size,
)
from mrtool.sources.vision.images.list_columns import clean_label, clean_path, labels_in, named_for_labels
from mrtool.sources.vision.images.lists import ImageList, ListOptions
from mrtool.sources.vision.sample import Entry, ImageFile, ImageSample
from mrtool.sources.vision.tree_sample import TreeSample

_ORDERS = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("xmin", "ymin", "w", "h"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "xywh",
    ("x", "y", "w", "h"): "xywh",
    ("x", "y", "width", "height"): "xywh",
    ("bbox",): "xywh",
}
_SIZES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_ONLY_CLASS = "object"
_LIKE_A_CLASS = re.compile(r"class|cls|label|categor|species|kind|type|类", re.IGNORECASE)


@dataclass(frozen=True)
class BoxColumns:
    box: Sequence[str]
    order: str
    size: Sequence[str]
    crowd: str | None
    label: str | None

    @classmethod
    def among(cls, columns: Sequence[str]) -> BoxColumns | None:
        named = {re.sub(r"[\W_]", "", name.lower()): name for name in columns}
        box = next((names for names in _ORDERS if named.keys() >= set(names)), None)
        if box is None:
            return None
        size = next((names for names in _SIZES if named.keys() - set(box) >= set(names)), ())
        label = named_for_labels(columns) or named.get("labelname") or named.get("name")
        return cls(
            [named[n] for n in box], _ORDERS[box], [named[n] for n in size], named.get("iscrowd"), label
        )


def box_columns_of(path: Path, encoding: str | None) -> BoxColumns | None:
    """The columns of a file, if it is a table of boxes."""
    try:
        return BoxColumns.among(Reader(path, ReadOptions(encoding=encoding), default="csv").columns)
    except MrtoolError:
        return None


def corners_of(values: Sequence[float], order: str | None) -> tuple[float, ...]:
    a, b, c, d = values
    return {"yxyx": (b, a, d, c), "xywh": (a, b, a + c, b + d)}.get(order or "", (a, b, c, d))


class BoxTable:
    """The lines of one image may lie anywhere in the table."""

    def __init__(
        self,
        path: Path,
        columns: BoxColumns,
        root: Path,
        encoding: str | None,
        classes: ClassesLike | None,
        request: Request,
    ) -> None:
        self.tree, self._columns = require_tree(root, request), columns
        request.watch([path])
        self._source = ImageList(
            path, TreeSample(self.tree), path.name, ListOptions(None, None, encoding, True), request
        )
        self._place = self._source.require_place()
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
        first, shown = self._source.first, self._source.shown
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
        items = (item for task in self._source.reader.tasks() for item in task.read())
        return {value for item in items if isinstance(item, Chunk) for value in labels_in(item, column)}

    def entries(self, order: str | None, skip_crowds: bool) -> list[Entry]:
        if order is None and len(self._columns.box) == 1 and self._may_be_corners():
            raise DataError(
                f"The four numbers in {self._columns.box[0]} of {self._source.shown} can be read in two ways.",
                Advice("If they are x, y, width and height", order="xywh"),
                Advice("If they are xmin, ymin, xmax and ymax", order="xyxy"),
            )
        found: dict[object, Entry] = {}
        for task in self._source.reader.tasks():
            for item in task.convert(self._lines):
                if not isinstance(item, tuple):
                    found[len(found)] = item
                    continue
                sample, cells = item
                key = sample.part, sample.image.name
                known = found.setdefault(key, sample)
                try:
                    if isinstance(known, ImageSample) and known.drawing:
                        self._add(known.drawing, cells, order, skip_crowds)
                except BadAnnotationError as error:
                    found[key] = Reject(str(sample.origin), str(error))
        return list(found.values())

    def _may_be_corners(self) -> bool:
        """Some box is narrower than its distance from the edge, if the last two numbers are its size."""
        drawing = Drawing()
        with suppress(BadAnnotationError):
            for cells in self._source.first.rows():
                self._add(drawing, cells, "xyxy", skip_crowds=False)
            return True
        return False

    def _lines(self, records: Chunk) -> Iterator[tuple[ImageSample, Mapping[str, Any]] | Reject]:
        place, paths = self._place, self._source.columns.paths
        for row, (cells, part) in enumerate(zip(records.rows(), self._parts.of_each(records))):
            if not (path := clean_path(cells.get(paths))):
                yield Reject(records.where(row), "it has no path")
                continue
            image = ImageFile(place.name_in(self.tree, path), place.file_name(path))
            size = stated_size(*map(cells.get, self._columns.size)) if self._columns.size else None
            values = {GROUP: clean_label(cells.get(self.group))} if self.group else None
            yield (
                ImageSample(image, records.where(row), part=part, drawing=Drawing(size=size), values=values),
                cells,
            )

    def _add(self, drawing: Drawing, cells: Mapping[str, Any], order: str | None, skip_crowds: bool) -> None:
        """A line with an empty box names an image that has none."""
        columns = self._columns
        values: Any = [cells.get(name) for name in columns.box]
        if not any(map(clean_label, values)):
            return
        if len(values) == 1:
            values = (
                values[0] if isinstance(values[0], list) else re.findall(r"[^\s,;()\[\]]+", str(values[0]))
            )
        name = clean_label(cells.get(columns.label)) if columns.label else self._only_class
        if not name:
            raise BadAnnotationError("its box has no class")
        is_crowd = clean_label(cells.get(columns.crowd or "")).lower() in ("1", "true")
        if is_crowd and skip_crowds:
            drawing.leave_out(name, CROWDS)
        else:
            drawing.add_box(name, corners_of(four_numbers(values), order or columns.order), is_crowd)
