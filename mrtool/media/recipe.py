"""What is done to each image on its way into a row."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import UsageError
from mrtool.media.image_check import MAX_PIXELS, check_pixels, for_strict_decoding, may_be_cut, read_header
from mrtool.media.image_headers import UPRIGHT, BadImageError, ImageHeader
from mrtool.model.ragged import Array

Size = tuple[int, int]
"""A size is a width and a height."""

AS_PNG = "images stored as PNG, since MindSpore cannot decode "
RESIZED = "images resized or cropped"
TURNED = "images turned upright by their EXIF rotation"
NOT_TURNED = "images with an EXIF rotation, which MindSpore ignores (--exif apply turns them)"
FIRST_FRAME = "animations cut to their first frame"
OTHER_SIZE = "images of another size than their annotation states"

_SIZE = re.compile(r"\s*([1-9]\d{0,5})\s*(?:[xX×*]\s*([1-9]\d{0,5})\s*)?")


class Prepared(NamedTuple):
    image: bytes | Array
    size: Size
    changes: tuple[str, ...] = ()
    """The counts of the summary that this image adds to."""


@dataclass(frozen=True)
class Recipe:
    check: str = "decode"
    exif: str = "report"
    max_pixels: int = MAX_PIXELS
    resize: int | Size | None = None
    """One number is the shorter side."""
    crop: Size | None = None
    quality: int = 95
    channels: int | None = None
    """1 or 3 if pixels are stored, and not files."""

    def __post_init__(self) -> None:
        if self.check not in ("decode", "header", "none"):
            raise UsageError(f"--check is decode, header or none, not {brief(self.check)}.")
        if self.exif not in ("report", "apply"):
            raise UsageError(f"--exif is report or apply, not {brief(self.exif)}.")
        if not 1 <= self.quality <= 100:
            raise UsageError(f"--quality goes from 1 to 100, not {self.quality}.")
        if self.max_pixels < 1:
            raise UsageError(f"--max-pixels must be 1 or more, not {self.max_pixels}.")
        if self.crop and isinstance(self.resize, tuple) and not _holds(self.resize, self.crop):
            raise UsageError("--crop is larger than --resize, which comes first. Make it smaller.")

    @property
    def settings(self) -> dict[str, Any]:
        """The header records the choices that change or vouch for the images."""
        quality = self.quality if self.resize or self.crop or self.exif == "apply" else None
        chosen = {
            "check": self.check,
            "exif": self.exif,
            "resize": self.resize,
            "crop": self.crop,
            "quality": quality,
        }
        return {name: value for name, value in chosen.items() if value}

    @property
    def only_copies(self) -> bool:
        return (
            self.check == "none" and self.exif == "report" and not (self.resize or self.crop or self.channels)
        )

    def prepare(self, data: bytes, stated: Size | None = None) -> Prepared:
        """A bad image raises `BadImageError`. `stated` is the size of the picture on which boxes were drawn."""
        header = read_header(data)
        self.check_size(size := (header.width, header.height))
        is_cut = (self.resize or self.crop) and not self.resized(size) == size == (self.crop or size)
        must_decode = bool(is_cut or header.obstacle or self.channels)
        turn = header.orientation != UPRIGHT and self._turns(header, stated, must_decode)
        if (self.check == "decode" and not (turn or must_decode)) or may_be_cut(data, header):
            check_pixels(data, header)
        prepared = self._transform(data, header, turn) if turn or must_decode else Prepared(data, size)
        if header.orientation != UPRIGHT and (turn or not must_decode):
            prepared = prepared._replace(changes=(*prepared.changes, TURNED if turn else NOT_TURNED))
        if stated and stated != prepared.size:
            prepared = prepared._replace(changes=(*prepared.changes, OTHER_SIZE))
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
        upright = (header.width, header.height)[::swap]
        size = self.resized((upright[0], upright[1]))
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

    def _turns(self, header: ImageHeader, stated: Size | None, must_decode: bool) -> bool:
        if stated and header.is_sideways and header.width != header.height:
            # The stated size shows which way up the boxes were drawn.
            return stated == (header.height, header.width)
        return self.exif == "apply" or must_decode or bool(self.resize or self.crop)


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
