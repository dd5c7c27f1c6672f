"""Columns of paths, whose files become the values."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from mrtool._util.display import MIB
from mrtool.inputs.reader import Reader
from mrtool.inputs.streams import is_lasting_file
from mrtool.inputs.trees import UnreadableError, read_file
from mrtool.media.masks import PALETTE_FILES, is_palette_png
from mrtool.model.chunks import Chunk, Item, Reject, Task, gathered
from mrtool.sources.table.converter import Converter

_FILES_IN_A_TASK = 256


@dataclass(frozen=True)
class Loader:
    """The table is small beside its files, so the parent reads it and the workers read the files."""

    reader: Reader
    converter: Converter
    wanted: Collection[str] | None
    root: Path | None
    """Where relative paths start, if not at the folder of their table."""

    def tasks(self) -> Iterator[Task]:
        for folder, items, size in self._converted():
            rows = sum(len(item) for item in items if isinstance(item, Chunk))
            others: list[Item] = []
            for item in items:
                if not isinstance(item, Chunk):
                    others.append(item)
                    continue
                for part in map(_detached, item.pieces(_FILES_IN_A_TASK)):
                    yield Task(partial(_load, others, part, self._fields, folder), size * len(part) // rows)
                    others = []
            if others:
                yield Task(partial(iter, others), 0)

    def files(self) -> Iterator[Path]:
        for folder, items, _ in self._converted():
            for chunk in (item for item in items if isinstance(item, Chunk)):
                yield from (_path(folder, name) for key in self._fields for name in chunk.columns[key])

    def notes(self) -> list[str]:
        """A warning if the first row has what may be a mask. The summary counts all such files."""
        for path in islice(self.files(), len(self._fields)):
            if isinstance(content := _content(Path(), str(path)), bytes) and is_palette_png(content):
                return [
                    f"{path} is a palette PNG. If it is a mask, a trainer that decodes it gets colours or grey "
                    "levels, not its class ids. mrtool convert masks keeps the ids."
                ]
        return []

    @property
    def _fields(self) -> dict[str, str]:
        return {key: target.field.name for key, target in self.converter.targets.items() if target.is_path}

    def _converted(self) -> Iterator[tuple[Path, list[Item], int]]:
        for path, task in self.reader.tasks_by_file(self.wanted, MIB):
            folder = self.root or (path.parent if is_lasting_file(path) else Path())
            yield folder, list(task.convert(self.converter.convert)), task.size


def _detached(chunk: Chunk) -> Chunk:
    """The same chunk in a form that can be pickled."""
    return replace(chunk, where=list(map(chunk.where, range(len(chunk)))).__getitem__)


def _path(folder: Path, name: str) -> Path:
    """A table that was made on Windows has backslashes."""
    path = folder / name
    return folder / name.replace("\\", "/") if "\\" in name and not os.path.lexists(path) else path


def _load(before: list[Item], chunk: Chunk, fields: Mapping[str, str], folder: Path) -> Iterator[Item]:
    def read(row: int) -> tuple[tuple[int, dict[str, bytes]], int] | Reject:
        contents = {}
        for key, name in fields.items():
            if isinstance(content := _content(folder, chunk.columns[key][row]), str):
                return Reject(chunk.where(row), content, name)
            contents[key] = content
        return (row, contents), sum(map(len, contents.values()))

    def chunk_of(rows: list[tuple[int, dict[str, bytes]]]) -> Chunk:
        part = chunk[rows[0][0] : rows[-1][0] + 1]
        loaded = {key: [contents[key] for _, contents in rows] for key in fields}
        palettes = np.array([sum(map(is_palette_png, contents.values())) for _, contents in rows])
        counts = {**part.counts, PALETTE_FILES: palettes} if palettes.any() else part.counts
        return replace(part, columns={**part.columns, **loaded}, counts=counts)

    yield from before
    yield from gathered(map(read, range(len(chunk))), chunk_of, MIB)


def _content(folder: Path, name: str) -> bytes | str:
    """The bytes of a file, or the reason why there are none."""
    if not name.strip():
        return "the path is empty"
    path = _path(folder, name)
    if not os.path.lexists(path):
        return f"there is no file {path}; --root sets the folder where paths start"
    try:
        return read_file(str(path))
    except UnreadableError as error:
        return f"{path}: {error}"
