"""The errors that mrtool raises on purpose. Each message says what is wrong and what to do."""

from __future__ import annotations

import importlib
from typing import Any

from mrtool.flags import for_caller


class MrtoolError(Exception):
    """The base of every error that mrtool raises on purpose."""

    def __str__(self) -> str:
        return for_caller(super().__str__())


class UsageError(MrtoolError, ValueError):
    """An argument or option is wrong."""


class SchemaError(UsageError):
    """A schema is not one that MindRecord can hold."""


class DataError(MrtoolError, ValueError):
    """An input cannot be read, or a value cannot be stored without loss."""


class AccessError(MrtoolError, PermissionError):
    """A folder may not be read, or another program holds a file open."""


class OutputError(MrtoolError):
    """The output cannot be written: it exists, is in use, or did not read back as it was given."""


class FormatError(MrtoolError):
    """A MindRecord file is damaged. `code` is the finding that `inspect` gives for it."""

    def __init__(self, message: str, code: str = "corrupt") -> None:
        super().__init__(message)
        self.code = code


class WorkerError(MrtoolError):
    """A process that did part of the work died."""


class MissingExtraError(MrtoolError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f'In mrtool\'s folder, run: pip install ".[{extra}]"'
        ) from error
