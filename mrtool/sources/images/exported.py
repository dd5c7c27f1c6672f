"""What `mrtool export` leaves beside its class folders, so that converting them gives the same rows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mrtool.sources.base import Reject
from mrtool.sources.images.folders import FolderImages
from mrtool.sources.images.rows import Entry, Labeller, Picture
from mrtool.sources.images.trees import Folder, UnreadableError

CLASSES_FILE = "classes.json"
_ROWS_FILE = "metadata.jsonl"
_EXPORTED_NAME = re.compile(r"([^/.][^/]*/)?row-\d+\.[a-z]+")


def exported_labels(images: FolderImages) -> dict[str, int] | None:
    """The label of each class, if the folder has them for exactly its classes."""
    with suppress(UnreadableError, ValueError, RecursionError):
        labels = json.loads(images.tree.fetch(images.top + CLASSES_FILE)())
        if isinstance(labels, dict) and sorted(labels) == images.classes:
            return labels if set(map(type, labels.values())) == {int} else None
    return None


class ExportedImages:
    """Class folders in the order of the set that they came from, and with its file names."""

    labels_are_numbers = False

    def __init__(self, images: FolderImages) -> None:
        self.folders = images
        self.tree, self.count, self.classes = images.tree, images.count, images.classes
        self._path = images.tree.path / images.top / _ROWS_FILE
        self.notes = [*images.notes, f"The order and names of the rows are those in {self._path}."]

    @classmethod
    def if_unchanged(cls, images: FolderImages) -> ExportedImages | FolderImages:
        """Once an image has been added, moved or removed, only the folders tell the truth."""
        exported = cls(images)
        if isinstance(images.tree, Folder) and exported._path.is_file():
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                sizes = (images.tree.size_of(images.top + name) for name, _ in exported._rows())
                is_there = [size is not None for size in sizes]
                sides = len({_ROWS_FILE, CLASSES_FILE} & set(images.tree.listing(images.top).files))
                if all(is_there) and len(is_there) == images.count - sides * images.is_flat:
                    return exported
        return images

    def inputs(self) -> Iterator[Path]:
        yield self._path
        yield from self.folders.inputs()

    def entries(self, values_of: Labeller) -> Iterator[Entry]:
        for name, file_name in self._rows():
            class_name = name.partition("/")[0] if self.classes else None
            if (values := values_of(class_name)) is None:
                yield Reject(str(self._path.parent / name), f"--classes lacks {class_name!r}")
            else:
                yield Picture(self.folders.top + name, file_name, values)

    def _rows(self) -> Iterator[tuple[str, str]]:
        with self._path.open("rb") as file:
            for row in map(json.loads, file):
                if not _EXPORTED_NAME.fullmatch(row["image"]):
                    raise ValueError("This is another program's file of that name.")
                yield row["image"], row["file_name"]
