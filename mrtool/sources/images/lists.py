"""Images that a list or a table names, each with its label."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.blocks import NotTextError
from mrtool.inputs.detection import format_by_name
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.trees import IMAGE_SUFFIXES, Tree, has_image_suffix
from mrtool.model.chunks import Chunk, Count, Reject
from mrtool.sources.images.rows import Entry, Labeller, Picture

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
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_PATH_THEN_SPACE = re.compile(rf"([^\t,;|]*?(?:{_SUFFIX}))(?:[ \u3000\xa0]+([^\t,;| ].*))?", re.IGNORECASE)
_NAMES_AN_IMAGE = re.compile(rf"(?:{_SUFFIX})\b", re.IGNORECASE)
_NUMBER_AS_FLOAT = re.compile(r"(-?[0-9]+)\.0+")
_SAMPLED_LINES = 20


class _Line(NamedTuple):
    where: str
    path: str
    label: str


@dataclass(frozen=True)
class ListOptions:
    path_column: str | None
    label_column: str | None
    encoding: str | None
    is_flat: bool


class ListedImages:
    """Making one reads the list once, and keeps only its classes."""

    def __init__(self, path: Path, tree: Tree, options: ListOptions) -> None:
        self.tree, self._path = tree, path
        self._reader = open_list(path, options.encoding)
        self.notes = list(self._reader.notes)
        self._columns = (
            None if self._reader.format == "text" else _choose_columns(path, self._reader, options)
        )
        self._suffix = ""
        labels: set[str] = set()
        self.count = 0
        for line in self._lines():
            self.count += not isinstance(line, Count)
            if isinstance(line, _Line):
                labels.add(line.label)
        self.classes = [] if options.is_flat else sorted(labels - {""})
        numbers = [name for name in self.classes if WHOLE_NUMBER.fullmatch(name)]
        self.labels_are_numbers = len(numbers) == len(self.classes)
        if numbers and not self.labels_are_numbers and 2 * len(numbers) >= len(self.classes):
            words = listed(brief(name) for name in self.classes if name not in numbers)
            self.notes.append(f"{path} has the label {words} among numbers, so all are taken as names.")
        self._suffix = self._missing_suffix()

    def inputs(self) -> Iterator[PathLike]:
        yield self._path
        yield from self.tree.inputs(line.path for line in self._lines() if isinstance(line, _Line))

    def entries(self, values_of: Labeller) -> Iterator[Entry]:
        top = f"{self.tree.path.absolute().as_posix()}/"
        for line in self._lines():
            if not isinstance(line, _Line):
                yield line
            elif not line.path or (self.classes and not line.label):
                yield Reject(line.where, f"it has no {'label' if line.path else 'path'}")
            elif (values := values_of(line.label if self.classes else None)) is None:
                yield Reject(line.where, f"--classes lacks {brief(line.label)}")
            else:
                yield Picture(line.path, line.path.removeprefix(top), values, line.where)

    def _lines(self) -> Iterator[_Line | Reject | Count]:
        wanted = self._columns and [column for column in self._columns if column]
        for task in self._reader.tasks(wanted):
            yield from task.convert(self._lines_of)

    def _lines_of(self, records: Chunk) -> Iterator[_Line]:
        for row, (path, label) in enumerate(self._pairs(records)):
            name = _text(path).replace("\\", "/").removeprefix("./")
            yield _Line(records.where(row), name and name + self._suffix, _label(label))

    def _pairs(self, records: Chunk) -> Iterable[tuple[Any, Any]]:
        if self._columns is None:
            return map(_split_line, records.values("text"))
        paths, labels = self._columns
        return zip(records.values(paths), records.values(labels) if labels else [None] * len(records))

    def _missing_suffix(self) -> str:
        """Some lists name images without their ending. If none is found at all, the folder is wrong."""
        lines = (line for line in self._lines() if isinstance(line, _Line) and line.path)
        first = list(islice(lines, _SAMPLED_LINES))
        if not first:
            raise DataError(f"{self._path} names no image. Write a path and a label on each line.")
        for suffix in ("", *IMAGE_SUFFIXES, ".JPEG", ".JPG"):
            if any(self.tree.size_of(line.path + suffix) is not None for line in first):
                return suffix
        raise DataError(
            f"{first[0].where}: {self.tree.path / first[0].path} does not exist, nor do the next ones. "
            "Name the folder or archive that the paths start from with --root."
        )


def open_list(path: Path, encoding: str | None) -> Reader:
    if format_by_name(path) not in (None, "text", "csv", "tsv"):
        return Reader(path, ReadOptions(encoding=encoding), default="csv")
    with path.open("rb") as file:
        start = file.read(16)
    if has_image_suffix(path.name) or start.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        raise UsageError(f"{path} is one image. Give the folder that holds the images, or a list of them.")
    try:
        as_text = Reader(path, ReadOptions("text", encoding))
    except NotTextError:
        raise DataError(
            f"{path} is not a folder, a zip or tar archive, or a list. Give one of those."
        ) from None
    lines = [line.strip() for line in _first_records(as_text).values("text")[:_SAMPLED_LINES]]
    has_header = not (lines and _NAMES_AN_IMAGE.search(lines[0]))
    first = lines[has_header] if len(lines) > has_header else ""
    if _PATH_THEN_SPACE.fullmatch(first) and not first.startswith('"'):
        if not has_header:
            return as_text
        if " " in lines[0] and not has_image_suffix(first):
            return Reader(path, ReadOptions(encoding=encoding, delimiter=" "), default="csv")
    return Reader(path, ReadOptions(encoding=encoding, header=has_header), default="csv")


def _first_records(reader: Reader) -> Chunk:
    items = (item for task in reader.tasks() for item in task.read())
    return next((item for item in items if isinstance(item, Chunk)), Chunk({}, str))


def _choose_columns(path: Path, reader: Reader, options: ListOptions) -> tuple[str, str | None]:
    if {"images", "annotations"} <= set(reader.columns):
        raise UsageError(f"{path} holds COCO annotations.", Advice("To convert its boxes", "Coco"))
    first = _first_records(reader)
    if not len(first):
        raise DataError(f"{path} names no image. Write a path and a label on each line.")
    columns = [name for name in reader.columns if any(map(_text, first.values(name)))]
    shown = f"The columns of {path} are {listed(reader.columns, 20)}"
    for chosen in (options.path_column, options.label_column):
        if chosen and chosen not in reader.columns:
            raise UsageError(f"There is no column {chosen}. {shown}.")
    with_images = [name for name in columns if any(has_image_suffix(_text(v)) for v in first.values(name))]
    paths = (
        options.path_column or _named(with_images or columns, _PATH_COLUMNS) or next(iter(with_images), None)
    )
    if paths is None:
        raise UsageError(f"{shown}. Name the one with the images' paths with --path-column.")
    others = [name for name in columns if name != paths]
    labels = options.label_column or _named(
        [name for name in reader.columns if name != paths], _LABEL_COLUMNS
    )
    if options.is_flat or not (labels or others):
        return paths, None
    if labels is None and len(others) > 1:
        raise UsageError(f"{shown}. Name the labels with --label-column, or add --layout flat for none.")
    return paths, labels or others[0]


def _named(columns: Sequence[str], usual: Sequence[str]) -> str | None:
    by_spelling = {re.sub(r"[\W_]", "", name.lower()): name for name in columns}
    return next((by_spelling[name] for name in usual if name in by_spelling), None)


def _split_line(line: str) -> tuple[str, str | None]:
    """A path may hold spaces and so may a label, so the path's ending tells where they part."""
    line = line.strip()
    if match := _PATH_THEN_SPACE.fullmatch(line):
        return match[1], match[2]
    path, *label = line.rsplit(None, 1)
    return (line, None) if has_image_suffix(line) or not label else (path, label[0])


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _label(value: Any) -> str:
    """pandas writes the label 3 as `3.0` once its column has had a gap."""
    text = _text(value)
    match = _NUMBER_AS_FLOAT.fullmatch(text)
    return match[1] if match else text
