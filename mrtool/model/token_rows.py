"""Reading stored rows of token ids as a trainer does: what is padding, what is learned, where records end."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mrtool.model.batch import Row
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS, LOSS_MASK, MASK, token_fields
from mrtool.model.schema import Schema
from mrtool.model.schema_files import contract_of


def is_token(ids: Array, token: int | None) -> Array:
    """Which ids are this one, if it is known. NumPy would compare with None by making an object of each id."""
    return np.zeros(ids.shape, bool) if token is None else np.asarray(ids == token)


@dataclass(frozen=True, eq=False)
class RowTokens:
    """The tokens of a row, without its padding."""

    ids: Array
    is_learned: Array
    ends: list[int]
    """The place after each record that ends in the row, if a field tells."""


class TokenRows:
    """It goes by the header where that tells, and otherwise by the names of the fields and by the values."""

    def __init__(self, schema: Schema, metadata: Metadata) -> None:
        arrays = [field.name for field in schema.fields if field.is_integer and field.is_array]
        self.fields = token_fields(arrays, metadata)
        """The name of the field of each role that has one."""
        contract = contract_of(metadata)
        self._pad_id, self._shifted = metadata.tokenizer.pad_id, metadata.settings.shifted_labels
        self.is_running_text = bool(contract and contract.is_running_text)

    def read(self, row: Row) -> RowTokens:
        arrays = self._per_token(row)
        ids, labels = arrays[IDS], arrays.get(LABELS)
        is_learned = np.ones(len(ids), bool)
        if labels is not None:
            is_learned = (labels != IGNORED) & (arrays.get(LOSS_MASK, 1) != 0)
            if self.shift_of(row) if self._shifted is None else self._shifted:
                # In running text, the first token is the last label of the row before.
                is_learned = np.append(self.is_running_text, is_learned[:-1])
        if MASK in arrays:
            is_real = arrays[MASK] != 0
        else:
            # Padding may be the end token, and one that is learned is no padding.
            is_padding = is_token(ids, self._pad_id) & (labels is None or ~is_learned)
            is_real = ~np.logical_and.accumulate(is_padding[::-1])[::-1]
        count = np.count_nonzero(is_real)
        ends = np.unique(row[self.fields[ENDS]]).tolist() if ENDS in self.fields else []
        # In running text, the last entry is the end of the row, where a document need not end.
        last = min(count, len(ids) - self.is_running_text)
        return RowTokens(ids[is_real], is_learned[is_real], [end for end in ends if 0 < end <= last])

    def shift_of(self, row: Row) -> bool | None:
        """Whether the labels of a row are shifted, if their values tell."""
        arrays = self._per_token(row)
        if LABELS not in arrays:
            return None
        ids, labels = arrays[IDS], arrays[LABELS]
        ahead, beside = np.count_nonzero(labels[:-1] == ids[1:]), np.count_nonzero(labels == ids)
        return None if ahead == beside else bool(ahead > beside)

    def _per_token(self, row: Row) -> dict[str, Array]:
        arrays = {role: np.ravel(row[name]) for role, name in self.fields.items()}
        return {role: array for role, array in arrays.items() if len(array) == len(arrays[IDS])}
