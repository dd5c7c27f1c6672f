"""Measuring the sizes and values of one field."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool._util.display import counted
from mrtool.checks.faults import Affected
from mrtool.format import scalars
from mrtool.inspection.dtypes.evidence import Evidence
from mrtool.inspection.dtypes.stored import Stored
from mrtool.inspection.spread import Spread, Summary
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Field

_LIMITS = {"int32": (-(2**31), 2**31 - 1), "float32": (-3.4028235e38, 3.4028235e38)}


@dataclass(frozen=True)
class FieldReport:
    """One field, as it is stored. A quick inspection gives only its type and shape."""

    type: str
    shape: tuple[int, ...] | None
    bytes: int | None = None
    share: float | None = None
    """The field's share of the bytes of all files."""
    bytes_per_sample: Summary | None = None
    lengths: Summary | None = None
    """The values in a row of an array."""
    min: float | None = None
    max: float | None = None
    """The minimum and the maximum count only finite values."""

    def to_json(self) -> dict[str, Any]:
        known = {key: value for key, value in vars(self).items() if value is not None}
        plain = {
            key: value.to_json() if isinstance(value, Summary) else value for key, value in known.items()
        }
        return {**plain, "shape": list(self.shape)} if self.shape else plain


class FieldMeter:
    """This meter takes a field piece by piece."""

    def __init__(self, field: Field, *, is_sole_blob: bool) -> None:
        self.field = field
        self.evidence = Evidence(field)
        self.sizes, self.lengths = Spread(), Spread()
        self.empty, self.misshapen, self.too_large, self.not_finite = (Affected() for _ in range(4))
        self.tfrecord_bytes = 0
        """What the values take in `tf.train.Example`, without its framing."""
        self._is_sole_blob = is_sole_blob
        self._least, self._most = math.inf, -math.inf

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        field, column = self.field, piece.columns[self.field.name]
        if not isinstance(column, Ragged):
            self.sizes.add(scalars.stored_sizes(field, column))
            self._add_numbers(piece, Ragged.from_matrix(column), column.min().item(), column.max().item())
            return
        self.sizes.add(piece.blob_sizes[field.name] if field.is_blob else scalars.stored_sizes(field, column))
        if field.is_array:
            self._add_array(piece, arrays[field.name])
        else:
            self.tfrecord_bytes += len(column.values)
            if field.is_blob and self._is_sole_blob:
                self.empty.add(piece, column.lengths == 0, lambda _row: "is empty")

    def report(self, bytes_on_disk: int) -> FieldReport:
        has_values = self._least <= self._most
        return FieldReport(
            self.field.type,
            self.field.shape,
            self.sizes.total,
            self.sizes.total / max(bytes_on_disk, 1),
            self.sizes.summary(),
            self.lengths.summary(),
            self._least if has_values else None,
            self._most if has_values else None,
        )

    def _add_array(self, piece: Piece, stored: Stored) -> None:
        words, itemsize = stored.words, self.field.dtype.itemsize
        self.lengths.add(words.lengths)
        self.evidence.add(stored)
        self.empty.add(piece, stored.nbytes == 0, lambda _row: "is empty")

        def describe(row: int) -> str:
            count, spare = divmod(int(stored.nbytes[row]), itemsize)
            return f"holds {counted(count, 'value')}" + (f" and {counted(spare, 'byte')}" if spare else "")

        self.misshapen.add(piece, stored.is_misshapen, describe)
        if len(words.values):
            self._add_numbers(piece, words, *stored.extremes)

    def _add_numbers(self, piece: Piece, rows: Ragged, least: float, most: float) -> None:
        values = rows.values
        if not (math.isfinite(least) and math.isfinite(most)):
            is_finite = np.isfinite(values)
            _note_values(self.not_finite, piece, rows, ~is_finite)
            least = values[is_finite].min(initial=math.inf).item()
            most = values[is_finite].max(initial=-math.inf).item()
        if values.itemsize > self.field.dtype.itemsize:
            low, high = _LIMITS[self.field.type]
            if least < low or most > high:
                _note_values(
                    self.too_large, piece, rows, np.isfinite(values) & ((values < low) | (values > high))
                )
        self._least, self._most = min(self._least, least), max(self._most, most)
        self.tfrecord_bytes += (
            _varint_bytes(values, least, most) if self.field.is_integer else 4 * len(values)
        )


def _note_values(affected: Affected, piece: Piece, rows: Ragged, is_bad: Array) -> None:
    first = rows.values[is_bad.argmax()]
    affected.add(piece, Ragged(is_bad, rows.offsets).row_sums() > 0, lambda _row: f"holds {first}")


def _varint_bytes(values: Array, least: float, most: float) -> int:
    """A varint takes a byte for each seven bits, and ten bytes if it is negative."""
    longer = sum(
        np.count_nonzero(values >= 1 << bits) for bits in range(7, int(max(most, 0)).bit_length(), 7)
    )
    return int(len(values) + longer + (9 * np.count_nonzero(values < 0) if least < 0 else 0))
