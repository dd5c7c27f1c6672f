"""Parquet and Arrow. Columns stay Arrow arrays."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from mrtool._util.display import MIB
from mrtool.errors import DataError, require
from mrtool.inputs.nested_columns import arrow_names
from mrtool.inputs.records import at_rows, chunk_bytes, in_order
from mrtool.inputs.streams import Stream
from mrtool.model.chunks import Chunk, Item, Task

ARROW_FILE_MARK = b"ARROW1"

# A larger row group is decoded by the parent and dealt out, so that all workers have a share of it.
_TASKS_IN_A_GROUP = 16
_MOST_BATCH_ROWS = 65_536
_SAMPLED_ROWS = 16
_JSON = "extension<arrow.json>"


class _ArrowLike:
    """What the two formats share."""

    notes = ()
    kind: str

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._holding = ExitStack()
        # A pipe cannot be opened again, so its copy lasts as long as this object.
        self._copy = None if stream.is_file else self._holding.enter_context(stream.seekable())
        with self._open() as file:
            self.schema = self._schema(file)
            self.columns: list[str] = self.schema.names
        for names in (self.columns, arrow_names(self.schema)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise DataError(f"{stream.name}: two columns are named {twice[0]}. Rename one.")

    def __del__(self) -> None:
        self._holding.close()

    def _schema(self, file: IO[bytes]) -> Any:
        raise NotImplementedError

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file = self._copy or stack.enter_context(self._stream.seekable())
            file.seek(0)
            stack.enter_context(_explaining(self._stream.name, self.kind))
            yield file

    def _chosen(self, columns: Collection[str] | None) -> list[str]:
        """The columns to read. There is at least one, so that the rows can be counted."""
        return [name for name in self.columns if columns is None or name in columns] or self.columns[:1]

    def _stored_size(self) -> int:
        return self._stream.path.stat().st_size if self._stream.is_file else 0


class ParquetFile(_ArrowLike):
    kind = "Parquet"

    def _schema(self, file: IO[bytes]) -> Any:
        return _parquet(file).schema_arrow

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        name, chosen, stored = self._stream.name, self._chosen(columns), self._stored_size()
        with self._open() as file:
            parquet = _parquet(file)
            total, first = max(parquet.metadata.num_rows, 1), 0
            row_bytes = _row_bytes(parquet, chosen)
            _release_memory()
            for groups, rows, unpacked in _runs_of_groups(parquet.metadata, row_bytes, size):
                # Rows that are each as large as a task would be copied several times on their way to a worker.
                if self._stream.is_seekable and not _TASKS_IN_A_GROUP * size < unpacked < rows * size:
                    step = _rows_in(chunk_bytes(len(chosen)), rows, unpacked)
                    read = partial(
                        _read_groups, self._stream.path, name, groups, chosen, first, first + rows, step
                    )
                    yield Task(read, _share(stored, first, rows, total))
                    first += rows
                    continue
                for batch in parquet.iter_batches(_rows_in(size, rows, unpacked), groups, chosen):
                    yield _task_holding(batch, name, first, _share(stored, first, len(batch), total))
                    first += len(batch)


class ArrowFile(_ArrowLike):
    """The file form, also called Feather, and the stream form, which Hugging Face's datasets writes."""

    kind = "Arrow"

    def _schema(self, file: IO[bytes]) -> Any:
        return _ipc(file)[0]

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        pyarrow, chosen = require("pyarrow", "tables"), self._chosen(columns)
        first, unreported = 0, self._stored_size()
        with self._open() as file:
            for batches in _runs_of_batches(_ipc(file)[1], size):
                table = pyarrow.Table.from_batches(batches).select(chosen)
                step = max(1, len(table) * 2 * size // max(table.nbytes, 2 * size))
                for start in range(0, len(table), step):
                    part = table.slice(start, step)
                    share = min(unreported, part.nbytes)
                    yield _task_holding(part.combine_chunks(), self._stream.name, first + start, share)
                    unreported -= share
                first += len(table)


@contextmanager
def _explaining(name: str, kind: str) -> Iterator[None]:
    pyarrow = require("pyarrow", "tables")
    try:
        yield
    except MemoryError:
        raise DataError(
            f"{name} claims a batch that does not fit in memory. If it is damaged, get it again."
        ) from None
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DataError(
            f"{name} cannot be read as {kind} ({cause}). If it is cut short, get it again."
        ) from None


def _parquet(file: IO[bytes]) -> Any:
    parquet = require("pyarrow.parquet", "tables")
    return parquet.ParquetFile(file, buffer_size=MIB, pre_buffer=False, page_checksum_verification=True)


def _ipc(file: IO[bytes]) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches."""
    ipc = require("pyarrow.ipc", "tables")
    is_file_form = file.read(len(ARROW_FILE_MARK)) == ARROW_FILE_MARK
    file.seek(0)
    reader = ipc.open_file(file) if is_file_form else ipc.open_stream(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file_form else reader


def _row_bytes(parquet: Any, columns: Sequence[str]) -> int:
    """The mean size of the first rows. A file states only the sizes before dictionaries are expanded."""
    sample = next(parquet.iter_batches(_SAMPLED_ROWS, columns=columns, use_threads=False), None)
    if not sample:
        return 0
    # A column that stays a dictionary in memory would count all of that for these few rows.
    sizes = (getattr(column, "indices", column).nbytes for column in sample.columns)
    return int(sum(sizes)) // len(sample)


def _runs_of_groups(metadata: Any, row_bytes: int, size: int) -> Iterator[tuple[list[int], int, int]]:
    """Neighbouring row groups of about `size` bytes together, with their rows and bytes."""
    groups, rows, unpacked = [], 0, 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        groups.append(number)
        rows += group.num_rows
        unpacked += max(group.total_byte_size, group.num_rows * row_bytes)
        if rows and (unpacked >= size or number == metadata.num_row_groups - 1):
            yield groups, rows, unpacked
            groups, rows, unpacked = [], 0, 0


def _runs_of_batches(batches: Iterator[Any], size: int) -> Iterator[list[Any]]:
    run, held = [], 0
    for batch in batches:
        batch.validate(full=True)
        run.append(batch)
        held += batch.nbytes
        if held >= size:
            yield run
            run, held = [], 0
    if run:
        yield run


def _rows_in(size: int, rows: int, unpacked: int) -> int:
    return max(1, min(rows * size // max(unpacked, 1), _MOST_BATCH_ROWS))


def _share(stored: int, first: int, rows: int, total: int) -> int:
    return stored * (first + rows) // total - stored * first // total


def _read_groups(
    path: Path, name: str, groups: Sequence[int], columns: Sequence[str], first: int, end: int, step: int
) -> Iterator[Item]:
    with path.open("rb") as file, _explaining(name, ParquetFile.kind):
        batches = _parquet(file).iter_batches(step, groups, columns, use_threads=False)
        for batch in batches:
            if first + len(batch) == end:
                batches.close()
                _release_memory()
            yield from _records(batch, name, first)
            first += len(batch)


def _release_memory() -> None:
    """Reading Parquet takes three times the room of the rows, which Arrow keeps afterwards. A row may be huge."""
    require("pyarrow", "tables").default_memory_pool().release_unused()


def _task_holding(rows: Any, name: str, first: int, share: int) -> Task:
    """Pickling a slice would copy all the memory that it is a slice of."""
    pyarrow = require("pyarrow", "tables")
    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, rows.schema) as writer:
        writer.write(rows)
    return Task(partial(_read_held, sink.getvalue().to_pybytes(), name, first), share)


def _read_held(data: bytes, name: str, first: int) -> Iterator[Item]:
    for batch in require("pyarrow.ipc", "tables").open_stream(data):
        yield from _records(batch, name, first)
        first += len(batch)


def _records(batch: Any, name: str, first: int) -> Iterator[Item]:
    with _explaining(f"{name}, from row {first},", "a table"):
        batch.validate(full=True)
        columns = dict(zip(batch.schema.names, map(_with_json_read, map(_without_views, batch.columns))))
    return in_order(Chunk(columns, at_rows(name, first), length=len(batch)), batch.nbytes)


def _without_views(column: Any) -> Any:
    """Arrow cannot choose rows of the views that Polars writes, and some of its versions cannot cast them."""
    plain = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(column.type))
    return require("pyarrow", "tables").array(column.to_pylist(), plain) if plain else column


def _with_json_read(column: Any) -> Any:
    """The library datasets stores values of mixed types as JSON. A column with such values becomes a list."""
    if _JSON not in str(column.type):
        return column
    return [_read_json(value, column.type) for value in column.to_pylist()]


def _read_json(value: Any, kind: Any) -> Any:
    if isinstance(value, dict):
        return {key: _read_json(item, kind[key].type) for key, item in value.items() if item is not None}
    if isinstance(value, list) and hasattr(kind, "value_field"):
        return [_read_json(item, kind.value_type) for item in value]
    if isinstance(value, str) and str(kind) == _JSON:
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
