"""Rows that hold images, each with what a trainer would learn from it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np

from mrtool._util.display import counted
from mrtool.inspection.page.cards import Figures
from mrtool.inspection.page.markup import Content, Html, shortened, tag, worded
from mrtool.inspection.page.pictures import (
    LARGE_SIDE,
    SIDE,
    SIDE_WITH_BOXES,
    Thumbnail,
    box_frames,
    picture,
    swatch,
    thumbnail,
    tint,
)
from mrtool.inspection.page.values import short_value
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import ids_as_decoded
from mrtool.model.batch import Row
from mrtool.model.contracts import InstanceMasks
from mrtool.model.ragged import Array
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.model.schema import Field
from mrtool.selection.subjects import Subjects, ids_among

_MOST_IMAGES, _MOST_SWATCHES = 3, 12


class Gallery(Figures):
    def __init__(self, subjects: Subjects, names: Collection[str], images: Sequence[str]) -> None:
        """`images` are the fields that hold them. Boxes and masks lie over the first."""
        super().__init__(subjects, names)
        self._images, self._roles = images[:_MOST_IMAGES], subjects.roles
        self._instances = subjects.contract.instance_masks if subjects.contract else InstanceMasks()
        self._mask, self._boxes = (
            field.name if field and field.name in names else None
            for field in (subjects.mask, self._roles.boxes)
        )
        drawn = (self._mask, self._boxes, self._instances.field, self._instances.shape_field)
        self._values = self._others([*drawn, *self._images, "file_name"])
        is_wide = len(self._images) > 1 or any(field.type == "string" for field in self._values)
        self.kind = "grid beside" if is_wide else "grid large" if self._mask or self._boxes else "grid"

    @property
    def text_fields(self) -> list[Field]:
        drawn = (*self._images, self._mask, self._instances.field)
        return [field for field in super().text_fields if field.name not in drawn]

    def whole(self, row: Row) -> Content:
        frames, legend = self._frames(row, LARGE_SIDE)
        return [tag("div", frames, class_="whole pictures"), legend, super().whole(row)]

    def _figure(self, row: Row, handle: Content) -> Content:
        frames, legend = self._frames(row, SIDE_WITH_BOXES if self._mask or self._boxes else SIDE)
        words = [self._label(row)]
        if self._boxes:
            count = len(self._real_boxes(row))
            words += [tag("b", worded(counted(count, "box", "boxes"), f"{count:,} 个框")), " · "]
        words.append(handle)
        if "file_name" in row:
            words.append(tag("div", short_value(row["file_name"], 60)))
        return [frames, tag("figcaption", words, legend, self._lines(self._values, row))]

    def _frames(self, row: Row, side: int) -> tuple[list[Html], Html | None]:
        """The images, and the key to the colours of their mask."""
        ids, fault = self._mask_ids(row)
        frames = []
        for name in self._images:
            small = thumbnail(row[name], side)
            if isinstance(small, str):
                frames.append(tag("div", small, class_="frame"))
            else:
                over = [self._overlays(row, ids, small, side), fault] if name == self._images[0] else None
                frames.append(tag("div", picture(small, over), class_="frame"))
        return frames, self._legend(ids, None if side == LARGE_SIDE else _MOST_SWATCHES)

    def _mask_ids(self, row: Row) -> tuple[Array | None, Html | None]:
        try:
            return ids_as_decoded(row[self._mask]) if self._mask else None, None
        except BadImageError:
            return None, tag("span", worded("the mask cannot be decoded", "掩码无法解码"), class_="fault")

    def _real_boxes(self, row: Row) -> Array:
        boxes: Array = row[self._boxes or ""]
        return boxes[self._roles.are_boxes(boxes)]

    def _overlays(self, row: Row, ids: Array | None, small: Thumbnail, side: int) -> Iterator[Content]:
        ids = self._instance_ids(row) if ids is None else ids
        if ids is not None:
            yield tint(ids, small.size, side)
        if self._boxes:
            yield box_frames(self._real_boxes(row), small.size, self._roles)

    def _instance_ids(self, row: Row) -> Array | None:
        """All masks of a row's boxes in one picture, with a number for each."""
        with suppress(KeyError, TypeError, ValueError):
            shape = row[self._instances.shape_field or ""].tolist()
            masks = np.frombuffer(row[self._instances.field or ""], np.uint8).reshape(shape)
            if masks.ndim == 3 and math.prod(shape) > 1:
                ids = np.zeros(shape[1:], np.uint8)
                for number, mask in enumerate(masks[: IGNORED_PIXEL - 1], 1):
                    ids[mask != 0] = number
                return ids
        return None

    def _legend(self, ids: Array | None, most: int | None) -> Html | None:
        if ids is None:
            return None
        found, keys = ids_among(ids).tolist(), []
        for id in found[:most]:
            name = worded("ignored", "忽略") if id == IGNORED_PIXEL else self._roles.class_name(id)
            keys.append(swatch(id, shortened(f"{id} {name}".removesuffix(f" {id}"), 30)))
        return tag("p", keys, "…" if len(keys) < len(found) else None, class_="legend")
