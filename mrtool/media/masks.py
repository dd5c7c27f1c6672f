"""Segmentation masks: reading their values, and writing class ids as a trainer decodes them."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xxhash

from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.image_headers import PNG_MARK, UPRIGHT, BadImageError, bare_png, png_header
from mrtool.media.recipe import Recipe, Size
from mrtool.model.ragged import Array

GREY, PALETTE, COLOUR = "grey", "palette", "colour"
WHITE = 0xFFFFFF
"""A colour is one number, 0xRRGGBB."""

PALETTE_FILES = "palette PNG files stored as they are (if they are masks, only convert masks keeps their ids)"

_GREY_STEP = 0x010101
_BAND_PIXELS = 1 << 18
_MOST_VALUES = 1 << 16
# The header of a PNG has its bit depth and its colour type here.
_PNG_KIND, _EIGHT_BIT_GREY = slice(24, 26), b"\x08\x00"


# A conversion checks the masks of a chunk right after it has made them, and no chunk has more.
_MOST_NOTED = 4096
_noted: dict[bytes, tuple[Size, Mapping[int, int]]] = {}


class _Band(NamedTuple):
    """Some consecutive pixels as runs of equal values. Even if no two neighbours are equal, it stays small."""

    values: Array
    """Those that occur, as the file stores them."""
    places: Array
    """For each run, the place of its value among them."""
    starts: Array
    """A bit for each pixel, which is set where a run starts."""
    size: int

    def painted(self, table: Array) -> Array:
        starts = np.flatnonzero(np.unpackbits(self.starts).view(bool))
        return np.repeat(table[self.places], np.diff(starts, append=self.size))


@dataclass(frozen=True, eq=False)
class Mask:
    """The values that a mask holds, and where."""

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
    _stored: Array
    """Each value of `pixels` as the file stores it."""
    _bands: Sequence[_Band]

    def painted(self, new: Mapping[int, int]) -> Array:
        """The pixels as bytes of the shape [height, width], with `new[value]` for each value."""
        table = np.array([new[value] for value in self.pixels], np.uint8)
        bands = [band.painted(table[np.searchsorted(self._stored, band.values)]) for band in self._bands]
        return np.concatenate(bands).reshape(self.size[::-1])

    def without_pixels(self) -> Mask:
        """What is known of the mask, in a form that is small but cannot be painted."""
        return replace(self, _bands=())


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
        bands, counts = _scanned(image)
        size, mode = image.size, image.mode
    has_colours = not _is_one_channel(mode)
    has_bytes, white = has_colours or mode in ("L", "P"), 1 if mode == "1" else 255
    stored = np.array(sorted(counts), np.int64)
    found = _without_alpha(stored) if has_colours else stored
    kind = PALETTE if palette else COLOUR if has_colours else GREY
    if kind == COLOUR and not (found % _GREY_STEP).any():
        kind, found = GREY, found // _GREY_STEP
    values = found.tolist()
    if palette:
        colours = [int.from_bytes(bytes(palette[3 * value : 3 * value + 3]), "big") for value in values]
    else:
        colours = values if kind == COLOUR else [value * WHITE // white for value in values]
    return Mask(
        kind,
        size,
        {value: counts[raw] for value, raw in zip(values, stored.tolist())},
        dict(zip(values, colours)),
        is_png and data[_PNG_KIND] == _EIGHT_BIT_GREY and orientation == UPRIGHT,
        has_bytes and colours == [value * _GREY_STEP for value in values],
        orientation != UPRIGHT,
        stored,
        bands,
    )


def note_values(png: bytes, size: Size, pixels: Mapping[int, int]) -> None:
    """Record what an 8-bit grey PNG holds, so that `mask_values` need not decode it again."""
    if len(_noted) >= 2 * _MOST_NOTED:
        for key in list(_noted)[:_MOST_NOTED]:
            _noted.pop(key, None)
    _noted[xxhash.xxh3_128_digest(png)] = size, pixels


def mask_values(data: bytes) -> Mask:
    """What `read_mask` tells of a mask, which may lack the means to paint it."""
    if noted := _noted.get(xxhash.xxh3_128_digest(data)):
        size, pixels = noted[0], dict(sorted(noted[1].items()))
        colours = {value: value * _GREY_STEP for value in pixels}
        return Mask(GREY, size, pixels, colours, True, True, False, np.array(list(pixels)), ())
    return read_mask(data)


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


def _is_one_channel(mode: str) -> bool:
    return mode in ("1", "L", "P", "F") or mode.startswith("I")


def _scanned(image: Any) -> tuple[list[_Band], Counter[int]]:
    """The runs of an image, and how many pixels have each value."""
    bands = []
    counts: Counter[int] = Counter()
    for pixels in _in_bands(image):
        is_start = np.concatenate([[True], pixels[1:] != pixels[:-1]])
        starts = np.flatnonzero(is_start)
        runs = _whole_numbers(pixels[starts])
        values = np.unique(runs)
        places = np.searchsorted(values, runs)
        amounts = np.bincount(places, np.diff(starts, append=len(pixels))).astype(np.int64)
        counts.update(dict(zip(values.tolist(), amounts.tolist())))
        if len(counts) > _MOST_VALUES:
            raise BadImageError(
                f"it holds over {_MOST_VALUES:,} colours or values, like a photo and unlike a mask"
            )
        places = places.astype(np.min_scalar_type(len(values) - 1))
        bands.append(_Band(values, places, np.packbits(is_start), len(pixels)))
    return bands, counts


def _in_bands(image: Any) -> Iterator[Array]:
    """The pixels in order, a number for each, and never so many that NumPy's work on them takes much memory."""
    width, height = image.size
    rows = max(1, _BAND_PIXELS // width)
    for top in range(0, height, rows):
        for left in range(0, width, _BAND_PIXELS):
            band = image.crop((left, top, min(left + _BAND_PIXELS, width), min(top + rows, height)))
            if _is_one_channel(band.mode):
                yield np.asarray(band).reshape(-1)
            else:
                # Each pixel becomes 0xRRGGBBAA. RGBX fills the last byte with 255, whatever is marked as transparent.
                yield np.frombuffer(band.convert("RGBX" if band.mode == "RGB" else "RGBA").tobytes(), ">u4")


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
