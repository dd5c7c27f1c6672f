"""Whether boxes lie in their images, in the order and with the classes that a detector expects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mrtool._util.display import listed
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.findings import ERROR, Finding, finding
from mrtool.inspection.images import image_sizes
from mrtool.inspection.preflight.faults import Fault, RowCheck
from mrtool.inspection.tolerant_scan import Piece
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


class BoxCheck(RowCheck):
    def __init__(
        self, field: str, image: str | None, contract: Contract, metadata: Metadata, fix: str
    ) -> None:
        super().__init__()
        self._field, self._image, self._contract, self._fix = field, image, contract, fix
        self._columns = contract.box_columns or []
        self._recorded = metadata.boxes.columns
        self._classes = len(metadata.classes or ())
        self._misfits: Counter[Sequence[str]] = Counter()
        """For each order of the columns, the rows with a box that does not fit its image."""

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        stored, width = arrays[self._field].words, len(self._columns)
        if (stored.lengths % width).any():
            return
        boxes = Ragged(stored.values.reshape(-1, width), stored.offsets // width)
        table, name = boxes.values, self._contract.name

        def note(code: str, seen: str, is_bad: Array, fix: str = self._fix) -> None:
            fault = Fault(code, self._field, f"{self._field} {seen}", fix)
            self.note_values(
                fault, piece, Ragged(is_bad, boxes.offsets), lambda box: f"has {table[box].tolist()}"
            )

        labels = table[:, self._columns.index("class")]
        is_blank = (table[:, :4] <= 0).all(axis=1) & (labels <= 0)
        first = int(self._contract.background)
        if "iscrowd" not in self._columns:
            seen = f"holds padding, which {name} takes for boxes."
            note("padded-boxes", seen, is_blank, f"{self._fix} Leave out --max-boxes.")
        seen = f"holds a class below {first}. For {name}, {'0 is the background and ' * first}classes start at {first}."
        note("class-out-of-range", seen, ~is_blank & (labels < first))
        if self._classes:
            seen = f"holds a class past the {self._classes:,} that the header names."
            note("class-out-of-range", seen, labels >= self._classes)
        self._check_count(piece, boxes.lengths)
        if self._contract.needs_area:
            has_area = Ragged((table[:, 2:4] != table[:, :2]).all(axis=1), boxes.offsets).row_sums() > 0
            seen = f"{self._field} holds no box that has an area, and {name} hangs on such an image."
            fault = Fault("no-boxes", self._field, seen, self._fix)
            self.note_rows(fault, piece, ~has_area, lambda row: f"has {boxes.row(row)[:1].tolist()}")
        self._check_fit(piece, boxes, ~is_blank)

    def findings(self, all_rows: int) -> Iterator[Finding]:
        expected = f"{self._contract.name} expects {listed(self._columns)}"
        if is_other_order := self._recorded and self._recorded[:4] != self._columns[:4]:
            message = f"The header says that a box is {listed(self._recorded or ())}, but {expected}."
            yield finding("box-order", message, self._fix, field=self._field, rows=all_rows)
        for found in super().findings(all_rows):
            if found.code != _OUTSIDE:
                yield found
            elif not is_other_order:
                yield self._explained(found, all_rows, expected)

    def _check_count(self, piece: Piece, counts: Array) -> None:
        contract = self._contract
        fix = f"Raise {contract.most_boxes_setting} in the trainer."
        if most := contract.most_boxes:
            code, result = "too-many-boxes", "crashes on them"
            fix += " Or make the set again from its source, by mrtool convert with --overflow truncate."
        elif most := contract.most_boxes_used:
            code, result = "unused-boxes", "ignores the later ones"
        else:
            return
        fault = Fault(
            code, self._field, f"{self._field} holds more than {most} boxes. {contract.name} {result}.", fix
        )
        self.note_rows(fault, piece, counts > most, lambda row: f"has {counts[row]:,} boxes")

    def _check_fit(self, piece: Piece, boxes: Ragged, is_box: Array) -> None:
        sizes = image_sizes(piece, self._image)
        sizes_by_box = np.repeat(sizes, boxes.lengths, axis=0)
        table = boxes.values.astype(np.float64)

        def misfits(order: Sequence[str]) -> Ragged:
            return Ragged(is_box & ~_fits(dict(zip(order, table.T)), sizes_by_box), boxes.offsets)

        def describe(box: int) -> str:
            width, height = sizes_by_box[box]
            size = f" in an image {width:,.0f} wide and {height:,.0f} high" if np.isfinite(width) else ""
            return f"has {boxes.values[box].tolist()}{size}"

        seen = f"{self._field} holds a box that reaches outside its image, or ends before it starts."
        self.note_values(
            Fault(_OUTSIDE, self._field, seen, self._fix), piece, misfits(self._columns), describe
        )
        for order in _OTHER_ORDERS:
            self._misfits[order] += int(np.count_nonzero(misfits(order).row_sums()))
        # Coordinates from 0 to 1 fit every image, but leave nothing of a box.
        is_speck = is_box & (table[:, :4] <= 1).all(axis=1)
        seen = f"{self._field} holds no coordinate above 1, but {self._contract.name} expects pixels."
        specks, real = (Ragged(mask, boxes.offsets).row_sums() for mask in (is_speck, is_box))
        fault = Fault("box-scale", self._field, seen, self._fix)
        self.note_rows(
            fault, piece, (specks == real) & (real > 0), lambda row: f"has {boxes.row(row)[0].tolist()}"
        )

    def _explained(self, found: Finding, all_rows: int, expected: str) -> Finding:
        """A few stray boxes are usual. Many are an error, above all if another order makes them fit."""
        rows = found.rows or 0
        order = min(_OTHER_ORDERS, key=self._misfits.__getitem__)
        is_common = rows >= min(all_rows, max(2, all_rows / 20), _ENOUGH_MISFITS)
        if is_common and 4 * self._misfits[order] <= rows and not self._recorded:
            message = f"{found.message} The boxes fit if they are read as {listed(order)}, but {expected}."
            return replace(found, code="box-order", severity=ERROR, message=message)
        if 2 * rows > all_rows > 1:
            message = f"{found.message} The images may have been resized without their boxes."
            return replace(found, severity=ERROR, message=message)
        return replace(found, fix="Look at these boxes with --html, and correct them in the annotations.")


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
