"""What is drawn over a picture: the frames of its boxes, and the colours of its mask."""

from __future__ import annotations

import colorsys
from collections.abc import Iterator

import numpy as np

from mrtool.inspection.page.markup import Html, shortened, tag
from mrtool.inspection.page.pictures import embedded
from mrtool.media.own_pillow import Image
from mrtool.model.ragged import Array
from mrtool.model.roles import IGNORED_PIXEL, Roles

_MOST_BOXES = 300
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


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
    small = np.ascontiguousarray(
        ids[step // 2 :: step, step // 2 :: step] if min(ids.shape) > step else ids[::step, ::step]
    )
    layer = Image.fromarray(small)
    layer.putpalette(b"".join(map(_colour, range(int(small.max()) + 1))))
    style = f"width:{width / size[0]:.2%};height:{height / size[1]:.2%}"
    return tag("img", src=embedded(layer, "png", transparency=0), alt="mask", class_="mask", style=style)


def swatch(id: int, name: str) -> Html:
    """The key to one colour of `tint`, which leaves class 0 clear."""
    return tag("span", tag("i", style=f"background:#{_colour(id).hex()}" if id else ""), name)


def _hue(label: int) -> int:
    """A step of the golden angle keeps neighbouring classes far apart."""
    return label * 137 % 360


def _colour(id: int) -> bytes:
    shares = (
        (1, 1, 1)
        if id == IGNORED_PIXEL
        else colorsys.hls_to_rgb(_hue(id) / 360, (0.5, 0.35, 0.7)[id % 3], 0.9)
    )
    return bytes(round(255 * share) for share in shares)
