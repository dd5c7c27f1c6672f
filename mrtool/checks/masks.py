"""Whether masks reach a trainer as the class ids, and in the size, that their images need."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrtool._util.display import counted, listed
from mrtool.checks.faults import CheckedRows, Fault, Sightings
from mrtool.checks.findings import Finding
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import mask_values
from mrtool.model.contracts import InstanceMasks
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.model.schema import Field

# A mask that was resized like a photo has a ramp of values along each edge.
_MOST_IDS_IN_ONE_MASK = 100
FULL_MASKS = "rows that are not in the form for scoring"
_FOREGROUND = "masks with a class other than 0"


@dataclass(frozen=True)
class MaskCheck:
    """This check is for a field that holds a picture of class ids."""

    field: str
    image: str | None
    classes: int

    def look_at(self, rows: CheckedRows) -> None:
        sizes = rows.image_sizes(self.image)
        for row, (data, size) in enumerate(zip(rows.flat(self.field).to_bytes(), sizes)):
            for code, seen, example in self._faults(rows.seen, data, *size):
                rows.note_row(Fault(code, self.field, f"{self.field} {seen}"), row, example)

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]:
        found = seen.findings([self.field], all_rows)
        return (one for one in found if not (one.code == "no-foreground" and seen.amounts[_FOREGROUND]))

    def _faults(
        self, sightings: Sightings, data: bytes, width: float, height: float
    ) -> Iterator[tuple[str, str, str]]:
        """Each fault is a code, what was seen and an example."""
        try:
            mask = mask_values(data)
        except BadImageError as error:
            yield "mask-mode", "holds a file that cannot serve as a mask.", f"({error})"
            return
        if np.isfinite(width) and mask.size != (width, height):
            example = "has a mask of {} x {} for an image of {:.0f} x {:.0f}".format(
                *mask.size, width, height
            )
            yield "mask-size", "has another size than its image.", example
        ids = [value for value in mask.pixels if value != IGNORED_PIXEL]
        sightings.amounts[_FOREGROUND] += any(ids)
        example = f"has the values {listed(mask.pixels)}"
        if not mask.reads_as_grey:
            seen = "is not an 8-bit grey PNG. The trainer decodes it as grey, and gets shades in place of class ids."
            yield "mask-mode", seen, f"has a {mask.kind} mask"
        elif 0 < self.classes <= max(ids, default=0):
            yield (
                "class-out-of-range",
                f"holds a class past the {self.classes:,} that the header names.",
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


@dataclass(frozen=True)
class InstanceMaskCheck:
    """This check is for a field of bytes that holds a mask for each box, with a byte for each pixel."""

    layout: InstanceMasks
    boxes: Field
    image: str | None

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]:
        return seen.findings([self.layout.field or ""], all_rows)

    def look_at(self, rows: CheckedRows) -> None:
        name, shapes = self.layout.field or "", rows.flat(self.layout.shape_field or "")
        masks, counts = rows.flat(name), rows.flat(self.boxes.name).lengths // self.boxes.size
        sizes = rows.image_sizes(self.image)
        for row, (shape, count, (width, height)) in enumerate(zip(shapes, counts, sizes)):
            stated, pixels = shape.tolist(), masks.row(row)
            rows.seen.amounts[FULL_MASKS] += stated != self.layout.evaluation_shape
            fits = stated in ([count, height, width], self.layout.evaluation_shape) or np.isinf(width)
            if not fits or len(pixels) != math.prod(stated):
                seen = f"{name} does not hold one mask of the image's size for each box, with a byte for each pixel."
                example = (
                    f"has {len(pixels):,} bytes of the shape {stated}, for {counted(count, 'box', 'boxes')} "
                    f"in an image {width:,.0f} wide and {height:,.0f} high"
                )
                rows.note_row(Fault("mask-size", name, seen), row, example)
            elif pixels.max(initial=0) > 1:
                fault = Fault("mask-mode", name, f"{name} holds values other than 0 and 1.")
                rows.note_row(fault, row, f"has {pixels.max()}")
