"""Rows of tokens as the columns of a schema: padded, and with the masks and positions that it asks for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.model.chunks import Chunk, Item
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS, LOSS_MASK, MASK, POSITIONS, SEGMENTS
from mrtool.pipeline.contract import GROUP
from mrtool.sources.text import summary
from mrtool.sources.text.layouts import TokenLayout


@dataclass(frozen=True)
class RowFormat:
    """A format takes chunks whose columns are named by role, with rows of any length up to the layout's.

    Packed rows come with `ENDS`: the place after each record that ends in the row.
    """

    layout: TokenLayout
    pad_id: int | None
    """The id is None if no row is padded."""
    unknown_id: int | None

    def fill(self, rows: Chunk) -> Iterator[Item]:
        layout, ids = self.layout, rows.columns[IDS]
        widths = ids.lengths if self.pad_id is None else np.full(len(ids), layout.width)
        by_role = self._per_token(rows)
        if LOSS_MASK in layout.fields:
            labels = by_role[LABELS]
            by_role[LOSS_MASK] = Ragged(labels.values != IGNORED, labels.offsets)
        ends = rows.columns.get(ENDS) or Ragged.from_matrix(ids.lengths[:, None])
        if POSITIONS in layout.fields:
            by_role[POSITIONS] = _positions(by_role[IDS].offsets, ends if ENDS in layout.fields else None)
        faults: dict[int, str] = {}
        if field := layout.fields.get(ENDS):
            by_role[ENDS], needed = _end_table(ends, widths, field.size)
            faults = {
                row: f"it needs {needed[row]:,} entries in {field.name}, which has {field.size:,}; "
                "enlarge that field in the schema, or lower --seq-len"
                for row in np.flatnonzero(needed > field.size).tolist()
            }
        columns = {column: by_role[role] for column, role in layout.roles.items()}
        if GROUP in by_role:
            columns[GROUP] = by_role[GROUP]
        chunk = Chunk(columns, rows.where, self._counts(rows, widths))
        return (chunk[run] if isinstance(run, slice) else run for run in chunk.runs(faults))

    def _per_token(self, rows: Chunk) -> dict[str, Any]:
        ids = rows.columns[IDS]
        if self.pad_id is None:
            return {**rows.columns, MASK: Ragged(np.broadcast_to(np.int32(1), len(ids.values)), ids.offsets)}
        is_real = np.arange(self.layout.width) < ids.lengths[:, None]
        by_role = {**rows.columns, MASK: Ragged.from_matrix(is_real)}
        for role, fill in ((IDS, self.pad_id), (LABELS, IGNORED), (SEGMENTS, 0)):
            if role in by_role:
                matrix = np.full(is_real.shape, fill, np.int32)
                matrix[is_real] = by_role[role].values
                by_role[role] = Ragged.from_matrix(matrix)
        return by_role

    def _counts(self, rows: Chunk, widths: Array) -> dict[str, Array]:
        ids, labels = rows.columns[IDS], rows.columns.get(LABELS)
        counts = {**rows.counts, summary.TOKENS: ids.lengths}
        if self.unknown_id is not None:
            counts[summary.UNKNOWN] = Ragged(ids.values == self.unknown_id, ids.offsets).row_sums()
        if labels:
            counts[summary.LABELLED] = Ragged(labels.values != IGNORED, ids.offsets).row_sums()
        if self.pad_id is not None:
            counts[summary.PADDING] = widths - ids.lengths
        return counts


def _positions(offsets: Array, ends: Ragged | None) -> Ragged:
    """Each token's distance from the start of its row or, with `ends`, from the last end before it."""
    bounds = offsets
    if ends is not None:
        bounds = np.union1d(offsets, ends.values + np.repeat(offsets[:-1], ends.lengths))
    starts = np.repeat(bounds[:-1].astype(np.int32), np.diff(bounds))
    return Ragged(np.arange(offsets[-1], dtype=np.int32) - starts, offsets)


def _end_table(ends: Ragged, widths: Array, size: int) -> tuple[Array, Array]:
    """The ends, filled up with the row's length, and the entries that each row needs to reach that length."""
    rows = np.repeat(np.arange(len(ends)), ends.lengths)
    places = np.arange(len(ends.values)) - ends.starts[rows]
    table = np.repeat(widths.astype(np.int32)[:, None], size, axis=1)
    table[rows[places < size], places[places < size]] = ends.values[places < size]
    return table, Ragged(ends.values < widths[rows], ends.offsets).row_sums() + 1
