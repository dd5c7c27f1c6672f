"""The records of one file as samples, each with its class and its other values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from mrtool.inputs.trees import folder_of
from mrtool.model.chunks import Chunk, Reject
from mrtool.model.roles import CLASS
from mrtool.pipeline.contract import GROUP
from mrtool.sources.table.converter import Converter
from mrtool.sources.vision.images.list_columns import clean_label
from mrtool.sources.vision.images.records.base import ImageRecords, names_by_label
from mrtool.sources.vision.images.records.multi_labels import MultiLabels
from mrtool.sources.vision.sample import Entry, HeldFile, ImageFile, ImageSample, Samples

_UNREAD = ImageFile("", "", HeldFile(bytes, 0))
"""This stands for an image inside a table while only the labels are read."""


class Columns(NamedTuple):
    """The kept values of one row, and what they add to the summary."""

    values: Mapping[str, Any]
    counts: Mapping[str, int]


@dataclass(frozen=True)
class KeptValues:
    """How the columns that are kept become values. The keys are those under which a field looks for them."""

    converter: Converter
    images: Mapping[str, str]
    """The column of each second image."""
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


class RecordParser:
    """The samples of some records."""

    def __init__(
        self, records: ImageRecords, label: str | None, renaming: Renaming, by_folders: bool
    ) -> None:
        """With `by_folders`, the folder of an image is its class."""
        self.records, self.label, self.renaming, self._by_folders = records, label, renaming, by_folders
        self._names = names_by_label(records.class_names.get(label or "", ()))

    def samples(self, kept: KeptValues, parts: Mapping[str, str], group: str | None) -> Samples:
        """`parts` has the part of each folder, if folders tell it. `group` is the column of `--split-by`."""
        records = self.records

        def read(make: Callable[[Chunk], Iterator[Entry]], with_images: bool) -> Iterator[Entry]:
            return (entry for task in records.tasks(with_images=with_images) for entry in task.convert(make))

        whole = partial(read, partial(self._with_values, kept, parts, group), True)
        glance = partial(read, partial(self._bare, kept, parts, has_images=not records.is_embedded), False)
        samples = Samples(records.tree, whole, records.inputs(), glance)
        samples.notes, samples.may_be_numbers = records.notes, not self._by_folders
        return samples

    def _bare(
        self, kept: KeptValues, parts: Mapping[str, str], rows: Chunk, *, has_images: bool = True
    ) -> Iterator[ImageSample | Reject]:
        records, tree = self.records, self.records.tree
        cells = records.cells(rows, records.images[0]) if has_images else [_UNREAD] * len(rows)
        columns = {self.renaming.names.get(name, name): name for name in records.images}
        others = {key: records.cells(rows, columns.get(n, n)) for key, n in kept.images.items() if has_images}
        labels = map(clean_label, rows.values(self.label)) if self.label else [""] * len(rows)
        for row, (cell, label, part) in enumerate(zip(cells, labels, records.parts.of_each(rows))):
            seconds = {key: file for key, files in others.items() if (file := files[row])} if others else {}
            if cell is None or len(seconds) < len(others):
                yield Reject(rows.where(row), "an image is missing")
                continue
            folder = folder_of(cell.name)
            name = (
                tree.readable(PurePosixPath(folder).name)
                if self._by_folders
                else self._names.get(label, label)
            )
            yield ImageSample(cell, rows.where(row), name, parts.get(folder, part), others=seconds)

    def _with_values(
        self, kept: KeptValues, parts: Mapping[str, str], group: str | None, rows: Chunk
    ) -> Iterator[Entry]:
        groups = rows.values(group or "")
        for sample, own, key in zip(
            self._bare(kept, parts, rows), kept.of_each_row(*self.renaming(rows)), groups
        ):
            if isinstance(sample, Reject):
                yield sample
            elif isinstance(own, Reject):
                yield own
            else:
                values = {**own.values, GROUP: clean_label(key)} if group else own.values
                yield sample._replace(values=values, counts=own.counts)


def _each_row(items: Iterable[Chunk | Reject]) -> Iterator[Columns | Reject]:
    for item in items:
        if isinstance(item, Reject):
            yield item
            continue
        if not (item.columns or item.counts):
            yield from repeat(Columns({}, {}), len(item))
            continue
        # The rows of an array keep their shape, which a list of Python values may lose.
        columns: dict[str, list[Any]] = {name: list(column) for name, column in item.columns.items()}
        for row in range(len(item)):
            counts = {name: int(amounts[row]) for name, amounts in item.counts.items() if amounts[row]}
            yield Columns({name: values[row] for name, values in columns.items()}, counts)
