"""The one filter on the rows of a set: tests like `label=dog` or `width<64`, and a search for text."""

from __future__ import annotations

import csv
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.errors import UsageError
from mrtool.model.batch import Batch, Row
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Schema
from mrtool.selection.subjects import ROW, SIZE, Subject, Subjects, are_numerals, texts_in

if TYPE_CHECKING:
    from mrtool.tokens.decoded_rows import TextSpan

_TEST = re.compile(r"\s*([^=!<>~]+?)\s*(!=|!~|<=|>=|==|[=<>~])\s*(.*?)\s*", re.DOTALL)
_JOINED = re.compile(r"(?:\s(?:and|or)\s|[&|])\s*([\w.]+)\s*(?:!?[=~]|[<>])", re.IGNORECASE)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class _Condition:
    """A row passes if any of its values fits any operand. After a `!`, it passes if none does."""

    subject: Subject | None
    """None stands for the number of the row."""
    sign: str
    operands: Sequence[Any]

    def passes(self, batch: Batch, numbers: Array) -> Array:
        rows = self.subject.values(batch) if self.subject else Ragged.from_matrix(numbers)
        fits = np.zeros(len(rows.values), bool)
        for operand in self.operands:
            fits |= self._fits(rows.values, operand)
        return np.asarray((Ragged(fits, rows.offsets).row_sums() > 0) != self.sign.startswith("!"))

    def _fits(self, values: Array, operand: Any) -> Any:
        if self.sign.endswith("~"):
            return np.array([operand in text.casefold() for text in values], bool)
        if values.dtype.kind == "f":
            # A float32 that prints as 0.1 is not the float64 0.1.
            with np.errstate(over="ignore"):
                operand = values.dtype.type(operand)
            if np.isnan(operand) and self.sign not in _ORDERS:
                return np.isnan(values)
        return _ORDERS.get(self.sign, operator.eq)(values, operand)


class Selector:
    """It chooses the rows that pass all tests of `where`, and that hold the text `find` in any case."""

    def __init__(
        self,
        subjects: Subjects,
        where: str | Sequence[str] = (),
        find: str | None = None,
        decode: Callable[[Row], Mapping[str, Sequence[TextSpan]]] | None = None,
    ) -> None:
        """`decode` gives the text of a row's fields of token ids, so that it is searched too."""
        schema = subjects.schema
        self._conditions = [
            _parsed(test, subjects) for test in ([where] if isinstance(where, str) else where)
        ]
        self._sought, self._decode = (find or "").casefold(), decode
        self._text_fields = [field.name for field in schema.fields if not field.is_number]
        needed = {name for test in self._conditions if test.subject for name in test.subject.fields}
        if find:
            if not (self._text_fields or decode):
                raise UsageError(
                    f"There is no text to search: the fields {listed(schema.names)} hold numbers."
                )
            needed.update(schema.names if decode else self._text_fields)
        self.takes_all = not (self._conditions or find)
        self.needs = Schema(tuple(f for f in schema.fields if f.name in needed) or schema.fields[:1])
        """The fields that a batch must have."""

    def chosen(self, batch: Batch, numbers: Array) -> Array:
        """The places in the batch of the rows that are chosen. `numbers` has the number of each in its set."""
        passes = np.ones(len(batch), bool)
        for condition in self._conditions:
            passes &= condition.passes(batch, numbers)
        if self._sought and passes.any():
            passes &= self._holds_text(batch, passes)
        return np.flatnonzero(passes)

    def _holds_text(self, batch: Batch, is_asked: Array) -> Array:
        found = np.zeros(len(batch), bool)
        for name in self._text_fields:
            found |= [self._sought in text.casefold() for text in texts_in(name, batch)]
        if self._decode:
            for place, row in enumerate(batch.rows()):
                if is_asked[place] and not found[place]:
                    texts = ("".join(span.text for span in spans) for spans in self._decode(row).values())
                    found[place] = any(self._sought in text.casefold() for text in texts)
        return found


def equals(name: str, value: str) -> str:
    """The test for exactly this value, whatever it holds."""
    is_plain = value == value.strip() and not re.search("[,\"\n\r=<>~]|^'", value)
    return f"{name}={value}" if is_plain else '{}="{}"'.format(name, value.replace('"', '""'))


def _parsed(test: str, subjects: Subjects) -> _Condition:
    match = _TEST.fullmatch(test)
    if not match:
        raise UsageError(f"{brief(test)} is not a test like label=dog or width<64. {_choices(subjects)}")
    name, sign, given = match.groups()
    subject = subjects.named(name)
    if subject is None and name != ROW:
        raise UsageError(f"There is no field {name}. {_choices(subjects)}")
    is_quoted = given.startswith('"') and given.endswith('"')
    if not is_quoted and any(other == ROW or subjects.named(other) for other in _JOINED.findall(given)):
        raise UsageError(
            f"{brief(test)} joins tests. Give each by itself, and a row must pass all. "
            "Commas give alternatives, as in label=cat,dog, and double quotes keep a value whole."
        )
    is_text = bool(subject and subject.is_text)
    if is_text and sign in _ORDERS:
        raise UsageError(f"{name} holds no numbers. Test it with =, != or ~, or test {name}{SIZE}.")
    if sign.endswith("~"):
        if is_text:
            return _Condition(subject, sign, [given.casefold()])
        if not (subject and subject.class_names):
            raise UsageError(f"{name} holds numbers, but {sign} looks for text. Test it with =, !=, < or >.")
        names = enumerate(subject.class_names)
        labels = [label for label, text in names if given.casefold() in text.casefold()]
        return _Condition(subject, sign.replace("~", "="), labels)
    texts = _alternatives(given)
    if is_text:
        bare = [text[1:-1] for text in texts if not is_quoted and re.fullmatch("'.*'", text)]
        return _Condition(subject, sign, [given, *texts, *bare])
    if subject and sign in _ORDERS and are_numerals(subject.class_names):
        subject = replace(subject, values=partial(_as_named, subject), class_names=())
    class_names = subject.class_names if subject else ()
    texts = [given] if given in class_names else texts
    return _Condition(subject, sign, [n for text in texts for n in _numbers(name, text, class_names)])


def _as_named(subject: Subject, batch: Batch) -> Ragged:
    """The numbers that name the classes of each row. A label of no class, such as -1, stays."""
    rows, names = subject.values(batch), np.array(list(map(int, subject.class_names)))
    labels = rows.values.astype(np.int64)
    is_class = (labels >= 0) & (labels < len(names))
    return Ragged(np.where(is_class, names.take(labels, mode="clip"), labels), rows.offsets)


def _alternatives(given: str) -> list[str]:
    """Commas part values as they do in CSV, so quotation marks keep one whole."""
    try:
        return next(csv.reader([given], skipinitialspace=True)) or [""]
    except csv.Error:
        return [given]


def _numbers(name: str, text: str, class_names: Sequence[str]) -> list[float]:
    if text in class_names:
        return [label for label, known in enumerate(class_names) if known == text]
    for kind in (int, float):
        with suppress(ValueError):
            number = kind(text)
            if not (are_numerals(class_names) and 0 <= number < len(class_names)):
                return [number]
    if class_names:
        raise UsageError(f"There is no class {brief(text)}. The classes are {listed(class_names, 20)}.")
    raise UsageError(f"{name} holds numbers, and the set records no names for them, such as {brief(text)}.")


def _choices(subjects: Subjects) -> str:
    others = [name for name in (ROW, *subjects.derived) if name not in subjects.schema]
    return f"The fields are {listed(subjects.schema.names, 20)}; a test may also name {listed(others)} or FIELD{SIZE}."
