"""Existing MindRecord sets, to be merged, resharded, compacted, or given other fields."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike, path_list
from mrtool.dataset.data_file import DataFile
from mrtool.dataset.discovery import find_sets
from mrtool.dataset.reader import read_groups
from mrtool.errors import DataError, UsageError
from mrtool.format.header import Header
from mrtool.format.pages import RowGroup
from mrtool.model.chunks import Chunk, Task
from mrtool.model.metadata import BoxFormat, Metadata
from mrtool.model.schema import Field, Schema, fitting_index
from mrtool.pipeline.contract import WHOLE, Plan, Request


@dataclass(frozen=True)
class MindRecord:
    """The rows of one or more sets, in the order given, whatever their geometry and format version."""

    paths: PathLike | Sequence[PathLike]
    fields: Sequence[str] | None = None
    """The fields to keep, by their old names. By default all are."""

    def plan(self, request: Request) -> Plan:
        if request.schema and self.fields is not None:
            raise UsageError("Give either --fields or --schema, not both: a schema names the fields to keep.")
        left_out: list[str] = []
        shards = self._shards(request, left_out.append)
        first = next(iter(shards.values())).schema
        schema = request.schema.resolve() if request.schema else self._schema(first, request.columns)
        for path, header in shards.items():
            request.fields_by_column(schema, header.schema.names)
            if not request.schema:
                self._check_alike(path, header.schema, first, next(iter(shards)))
            _check_castable(path, header.schema, schema, request)
        taken = {request.column_of(name) for name in schema.names}
        dropped = sorted({name for header in shards.values() for name in header.schema.names} - taken)
        metadata, notes = _common_metadata(shards)
        notes = [*left_out, *notes]
        if metadata.boxes.field:
            name = {request.column_of(name): name for name in schema.names}.get(metadata.boxes.field)
            metadata = replace(metadata, boxes=replace(metadata.boxes, field=name) if name else BoxFormat())
        tasks = [
            Task(partial(_chunks, file, group), group.rows)
            for file in map(DataFile, shards, shards.values())
            for group in file.header.row_groups
        ]
        return Plan(
            schema,
            {WHOLE: tasks},
            inputs=list(shards),
            total=sum(task.size for task in tasks),
            unit=" rows",
            metadata=metadata,
            notes=[*notes, f"These fields are left out: {listed(dropped, 20)}."] if dropped else notes,
        )

    def _shards(self, request: Request, note: Callable[[str], None]) -> dict[Path, Header]:
        """A set that is named twice, as a shell pattern does with its shards and indexes, is read once."""
        shards: dict[Path, Header] = {}
        seen: set[Path] = set()
        for path in path_list(self.paths):
            if Path(os.fspath(path).removesuffix(".db")).resolve() not in seen:
                for found in find_sets(path, note):
                    if found.path.resolve() not in seen:
                        request.watch(found.paths)
                        shards.update(zip(found.paths, found.checked_headers()))
                        seen.update(shard.path.resolve() for shard in found.shards)
        if not shards:
            raise UsageError("Name at least one set to read.")
        return shards

    def _kept(self, schema: Schema) -> Sequence[str]:
        if self.fields is None:
            return schema.names
        return [self.fields] if isinstance(self.fields, str) else self.fields

    def _schema(self, old: Schema, columns: Mapping[str, str]) -> Schema:
        """The old schema with the kept fields, renamed where `columns` fills a new name from an old one."""
        kept = self._kept(old)
        if unknown := [name for name in (*kept, *columns.values()) if name not in old]:
            raise UsageError(f"The set has no field {unknown[0]}. Its fields are {listed(old.names, 20)}.")
        new_names = {
            name: [new for new, column in columns.items() if column == name] or [name] for name in kept
        }
        fields = tuple(replace(old[name], name=new) for name in kept for new in new_names[name])
        index_fields = tuple(new_names[name][0] for name in old.index_fields or () if name in kept)
        return Schema(fields, old.description, fitting_index(index_fields))

    def _check_alike(self, path: Path, schema: Schema, first: Schema, first_path: Path) -> None:
        for name in dict.fromkeys((*self._kept(first), *self._kept(schema))):
            ours, theirs = (s[name].type_and_shape if name in s else "absent" for s in (schema, first))
            if ours != theirs:
                raise DataError(
                    f"Field {name} is {theirs} in {first_path} but {ours} in {path}. "
                    "Choose fields with --fields, or give a --schema that fits both."
                )


def _check_castable(path: Path, old: Schema, new: Schema, request: Request) -> None:
    """Bytes and arrays of varying shape are read as flat rows, which casting would take for any array."""
    for field in new.fields:
        stored = old[request.column_of(field.name)]
        if (stored.type == "bytes" and field.is_number) or not _keeps_shape(stored, field):
            raise DataError(
                f"Field {stored.name} is {stored.type_and_shape} in {path}, so it cannot become "
                f"{field.type_and_shape}. Change the schema."
            )


def _keeps_shape(stored: Field, field: Field) -> bool:
    """A flat array has no layout to lose, and casting checks those of fixed shape."""
    if not stored.is_variable or stored.shape == (-1,):
        return True
    old, new = stored.shape or (), field.shape or ()
    return len(old) == len(new) and all(a in (-1, b) for a, b in zip(old, new))


def _chunks(file: DataFile, group: RowGroup) -> Iterator[Chunk]:
    first = group.start_row
    for batch in read_groups(file, [group]):
        yield Chunk(batch.columns, partial(_where, file.path, first))
        first += len(batch)


def _where(path: Path, first: int, row: int) -> str:
    return f"{path}, row {first + row:,}"


def _common_metadata(shards: Mapping[Path, Header]) -> tuple[Metadata, list[str]]:
    """What all sets record alike, and notes of what only some do."""
    each = {path: Metadata.from_json(header.metadata) for path, header in shards.items()}
    known: dict[str, list[tuple[Path, object]]] = {}
    for path, metadata in each.items():
        for meaning, value in metadata.meanings().items():
            known.setdefault(meaning, []).append((path, value))
            if value != known[meaning][0][1]:
                raise DataError(
                    f"{known[meaning][0][0]} and {path} were made with different {meaning}, so their numbers "
                    "do not mean the same. Convert their sources again with the same ones."
                )
    of_some = [meaning for meaning, sets in known.items() if len(sets) < len(shards)]
    first, *others = (header.metadata for header in shards.values())
    common = Metadata.from_json({k: v for k, v in first.items() if all(o.get(k) == v for o in others)})
    if "tokenizers" not in of_some:
        common = replace(common, tokenizer=Metadata.from_json(first).tokenizer)
    is_copied = any(not shards[path].stamp or m.copied_from_other_writer for path, m in each.items())
    notes = [f"Only some of the sets record their {meaning}, so the new one does not." for meaning in of_some]
    return replace(common, copied_from_other_writer=is_copied), notes
