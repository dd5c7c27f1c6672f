"""Whether narrow integers were signed, which their width alone does not tell."""

from __future__ import annotations

import numpy as np

from mrtool.model.ragged import Array
from mrtool.model.schema import Field


class ByteCounts:
    """How often each byte occurs at even and at odd places."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 256), np.int64)

    def add(self, values: Array) -> None:
        memory = np.ascontiguousarray(values).view(np.uint8)
        for place in (0, 1):
            self._counts[place] += np.bincount(memory[place::2], minlength=256)

    def dtype_for(self, field: Field, width: int) -> tuple[str, str | None]:
        """The likeliest dtype of this width, and a clause if another is about as likely."""
        if width > 1 and not field.is_integer:
            return f"float{8 * width}", None
        if width == 4:
            return "int32", None
        if width == 2:
            # Signed data that has negative values has small ones.
            may_be_signed = self._counts[1, 255] > 0
        else:
            # Signed bytes cluster around zero, which leaves the middle of the unsigned range empty.
            counts = self._counts.sum(axis=0)
            may_be_signed = counts[128:].any() and counts[96:160].sum() < 0.05 * counts[1:].sum()
        signed = f"int{8 * width}"
        return f"u{signed}", f"they could be {signed} as well as u{signed}" if may_be_signed else None
