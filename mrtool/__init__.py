"""Convert, inspect, repair and move MindRecord datasets. `__all__` is the public API."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mrtool.errors import (
    DataError,
    FormatError,
    MissingExtraError,
    MrtoolError,
    OutputError,
    SchemaError,
    UsageError,
    WorkerError,
)
from mrtool.version import __version__

if TYPE_CHECKING:
    from mrtool.conversion.api import convert
    from mrtool.conversion.result import ConvertResult, Preview
    from mrtool.dataset.reader import Dataset, open
    from mrtool.dataset.training import mindspore_dataset
    from mrtool.dataset.writer import Writer
    from mrtool.dataset.written import WrittenSet
    from mrtool.schema_files import schemas
    from mrtool.sources.mindrecord import MindRecord
    from mrtool.sources.mnist import Mnist

# Each is imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "conversion.api": ["convert"],
    "conversion.result": ["ConvertResult", "Preview"],
    "dataset.reader": ["Dataset", "open"],
    "dataset.training": ["mindspore_dataset"],
    "dataset.writer": ["Writer"],
    "dataset.written": ["WrittenSet"],
    "schema_files": ["schemas"],
    "sources.mindrecord": ["MindRecord"],
    "sources.mnist": ["Mnist"],
}

__all__ = [
    "ConvertResult", "DataError", "Dataset", "FormatError", "MindRecord", "MissingExtraError", "Mnist", "MrtoolError",
    "OutputError", "Preview", "SchemaError", "UsageError", "WorkerError", "Writer", "WrittenSet", "__version__",
    "convert", "mindspore_dataset", "open", "schemas",
]  # fmt: skip


def __dir__() -> list[str]:
    return list(__all__)


def _load(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"mrtool.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'mrtool' has no attribute {name!r}")


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _load
