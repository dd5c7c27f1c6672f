"""All inputs of a conversion as one sequence of tasks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from mrtool._util.display import KIB, MIB, listed
from mrtool._util.files import PathLike, kind_of, path_list
from mrtool._util.notes import merged_by_file
from mrtool.errors import DataError
from mrtool.inputs.blocks import NotTextError
from mrtool.inputs.detection import format_by_name, open_records, stream_of
from mrtool.inputs.file_parts import chosen_parts
from mrtool.inputs.file_search import find_files
from mrtool.inputs.formats.csv_files import CsvFile
from mrtool.inputs.formats.megatron_files import index_for
from mrtool.inputs.nested_columns import inner_names, is_within, with_inner
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.records import Opened, joined
from mrtool.inputs.saved_datasets import class_names
from mrtool.inputs.streams import Stream, is_lasting_file
from mrtool.model.chunks import Chunk, Item, Reject, Task

TASK_BYTES = 4 * MIB

# Opening a file takes about as long as reading this much of it.
_COST_OF_A_FILE = 4 * KIB
_SMALL_FILES_IN_A_TASK = 8
_FILES_SEARCHED_FOR_COLUMNS = 20
_FILES_SEARCHED_FOR_NOTES = 1000
_HAVE_NOTES = ("csv", "tsv", "xlsx", "json", "jsonl", "text")
_KINDS = {
    "text": "text file",
    "csv": "CSV, TSV, xlsx, JSON, Parquet, Arrow or NumPy file",
    "tfrecord": "TFRecord file",
}


@dataclass(frozen=True)
class _Opener:
    options: ReadOptions
    default: str
    is_one_of_many: bool

    def open(self, stream: Stream) -> tuple[str, Opened] | Reject:
        try:
            return open_records(stream, self.options, self.default, self.is_one_of_many)
        except NotTextError:
            if not self.is_one_of_many:
                raise
            return Reject(stream.name, "the file is not text")


class Reader:
    """The records of files, folders, globs and `-`, which is stdin.

    `default` is the format, text or csv, of a file that neither its name nor its start tells.
    With `keep`, which names work files, pipes are copied, so that `tasks` can be drawn more than once.
    `watch` is given the files before any of them is read.
    """

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike],
        options: ReadOptions | None = None,
        *,
        default: str = "text",
        keep: Callable[[str], Path] | None = None,
        watch: Callable[[Iterable[PathLike]], None] = lambda _paths: None,
    ) -> None:
        options = options or ReadOptions()
        or_any = default == "text" or bool(options.format)
        inputs = [index_for(name) or name for name in path_list(inputs)]
        found = find_files(
            inputs, partial(_is_wanted, options.format, default), _KINDS[default], or_any=or_any
        )
        # The index of a Megatron pair stands for both of its files.
        self._data_files = {
            p: p.with_suffix(".bin") for p in found.files if p.suffix == ".idx" and index_for(p)
        }
        watch([*found.files, *self._data_files.values()])
        found.leave_out(set(self._data_files.values()))
        self.paths = found.files
        self.notes = found.notes
        self.left_out = Counter(kind_of(path.name) for path in found.others)
        """The number of files of each kind that are not read."""
        self._opener = _Opener(options, default, len(self.paths) > 1)
        self._pipes = {p: stream_of(p, options) for p in self.paths if not is_lasting_file(p)}
        if keep:
            self._pipes = {
                path: pipe.kept_in(keep(f"pipe-{number}"))
                for number, (path, pipe) in enumerate(self._pipes.items())
            }
        self._sizes = [self._size_of(path) for path in self.paths]
        self.total = None if None in self._sizes else sum(filter(None, self._sizes))
        """The size of all files on disk, which is unknown if there is a pipe."""
        self._opened: dict[Path, Opened | Reject] = {}
        self.format = options.format or default
        self.columns: Sequence[str] = ()
        """The columns of `first`, which is the first file that has any. In JSON, its first records tell them."""
        self.first: Opened | None = None
        self._look_at_start()

    @cached_property
    def inner_columns(self) -> list[str]:
        """The dotted names that the first file shows."""
        return inner_names(self.first)

    @property
    def shown_columns(self) -> str:
        return listed([*self.columns, *self.inner_columns], 20)

    def offers(self, name: str) -> bool:
        """Whether the first file has this column, at its top or inside another."""
        if name in self.columns or "." not in name:
            return name in self.columns
        known = (*self.columns, *self.inner_columns)
        item_of = re.sub(r"\.[0-9]+(\..*)?$", "", name)
        is_list = item_of != name and item_of in known and not isinstance(self.first, CsvFile)
        return is_list or any(is_within(column, name) for column in self.inner_columns)

    def first_records(self) -> Chunk:
        """The first good records, or none. This uses up a pipe that is not kept."""
        items = (item for task in self.tasks() for item in task.read())
        return next((item for item in items if isinstance(item, Chunk)), Chunk({}, str))

    def class_names(self) -> dict[str, list[str]]:
        """The names that the files give to the labels of each column. All files must agree."""
        names = class_names(self.first)
        for path, opened in self.each_file() if names else ():
            for column, theirs in class_names(opened).items():
                if names.get(column, theirs) != theirs:
                    raise DataError(
                        f"{path} numbers the classes of {column} as {listed(theirs)}, but an earlier file as "
                        f"{listed(names[column])}. Convert them one by one, as text with the same --classes."
                    )
        return names

    def parts(self, are_wanted: bool) -> dict[str, Reader]:
        """A reader for each of train, test and the like, or else one for all files under the empty name."""
        parts = chosen_parts(self.paths, self.notes.append, are_wanted=are_wanted)
        return {name: self._only(paths) for name, paths in parts.items()}

    def tasks(
        self, columns: Collection[str] | None = None, size: int = TASK_BYTES, inner: Collection[str] = ()
    ) -> Iterator[Task]:
        """The tasks in order, each of about `size` bytes. Other columns than those named may be left out.

        A dotted name gives a column inside another. Those of `inner` are given besides all columns.
        """
        return with_inner(partial(self._tasks, size=size), columns, inner)

    def tasks_by_file(self, columns: Collection[str] | None, size: int) -> Iterator[tuple[Path, Task]]:
        """Like `tasks`, but each task stays within one file, and comes with that file's path."""
        for path, opened in self.each_file():
            yield from (
                (path, task) for task in with_inner(partial(_tasks_of, opened, size=size), columns, ())
            )

    def _only(self, paths: list[Path]) -> Reader:
        part, sizes = copy(self), dict(zip(self.paths, self._sizes))
        part.paths, part._sizes = paths, [sizes[path] for path in paths]
        return part

    def _tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        small: list[Path] = []
        stored = 0
        for path, file_size in zip(self.paths, self._sizes):
            is_small = path not in self._pipes and (file_size or 0) * _SMALL_FILES_IN_A_TASK < size
            if small and (not is_small or stored + len(small) * _COST_OF_A_FILE >= size):
                yield Task(partial(_read_small_files, self._opener, small, columns), stored)
                small, stored = [], 0
            if is_small:
                small.append(path)
                stored += file_size or 0
            else:
                yield from _tasks_of(self._opened.get(path) or self._open(path)[1], columns, size)
        if small:
            yield Task(partial(_read_small_files, self._opener, small, columns), stored)

    def each_file(self) -> Iterator[tuple[Path, Opened | Reject]]:
        """Each file, opened, for callers that need its own schema or class names."""
        return ((path, self._opened.get(path) or self._open(path)[1]) for path in self.paths)

    def _size_of(self, path: Path) -> int | None:
        pipe = self._pipes.get(path)
        if path in self._data_files and self._data_files[path].is_file():
            return self._data_files[path].stat().st_size
        return None if pipe and not pipe.is_file else (pipe.path if pipe else path).stat().st_size

    def _open(self, path: Path) -> tuple[str, Opened | Reject]:
        opened = self._opener.open(self._pipes.get(path) or stream_of(path, self._opener.options))
        return (self.format, opened) if isinstance(opened, Reject) else opened

    def _look_at_start(self) -> None:
        for path in self.paths[:_FILES_SEARCHED_FOR_COLUMNS]:
            self.format, opened = self._open(path)
            self._opened[path] = opened
            if not isinstance(opened, Reject) and (columns := opened.columns):
                self.first, self.columns = opened, columns
                break
        self.notes += merged_by_file(list(self._notes_of_files()))

    def _notes_of_files(self) -> Iterator[str]:
        """A fault in a later file is told when its rows are reached, which a limit may prevent."""
        for path in self.paths[:_FILES_SEARCHED_FOR_NOTES]:
            if opened := self._opened.get(path):
                yield from getattr(opened, "notes", ())
            elif self.format in _HAVE_NOTES and is_lasting_file(path):
                with suppress(DataError):
                    yield from getattr(self._open(path)[1], "notes", ())


def _is_wanted(chosen: str | None, default: str, path: Path) -> bool:
    named = format_by_name(path)
    if chosen == "text":
        return True
    if path.suffix == ".idx" and not chosen:
        return default == "text" and index_for(path) is not None
    if chosen == "tfrecord" and re.fullmatch(r"[^.]*-\d+-of-\d+(\.gz)?", path.name):
        return True
    if chosen:
        return named is not None and (named == chosen or {named, chosen} == {"json", "jsonl"})
    return named not in (None, "tfrecord", *(("npy", "npz") if default == "text" else ("text",)))


def _tasks_of(opened: Opened | Reject, columns: Collection[str] | None, size: int) -> Iterator[Task]:
    if isinstance(opened, Reject):
        return iter([Task(partial(iter, [opened]), 0)])
    return opened.tasks(columns, size)


def _read_small_files(
    opener: _Opener, paths: Sequence[Path], columns: Collection[str] | None
) -> Iterator[Item]:
    def items() -> Iterator[Item]:
        for path in paths:
            opened = opener.open(stream_of(path, opener.options))
            for task in _tasks_of(opened if isinstance(opened, Reject) else opened[1], columns, TASK_BYTES):
                yield from task.read()

    return joined(items())
