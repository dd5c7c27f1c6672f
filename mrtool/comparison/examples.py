"""Showing a person where rows differ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mrtool._util.display import counted
from mrtool.comparison.matching import A, B, Side, UnmatchedRows
from mrtool.comparison.result import RowDifference, ValueDifference
from mrtool.model.batch import Row
from mrtool.model.ragged import Array

Pair = tuple["int | None", "int | None"]

_VALUES_SHOWN, _CHARACTERS_SHOWN = 6, 24
# To try every row of one set against every row of the other would take too long for a long list.
_ROWS_TRIED = 20


def describe(a: Side, b: Side, pairs: Iterable[Pair]) -> tuple[RowDifference, ...]:
    """What differs in each pair of rows. A row that stands alone is shown whole."""
    return tuple(
        RowDifference(one, other, _differences(a.schema.names, a.row(one), b.row(other)))
        for one, other in pairs
    )


def likely_pairs(a: Side, b: Side, unmatched: UnmatchedRows, most: int) -> list[Pair]:
    """The first unmatched rows, each with the row of the other set that seems to be its changed form."""
    ours, theirs = unmatched.first(A), unmatched.first(B)
    if unmatched.counts == [1, 1]:
        return list(zip(ours, theirs))
    partners = unmatched.same_samples() if ours and theirs else {}
    taken = set(partners.values())
    lone = [row for row in theirs if row not in taken]
    names, row_of_b = a.schema.names, lru_cache(_ROWS_TRIED)(b.row)
    for row in ours:
        if row in partners:
            continue
        values = a.row(row)
        for other in lone[:_ROWS_TRIED]:
            if len(_differences(names, values, row_of_b(other))) < len(names) / 2:
                partners[row] = other
                lone.remove(other)
                break
    # The rows that only B has get up to half of the list.
    share_of_b = min(len(lone), most // 2)
    pairs: list[Pair] = [(row, partners.get(row)) for row in ours[: most - share_of_b]]
    pairs += [(None, row) for row in lone]
    return pairs[:most]


def _differences(names: Sequence[str], ours: Row, theirs: Row) -> tuple[ValueDifference, ...]:
    if not (ours and theirs):
        return tuple(
            ValueDifference(name, _shown(ours.get(name)), _shown(theirs.get(name))) for name in names
        )
    return tuple(filter(None, (_difference(name, ours[name], theirs[name]) for name in names)))


def _difference(name: str, one: Any, other: Any) -> ValueDifference | None:
    if isinstance(one, str) != isinstance(other, str):
        one, other = (value.encode() if isinstance(value, str) else value for value in (one, other))
    ours, theirs = _items(one), _items(other)
    size = min(len(ours), len(theirs))
    unequal = ours[:size] != theirs[:size]
    if ours.dtype.kind == "f":
        unequal |= np.signbit(ours[:size]) != np.signbit(theirs[:size])
        unequal &= ~(np.isnan(ours[:size]) & np.isnan(theirs[:size]))
    if len(ours) == len(theirs) and not unequal.any():
        return None
    position = int(unequal.argmax()) if unequal.any() else size
    if ours.dtype != theirs.dtype and ours.dtype.kind == "f":
        # The shortest digits of 0.1 are the same in both widths, although the numbers are not.
        one, other = one.astype(float), other.astype(float)
    is_scalar = isinstance(one, np.generic) and isinstance(other, np.generic)
    return ValueDifference(
        name, _shown(one, position), _shown(other, position), None if is_scalar else position
    )


def _items(value: Any) -> Array:
    if isinstance(value, str):
        return np.frombuffer(value.encode("utf-32-le"), "<u4")
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.ravel(value)


def _shown(value: Any, position: int = 0) -> str | None:
    if value is None:
        return None
    if isinstance(value, np.generic):
        return str(value)
    is_text = isinstance(value, (str, bytes))
    items, width = (value, _CHARACTERS_SHOWN) if is_text else (value.reshape(-1), _VALUES_SHOWN)
    start = max(0, min(position - width // 3, len(items) - width))
    piece = items[start : start + width]
    text = repr(piece) if is_text else f"[{', '.join(map(str, piece))}]"
    if len(piece) == len(items):
        return text
    unit = "character" if isinstance(value, str) else "byte" if is_text else "value"
    before = "..." if start > 0 else ""
    after = "..." if start + width < len(items) else ""
    return f"{before}{text}{after} ({counted(len(items), unit)})"
