"""Making a script's imports of `mindspore.mindrecord` give our classes, with or without MindSpore."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "mindspore.mindrecord"
_CLASS_MODULES = {f"{_PACKAGE}.filewriter", f"{_PACKAGE}.filereader"}
_OTHER_MODULES = {
    "mindspore",
    _PACKAGE,
    f"{_PACKAGE}.config",
    f"{_PACKAGE}.common",
    f"{_PACKAGE}.common.exceptions",
}


def install() -> None:
    """Call this before anything imports MindSpore."""
    sys.meta_path.insert(0, _Overlay() if importlib.util.find_spec("mindspore") else _Substitute())


def _ours() -> ModuleType:
    import mrtool.mindrecord

    return mrtool.mindrecord


def _writer_for_release() -> Any:
    """The converters of older releases stop halfway, and silently, unless `commit` returns their SUCCESS."""
    release = importlib.import_module("mindspore.version").__version__
    if tuple(map(int, release.split(".")[:2])) >= (2, 10):
        return _ours().FileWriter

    class StatusFileWriter(_ours().FileWriter):  # type: ignore[misc]
        def commit(self) -> Any:
            super().commit()
            return importlib.import_module(_PACKAGE).SUCCESS

    return StatusFileWriter


def _is_wanted(name: str) -> bool:
    """Tools that look through all modules ask each for names like `__file__`, which must not import anything."""
    return name == "__all__" or not name.startswith("_")


class _Importer:
    """A finder that is its own loader. The base classes of `importlib.abc` would slow the start of every process."""

    def spec(self, name: str, *, is_package: bool = False) -> ModuleSpec:
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the module."""


class _Substitute(_Importer):
    """Where MindSpore is not installed, this supplies those of its modules that hold what we have too."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in _CLASS_MODULES | _OTHER_MODULES:
            return self.spec(name, is_package=True)
        if name.startswith("mindspore."):
            raise ModuleNotFoundError(
                f"The script needs {name}, but MindSpore is not installed. "
                "mrtool run supplies only its FileWriter and FileReader.",
                name="mindspore",
            )
        return None

    def exec_module(self, module: ModuleType) -> None:
        def look_up(name: str) -> Any:
            if (module.__name__, name) == ("mindspore", "mindrecord"):
                return importlib.import_module(_PACKAGE)
            if _is_wanted(name) and name in ("__all__", *_ours().__all__):
                return getattr(_ours(), name)
            raise AttributeError(
                f"mrtool run does not supply {module.__name__}.{name}. It needs MindSpore itself."
            )

        vars(module)["__getattr__"] = look_up


class _Overlay(_Importer):
    """This replaces two modules of an installed MindSpore, and puts off its import, which takes seconds.

    For `from mindspore.mindrecord import FileWriter`, Python looks no further than that entry of `sys.modules`.
    A stand-in waits there until the script asks for anything else of MindSpore.
    """

    def __init__(self) -> None:
        self._stand_in = importlib.util.module_from_spec(self.spec(_PACKAGE, is_package=True))
        vars(self._stand_in)["__getattr__"] = self._look_up
        sys.modules[_PACKAGE] = self._stand_in

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name == "mindspore" and self._is_waiting():
            del sys.modules[_PACKAGE]
        is_below_stand_in = name.startswith(f"{_PACKAGE}.") and self._is_waiting()
        return self.spec(name) if is_below_stand_in or name in _CLASS_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        if self._is_waiting():
            # A module below the stand-in makes way for the one that comes with the real package.
            del sys.modules[module.__name__]
            importlib.import_module("mindspore")
            importlib.import_module(module.__name__)
        else:
            vars(module).update(FileWriter=_writer_for_release(), FileReader=_ours().FileReader)

    def _is_waiting(self) -> bool:
        return sys.modules.get(_PACKAGE) is self._stand_in

    def _look_up(self, name: str) -> Any:
        if name in ("FileWriter", "FileReader"):
            return getattr(_ours(), name)
        if not _is_wanted(name):
            raise AttributeError(name)
        return getattr(importlib.import_module("mindspore").mindrecord, name)
