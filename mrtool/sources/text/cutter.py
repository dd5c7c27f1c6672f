"""Sequences as rows that are not yet padded: one each, or several for a long one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrtool.model.chunks import Chunk, Count, Item, Reject, cut_around
from mrtool.model.lengths import counted_lengths
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import IDS, IGNORED, LABELS
from mrtool.pipeline.contract import GROUP
from mrtool.sources.text import summary
from mrtool.sources.text.layouts import TokenLayout
from mrtool.sources.text.sequences import Sequencer, Sequences, framed
from mrtool.tokens.backends import Frame


@dataclass(frozen=True)
class RowCutter:
    """Every row stands in the `frame`, also one that goes on from the row before."""

    sequencer: Sequencer
    layout: TokenLayout
    overflow: str
    frame: Frame
    group: str | None = None
    """The column of `--split-by`."""
    spares_answers: bool = False
    """Whether only what is not learned may be cut."""
    skip_errors: bool = False

    @property
    def _room(self) -> int:
        return self.layout.width - len(self.frame)

    def read(self, records: Chunk) -> Iterator[Item]:
        sequences = self.sequencer.sequences(records)
        if self.layout.contract.shifted:
            sequences = _shifted(sequences)
        if self.group:
            groups = list(map(str, records.values(self.group)))
            sequences = replace(sequences, per_record={**sequences.per_record, GROUP: groups})
        lengths = sequences.ids.lengths
        whole = lengths + len(self.frame) + sequences.counts.get(summary.CUT_TOKENS, 0)
        if self.overflow != "continue":
            is_counted = lengths > 0
            is_counted[list(sequences.faults)] = False
            yield from counted_lengths(whole[is_counted])
        left_out: dict[int, Reject | Count] = {
            place: Reject(records.where(place), why) if isinstance(why, str) else why
            for place, why in {**dict(self._left_out(sequences, whole)), **sequences.faults}.items()
        }
        for run in cut_around(len(records), sorted(left_out.items())):
            yield from self._chunks(sequences, run, records.where) if isinstance(run, slice) else [run]

    def _left_out(self, sequences: Sequences, whole: Array) -> Iterator[tuple[int, str | Count]]:
        """The records that give no row, each with its fault or with what the summary counts it as."""
        width, labels = self.layout.width, sequences.per_token.get(LABELS)
        for place, row in enumerate(labels or ()):
            if why := self._why_not_learned(row):
                yield place, why
        if self.overflow not in ("skip", "fail"):
            return
        for place in np.flatnonzero(whole > width).tolist():
            if self.overflow == "fail":
                reason = f"it has {whole[place]:,} tokens, but a row holds {width:,} and --overflow is fail"
                yield place, reason
            elif not labels or (labels.row(place)[self._labels_in_a_row :] != IGNORED).any():
                yield place, Count(summary.TOO_LONG)

    @property
    def _labels_in_a_row(self) -> int:
        """A packed conversation that is cut ends with no label, like any other."""
        return self.layout.width - 1 if self.layout.contract.packed else self.layout.width

    def _why_not_learned(self, labels: Array) -> str | Count | None:
        # Nothing predicts the first token, so a trainer that shifts the labels drops its label.
        first = 0 if self.layout.contract.shifted else 1
        last = self._labels_in_a_row
        is_answered = (labels[first:last] != IGNORED).any()
        if len(labels) <= last or (labels[last:] == IGNORED).all():
            return None if is_answered else "it has no label to learn from"
        if not self.spares_answers:
            return None if is_answered else Count(summary.UNANSWERED)
        if self.skip_errors:
            return f"it has {len(labels):,} tokens, so a row of {self.layout.width:,} would cut an answer"
        return Count(summary.ANSWERS_TO_CUT if is_answered else summary.ANSWERS_PAST_THE_ROW)

    def _chunks(self, sequences: Sequences, run: slice, where: Callable[[int], str]) -> Iterator[Item]:
        starts, lengths = sequences.ids.starts[run], sequences.ids.lengths[run]
        if empty := int(np.count_nonzero(lengths == 0)):
            yield Count(summary.EMPTY, empty)
        kept = lengths if self.overflow == "continue" else np.minimum(lengths, self._room)
        counts = {name: amounts[run] for name, amounts in sequences.counts.items()}
        counts[summary.CUT_TOKENS] = counts.get(summary.CUT_TOKENS, 0) + lengths - kept
        counts[summary.CUT_DOCUMENTS] = counts[summary.CUT_TOKENS] > 0
        counts[summary.CONTINUED] = kept > self._room
        if not self.layout.contract.packed:
            counts[summary.DOCUMENTS] = lengths > 0
        first_rows = offsets_of(-(-kept // self._room))
        for top in range(0, first_rows[-1], self.layout.chunk_rows):
            rows = np.arange(top, min(top + self.layout.chunk_rows, first_rows[-1]))
            owners = np.searchsorted(first_rows, rows, "right") - 1
            skipped = (rows - first_rows[owners]) * self._room
            spans = starts[owners] + skipped, np.minimum(kept[owners] - skipped, self._room)
            per_token = {role: Ragged.gather(r.values, *spans) for role, r in sequences.per_token.items()}
            if self.layout.contract.packed:
                # The last token of a conversation that was cut has a label, which nothing in its row bears out.
                per_token[LABELS].values[per_token[LABELS].offsets[1:] - 1] = IGNORED
            ids = Ragged.gather(sequences.ids.values, *spans)
            places = (run.start + owners).tolist()
            per_row = {
                role: [values[place] for place in places] for role, values in sequences.per_record.items()
            }
            yield Chunk(
                {IDS: framed(ids, self.frame.before, self.frame.after), **per_token, **per_row},
                _of_owner(where, places),
                {name: amounts[owners] * (skipped == 0) for name, amounts in counts.items()},
            )


def _shifted(sequences: Sequences) -> Sequences:
    """The sequences with each label one place earlier, beside the token that predicts it."""
    ids, labels = sequences.ids, sequences.per_token[LABELS]
    # A record's labels are shifted already if every one of them is the next id, and some are not their own.
    is_label = labels.values != IGNORED
    not_own, not_next = (
        Ragged(is_label & (labels.values != values), ids.offsets).row_sums()
        for values in (ids.values, np.roll(ids.values, -1))
    )
    reason = "its labels are shifted already, and this schema shifts them; give each label beside its own id"
    shifted_already = np.flatnonzero((not_own > 0) & (not_next == 0)).tolist()
    faults = {**dict.fromkeys(shifted_already, reason), **sequences.faults}
    values = np.roll(labels.values, -1)
    values[labels.offsets[1:][labels.lengths > 0] - 1] = IGNORED
    return Sequences(ids, faults, {LABELS: Ragged(values, labels.offsets)}, {}, sequences.counts)


def _of_owner(where: Callable[[int], str], places: list[int]) -> Callable[[int], str]:
    return lambda row: where(places[row])
