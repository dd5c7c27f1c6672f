"""Sending a user's function and items to workers, which cannot import them from a script or a notebook."""

from __future__ import annotations

import inspect
import io
import linecache
import pickle
import random
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import IO, Any
from weakref import WeakSet

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from mrtool._util.display import MIB
from mrtool.errors import UsageError

# An item may take a microsecond or an hour, so there are enough tasks for many workers, and none is long.
_TASKS = 256
_MOST_ITEMS = 2048
_MOST_BYTES = 4 * MIB

_used_generators: WeakSet[Any] = WeakSet()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Beyond cloudpickle, it keeps the file names that tracebacks need, and copies a script's cached functions."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return _code_in_file, (value.co_filename, *self.dispatch_table[CodeType](value))
        if isinstance(value, type(_load)) and _is_local(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        # After `from random import randint`, a function holds the global generator. A copy would not be seeded.
        for generator in (_python_generator, _numpy_generator):
            if value is generator():
                return generator, ()
        return super().reducer_override(value)


def _is_local(function: Any) -> bool:
    return function.__module__ == "__main__" or "<" in getattr(function, "__qualname__", "<")


def _python_generator() -> object:
    return random.randint.__self__  # type: ignore[attr-defined]


def _numpy_generator() -> object:
    return np.random.rand.__self__  # type: ignore[attr-defined]


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Within the block, `random` and `numpy.random` follow from the key alone. Afterwards they are as before."""
    before = random.getstate(), np.random.get_state()
    random.seed(repr(key))
    np.random.seed(np.random.SeedSequence(key).generate_state(4))
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


class Shared:
    """A value that each worker loads once from a work file. The file is written when a worker first needs it."""

    def __init__(self, value: Any, name: str, path: Path) -> None:
        self.get: Callable[[], Any] = lambda: value
        self._name, self._path, self._key = name, path, ""

    def __getstate__(self) -> dict[str, Any]:
        if not self._key:
            # A notebook's cells are in no file, and tracebacks should show their lines.
            cells = {name: entry for name, entry in linecache.cache.copy().items() if entry[1:2] == (None,)}
            with self._path.open("wb") as file:
                _dump((self.get(), cells, sys.argv), self._name, file)
            self._key = uuid.uuid4().hex
        return {"get": partial(_load, self._name, self._path, self._key)}


@dataclass(frozen=True)
class Slice:
    """The items of one task."""

    numbers: range
    open: Callable[[], Callable[[int], Any]]
    """A call of this returns the function that gives the item of each number."""


def is_sequence(items: Any) -> bool:
    """Whether `items[n]` is the nth item. In a dict, and in what pandas makes, it is not."""
    return hasattr(items, "__len__") and hasattr(items, "__getitem__") and not hasattr(items, "keys")


def slice_length(items: Any) -> int:
    """How many items of a sequence make a task."""
    fitting = _MOST_BYTES // (items[:1].nbytes + 1) if isinstance(items, np.ndarray) else _MOST_ITEMS
    return min(len(items) // _TASKS, fitting, _MOST_ITEMS) + 1


def slices_of(items: Any, path: Path) -> Iterator[Slice]:
    """A list or an array is sent in pieces. Any other sequence goes whole, so that workers do its reading."""
    if not is_sequence(items):
        yield from _drawn(items)
        return
    whole, step = Shared(items, "The items", path), slice_length(items)
    for start in range(0, len(items), step):
        numbers = range(start, min(start + step, len(items)))
        if type(items) in (list, tuple, np.ndarray, np.memmap):
            yield Slice(
                numbers, partial(_from_piece, _dumps(items[start : start + step], "The items"), start)
            )
        else:
            yield Slice(numbers, partial(_from_whole, whole))


def _drawn(items: Iterable[Any]) -> Iterator[Slice]:
    """Each item is pickled at once, since the iterable may reuse it for the next."""
    if inspect.isgenerator(items):
        if items in _used_generators:
            raise UsageError("An earlier run has taken items from this generator. Make the generator anew.")
        _used_generators.add(items)
    held: list[bytes] = []
    start = size = 0
    for number, item in enumerate(items):
        held.append(_dumps(item, f"Item {number}"))
        size += len(held[-1])
        # The number of items is unknown, so tasks start small and grow.
        if size >= _MOST_BYTES or len(held) >= min(4 * start // _TASKS, _MOST_ITEMS):
            yield Slice(range(start, number + 1), partial(_from_pickles, held, start))
            held, start, size = [], number + 1, 0
    if held:
        yield Slice(range(start, start + len(held)), partial(_from_pickles, held, start))


def _from_piece(piece: bytes, start: int) -> Callable[[int], Any]:
    """These items are copies, so a function that changes them does no harm when its task is run again."""
    items = pickle.loads(piece)
    return lambda number: items[number - start]


def _from_pickles(pickles: list[bytes], start: int) -> Callable[[int], Any]:
    return lambda number: pickle.loads(pickles[number - start])


def _from_whole(whole: Shared) -> Any:
    return whole.get().__getitem__


def _dumps(value: Any, name: str) -> bytes:
    file = io.BytesIO()
    _dump(value, name, file)
    return file.getvalue()


def _dump(value: Any, name: str, file: IO[bytes]) -> None:
    try:
        _Pickler(file).dump(value)
    except OSError:
        raise
    except Exception as error:
        raise UsageError(
            f"{name} cannot be sent to a worker: {error}. Open files, connections and the like inside the "
            "function, and let the items be plain values, such as paths."
        ) from error


@lru_cache(maxsize=2)
def _load(name: str, path: Path, _key: str) -> Any:
    """The key tells runs apart, since a worker of Ray serves one after another."""
    try:
        with path.open("rb") as file:
            value, cells, sys.argv[:] = pickle.load(file)
    except Exception as error:
        raise UsageError(
            f"{name} cannot be loaded by a worker: {error!r}. Workers must be able to import every module in use."
        ) from error
    linecache.cache.update(cells)
    return value


def _code_in_file(name: str, make: Callable[..., CodeType], arguments: tuple[Any, ...]) -> CodeType:
    return make(*arguments).replace(co_filename=name)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
