"""Sequences as padded rows: one each, or several for a long one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.model.chunks import Chunk, Count, Item, Reject
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import IDS, IGNORED, LABELS, MASK, SEGMENTS
from mrtool.sources.text import summary
from mrtool.sources.text.layouts import TokenLayout
from mrtool.sources.text.sequences import Sequencer, Sequences, framed
from mrtool.tokens.backends import Frame

OVERFLOWS = ("continue", "truncate", "fail")
CHUNK_TOKENS = 1 << 18


@dataclass(frozen=True)
class RowFormat:
    """Turns rows of any length up to the layout's into its columns."""

    layout: TokenLayout
    pad_id: int | None
    """None if no row is padded."""
    unknown_id: int | None

    @property
    def chunk_rows(self) -> int:
        return max(1, CHUNK_TOKENS // self.layout.width)

    def chunk(
        self,
        per_token: Mapping[str, Ragged],
        per_row: Mapping[str, Any],
        where: Callable[[int], str],
        counts: Mapping[str, Array],
    ) -> Chunk:
        ids = per_token[IDS]
        counts = {**counts, summary.TOKENS: ids.lengths}
        if self.unknown_id is not None:
            counts[summary.UNKNOWN] = Ragged(ids.values == self.unknown_id, ids.offsets).row_sums()
        if LABELS in per_token:
            counts[summary.LABELLED] = Ragged(per_token[LABELS].values != IGNORED, ids.offsets).row_sums()
        by_role: dict[str, Any] = dict(per_token)
        if self.pad_id is None:
            by_role[MASK] = Ragged(np.broadcast_to(np.int32(1), len(ids.values)), ids.offsets)
        else:
            is_real = np.arange(self.layout.width) < ids.lengths[:, None]
            fills = {IDS: self.pad_id, LABELS: IGNORED, SEGMENTS: 0}
            by_role = {role: _padded(rows, is_real, fills[role]) for role, rows in per_token.items()}
            by_role[MASK] = is_real
            counts[summary.PADDING] = self.layout.width - ids.lengths
        by_role.update(per_row)
        return Chunk({column: by_role[role] for column, role in self.layout.roles.items()}, where, counts)


@dataclass(frozen=True)
class RowCutter:
    """Every row stands in the `frame`, also one that goes on from the row before."""

    sequencer: Sequencer
    format: RowFormat
    overflow: str
    frame: Frame

    @property
    def _room(self) -> int:
        return self.format.layout.width - len(self.frame)

    def read(self, records: Chunk) -> Iterator[Item]:
        sequences = self.sequencer.sequences(records)
        if self.format.layout.contract.shifted:
            sequences = _shifted(sequences)
        for run in records.runs(self._faults(sequences)):
            yield from [run] if isinstance(run, Reject) else self._chunks(sequences, run, records.where)

    def _faults(self, sequences: Sequences) -> dict[int, str]:
        lengths, width = sequences.ids.lengths, self.format.layout.width
        whole = lengths + len(self.frame) + sequences.counts.get(summary.CUT_TOKENS, 0)
        faults = {}
        if labels := sequences.per_token.get(LABELS):
            # Nothing predicts the first token, so a trainer that shifts the labels drops its label.
            first = 0 if self.format.layout.contract.shifted else 1
            for place, row in enumerate(labels):
                if (row[first:] == IGNORED).all():
                    faults[place] = "it has no label to learn from"
                elif (row[first:width] == IGNORED).all():
                    faults[place] = (
                        f"no label is in the first {width:,} of its {len(row):,} tokens; raise --seq-len"
                    )
        if self.overflow == "fail":
            for place in np.flatnonzero(whole > width).tolist():
                faults[place] = (
                    f"it has {whole[place]:,} tokens, but a row holds {width:,} and --overflow is fail"
                )
        return {**faults, **sequences.faults}

    def _chunks(self, sequences: Sequences, run: slice, where: Callable[[int], str]) -> Iterator[Item]:
        starts, lengths = sequences.ids.starts[run], sequences.ids.lengths[run]
        if empty := int(np.count_nonzero(lengths == 0)):
            yield Count(summary.EMPTY, empty)
        kept = lengths if self.overflow == "continue" else np.minimum(lengths, self._room)
        counts = {name: amounts[run] for name, amounts in sequences.counts.items()}
        counts[summary.CUT_TOKENS] = counts.get(summary.CUT_TOKENS, 0) + lengths - kept
        counts[summary.CUT_DOCUMENTS] = counts[summary.CUT_TOKENS] > 0
        counts[summary.CONTINUED] = kept > self._room
        counts[summary.DOCUMENTS] = lengths > 0
        first_rows = offsets_of(-(-kept // self._room))
        for top in range(0, first_rows[-1], self.format.chunk_rows):
            rows = np.arange(top, min(top + self.format.chunk_rows, first_rows[-1]))
            owners = np.searchsorted(first_rows, rows, "right") - 1
            skipped = (rows - first_rows[owners]) * self._room
            spans = starts[owners] + skipped, np.minimum(kept[owners] - skipped, self._room)
            per_token = {role: Ragged.gather(r.values, *spans) for role, r in sequences.per_token.items()}
            ids = Ragged.gather(sequences.ids.values, *spans)
            places = (run.start + owners).tolist()
            yield self.format.chunk(
                {**per_token, IDS: framed(ids, self.frame.before, self.frame.after)},
                {role: [values[place] for place in places] for role, values in sequences.per_record.items()},
                _of_owner(where, places),
                {name: amounts[owners] * (skipped == 0) for name, amounts in counts.items()},
            )


def _padded(rows: Ragged, is_real: Array, fill: int) -> Array:
    matrix = np.full(is_real.shape, fill, np.int32)
    matrix[is_real] = rows.values
    return matrix


def _shifted(sequences: Sequences) -> Sequences:
    """With each label one place earlier, beside the token that predicts it."""
    labels = sequences.per_token[LABELS]
    values = np.roll(labels.values, -1)
    values[labels.offsets[1:][labels.lengths > 0] - 1] = IGNORED
    return Sequences(
        sequences.ids, sequences.faults, {LABELS: Ragged(values, labels.offsets)}, {}, sequences.counts
    )


def _of_owner(where: Callable[[int], str], places: list[int]) -> Callable[[int], str]:
    return lambda row: where(places[row])
