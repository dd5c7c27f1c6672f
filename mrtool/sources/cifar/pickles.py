"""Pickled arrays, read without running any code."""

from __future__ import annotations

import pickle
import re
from collections.abc import Mapping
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
            text_of(key): value
            for key, value in _ArrayUnpickler(BytesIO(content), encoding="bytes").load().items()
        }
    except DataError as error:
        raise DataError(f"{path} was not read: {error}. Get it from CIFAR's own site.") from None
    except Exception:  # A damaged pickle can raise nearly anything.
        raise DataError(f"{path} is cut short, or is not a pickled CIFAR batch. Get it again.") from None


def array_of(value: Any) -> Array:
    if isinstance(value, list):
        return np.array([array_of(x).item() if isinstance(x, _PickledArray) else x for x in value])
    if not isinstance(value, _PickledArray):
        raise TypeError
    if value.state:
        _, shape, dtype, is_fortran, data = value.state
    elif len(value.arguments) == 2:
        (dtype, data), shape, is_fortran = value.arguments, (), False
    else:
        data, dtype, shape, order = value.arguments
        is_fortran = order == "F"
    code = text_of(dtype.state[1]) + text_of(dtype.arguments[0]) if isinstance(dtype, _PickledArray) else ""
    if not re.fullmatch(r"[<>|][iuf][1248]", code):
        raise TypeError
    return np.frombuffer(data, code).reshape(shape, order="F" if is_fortran else "C")


def text_of(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _PickledArray:
    """Stands in for an array or a dtype, so that not even NumPy acts on what a file says."""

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
