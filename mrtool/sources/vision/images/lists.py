"""Images that a list or a table names, each with its label."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Optional

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool.checks.class_doubts import only_wraps
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.blocks import NotTextError
from mrtool.inputs.detection import format_by_name
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.row_filter import RowFilter
from mrtool.inputs.trees import Folder, folder_of, has_image_suffix
from mrtool.model.chunks import Chunk, Count, Task
from mrtool.pipeline.contract import GROUP, WHOLE, Request
from mrtool.sources.record_parts import part_filters
from mrtool.sources.vision.images.list_columns import (
    PATH,
    PATH_THEN_QUOTE,
    PATH_THEN_SPACE,
    REST,
    SUFFIX_PATTERN,
    ListColumns,
    choose_labels,
    clean_label,
    clean_path,
    path_column,
    paths_in,
    place_of_nameless,
    split_line,
)
from mrtool.sources.vision.options import ClassOptions
from mrtool.sources.vision.resolver import PATHS_TRIED, Resolver, find, nothing_found, role_in
from mrtool.sources.vision.sample import BadSample, Entry, ImageFile, ImageSample, Samples
from mrtool.sources.vision.tree_sample import TreeSample

_NAMES_AN_IMAGE = re.compile(rf"(?:{SUFFIX_PATTERN})\b", re.IGNORECASE)
_SAMPLED_LINES = 20
_SAMPLED_ROWS = 1000
_COLUMNS_TRIED = 4
_Split = Callable[[str], tuple[Optional[str], Optional[str]]]


@dataclass(frozen=True)
class PartColumn:
    """The column of a list that names the part of each row, if it has one."""

    filters: Mapping[str, RowFilter] = field(default_factory=dict)

    @classmethod
    def of(cls, reader: Reader, first: Chunk, request: Request, besides: Collection[str]) -> PartColumn:
        return cls(part_filters(first, reader.tasks, request, besides))

    @property
    def name(self) -> str | None:
        return next((chosen.column for chosen in self.filters.values()), None)

    def of_each(self, records: Chunk) -> list[str]:
        if not self.name:
            return [WHOLE] * len(records)
        return [
            next((part for part, chosen in self.filters.items() if chosen.keeps(value)), WHOLE)
            for value in records.values(self.name)
        ]


@dataclass(frozen=True)
class ListOptions:
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    is_flat: bool = False
    as_written: bool = False
    """Whether text after a tab keeps its quotation marks, as the lists of OCR datasets need."""

    @classmethod
    def of(cls, options: ClassOptions) -> ListOptions:
        return cls(options.path_column, options.label_column, options.encoding, options.layout == "flat")


class ImageList:
    """An open list, of which only the start has been read. Its paths start beside `name` in the sample's tree.

    A list that lies inside an input is `shown` by its place there, since `file` may be a copy out of an archive.
    """

    is_embedded = False

    def __init__(
        self,
        file: Path,
        sample: TreeSample,
        name: str,
        options: ListOptions,
        request: Request,
        shown: Path | None = None,
        has_root: bool = False,
    ) -> None:
        self._file, self.path, self.name = file, shown or file, name
        self.is_given, self.is_packed = shown is None, self.path != file
        self.files: Iterable[PathLike] = sample.tree.inputs([name]) if self.is_packed else [file]
        """The files on disk that the list comes from. They may be drawn only once."""
        self.tree, self.options, self._sample = sample.tree, options, sample
        self._has_root = has_root
        self._start(_open_list(file, options.encoding, as_written=options.as_written))
        if {"images", "annotations"} <= set(self.reader.columns):
            raise UsageError(f"{self.path} holds COCO annotations.", Advice("To convert its boxes", "Coco"))
        if self._has_lost_a_row():
            as_text = len(self.reader.columns) == 1
            without_header = ReadOptions("text" if as_text else None, options.encoding, header=False)
            self._start(Reader(file, without_header, default="csv"))
        is_table = not self._is_text
        chosen = list(filter(None, (options.path_column, options.label_column)))
        self.parts = PartColumn.of(self.reader, self.first, request, chosen) if is_table else PartColumn()
        self.group = request.split_by if is_table and request.split_by in self.reader.columns else None
        """The column of `--split-by`."""
        self.columns = self._choose_columns()
        self.pairs = [(path, label) for path, label in self.columns.pairs(self.first) if path]
        """The path and label of the first rows."""
        if not self.pairs:
            raise DataError(f"{self.path} names no image. Write a path and a label on each line.")
        self.found = self._find([path for path, _ in self.pairs])
        """The resolver, if the paths lead anywhere. It has not been checked as `resolver` has."""
        self.notes = list(self.reader.notes)
        if self.found:
            self.notes += self.found.notes(self.path, self.pairs[0][0])

    @classmethod
    def given(cls, path: Path, root: PathLike | None, options: ListOptions, request: Request) -> ImageList:
        """A list that is an input itself."""
        sample = TreeSample(require_tree(Path(root or path.parent), request))
        return cls(path, sample, path.name, options, request, has_root=bool(root))

    @cached_property
    def resolver(self) -> Resolver:
        """It is an error if the images are nowhere, or could be in either of two folders."""
        root, found = self.tree.path, self.found
        if found and found.rival is not None:
            roots = [root / found.home, root / found.rival]
            inputs = [] if self.is_given else [self.path]
            ways = (
                Advice(f"If it means those in {r}", None, inputs, root=str(r), label_files=None)
                for r in roots
            )
            raise DataError(
                f"Both {roots[0]} and {roots[1]} have the images that {self.path} names.",
                *(ways if root.is_dir() else ()),
            )
        # A folder that the user named may be searched, but whatever else lies beside a list may be another dataset.
        if found and (self._has_root or not self.is_given or _is_usual(found)):
            if found.home != folder_of(self.name):
                folders = listed((root / name for name in (found.home, *found.further)), 3)
                self.notes.append(f"The images that {self.path} names are taken from {folders}.")
            return found
        above, first = root.parent if root.name not in ("", "..") else root / "..", self.pairs[0][0]
        guesses = [root / found.home] if found else [above] if Folder(above).size_of(first) else []
        ways = (
            Advice(f"If it means the files of those names in {guess}", root=str(guess)) for guess in guesses
        )
        raise nothing_found(self.first.where(0), self.tree, first, "--root", *ways)

    @cached_property
    def images(self) -> list[str]:
        """Another column is one of images too if its first values name image files."""
        others = [name for name in self.first.columns if name not in (self.columns.paths, "file_name")]
        return [self.columns.paths, *filter(self._names_images, others)]

    @property
    def class_names(self) -> Mapping[str, Sequence[str]]:
        return self.reader.class_names()

    def tasks(self, columns: Collection[str] | None = None, *, with_images: bool = True) -> Iterator[Task]:
        return (task.then(self._shape) for task in self.reader.tasks(columns))

    def cells(self, records: Chunk, column: str) -> list[ImageFile | None]:
        resolver = self.resolver if column == self.columns.paths else self._without_suffix
        paths = list(map(clean_path, records.values(column)))
        files = {path: resolver.file(path) for path in dict.fromkeys(paths) if path}
        return list(map(files.get, paths))

    def folders(self) -> set[str]:
        chunks = (item for task in self.tasks() for item in task.read() if isinstance(item, Chunk))
        return {
            folder_of(cell.name) for rows in chunks for cell in self.cells(rows, self.columns.paths) if cell
        }

    def inputs(self) -> Iterable[PathLike]:
        return self.files

    @cached_property
    def _without_suffix(self) -> Resolver:
        return replace(self.resolver, suffix="")

    def _start(self, reader: Reader) -> None:
        first = reader.first_records()[:_SAMPLED_ROWS]
        lines = first.values(reader.columns[0]) if len(reader.columns) == 1 else []
        # Lines of two paths may stand under a header, and then pass for a table of one column.
        self._is_text = reader.format == "text" or any(
            split_line(str(line), False)[1] for line in lines[:1] if _NAMES_AN_IMAGE.search(str(line))
        )
        split = partial(split_line, has_text=self.options.as_written) if self._is_text else None
        self.reader, self._shape = reader, partial(_shaped, split, str(self._file), str(self.path))
        (self.first,) = self._shape(first)

    def _names_images(self, column: str) -> bool:
        paths = paths_in(self.first[:PATHS_TRIED], column)
        return bool(paths and all(map(has_image_suffix, paths)) and self._without_suffix.hits(paths))

    def _find(self, paths: Sequence[str]) -> Resolver | None:
        own, others = [folder_of(self.name)], self._sample.folders()
        return find(self.tree, paths[:PATHS_TRIED], own, others, self.name, is_root=self._has_root)

    def _has_lost_a_row(self) -> bool:
        """Whether the supposed header names an image, as where paths have no suffix to tell them by."""
        if self.reader.format not in ("csv", "tsv") or path_column(self.first):
            return False
        cells = self.reader.columns[:_COLUMNS_TRIED]
        return any(self._find([cell]) or self._find([cell.rpartition(" ")[0]]) for cell in cells)

    def _choose_columns(self) -> ListColumns:
        options, first, present = self.options, self.first, self.reader.columns
        label = None if options.is_flat else options.label_column
        if self._is_text or not len(first):
            return ListColumns(PATH, (label,) if label and place_of_nameless(label) else (), is_text=True)
        shown = f"The columns of {self.path} are {listed(present, 20)}"
        for chosen in (options.path_column, options.label_column):
            if chosen and chosen not in present:
                raise UsageError(f"There is no column {chosen}. {shown}.")
        if len(first) == 1 and all(map(has_image_suffix, present)):
            raise DataError(
                f"{self.path} is one object with a key for each image. Save it as CSV with the columns path and label."
            )
        paths = options.path_column or path_column(first) or self._column_that_names_files(label)
        if paths is None:
            raise UsageError(f"{shown}. Name the one with the images' paths with --path-column.")
        if label or options.is_flat:
            return ListColumns(paths, (label,) if label else ())
        return choose_labels(first, paths, (self.parts.name, self.group))

    def _column_that_names_files(self, label: str | None) -> str | None:
        """The label 1 may match 1.jpg too, so only one column may fit, and its values must all differ."""
        values = {
            name: paths_in(self.first, name) for name in self.reader.columns[:_COLUMNS_TRIED] if name != label
        }
        found = [
            name for name, paths in values.items() if len(set(paths)) == len(paths) and self._find(paths)
        ]
        return found[0] if len(found) == 1 else None


class ListLines(Samples):
    """The rows of a list, or those of them whose image is below `top`."""

    def __init__(self, source: ImageList, top: str = "", class_folders: str | None = None) -> None:
        """A list of paths alone takes its classes from the folders in `class_folders`."""
        super().__init__(source.tree, self._samples, source.files)
        self.source, self._top, self._resolver = source, top, source.resolver
        self.origin, self.may_be_numbers = f"{source.columns.origin} of {source.path.name}", True
        self._class_folders = None if any(label for _, label in source.pairs) else class_folders
        if self._class_folders is not None:
            self.origin, self.may_be_numbers = "the class folders", False
        self.notes += source.notes

    @property
    def columns(self) -> list[str] | None:
        """The columns that are read, if the list is a table."""
        source, wanted = self.source, self.source.columns.wanted
        return wanted and list(dict.fromkeys(filter(None, [*wanted, source.parts.name, source.group])))

    def _samples(self) -> Iterator[Entry]:
        for task in self.source.tasks(self.columns):
            yield from task.convert(self._samples_of)

    def _samples_of(self, records: Chunk) -> Iterator[Entry]:
        source, tree, is_flat = self.source, self.tree, self.source.options.is_flat
        parts = source.parts.of_each(records)
        groups = (
            [{GROUP: clean_label(value)} for value in records.values(source.group)] if source.group else None
        )
        for row, (path, label) in enumerate(source.columns.pairs(records)):
            image = self._resolver.file(path)
            name = image.name
            if path == source.columns.paths and not source.columns.is_text:
                yield Count("repeated header lines left out")
            elif not name.startswith(self._top):
                continue
            elif not path or (label is None and not is_flat):
                reason = "it does not mark just one class" if path else "it has no path"
                yield BadSample(records.where(row), reason, images=[name])
            else:
                if self._class_folders is not None:
                    label = tree.readable(folder_of(name.removeprefix(self._class_folders)).partition("/")[0])
                values = groups[row] if groups else None
                yield ImageSample(
                    image, records.where(row), "" if is_flat else label or "", parts[row], values=values
                )


def _shaped(split: _Split | None, copy: str, shown: str, records: Chunk) -> list[Chunk]:
    """Lines of plain text become two columns, and a copy of a list gets the name of its original."""
    if split:
        pairs = [split(line or "") for name in records.columns for line in records.values(name)]
        records = replace(
            records, columns={PATH: [path for path, _ in pairs], REST: [rest for _, rest in pairs]}
        )
    where = records.where
    return [records if copy == shown else replace(records, where=lambda row: where(row).replace(copy, shown))]


def _is_usual(found: Resolver) -> bool:
    """Whether a folder is named for images or for a part, so that its files do not match by mere chance."""
    return bool(found.further) or all(
        only_wraps(name) or role_in(name) for name in found.home.split("/")[:-1]
    )


def _open_list(path: Path, encoding: str | None, *, as_written: bool = False) -> Reader:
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
    if as_written and PATH_THEN_QUOTE.fullmatch(first) and not has_header:
        return as_text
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
