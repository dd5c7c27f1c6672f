"""The errors that mrtool raises on purpose. Each message says what is wrong and what to do."""

from __future__ import annotations

import importlib
import json
from collections.abc import Sequence
from typing import Any

_LONGEST_LINE = 1500


def shortened(text: str, most: int) -> str:
    """Text without its middle, if it is longer than `most`. The end stays, since that says what to do."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-(most // 2) :]}"


class Advice:
    """One way to take an input, and what the user changes in the conversion to get it."""

    def __init__(
        self, meaning: str, source: str | None = None, inputs: Sequence[object] = (), /, **options: Any
    ) -> None:
        self.meaning = meaning
        """The start of a sentence, such as "If they are the classes"."""
        self.source = source
        """The name of another source class, such as `Coco`, if that is the one to use."""
        self.inputs = list(map(str, inputs))
        """The paths to give instead, if any."""
        self.options = options
        """The arguments to add, by their names in Python. None takes one away."""
        self.command: str | None = None
        """The command line fills this in with the user's whole command."""

    def __str__(self) -> str:
        """The whole command, or what a caller in Python changes: `layout="flat"`, or `mrtool.Coco("a.json")`."""
        if self.command:
            return self.command
        arguments = [f"{name}={_as_python(value)}" for name, value in self.options.items()]
        if self.inputs:
            arguments.insert(0, _as_python(self.inputs[0] if len(self.inputs) == 1 else self.inputs))
        elif self.source:
            arguments.insert(0, "...")
        spelled = ", ".join(arguments)
        return f"mrtool.{self.source}({spelled})" if self.source else spelled


def _as_python(value: object) -> str:
    if value is None or isinstance(value, bool):
        return repr(value)
    return json.dumps(value, ensure_ascii=False)


class MrtoolError(Exception):
    """The base of every error that mrtool raises on purpose. Its message may be followed by pieces of `Advice`."""

    @property
    def advice(self) -> list[Advice]:
        """The ways to go on, where the input leaves doubt or needs another option."""
        return [item for item in self.args if isinstance(item, Advice)]

    def lines(self) -> list[str]:
        whole = self.args[0] if self.advice else super().__str__()
        message = "\n".join(shortened(line, _LONGEST_LINE) for line in whole.split("\n"))
        return [message, *(line for way in self.advice for line in (f"{way.meaning}:", f"  {way}"))]

    def __str__(self) -> str:
        return "\n".join(self.lines())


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
