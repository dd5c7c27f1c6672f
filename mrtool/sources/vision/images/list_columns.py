"""Which columns of a list have the paths and the labels, and what they say in each row."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mrtool.inputs.trees import IMAGE_SUFFIXES, has_image_suffix
from mrtool.model.chunks import Chunk

SUFFIX_PATTERN = "|".join(map(re.escape, IMAGE_SUFFIXES))
PATH_THEN_SPACE = re.compile(
    rf"([^\t,;|]*?(?:{SUFFIX_PATTERN}))(?:[ \u3000\xa0]+([^\t,;| ].*))?", re.IGNORECASE
)
PATH_THEN_QUOTE = re.compile(rf'([^\t,]*?(?:{SUFFIX_PATTERN})), "(.*)"\s*', re.IGNORECASE)
"""ICDAR's lists of words have such lines, with a backslash before a quotation mark in the word."""
_NUMBERED_PATH = re.compile(rf"({SUFFIX_PATTERN})#\d+$", re.IGNORECASE)
_PATH_THEN_TEXT = re.compile(rf"([^\t]*?(?:{SUFFIX_PATTERN})(?:#\d+)?)(?:\s(.*))?", re.IGNORECASE | re.DOTALL)
PATH, REST = "column_1", "column_2"
"""The columns that a line of plain text is cut into."""

_PATH_COLUMNS = (
    "path",
    "filename",
    "filepath",
    "imagepath",
    "file",
    "image",
    "img",
    "imageid",
    "id",
    "路径",
    "文件名",
)
_LABEL_COLUMNS = ("label", "class", "classname", "category", "target", "classid", "labels", "标签", "类别")
_NAMELESS = re.compile(r"column_([0-9]{1,4})")
_ROW_NUMBERS = re.compile(
    r"unnamed: ?0(\.\d+)?|index|idx|id|no\.?|__index_level_0__|序号|编号", re.IGNORECASE
)
_NUMBER_AS_FLOAT = re.compile(r"(-?[0-9]+)\.0+")


@dataclass(frozen=True)
class ListColumns:
    """The columns that are read. In plain text, `labels` may name one word of each line."""

    paths: str
    labels: tuple[str, ...] = ()
    """One column, or else a column for each class, with a 1 in the rows of that class."""
    is_text: bool = False
    candidates: tuple[str, ...] = ()
    """The columns that might have the labels, if none is clearly the one."""

    @property
    def wanted(self) -> list[str] | None:
        return None if self.is_text else [self.paths, *self.labels]

    @property
    def origin(self) -> str:
        if len(self.labels) > 1:
            return "the column that holds a 1"
        return (
            f"column {self.labels[0].removeprefix('column_')}" if self.labels else "the text after each path"
        )

    @property
    def are_named_labels(self) -> bool:
        return len(self.labels) > 1 or bool(_named(self.labels, _LABEL_COLUMNS))

    def pairs(self, records: Chunk) -> Iterable[tuple[str, str | None]]:
        """Each row's path and label. The label is empty if it is missing, and None if several are marked."""
        if self.is_text:
            word = place_of_nameless(self.labels[0]) if self.labels else None
            labels = (_word(rest, word - 2) if word else rest for rest in records.values(REST))
            return zip(map(clean_path, records.values(PATH)), map(clean_label, labels))
        paths = map(clean_path, records.values(self.paths))
        if len(self.labels) > 1:
            return zip(paths, map(self._marked, zip(*map(records.values, self.labels))))
        return zip(
            paths, map(clean_label, records.values(self.labels[0]) if self.labels else [None] * len(records))
        )

    def _marked(self, cells: Sequence[Any]) -> str | None:
        marks = {name: mark for name, mark in zip(self.labels, map(clean_label, cells)) if mark != "0"}
        return next(iter(marks), "") if list(marks.values()) in ([], ["1"]) else None


def path_column(first: Chunk) -> str | None:
    """The column that is named for paths, or whose values end like images."""
    columns = _filled(first)
    with_images = [name for name in columns if any(has_image_suffix(_text(v)) for v in first.values(name))]
    return _named(with_images or columns, _PATH_COLUMNS) or next(iter(with_images), None)


def choose_labels(first: Chunk, paths: str, besides: Collection[str | None]) -> ListColumns:
    """The column that is named for labels, or the only other one, or those that mark one class a row."""
    if named := named_for_labels([name for name in first.columns if name != paths]):
        return ListColumns(paths, (named,))
    others = tuple(
        name
        for name in _filled(first)
        if name not in (paths, *besides) and not _numbers_the_rows(first, name, paths)
    )
    columns = ListColumns(paths, others)
    is_clear = len(others) < 2 or (
        not any(map(place_of_nameless, others)) and all(label for _, label in columns.pairs(first))
    )
    return columns if is_clear else ListColumns(paths, candidates=others)


def named_for_labels(columns: Sequence[str]) -> str | None:
    return _named(columns, _LABEL_COLUMNS)


def labels_in(first: Chunk, column: str) -> list[str]:
    return list(filter(None, map(clean_label, first.values(column))))


def paths_in(first: Chunk, column: str) -> list[str]:
    return list(filter(None, map(clean_path, first.values(column))))


def place_of_nameless(column: str) -> int | None:
    """2 for `column_2`, as a column without a name is called."""
    match = _NAMELESS.fullmatch(column)
    return int(match[1]) if match else None


def _numbers_the_rows(first: Chunk, column: str, paths: str) -> bool:
    """pandas writes its index before the other columns, with no name, and in any order after a shuffle."""
    values = labels_in(first, column)
    if not all(map(str.isdecimal, values)) or len(set(values)) < len(values):
        return False
    if column != "column_1":
        return bool(_ROW_NUMBERS.fullmatch(column))
    return not place_of_nameless(paths)


def _filled(first: Chunk) -> list[str]:
    return [name for name in first.columns if any(map(_text, first.values(name)))]


def _named(columns: Sequence[str], usual: Sequence[str]) -> str | None:
    by_spelling = {re.sub(r"[\W_]", "", name.lower()): name for name in columns}
    return next((by_spelling[name] for name in usual if name in by_spelling), None)


def split_line(line: str, has_text: bool) -> tuple[str | None, str | None]:
    """A path may hold spaces and so may what follows it, so the path's ending tells where they part.

    A path with no such ending is the first word before a text, or all but the last word before a label.
    """
    line = line.lstrip()
    if quoted := PATH_THEN_QUOTE.fullmatch(line):
        return quoted[1], re.sub(r'\\(["\\])', r"\1", quoted[2])
    if match := _PATH_THEN_TEXT.fullmatch(line):
        return match[1], match[2]
    words = re.split(r"\s", line, maxsplit=1) if has_text else line.rsplit(None, 1)
    path, rest = (*words, None, None)[:2]
    return path, rest


def _word(text: str | None, place: int) -> str:
    return "".join((text or "").split()[place : place + 1])


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def clean_path(value: Any) -> str:
    """Lists of captions number those of one image as `a.jpg#0`, `a.jpg#1` and so on."""
    path = _text(value).replace("\\", "/").removeprefix("./")
    return _NUMBERED_PATH.sub(r"\1", path) if "#" in path else path


def clean_label(value: Any) -> str:
    """pandas writes the label 3 as `3.0` once its column has had a gap."""
    text = _text(value)
    match = _NUMBER_AS_FLOAT.fullmatch(text)
    return match[1] if match else text
