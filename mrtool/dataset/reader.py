"""A set as a sequence of rows."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from itertools import accumulate
from pathlib import Path
from typing import Any, SupportsIndex, overload

from mrtool._util.files import PathLike
from mrtool.dataset.data_file import DataFile
from mrtool.dataset.discovery import find_set
from mrtool.dataset.lookup import RowLookup
from mrtool.dataset.scan import scan_group
from mrtool.dataset.sets import ShardSet, unreadable
from mrtool.errors import FormatError
from mrtool.format import records
from mrtool.format.header import Header
from mrtool.format.pages import RowGroup
from mrtool.model.batch import Batch, Row


def open(path: PathLike) -> Dataset:
    """Open a set by any shard, its `.db`, its name without the number, or a folder that holds only it."""
    return Dataset(find_set(path))


def read_batches(path: Path, header: Header) -> Iterator[Batch]:
    """The rows of one shard, checked against its checksums and its schema."""
    return read_groups(DataFile(path, header), header.row_groups)


def read_groups(shard: DataFile, groups: Iterable[RowGroup]) -> Iterator[Batch]:
    """The rows of some row groups, checked in the same way."""
    header = shard.header
    with closing(shard.twin()) as file:
        try:
            for group in groups:
                for _, stored in scan_group(file, header, group):
                    yield records.decode(stored, header.schema, packed=header.packed)
        except FormatError as error:
            raise unreadable(shard.path, error) from None


class Dataset:
    """The rows of a set, each a dict whose values have the declared dtype and shape. Made by `mrtool.open`.

    It can be pickled, forked and shared by threads. Iteration verifies checksums; indexing does not.
    If a shard is replaced meanwhile, a read gives the old rows or raises `DataError`.
    """

    def __init__(self, found: ShardSet) -> None:
        self._headers = found.checked_headers()
        self._paths = [path.absolute() for path in found.paths]
        self._starts = [0, *accumulate(header.rows for header in self._headers)]
        for path, header in zip(found.paths, self._headers):
            if path.stat().st_size < header.data_end:
                raise unreadable(path, FormatError("it is shorter than its header says", "truncated"))
        self._files = list(map(DataFile, self._paths, self._headers))
        self._lookups = list(map(RowLookup, self._files))

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        """The fields, in the form that `Writer` and MindSpore's FileWriter take."""
        return self._headers[0].schema.to_json()

    @property
    def paths(self) -> list[Path]:
        """The data files, in order."""
        return list(self._paths)

    @property
    def metadata(self) -> Mapping[str, Any]:
        """What mrtool recorded in the header, such as `classes`. Empty for another writer's files."""
        return deepcopy(self._headers[0].metadata)

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Row]:
        for file in self._files:
            for batch in read_groups(file, file.header.row_groups):
                yield from map(_writable, batch.rows())

    @overload
    def __getitem__(self, index: SupportsIndex) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return [self[row] for row in range(*index.indices(len(self)))]
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row:,} among {len(self):,}.")
        row %= len(self)
        shard = bisect_right(self._starts, row) - 1
        path, header = self._paths[shard], self._headers[shard]
        try:
            stored = self._lookups[shard].read(row - self._starts[shard])
            return _writable(next(records.decode(stored, header.schema, packed=header.packed).rows()))
        except FormatError as error:
            raise unreadable(path, error) from None

    def close(self) -> None:
        """Close the files that indexing opened. They are opened again if they are needed."""
        for lookup in self._lookups:
            lookup.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<mrtool.Dataset {self._paths[0].name}: {len(self):,} rows of {', '.join(self.schema)}>"


def _writable(row: Row) -> Row:
    """Callers change arrays in place, and one that is kept should not hold on to its whole batch."""
    return {name: value.copy() if getattr(value, "ndim", 0) else value for name, value in row.items()}
