"""Reading one file of COCO annotations."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mrtool._util.display import brief
from mrtool._util.work_table import WorkTable
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.errors import Advice, DataError
from mrtool.inputs.formats.json_stream import array_items
from mrtool.model.chunks import Count, Reject
from mrtool.sources.vision.drawings import (
    CROWDS,
    KEYPOINTS,
    BadAnnotationError,
    Drawing,
    Outline,
    checked_segmentation,
    corners_of,
    four_numbers,
    stated_size,
)
from mrtool.sources.vision.resolver import Resolver, inner_name
from mrtool.sources.vision.sample import Entry, ImageSample, Samples, drawn

MASKS_LEFT_OUT = "masks left out (--schema mask-rcnn stores them)"


class CocoFile:
    """COCO lists boxes in no order, so all are held. Outlines are most of a file, and wait on the disk."""

    def __init__(self, path: Path, encoding: str | None, skip_crowds: bool, keeps_outlines: bool) -> None:
        self.path, self._skip_crowds = path, skip_crowds
        self._outlines = (
            WorkTable("CREATE TABLE outlines (id INTEGER PRIMARY KEY, json)") if keeps_outlines else None
        )
        self._rows: dict[int | str, list[int]] = {}
        """The rows of each image in the table of outlines."""
        self._drawings: dict[int | str, Drawing] = {}
        self._images: dict[int | str, None] = {}
        self._faults: dict[int | str, str] = {}
        self._names: dict[int | str, str] = {}
        self._counts: Counter[str] = Counter()
        self._boxes = 0
        adders = {"images": self._add_image, "annotations": self._add_box, "categories": self._add_category}
        for key, item in array_items(path, encoding):
            if isinstance(key, str) and key in adders:
                if not isinstance(item, dict):
                    raise DataError(f"{path} has {brief(item)} among its {key}, where COCO has objects.")
                adders[key](item)
        if not self._images or not self._names:
            raise DataError(f"{path} lists no {'categories' if self._images else 'images'}. Is it COCO?")
        self.classes = [
            self._names[key] for key in sorted(self._names, key=lambda key: (isinstance(key, str), key))
        ]
        self._name_classes()

    def file_names(self) -> Iterator[str]:
        return filter(None, (self._drawings[key].file_name for key in self._images))

    def samples(self, images: Resolver) -> Samples:
        entries = list(self._entries(images))
        return Samples(images.tree, partial(self._with_outlines, entries), [self.path], entries.__iter__)

    def _entries(self, images: Resolver) -> Iterator[Entry]:
        yield from (Count(name, amount) for name, amount in self._counts.items())
        for key in self._images:
            drawing = self._drawings[key]
            yield drawn(
                images.file(drawing.file_name), f"{self.path}, image {key}", self._faults.get(key, drawing)
            )
        for key in self._drawings:
            if key not in self._images:
                yield Reject(f"{self.path}, image {key}", "it has annotations, but is not among the images")

    def _with_outlines(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        query = "SELECT json FROM outlines WHERE id = ?"
        for entry in entries:
            if self._outlines and isinstance(entry, ImageSample) and (drawing := entry.drawing):
                rows = self._rows.get("" if drawing.id is None else drawing.id, ())
                outlines: list[Outline] = [
                    text for row in rows for (text,) in self._outlines.rows(query, row)
                ]
                entry = entry._replace(drawing=replace(drawing, outlines=outlines))
            yield entry

    def _drawing(self, key: int | str) -> Drawing:
        return self._drawings.get(key) or self._drawings.setdefault(key, Drawing(id=key))

    def _add_image(self, item: Mapping[str, Any]) -> None:
        key, given = self._id(item, "id", "an image"), item.get("file_name")
        if key in self._images:
            raise DataError(f"{self.path} has two images with the id {key}. Give each its own.")
        self._images[key], drawing = None, self._drawing(key)
        drawing.file_name = inner_name(given) if isinstance(given, str) else ""
        drawing.size = stated_size(item.get("width"), item.get("height"))
        if not drawing.file_name:
            self._faults[key] = "it has no file_name"

    def _add_box(self, item: Mapping[str, Any]) -> None:
        key = self._id(item, "image_id", "an annotation")
        if "caption" in item and "bbox" not in item:
            way = Advice("To convert the images with their captions", "Images", [self.path], schema=None)
            raise DataError(f"{self.path} holds captions. For boxes, give the instances file.", way)
        if "segments_info" in item:
            raise DataError(f"{self.path} holds panoptic masks. Give the instances file.")
        drawing, is_crowd = self._drawing(key), item.get("iscrowd") in (1, "1")
        if is_crowd and self._skip_crowds:
            self._counts[CROWDS] += 1
            return
        try:
            # The categories may come later in the file, so a box has the id of its own until the end.
            category = str(self._id(item, "category_id", "an annotation"))
            drawing.add_box(category, corners_of(four_numbers(item.get("bbox")), "xywh"), is_crowd)
            self._keep_outline(key, item.get("segmentation"))
        except BadAnnotationError as error:
            self._faults.setdefault(key, f"in annotation {brief(item.get('id'))}, {error}")
        if item.get("keypoints"):
            self._counts[KEYPOINTS] += 1

    def _keep_outline(self, image: int | str, segmentation: Any) -> None:
        if self._outlines:
            text = json.dumps(checked_segmentation(segmentation))
            self._boxes += 1
            self._outlines.change("INSERT INTO outlines VALUES (?, ?)", self._boxes, text)
            self._rows.setdefault(image, []).append(self._boxes)
        elif segmentation:
            self._counts[MASKS_LEFT_OUT] += 1

    def _add_category(self, item: Mapping[str, Any]) -> None:
        key = self._id(item, "id", "a category")
        name = str(item.get("name") or key).strip()
        if self._names.setdefault(key, name) != name:
            raise DataError(f"{self.path} has two categories with the id {key}. Give each its own.")

    def _name_classes(self) -> None:
        names = {str(key): name for key, name in self._names.items()}
        for key, drawing in self._drawings.items():
            if unknown := [id for id in drawing.names if id not in names]:
                self._faults.setdefault(
                    key, f"a box has the category {unknown[0]}, which the file does not list"
                )
            else:
                drawing.names = [names[id] for id in drawing.names]

    def _id(self, item: Mapping[str, Any], name: str, what: str) -> int | str:
        """Some tools write the same id as 7 in one place and as "7" or 7.0 in another."""
        value = item.get(name)
        if type(value) is int:
            return value
        if isinstance(value, str):
            return int(value) if WHOLE_NUMBER.fullmatch(value) else value
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
            return int(value)
        raise DataError(f"{self.path} has {what} with no usable {name}: {brief(item)}. Fix it there.")
