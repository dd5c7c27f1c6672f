"""The records of one file as samples, each with its class and its other values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from mrtool._util.display import brief
from mrtool.dataset.classes import WHOLE_NUMBER, Classes, ClassesLike, load_classes
from mrtool.errors import DataError
from mrtool.inputs.trees import folder_of
from mrtool.model.chunks import Chunk, Item, Reject
from mrtool.model.roles import CLASS
from mrtool.pipeline.contract import GROUP
from mrtool.sources.table.converter import Converter
from mrtool.sources.vision.images.list_columns import clean_label
from mrtool.sources.vision.images.records.base import ImageRecords, names_by_label
from mrtool.sources.vision.sample import Entry, HeldFile, ImageFile, ImageSample, Samples

_UNREAD = ImageFile("", "", HeldFile(bytes, 0))
"""This stands for an image inside a table while only the labels are read."""
_MARKS = re.compile(r"[,;|，；、]")
_MOST_CLASSES = 100_000


@dataclass(frozen=True)
class MultiLabels:
    classes: Classes
    count: int
    has_marks: bool
    """Whether marks such as commas part the classes of a row, so that a space belongs to a name."""
    names: Mapping[str, str]
    """The class of each label, if the input has labels and records their names."""
    are_flags: bool = False
    """Whether each row has a 0 or 1 for every class already, as in `0,1,0`."""

    @classmethod
    def of(
        cls, items: Iterable[Item], given: ClassesLike | None, known: Sequence[str], marks: Sequence[str]
    ) -> MultiLabels:
        """`known` are the names of the labels, if the input records them, and `marks` its columns of 0 and 1."""
        marked: set[str] = set()
        has_marks = has_repeats = False
        width = 0
        for value in (value for item in items if isinstance(item, Chunk) for value in item.values(CLASS)):
            has_marks |= isinstance(value, list) or bool(
                _MARKS.search(str(value)) or str(value).startswith("[")
            )
            marked.update(names := _names(value, True))
            words = " ".join(names).split()
            has_repeats |= len(set(words)) < len(words)
            width = width or len(words)
        found = sorted(marked if has_marks else {word for name in marked for word in name.split()})
        by_label = names_by_label(known)
        found = list(marks) or [by_label.get(name, name) for name in found]
        if has_repeats and set(found) <= {"0", "1"}:
            places = list(map(str, range(width)))
            classes = Classes.in_order(known or places) if given is None else load_classes(given, places)
            if len(classes.names) != width:
                raise DataError(f"Each row has a 0 or 1 for {width:,} classes. Give --classes as many names.")
            return cls(classes, width, has_marks, {}, are_flags=True)
        if not found:
            raise DataError("No row has a label. Name the column of the labels with --label-column.")
        if given is not None or known or marks:
            classes = load_classes((known or marks) if given is None else given, found).or_numbered(found)
        elif all(map(WHOLE_NUMBER.fullmatch, found)):
            classes = Classes({name: int(name) for name in found})
        else:
            classes = Classes.in_order(found)
        low, high = min(classes.labels.values()), max(classes.labels.values())
        if low < 0 or high >= _MOST_CLASSES:
            raise DataError(f"The labels go from {low} to {high:,}. Number them from 0 with --classes.")
        return cls(classes, high + 1, has_marks, by_label)

    def marked(self, records: Chunk) -> Iterator[Chunk | Reject]:
        """The records with an array in place of each row's classes. A row may have none."""
        table, faults = np.zeros((len(records), self.count), np.int32), {}
        for row, value in enumerate(records.values(CLASS)):
            names = _names(value, self.has_marks)
            if self.are_flags:
                if len(names) == self.count and set(names) <= {"0", "1"}:
                    table[row] = list(map(int, names))
                else:
                    faults[row] = Reject(
                        records.where(row), f"its labels are not {self.count:,} times 0 or 1"
                    )
                continue
            for name in filter(None, (self.names.get(own, own) for own in names)):
                if name in self.classes.labels:
                    table[row, self.classes.labels[name]] = 1
                else:
                    faults[row] = Reject(records.where(row), f"{brief(name)} is none of the classes")
        return replace(records, columns={**records.columns, CLASS: table}).without(faults)


def _names(value: Any, has_marks: bool) -> list[str]:
    if not isinstance(value, list):
        text = clean_label(value)
        is_spelt_list = text.startswith("[") and text.endswith("]")
        value = _MARKS.split(text[1:-1] if is_spelt_list else text) if has_marks else text.split()
        value = [name.strip(" \"'") for name in value] if is_spelt_list else value
    return list(filter(None, map(clean_label, value)))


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
