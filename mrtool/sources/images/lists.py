"""Images that a list or a table names, each with its label."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.blocks import NotTextError
from mrtool.inputs.detection import format_by_name
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.trees import Folder, folder_of, has_image_suffix
from mrtool.model.chunks import Chunk, Count, Reject
from mrtool.model.parts import are_parts
from mrtool.model.roles import means_no_label
from mrtool.sources.images.list_columns import (
    LINE,
    PATH_THEN_SPACE,
    SUFFIX_PATTERN,
    ListColumns,
    choose_labels,
    labels_in,
    path_column,
    paths_in,
    place_of_nameless,
)
from mrtool.sources.images.list_places import ListPlace, find_place, notes_on_start
from mrtool.sources.images.rows import Entry, Labeller, Picture
from mrtool.sources.images.tree_sample import TreeSample

_NAMES_AN_IMAGE = re.compile(rf"(?:{SUFFIX_PATTERN})\b", re.IGNORECASE)
_SAMPLED_LINES = 20
_SAMPLED_ROWS = 1000
_COLUMNS_TRIED = 4


class _Line(NamedTuple):
    where: str
    path: str
    """The path as it is stored."""
    name: str
    """The name of the image in its tree."""
    label: str | None


@dataclass(frozen=True)
class ListOptions:
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    is_flat: bool = False
    as_written: bool = False
    """Whether text after a tab keeps its quotation marks, as the lists of OCR datasets need."""


class ImageList:
    """An open list, of which only the start has been read. Its paths start beside `name` in the sample's tree.

    A list that lies inside an input is `shown` by its place there, since `path` may be a copy out of an archive.
    """

    def __init__(
        self, path: Path, sample: TreeSample, name: str, options: ListOptions, shown: Path | None = None
    ) -> None:
        self.path, self.shown, self.name = path, shown or path, name
        self.is_given, self.is_packed = shown is None, self.shown != path
        self.files: Iterable[PathLike] = sample.tree.inputs([name]) if self.is_packed else [path]
        """The files on disk that the list comes from. They may be drawn only once."""
        self.tree, self.options, self._sample = sample.tree, options, sample
        self.notes: list[str] = []
        encoding = options.encoding
        self.reader = open_list(path, encoding, as_written=options.as_written)
        if {"images", "annotations"} <= set(self.reader.columns):
            raise UsageError(f"{self.shown} holds COCO annotations.", Advice("To convert its boxes", "Coco"))
        self.first = self.reader.first_records()[:_SAMPLED_ROWS]
        if self._has_lost_a_row():
            as_text = len(self.reader.columns) == 1
            self.reader = Reader(
                path, ReadOptions("text" if as_text else None, encoding, header=False), default="csv"
            )
            self.first = self.reader.first_records()[:_SAMPLED_ROWS]
        self.columns = self._choose_columns()
        self.pairs = [(path, label) for path, label in self.columns.pairs(self.first) if path]
        """The path and label of the first rows."""
        if not self.pairs:
            raise DataError(f"{self.shown} names no image. Write a path and a label on each line.")
        self.place = self._find([path for path, _ in self.pairs])
        self.notes += self.reader.notes
        if self.place:
            self.notes += notes_on_start(self.shown, self.tree, self.place.folder, self.place.start)

    def require_place(self) -> ListPlace:
        """Where the images are. It is an error if they are nowhere, or could be in either of two folders."""
        root, place = self.tree.path, self.place
        if place and place.rival is not None:
            roots = [root / place.folder, root / place.rival]
            inputs = [] if self.is_given else [self.path]
            ways = (
                Advice(f"If it means those in {r}", None, inputs, root=str(r), label_files=None)
                for r in roots
            )
            raise DataError(
                f"Both {roots[0]} and {roots[1]} have the images that {self.shown} names.",
                *(ways if root.is_dir() else ()),
            )
        # A folder that the user named may be searched, but whatever else lies beside a list may be another dataset.
        if place and (place.is_usual or not self.is_given or root != self.path.parent):
            return place
        above = root.parent if root.name not in ("", "..") else root / ".."
        found = root / place.folder if place else above if Folder(above).size_of(self.pairs[0][0]) else None
        raise DataError(
            f"{self.where(self.first, 0)}: {root / self.pairs[0][0]} does not exist, nor do the next ones. "
            "Name the folder or archive that the paths start from with --root.",
            *([Advice(f"If it means the files of those names in {found}", root=str(found))] if found else []),
        )

    def where(self, records: Chunk, row: int) -> str:
        where = records.where(row)
        return where.replace(str(self.path), str(self.shown)) if self.is_packed else where

    def _find(self, paths: list[str]) -> ListPlace | None:
        return find_place(self._sample, self.name, paths[:_SAMPLED_LINES])

    def _has_lost_a_row(self) -> bool:
        """Whether the supposed header names an image, as where paths have no suffix to tell them by."""
        if self.reader.format not in ("csv", "tsv") or path_column(self.first):
            return False
        cells = self.reader.columns[:_COLUMNS_TRIED]
        return any(self._find([cell]) or self._find([cell.rpartition(" ")[0]]) for cell in cells)

    def _choose_columns(self) -> ListColumns:
        options, first, present = self.options, self.first, self.reader.columns
        label = None if options.is_flat else options.label_column
        if self.reader.format == "text" or not len(first):
            return ListColumns(LINE, (label,) if label and place_of_nameless(label) else (), is_text=True)
        shown = f"The columns of {self.shown} are {listed(present, 20)}"
        for chosen in (options.path_column, options.label_column):
            if chosen and chosen not in present:
                raise UsageError(f"There is no column {chosen}. {shown}.")
        if len(first) == 1 and all(map(has_image_suffix, present)):
            raise DataError(
                f"{self.shown} is one object with a key for each image. Save it as CSV with the columns path and label."
            )
        paths = options.path_column or path_column(first) or self._column_that_names_files(label)
        if paths is None:
            raise UsageError(f"{shown}. Name the one with the images' paths with --path-column.")
        if label or options.is_flat:
            return ListColumns(paths, (label,) if label else ())
        return choose_labels(first, paths)

    def _column_that_names_files(self, label: str | None) -> str | None:
        """The label 1 may match 1.jpg too, so only one column may fit, and its values must all differ."""
        values = {
            name: paths_in(self.first, name) for name in self.reader.columns[:_COLUMNS_TRIED] if name != label
        }
        found = [
            name for name, paths in values.items() if len(set(paths)) == len(paths) and self._find(paths)
        ]
        return found[0] if len(found) == 1 else None


class ListedImages:
    """The rows of a list, or those of them whose image is below `top`. The constructor counts their labels."""

    def __init__(self, source: ImageList, top: str = "") -> None:
        self.source, self.tree, self._top = source, source.tree, top
        self._place = source.require_place()
        self.origin = f"{source.columns.origin} of {source.shown.name}"
        self.notes = [*source.notes, *self._notes_on_reading()]
        self.count = 0
        self.rows: Counter[str] = Counter()
        """The number of rows of each label."""
        self.twice: tuple[_Line, _Line] | None = None
        """The first two neighbouring rows that give one image two labels."""
        last = None
        for line in self._lines():
            self.count += not isinstance(line, Count)
            if isinstance(line, _Line) and line.label and not source.options.is_flat:
                self.rows[line.label] += 1
                if last and last.path == line.path and last.label != line.label:
                    self.twice = self.twice or (last, line)
                last = line
        self._has_labels = bool(self.rows)
        words = [
            name for name in self.classes if not WHOLE_NUMBER.fullmatch(name) and not means_no_label(name)
        ]
        if words and 2 * sum(map(str.isdecimal, self.rows)) >= len(self.rows):
            self.notes.append(
                f"{source.shown} has the label {listed(map(brief, words))} among numbers, so all are taken as names."
            )

    @property
    def classes(self) -> list[str]:
        return sorted(self.rows)

    @property
    def labels_are_numbers(self) -> bool:
        return all(map(WHOLE_NUMBER.fullmatch, self.rows))

    def forget(self, labels: Collection[str]) -> None:
        for label in labels:
            del self.rows[label]

    def inputs(self) -> Iterator[PathLike]:
        yield from self.source.files
        yield from self.tree.inputs(line.name for line in self._lines() if isinstance(line, _Line))

    def entries(self, values_of: Labeller) -> Iterator[Entry]:
        for line in self._lines():
            if not isinstance(line, _Line):
                yield line
            elif not line.path:
                yield Reject(line.where, "it has no path")
            elif self._has_labels and line.label not in self.rows:
                yield Reject(
                    line.where, "it does not mark just one class" if line.label is None else "it has no label"
                )
            elif (values := values_of(line.label if self._has_labels else None)) is None:
                yield Reject(line.where, f"--classes lacks {brief(line.label)}")
            else:
                yield Picture(line.name, line.path, values, line.where)

    def _lines(self) -> Iterator[_Line | Reject | Count]:
        for task in self.source.reader.tasks(self.source.columns.wanted):
            yield from task.convert(self._lines_of)

    def _lines_of(self, records: Chunk) -> Iterator[_Line | Count]:
        source, place = self.source, self._place
        for row, (path, label) in enumerate(source.columns.pairs(records)):
            name = place.name_in(self.tree, path)
            if path == source.columns.paths and not source.columns.is_text:
                yield Count("repeated header lines left out")
            elif name.startswith(self._top):
                yield _Line(source.where(records, row), path and place.file_name(path), name, label)

    def _notes_on_reading(self) -> Iterator[str]:
        source, place = self.source, self._place
        if place.folder != folder_of(source.name):
            folders = listed((self.tree.path / name for name in (place.folder, *place.further)), 3)
            yield f"The images that {source.shown} names are taken from {folders}."
        for column in source.first.columns:
            names = sorted(set(labels_in(source.first, column)))
            if column not in source.columns.labels and len(names) > 1 and are_parts(names) and not self._top:
                yield (
                    f"Column {column} of {source.shown} names the parts {listed(names)}, but all its rows go into "
                    "one set. To keep test rows out of training, save a list for each part."
                )


def open_list(path: Path, encoding: str | None, *, as_written: bool = False) -> Reader:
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
    lines = [line.strip() for line in as_text.first_records().values("text")[:_SAMPLED_LINES]]
    has_header = not (lines and _NAMES_AN_IMAGE.search(lines[0]))
    first = lines[has_header] if len(lines) > has_header else ""
    is_table = has_header and format_by_name(path) in ("csv", "tsv")
    if as_written and "\t" in first and not first.startswith('"') and not is_table:
        has_one_tab = all(line.count("\t") < 2 for line in lines)
        if has_one_tab and not has_header and _NAMES_AN_IMAGE.search(first.partition("\t")[0]):
            return as_text
        return Reader(
            path, ReadOptions(None, encoding, delimiter="\t", header=has_header, quotes=False), default="csv"
        )
    if PATH_THEN_SPACE.fullmatch(first) and not first.startswith('"'):
        if not has_header:
            return as_text
        if " " in lines[0] and not has_image_suffix(first):
            return Reader(path, ReadOptions(encoding=encoding, delimiter=" "), default="csv")
    return Reader(path, ReadOptions(encoding=encoding, header=has_header), default="csv")
