"""Records in which some columns are images, as lists and WebDataset tars give them, and tables that hold images."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from mrtool._util.files import PathLike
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

TEXT = "text"
"""The column of a caption that has no name of its own."""
_USUAL_NAMES = ("image", "img", "data")
_SAMPLED_ROWS = 20


class ImageRecords(Protocol):
    """The records of one file or folder."""

    path: Path
    tree: Tree
    notes: list[str]
    first: Chunk
    """The first records."""
    parts: PartColumn
    is_embedded: bool
    """Whether the images lie in the records themselves, so that reading them is slow."""

    @property
    def images(self) -> list[str]:
        """The columns of images. The first has the row's own image."""

    @property
    def class_names(self) -> Mapping[str, Sequence[str]]:
        """The name of each label, for the columns whose file records them."""

    def tasks(self, *, with_images: bool) -> Iterator[Task]:
        """The records in order. Embedded images are left out unless they are asked for."""

    def cells(self, records: Chunk, column: str) -> Sequence[ImageFile | None]:
        """The images in a column, with None for a record that has none."""

    def folders(self) -> set[str]:
        """The folders that the images lie in."""

    def inputs(self) -> Iterable[PathLike]:
        """The files that hold the records."""


def chunks_of(tasks: Iterable[Task]) -> Iterator[Chunk]:
    """The good records of some tasks."""
    return (item for task in tasks for item in task.read() if isinstance(item, Chunk))


def names_by_label(names: Sequence[str]) -> dict[str, str]:
    """The class of each label as text. Hugging Face gives -1 to the rows whose classes are not published."""
    return {"-1": "", **{str(label): name for label, name in enumerate(names)}} if names else {}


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
