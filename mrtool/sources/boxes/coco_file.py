"""Reading one file of COCO annotations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool._util.notes import log
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.errors import DataError
from mrtool.inputs.formats.json_stream import array_items
from mrtool.inputs.trees import Folder, Tree
from mrtool.model.chunks import Reject
from mrtool.sources.boxes.annotations import CLASS, CROWDS, AnnotatedImage, Annotations
from mrtool.sources.boxes.drawings import (
    BadAnnotationError,
    checked_corners,
    checked_segmentation,
    four_numbers,
    stated_size,
)
from mrtool.sources.boxes.places import inner_name

MASKS_LEFT_OUT = "masks left out (--schema mask-rcnn stores them)"
_NAMES_TRIED = 20


def read_coco(
    path: Path,
    encoding: str | None,
    skip_crowds: bool,
    keeps_outlines: bool,
    find_images: Callable[[Sequence[str]], tuple[Tree, str]],
) -> Annotations:
    """`find_images` takes some file names, and gives the tree and the folder in it that hold them."""
    reader = _CocoReader(path, skip_crowds, keeps_outlines)
    adders = {"images": reader.add_image, "annotations": reader.add_box, "categories": reader.add_category}
    for key, item in array_items(path, encoding):
        if isinstance(key, str) and key in adders:
            if not isinstance(item, dict):
                raise DataError(f"{path} has {brief(item)} among its {key}, where COCO has objects.")
            adders[key](item)
    part = reader.finish()
    names = (name for name, _ in part.named_images())
    part.tree, folder = find_images(list(islice(names, _NAMES_TRIED)))
    for place, image in enumerate(part.images):
        if folder and isinstance(image, AnnotatedImage):
            part.images[place] = image._replace(name=folder + image.name)
    return part


class _CocoReader:
    """The three arrays may come in any order, so ids are numbered as they are met and matched at the end."""

    def __init__(self, path: Path, skip_crowds: bool, keeps_outlines: bool) -> None:
        self._path, self._skip_crowds = path, skip_crowds
        self.part = Annotations(Folder(path.parent), [path])
        if keeps_outlines:
            self.part.keep_outlines()
        self._image_numbers: dict[int | str, int] = {}
        self._category_numbers: dict[int | str, int] = {}
        self._places: dict[int, int] = {}
        """Where each image stands in the file, by its number."""
        self._faults: dict[int, str] = {}
        self._names: dict[int | str, str] = {}

    def add_image(self, item: Mapping[str, Any]) -> None:
        key, images = self._id(item, "id", "an image"), self.part.images
        if self._places.setdefault(_number(self._image_numbers, key), len(images)) != len(images):
            raise DataError(f"{self._path} has two images with the id {key}. Give each its own.")
        given, origin = item.get("file_name"), f"{self._path}, image {key}"
        if isinstance(given, str) and (name := inner_name(given)):
            size = stated_size(item.get("width"), item.get("height"))
            images.append(AnnotatedImage(name, name, key, origin, size))
        else:
            images.append(Reject(origin, "it has no file_name"))

    def add_box(self, item: Mapping[str, Any]) -> None:
        image = _number(self._image_numbers, self._id(item, "image_id", "an annotation"))
        if "caption" in item or "segments_info" in item:
            raise DataError(f"{self._path} holds captions or panoptic masks. Give the instances file.")
        is_crowd = item.get("iscrowd") in (1, "1")
        if is_crowd and self._skip_crowds:
            self.part.counts[CROWDS] += 1
            return
        try:
            x, y, width, height = four_numbers(item.get("bbox"))
            corners = checked_corners(x, y, x + width, y + height)
            outline = self._outline(item.get("segmentation"))
        except BadAnnotationError as error:
            self._faults.setdefault(image, f"in annotation {brief(item.get('id'))}, {error}")
        else:
            kind = _number(self._category_numbers, self._id(item, "category_id", "an annotation"))
            self.part.add_box(image, corners, kind, is_crowd, outline)

    def add_category(self, item: Mapping[str, Any]) -> None:
        key = self._id(item, "id", "a category")
        name = str(item.get("name") or key).strip()
        if self._names.setdefault(key, name) != name:
            raise DataError(f"{self._path} has two categories with the id {key}. Give each its own.")

    def finish(self) -> Annotations:
        part = self.part
        if not part.images or not self._names:
            raise DataError(f"{self._path} lists no {'categories' if part.images else 'images'}. Is it COCO?")
        ids = sorted(self._names, key=lambda key: (isinstance(key, str), key))
        part.categories = list(self._names.values())
        part.classes = [self._names[key] for key in ids]
        if shared := [name for name, count in Counter(part.classes).items() if count > 1]:
            log.warning(
                "%s has categories of one name, which become one class: %s.",
                self._path,
                listed(map(repr, shared)),
            )
        self._match_classes(ids)
        self._match_images()
        for number, fault in self._faults.items():
            part.reject(self._places[number], fault)
        return part

    def _outline(self, segmentation: Any) -> Any:
        if self.part.segmentations:
            return checked_segmentation(segmentation)
        if segmentation:
            self.part.counts[MASKS_LEFT_OUT] += 1
        return None

    def _match_classes(self, ids: Sequence[int | str]) -> None:
        places = {key: place for place, key in enumerate(ids)}
        keys, column = list(self._category_numbers), self.part.table[:, CLASS]
        numbers = column.astype(np.intp)
        column[:] = np.array([places.get(key, -1) for key in keys])[numbers]
        for box in np.flatnonzero(column < 0).tolist():
            fault = f"a box has the category {keys[numbers[box]]}, which the file does not list"
            self._faults.setdefault(self.part.owners[box], fault)

    def _match_images(self) -> None:
        """Boxes whose image is not listed make one reject for each such image."""
        owners = np.frombuffer(self.part.owners, np.int64)
        for key, number in self._image_numbers.items():
            if number not in self._places:
                self._places[number] = len(self.part.images)
                reason = "it has annotations, but is not among the images"
                self.part.images.append(Reject(f"{self._path}, image {key}", reason))
        owners[:] = np.array([self._places[number] for number in range(len(self._places))])[owners]

    def _id(self, item: Mapping[str, Any], name: str, what: str) -> int | str:
        """Some tools write the same id as 7 in one place and as "7" or 7.0 in another."""
        value = item.get(name)
        if isinstance(value, str):
            return int(value) if WHOLE_NUMBER.fullmatch(value) else value
        if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
            return int(value)
        raise DataError(f"{self._path} has {what} with no usable {name}: {brief(item)}. Fix it there.")


def _number(numbers: dict[int | str, int], key: int | str) -> int:
    return numbers.setdefault(key, len(numbers))
