"""A stored value on a page: in short, or whole."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from mrtool.inspection.head import describe_bytes
from mrtool.inspection.page.markup import Content, Html, shortened, tag, worded
from mrtool.model.ragged import Array

_FEW_VALUES, _PLOT_POINTS = 12, 100
# More would stall a browser.
_MOST_VALUES, MOST_CHARACTERS = 50_000, 500_000


def short_value(value: Any, limit: int) -> Content:
    """A string has at most `limit` characters, and a long array shows as its shape and a plot."""
    if isinstance(value, bytes):
        return describe_bytes(value)
    if isinstance(value, str):
        return shortened(value, limit)
    if value.size > _FEW_VALUES:
        return _plot(value)
    items = ", ".join(map(str, value.reshape(-1)))
    return f"[{items}]" if value.ndim else items


def whole_value(value: Any) -> Content:
    if isinstance(value, str):
        return [tag("pre", value[:MOST_CHARACTERS]), _cut_note(len(value) > MOST_CHARACTERS)]
    if isinstance(value, bytes) or not value.ndim:
        return short_value(value, 0)
    is_cut = value.size > _MOST_VALUES
    shown = value.reshape(-1)[:_MOST_VALUES] if is_cut else value
    shown = shown[..., 0] if shown.ndim > 2 and shown.shape[-1] == 1 else shown
    text = np.array2string(shown, 160, separator=", ", threshold=sys.maxsize, floatmode="unique")
    return [
        _plot(value) if value.size > _FEW_VALUES else None,
        tag("pre", text, class_="numbers"),
        _cut_note(is_cut),
    ]


def _cut_note(is_cut: bool) -> Html | None:
    note = worded(
        "This is the start. mrtool head prints all of it.", "这里只是开头。mrtool head 可输出全部内容。"
    )
    return tag("p", note, class_="quiet") if is_cut else None


def _plot(array: Array) -> Html:
    """Each point has the least and the greatest of its values, so that no spike is lost."""
    values, shape = array.reshape(-1), "×".join(map(str, array.shape))
    starts = np.unique(np.linspace(0, len(values), _PLOT_POINTS, endpoint=False).astype(int))
    ends = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel()
    places = np.flatnonzero(np.isfinite(ends))
    if not len(places):
        return tag("span", f"[{shape}] {values[0]}")
    low, high = ends[places].min(), ends[places].max()
    # Halves cannot overflow when they are subtracted.
    heights = (ends[places] / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    points = " ".join(f"{at // 2},{23 - 22 * height:.0f}" for at, height in zip(places, heights))
    line = tag("polyline", points=points)
    plot = tag("svg", line, viewBox=f"0 0 {len(starts) - 1} 24", preserveAspectRatio="none", class_="plot")
    bounds = [f"{bound:.4g}" if array.dtype.kind == "f" else str(bound) for bound in (low, high)]
    return tag("span", f"[{shape}] ", plot, f" {bounds[0]} … {bounds[1]}", class_="array")
