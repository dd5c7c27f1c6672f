"""Several classes per image, stored as an array with a 1 at the label of each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrtool._util.display import brief
from mrtool.dataset.classes import WHOLE_NUMBER, Classes, ClassesLike, load_classes
from mrtool.errors import DataError
from mrtool.model.chunks import Chunk, Item, Reject
from mrtool.model.roles import CLASS
from mrtool.sources.vision.images.list_columns import clean_label
from mrtool.sources.vision.images.records.base import names_by_label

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
