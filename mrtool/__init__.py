"""Convert, inspect, repair and move MindRecord datasets. `__all__` is the public API."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from mrtool.errors import (
    AccessError,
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
    from mrtool.checks.findings import Finding
    from mrtool.comparison.api import diff
    from mrtool.comparison.result import DiffResult
    from mrtool.dataset.reading.batches import Batches
    from mrtool.dataset.reading.mindspore_loader import mindspore_dataset
    from mrtool.dataset.reading.reader import Dataset, open
    from mrtool.dataset.writing.writer import Writer
    from mrtool.dataset.writing.written_set import WrittenSet
    from mrtool.exporting.api import ExportResult, export
    from mrtool.inspection.api import inspect, inspect_all
    from mrtool.inspection.head import Head, head
    from mrtool.inspection.report import Report
    from mrtool.inspection.survey import Survey
    from mrtool.model.schema_files import schemas
    from mrtool.pipeline.api import convert
    from mrtool.pipeline.result import ConvertResult, Preview
    from mrtool.relocation.api import fetch, relocate
    from mrtool.relocation.job import RelocatedSet, RelocateResult
    from mrtool.repairing.api import repair
    from mrtool.repairing.result import RepairResult
    from mrtool.running.api import RunResult, run
    from mrtool.sources.cifar.source import Cifar
    from mrtool.sources.mindrecord import MindRecord
    from mrtool.sources.mnist import Mnist
    from mrtool.sources.rows import Rows
    from mrtool.sources.table.source import Table
    from mrtool.sources.text.source import Text
    from mrtool.sources.text.tokenizing import TokenizedRecord, tokenize
    from mrtool.sources.tfrecord import TFRecord
    from mrtool.sources.vision.boxes.box_lists import Boxes
    from mrtool.sources.vision.boxes.coco import Coco
    from mrtool.sources.vision.boxes.labelme import Labelme
    from mrtool.sources.vision.boxes.manifest import Manifest
    from mrtool.sources.vision.boxes.voc import Voc
    from mrtool.sources.vision.boxes.yolo import Yolo
    from mrtool.sources.vision.images.source import Images
    from mrtool.sources.vision.masks.source import Masks
    from mrtool.storage.base import StorageError
    from mrtool.viewer.api import Viewer, view

# Each is imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "pipeline.api": ["convert"],
    "pipeline.result": ["ConvertResult", "Preview"],
    "comparison.api": ["diff"],
    "comparison.result": ["DiffResult"],
    "dataset.reading.batches": ["Batches"],
    "dataset.reading.reader": ["Dataset", "open"],
    "dataset.reading.mindspore_loader": ["mindspore_dataset"],
    "dataset.writing.writer": ["Writer"],
    "dataset.writing.written_set": ["WrittenSet"],
    "exporting.api": ["ExportResult", "export"],
    "inspection.api": ["inspect", "inspect_all"],
    "checks.findings": ["Finding"],
    "inspection.head": ["Head", "head"],
    "inspection.report": ["Report"],
    "inspection.survey": ["Survey"],
    "relocation.api": ["fetch", "relocate"],
    "relocation.job": ["RelocatedSet", "RelocateResult"],
    "repairing.api": ["repair"],
    "repairing.result": ["RepairResult"],
    "running.api": ["RunResult", "run"],
    "model.schema_files": ["schemas"],
    "sources.vision.boxes.box_lists": ["Boxes"],
    "sources.vision.boxes.coco": ["Coco"],
    "sources.vision.boxes.labelme": ["Labelme"],
    "sources.vision.boxes.manifest": ["Manifest"],
    "sources.vision.boxes.voc": ["Voc"],
    "sources.vision.boxes.yolo": ["Yolo"],
    "sources.cifar.source": ["Cifar"],
    "sources.vision.images.source": ["Images"],
    "sources.vision.masks.source": ["Masks"],
    "sources.mindrecord": ["MindRecord"],
    "sources.mnist": ["Mnist"],
    "sources.rows": ["Rows"],
    "sources.table.source": ["Table"],
    "sources.text.source": ["Text"],
    "sources.text.tokenizing": ["TokenizedRecord", "tokenize"],
    "sources.tfrecord": ["TFRecord"],
    "storage.base": ["StorageError"],
    "viewer.api": ["Viewer", "view"],
}

__all__ = [
    "AccessError", "Batches", "Boxes", "Cifar", "Coco", "ConvertResult", "DataError", "Dataset", "DiffResult",
    "ExportResult", "Finding", "FormatError", "Head", "Images", "Labelme", "Manifest", "Masks", "MindRecord",
    "MissingExtraError", "Mnist", "MrtoolError", "OutputError", "Preview", "RelocateResult", "RelocatedSet",
    "RepairResult", "Report", "Rows", "RunResult", "SchemaError", "StorageError", "Survey", "TFRecord", "Table",
    "Text", "TokenizedRecord", "UsageError", "Viewer", "Voc", "WorkerError", "Writer", "WrittenSet", "Yolo",
    "__version__", "convert", "diff", "export", "fetch", "head", "inspect", "inspect_all", "mindspore_dataset",
    "open", "relocate", "repair", "run", "schemas", "tokenize", "view",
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
