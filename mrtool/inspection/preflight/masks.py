"""Whether masks reach a trainer as the class ids, and in the size, that their images need."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from mrtool._util.display import counted, listed
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.findings import Finding
from mrtool.inspection.images import image_sizes
from mrtool.inspection.preflight.faults import Fault, RowCheck
from mrtool.inspection.tolerant_scan import Piece
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import read_mask
from mrtool.model.contracts import InstanceMasks
from mrtool.model.ragged import Ragged
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.model.schema import Field

# A mask that was resized like a photo has a ramp of values along each edge.
_MOST_IDS_IN_ONE_MASK = 100


class MaskCheck(RowCheck):
    """This check is for a field that holds a picture of class ids."""

    def __init__(self, field: str, image: str | None, classes: int, fix: str) -> None:
        super().__init__()
        self._field, self._image, self._classes, self._fix = field, image, classes, fix
        self._has_foreground = False

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        column = piece.columns[self._field]
        assert isinstance(column, Ragged)
        for row, (data, size) in enumerate(zip(column.to_bytes(), image_sizes(piece, self._image))):
            for code, seen, example in self._faults(data, *size):
                self.note_row(
                    Fault(code, self._field, f"{self._field} {seen}", self._fix), piece, row, example
                )

    def findings(self, all_rows: int) -> Iterator[Finding]:
        found = super().findings(all_rows)
        return (one for one in found if not (one.code == "no-foreground" and self._has_foreground))

    def _faults(self, data: bytes, width: float, height: float) -> Iterator[tuple[str, str, str]]:
        """Each fault is a code, what was seen and an example."""
        try:
            mask = read_mask(data)
        except BadImageError as error:
            yield "mask-mode", "holds a file that cannot serve as a mask.", f"({error})"
            return
        if np.isfinite(width) and mask.size != (width, height):
            example = "has a mask of {} x {} for an image of {:.0f} x {:.0f}".format(
                *mask.size, width, height
            )
            yield "mask-size", "has another size than its image.", example
        ids = [value for value in mask.pixels if value != IGNORED_PIXEL]
        self._has_foreground |= any(ids)
        example = f"has the values {listed(mask.pixels)}"
        if not mask.reads_as_grey:
            seen = "is not an 8-bit grey PNG. The trainer decodes it as grey, and gets shades in place of class ids."
            yield "mask-mode", seen, f"has a {mask.kind} mask"
        elif 0 < self._classes <= max(ids, default=0):
            yield (
                "class-out-of-range",
                f"holds a class past the {self._classes:,} that the header names.",
                example,
            )
        elif len(ids) > _MOST_IDS_IN_ONE_MASK:
            seen = (
                f"has more than {_MOST_IDS_IN_ONE_MASK} values, so it may have been resized with smoothing."
            )
            yield "doubtful-mask", seen, example
        elif IGNORED_PIXEL in mask.pixels:
            seen = f"marks objects with {IGNORED_PIXEL}, which the trainer ignores, and no row has a class but 0."
            yield "no-foreground", seen, example


class InstanceMaskCheck(RowCheck):
    """This check is for a field of bytes that holds a mask for each box, with a byte for each pixel."""

    def __init__(self, layout: InstanceMasks, boxes: Field, image: str | None, fix: str) -> None:
        super().__init__()
        self._layout, self._boxes, self._image, self._fix = layout, boxes, image, fix

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        name, shapes = self._layout.field or "", arrays[self._layout.shape_field or ""].words
        masks = piece.columns[name]
        assert isinstance(masks, Ragged)
        counts, sizes = (
            arrays[self._boxes.name].words.lengths // self._boxes.size,
            image_sizes(piece, self._image),
        )
        for row, (shape, count, (width, height)) in enumerate(zip(shapes, counts, sizes)):
            stated, pixels = shape.tolist(), masks.row(row)
            fits = stated in ([count, height, width], self._layout.evaluation_shape) or np.isinf(width)
            if not fits or len(pixels) != math.prod(stated):
                seen = f"{name} does not hold one mask of the image's size for each box, with a byte for each pixel."
                example = (
                    f"has {len(pixels):,} bytes of the shape {stated}, for {counted(count, 'box', 'boxes')} "
                    f"in an image {width:,.0f} wide and {height:,.0f} high"
                )
                self.note_row(Fault("mask-size", name, seen, self._fix), piece, row, example)
            elif pixels.max(initial=0) > 1:
                fault = Fault("mask-mode", name, f"{name} holds values other than 0 and 1.", self._fix)
                self.note_row(fault, piece, row, f"has {pixels.max()}")
