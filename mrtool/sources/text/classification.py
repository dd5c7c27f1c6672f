"""One text or a pair, with a label, as BERT takes them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.errors import DataError
from mrtool.model.chunks import Chunk, Engine, Task
from mrtool.model.ragged import Array, Ragged, interleave
from mrtool.model.roles import CLASS, SEGMENTS
from mrtool.sources.text import summary
from mrtool.sources.text.columns import encode_column
from mrtool.sources.text.sequences import RecordError, Sequences, each, framed
from mrtool.tokens.backends import Frame
from mrtool.tokens.tokenizer import Tokenizer

MAX_CLASSES = 10_000
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Labels:
    """A column of numbers or, with `classes`, of their names."""

    column: str
    classes: Mapping[str, int]
    is_array: bool

    def of(self, records: Chunk, faults: dict[int, str]) -> list[Any]:
        labels = each(records.values(self.column), partial(self._label, records.delimiter), 0.0, faults)
        return [[label] for label in labels] if self.is_array else labels

    def _label(self, delimiter: str | None, value: Any) -> float:
        name = _name(value)
        if name is None:
            raise RecordError(
                f"it has no {self.column}"
                if _is_blank(value)
                else f"{self.column} is {brief(value)}, not one label"
            )
        label = self.classes.get(name) if self.classes else _number(name, delimiter)
        if label is None:
            known = f"one of {listed(self.classes)}" if self.classes else "a number like other labels"
            raise RecordError(
                f"{self.column} is {brief(value)}, not {known}; name all classes with --classes"
            )
        return label


@dataclass(frozen=True)
class Examples:
    """A long example loses the end of its longer text first, and keeps its frame."""

    texts: tuple[str, ...]
    labels: Labels | None
    tokenizer: Tokenizer
    frame: Frame
    width: int

    @property
    def columns(self) -> Sequence[str]:
        return (*self.texts, self.labels.column) if self.labels else self.texts

    def sequences(self, records: Chunk) -> Sequences:
        faults: dict[int, str] = {}
        texts = [encode_column(records, column, self.tokenizer, faults) for column in self.texts]
        labels = {CLASS: self.labels.of(records, faults)} if self.labels else {}
        lengths = [text.lengths for text in texts]
        kept = _shares(lengths, self.width - len(self.frame))
        first, *rest = (Ragged.gather(t.values.astype(np.int32), t.starts, n) for t, n in zip(texts, kept))
        frame = self.frame
        if rest:
            parts = [framed(first, frame.before, frame.between), framed(rest[0], (), frame.after)]
        else:
            parts = [framed(first, frame.before, frame.after)]
        ids = interleave([part.view(np.uint8) for part in parts]).view(np.int32)
        segment_ids = np.tile(np.array([0, frame.second_segment][: len(parts)], np.int32), len(records))
        segments = np.repeat(segment_ids, np.column_stack([part.lengths for part in parts]).ravel())
        counts = {
            summary.CUT_TOKENS: np.sum(lengths, 0) - np.sum(kept, 0),
            "empty texts": np.min(lengths, 0) == 0,
        }
        return Sequences(ids, faults, {SEGMENTS: Ragged(segments, ids.offsets)}, labels, counts)


def find_classes(tasks: Iterable[Task], column: str, engine: Engine) -> list[str]:
    """The names in a column, sorted; or none, if the first task that has labels has a number."""
    names: set[str] = set()
    for found, has_number in engine.run(partial(_names_in, task, column) for task in tasks):
        if found and has_number and not names:
            return []
        names |= found
        if len(names) > MAX_CLASSES:
            raise DataError(
                f"Column {column} has over {MAX_CLASSES:,} different labels, the limit. Is it the right --label-column?"
            )
    return sorted(names)


def first_names(tasks: Iterable[Task], column: str) -> set[str]:
    """Those of the first task that has any."""
    return next(filter(None, (_names_in(task, column)[0] for task in tasks)), set())


def _names_in(task: Task, column: str) -> tuple[set[str], bool]:
    """The labels, and whether any is a number: among numbers, a name is more likely a fault than a class."""
    names: set[str] = set()
    has_number = False
    for item in task.read():
        if isinstance(item, Chunk):
            found = set(filter(None, map(_name, item.values(column))))
            has_number |= any(_number(name, item.delimiter) is not None for name in found)
            names |= found
    return names, has_number


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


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
    return float(spelt) if _DECIMAL.fullmatch(spelt) else None


def _shares(lengths: Sequence[Array], room: int) -> list[Array]:
    """How much of each text is kept. Of an odd room, the longer text gets more; in a tie, the second."""
    if len(lengths) == 1:
        return [np.minimum(lengths[0], room)]
    first, second = lengths
    shorter = np.minimum(np.minimum(first, second), room // 2)
    longer = np.minimum(np.maximum(first, second), room - shorter)
    return [np.where(first > second, longer, shorter), np.where(first > second, shorter, longer)]
