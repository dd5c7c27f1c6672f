"""Whether boxes lie in their images, in the order and with the classes that a detector expects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrtool._util.display import listed
from mrtool.checks.faults import CheckedRows, Fault, Sightings
from mrtool.checks.findings import ERROR, Finding, finding
from mrtool.model.contracts import Contract
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array, Ragged

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_OTHER_ORDERS = (
    _CORNERS,
    ("ymin", "xmin", "ymax", "xmax"),
    ("xmin", "ymin", "width", "height"),
    ("xmin", "xmax", "ymin", "ymax"),
    ("class", *_CORNERS),
    ("x of the centre", "y of the centre", "width", "height"),
)
# Labelling tools let a box reach a little past the edge, and VOC counts from 1.
_SLACK_SHARE, _SLACK_PIXELS = 0.02, 2
# In nearly square images, few boxes show that x and y are swapped.
_ENOUGH_MISFITS = 5
_OUTSIDE = "box-outside"
MOST_BOXES = "boxes in one image"


@dataclass(frozen=True)
class BoxCheck:
    field: str
    image: str | None
    contract: Contract
    metadata: Metadata

    @property
    def _columns(self) -> list[str]:
        return self.contract.box_columns or []

    def look_at(self, rows: CheckedRows) -> None:
        stored, width = rows.flat(self.field), len(self._columns)
        if (stored.lengths % width).any():
            return
        boxes = Ragged(stored.values.reshape(-1, width), stored.offsets // width)
        table, name = boxes.values, self.contract.name

        def note(fault: Fault, is_bad: Array) -> None:
            rows.note_values(fault, Ragged(is_bad, boxes.offsets), lambda box: f"has {table[box].tolist()}")

        labels = table[:, self._columns.index("class")]
        is_blank = (table[:, :4] <= 0).all(axis=1) & (labels <= 0)
        if "iscrowd" not in self._columns:
            seen = f"holds padding, which {name} takes for boxes."
            note(self._fault("padded-boxes", seen, "Leave out --max-boxes."), is_blank)
        first = int(self.contract.background)
        start = "0 is the background and classes start at 1" if first else "classes start at 0"
        seen = f"holds a class below {first}. For {name}, {start}."
        note(self._fault("class-out-of-range", seen), ~is_blank & (labels < first))
        if classes := len(self.metadata.classes or ()):
            seen = f"holds a class past the {classes:,} that the header names."
            note(self._fault("class-out-of-range", seen), labels >= classes)
        self._check_count(rows, boxes.lengths)
        if self.contract.needs_area:
            has_area = Ragged(have_area(table), boxes.offsets).row_sums() > 0
            fault = self._fault(
                "no-boxes", f"holds no box that has an area, and {name} hangs on such an image."
            )
            rows.note(fault, ~has_area, lambda row: f"has {boxes.row(row)[:1].tolist()}")
        self._check_fit(rows, boxes, ~is_blank)

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]:
        expected = f"{self.contract.name} expects {listed(self._columns)}"
        recorded = self.metadata.boxes.columns or self._columns
        is_other_order = recorded[:4] != self._columns[:4]
        if is_other_order:
            message = f"The header says that a box is {listed(recorded)}, but {expected}."
            yield finding("box-order", message, "", field=self.field, rows=all_rows)
        for found in seen.findings([self.field], all_rows):
            if found.code != _OUTSIDE:
                yield found
            elif not is_other_order:
                yield self._explained(found, seen, all_rows, expected)

    def _fault(self, code: str, seen: str, fix: str = "") -> Fault:
        return Fault(code, self.field, f"{self.field} {seen}", fix)

    def _check_count(self, rows: CheckedRows, counts: Array) -> None:
        contract = self.contract
        rows.seen.peaks[MOST_BOXES] = int(counts.max(initial=0))
        fix = f"Raise {contract.most_boxes_setting} in the trainer."
        if most := contract.most_boxes:
            code, result = "too-many-boxes", "crashes on them"
            fix += f" Or keep the first {most} of each image, with --overflow truncate."
        elif most := contract.most_boxes_used:
            code, result = "unused-boxes", "ignores the later ones"
        else:
            return
        fault = self._fault(code, f"holds more than {most} boxes. {contract.name} {result}.", fix)
        rows.note(fault, counts > most, lambda row: f"has {counts[row]:,} boxes")

    def _check_fit(self, rows: CheckedRows, boxes: Ragged, is_box: Array) -> None:
        sizes = rows.image_sizes(self.image)
        sizes_by_box = np.repeat(sizes, boxes.lengths, axis=0)
        table = boxes.values.astype(np.float64)

        def misfits(order: Sequence[str]) -> Ragged:
            return Ragged(is_box & ~_fits(dict(zip(order, table.T)), sizes_by_box), boxes.offsets)

        def describe(box: int) -> str:
            width, height = sizes_by_box[box]
            size = f" in an image {width:,.0f} wide and {height:,.0f} high" if np.isfinite(width) else ""
            return f"has {boxes.values[box].tolist()}{size}"

        seen = "holds a box that reaches outside its image, or ends before it starts."
        rows.note_values(self._fault(_OUTSIDE, seen), misfits(self._columns), describe)
        for order in () if self.metadata.boxes.columns else _OTHER_ORDERS:
            rows.seen.amounts[listed(order)] += int(np.count_nonzero(misfits(order).row_sums()))
        # Coordinates from 0 to 1 fit every image, but leave nothing of a box.
        is_speck = is_box & (table[:, :4] <= 1).all(axis=1)
        specks, real = (Ragged(mask, boxes.offsets).row_sums() for mask in (is_speck, is_box))
        seen = f"holds no coordinate above 1, but {self.contract.name} expects pixels."
        rows.note(
            self._fault("box-scale", seen),
            (specks == real) & (real > 0),
            lambda row: f"has {boxes.row(row)[0].tolist()}",
        )

    def _explained(self, found: Finding, seen: Sightings, all_rows: int, expected: str) -> Finding:
        """A few stray boxes are usual. Many are an error, above all if another order makes them fit."""
        rows = found.rows or 0
        order = min(map(listed, _OTHER_ORDERS), key=seen.amounts.__getitem__)
        is_common = rows >= min(all_rows, max(2, all_rows / 20), _ENOUGH_MISFITS)
        if is_common and 4 * seen.amounts[order] <= rows and not self.metadata.boxes.columns:
            message = f"{found.message} The boxes fit if they are read as {order}, but {expected}."
            return replace(found, code="box-order", severity=ERROR, message=message)
        if 2 * rows > all_rows > 1:
            message = f"{found.message} The images may have been resized without their boxes."
            return replace(found, severity=ERROR, message=message, fix="Give the images that were annotated.")
        return replace(found, fix="Look at these boxes with --html, and correct them in the annotations.")


def have_area(corners: Array) -> Array:
    return np.asarray((corners[:, 2:4] != corners[:, :2]).all(axis=1))


def lie_inside(corners: Array, sizes: Array) -> Array:
    """Which boxes of xmin, ymin, xmax and ymax lie in their images. `sizes` has a width and height for each."""
    return _fits(dict(zip(_CORNERS, corners.T)), sizes)


def _fits(columns: Mapping[str, Array], sizes: Array) -> Array:
    """Which boxes lie in their images, if the columns mean what their names say."""
    fits = np.ones(len(sizes), bool)
    for axis, extent, limit in zip("xy", ("width", "height"), sizes.T):
        centre = columns.get(f"{axis} of the centre")
        low = columns[f"{axis}min"] if centre is None else centre - columns[extent] / 2
        high = low + columns[extent] if extent in columns else columns[f"{axis}max"]
        slack = _SLACK_SHARE * limit + _SLACK_PIXELS
        fits &= (low <= high) & (low >= -slack) & (high <= limit + slack)
    return fits
