"""A set of boxes as a COCO file whose images are its rows, in their order. Detectors score against one."""

from __future__ import annotations

import json
import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mrtool._util.display import listed
from mrtool._util.files import sync_file
from mrtool.errors import DataError, UsageError, require
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError, image_suffix
from mrtool.model.batch import Batch, Row
from mrtool.model.contracts import BOXES, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.roles import BOX_COLUMNS
from mrtool.model.schema import Schema
from mrtool.model.schema_files import box_contract_like, contracts

# Each label up to the largest becomes a category.
_MOST_CLASSES = 100_000


class CocoWriter:
    """The constructor raises if the set holds no boxes."""

    def __init__(self, schema: Schema, metadata: Metadata, contract: Contract | None = None) -> None:
        self.warnings: list[str] = []
        self._field = metadata.boxes.field or "annotation"
        shape = schema[self._field].shape or () if self._field in schema else ()
        images = [field.name for field in schema.fields if field.type == "bytes" and field.name != "mask"]
        if shape[1:] not in ((5,), (6,)) or not images:
            raise UsageError(
                "A COCO file needs a set with images as bytes and boxes like annotation [-1, 5], but this "
                f"has {listed(f'{f.name} {f.type_and_shape}' for f in schema.fields)}."
            )
        self._image = "image" if "image" in images else images[0]
        stated = contract or contracts(BOXES).get(metadata.settings.trainer or "")
        is_stated = stated and len(stated.box_columns or ()) == shape[1]
        trainer = stated if stated and is_stated else box_contract_like(shape[1], schema.names)
        self._columns = trainer.box_columns or []
        self._first_label, self._masks = int(trainer.background), trainer.instance_masks
        self._names = list(map(str, metadata.classes or ()))
        if not is_stated:
            self.warnings.append(
                f"The schema is like that of {trainer.name}, so a box is {listed(self._columns)}."
            )
        if not self._names:
            self.warnings.append(
                "The set does not name its classes, so each category is named by its label. SSD looks categories "
                "up by name; for it, write the names into the file."
            )
        self._ids: set[int | str] = set()
        self._boxes = self._last_label = 0

    def write(self, path: Path, spare: Path, batches: Iterable[Batch]) -> int:
        """The annotations wait in `spare` until the images are written. The text is ASCII, which any system reads."""
        with path.open("wb") as file, spare.open("w+b") as annotations:
            file.write(b'{"info": {}, "images": [')
            for place, row in enumerate(row for batch in batches for row in batch.rows()):
                image = self._image_of(place, row)
                _add(file, image, is_first=not place)
                for annotation in self._annotations_of(place, row):
                    self._boxes += 1
                    _add(
                        annotations,
                        {"id": self._boxes, "image_id": image["id"], **annotation},
                        self._boxes == 1,
                    )
            if not self._boxes:
                raise DataError(
                    "No row has a box, so there is nothing to score against. A set for Mask R-CNN to score on "
                    "never has one, and mrtool convert writes its COCO file beside it."
                )
            file.write(b'\n], "annotations": [')
            annotations.seek(0)
            shutil.copyfileobj(annotations, file)
            file.write(b'\n], "categories": [')
            # Faster R-CNN takes class k for the k-th of these, so none is left out, nor the background listed.
            for label in range(self._first_label, max(len(self._names), self._last_label + 1)):
                name = self._names[label] if label < len(self._names) else str(label)
                _add(file, {"id": label, "name": name}, label == self._first_label)
            file.write(b"\n]}\n")
            sync_file(file)
            return file.tell()

    def _image_of(self, place: int, row: Row) -> dict[str, Any]:
        data = row[self._image]
        try:
            header = read_header(data)
        except BadImageError as error:
            raise DataError(f"Row {place}, field {self._image}: {error}.") from None
        key = np.ravel(row.get("img_id", place + 1))[0].item()
        if key in self._ids:
            raise DataError(
                f"Row {place} has the img_id {key}, as an earlier row has, so their boxes would be mixed up. "
                "Convert the annotations of all images as one input."
            )
        self._ids.add(key)
        name = str(row.get("file_name", f"row-{place}.{image_suffix(data) or 'bin'}"))
        return {"id": key, "file_name": name, "width": header.width, "height": header.height}

    def _annotations_of(self, place: int, row: Row) -> Iterator[dict[str, Any]]:
        table = row[self._field]
        if (
            not np.isfinite(table).all()
            or table[:, self._columns.index("class")].max(initial=0) > _MOST_CLASSES
        ):
            raise DataError(f"Row {place}, field {self._field}: a box is not {listed(self._columns)}.")
        masks = self._masks_of(place, row)
        for number, values in enumerate(table.tolist()):
            box = dict(zip(self._columns, values))
            left, top, right, bottom, label, is_crowd = (box.get(name, 0) for name in BOX_COLUMNS)
            # Padding has the class -1, and what stands in for no box is of the background.
            if label >= self._first_label:
                self._last_label = max(self._last_label, int(label))
                yield {
                    "category_id": int(label),
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": int(is_crowd),
                    **({} if masks is None else _segmentation(masks[number])),
                }

    def _masks_of(self, place: int, row: Row) -> Array | None:
        field, shape_field = self._masks.field or "", self._masks.shape_field or ""
        if field not in row or shape_field not in row:
            return None
        pixels, shape = np.frombuffer(row[field], np.uint8), row[shape_field].tolist()
        if (
            len(shape) != 3
            or min(shape) < 0
            or shape[0] != len(row[self._field])
            or math.prod(shape) != len(pixels)
        ):
            raise DataError(
                f"Row {place}, field {field}: it is not a mask for each box, of the shape {shape}."
            )
        return pixels.reshape(shape)


def _segmentation(mask: Array) -> dict[str, Any]:
    runs = require("pycocotools.mask", "coco").encode(np.asfortranarray(mask))
    return {"segmentation": {**runs, "counts": runs["counts"].decode()}, "area": int(np.count_nonzero(mask))}


def _add(file: BinaryIO, item: dict[str, Any], is_first: bool) -> None:
    file.write(f"{'' if is_first else ','}\n{json.dumps(item)}".encode())
