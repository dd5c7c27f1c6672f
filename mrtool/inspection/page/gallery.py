"""Rows that hold images, each with what a trainer would learn from it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from mrtool._util.display import counted
from mrtool.inspection.measurements import Facts
from mrtool.inspection.page.markup import Content, Html, cell, shortened, tag
from mrtool.inspection.page.overlays import box_frames, swatch, tint
from mrtool.inspection.page.pictures import is_pixel_shape, picture, thumbnail
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import ids_as_decoded
from mrtool.model.batch import Row
from mrtool.model.contracts import BOXES, InstanceMasks
from mrtool.model.ragged import Array
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.model.schema import Field
from mrtool.model.schema_files import contracts

_MOST_IMAGES, _MOST_VALUES, _MOST_SWATCHES = 3, 4, 40


class Gallery:
    """The trainer's contract says which fields hold boxes and masks, or else the header does."""

    def __init__(self, facts: Facts, rows: Mapping[int, Row]) -> None:
        assert facts.schema
        schema, metadata, self._rows = facts.schema, facts.metadata, rows
        self._roles = roles = facts.roles
        contract = facts.contract or contracts(BOXES).get(metadata.settings.trainer or "")
        self._instances = contract.instance_masks if contract else InstanceMasks()
        mask = (contract and contract.mask_field) or metadata.masks.field
        self._mask = mask if mask and mask in schema and schema[mask].type == "bytes" else None
        self._ids: set[int] = set()
        drawn = {self._mask, self._instances.field, self._instances.shape_field}
        drawn |= {field.name for field in (roles.label, roles.boxes) if field}
        others = [field for field in schema.fields if field.name not in drawn]
        self._images = [field.name for field in others if self._holds_images(field)][:_MOST_IMAGES]
        # Text comes first, since a caption tells more than an id does.
        values = (field for field in others if field.name not in (*self._images, "file_name"))
        self._values = sorted(values, key=lambda field: field.type != "string")[:_MOST_VALUES]

    def content(self) -> Content:
        """The figures, or None if no field holds an image."""
        if not self._images:
            return None
        figures = [self._figure(number, row) for number, row in self._rows.items()]
        is_wide = len(self._images) > 1 or any(field.type == "string" for field in self._values)
        is_large = self._mask or self._roles.boxes
        kind = "grid beside" if is_wide else "grid large" if is_large else "grid"
        return [self._legend(), tag("div", figures, class_=kind)]

    def _holds_images(self, field: Field) -> bool:
        is_grey = len(field.shape or ()) == 2 and field.name in ("image", "img", "pixels")
        may_be = field.type == "bytes" or is_grey or is_pixel_shape(field.shape or ())
        return may_be and any(thumbnail(row[field.name]) for row in self._rows.values())

    def _figure(self, number: int, row: Row) -> Html:
        roles, frames = self._roles, []
        boxes = row[roles.boxes.name] if roles.boxes else None
        boxes = None if boxes is None else boxes[roles.are_boxes(boxes)]
        for name in self._images:
            small = thumbnail(row[name])
            over = self._overlays(row, boxes, small.size) if small and name == self._images[0] else None
            frames.append(tag("div", picture(small, over) if small else "cannot be decoded", class_="frame"))
        label = np.ravel(row[roles.label.name])[0].item() if roles.label else None
        words = [
            *([] if label is None else [tag("b", shortened(roles.class_name(label), 40)), " · "]),
            *([] if boxes is None else [tag("b", counted(len(boxes), "box", "boxes")), " · "]),
            f"row {number:,}",
            tag("div", cell(row["file_name"], 60)) if "file_name" in row else None,
        ]
        values = (tag("p", f"{f.name} ", tag("span", cell(row[f.name], 300))) for f in self._values)
        return tag("figure", frames, tag("figcaption", words, values))

    def _overlays(self, row: Row, boxes: Array | None, size: tuple[int, int]) -> Iterator[Content]:
        if self._mask:
            try:
                ids = ids_as_decoded(row[self._mask])
            except BadImageError:
                yield tag("span", "the mask cannot be decoded", class_="fault")
            else:
                self._ids.update(np.unique(ids).tolist())
                yield tint(ids, size)
        elif (painted := self._instance_ids(row)) is not None:
            yield tint(painted, size)
        if boxes is not None:
            yield box_frames(boxes, size, self._roles)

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

    def _legend(self) -> Html | None:
        names = {id: "ignored" if id == IGNORED_PIXEL else self._roles.class_name(id) for id in self._ids}
        shown = sorted(names)[:_MOST_SWATCHES]
        keys = (swatch(id, shortened(f"{id} {names[id]}".removesuffix(f" {id}"), 30)) for id in shown)
        more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else None
        return tag("p", keys, more, class_="legend") if names else None
