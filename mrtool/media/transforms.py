"""Turning, resizing, cropping and encoding an image anew."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from mrtool.media.image_headers import BadImageError
from mrtool.media.own_pillow import Image

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def png_of(image: Image.Image) -> bytes:
    return saved(image if image.mode in _PNG_MODES else as_mindspore_sees(image), "PNG")


def saved(image: Image.Image, format: str, **options: Any) -> bytes:
    # The old EXIF rotation and colour profile no longer fit the pixels.
    image.info = {name: value for name, value in image.info.items() if name == "transparency"}
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def as_mindspore_sees(image: Image.Image) -> Image.Image:
    """Grey or RGB of 8 bits: alpha is dropped, and of 16 bits the high byte is kept."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def centre(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    if image.width < size[0] or image.height < size[1]:
        raise BadImageError(
            f"at {image.width} x {image.height} it is smaller than the crop of {size[0]} x {size[1]}; "
            f"add --resize {max(size)}"
        )
    left, top = (image.width - size[0]) // 2, (image.height - size[1]) // 2
    return image.crop((left, top, left + size[0], top + size[1]))
