"""Pickled arrays, read without running any code and without holding their bytes."""

from __future__ import annotations

import codecs
import os
import pickle
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from mrtool._util.display import KIB, MIB, brief
from mrtool.errors import DataError
from mrtool.model.ragged import Array

_LONGEST_STRING_HELD = 64 * KIB
_NUMPY_NAMES = ("_reconstruct", "_frombuffer", "scalar", "ndarray", "dtype")


def unpickle(file: IO[bytes], path: Path) -> Mapping[str, Any]:
    """`file` is a copy of `path`, and may be changed. Give the arrays among the values to `array_of`."""
    try:
        file.seek(0)
        return {text_of(key): value for key, value in _Unpickler(file).load().items()}
    except DataError as error:
        raise DataError(f"{path} was not read: {error}. Get it from CIFAR's own site.") from None
    except Exception:  # A damaged pickle can raise nearly anything.
        raise DataError(f"{path} is cut short, or is not a pickled CIFAR batch. Get it again.") from None


def array_of(value: Any, file: IO[bytes]) -> Array:
    """A large array is mapped from the file, so it takes memory only as it is read and while it is held."""
    if isinstance(value, list):
        return np.array([array_of(x, file).item() if isinstance(x, _PickledArray) else x for x in value])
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
    if isinstance(data, _LongString):
        data = np.memmap(file, np.uint8, "r", data.start, data.size)
    return np.frombuffer(data, code).reshape(shape, order="F" if is_fortran else "C")


def text_of(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class _LongString(NamedTuple):
    """Bytes that were left in the file."""

    start: int
    size: int


class _PickledArray:
    """Stands in for an array or a dtype, so that not even NumPy acts on what a file says."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle._Unpickler):
    """The unpickler that is written in Python, since the one in C cannot be told to pass over a string."""

    append: Callable[[object], None]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="bytes")
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES:
            return _PickledArray
        # Python 3 writes bytes this way in the oldest protocols.
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _encoding: (
                text if isinstance(text, _LongString) else str(text).encode("latin-1")
            )
        raise DataError(f"it asks to run {brief(f'{module}.{name}')}, which no CIFAR batch does")

    def _skip_frame_header(self) -> None:
        """A frame only asks to read ahead, after which the file's position would not be that of a string."""
        self._file.read(8)

    def _load_string(self, width: int, is_text: bool = False) -> None:
        size = int.from_bytes(self._file.read(width), "little")
        if size <= _LONGEST_STRING_HELD:
            data = self._file.read(size)
            self.append(data.decode("utf-8", "surrogatepass") if is_text else data)
        else:
            start = self._file.tell()
            if start + size > self._file.seek(0, os.SEEK_END):
                raise EOFError
            self.append(_LongString(start, _to_latin1(self._file, start, size) if is_text else size))
            self._file.seek(start + size)

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **pickle._Unpickler.dispatch,
        pickle.FRAME[0]: _skip_frame_header,
        pickle.BINSTRING[0]: partial(_load_string, width=4),
        pickle.BINBYTES[0]: partial(_load_string, width=4),
        pickle.BINBYTES8[0]: partial(_load_string, width=8),
        pickle.BYTEARRAY8[0]: partial(_load_string, width=8),
        pickle.BINUNICODE[0]: partial(_load_string, width=4, is_text=True),
    }


def _to_latin1(file: IO[bytes], start: int, size: int) -> int:
    """Turn text back into the bytes that it stands for, in place since they are fewer. Returns their number."""
    decoder, written = codecs.getincrementaldecoder("utf-8")(), 0
    for done in range(0, size, MIB):
        file.seek(start + done)
        text = decoder.decode(file.read(min(MIB, size - done)), done + MIB >= size)
        file.seek(start + written)
        written += file.write(text.encode("latin-1"))
    file.flush()
    return written
