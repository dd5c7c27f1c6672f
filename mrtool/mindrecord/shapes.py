"""Values in another shape than their field's. MindSpore reshapes them all, even where that scrambles them."""

from __future__ import annotations

import math
import operator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from mrtool.model.casts import cast_value
from mrtool.model.schema import Field, Schema


def cast_reshaped(schema: Schema, field: Field, value: Any) -> Any:
    """As `cast_value`, but the axes of a value may be joined or split to fit its field."""
    if type(value) is np.ndarray and value.dtype == field.dtype and field.shape:
        if _fitted_shape(value.shape, field.shape):
            return value
    elif field.is_number:
        # NumPy's own choice of a dtype for a list could round large integers. A ragged list is left to the cast.
        with suppress(ValueError, TypeError):
            if (shape := _fitted_shape(found := np.shape(value), field.shape or ())) not in (None, found):
                value = np.asanyarray(value, object if isinstance(value, (list, tuple)) else None).reshape(
                    shape
                )
    return cast_value(schema, field, value)


@lru_cache(maxsize=1 << 12)
def _fitted_shape(found: tuple[int, ...], declared: tuple[int, ...]) -> tuple[int, ...] | None:
    """The declared shape with its -1 filled in, if `found` becomes it by only joining axes or only splitting them.

    So (1, n) fits [-1] and (784,) fits [28, 28], but (2, 3) does not fit [3, 2], which needs a transposition.
    """
    size = math.prod(found)
    shape = tuple(size // -math.prod(declared) if length == -1 else length for length in declared)
    ours, theirs = (set(accumulate(lengths, operator.mul, initial=1)) for lengths in (found, shape))
    return shape if size and size == math.prod(shape) and (ours <= theirs or theirs <= ours) else None
