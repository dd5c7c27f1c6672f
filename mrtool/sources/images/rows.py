"""From a list of image files to tasks, and from a task to rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Optional, Protocol, Union

import numpy as np

from mrtool._util.display import KIB, MIB
from mrtool._util.files import PathLike
from mrtool.inputs.trees import Fetch, Folder, Tree, UnreadableError, has_image_suffix
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError, NotAnImageError
from mrtool.media.recipe import Prepared, Recipe, Size
from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, gathered
from mrtool.model.ragged import Array
from mrtool.model.schema import Field

IMAGE_COLUMNS = ("image", "file_name", "width", "height")
LABEL_COLUMNS = ("label", "class_name")
OTHER_FILES = "files left out that are not images"

_TASK_BYTES = 16 * MIB
# Tasks from an archive may carry their images, and several wait at a time.
_ARCHIVE_TASK_BYTES = 4 * MIB
_CHUNK_BYTES = 4 * MIB
_COST_OF_A_FILE = 4 * KIB
_FILES_TO_A_SAMPLE = 16


class Columns(NamedTuple):
    """Some values of one row, and what they add to the summary."""

    values: Mapping[str, Any]
    counts: Mapping[str, int]


class HeldFile(NamedTuple):
    """A file that is not looked up by its name, such as an image inside a table."""

    fetch: Fetch
    size: int


class Picture(NamedTuple):
    """An image file that is to become a row."""

    name: str
    """The name of the file in its tree."""
    file_name: str
    """The name that the row stores."""
    values: Mapping[str, Any]
    """The values of its other columns."""
    origin: str | None = None
    """The list or annotation that names it. A file that was merely found may turn out to be no image."""
    stated_size: Size | None = None
    later: Callable[[Size], Columns] | None = None
    """This gives the columns that depend on the image's size, in any process, and may raise `BadImageError`."""
    counts: Mapping[str, int] | None = None
    held: HeldFile | None = None

    def fetch_from(self, tree: Tree) -> Fetch:
        return self.held.fetch if self.held else tree.fetch(self.name)


class _Fetchable(NamedTuple):
    picture: Picture
    fetch: Fetch


SizedRow = tuple[tuple[Picture, Prepared], int]
Entry = Union[Picture, Reject, Count]
Labeller = Callable[[Optional[str]], Optional[Mapping[str, Any]]]
"""The columns for a class or for no class. None if the user's classes lack it."""


class ImageGroup(Protocol):
    """Images of one tree, with their classes."""

    tree: Tree
    notes: list[str]

    @property
    def count(self) -> int: ...

    @property
    def labels_are_numbers(self) -> bool: ...

    @property
    def classes(self) -> list[str]: ...

    @property
    def rows(self) -> Mapping[str, int]:
        """The number of images in each class."""

    def forget(self, labels: Collection[str]) -> None:
        """Make bad records of the rows that have one of these labels, which mean none."""

    def inputs(self) -> Iterable[PathLike]: ...

    def entries(self, values_of: Labeller) -> Iterator[Entry]: ...


@dataclass(frozen=True)
class RowMaker:
    """A row maker turns pictures into the columns of one schema."""

    recipe: Recipe
    fields: Mapping[str, Field]
    """Each field stands under the column that fills it."""

    def tasks(self, tree: Tree, entries: Iterable[Entry]) -> Iterator[Task]:
        """The size of each task is the number of its pictures and rejects."""
        is_folder = isinstance(tree, Folder)
        most = _TASK_BYTES if is_folder else _ARCHIVE_TASK_BYTES
        held: list[_Fetchable | Reject | Count] = []
        pictures = records = cost = size = 0
        for entry in entries:
            if isinstance(entry, Picture) and tree.exclusion.covers(tree.path, entry.name):
                entry = Count("images that --exclude sets aside")
            records += not isinstance(entry, Count)
            if isinstance(entry, Picture):
                # Neighbours are much alike in size, and asking the disk for each takes time.
                if entry.held:
                    size, most = entry.held.size, _ARCHIVE_TASK_BYTES
                elif not is_folder or pictures % _FILES_TO_A_SAMPLE == 0:
                    size = tree.size_of(entry.name) or 0
                pictures += 1
                cost += size
            held.append(_Fetchable(entry, entry.fetch_from(tree)) if isinstance(entry, Picture) else entry)
            if cost + len(held) * _COST_OF_A_FILE >= most:
                yield Task(partial(self._items, tree.path.as_posix(), held), records)
                held, pictures, records, cost = [], 0, 0, 0
        if held:
            yield Task(partial(self._items, tree.path.as_posix(), held), records)

    def _items(self, top: str, entries: Iterable[_Fetchable | Reject | Count]) -> Iterator[Item]:
        rows = (self._row(top, *entry) if isinstance(entry, _Fetchable) else entry for entry in entries)
        return gathered(rows, partial(self._chunk, top), _CHUNK_BYTES)

    def _row(self, top: str, entry: Picture, fetch: Fetch) -> SizedRow | Reject | Count:
        done = self._prepare(top, entry, fetch)
        if not isinstance(done, Prepared):
            return done
        size = len(done.image) if isinstance(done.image, bytes) else 4 * done.image.size
        if entry.later:
            try:
                values, counts = entry.later(done.size if all(done.size) else entry.stated_size or done.size)
            except BadImageError as error:
                return Reject(_where(top, entry), str(error))
            counts = {name: amount for name, amount in counts.items() if amount}
            entry = entry._replace(values={**entry.values, **values}, counts=counts)
            size += sum(len(value) for value in values.values() if isinstance(value, bytes))
        return (entry, done), size

    def _prepare(self, top: str, picture: Picture, fetch: Fetch) -> Prepared | Reject | Count:
        is_meant = picture.origin is not None or has_image_suffix(picture.name)
        try:
            return self._from_content(fetch(), picture, is_meant)
        except (BadImageError, UnreadableError) as error:
            if is_meant or not isinstance(error, (NotAnImageError, UnreadableError)):
                return Reject(_where(top, picture), str(error))
            return Count(OTHER_FILES)

    def _from_content(self, data: bytes, picture: Picture, is_meant: bool) -> Prepared:
        if not self.recipe.only_copies:
            return self._fitting(self.recipe.prepare(data, picture.stated_size))
        if is_meant and data and not ("width" in self.fields or "height" in self.fields):
            return Prepared(data, (0, 0))
        header = read_header(data)
        return Prepared(data, (header.width, header.height))

    def _fitting(self, prepared: Prepared) -> Prepared:
        if self.recipe.channels:
            (height, width, *_), size = self.fields["image"].shape or (), prepared.size
            if width not in (-1, size[0]) or height not in (-1, size[1]):
                raise BadImageError(
                    f"it is {size[0]} x {size[1]}, but the schema holds {width} x {height} pixels; "
                    "give all one size with --resize WIDTHxHEIGHT or --crop"
                )
        return prepared

    def _chunk(self, top: str, rows: Sequence[tuple[Picture, Prepared]]) -> Chunk:
        counts: defaultdict[str, Array] = defaultdict(partial(np.zeros, len(rows), np.int64))
        for row, (picture, prepared) in enumerate(rows):
            for name in prepared.changes:
                counts[name][row] = 1
            for name, amount in picture.counts.items() if picture.counts else ():
                counts[name][row] = amount
        columns = {column: self._column(column, rows) for column in self.fields}
        return Chunk(columns, lambda row: _where(top, rows[row][0]), counts)

    def _column(self, column: str, rows: Sequence[tuple[Picture, Prepared]]) -> list[Any]:
        shape = self.fields[column].shape
        if column == "image":
            images = [prepared.image for _, prepared in rows]
            return [_shaped(image, shape) for image in images] if shape else images
        if column == "file_name":
            return [picture.values.get(column, picture.file_name) for picture, _ in rows]
        if column in ("width", "height") and column not in rows[0][0].values:
            values = [prepared.size[column == "height"] for _, prepared in rows]
        else:
            values = [picture.values[column] for picture, _ in rows]
        return [value if np.ndim(value) else [value] for value in values] if shape == (1,) else values


def _shaped(pixels: Any, shape: tuple[int, ...]) -> Any:
    return pixels[..., 0] if len(shape) == 2 else pixels


def _where(top: str, picture: Picture) -> str:
    if picture.held and picture.origin:
        return picture.origin
    path = picture.name if top == "." or picture.name.startswith("/") else f"{top}/{picture.name}"
    return f"{path} (from {picture.origin})" if picture.origin else path
