"""The errors that scripts expect of MindSpore, with mrtool's messages."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache
from typing import Any

from mrtool.errors import DataError, MrtoolError


class MSRStatus(Enum):
    """What the calls of older MindSpore releases returned. Scripts still import the two names."""

    SUCCESS = 0
    FAILED = 1


SUCCESS, FAILED = MSRStatus.SUCCESS, MSRStatus.FAILED


class RefusalError(MrtoolError, RuntimeError):
    """A call failed where MindSpore raises a plain `RuntimeError`."""


class RowError(RefusalError, DataError):
    """A row cannot be stored as it was given."""


class MindRecordException(MrtoolError):
    """Once MindSpore is imported, its class of the same name catches each of these errors too."""

    def __new__(cls, *args: object) -> Any:
        theirs: Any = getattr(sys.modules.get("mindspore.mindrecord.common.exceptions"), cls.__name__, cls)
        return super().__new__(cls if issubclass(cls, theirs) else _joined(cls.__name__, theirs), *args)

    def __init__(self, *args: object) -> None:
        # MindSpore's constructors, which `super` may lead to, take other arguments.
        Exception.__init__(self, *args)

    def lines(self) -> list[str]:
        return list(map(str, self.args))

    def __reduce__(self) -> tuple[Any, ...]:
        return globals()[type(self).__name__], self.args

    @property
    def error_msg(self) -> str:
        return str(self)


class ParamValueError(MindRecordException):
    """An argument has a wrong value."""


class ParamTypeError(MindRecordException):
    """An argument has a wrong type."""


class MRMInvalidSchemaError(MindRecordException):
    """A schema has a wrong form, name or type."""


class MRMBuildSchemaError(MindRecordException):
    """A shape has wrong sizes."""


class MRMAddSchemaError(MindRecordException):
    """The writer has a schema already."""


class MRMGetMetaError(MindRecordException):
    """The writer has no schema yet."""


class MRMDefineIndexError(MindRecordException):
    """An array or bytes field was chosen for the index."""


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    """Turn the errors of mrtool's own writer and reader, and of the disk, into those that scripts expect."""
    try:
        yield
    except (RefusalError, MindRecordException):
        raise
    except (MrtoolError, OSError) as error:
        raise RefusalError(str(error)) from None


@cache
def _joined(name: str, theirs: type) -> Any:
    return type(name, (globals()[name], theirs), {"__module__": __name__})
