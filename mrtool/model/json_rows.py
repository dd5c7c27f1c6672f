"""Rows as JSON values."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

# Base64 needs a multiple of three.
_PIECE = 3 << 16


def row_to_json(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row that strict JSON can hold whole.

    Bytes become `{"base64": ...}`, and floats that are not finite `"NaN"`, `"Infinity"` or `"-Infinity"`.
    """
    return {name: _value(value) for name, value in row.items()}


def text_pieces(value: Any) -> Iterator[str]:
    """The JSON text of one value of a row, in pieces, since a large one as Python objects takes many times its size."""
    if isinstance(value, (bytes, str)):
        pieces = (value[start : start + _PIECE] for start in range(0, len(value), _PIECE))
        yield '{"base64":"' if isinstance(value, bytes) else '"'
        yield from (base64.b64encode(p).decode() if isinstance(p, bytes) else _text(p)[1:-1] for p in pieces)
        yield '"}' if isinstance(value, bytes) else '"'
    elif value.size <= _PIECE:
        yield _text(_value(value))
    else:
        step = _PIECE // value[0].size
        for start in range(0, len(value), step or 1):
            yield "," if start else "["
            yield from (
                [_text(_value(value[start : start + step]))[1:-1]] if step else text_pieces(value[start])
            )
        yield "]"


def _text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _value(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, str):
        return value
    array = np.asarray(value)
    return array.tolist() if array.dtype.kind != "f" or np.isfinite(array).all() else _spelled(array.tolist())


def _spelled(value: Any) -> Any:
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
