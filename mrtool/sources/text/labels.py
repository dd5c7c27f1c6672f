"""The label of each example: finding the classes of a column, and reading its values by them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mrtool._util.display import brief, listed
from mrtool._util.text import NUMBER
from mrtool.checks.census import NO_LABEL, Census, stop_at
from mrtool.checks.class_doubts import Doubt
from mrtool.dataset.classes import Classes, ClassesLike, files_of, load_classes
from mrtool.errors import Advice, DataError
from mrtool.inputs.exclusion import pattern_for
from mrtool.inputs.reader import Reader
from mrtool.model.chunks import Chunk, Task
from mrtool.model.parts import is_held_out, may_be_part, words_of
from mrtool.model.roles import is_named_like_label, means_no_label
from mrtool.model.schema import Field
from mrtool.pipeline.contract import Request
from mrtool.sources.record_parts import label_name
from mrtool.sources.text.sequences import RecordError, each

MAX_CLASSES = 10_000
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")


@dataclass(frozen=True)
class Labels:
    """A column of numbers or, with `classes`, of their names."""

    column: str
    classes: Mapping[str, int]
    is_array: bool
    absent: str | None = None
    """The label of every row, if the rows are there to be predicted, as those of a test part often are."""

    def of_part(self, part: str, reader: Reader) -> Labels:
        """A validation part without labels, or one with labels under another name, is a fault."""
        names = set(map(label_name, reader.sample.values(self.column)))
        if names == {str(NO_LABEL)} and is_held_out(part):
            return replace(self, absent=str(NO_LABEL))
        others = [name for name in reader.columns if name != self.column and is_named_like_label(name)]
        is_test = "test" in map(may_be_part, words_of(part))
        return replace(self, absent="") if names == {""} and is_test and not others else self

    def of(self, records: Chunk, faults: dict[int, str]) -> list[Any]:
        labels = each(records.values(self.column), partial(self._label, records.delimiter), 0.0, faults)
        return [[label] for label in labels] if self.is_array else labels

    def _label(self, delimiter: str | None, value: Any) -> float:
        name = label_name(value)
        if name is None:
            raise RecordError(f"{self.column} is {brief(value)}, not one label")
        if (label := self.classes.get(name) if self.classes else _number(name, delimiter)) is not None:
            return label
        if name == self.absent:
            return NO_LABEL
        if not name or means_no_label(name):
            seen = f"{self.column} is {brief(value)}" if name else f"it has no {self.column}"
            raise RecordError(f"{seen}; --unlabelled skip leaves out the rows that have no label")
        known = f"one of {listed(self.classes)}" if self.classes else "a number like other labels"
        raise RecordError(f"{self.column} is {brief(value)}, not {known}; name all classes with --classes")


@dataclass
class _Found:
    """The labels of some records."""

    rows: Counter[str] = field(default_factory=Counter)
    numbers: int = 0
    places: dict[str, str] = field(default_factory=dict)
    """Where each mark for no label is first seen."""

    @property
    def is_numeric(self) -> bool:
        """Among numbers, a name is more likely a fault than a class."""
        names = sum(count for name, count in self.rows.items() if not means_no_label(name))
        return 2 * self.numbers >= names > 0 or set(self.rows) == {str(NO_LABEL)}


@dataclass
class LabelSurvey:
    """The survey decides how a column is numbered."""

    parts: Mapping[str, Reader]
    column: str
    unlabelled: str | None
    is_trusted: bool
    request: Request
    other_columns: Callable[[], Sequence[Advice]]
    counts: dict[str, Counter[int]] = field(default_factory=dict)
    """The rows of each label in each part, once names have been numbered."""

    def labels(
        self, given: ClassesLike | None, own_names: Sequence[str], field: Field
    ) -> tuple[Labels, Classes]:
        """`own_names` are those that the files give to the numbers in the column."""
        classes, own = Classes({}), Classes.in_order(own_names)
        if given is not None:
            found = own_names or (self._first_names() if files_of(given) else ())
            classes = (
                Census({"": dict.fromkeys(found, 1)}).numbered(given) if found else load_classes(given, ())
            )
        elif field.is_integer:
            classes = self._found_classes() or own
        # The input may have the labels themselves, and the classes be their names.
        numbers = dict(classes.or_numbered([str(label) for label in classes.labels.values()]).labels)
        if own_names and not own.labels.keys().isdisjoint(classes.labels):
            numbers = {
                str(n): classes.labels[name] for name, n in own.labels.items() if name in classes.labels
            }
        if numbers and (self.unlabelled == "keep" or (classes is own and not self.unlabelled)):
            numbers.setdefault(str(NO_LABEL), NO_LABEL)
        return Labels(self.column, numbers, field.is_array), classes

    def _found_classes(self) -> Classes | None:
        """The names in sorted order; or none, if the first task that has labels has mostly numbers."""
        parts: dict[str, Counter[str]] = {part: Counter() for part in self.parts}
        places: dict[str, str] = {}
        for part, reader in self.parts.items():
            calls = (partial(_found_in, task, self.column) for task in reader.tasks([self.column]))
            for found in self.request.engine.run(calls):
                if found.is_numeric and not any(parts.values()):
                    return None
                parts[part].update(found.rows)
                places = {**found.places, **places}
                if len(parts[part]) > MAX_CLASSES:
                    problem = f"Column {self.column} has over {MAX_CLASSES:,} different labels, the limit."
                    raise DataError(problem, *self.other_columns())
        for part in filter(is_held_out, parts):
            if parts[part].keys() == {str(NO_LABEL)}:
                parts[part].clear()
        census = Census(parts).without_marks() if self.unlabelled == "skip" else Census(parts)
        if not self.is_trusted:
            self._judge(census, places)
        if not census.rows:
            return None
        classes = census.numbered()
        self.counts = {part: census.by_label(part, classes) for part in parts}
        return classes

    def _judge(self, census: Census, places: Mapping[str, str]) -> None:
        place = f"column {self.column}"
        if not self.unlabelled and (doubt := census.doubt_about_marks()):
            ways = [Advice("If it is a class", unlabelled="keep")]
            if census.without_marks().rows:
                ways.insert(0, Advice("To leave out such rows", unlabelled="skip"))
            stop_at(f"{place}, first in {places[census.marks[0]]}", doubt, *ways)
        if doubt := _doubt_about_names(census):
            others = [] if doubt.sign == "spelling" else self.other_columns()
            trust = Advice("If each value is a class all the same", trust_labels=True)
            stop_at(place, doubt, *self._without_odd_part(census), *others, trust)

    def _without_odd_part(self, census: Census) -> Iterator[Advice]:
        """A test file often has other columns than the rest, such as an id where they have the label."""
        for part in filter(is_held_out, census.parts):
            rest = Census({name: rows for name, rows in census.parts.items() if name != part})
            reader = self.parts[part]
            if rest.rows and not reader.filters and not _doubt_about_names(rest):
                meaning = f"If {part} has no labels in that column, to leave it out"
                yield self.request.exclusion.advice(meaning, map(pattern_for, reader.paths))

    def _first_names(self) -> Sequence[str]:
        """The labels of the first task that has any."""
        tasks = (task for reader in self.parts.values() for task in reader.tasks([self.column]))
        return next(filter(None, (list(_found_in(task, self.column).rows) for task in tasks)), [])


def _doubt_about_names(census: Census) -> Doubt | None:
    if doubt := census.doubt_about_values() or census.doubt_about_classes():
        return doubt
    numbers = [name for name in census.without_marks().rows if _number(name, None) is not None]
    return Doubt("text", f"most labels are names, but {brief(numbers[0])} is a number") if numbers else None


def _found_in(task: Task, column: str) -> _Found:
    found = _Found()
    for item in task.read():
        if isinstance(item, Chunk):
            names = list(map(label_name, item.values(column)))
            rows = Counter(filter(None, names))
            found.rows.update(rows)
            for name, count in rows.items():
                if means_no_label(name):
                    found.places.setdefault(name, item.where(names.index(name)))
                elif _number(name, item.delimiter) is not None:
                    found.numbers += count
    return found


def _number(name: str, delimiter: str | None) -> float | None:
    if _INTEGER.fullmatch(name):
        return int(name)
    spelt = name.replace(",", ".") if delimiter == ";" else name
    return float(spelt) if NUMBER.fullmatch(spelt) else None
