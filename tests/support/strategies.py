"""Hypothesis strategies for schemas and their rows."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

NUMBERS = ["int32", "int64", "float32", "float64"]
_EDGES = [sign * 2**bits + step for bits in (5, 7, 8, 15, 16, 31, 32) for sign in (1, -1) for step in (-1, 0)]


def integers(dtype):
    limits = np.iinfo(dtype)
    edges = [edge for edge in (*_EDGES, limits.min, limits.max) if limits.min <= edge <= limits.max]
    return st.integers(-3, 200) | st.sampled_from(edges) | st.integers(limits.min, limits.max)


def _numbers(dtype, finite):
    if dtype.startswith("int"):
        return integers(dtype)
    return st.floats(width=int(dtype[-2:]), allow_nan=not finite, allow_infinity=not finite)


@st.composite
def _shapes(draw):
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    if draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = -1
    return shape


_FIELDS = st.fixed_dictionaries(
    {"type": st.sampled_from([*NUMBERS, "string", "bytes"])}
) | st.fixed_dictionaries({"type": st.sampled_from(NUMBERS), "shape": _shapes()})
schemas = st.dictionaries(
    st.sampled_from(["a", "B", "_c", "d9", "Z64", "label"]), _FIELDS, min_size=1, max_size=5
)


@st.composite
def _values(draw, field, finite_scalars):
    kind = field["type"]
    if kind == "string":
        return draw(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=40))
    if kind == "bytes":
        return draw(st.binary(min_size=1, max_size=300))
    if "shape" not in field:
        return np.dtype(kind).type(draw(_numbers(kind, finite_scalars)))
    shape = [draw(st.integers(1, 9)) if size == -1 else size for size in field["shape"]]
    return draw(arrays(kind, shape, elements=_numbers(kind, False)))


@st.composite
def datasets(draw, finite_scalars=False):
    """A schema, and rows in the form that reading gives."""
    schema = draw(schemas)
    row = st.fixed_dictionaries({name: _values(field, finite_scalars) for name, field in schema.items()})
    return schema, draw(st.lists(row, min_size=1, max_size=8))
