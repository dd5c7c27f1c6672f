"""Small pictures of stored images, with their boxes."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from mrtool.inspection.page.markup import Html, shortened, tag
from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.own_pillow import Image
from mrtool.model.ragged import Array
from mrtool.model.roles import Roles

_SIDE = 224
_MOST_BOXES = 30
_FORMATS = tuple(name for name in ("JPEG", "PNG", "BMP", "TIFF", "PPM", "GIF", "WEBP") if name in Image.OPEN)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def picture(value: Any, boxes: Array | None, roles: Roles) -> Html | None:
    """An encoded image or an array of pixels as an element, or None if it is neither."""
    try:
        image = (
            Image.open(io.BytesIO(value), formats=_FORMATS) if isinstance(value, bytes) else _pixels(value)
        )
        size = image.size
        if size[0] * size[1] > MAX_PIXELS:
            return None
        image.draft("RGB", (_SIDE, _SIDE))
        small = _in_colour(image)
        small.thumbnail((_SIDE, _SIDE))
    except Exception:  # A damaged file makes Pillow raise all sorts of errors.
        return None
    is_tiny = max(size) <= 64
    kind, data = "png" if is_tiny else "jpeg", io.BytesIO()
    small.save(data, kind)
    source = f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
    return tag(
        "div",
        tag("img", src=source, alt=f"{size[0]} × {size[1]}", class_="tiny" if is_tiny else "photo"),
        None if boxes is None else _boxes(boxes, size, roles),
        class_="picture",
        style=f"width:{min(size[0] / size[1], 1):.2%}",
    )


def is_pixel_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] in (1, 3))


def _pixels(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = np.moveaxis(array, 0, 2)
    values = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if array.dtype.kind == "f" or low < 0 or high > 255:
        values = (values - low) * (255 / (high - low or 1))
    return Image.fromarray(
        values.astype(np.uint8).squeeze(2) if array.shape[2:] == (1,) else values.astype(np.uint8)
    )


def _in_colour(image: Image.Image) -> Image.Image:
    # Pillow would clip 16-bit grey, where MindSpore keeps the high byte.
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    coloured = image.convert("RGB")
    coloured.info = {}
    return coloured


def _boxes(table: Array, size: tuple[int, int], roles: Roles) -> Iterator[Html]:
    columns = list(roles.box_columns)
    if not all(corner in columns for corner in _CORNERS):
        return
    real = table[(table[:, columns.index("class")] >= 0) & np.isfinite(table).all(axis=1)]
    for box in real[:_MOST_BOXES].tolist():
        left, top, right, bottom = (box[columns.index(name)] / side for name, side in zip(_CORNERS, size * 2))
        label = int(box[columns.index("class")])
        place = f"left:{left:.2%};top:{top:.2%};width:{right - left:.2%};height:{bottom - top:.2%}"
        if right > left and bottom > top:
            name = tag("span", shortened(roles.class_name(label), 20))
            yield tag("div", name, class_="box", style=f"{place};--hue:{label * 137 % 360}")
