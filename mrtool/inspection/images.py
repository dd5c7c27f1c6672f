"""Decoding every image of a set, for its faults, its size and the values of its channels."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mrtool.checks.faults import Affected
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.spread import Spread, Summary
from mrtool.inspection.tolerant_scan import Piece
from mrtool.media.image_check import MAX_PIXELS, decode_problem
from mrtool.media.image_headers import BadImageError, image_suffix
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field
from mrtool.selection.subjects import Subjects, channels_last

_IMAGE_NAME = re.compile(r"image|img|photo|picture|jpe?g|png", re.IGNORECASE)
_LEVELS = np.arange(256.0)
# A call for each small image would cost as much as decoding it.
_CALLS_FOR_A_PIECE = 8


@dataclass(frozen=True)
class ImageStatistics:
    """A field of images, over all their pixels. A file counts as the RGB from 0 to 255 that `vision.Decode` gives."""

    widths: Summary
    heights: Summary
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def to_json(self) -> dict[str, Any]:
        sides = {"widths": self.widths.to_json(), "heights": self.heights.to_json()}
        return {**sides, "mean": list(self.mean), "std": list(self.std)}


def _holds_images(name: str, values: list[bytes]) -> bool:
    """Whether a bytes field is one of images, going by its name or by some of its values."""
    return bool(_IMAGE_NAME.search(name)) or any(map(_is_image, values))


def _is_image(value: bytes) -> bool:
    # A text may start as these two formats do, but a BMP has four zeros soon after.
    suffix = image_suffix(value)
    return value[6:10] == bytes(4) if suffix == "bmp" else suffix not in (None, "ppm")


class _PixelSums:
    def __init__(self) -> None:
        self._widths, self._heights = Spread(), Spread()
        self._sums: Any = 0

    def add(self, sizes: Array, sums: Array) -> None:
        """`sizes` has the width and height of each image. `sums` has the count, sum and sum of squares by channel."""
        self._widths.add(sizes[:, 0])
        self._heights.add(sizes[:, 1])
        self._sums = self._sums + sums

    def statistics(self) -> ImageStatistics | None:
        widths, heights = self._widths.summary(), self._heights.summary()
        if not (widths and heights and np.isfinite(self._sums).all()):
            return None
        mean, mean_square = self._sums[1:] / self._sums[0]
        std = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return ImageStatistics(widths, heights, tuple(mean.tolist()), tuple(std.tolist()))


class ImageMeter:
    """Pillow lets go of the interpreter while it decodes, so a pool of threads uses every core."""

    def __init__(self, subjects: Subjects, pool: Executor) -> None:
        self._pool = pool
        self._undecided = [field.name for field in subjects.schema.fields if field.type == "bytes"]
        self._arrays = [field for field in subjects.pictures if field.is_number and not field.is_variable]
        self._pixels = {field.name: _PixelSums() for field in subjects.pictures}
        self.bad: dict[str, Affected] = {}
        """The rows with a bad image, for each field of images."""

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        for name in [*self.bad, *self._undecided]:
            column = piece.columns[name]
            assert isinstance(column, Ragged)
            values = column.to_bytes()
            if name not in self.bad and _holds_images(name, values[:16]):
                self.bad[name] = Affected()
                self._undecided.remove(name)
            if name in self.bad:
                self._check(name, piece, values)
        for field in self._arrays:
            if not arrays[field.name].is_misshapen.any():
                self._add_arrays(field, arrays[field.name].words)

    def statistics(self) -> dict[str, ImageStatistics]:
        return {name: found for name, sums in self._pixels.items() if (found := sums.statistics())}

    def _check(self, name: str, piece: Piece, values: list[bytes]) -> None:
        step = math.ceil(len(values) / _CALLS_FOR_A_PIECE)
        shares = (values[start : start + step] for start in range(0, len(values), step))
        problems: list[str | None] = []
        for own, sizes, counts in self._pool.map(partial(_decoded, is_measured=name in self._pixels), shares):
            problems += own
            if sizes:
                self._pixels[name].add(
                    np.array(sizes), np.array([counts @ _LEVELS**power for power in range(3)])
                )
        self.bad[name].add(piece, np.array(list(map(bool, problems))), lambda row: f"({problems[row]})")

    def _add_arrays(self, field: Field, rows: Ragged) -> None:
        # The place of each value in a row tells its channel, whichever axis has those.
        places = channels_last(np.arange(field.size).reshape(field.shape or ()))
        height, width, channels = places.shape
        values = rows.values.reshape(len(rows), -1).astype(np.float64)
        with np.errstate(all="ignore"):
            sums = [(values**power).sum(axis=0)[places].sum(axis=(0, 1)) for power in (1, 2)]
        counts = np.full(channels, len(rows) * width * height)
        self._pixels[field.name].add(np.tile((width, height), (len(rows), 1)), np.array([counts, *sums]))


def _decoded(files: list[bytes], is_measured: bool) -> tuple[list[str | None], list[tuple[int, int]], Array]:
    """The problem of each file, the sizes of the sound ones, and how often each level occurs in each channel."""
    from mrtool.media.image_decoder import opened
    from mrtool.media.transforms import as_mindspore_sees

    problems, sizes, counts = list(map(decode_problem, files)), [], np.zeros((3, 256), np.int64)
    for data, problem in zip(files, problems):
        if is_measured and not problem:
            with suppress(BadImageError), opened(data) as image:
                if image.width * image.height <= MAX_PIXELS:
                    counts += np.array(as_mindspore_sees(image).histogram(), np.int64).reshape(-1, 256)
                    sizes.append(image.size)
    return problems, sizes, counts
