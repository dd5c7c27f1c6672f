"""Writing a set from Python."""

from __future__ import annotations

import json
import os
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrtool._util.display import MIB
from mrtool._util.files import PathLike, writing_to
from mrtool._util.notes import log
from mrtool._util.threads import Threads
from mrtool.dataset.names import Naming
from mrtool.dataset.writing.appending.appender import Appender, wants_append
from mrtool.dataset.writing.appending.builder import AppendBuilder
from mrtool.dataset.writing.builder import SetBuilder
from mrtool.dataset.writing.encoding_queue import EncodingQueue
from mrtool.dataset.writing.forks import ForkedRows
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.overwrites import files_to_replace
from mrtool.dataset.writing.row_buffer import RowBuffer
from mrtool.dataset.writing.staging import Staging, undo_killed_appends
from mrtool.dataset.writing.written_set import WrittenSet
from mrtool.errors import DataError, OutputError, UsageError
from mrtool.format import records
from mrtool.format.records import Records
from mrtool.model.batch import Batch
from mrtool.model.casts import cast_or_raise, count_rows
from mrtool.model.metadata import Metadata
from mrtool.model.schema import Schema
from mrtool.model.schema_files import SchemaLike, load_schema

_BATCH_BYTES = 4 * MIB
_BATCH_ROWS = 1 << 14
# A record is smaller than this many times its values: a character can take four bytes.
_MOST_GROWTH = 8
# A program that appends the same rows twice means to, and is no rerun of itself.
_APPENDED: Counter[tuple[Path, str]] = Counter()


class Writer:
    """A Writer writes rows to a new set, which appears under its name only when `close` succeeds.

    Use it in a `with` block: if the block raises, nothing is left behind. A call that raises `DataError`
    adds no row, and the writer goes on working. Forks of the process that made it may write to it too.

    `schema` is a dict in MindSpore's form, a file or a built-in name; `sizes` fills its named sizes.
    `metadata` is JSON for the header, such as `{"classes": [...]}`. The rest is as for `convert`.

    With `append`, the rows go after those of the set at `path`, and `schema` may be None. Rows that an earlier
    process has appended already are not added twice, unless `append_again` is set.
    """

    _REMINDER = "Use it in a with block."

    def __init__(
        self,
        path: PathLike,
        schema: SchemaLike | None,
        *,
        shards: int | None = None,
        shard_size: int | str | None = None,
        index_fields: Sequence[str] | None = None,
        sizes: Mapping[str, int] | None = None,
        metadata: Mapping[str, Any] | None = None,
        geometry: str = "fit",
        like: PathLike | None = None,
        overwrite: bool = False,
        append: bool = False,
        append_again: bool = False,
    ) -> None:
        naming = Naming.for_output(path)
        if naming.has_split:
            raise UsageError(f"{path} holds {{split}}, but a Writer makes one set. Write the name out.")
        sharding = Sharding.chosen(shards, shard_size, geometry, like)
        given = None if schema is None else load_schema(schema, **(sizes or {}))
        if given and index_fields is not None:
            given = replace(
                given, index_fields=tuple([index_fields] if isinstance(index_fields, str) else index_fields)
            )
        append = wants_append(append, append_again, overwrite)
        self._start(
            naming.path,
            given,
            sharding,
            metadata or {},
            overwrite=overwrite,
            append=append,
            again=append_again,
        )

    def _start(
        self,
        path: Path,
        schema: Schema | None,
        sharding: Sharding,
        metadata: Mapping[str, Any],
        *,
        overwrite: bool,
        append: bool = False,
        again: bool = False,
    ) -> None:
        self._naming, self._sharding = Naming(path.absolute()), sharding
        self._metadata = _checked_metadata(metadata)
        self._sharding.check_meanings(Metadata.from_json(self._metadata))
        self._overwrite = overwrite
        # A row that may not fit in a page is encoded at once, so that the call that gave it fails.
        self._large_row = min(MIB, self._sharding.largest_record // _MOST_GROWTH)
        self._result: WrittenSet | None = None
        self._is_open, self._is_spoiled = True, False
        self._step = 16
        self._lock = threading.RLock()
        with ExitStack() as stack:
            self._staging = stack.enter_context(Staging(self._naming.root, self._naming.stem))
            self._appender = self._open_for_append(again) if append else None
            self._schema = self._settled(schema)
            self._buffer = self._new_buffer()
            self._forked = ForkedRows(self._staging.path("forked"), os.fspath(path))
            self._staging.resume(None)
            self._extends_old_set = bool(self._appender and self._appender.old)
            queue = EncodingQueue(self._staging, None if self._extends_old_set else sharding)
            self._queue = stack.enter_context(closing(queue))
            self._cleanup = stack.pop_all()
        self._if_forgotten = weakref.finalize(
            self, _abandon, self._cleanup, path, self._REMINDER, os.getpid()
        )

    @property
    def rows(self) -> int:
        """How many rows were taken so far. Those of forked processes count only from `close` on."""
        return self._queue.rows + len(self._buffer)

    def write(self, row: Mapping[str, Any]) -> None:
        """Add one row: a dict with a value for each field."""
        if self._forked.is_child:
            self._send_rows([row])
            return
        try:
            size = self._buffer.add(row)
        except DataError as error:
            raise DataError(f"{self._where(self.rows)}, {error}") from None
        # A lock would slow every row. Asking only now tells another thread that its row may have come too late.
        if not self._is_open:
            with self._lock:
                self._buffer.take()
                raise self._closed()
        if size >= self._large_row:
            with self._spooling():
                columns = self._buffer.take()
                self._add({name: column[:-1] for name, column in columns.items()})
                self._add({name: column[-1:] for name, column in columns.items()})
        elif self._buffer.nbytes >= _BATCH_BYTES:
            with self._spooling():
                self._add(self._buffer.take())

    def write_batch(self, columns: Mapping[str, Any]) -> None:
        """Add many rows: a dict with an array, or a list with an item a row, for each field."""
        try:
            self._buffer.check_names(columns)
        except DataError as error:
            raise DataError(f"{self._naming.path.name}, {error}") from None
        # Of the sequences, only a deque cannot be sliced.
        sliceable = {k: list(v) if isinstance(v, deque) else v for k, v in columns.items()}
        if self._forked.is_child:
            self._send(sliceable)
            return
        with self._spooling():
            self._add(self._buffer.take())
            self._add(sliceable)
            # The caller may change its arrays as soon as this returns.
            self._queue.flush()

    def close(self) -> WrittenSet:
        """Write the shards and give them their names."""
        if self._forked.is_child:
            raise OutputError(f"Only the process that opened {self._naming.path} can finish it.")
        with self._lock:
            if self._result is None:
                try:
                    with self._spooling():
                        self._is_open = False
                        self._add(self._buffer.take())
                        for encoded in self._forked.take():
                            self._queue.add(encoded)
                    with writing_to(self._naming.path):
                        self._result = self._publish()
                finally:
                    self.abort()
            return self._result

    def abort(self) -> None:
        """Throw away the rows of a writer that is not closed. In a forked process, this does nothing."""
        if self._forked.is_child:
            return
        with self._lock:
            self._is_open = False
            self._if_forgotten.detach()
            self._forked.is_closed.set()
            self._cleanup.close()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._forked.is_child:
            return
        if error_type is None and (self._is_open or self._is_spoiled):
            self.close()
        else:
            self.abort()

    def _open_for_append(self, again: bool) -> Appender:
        undo_killed_appends(self._naming.root)
        return Appender({"": self._naming}, again=again, history=_APPENDED)

    def _settled(self, schema: Schema | None) -> Schema:
        """The schema that rows are cast to, if the output can take them."""
        appender = self._appender
        if schema is None and appender and appender.old:
            schema = appender.old[""].header.schema
        if schema is None:
            raise UsageError(f"{self._naming.path} would be a new set, so the Writer needs its schema.")
        if not appender:
            targets = self._naming.paths(self._sharding.count or 1)
            files_to_replace(self._naming, targets, overwrite=self._overwrite)
            return self._sharding.settle(schema)
        schema = appender.settle(schema, self._sharding)
        for note in appender.check(Metadata.from_json(self._metadata)):
            log.warning("%s", note)
        return schema

    def _new_buffer(self) -> RowBuffer:
        return RowBuffer(self._schema)

    def _send_rows(self, rows: Iterable[Mapping[str, Any]]) -> None:
        buffer = self._new_buffer()
        try:
            for row in rows:
                buffer.add(row)
        except DataError as error:
            raise DataError(f"{self._where_in_call(len(buffer))}, {error}") from None
        self._send(buffer.take())

    def _send(self, columns: Mapping[str, Any]) -> None:
        """Leave rows for `close` to fetch, since a forked process has only a copy of the writer."""
        if count_rows(self._schema, columns):
            batch = cast_or_raise(self._schema, columns, self._where_in_call)
            self._forked.add(self._fitting_records(batch, self._where_in_call))

    @contextmanager
    def _spooling(self) -> Iterator[None]:
        """After any error but a `DataError`, rows may be lost or half written, so the set can never be whole."""
        with self._lock:
            if not self._is_open:
                raise self._closed()
            try:
                with writing_to(self._naming.path):
                    yield
            except DataError:
                raise
            except BaseException:
                self._is_spoiled = True
                self.abort()
                raise

    def _add(self, columns: Mapping[str, Any]) -> None:
        """Add all rows or none."""
        before = self._queue.rows
        try:
            for batch in self._checked(columns):
                self._queue.add(batch)
        except DataError:
            self._queue.truncate(before)
            raise

    def _checked(self, columns: Mapping[str, Any]) -> Iterator[Batch | Records]:
        """The rows come in batches that stay in the processor's cache, encoded if their size needs a check."""
        total, start = count_rows(self._schema, columns), 0

        def where(row: int) -> str:
            return self._where(self._queue.rows + row)

        while start < total:
            step = self._step
            batch = cast_or_raise(
                self._schema, {k: v[start : start + step] for k, v in columns.items()}, where
            )
            is_large = batch.nbytes >= self._sharding.largest_record // _MOST_GROWTH
            yield self._fitting_records(batch, where) if is_large or self._sharding.like else batch
            start += len(batch)
            self._step = min(_BATCH_ROWS, 1 + _BATCH_BYTES * len(batch) // (1 + batch.nbytes))

    def _fitting_records(self, batch: Batch, where: Callable[[int], str]) -> Records:
        encoded = records.encode(batch)
        for row, reason in self._sharding.oversized_rows(encoded).items():
            raise DataError(f"{where(row)}: {reason}.")
        return encoded

    def _publish(self) -> WrittenSet:
        if not (self.rows or self._sharding.allows_empty or self._extends_old_set):
            raise OutputError(
                f"No row was written to {self._naming.path}, and MindSpore cannot open an empty set."
            )
        given = [self._queue.finish()], self._schema, self._sharding, self._metadata
        builder: SetBuilder
        if self._appender:
            builder = AppendBuilder(self._staging, self._appender, *given, own_keys=self._metadata)
        else:
            builder = SetBuilder(self._staging, {"": self._naming}, *given, overwrite=self._overwrite)
        with Threads(2) as pool:
            builder.write(lambda calls: pool.map(lambda call: call(), calls))
        (written,) = builder.publish()
        for warning in self._warnings(builder):
            log.warning("%s", warning)
        return written

    def _warnings(self, builder: SetBuilder) -> list[str]:
        return builder.warnings()

    def _where(self, row: int) -> str:
        return f"{self._naming.path.name}, row {row:,}"

    def _where_in_call(self, row: int) -> str:
        return f"{self._where(row)} of this call"

    def _closed(self) -> OutputError:
        state = "is closed" if self._result else "was stopped, and wrote nothing"
        return OutputError(f"The writer of {self._naming.path} {state}.")


def _abandon(cleanup: ExitStack, path: PathLike, reminder: str, owner: int) -> None:
    # A forked child holds a copy of the writer, but not its files.
    if os.getpid() == owner:
        log.warning("The writer of %s was never closed, so nothing was written. %s", path, reminder)
        cleanup.close()


def _checked_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(metadata), allow_nan=False, ensure_ascii=False).encode()))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The metadata must be a dict of plain JSON values: {error}.") from None
