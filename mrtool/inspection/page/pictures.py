"""Small pictures of stored images, with the frames of their boxes and the colours of their masks."""

from __future__ import annotations

import base64
import colorsys
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mrtool.inspection.page.markup import Content, Html, shortened, tag, worded
from mrtool.media.image_check import read_header
from mrtool.media.image_decoder import opened
from mrtool.media.image_headers import BadImageError
from mrtool.media.own_pillow import Image
from mrtool.media.transforms import as_mindspore_sees
from mrtool.model.ragged import Array
from mrtool.model.roles import IGNORED_PIXEL, Roles
from mrtool.selection.subjects import channels_last

SIDE, SIDE_WITH_BOXES, LARGE_SIDE = 224, 320, 1000
# This many take 100 MB. A JPEG is decoded at a fraction of its size, so it may have far more.
_MOST_PIXELS = 25_000_000
_MOST_BOXES = 300
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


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
    source = _embedded(small.image, "png") if is_tiny else _embedded(small.image, "jpeg", quality=85)
    return tag(
        "div",
        tag("img", src=source, alt=f"{width} × {height}", class_="tiny" if is_tiny else "photo"),
        overlays,
        class_="picture",
        style=f"width:{min(width / height, 1):.2%}",
        title=f"{width} × {height}",
    )


def _embedded(image: Image.Image, kind: str, **options: Any) -> str:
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


def box_frames(boxes: Array, size: tuple[int, int], roles: Roles) -> Iterator[Html]:
    columns = list(roles.box_columns)
    if not all(corner in columns for corner in _CORNERS):
        return
    for box in boxes[:_MOST_BOXES].tolist():
        left, top, right, bottom = (box[columns.index(name)] / side for name, side in zip(_CORNERS, size * 2))
        label = int(box[columns.index("class")])
        place = f"left:{left:.2%};top:{top:.2%};width:{right - left:.2%};height:{bottom - top:.2%}"
        if right > left and bottom > top:
            name = tag("span", shortened(roles.class_name(label), 20))
            yield tag("div", name, class_="box", style=f"{place};--hue:{_hue(label)}")


def tint(ids: Array, size: tuple[int, int], side: int) -> Html:
    """A layer with a colour for each id. It keeps its own size, so that a mask that does not fit shows."""
    height, width = ids.shape
    step = max(max(ids.shape) // side, 1)
    start = step // 2 if min(ids.shape) > step else 0
    small = np.ascontiguousarray(ids[start::step, start::step])
    layer = Image.fromarray(small)
    layer.putpalette(b"".join(map(_colour, range(int(small.max()) + 1))))
    style = f"width:{width / size[0]:.2%};height:{height / size[1]:.2%}"
    return tag("img", src=_embedded(layer, "png", transparency=0), alt="mask", class_="mask", style=style)


def swatch(id: int, name: str) -> Html:
    """The key to one colour of `tint`, which leaves class 0 clear."""
    return tag("span", tag("i", style=f"background:#{_colour(id).hex()}" if id else ""), name)


def _hue(label: int) -> int:
    """A step of the golden angle keeps neighbouring classes far apart."""
    return label * 137 % 360


def _colour(id: int) -> bytes:
    if id == IGNORED_PIXEL:
        return b"\xff\xff\xff"
    lightness = (0.5, 0.35, 0.7)[id % 3]
    return bytes(round(255 * share) for share in colorsys.hls_to_rgb(_hue(id) / 360, lightness, 0.9))
