"""Pickled arrays, read without running any code."""

from __future__ import annotations

import pickle
import re
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import brief
from mrtool.errors import DataError
from mrtool.model.ragged import Array

_NUMPY_NAMES = ("_reconstruct", "_frombuffer", "scalar", "ndarray", "dtype")


def unpickle(content: bytes, path: Path) -> Mapping[str, Any]:
    """Give the arrays among the values to `array_of`."""
    try:
        return {
            as_text(key): value
            for key, value in _ArrayUnpickler(BytesIO(content), encoding="bytes").load().items()
        }
    except DataError as error:
        raise DataError(f"{path} was not read: {error}. Get it from CIFAR's own site.") from None
    except Exception:  # A damaged pickle can raise nearly anything.
        raise DataError(f"{path} is cut short, or is not a pickled CIFAR batch. Get it again.") from None


def array_of(value: Any) -> Array:
    """A list or an array of numbers. For anything else, a `DataError` has a clause that says what it is."""
    try:
        return _rebuilt(value)
    except DataError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError):
        raise DataError("its array is damaged") from None


def _rebuilt(value: Any) -> Array:
    if isinstance(value, (list, tuple)):
        return _from_items(value)
    if not isinstance(value, _PickledArray):
        raise DataError(f"it is {brief(value)}, not an array")
    if value.state:
        _, shape, dtype, is_fortran, data = value.state
    elif len(value.arguments) == 2:
        (dtype, data), shape, is_fortran = value.arguments, (), False
    else:
        data, dtype, shape, order = value.arguments
        is_fortran = order == "F"
    code = as_text(dtype.state[1]) + as_text(dtype.arguments[0]) if isinstance(dtype, _PickledArray) else ""
    # An array of the dtype object is pickled as a list of its items, always in C order.
    if code.startswith("|O") and isinstance(data, list):
        return _from_items(data).reshape(shape)
    if not re.fullmatch(r"[<>|][iuf][1248]", code):
        raise DataError(f"it has the dtype {brief(code)}, which holds no numbers")
    return np.frombuffer(data, code).reshape(shape, order="F" if is_fortran else "C")


def _from_items(items: Sequence[Any]) -> Array:
    numbers = [_rebuilt(x).item() if isinstance(x, _PickledArray) and not x.state else x for x in items]
    if odd := [number for number in numbers if not isinstance(number, (int, float))]:
        what = "an array" if isinstance(odd[0], _PickledArray) else brief(odd[0])
        raise DataError(f"it holds {what} where a number should be")
    return np.array(numbers)


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _PickledArray:
    """This stands in for an array or a dtype, so that not even NumPy acts on what a file says."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES:
            return _PickledArray
        # Python 3 writes bytes this way in the oldest protocols.
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _encoding: str(text).encode("latin-1")
        raise DataError(f"it asks to run {brief(f'{module}.{name}')}, which no CIFAR batch does")
