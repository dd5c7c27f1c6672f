"""What the values mean to a trainer: how much is padding, and how the classes are filled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.format.scalars import texts
from mrtool.inspection.documents import LengthMeter
from mrtool.inspection.dtypes.stored import Stored, flat_values
from mrtool.inspection.spread import Spread, Summary, count_values
from mrtool.inspection.tolerant_scan import Piece
from mrtool.model.lengths import Lengths
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import Roles
from mrtool.selection.subjects import box_classes

_MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Tokens:
    """The field of token ids."""

    field: str
    padding_share: float
    padding_told_by: str
    """The mask field, or the id that ends rows."""
    lengths: Summary
    """The tokens in a row, without its padding."""
    documents: Lengths | None = None
    """The lengths of the documents or conversations, if the set tells where they end."""

    def to_json(self) -> dict[str, Any]:
        documents = self.documents.to_json() if self.documents else None
        return {**vars(self), "lengths": self.lengths.to_json(), "documents": documents}


@dataclass(frozen=True)
class ClassCounts:
    """The field of labels or boxes."""

    field: str
    unit: str
    """What is counted: `rows` or `boxes`."""
    counts: Mapping[str, int]
    """The count of each class in the order of the labels, under its name or else its label."""
    boxes_a_picture: Summary | None = None

    def to_json(self) -> dict[str, Any]:
        spread = {"boxes_a_picture": self.boxes_a_picture.to_json()} if self.boxes_a_picture else {}
        return {"field": self.field, "unit": self.unit, "counts": dict(self.counts), **spread}


class ContentMeter:
    """This meter takes the tokens and the labels of a set piece by piece."""

    def __init__(self, roles: Roles, documents: LengthMeter) -> None:
        self._roles, self._documents = roles, documents
        self._pad_id = roles.pad_id
        self._lengths, self._all_tokens = Spread(), 0
        self._boxes = Spread()
        self._labels: Counter[Any] = Counter()

    def add(self, piece: Piece, arrays: Mapping[str, Stored]) -> None:
        roles = self._roles
        if roles.tokens:
            ids = arrays[(roles.mask or roles.tokens).name].words
            self._all_tokens += len(ids.values)
            unpadded = _nonzero_counts(ids) if roles.mask else self._unpadded_lengths(ids)
            self._lengths.add(unpadded)
            self._documents.add(arrays, unpadded, self._pad_id)
        if len(self._labels) > _MOST_CLASSES:
            return
        if roles.boxes and not arrays[roles.boxes.name].is_misshapen.any():
            classes = box_classes(roles, arrays[roles.boxes.name].words)
            self._labels.update(count_values(classes.values.astype(np.int64)))
            self._boxes.add(classes.lengths)
        elif roles.label and not roles.boxes:
            labels = flat_values(piece, arrays, roles.label.name)
            self._labels.update(count_values(labels.values) if roles.label.is_number else texts(labels))

    def tokens(self) -> Tokens | None:
        roles, lengths = self._roles, self._lengths.summary()
        if not (roles.tokens and lengths and self._all_tokens):
            return None
        by_id = "no row ends in a run of one id" if self._pad_id is None else f"id {self._pad_id} at the end"
        share = 1 - self._lengths.total / self._all_tokens
        told_by = f"0 in {roles.mask.name}" if roles.mask else by_id
        return Tokens(roles.tokens.name, share, told_by, lengths, self._documents.lengths())

    def classes(self) -> ClassCounts | None:
        roles = self._roles
        field = roles.boxes or roles.label
        if field is None or not 0 < len(self._labels) <= _MOST_CLASSES:
            return None
        unused = range(len(roles.class_names) if field.type != "string" else 0)
        counts: Counter[str] = Counter()
        for label in sorted({*self._labels, *unused}):
            counts[roles.class_name(label)] += self._labels[label]
        return ClassCounts(
            field.name, "boxes" if roles.boxes else "rows", dict(counts), self._boxes.summary()
        )

    def _unpadded_lengths(self, ids: Ragged) -> Array:
        lengths = ids.lengths
        ends = ids.offsets[1:][lengths > 2]
        last = ids.values[ends - 1]
        if self._pad_id is None:
            # Unless the header names it, the pad is what a good share of the rows end with, three times over.
            is_run = (last == ids.values[ends - 2]) & (last == ids.values[ends - 3])
            for value, count in Counter(last[is_run].tolist()).most_common(1):
                self._pad_id = value if 10 * count >= len(ids) else None
        if self._pad_id is None:
            return lengths
        filled = np.flatnonzero(lengths)
        padded = filled[ids.values[ids.offsets[filled + 1] - 1] == self._pad_id]
        rows = ids.take(padded)
        kept = np.concatenate([[-1], np.flatnonzero(rows.values != self._pad_id)])
        last_kept = kept[np.searchsorted(kept, rows.offsets[1:]) - 1]
        lengths[padded] = np.maximum(last_kept + 1 - rows.starts, 0)
        return lengths


def _nonzero_counts(rows: Ragged) -> Array:
    return Ragged(rows.values != 0, rows.offsets).row_sums()
