"""Parquet or Arrow files that hold their images."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mrtool.errors import UsageError
from mrtool.inputs.reader import Reader
from mrtool.inputs.saved_schema import SavedSchema
from mrtool.inputs.trees import Tree, has_image_suffix, last_name
from mrtool.model.chunks import Chunk, Task
from mrtool.model.metadata import Metadata
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.images.list_columns import clean_path
from mrtool.sources.vision.images.lists import PartColumn
from mrtool.sources.vision.sample import HeldFile, ImageFile
from mrtool.sources.vision.tree_sample import starts_like_an_image

_USUAL_NAMES = ("image", "img", "data")
_SAMPLED_ROWS = 20


class EmbeddedRecords:
    """A table with images as bytes, or as Hugging Face's struct of `bytes` and `path`."""

    is_embedded = True

    def __init__(self, reader: Reader, tree: Tree, chosen: str | None, request: Request) -> None:
        """An image that has a path and no bytes is looked for in `tree`."""
        self._reader, self.path, self.tree, self.notes = reader, reader.paths[0], tree, list(reader.notes)
        first = reader.first_records()[:_SAMPLED_ROWS]
        found = [name for name in first.columns if _holds_images(first, name)]
        if chosen and found and chosen not in found:
            raise UsageError(f"Column {chosen} of {self.path} holds no images, but {found[0]} does.")
        self.images = sorted(found, key=lambda name: (name != chosen, name not in _USUAL_NAMES))
        self._others = [name for name in first.columns if name not in found]
        # A slice would keep the images of its whole batch in memory.
        self.first = Chunk({name: first.values(name) for name in self._others}, str, length=len(first))
        self.parts = PartColumn.of(reader, self.first, request, ()) if found else PartColumn()
        saved = SavedSchema.of(reader.first)
        exported = {
            name: Metadata.from_json(saved.metadata).class_names(name) for name in self._others if saved
        }
        self.class_names: Mapping[str, Sequence[str]] = reader.class_names() | {
            name: names for name, names in exported.items() if names
        }

    def tasks(self, *, with_images: bool) -> Iterator[Task]:
        return self._reader.tasks(None if with_images else self._others)

    def cells(self, records: Chunk, column: str) -> list[ImageFile | None]:
        return list(map(_cell, records.values(column)))

    def folders(self) -> set[str]:
        return set()

    def inputs(self) -> Sequence[Path]:
        return self._reader.paths


def _holds_images(first: Chunk, column: str) -> bool:
    cells = filter(None, map(_cell, first.values(column)))
    return any(starts_like_an_image(c.held.fetch()) if c.held else has_image_suffix(c.name) for c in cells)


def _cell(value: Any) -> ImageFile | None:
    is_struct = isinstance(value, dict) and "bytes" in value
    content, path = (value["bytes"], clean_path(value.get("path"))) if is_struct else (value, "")
    if isinstance(content, bytes):
        return ImageFile(path, path, HeldFile(partial(bytes, content), len(content)))
    return ImageFile(path, last_name(path)) if path else None
