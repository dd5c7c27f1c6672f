"""Turning, resizing, cropping and encoding an image anew."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from mrtool.media.image_check import for_strict_decoding
from mrtool.media.image_decoder import opened
from mrtool.media.image_headers import BadImageError, ImageHeader
from mrtool.media.own_pillow import Image
from mrtool.media.recipe import AS_PNG, FIRST_FRAME, RESIZED, Prepared, Recipe, Size, holds

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def transform(data: bytes, header: ImageHeader, recipe: Recipe, turn: bool) -> Prepared:
    """A JPEG stays one. All else becomes PNG, which adds no loss."""
    swap = -1 if turn and header.is_sideways else 1
    upright = (header.width, header.height)[::swap]
    size = recipe.resized((upright[0], upright[1]))
    recipe.check_size(size)
    with opened(for_strict_decoding(data, header)) as image:
        changes = [FIRST_FRAME] if getattr(image, "is_animated", False) and header.format != "JPEG" else []
        if size != upright:
            # A JPEG decodes much faster at a half, a quarter or an eighth, where that leaves detail to spare.
            width, height = size[::swap]
            image.draft(None, (2 * width, 2 * height))
        image.load()
        if turn:
            image = image.transpose(_TURNS[header.orientation])
        if size != upright:
            image = _as_mindspore_sees(image).resize(size, Image.Resampling.BILINEAR)
        if recipe.crop:
            image = _centre(image, recipe.crop)
        if image.size != upright:
            changes.append(RESIZED)
        if recipe.channels:
            pixels = np.asarray(_as_mindspore_sees(image).convert("L" if recipe.channels == 1 else "RGB"))
            return Prepared(pixels.reshape(image.height, image.width, -1), image.size, tuple(changes))
        if header.obstacle:
            changes.append(AS_PNG + header.obstacle)
        if header.format == "JPEG":
            return Prepared(
                _saved(_as_mindspore_sees(image), "JPEG", quality=recipe.quality), image.size, tuple(changes)
            )
        return Prepared(png_of(image), image.size, tuple(changes))


def png_of(image: Image.Image) -> bytes:
    return _saved(image if image.mode in _PNG_MODES else _as_mindspore_sees(image), "PNG")


def _saved(image: Image.Image, format: str, **options: Any) -> bytes:
    # The old EXIF rotation and colour profile no longer fit the pixels.
    image.info = {name: value for name, value in image.info.items() if name == "transparency"}
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def _as_mindspore_sees(image: Image.Image) -> Image.Image:
    """Grey or RGB of 8 bits: alpha is dropped, and of 16 bits the high byte is kept."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _centre(image: Image.Image, size: Size) -> Image.Image:
    if not holds(image.size, size):
        raise BadImageError(
            f"at {image.width} x {image.height} it is smaller than the crop of {size[0]} x {size[1]}; "
            f"add --resize {max(size)}"
        )
    left, top = (image.width - size[0]) // 2, (image.height - size[1]) // 2
    return image.crop((left, top, left + size[0], top + size[1]))
