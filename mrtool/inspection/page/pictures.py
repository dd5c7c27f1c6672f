"""Small pictures of stored images."""

from __future__ import annotations

import base64
import io
from typing import Any, NamedTuple

import numpy as np

from mrtool.inspection.page.markup import Content, Html, tag
from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.own_pillow import Image
from mrtool.model.ragged import Array

SIDE = 224
_FORMATS = tuple(name for name in ("JPEG", "PNG", "BMP", "TIFF", "PPM", "GIF", "WEBP") if name in Image.OPEN)


class Thumbnail(NamedTuple):
    image: Image.Image
    size: tuple[int, int]
    """The width and height of the stored image."""


def thumbnail(value: Any) -> Thumbnail | None:
    """An encoded image or an array of pixels in a small size, or None if it is neither."""
    try:
        image = (
            Image.open(io.BytesIO(value), formats=_FORMATS) if isinstance(value, bytes) else _pixels(value)
        )
        size = image.size
        if size[0] * size[1] > MAX_PIXELS:
            return None
        image.draft("RGB", (SIDE, SIDE))
        small = _in_colour(image)
        small.thumbnail((SIDE, SIDE))
    except Exception:  # A damaged file makes Pillow raise all sorts of errors.
        return None
    return Thumbnail(small, size)


def picture(small: Thumbnail, overlays: Content) -> Html:
    (width, height), is_tiny = small.size, max(small.size) <= 64
    source = embedded(small.image, "png" if is_tiny else "jpeg")
    return tag(
        "div",
        tag("img", src=source, alt=f"{width} × {height}", class_="tiny" if is_tiny else "photo"),
        overlays,
        class_="picture",
        style=f"width:{min(width / height, 1):.2%}",
    )


def embedded(image: Image.Image, kind: str, **options: Any) -> str:
    """The address that holds an image itself."""
    data = io.BytesIO()
    image.save(data, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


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
