"""Lists that name their images, and Parquet or Arrow files that hold them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mrtool._util.files import PathLike
from mrtool.errors import UsageError
from mrtool.inputs.reader import Reader
from mrtool.inputs.saved_schema import SavedSchema
from mrtool.inputs.trees import Tree, has_image_suffix, last_name
from mrtool.model.chunks import Chunk, Task
from mrtool.model.metadata import Metadata
from mrtool.pipeline.contract import Request
from mrtool.sources.vision.images.list_columns import LINE, PATH_THEN_QUOTE, SUFFIX_PATTERN, clean_path
from mrtool.sources.vision.images.lists import ImageList, PartColumn
from mrtool.sources.vision.sample import HeldFile, ImageFile
from mrtool.sources.vision.tree_sample import starts_like_an_image

_PATH_AND_TEXT = re.compile(rf"\s*([^\t]*?(?:{SUFFIX_PATTERN})|\S+)(?:\s(.*))?", re.IGNORECASE | re.DOTALL)
_USUAL_NAMES = ("image", "img", "data")
_SAMPLED_ROWS = 20


class ListRecords:
    """A list of paths. Another column is one of images too if its first values name image files."""

    is_embedded = False

    def __init__(self, source: ImageList) -> None:
        self.parts = source.parts
        self._source, self._place = source, source.require_place()
        self.path, self.tree, self.notes = source.shown, source.tree, list(source.notes)
        self.class_names: Mapping[str, Sequence[str]] = source.reader.class_names()
        self._is_text = source.reader.format == "text"
        (self.first,) = self._shaped()(source.first)
        self._paths = "column_1" if self._is_text else source.columns.paths
        others = (
            name
            for name in self.first.columns
            if name not in (self._paths, "file_name") and self._names_images(name)
        )
        self.images = [self._paths, *others]

    def tasks(self, *, with_images: bool) -> Iterator[Task]:
        return (task.then(self._shaped()) for task in self._source.reader.tasks())

    def cells(self, records: Chunk, column: str) -> list[ImageFile | None]:
        place = self._place if column == self._paths else replace(self._place, suffix="")
        return [
            ImageFile(place.name_in(self.tree, path), place.file_name(path)) if path else None
            for path in map(clean_path, records.values(column))
        ]

    def inputs(self) -> Iterable[PathLike]:
        return self._source.files

    def _shaped(self) -> partial[list[Chunk]]:
        return partial(_shaped, self._is_text, str(self._source.path), str(self.path))

    def _names_images(self, column: str) -> bool:
        cells = self.cells(self.first[:_SAMPLED_ROWS], column)
        names = [cell.name for cell in cells if cell]
        return all(map(has_image_suffix, names)) and any(
            self.tree.size_of(name) is not None for name in names
        )


def _shaped(is_text: bool, copy: str, shown: str, records: Chunk) -> list[Chunk]:
    """A line of plain text is cut at the first space after its path, and all the rest is its text."""
    if is_text:
        pairs = list(map(_path_and_text, records.values(LINE)))
        records = replace(records, columns={f"column_{n + 1}": [pair[n] for pair in pairs] for n in (0, 1)})
    where = records.where
    return [replace(records, where=lambda row: where(row).replace(copy, shown))]


def _path_and_text(line: str) -> tuple[str | None, str | None]:
    if quoted := PATH_THEN_QUOTE.fullmatch(line):
        return quoted[1], re.sub(r'\\(["\\])', r"\1", quoted[2])
    match = _PATH_AND_TEXT.fullmatch(line)
    return (match[1], match[2]) if match else (None, None)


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
