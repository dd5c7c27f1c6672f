"""NumPy files that each hold one sample, in folders that are classes or fields."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from mrtool._util.display import KIB, counted, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.detection import format_by_name
from mrtool.inputs.formats.numpy_files import LONE_COLUMN, NumpyFile
from mrtool.inputs.reader import TASK_BYTES, Reader
from mrtool.inputs.records import chunk_of_records
from mrtool.inputs.streams import Stream
from mrtool.inputs.trees import readable
from mrtool.model.chunks import Item, Reject, Task, gathered
from mrtool.model.parts import role_of
from mrtool.model.roles import CLASS

_FILE_NAME = "file_name"
_SHARD_WORDS = {"part", "shard", "chunk", "batch", "block", "of"}
_LIKE_A_FIELD = re.compile(
    r"(image|img|mask|label|target|input|output|feature|annotation|depth|seg|gt|x|y|hr|lr|noisy|clean)s?",
    re.IGNORECASE,
)
# Opening a file takes about as long as reading this much of it.
_COST_OF_A_FILE = 16 * KIB


class _FilePlace(NamedTuple):
    """Where a file lies among the others."""

    folder: str
    """The first folder that is no part like train. It is empty if there is none."""
    key: tuple[str, ...]
    """The rest of the path, which the files of one sample share."""
    name: str


class _ArraySample(NamedTuple):
    files: Mapping[str, Path | None]
    """The file of each column, or None where one is missing."""
    values: Mapping[str, Any]


def check_are_shards(paths: Sequence[Path]) -> None:
    """Stop at several NumPy files, unless their names show that they are pieces of one table."""
    if len(paths) < 2 or not all(map(_is_numpy, paths)):
        return
    places = _places(paths)
    folders = {place.folder for place in places.values()}
    keys = {place.key for place in places.values()}
    if len(folders) == 1 and all(map(_is_named_like_a_shard, keys)):
        return
    ways = [Advice("If each file is one sample", per_file=True)]
    if len(folders) > 1 and len(keys) < len(paths):
        as_classes = Advice(
            "If each file is one sample, and its folder its class", per_file=True, folders="classes"
        )
        as_fields = Advice(
            "If the files of one name are one sample together", per_file=True, folders="fields"
        )
        ways = [as_fields, as_classes] if _are_fields(places) else [as_classes, as_fields]
    raise DataError(
        f"The input is {counted(len(paths), 'NumPy file')}, such as {paths[0]}. Each may be one sample, or hold many.",
        *ways,
        Advice("If each file holds rows along its first axis", per_file=False),
    )


class SampleFiles(Reader):
    """A reader of NumPy files that makes a row of each, or of those that share a name."""

    def arrange(self, folders: str | None) -> None:
        """`folders` says whether they are `classes` or `fields`. By default their names tell."""
        if others := [path for path in self.paths if not _is_numpy(path)]:
            raise UsageError(f"--per-file is for npy and npz files, not for {listed(others, 3)}.")
        self._places = _places(self.paths)
        self._folders = sorted({place.folder for place in self._places.values()})
        if "" in self._folders and len(self._folders) > 1:
            stray = next(path for path, place in self._places.items() if not place.folder)
            raise DataError(
                f"{stray} is in none of the folders {listed(self._folders[1:])}. Move it into one."
            )
        self._has_fields = folders == "fields" if folders else _are_fields(self._places)
        if len(self._folders) > 1 and not folders:
            taken, other = ("fields", "classes") if self._has_fields else ("classes", "fields")
            self.notes.append(
                f"Took the folders {listed(self._folders)} as {taken}. If they are {other}, add --folders {other}."
            )
        self.columns = list(self.first_records().columns)

    def class_names(self) -> dict[str, list[str]]:
        return {CLASS: self._folders} if len(self._folders) > 1 and not self._has_fields else {}

    def of_files(self, paths: list[Path]) -> Reader:
        part = super().of_files(paths)
        part.columns = self.columns
        return part

    def _tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        samples: list[_ArraySample] = []
        stored = 0
        for sample in self._joined() if self._has_fields else self._labelled():
            samples.append(sample)
            stored += sum(path.stat().st_size for path in sample.files.values() if path)
            if stored + len(samples) * _COST_OF_A_FILE >= size:
                yield Task(partial(_read, samples), stored)
                samples, stored = [], 0
        if samples:
            yield Task(partial(_read, samples), stored)

    def _labelled(self) -> Iterator[_ArraySample]:
        labels = {name: label for label, name in enumerate(self.class_names().get(CLASS, ()))}
        for path in self.paths:
            place = self._places[path]
            label = {CLASS: labels[place.folder]} if labels else {}
            yield _ArraySample({LONE_COLUMN: path}, {**label, _FILE_NAME: place.name})

    def _joined(self) -> Iterator[_ArraySample]:
        by_key: dict[tuple[str, ...], dict[str, Path]] = {}
        for path in self.paths:
            place = self._places[path]
            by_key.setdefault(place.key, {})[place.folder] = path
        for key, found in by_key.items():
            files = {folder or LONE_COLUMN: found.get(folder) for folder in self._folders}
            yield _ArraySample(files, {_FILE_NAME: "/".join(key)})


def _is_numpy(path: Path) -> bool:
    return format_by_name(path) in ("npy", "npz")


def _places(paths: Sequence[Path]) -> dict[Path, _FilePlace]:
    whole = {path: Path(os.path.abspath(path)).parts for path in paths}  # noqa: PTH100
    levels = zip(*(steps[:-1] for steps in whole.values()))
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    places = {}
    for path, steps in whole.items():
        *folders, file = map(readable, steps[shared:])
        name = "/".join([*folders, file])
        folder = next((folder for folder in folders if not role_of(folder)), "")
        if folder:
            folders.remove(folder)
        places[path] = _FilePlace(folder, (*folders, file), name)
    return places


def _is_named_like_a_shard(key: tuple[str, ...]) -> bool:
    words = re.findall(r"[^\W\d_]+", Path(key[-1]).stem.lower())
    is_a_part = any(map(role_of, words)) and not re.search(r"\d", key[-1])
    return is_a_part or not _SHARD_WORDS.isdisjoint(words)


def _are_fields(places: Mapping[Path, _FilePlace]) -> bool:
    """Classes may number their files alike, so folders are fields only if they also have such names."""
    folders = {place.folder for place in places.values()}
    keys = {place.key for place in places.values()}
    return len(keys) < len(places) and any(map(_LIKE_A_FIELD.fullmatch, folders))


def _read(samples: Sequence[_ArraySample]) -> Iterator[Item]:
    return gathered(map(_record, samples), chunk_of_records, TASK_BYTES)


def _record(sample: _ArraySample) -> tuple[tuple[str, dict[str, Any]], int] | Reject:
    where = str(next(filter(None, sample.files.values())))
    arrays = {}
    for column, path in sample.files.items():
        if path is None:
            return Reject(where, f"the folder {column} has no file of that name")
        try:
            found = NumpyFile(Stream(path)).whole_arrays()
        except DataError as error:
            return Reject(where, str(error).rstrip("."))
        for name, array in found.items():
            if name in sample.values:
                raise DataError(
                    f"{path} has an array called {name}, which the file's place gives too. Rename it."
                )
            arrays[_column_name(column, name)] = array
    return (where, {**arrays, **sample.values}), sum(array.nbytes for array in arrays.values())


def _column_name(folder: str, array: str) -> str:
    names = [name for name in (folder, array) if name != LONE_COLUMN]
    return "_".join(names) or LONE_COLUMN
