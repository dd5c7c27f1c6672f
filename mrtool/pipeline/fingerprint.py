"""A digest of a user's function and items, which differs once they might give other rows.

It hashes a pickle in which the user's own functions, classes and modules are spelt out, and installed ones are
named. Equal values may pickle differently, which costs a fresh start and never a wrong row.
"""

from __future__ import annotations

import dis
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import xxhash

from mrtool._util.input_watch import status_of, version_of
from mrtool.dataset.reading.reader import Dataset
from mrtool.pipeline.shipping import UserPickler

# Two slashes at the start would have Windows call a host that some text happens to name.
_FILE_NAME = re.compile(r"(?![\\/]{2}).{1,1000}\.[A-Za-z]\w{0,9}")
# These say where a class or a module stands, or are filled in as the program runs.
_INCIDENTAL = {
    "__builtins__", "__cached__", "__dict__", "__file__", "__firstlineno__", "__loader__", "__slotnames__",
    "__spec__", "__warningregistry__", "__weakref__", "_abc_impl",
}  # fmt: skip
_STANDARD_LIBRARY = Path(os.__file__).parent


def fingerprint_of(value: object) -> str:
    """The digest of a value and of all that it refers to. It raises if some of that cannot be seen."""
    digest = xxhash.xxh3_128(sys.version.encode())
    _Hasher(digest).dump(value)
    return digest.hexdigest()


class _Hasher(UserPickler):
    def __init__(self, digest: xxhash.xxh3_128) -> None:
        super().__init__(SimpleNamespace(write=digest.update))
        self._digest, self._environment = digest, dict(os.environ)
        self._seen: dict[int, tuple[int, object]] = {}

    def copies(self, cached: Any) -> bool:
        return not _installed(cached.__module__)

    def persistent_id(self, value: Any) -> Any:
        """What is pickled in place of a value, or None for the value itself."""
        if isinstance(value, (str, PurePath)):
            self._add_what_is_named(value)
        elif type(value) in (set, frozenset):
            return type(value), sorted(value, key=repr)
        elif isinstance(value, Dataset):
            return value.paths
        elif isinstance(value, np.memmap):
            # A plain array is hashed where it lies, but this subclass would be copied into memory.
            return np.asarray(value)
        elif isinstance(value, CodeType):
            # File names and line numbers are left out, so that a new comment or cell changes nothing.
            names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount
            return value.co_code, value.co_consts, names, getattr(value, "co_exceptiontable", None)
        elif isinstance(value, (FunctionType, type, ModuleType)):
            if id(value) in self._seen:
                return self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value
            return _definition(value)
        return None

    def _add_what_is_named(self, name: str | PurePath) -> None:
        if name in self._environment:
            self._digest.update(ascii(self._environment[str(name)]).encode())
        if isinstance(name, PurePath) or _FILE_NAME.fullmatch(name):
            self._digest.update(version_of(status_of(str(name))).encode())


def _definition(value: Any) -> object:
    is_function = isinstance(value, FunctionType)
    # A function's own `__module__` may have been copied from one that it wraps.
    home = value.__globals__ if is_function else vars(value) if isinstance(value, ModuleType) else None
    module = value.__module__ if home is None else home.get("__name__")
    # A library's decorator makes functions that hold the user's own.
    is_made = is_function and value.__globals__.get(value.__name__) is not value
    if (mark := _installed(module)) and not (is_made and (value.__closure__ or vars(value))):
        return mark, module, getattr(value, "__qualname__", None)
    members = {name: member for name, member in vars(value).items() if name not in _INCIDENTAL}
    if not is_function:
        return value.__name__, getattr(value, "__bases__", ()), members
    captured = [cell.cell_contents for cell in value.__closure__ or ()]
    used = mark or list(_used_by(value.__code__, value.__globals__))
    return value.__code__, value.__defaults__, value.__kwdefaults__, members, captured, used


def _used_by(code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    """The globals and modules that some code uses, also in the functions within it."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in namespace:
            yield namespace[step.argval]
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in ("eval", "exec", "globals"):
            raise LookupError(f"{code.co_name} calls {step.argval}")
        elif step.opname == "IMPORT_NAME":
            if not (mark := _installed(step.argval)):
                raise LookupError(f"{code.co_name} imports {step.argval or 'a module'} as it runs")
            yield mark
        elif step.opname == "LOAD_ATTR" and step.argval == "argv":
            yield sys.argv[1:]
        elif isinstance(step.argval, CodeType):
            yield from _used_by(step.argval, namespace)


def _installed(module: str | None) -> str | None:
    """For a module of Python or of an installed package, words that change when it is installed again."""
    package = (module or "").partition(".")[0]
    if package in ("", "__main__"):
        return None
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    origin = (spec.origin or next(iter(spec.submodule_search_locations or ()), None)) if spec else None
    if not origin or origin in ("built-in", "frozen"):
        return origin
    path = Path(origin)
    is_installed = {"site-packages", "dist-packages"} & set(path.parts) or _STANDARD_LIBRARY in path.parents
    return version_of(status_of(origin)) if is_installed or package == "mrtool" else None
