"""What lists, Parquet files and WebDataset tars have in common: records in which some columns are images."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from mrtool._util.files import PathLike
from mrtool.inputs.trees import Tree
from mrtool.model.chunks import Chunk, Task
from mrtool.sources.vision.images.lists import PartColumn
from mrtool.sources.vision.sample import ImageFile

TEXT = "text"
"""The column of a caption that has no name of its own."""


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
