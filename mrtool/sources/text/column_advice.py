"""Whole commands for an input whose columns must be chosen, or that must first be split into columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from mrtool._util.display import brief
from mrtool._util.files import path_list
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.file_search import STDIN
from mrtool.inputs.formats.csv_header import HeaderError
from mrtool.inputs.nested_columns import outer_column
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.streams import is_lasting_file
from mrtool.model.chunks import Chunk
from mrtool.sources.text.columns import LABEL_COLUMNS, PAIR_COLUMNS, TEXT_COLUMNS, find_column
from mrtool.sources.text.options import TextOptions

_SAMPLED_ROWS = 200
_MOST_READINGS = 3
_LONGEST_LABEL = 60
_FEW_ROWS = 10
_TO_ADD_LABELS = (
    "If they are in other files, write a table with the columns text and label first, or make the rows with "
    "mrtool.Rows and mrtool.tokenize."
)


class ColumnAdviser:
    """An adviser tries each way to read the input on the first records, so that what it advises works."""

    def __init__(self, text: TextOptions, options: ReadOptions, *, has_labels: bool) -> None:
        self._text, self._options, self._has_labels = text, options, has_labels

    def choices(self, reader: Reader, besides: str | None = None) -> list[Advice]:
        """A piece of advice for each plausible choice of columns."""
        return list(self._readings(reader, "If", {}, besides))

    def completed(self, error: HeaderError) -> HeaderError:
        """The error with the columns that each of its readings needs. One that can give no row is left out."""
        ways = [
            way for advice in error.advice for way in self._tried(f"{advice.meaning}, and", advice.options)
        ]
        return HeaderError(error.args[0], *(ways or error.advice))

    def require_labels(self, reader: Reader) -> None:
        """Raise unless the input has a column of labels that is named so, or that the user has named."""
        if reader.format == "text":
            raise self._for_plain_text(reader)
        column = find_column(self._text.label_column, LABEL_COLUMNS, reader, "--label-column")
        if reader.columns and not column:
            has_others = len(reader.columns) > 1 or reader.inner_columns
            fix = "; choose one with --label-column" if has_others else ""
            message = f"The input has no column label. Its columns are {reader.shown_columns}{fix}."
            raise UsageError(message, *self.choices(reader))

    def _for_plain_text(self, reader: Reader) -> UsageError:
        """Lines like `text TAB label` are a table under a name that does not say so."""
        name = reader.paths[0]
        if not is_lasting_file(name):
            return UsageError(
                "Plain text has no labels. If the input is a table, add --format tsv or --format csv."
            )
        lines = reader.first_records()[:_SAMPLED_ROWS].values("text")
        kind = "tsv" if all("\t" in line for line in lines) else "csv"
        has_header = bool(lines) and not set(re.split(r"\W+", lines[0].lower())).isdisjoint(LABEL_COLUMNS)
        ways = self._tried(
            "If it is a table, and", {"format": kind, **({} if has_header else {"header": False})}
        )
        problem = f"{name} is read as plain text, which has no labels."
        return UsageError(problem, *ways) if ways else UsageError(f"{problem} {_TO_ADD_LABELS}")

    def _tried(self, meaning: str, changes: dict[str, Any]) -> list[Advice]:
        if STDIN in map(Path, path_list(self._text.paths)):
            return []
        try:
            reader = Reader(self._text.paths, replace(self._options, **changes))
            return list(self._readings(reader, meaning, changes, None))
        except (DataError, UsageError):
            return []

    def _readings(
        self, reader: Reader, meaning: str, changes: dict[str, Any], besides: str | None
    ) -> Iterator[Advice]:
        text = self._text
        named = {
            "text_column": find_column(text.text_column, TEXT_COLUMNS, reader, ""),
            "pair_column": find_column(text.pair_column, PAIR_COLUMNS, reader, ""),
            "label_column": None if besides else find_column(text.label_column, LABEL_COLUMNS, reader, ""),
        }
        sample = _sample(reader.first_records())
        free = [name for name in sample if name not in (*named.values(), besides)]
        texts = sorted((n for n in free if _is_text(sample[n])), key=lambda n: -mean(map(len, sample[n])))
        chosen = {} if named["text_column"] else {"text_column": next(iter(texts), None)}
        # A line of data that is taken for a header gives each file other columns.
        if not all(
            _has_column(some, named["text_column"] or chosen["text_column"]) for some in reader.samples()
        ):
            return
        if not self._has_labels or named["label_column"]:
            said = f"{meaning} the text is in {named['text_column'] or chosen['text_column']}"
            yield Advice(said, **changes, **chosen)
            return
        labels = [name for name in free if name not in chosen.values() and _may_be_labels(sample[name])]
        labels.sort(key=lambda name: (len(set(sample[name])), mean(map(len, sample[name]))))
        for label in labels[:_MOST_READINGS]:
            others = [name for name in texts if name != label and name not in chosen.values()]
            pair = {}
            if chosen and others and 2 * mean(map(len, sample[others[0]])) > mean(map(len, sample[texts[0]])):
                first, second = sorted((texts[0], others[0]), key=free.index)
                pair = {"text_column": first, "pair_column": second}
            said = f"{meaning} the labels are in {label}, such as {brief(sample[label][0])}"
            yield Advice(said, **changes, **{**chosen, **pair}, label_column=label)


def _sample(records: Chunk) -> dict[str, list[str]]:
    """The columns that hold single values, as text."""
    columns = {name: records[:_SAMPLED_ROWS].values(name) for name in records.columns}
    given = {name: [value for value in values if value not in (None, "")] for name, values in columns.items()}
    return {
        name: list(map(str, values))
        for name, values in given.items()
        if values and all(isinstance(value, (str, int, float)) for value in values)
    }


def _has_column(records: Chunk, name: str | None) -> bool:
    return name is not None and outer_column(name, records.columns) in records.columns


def _is_text(values: list[str]) -> bool:
    return any(character.isalpha() for value in values for character in value[:100])


def _may_be_labels(values: list[str]) -> bool:
    repeats = len(values) < _FEW_ROWS or 10 * len(set(values)) < 9 * len(values)
    return repeats and max(map(len, values)) <= _LONGEST_LABEL
