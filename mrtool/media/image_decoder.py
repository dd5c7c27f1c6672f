"""Opening an image with Pillow, and saying what is wrong with one that it cannot read."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from mrtool.media.image_headers import UPRIGHT, BadImageError, ImageHeader, NotAnImageError, exif_orientation
from mrtool.media.own_pillow import Image, UnidentifiedImageError

_FORMATS = {
    "JPEG": "JPEG", "PNG": "PNG", "BMP": "BMP", "TIFF": "TIFF", "PPM": "PPM", "GIF": "GIF", "WEBP": "WebP",
    "AVIF": "AVIF", "JPEG2000": "JPEG 2000", "QOI": "QOI", "PCX": "PCX", "TGA": "TGA",
}  # fmt: skip
_KNOWN_FORMATS = tuple(name for name in _FORMATS if name in Image.OPEN)
_TIFF_COMPRESSIONS = {
    "raw", "packbits", "tiff_lzw", "tiff_deflate", "tiff_adobe_deflate", "jpeg", "group3", "group4", "tiff_ccitt",
}  # fmt: skip
_TIFF_BITS_TAG = 258
_JPEG_SCALE = 8


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """An image whose pixels are not yet decoded. Any failure in the block becomes a `BadImageError`."""
    try:
        yield Image.open(io.BytesIO(data), formats=_KNOWN_FORMATS)
    except (BadImageError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise NotAnImageError(_not_an_image(data)) from None
    except Exception as error:  # Pillow's decoders raise nearly every kind of error on damaged files.
        problem = "cut short" if "truncated" in str(error).lower() else f"damaged ({error})"
        raise BadImageError(f"the image is {problem}") from None


def decodes_as_jpeg(data: bytes, header: ImageHeader) -> bool:
    """Whether a JPEG decodes to grey at an eighth of its size. For any other file, `opened` gives the verdict.

    This spares Pillow reading the header again, which takes longer than decoding a small image.
    """
    size = -(-header.width // _JPEG_SCALE), -(-header.height // _JPEG_SCALE)
    try:
        Image.frombytes("L", size, data, "jpeg", "L", "", _JPEG_SCALE, 0)
    except (ValueError, OSError):
        return False
    return True


def other_header(data: bytes) -> ImageHeader:
    """The header of an image that is neither JPEG nor PNG."""
    with opened(data) as image:
        kind = image.format or ""
        if image.mode == "F" or (image.mode == "I" and kind != "PPM"):
            raise BadImageError(
                f"it is a {_FORMATS[kind]} of signed, 32-bit or floating-point values, which MindSpore "
                "cannot decode as they are; scale them to 8 or 16 bits"
            )
        # A TIFF is turned by MindSpore and Pillow alike, so only the others can disagree with a viewer.
        exif = None if kind == "TIFF" else image.info.get("exif")
        orientation, is_deep = exif_orientation(exif) if exif else UPRIGHT, image.mode.startswith("I")
        return ImageHeader(kind, *image.size, orientation, _obstacle(image), is_deep=is_deep)


def _obstacle(image: Image.Image) -> str | None:
    if image.format == "BMP":
        return None
    if image.format == "PPM":
        # MindSpore does not scale binary values by the maximum that the file states.
        decoder, _, _, arguments = cast(Any, image).tile[0]
        return "PPM with an unusual maximum" if decoder == "ppm" and arguments[-1] != 0xFFFF else None
    if image.format != "TIFF":
        return _FORMATS[image.format or ""]
    if (compression := image.info.get("compression")) not in _TIFF_COMPRESSIONS:
        return f"TIFF with {compression} compression"
    # MindSpore darkens an RGBA TIFF by its alpha, and misreads the colours of a Lab one.
    if image.mode in ("RGBA", "LAB"):
        return f"{image.mode} TIFF"
    bits = image.getexif().get(_TIFF_BITS_TAG, 1)
    bits = bits[0] if isinstance(bits, tuple) else bits
    return None if bits in (1, 8, 16) else f"{bits}-bit TIFF"


def _not_an_image(data: bytes) -> str:
    if not data:
        return "the file is empty"
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer and not the image; run git lfs pull"
    if data[:256].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page, as a failed download leaves, and not an image"
    if data[4:8] == b"ftyp" and data[8:12] in (b"heic", b"heix", b"mif1"):
        return "it is a HEIC photo, which neither MindSpore nor Pillow can decode; export it as JPEG"
    if data[4:12] in (b"ftypavif", b"ftypavis") and "AVIF" not in _KNOWN_FORMATS:
        return "it is AVIF, which MindSpore cannot decode, nor Pillow before 11.3"
    return f"it is damaged or not an image (it starts with {data[:8].hex(' ')})"
