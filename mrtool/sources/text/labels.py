"""The label of each example: finding the classes of a column, and reading its values by them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mrtool._util.display import brief, counted, listed
from mrtool._util.text import NUMBER
from mrtool.dataset.classes import Classes, ClassesLike, files_of, load_classes
from mrtool.errors import Advice, DataError
from mrtool.inputs.reader import Reader
from mrtool.model.chunks import Chunk, Count, Engine, Item, Task, cut_around
from mrtool.model.class_doubts import (
    doubt_about_shares,
    doubt_about_values,
    marks_for_no_label,
    means_no_label,
    notes_on_classes,
)
from mrtool.model.schema import Field
from mrtool.sources.text import summary
from mrtool.sources.text.sequences import RecordError, each

MAX_CLASSES = 10_000
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")


@dataclass(frozen=True)
class Labels:
    """A column of numbers or, with `classes`, of their names."""

    column: str
    classes: Mapping[str, int]
    is_array: bool
    skips_unlabelled: bool = False

    def of(self, records: Chunk, faults: dict[int, str]) -> list[Any]:
        labels = each(records.values(self.column), partial(self._label, records.delimiter), 0.0, faults)
        return [[label] for label in labels] if self.is_array else labels

    def labelled(self, records: Chunk) -> Iterator[Item]:
        """The records without those that are marked as unlabelled."""
        marked = [
            (row, None) for row, value in enumerate(records.values(self.column)) if self._is_mark(value)
        ]
        yield Count(summary.UNLABELLED, len(marked))
        yield from (records[run] for run in cut_around(len(records), marked) if run)

    def _is_mark(self, value: Any) -> bool:
        name = _name(value)
        return _is_blank(value) or bool(name and name not in self.classes and means_no_label(name))

    def _label(self, delimiter: str | None, value: Any) -> float:
        name = _name(value)
        label = None if name is None else self.classes.get(name) if self.classes else _number(name, delimiter)
        if label is not None:
            return label
        if self._is_mark(value):
            seen = f"it has no {self.column}" if _is_blank(value) else f"{self.column} is {brief(value)}"
            raise RecordError(f"{seen}; --unlabelled skip leaves out the rows that have no label")
        if name is None:
            raise RecordError(f"{self.column} is {brief(value)}, not one label")
        known = f"one of {listed(self.classes)}" if self.classes else "a number like other labels"
        raise RecordError(f"{self.column} is {brief(value)}, not {known}; name all classes with --classes")


@dataclass
class _Found:
    """The labels of some records."""

    rows: Counter[str] = field(default_factory=Counter)
    places: dict[str, str] = field(default_factory=dict)
    """Where each mark for no label is first seen."""
    numbers: Counter[str] = field(default_factory=Counter)

    @property
    def is_numeric(self) -> bool:
        """Among numbers, a name is more likely a fault than a class."""
        names = sum(count for name, count in self.rows.items() if name not in self.places)
        return 2 * sum(self.numbers.values()) >= names > 0 or set(self.rows) == {"-1"}


@dataclass
class LabelSurvey:
    """The survey decides how a column is numbered. What the user should know is added to `notes`."""

    parts: Mapping[str, Reader]
    column: str
    unlabelled: str | None
    is_trusted: bool
    engine: Engine
    other_columns: Callable[[], Sequence[Advice]]
    notes: list[str]
    counts: dict[str, dict[int, int]] = field(default_factory=dict)
    """The rows of each label in each part, once names have been numbered."""

    def labels(
        self, given: ClassesLike | None, own_names: Sequence[str], field: Field
    ) -> tuple[Labels, Classes]:
        """`own_names` are those that the files give to the numbers in the column."""
        classes, own = Classes({}), Classes.in_order(own_names)
        if given is not None:
            classes = load_classes(given, own_names or (self._first_names() if files_of(given) else ()))
        elif field.is_integer:
            classes = self._found_classes() or own
        # The input may have the labels themselves, and the classes be their names.
        numbers = dict(classes.or_numbered([str(label) for label in classes.labels.values()]).labels)
        if own_names and not own.labels.keys().isdisjoint(classes.labels):
            numbers = {
                str(n): classes.labels[name] for name, n in own.labels.items() if name in classes.labels
            }
        if numbers and (self.unlabelled == "keep" or (classes is own and not self.unlabelled)):
            numbers.setdefault("-1", -1)
        return Labels(self.column, numbers, field.is_array, self.unlabelled == "skip"), classes

    def labelled_parts(self, labels: Labels) -> dict[str, Reader]:
        """The parts, less those that would be empty. A test part is often published with no labels at all."""
        if not labels.skips_unlabelled or len(self.parts) == 1:
            return dict(self.parts)
        kept = {}
        for part, reader in self.parts.items():
            items = (item for task in reader.tasks([self.column]) for item in task.convert(labels.labelled))
            if any(not isinstance(item, Count) for item in items):
                kept[part] = reader
            else:
                self.notes.append(f"No row of {part} has a label, so that part is left out.")
                self.counts.pop(part, None)
        return kept or dict(self.parts)

    def _found_classes(self) -> Classes | None:
        """The names in sorted order; or none, if the first task that has labels has mostly numbers."""
        parts: dict[str, Counter[str]] = {part: Counter() for part in self.parts}
        rows: Counter[str] = Counter()
        places: dict[str, str] = {}
        for part, reader in self.parts.items():
            for found in self.engine.run(
                partial(_found_in, t, self.column) for t in reader.tasks([self.column])
            ):
                if found.is_numeric and not rows:
                    self._note_minus_one(found)
                    return None
                parts[part].update(found.rows)
                rows.update(found.rows)
                places = {**found.places, **places}
                if len(rows) > MAX_CLASSES:
                    problem = f"Column {self.column} has over {MAX_CLASSES:,} different labels, the limit."
                    raise DataError(problem, *self.other_columns())
        marks = marks_for_no_label(rows)
        if marks and not self.unlabelled and not self.is_trusted:
            raise DataError(
                f"{places[marks[0]]}: {self.column} is {brief(marks[0])}, which often means that a row has no label. "
                f"{counted(sum(rows[mark] for mark in marks), 'row has', 'rows have')} such a mark.",
                *[Advice("To leave out such rows", unlabelled="skip")] * (len(marks) < len(rows)),
                Advice("If it is a class", unlabelled="keep"),
            )
        for counts in (rows, *parts.values()) if self.unlabelled == "skip" else ():
            for mark in marks:
                del counts[mark]
        if not self.is_trusted and (seen := _doubt(rows, parts)):
            raise DataError(
                f"Column {self.column} may not hold classes: {seen}. A row of this schema has one class.",
                *self.other_columns(),
                Advice("If each value is a class all the same", trust_labels=True),
            )
        if not rows:
            return None
        classes = Classes.in_order(sorted(rows))
        self.counts = {
            part: {classes.labels[n]: count for n, count in some.items()} for part, some in parts.items()
        }
        self.notes += [
            f"The labels are numbered {listed(f'{n} {name}' for name, n in classes.labels.items())}. "
            "To number another file alike, give this set as its --classes.",
            *notes_on_classes(rows),
        ]
        return classes

    def _note_minus_one(self, found: _Found) -> None:
        if "-1" in marks_for_no_label(found.rows) and not self.unlabelled:
            self.notes.append(
                f"{found.places['-1']}: {self.column} is -1, which often means that a row has no label. It is stored "
                f"as -1.{' --unlabelled skip leaves out such rows.' if len(found.rows) > 1 else ''}"
            )

    def _first_names(self) -> Sequence[str]:
        """The labels of the first task that has any."""
        tasks = (task for reader in self.parts.values() for task in reader.tasks([self.column]))
        return next(filter(None, (list(_found_in(task, self.column).rows) for task in tasks)), [])


def _doubt(rows: Mapping[str, int], parts: Mapping[str, Mapping[str, int]]) -> str | None:
    if doubt := doubt_about_values(rows) or doubt_about_shares(parts):
        return doubt.seen
    numbers = [name for name in rows if _number(name, None) is not None and not means_no_label(name)]
    return f"most labels are names, but {brief(numbers[0])} is a number" if numbers else None


def _found_in(task: Task, column: str) -> _Found:
    found = _Found()
    for item in task.read():
        if isinstance(item, Chunk):
            names = list(map(_name, item.values(column)))
            rows = Counter(filter(None, names))
            found.rows.update(rows)
            for name in rows:
                if means_no_label(name):
                    found.places.setdefault(name, item.where(names.index(name)))
                elif _number(name, item.delimiter) is not None:
                    found.numbers[name] += rows[name]
    return found


def _is_blank(value: Any) -> bool:
    """NaN is how pandas writes that there is no value."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _name(value: Any) -> str | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if _is_blank(value) or not isinstance(value, (str, int, float)):
        return None
    name = str(int(value) if isinstance(value, bool) else value).strip()
    return name.encode(errors="backslashreplace").decode()


def _number(name: str, delimiter: str | None) -> float | None:
    if _INTEGER.fullmatch(name):
        return int(name)
    spelt = name.replace(",", ".") if delimiter == ";" else name
    return float(spelt) if NUMBER.fullmatch(spelt) else None
