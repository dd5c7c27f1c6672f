"""MindSpore's FileReader, over the reader that verifies checksums."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.reader import read_batches
from mrtool.format.header import Header
from mrtool.mindrecord.arguments import check_no_key, checked_path, shard_at
from mrtool.mindrecord.exceptions import ParamTypeError, ParamValueError, RefusalError, as_runtime_errors
from mrtool.model.batch import Batch, Row
from mrtool.model.schema import Schema

_Shards = Sequence[tuple[Path, Header]]


class FileReader:
    """A FileReader reads rows once, in order. One path stands for its whole set, and a list for only the files in it.

    `columns` chooses fields. `num_consumer` and `operator` have no effect. `verify` is as for `mrtool.open`.
    """

    def __init__(
        self,
        file_name: PathLike | list[PathLike],
        num_consumer: int = 4,
        columns: list[str] | None = None,
        operator: object = None,
        *,
        verify: bool = True,
    ) -> None:
        names = file_name if isinstance(file_name, list) else [file_name]
        paths = [Path(checked_path(name)) for name in names]
        if not paths:
            raise ParamValueError("file_name is an empty list.")
        if not (isinstance(num_consumer, int) and num_consumer >= 1):
            raise ParamValueError(f"num_consumer is {brief(num_consumer)}, but must be an int from 1 up.")
        if columns and not isinstance(columns, list):
            raise ParamTypeError(f"columns is {brief(columns)}, but must be a list of field names.")
        check_no_key()
        with as_runtime_errors():
            self._shards = _listed_shards(paths) if isinstance(file_name, list) else _linked_shards(paths[0])
        schema = self._shards[0][1].schema
        if unknown := [name for name in columns or () if name not in schema]:
            raise RefusalError(f"{paths[0]} has no field {listed(unknown)}, only {listed(schema.names)}.")
        fields = (*schema.raw_fields, *schema.blob_fields)
        chosen = Schema(tuple(field for field in fields if not columns or field.name in columns))
        self._rows = _rows(self._shards, chosen, verify)

    def get_next(self) -> Iterator[Row]:
        """Yield the rows that were not yet given. Scalars are Python's own numbers."""
        # With `yield from`, a loop that breaks off would close the rows for the next call too.
        for row in self._rows:  # noqa: UP028
            yield row

    def schema(self) -> dict[str, dict[str, Any]]:
        """All fields, whatever `columns` chose."""
        return dict(sorted(self._shards[0][1].schema.to_json().items()))

    def len(self) -> int:
        """The number of rows."""
        return sum(header.rows for _, header in self._shards)

    def close(self) -> None:
        """Close the open file. No more rows are given."""
        self._rows.close()


def _listed_shards(paths: Sequence[Path]) -> _Shards:
    shards = [(path.absolute(), shard_at(path).checked_header()) for path in paths]
    for path, header in shards:
        if header.schema.to_json() != shards[0][1].schema.to_json():
            raise RefusalError(f"{path} has other fields than {paths[0]}, so they cannot be read together.")
    return shards


def _linked_shards(path: Path) -> _Shards:
    # A shard that lists only itself is read alone, as in MindSpore, even if its neighbours continue it.
    if len(shard_at(path).checked_header().shard_addresses) == 1:
        return _listed_shards([path])
    found = find_set(path)
    return list(zip(map(Path.absolute, found.paths), found.checked_headers()))


def _rows(shards: _Shards, chosen: Schema, verify: bool) -> Generator[Row, None, None]:
    numbers = [field.name for field in chosen.raw_fields if field.is_number]
    with as_runtime_errors():
        for path, header in shards:
            for batch in read_batches(path, header, verify=verify):
                columns = {name: batch.columns[name] for name in chosen.names}
                for row in Batch(chosen, columns).rows(copy=True):
                    for name in numbers:
                        row[name] = row[name].item()
                    yield row
