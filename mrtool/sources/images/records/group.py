"""The records of one file as pictures, each with its class and its other values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from mrtool._util.display import brief
from mrtool._util.files import PathLike
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.inputs.trees import Fetch, UnreadableError, folder_of
from mrtool.media.image_headers import BadImageError
from mrtool.media.masks import PALETTE_FILES, is_palette_png
from mrtool.media.recipe import Recipe, Size
from mrtool.model.chunks import Chunk, Reject
from mrtool.model.roles import CLASS
from mrtool.sources.images.list_columns import clean_label
from mrtool.sources.images.records.base import ImageCell, ImageRecords, names_by_label
from mrtool.sources.images.records.multi_labels import MultiLabels
from mrtool.sources.images.rows import Columns, Entry, Labeller, Picture
from mrtool.sources.table.converter import Converter


@dataclass(frozen=True)
class KeptValues:
    """How the columns that are kept become values. The keys are those under which a field looks for them."""

    converter: Converter
    images: Mapping[str, str]
    """The column of each second image."""
    recipe: Recipe
    multi_labels: MultiLabels | None

    def of_each_row(self, records: Chunk) -> Iterator[Columns | Reject]:
        for item in self.multi_labels.marked(records) if self.multi_labels else [records]:
            yield from _each_row(self.converter.convert(item) if isinstance(item, Chunk) else [item])


@dataclass(frozen=True)
class Renaming:
    """A renaming gives the columns of one file the names that they have for the user, and drops those of images."""

    names: Mapping[str, str]
    hidden: Sequence[str]
    marks: Sequence[str] = ()
    """Columns that each stand for a class, with a 1 in its rows. They become one column of lists."""

    def __call__(self, records: Chunk) -> list[Chunk]:
        columns = {self.names.get(n, n): v for n, v in records.columns.items() if n not in self.hidden}
        if self.marks:
            rows = (map(clean_label, row) for row in zip(*map(records.values, self.marks)))
            # Another mark than 0 or 1 makes the name of no class, and so a bad record.
            columns[CLASS] = [
                [
                    name if mark == "1" else f"{name}={mark}"
                    for name, mark in zip(self.marks, row)
                    if mark != "0"
                ]
                for row in rows
            ]
        return [replace(records, columns=columns, length=len(records))]


class RecordImages:
    """The images of some records. The constructor counts the labels, and the images in each folder."""

    def __init__(self, records: ImageRecords, label: str | None, renaming: Renaming) -> None:
        self.records, self.tree, self.notes = records, records.tree, records.notes
        self.label, self.renaming = label, renaming
        self.kept: KeptValues | None = None
        """The planner sets this once the columns of all files have their types."""
        self._names = names_by_label(records.class_names.get(label or "", ()))
        self._marks: set[str] = set()
        self.top = ""
        """Only the images below this folder are taken."""
        self.is_labelled_by_folders = False
        self._tally: Counter[tuple[str, str | None]] = Counter()
        self.twice: str | None = None
        """A clause on the first image to which two neighbouring rows give two labels."""
        last: tuple[str | None, str] = None, ""
        for item in (item for task in records.tasks(with_images=False) for item in task.read()):
            if isinstance(item, Chunk):
                cells = [None] * len(item) if records.is_embedded else records.cells(item, records.images[0])
                labels = self._labels(item)
                self._tally.update(zip(map(_folder_of, cells), labels))
                for name, own in zip((cell and cell.name for cell in cells), labels):
                    if name and name == last[0] and own != last[1]:
                        self.twice = self.twice or f"{name} has two labels, {brief(last[1])} and {brief(own)}"
                    last = name, own
            elif isinstance(item, Reject):
                self._tally["", None] += 1

    @property
    def folders(self) -> set[str]:
        return {folder for folder, label in self._tally if label is not None and folder.startswith(self.top)}

    @property
    def count(self) -> int:
        return sum(rows for (folder, _), rows in self._tally.items() if folder.startswith(self.top))

    @property
    def rows(self) -> Counter[str]:
        rows: Counter[str] = Counter()
        for (folder, label), amount in self._tally.items():
            if folder.startswith(self.top) and (name := label is not None and self._class(folder, label)):
                rows[name] += amount
        return rows

    @property
    def classes(self) -> list[str]:
        return sorted(self.rows)

    @property
    def labels_are_numbers(self) -> bool:
        return not self.is_labelled_by_folders and all(map(WHOLE_NUMBER.fullmatch, self.rows))

    def forget(self, labels: Collection[str]) -> None:
        self._marks.update(labels)

    def inputs(self) -> Iterable[PathLike]:
        return self.records.inputs()

    def entries(self, values_of: Labeller) -> Iterator[Entry]:
        has_classes = bool(self.rows)
        for task in self.records.tasks(with_images=True):
            yield from task.convert(partial(self._entries, values_of, has_classes))

    def _entries(self, values_of: Labeller, has_classes: bool, records: Chunk) -> Iterator[Entry]:
        assert self.kept
        main = self.records.images[0]
        columns = {self.renaming.names.get(name, name): name for name in self.records.images}
        others = {key: self.records.cells(records, columns.get(n, n)) for key, n in self.kept.images.items()}
        converted = self.kept.of_each_row(*self.renaming(records))
        rows = zip(self.records.cells(records, main), self._labels(records), converted)
        for row, (cell, label, own) in enumerate(rows):
            where, name = records.where(row), self._class(_folder_of(cell), label)
            seconds = {key: cells[row] for key, cells in others.items()}
            if cell and not cell.name.startswith(self.top):
                continue
            if cell is None or None in seconds.values():
                yield Reject(where, "an image is missing")
            elif isinstance(own, Reject):
                yield own
            elif has_classes and not name:
                yield Reject(where, "it has no label")
            elif (values := values_of(name or None)) is None:
                yield Reject(where, f"--classes lacks {brief(name)}")
            else:
                fetches = {
                    k: c.held.fetch if c.held else self.tree.fetch(c.name) for k, c in seconds.items() if c
                }
                later = partial(_second_images, self.kept.recipe, fetches, own.counts) if fetches else None
                picture = Picture(cell.name, cell.file_name, {**values, **own.values}, where)
                yield picture._replace(later=later, counts=own.counts, held=cell.held)

    def _labels(self, records: Chunk) -> list[str]:
        labels = list(map(clean_label, records.values(self.label))) if self.label else [""] * len(records)
        return [self._names.get(label, label) for label in labels]

    def _class(self, folder: str, label: str) -> str:
        if self.is_labelled_by_folders:
            return self.tree.readable(PurePosixPath(folder).name)
        return "" if label in self._marks else label


def _folder_of(cell: ImageCell | None) -> str:
    return folder_of(cell.name) if cell else ""


def _each_row(items: Iterable[Chunk | Reject]) -> Iterator[Columns | Reject]:
    for item in items:
        if isinstance(item, Reject):
            yield item
            continue
        # The rows of an array keep their shape, which a list of Python values may lose.
        columns: dict[str, list[Any]] = {name: list(column) for name, column in item.columns.items()}
        for row in range(len(item)):
            counts = {name: int(amounts[row]) for name, amounts in item.counts.items() if amounts[row]}
            yield Columns({name: values[row] for name, values in columns.items()}, counts)


def _second_images(
    recipe: Recipe, fetches: Mapping[str, Fetch], counts: Mapping[str, int], _size: Size
) -> Columns:
    """Each is checked and changed as the row's own image is."""
    values, changes = {}, Counter(counts)
    for key, fetch in fetches.items():
        try:
            data = fetch()
            prepared = None if recipe.only_copies else recipe.prepare(data)
        except (BadImageError, UnreadableError) as error:
            raise BadImageError(f"its {key} is bad: {error}") from None
        values[key] = prepared.image if prepared else data
        changes.update(prepared.changes if prepared else ())
        changes[PALETTE_FILES] += is_palette_png(data)
    return Columns(values, changes)
