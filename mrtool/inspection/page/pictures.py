"""Small pictures of stored images."""

from __future__ import annotations

import base64
import io
from typing import Any, NamedTuple

import numpy as np

from mrtool.inspection.page.language import worded
from mrtool.inspection.page.markup import Content, Html, tag
from mrtool.media.image_check import read_header
from mrtool.media.image_decoder import opened
from mrtool.media.image_headers import BadImageError
from mrtool.media.own_pillow import Image
from mrtool.media.transforms import as_mindspore_sees
from mrtool.model.ragged import Array
from mrtool.selection.subjects import channels_last

SIDE, SIDE_WITH_BOXES, LARGE_SIDE = 224, 320, 1000
# This many take 100 MB. A JPEG is decoded at a fraction of its size, so it may have far more.
_MOST_PIXELS = 25_000_000


class Thumbnail(NamedTuple):
    image: Image.Image
    size: tuple[int, int]
    """The width and height of the stored image."""


def thumbnail(value: bytes | Array, side: int) -> Thumbnail | str:
    """An encoded image or an array of pixels in a small size, or else why the trainer or we cannot show it."""
    if not isinstance(value, bytes):
        return _shrunk(_pixels(value), side)
    try:
        if obstacle := read_header(value).obstacle:
            return worded(f"MindSpore cannot decode {obstacle}", f"MindSpore 无法解码 {obstacle}")
        with opened(value) as image:
            return _shrunk(image, side)
    except BadImageError as error:
        return worded(f"cannot be decoded: {error}", f"无法解码：{error}")


def picture(small: Thumbnail, overlays: Content) -> Html:
    (width, height), is_tiny = small.size, max(small.size) <= 64
    source = embedded(small.image, "png") if is_tiny else embedded(small.image, "jpeg", quality=85)
    return tag(
        "div",
        tag("img", src=source, alt=f"{width} × {height}", class_="tiny" if is_tiny else "photo"),
        overlays,
        class_="picture",
        style=f"width:{min(width / height, 1):.2%}",
        title=f"{width} × {height}",
    )


def embedded(image: Image.Image, kind: str, **options: Any) -> str:
    """The address that holds an image itself."""
    data = io.BytesIO()
    image.save(data, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def _shrunk(image: Image.Image, side: int) -> Thumbnail | str:
    width, height = size = image.size
    image.draft("RGB", (side, side))
    if image.width * image.height > _MOST_PIXELS:
        return worded(f"{width} × {height} is too large to draw", f"{width} × {height} 过大，无法绘制")
    small = as_mindspore_sees(image)
    small.thumbnail((side, side))
    small = small.convert("RGB")
    small.info = {}
    return Thumbnail(small, size)


def _pixels(array: Array) -> Image.Image:
    values = np.nan_to_num(channels_last(array).astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if array.dtype.kind == "f" or low < 0 or high > 255:
        values = (values - low) * (255 / (high - low or 1))
    pixels = values.astype(np.uint8)
    return Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels)
