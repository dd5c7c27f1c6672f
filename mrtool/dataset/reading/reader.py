"""A set as a sequence of rows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, SupportsIndex, TypeVar, overload

import numpy as np

from mrtool._util.arguments import whole_number
from mrtool._util.display import brief, counted, listed
from mrtool._util.files import PathLike
from mrtool._util.notebook import ShownInNotebooks
from mrtool._util.notes import log
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.batches import Batches, Epoch
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.picker import Columns, RowPicker
from mrtool.dataset.reading.scan import scan_group
from mrtool.dataset.sets import ShardSet, check_is_whole, unreadable
from mrtool.errors import FormatError, UsageError
from mrtool.format import records
from mrtool.format.header import Header
from mrtool.format.pages import RowGroup
from mrtool.format.records import Records
from mrtool.model.batch import Batch, Row
from mrtool.model.ragged import Array
from mrtool.model.schema import Schema

_Decoded = TypeVar("_Decoded")


def open(path: PathLike, *, verify: bool = True) -> Dataset:
    """Open a set by any shard, its `.db`, its name without the number, or a folder that holds only it.

    With `verify=False`, the data is not compared with its checksums, so damage may give wrong values.
    """
    return Dataset(find_set(path), verify=verify)


def read_batches(path: Path, header: Header, *, verify: bool = True) -> Iterator[Batch]:
    """The rows of one shard, checked against its checksums and its schema."""
    return read_groups(DataFile(path, header, verify=verify), header.row_groups)


def read_groups(
    shard: DataFile, groups: Iterable[RowGroup], wanted: Schema | None = None
) -> Generator[Batch]:
    """The rows of some row groups, or only their `wanted` fields, checked in the same way."""
    schema, packed = shard.header.schema, shard.header.packed
    return scanned(shard, groups, lambda stored: records.decode(stored, schema, packed=packed, wanted=wanted))


def scanned(
    shard: DataFile, groups: Iterable[RowGroup], decode: Callable[[Records], _Decoded]
) -> Generator[_Decoded]:
    """What `decode` makes of each stretch of records, once its checksum holds."""
    with _stretches(shard, groups) as stretches:
        yield from map(decode, stretches)


@contextmanager
def _stretches(shard: DataFile, groups: Iterable[RowGroup]) -> Iterator[Iterator[Records]]:
    """A fault in reading or in decoding them is explained as one of the shard."""
    header = shard.header
    with closing(shard.twin()) as file:
        try:
            yield (
                some for group in groups for _, some in scan_group(file, header, group, check=shard.verify)
            )
        except FormatError as error:
            raise unreadable(shard.path, error) from None


class Dataset(ShownInNotebooks):
    """The rows of a set, each a dict whose values have the declared dtype and shape. Made by `mrtool.open`.

    It can be pickled, forked and shared by threads. Every way to read verifies checksums, where the set has them.
    If a shard is replaced meanwhile, a read gives the old rows or raises `DataError`.
    """

    def __init__(self, found: ShardSet, *, verify: bool = True) -> None:
        self._headers = found.checked_headers()
        self._paths = [path.absolute() for path in found.paths]
        for path, header in zip(found.paths, self._headers):
            check_is_whole(path, header)
        self._files = [DataFile(*shard, verify=verify) for shard in zip(self._paths, self._headers)]
        self._picker = RowPicker(self._files)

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
        return self._picker.count

    def __iter__(self) -> Iterator[Row]:
        for file in self._files:
            with _stretches(file, file.header.row_groups) as stretches:
                for stored in stretches:
                    yield from self._picker.decoder.rows(stored)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return self.__getitems__(np.arange(*index.indices(len(self))))
        row, count = operator.index(index), self._picker.count
        if not -count <= row < count:
            raise self._no_such_row(row)
        return self._picker.row(row % count)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Row]:
        """The rows at these indices. PyTorch's DataLoader fetches a batch with this."""
        return self._picker.rows(self._row_numbers(indices))

    def take(self, indices: Iterable[SupportsIndex], fields: Iterable[str] | None = None) -> Columns:
        """The rows at these indices, as a column for each field, or for each of `fields`.

        Numbers and arrays of a fixed shape come as one array with a row along its first axis. Strings, bytes
        and arrays with a -1 in their shape come as a list.
        """
        return self._picker_of(fields).columns(self._row_numbers(indices))

    def batches(
        self,
        size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        ranks: int = 1,
        start: int = 0,
        drop_last: bool = False,
        fields: Iterable[str] | None = None,
    ) -> Batches:
        """One pass over the set, in batches of `size` rows that have the form of `take`.

        The order of a shuffle follows from `seed` and the number of rows alone, so give each epoch its own seed,
        and all ranks the same. Each of the `ranks` gets the same number of batches, and no row is given twice.
        `start` is the number of batches to pass over, which are not read. `drop_last` gives full batches only.
        """
        size, ranks = whole_number(size, "size", 1), whole_number(ranks, "ranks", 1)
        rank, seed = whole_number(rank, "rank", 0, ranks - 1), whole_number(seed, "seed", 0)
        epoch = Epoch(len(self), size, seed if shuffle else None, rank, ranks, drop_last)
        start = whole_number(start, "start", 0, epoch.batches)
        if epoch.rows_left_out and not (drop_last and epoch.batches):
            log.warning(
                f"This pass leaves out {counted(epoch.rows_left_out, 'row')} of {len(self):,}, "
                f"since they do not make another batch for {counted(ranks, 'rank')}."
            )
        return Batches(self._picker_of(fields), epoch, start)

    def close(self) -> None:
        """Close the files that were opened to read rows by number. They are opened again if they are needed."""
        self._picker.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<mrtool.Dataset {self._paths[0].name}: {len(self):,} rows of {', '.join(self.schema)}>"

    def _picker_of(self, fields: Iterable[str] | None) -> RowPicker:
        if fields is None:
            return self._picker
        schema = self._headers[0].schema
        names = dict.fromkeys([fields] if isinstance(fields, str) else fields)
        if not names or not all(name in schema for name in names):
            raise UsageError(f"fields is {brief(list(names))}, but must name some of {listed(schema.names)}.")
        return self._picker.only(schema.only(names))

    def _row_numbers(self, indices: Iterable[SupportsIndex]) -> Array:
        rows = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
        if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
            raise TypeError("Indices must be a flat sequence of integers. For a mask, use numpy.flatnonzero.")
        if not len(rows):
            return rows.astype(np.int64)
        for row in (int(rows.min()), int(rows.max())):
            if not -len(self) <= row < len(self):
                raise self._no_such_row(row)
        return rows.astype(np.int64) % len(self)

    def _no_such_row(self, row: int) -> IndexError:
        return IndexError(f"There is no row {row:,} among {len(self):,}.")
