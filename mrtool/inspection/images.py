"""Decoding every image of a set."""

from __future__ import annotations

import re
from collections.abc import Mapping
from concurrent.futures import Executor

import numpy as np

from mrtool.checks.faults import Affected
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.tolerant_scan import Piece
from mrtool.media.image_check import decode_problem
from mrtool.model.ragged import Ragged
from mrtool.model.schema import Schema

_IMAGE_NAME = re.compile(r"image|img|photo|picture|jpe?g|png", re.IGNORECASE)
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


def holds_images(name: str, values: list[bytes]) -> bool:
    """Whether a bytes field is one of images, going by its name or by some of its values."""
    return bool(_IMAGE_NAME.search(name)) or any(
        value.startswith(_IMAGE_STARTS)
        or value[8:12] == b"WEBP"
        or (value[:2], value[6:10]) == (b"BM", bytes(4))
        for value in values
    )


class ImageMeter:
    """Pillow lets go of the interpreter while it decodes, so a pool of threads uses every core."""

    def __init__(self, schema: Schema, pool: Executor) -> None:
        self._pool = pool
        self._undecided = [field.name for field in schema.fields if field.type == "bytes"]
        self.bad: dict[str, Affected] = {}
        """The rows with a bad image, for each field of images."""

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        for name in [*self.bad, *self._undecided]:
            column = piece.columns[name]
            assert isinstance(column, Ragged)
            values = column.to_bytes()
            if name not in self.bad and holds_images(name, values[:16]):
                self.bad[name] = Affected()
                self._undecided.remove(name)
            if name in self.bad:
                self._check(self.bad[name], piece, values)

    def _check(self, bad: Affected, piece: Piece, values: list[bytes]) -> None:
        problems = list(self._pool.map(decode_problem, values))
        bad.add(piece, np.array(list(map(bool, problems))), lambda row: f"({problems[row]})")
