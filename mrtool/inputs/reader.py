"""All inputs of a conversion as one sequence of tasks."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from pathlib import Path

from mrtool._util.display import KIB, MIB, listed
from mrtool._util.files import PathLike, path_list
from mrtool._util.notes import merged_by_file
from mrtool.errors import DataError, MrtoolError
from mrtool.inputs.blocks import NotTextError
from mrtool.inputs.detection import format_by_name, open_records, stream_of
from mrtool.inputs.exclusion import Exclusion
from mrtool.inputs.file_search import find_files
from mrtool.inputs.formats.csv_files import CsvFile
from mrtool.inputs.formats.megatron_files import index_for
from mrtool.inputs.nested_columns import inner_names, is_within, with_inner
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.records import Opened, joined
from mrtool.inputs.row_filter import RowFilter
from mrtool.inputs.saved_datasets import class_names
from mrtool.inputs.streams import Stream, is_lasting_file
from mrtool.model.chunks import Chunk, Item, Reject, Task

TASK_BYTES = 4 * MIB

# Opening a file takes about as long as reading this much of it.
_COST_OF_A_FILE = 4 * KIB
_SMALL_FILES_IN_A_TASK = 8
_FILES_SEARCHED_FOR_COLUMNS = 20
_FILES_SEARCHED_FOR_NOTES = 1000
_SAMPLE_BYTES, _SAMPLE_ROWS = 64 * KIB, 200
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
        exclusion: Exclusion | None = None,
    ) -> None:
        options = options or ReadOptions()
        or_any = default == "text" or bool(options.format)
        inputs = [index_for(name) or name for name in path_list(inputs)]
        self.found = found = find_files(
            inputs,
            partial(_is_wanted, options.format, default),
            _KINDS[default],
            exclusion or Exclusion(),
            or_any=or_any,
        )
        # The index of a Megatron pair stands for both of its files.
        self._data_files = {
            p: p.with_suffix(".bin") for p in found.files if p.suffix == ".idx" and index_for(p)
        }
        watch([*found.files, *self._data_files.values()])
        found.leave_out(set(self._data_files.values()))
        self.paths = found.files
        self.notes = found.notes
        self.filters: tuple[RowFilter, ...] = ()
        self._opener = _Opener(options, default, len(self.paths) > 1)
        self._pipes = {p: stream_of(p, options) for p in self.paths if not is_lasting_file(p)}
        if keep:
            self._pipes = {
                path: pipe.kept_in(keep(f"pipe-{number}"))
                for number, (path, pipe) in enumerate(self._pipes.items())
            }
        self._sizes = [self._size_of(path) for path in self.paths]
        self._opened: dict[Path, Opened | Reject] = {}
        self.format = options.format or default
        self.columns: Sequence[str] = ()
        """The columns of `first`, which is the first file that has any. In JSON, its first records tell them."""
        self.first: Opened | None = None
        self._look_at_start()
        self.notes += merged_by_file(list(self._notes_of_files()))

    @property
    def total(self) -> int | None:
        """The size of all files on disk, which is unknown if there is a pipe."""
        return None if None in self._sizes else sum(filter(None, self._sizes))

    @cached_property
    def sample(self) -> Chunk:
        """A few of the first records. There are none of a pipe that cannot be read twice."""
        # A fault is told when the rows are read, which a limit may prevent.
        with suppress(MrtoolError):
            return self.first_records(_SAMPLE_BYTES)[:_SAMPLE_ROWS] if self.can_be_reread else Chunk({}, str)
        return Chunk({}, str)

    @property
    def can_be_reread(self) -> bool:
        return all(pipe.is_file for pipe in self._pipes.values())

    def samples(self) -> Iterator[Chunk]:
        """A few records of each file that has a column which the files before it lack."""
        yield self.sample
        known = set(self.columns)
        for path in (
            self.paths[1:_FILES_SEARCHED_FOR_NOTES] if self.can_be_reread and self.format != "text" else ()
        ):
            with suppress(MrtoolError):
                if not known.issuperset((file := self.of_files([path])).columns):
                    known.update(file.columns)
                    yield file.sample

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

    def first_records(self, size: int = TASK_BYTES) -> Chunk:
        """The first good records, or none. This uses up a pipe that is not kept."""
        items = (item for task in self.tasks(size=size) for item in task.read())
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

    def of_files(self, paths: list[Path]) -> Reader:
        """A reader of some of the files."""
        part, sizes = self._copy(), dict(zip(self.paths, self._sizes))
        part.paths, part._sizes = paths, [sizes[path] for path in paths]
        part._opened = {path: opened for path, opened in self._opened.items() if path in self._pipes}
        part.first, part.columns = None, ()
        part._look_at_start()
        return part

    def without(self, columns: Collection[str]) -> Reader:
        """A reader that does not offer these columns."""
        part = copy(self)
        part.columns = [name for name in self.columns if name not in columns]
        return part

    def of_rows(self, chosen: RowFilter) -> Reader:
        """A reader of some of the records."""
        part = self._copy()
        part.filters = (*self.filters, chosen)
        return part

    def tasks(
        self, columns: Collection[str] | None = None, size: int = TASK_BYTES, inner: Collection[str] = ()
    ) -> Iterator[Task]:
        """The tasks in order, each of about `size` bytes. Other columns than those named may be left out.

        A dotted name gives a column inside another. Those of `inner` are given besides all columns.
        """
        return self._filtered(partial(self._tasks, size=size), columns, inner)

    def tasks_by_file(self, columns: Collection[str] | None, size: int) -> Iterator[tuple[Path, Task]]:
        """Like `tasks`, but each task stays within one file, and comes with that file's path."""
        for path, opened in self.each_file():
            yield from (
                (path, task) for task in self._filtered(partial(_tasks_of, opened, size=size), columns, ())
            )

    def _copy(self) -> Reader:
        twin = copy(self)
        for cached in ("sample", "inner_columns"):
            vars(twin).pop(cached, None)
        return twin

    def _filtered(
        self,
        tasks: Callable[[Collection[str] | None], Iterator[Task]],
        columns: Collection[str] | None,
        inner: Collection[str],
    ) -> Iterator[Task]:
        deciding = [chosen.column for chosen in self.filters]
        columns = None if columns is None else [*dict.fromkeys([*columns, *deciding])]
        for task in with_inner(tasks, columns, [*inner, *deciding]):
            yield reduce(lambda earlier, chosen: chosen.applied_to(earlier), self.filters, task)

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
            if path not in self._pipes or path not in self._opened:
                self.format, self._opened[path] = self._open(path)
            opened = self._opened[path]
            if not isinstance(opened, Reject) and (columns := opened.columns):
                self.first, self.columns = opened, columns
                break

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
