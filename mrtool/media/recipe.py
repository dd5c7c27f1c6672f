"""What is done to each image on its way into a row."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import Advice, UsageError
from mrtool.media.image_check import MAX_PIXELS, check_pixels, for_strict_decoding, may_be_cut
from mrtool.media.image_headers import UPRIGHT, BadImageError, ImageHeader, UnclearImageError
from mrtool.model.ragged import Array

Size = tuple[int, int]
"""A size is a width and a height."""

AS_PNG = "images stored as PNG, since MindSpore cannot decode "
RESIZED = "images resized or cropped"
TURNED = "images turned upright by their EXIF rotation"
NOT_TURNED = "images with an EXIF rotation, which was not applied, and which MindSpore ignores"
FIRST_FRAME = "animations cut to their first frame"
SCALED_TO_BYTES = "16-bit images scaled to 8 bits"
# Sensors give this many bits. With any of them, the high byte of 16 is nearly black.
_SENSOR_BITS = (12, 14)
_FULL_WHITE = 0xFFFF
_SIZE = re.compile(r"\s*([1-9]\d{0,5})\s*(?:[xX×*]\s*([1-9]\d{0,5})\s*)?")


class Prepared(NamedTuple):
    image: bytes | Array
    size: Size
    changes: tuple[str, ...] = ()
    """The counts of the summary that this image adds to."""


@dataclass(frozen=True)
class Recipe:
    check: str = "decode"
    exif: str = "auto"
    max_pixels: int = MAX_PIXELS
    resize: int | Size | None = None
    """One number is the shorter side."""
    crop: Size | None = None
    quality: int = 95
    white: int | None = None
    """The value of a 16-bit grey image that becomes 255."""
    channels: int | None = None
    """1 or 3 if pixels are stored, and not files."""

    def __post_init__(self) -> None:
        if self.check not in ("decode", "header", "none"):
            raise UsageError(f"--check is decode, header or none, not {brief(self.check)}.")
        if self.exif not in ("auto", "apply", "ignore", "report"):
            raise UsageError(f"--exif is auto, apply, ignore or report, not {brief(self.exif)}.")
        if not 1 <= self.quality <= 100:
            raise UsageError(f"--quality goes from 1 to 100, not {self.quality}.")
        if self.white is not None and not 1 <= self.white <= _FULL_WHITE:
            raise UsageError(f"--white goes from 1 to {_FULL_WHITE}, not {self.white}.")
        if self.max_pixels < 1:
            raise UsageError(f"--max-pixels must be 1 or more, not {self.max_pixels}.")
        if self.crop and isinstance(self.resize, tuple) and not _holds(self.resize, self.crop):
            raise UsageError("--crop is larger than --resize, which comes first. Make it smaller.")

    @property
    def settings(self) -> dict[str, Any]:
        """The header records the choices that change or vouch for the images."""
        quality = self.quality if self.resize or self.crop or self.exif in ("auto", "apply") else None
        chosen = {
            "check": self.check,
            "exif": self.exif,
            "resize": self.resize,
            "crop": self.crop,
            "quality": quality,
            "white": self.white,
        }
        return {name: value for name, value in chosen.items() if value}

    @property
    def only_copies(self) -> bool:
        return self.check == "none" and not (self.resize or self.crop or self.channels or self.white)

    def prepare(self, data: bytes, header: ImageHeader, turn: bool) -> Prepared:
        """A bad image raises `BadImageError`. With `turn`, its EXIF rotation is applied."""
        self.check_size(size := header.size)
        is_cut = (self.resize or self.crop) and not self.resized(size) == size == (self.crop or size)
        must_decode = bool(turn or is_cut or header.obstacle or self.channels or self._scales(data, header))
        if (self.check == "decode" and not must_decode) or may_be_cut(data, header):
            check_pixels(data, header)
        prepared = self._transform(data, header, turn) if must_decode else Prepared(data, size)
        if header.orientation != UPRIGHT and (turn or not must_decode):
            prepared = prepared._replace(changes=(*prepared.changes, TURNED if turn else NOT_TURNED))
        return prepared

    def resized(self, size: Size) -> Size:
        if not isinstance(self.resize, int):
            return self.resize or size
        return size[0] * self.resize // min(size), size[1] * self.resize // min(size)

    def check_size(self, size: Size) -> None:
        if size[0] * size[1] > self.max_pixels:
            raise BadImageError(
                f"{size[0]:,} x {size[1]:,} pixels are over the limit of {self.max_pixels:,}; "
                "raise it with --max-pixels"
            )

    def _transform(self, data: bytes, header: ImageHeader, turn: bool) -> Prepared:
        """A JPEG stays one. All else becomes PNG, which adds no loss."""
        from mrtool.media import transforms
        from mrtool.media.image_decoder import opened
        from mrtool.media.own_pillow import Image

        swap = -1 if turn and header.is_sideways else 1
        upright = header.upright_size if turn else header.size
        size = self.resized(upright)
        self.check_size(size)
        with opened(for_strict_decoding(data, header)) as image:
            changes = (
                [FIRST_FRAME] if getattr(image, "is_animated", False) and header.format != "JPEG" else []
            )
            if size != upright:
                # A JPEG decodes much faster at a half, a quarter or an eighth, where that leaves detail to spare.
                width, height = size[::swap]
                image.draft(None, (2 * width, 2 * height))
            image.load()
            if header.is_deep and self.white and self.white < _FULL_WHITE:
                levels = np.minimum(np.asarray(image) * (255 / self.white), 255)
                image = Image.fromarray(np.rint(levels).astype(np.uint8))
                changes.append(SCALED_TO_BYTES)
            if turn:
                image = image.transpose(transforms.TURNS[header.orientation])
            if size != upright:
                image = transforms.as_mindspore_sees(image).resize(size, Image.Resampling.BILINEAR)
            if self.crop:
                image = transforms.centre(image, self.crop)
            if image.size != upright:
                changes.append(RESIZED)
            if self.channels:
                pixels = np.asarray(
                    transforms.as_mindspore_sees(image).convert("L" if self.channels == 1 else "RGB")
                )
                return Prepared(pixels.reshape(image.height, image.width, -1), image.size, tuple(changes))
            if header.obstacle:
                changes.append(AS_PNG + header.obstacle)
            if header.format == "JPEG":
                return Prepared(
                    transforms.saved(transforms.as_mindspore_sees(image), "JPEG", quality=self.quality),
                    image.size,
                    tuple(changes),
                )
            return Prepared(transforms.png_of(image), image.size, tuple(changes))

    def _scales(self, data: bytes, header: ImageHeader) -> bool:
        """Whether an image of 16 bits is scaled. One that would reach the trainer as black needs `white`."""
        if not header.is_deep or self.white or self.check != "decode":
            return header.is_deep and self.white not in (None, _FULL_WHITE)
        from mrtool.media.image_decoder import opened

        with opened(for_strict_decoding(data, header)) as image:
            brightest = int(np.asarray(image).max())
        if whites := [2**bits - 1 for bits in _SENSOR_BITS if 0 < brightest < 2**bits]:
            raise UnclearImageError(
                f"it has 16 bits a pixel but no value over {brightest:,}, and MindSpore keeps only the high 8 "
                "bits, so it would be nearly black",
                Advice(f"To scale such images so that {whites[0]:,} is white", white=whites[0]),
                Advice("To store the files as they are, for a decoder of your own", white=_FULL_WHITE),
            )
        return False


def parse_size(option: str, given: int | str | None) -> int | Size | None:
    """A size is written like `224` or `320x240`."""
    if given is None:
        return None
    match = _SIZE.fullmatch(str(given))
    if not match:
        raise UsageError(f"{option} takes a number or WIDTHxHEIGHT, like 224 or 320x240; not {brief(given)}.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _holds(outer: Size, inner: Size) -> bool:
    return outer[0] >= inner[0] and outer[1] >= inner[1]
