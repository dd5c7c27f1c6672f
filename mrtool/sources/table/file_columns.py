"""Columns of paths, whose files become the values."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mrtool._util.display import MIB
from mrtool.errors import Advice, DataError
from mrtool.inputs.reader import Reader
from mrtool.inputs.streams import is_lasting_file
from mrtool.inputs.trees import UnreadableError, read_file
from mrtool.media.masks import is_palette_png
from mrtool.model.chunks import Chunk, Item, Reject, Task, gathered
from mrtool.sources.table.converter import Converter

_FILES_IN_A_TASK = 256
_FOR_MASKS = re.compile(r"mask|label|seg|annotation|^gt", re.IGNORECASE)


@dataclass(frozen=True)
class Loader:
    """The table is small beside its files, so the parent reads it and the workers read the files."""

    reader: Reader
    converter: Converter
    wanted: Collection[str] | None
    root: Path | None
    """Where relative paths start, if not at the folder of their table."""
    trusts_labels: bool
    """Whether a mask is stored even if a trainer would not decode it to its class ids."""

    def tasks(self) -> Iterator[Task]:
        for folder, items, size in self._converted():
            rows = sum(len(item) for item in items if isinstance(item, Chunk))
            others: list[Item] = []
            for item in items:
                if not isinstance(item, Chunk):
                    others.append(item)
                    continue
                for part in map(_detached, item.pieces(_FILES_IN_A_TASK)):
                    yield Task(
                        partial(_load, others, part, self._fields, folder, self.trusts_labels),
                        size * len(part) // rows,
                    )
                    others = []
            if others:
                yield Task(partial(iter, others), 0)

    def files(self) -> Iterator[Path]:
        for folder, items, _ in self._converted():
            for chunk in (item for item in items if isinstance(item, Chunk)):
                yield from (_path(folder, name) for key in self._fields for name in chunk.columns[key])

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


def _load(
    before: list[Item], chunk: Chunk, fields: Mapping[str, str], folder: Path, is_trusted: bool
) -> Iterator[Item]:
    def read(row: int) -> tuple[tuple[int, dict[str, bytes]], int] | Reject:
        contents = {}
        for key, name in fields.items():
            if isinstance(content := _content(folder, chunk.columns[key][row]), str):
                return Reject(chunk.where(row), content, name)
            if not is_trusted and _FOR_MASKS.search(name) and is_palette_png(content):
                raise DataError(
                    f"{chunk.where(row)}, field {name}: the file is a palette PNG. A trainer that decodes such a "
                    "mask gets shades in place of its class ids, which mrtool convert masks keeps.",
                    Advice("To store the files as they are", trust_labels=True),
                )
            contents[key] = content
        return (row, contents), sum(map(len, contents.values()))

    def chunk_of(rows: list[tuple[int, dict[str, bytes]]]) -> Chunk:
        part = chunk[rows[0][0] : rows[-1][0] + 1]
        loaded = {key: [contents[key] for _, contents in rows] for key in fields}
        return replace(part, columns={**part.columns, **loaded})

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
