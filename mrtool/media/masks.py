"""Segmentation masks: reading their values, and writing class ids as a trainer decodes them."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.image_headers import PNG_MARK, UPRIGHT, BadImageError, bare_png, png_header
from mrtool.media.recipe import Recipe, Size
from mrtool.model.ragged import Array

GREY, PALETTE, COLOUR = "grey", "palette", "colour"
WHITE = 0xFFFFFF
"""A colour is one number, 0xRRGGBB."""

PALETTE_FILES = "palette PNG files stored as they are (if they are masks, only convert masks keeps their ids)"

_GREY_STEP = 0x010101
# The header of a PNG has its bit depth and its colour type here.
_PNG_KIND, _EIGHT_BIT_GREY = slice(24, 26), b"\x08\x00"


@dataclass(frozen=True, eq=False)
class Mask:
    """The pixels of a mask as runs of equal values, of which a mask has few."""

    kind: str
    """Whether its values are `GREY` levels, indexes of a `PALETTE`, or each a `COLOUR`."""
    size: Size
    pixels: Mapping[int, int]
    """How many pixels have each value, in the order of the values."""
    colours: Mapping[int, int]
    """The colour in which a viewer shows each value."""
    is_grey_png: bool
    """Whether the file is a plain 8-bit grey PNG, whose values every decoder gives unchanged."""
    reads_as_grey: bool
    """Whether a decoder that is asked for grey gives the values, as it does for any 8-bit picture of greys."""
    is_turned: bool
    """Whether the file has an EXIF rotation, which has been applied."""
    _places: Array
    _lengths: Array

    def painted(self, new: Mapping[int, int]) -> Array:
        """The pixels as bytes of the shape [height, width], with `new[value]` for each value."""
        table = np.array([new[value] for value in self.pixels], np.uint8)
        return np.repeat(table[self._places], self._lengths).reshape(self.size[::-1])


def read_mask(data: bytes, max_pixels: int = MAX_PIXELS) -> Mask:
    """Decode a mask. One whose values cannot be trusted raises `BadImageError`."""
    from mrtool.media.image_decoder import opened
    from mrtool.media.transforms import TURNS

    is_png = data.startswith(PNG_MARK)
    orientation = png_header(data).orientation if is_png else UPRIGHT
    with opened(bare_png(data) if is_png else data) as image:
        if lossy := _lossy_format(data, image.format, image.info.get("compression")):
            raise BadImageError(
                f"it is {lossy}, whose compression changes the values along every edge; "
                "export the masks again as PNG"
            )
        if getattr(image, "n_frames", 1) > 1:
            raise BadImageError("it has several frames, but a mask is one picture")
        Recipe(max_pixels=max_pixels).check_size(image.size)
        palette = image.getpalette() if image.mode == "P" else None
        if orientation != UPRIGHT:
            image = image.transpose(TURNS[orientation])
        is_plain = image.mode in ("1", "L", "P", "F", "RGB", "RGBA") or image.mode.startswith("I")
        pixels = np.asarray(image if is_plain else image.convert("RGBA"))
        has_bytes = pixels.dtype == np.uint8
        white = 1 if image.mode == "1" else 255
    flat = (_packed(pixels) if pixels.ndim == 3 else pixels).reshape(-1)
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    lengths = np.diff(starts, append=flat.size)
    runs = _whole_numbers(flat[starts])
    if pixels.ndim == 3:
        runs = _without_alpha(runs)
    found, places = np.unique(runs, return_inverse=True)
    kind = PALETTE if palette else COLOUR if pixels.ndim == 3 else GREY
    if kind == COLOUR and not (found % _GREY_STEP).any():
        kind, found = GREY, found // _GREY_STEP
    values = found.tolist()
    if palette:
        colours = [int.from_bytes(bytes(palette[3 * value : 3 * value + 3]), "big") for value in values]
    else:
        colours = values if kind == COLOUR else [value * WHITE // white for value in values]
    return Mask(
        kind,
        (pixels.shape[1], pixels.shape[0]),
        dict(zip(values, np.bincount(places, lengths).astype(np.int64).tolist())),
        dict(zip(values, colours)),
        is_png and data[_PNG_KIND] == _EIGHT_BIT_GREY and orientation == UPRIGHT,
        has_bytes and colours == [value * _GREY_STEP for value in values],
        orientation != UPRIGHT,
        places,
        lengths,
    )


def ids_as_decoded(data: bytes) -> Array:
    """The pixels that a trainer gets, which decodes any mask as 8-bit grey."""
    from mrtool.media.image_decoder import opened
    from mrtool.media.transforms import as_mindspore_sees

    with opened(data) as image:
        Recipe().check_size(image.size)
        return np.asarray(as_mindspore_sees(image).convert("L"))


def is_palette_png(data: bytes) -> bool:
    """Whether a trainer that decodes this file gets colours or grey levels in place of its indexes."""
    return data.startswith(PNG_MARK) and data[_PNG_KIND][1:] == b"\x03"


def grey_png(ids: Array) -> bytes:
    from mrtool.media.own_pillow import Image
    from mrtool.media.transforms import saved

    # Coding runs alone is faster than the usual search for matches, and makes a mask smaller.
    return saved(Image.fromarray(ids), "PNG", compress_type=zlib.Z_RLE)


def voc_colour(index: int) -> int:
    """The colour of an id in Pascal VOC's palette, which deals the id's bits out to red, green and blue."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


def _lossy_format(data: bytes, format: str | None, compression: object) -> str | None:
    if format in ("JPEG", "MPO") or compression in ("jpeg", "tiff_jpeg"):
        return "a JPEG"
    if format == "WEBP" and b"VP8L" not in data:
        return "a lossy WebP"
    return "an AVIF" if format == "AVIF" else None


def _packed(pixels: Array) -> Array:
    """Each pixel becomes 0xRRGGBBAA."""
    if pixels.shape[2] == 3:
        pixels = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    return np.ascontiguousarray(pixels).view(">u4")


def _whole_numbers(values: Array) -> Array:
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        raise BadImageError("it holds fractions, which are no class ids")
    # Pillow's true is the byte 255.
    return (values.view(np.uint8) > 0 if values.dtype == bool else values).astype(np.int64)


def _without_alpha(values: Array) -> Array:
    colours = values >> 8
    if len(np.unique(colours)) < len(np.unique(values)):
        raise BadImageError(
            "some of its pixels differ only in transparency, which a trainer does not see; "
            "save it with an opaque colour for each class"
        )
    return colours
