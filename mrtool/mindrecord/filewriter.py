"""MindSpore's FileWriter: its calls, their order and their errors."""

from __future__ import annotations

import threading
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mrtool._util.display import brief
from mrtool._util.files import PathLike
from mrtool.dataset.writing.forks import SharedFlag
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.staging import undo_killed_appends
from mrtool.errors import DataError, MrtoolError
from mrtool.format.geometry import MAX_HEADER_SIZE, MAX_PAGE_SIZE, MAX_SHARDS, MIN_HEADER_SIZE, MIN_PAGE_SIZE
from mrtool.mindrecord import exceptions, ledger
from mrtool.mindrecord.arguments import check_no_key, checked_path, checked_schema, checked_size, shard_at
from mrtool.mindrecord.exceptions import ParamTypeError, ParamValueError, RefusalError, as_runtime_errors
from mrtool.mindrecord.script_writer import INTO_LAST_SHARD, ScriptWriter, script_sharding
from mrtool.model.schema import Schema


class FileWriter:
    """A FileWriter writes a set as MindSpore 2.10's class does, but never drops or garbles a row.

    The files appear when `commit` succeeds. docs/migrating.md lists the differences from the original.
    """

    def __init__(self, file_name: PathLike, shard_num: int = 1, overwrite: bool = False) -> None:
        self._path = checked_path(file_name)
        if not (isinstance(shard_num, int) and 1 <= shard_num <= MAX_SHARDS):
            raise ParamValueError(
                f"shard_num is {brief(shard_num)}, but must be an int from 1 to {MAX_SHARDS}."
            )
        if not isinstance(overwrite, bool):
            raise ParamValueError(f"overwrite is {brief(overwrite)}, but must be True or False.")
        self._shard_num, self._overwrite = int(shard_num), overwrite
        self._schema: Schema | None = None
        self._sizes: dict[str, int] = {}
        self._writer: ScriptWriter | None = None
        self._opening = threading.Lock()
        self._was_opened = SharedFlag()
        self._is_committed = False
        self._entry: ledger.LedgerEntry | None = None

    @classmethod
    def open_for_append(cls, file_name: PathLike) -> FileWriter:
        """A writer whose rows go after those of the set that has this shard. The set keeps its settings."""
        writer = cls(file_name)
        with as_runtime_errors():
            # An append that was killed may have left the shard under another name.
            undo_killed_appends(Path(writer._path).parent)
            header = shard_at(Path(writer._path)).checked_header()
        writer._schema, writer._sizes = header.schema, asdict(header.geometry)
        writer._start(None, INTO_LAST_SHARD)
        return writer

    def add_schema(self, content: dict[str, Any], desc: str | None = None) -> None:
        """Give the fields, such as `{"label": {"type": "int32"}}`."""
        schema = checked_schema(content, desc or "")
        if self._schema:
            raise exceptions.MRMAddSchemaError(f"{self._path} has a schema already, and can have only one.")
        self._schema = schema

    def add_index(self, index_fields: list[str]) -> None:
        """Choose fields for the index. Without this call, it holds all scalars and strings."""
        if not (
            index_fields and isinstance(index_fields, list) and all(isinstance(n, str) for n in index_fields)
        ):
            raise ParamTypeError(f"index_fields is {brief(index_fields)}, but must be a list of field names.")
        if self._schema is None:
            raise exceptions.MRMGetMetaError("Call add_schema before add_index.")
        for field in self._schema.blob_fields:
            if field.name in index_fields:
                raise exceptions.MRMDefineIndexError(
                    f"{field.name} is no scalar or string, so it cannot be indexed."
                )
        self._check_unopened("add_index")
        with as_runtime_errors():
            self._schema = replace(
                self._schema, index_fields=(*(self._schema.index_fields or ()), *index_fields)
            )

    def set_header_size(self, header_size: int) -> None:
        """Set the bytes that each shard has for its header."""
        self._set_size("header_size", header_size, MIN_HEADER_SIZE, MAX_HEADER_SIZE)

    def set_page_size(self, page_size: int) -> None:
        """Set the bytes of a page, which must hold the largest row."""
        self._set_size("page_size", page_size, MIN_PAGE_SIZE, MAX_PAGE_SIZE)

    def open_and_set_header(self) -> None:
        """Open the set, so that processes which are forked from now on can write rows to it."""
        self._opened()

    def write_raw_data(self, raw_data: list[dict[str, Any]], parallel_writer: bool = False) -> None:
        """Add rows, or none of them if one is wrong. They are encoded on threads, whatever `parallel_writer` is."""
        if not isinstance(parallel_writer, bool):
            raise TypeError(f"parallel_writer is {brief(parallel_writer)}, but must be True or False.")
        writer = self._writer or self._opened()
        if not isinstance(raw_data, list):
            raise ParamTypeError(f"raw_data is {brief(raw_data)}, but must be a list of rows.")
        if not raw_data:
            raise RefusalError(f"write_raw_data was given no row for {self._path}.")
        for row in raw_data:
            if not isinstance(row, dict):
                raise ParamTypeError(f"raw_data holds {brief(row)}, but each row must be a dict.")
        # A context manager here would take as long as the writing of a small row.
        try:
            writer.write_rows(raw_data)
        except DataError as error:
            raise exceptions.RowError(str(error)) from None
        except (MrtoolError, OSError) as error:
            raise RefusalError(str(error)) from None

    def commit(self) -> None:
        """Write the shards and their indexes, and give them their names."""
        with self._opening:
            writer = self._writer or self._open()
            check_no_key()
            self._writer, self._is_committed = None, True
        with as_runtime_errors():
            written = writer.close()
        if self._entry:
            self._entry.note_commit(written)

    def _opened(self) -> ScriptWriter:
        with self._opening:
            return self._writer or self._open()

    def _open(self) -> ScriptWriter:
        if self._is_committed:
            raise RefusalError(
                f"commit() has ended the writer of {self._path}. To add rows, use open_for_append."
            )
        if self._schema is None:
            raise RefusalError(f"{self._path} has no schema. Call add_schema first.")
        if self._was_opened:
            raise RefusalError(
                f"Another process has opened {self._path}. For several processes to share one writer, "
                "call open_and_set_header() before they start."
            )
        return self._start(
            self._schema, script_sharding(self._shard_num, ledger.chosen_geometry(), self._sizes)
        )

    def _start(self, schema: Schema | None, sharding: Sharding) -> ScriptWriter:
        check_no_key()
        with as_runtime_errors():
            self._writer = ScriptWriter(self._path, schema, sharding, overwrite=self._overwrite)
        self._was_opened.set()
        self._entry = ledger.LedgerEntry(self._path)
        return self._writer

    def _set_size(self, name: str, value: int, least: int, most: int) -> None:
        size = checked_size(name, value, least, most)
        if size != self._sizes.get(name):
            self._check_unopened(f"set_{name}")
        self._sizes[name] = size

    def _check_unopened(self, call: str) -> None:
        if self._was_opened:
            raise RefusalError(
                f"{self._path} is open already. Call {call} before the first row of a new set."
            )
