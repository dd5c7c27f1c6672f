"""Handing a set to MindSpore."""

from __future__ import annotations

from typing import Any

from mrtool.dataset.discovery import find_set
from mrtool.errors import require
from mrtool.files import PathLike


def mindspore_dataset(path: PathLike, **options: Any) -> Any:
    """A `mindspore.dataset.MindDataset` over the whole set at `path`. The options go to it unchanged."""
    found = find_set(path)
    found.checked_headers()
    return require("mindspore.dataset", "mindspore").MindDataset(list(map(str, found.paths)), **options)
