"""Existing MindRecord sets, to be merged, resharded, compacted, mended, or given other fields."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike, path_list
from mrtool._util.threads import prefetched
from mrtool._util.walk import repeats_note, without_repeats
from mrtool.dataset.discovery import find_sets
from mrtool.dataset.meanings import differences, metadata_with_shift
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.reader import read_batches, scanned
from mrtool.errors import Advice, DataError, MrtoolError, UsageError
from mrtool.format import records
from mrtool.format.header import Header
from mrtool.format.pages import RowGroup
from mrtool.format.records import DecodedColumns, Records
from mrtool.inputs.file_parts import files_by_part
from mrtool.model.chunks import Chunk, Task
from mrtool.model.metadata import SHIFTS, TOKENIZERS, BoxFormat, Metadata, Settings
from mrtool.model.ragged import Array
from mrtool.model.roles import LABELS
from mrtool.model.schema import Field, Schema, fitting_index
from mrtool.model.schema_files import contract_of
from mrtool.model.token_rows import TokenRows
from mrtool.pipeline.contract import GROUP, WHOLE, Plan, Request
from mrtool.pipeline.input_sets import not_excluded
from mrtool.selection.relabelling import Pairs, Relabelling
from mrtool.selection.row_lists import read_row_list
from mrtool.selection.subjects import CLASSES
from mrtool.sources.mending import Mending
from mrtool.sources.mixtures import mixed
from mrtool.sources.record_parts import part_filters
from mrtool.sources.table.choices import names_in
from mrtool.sources.vision.boxes.box_sets import for_other_trainer, is_for_other_trainer

_SAMPLE_ROWS = 200
_BATCHES_AHEAD = 2
_Shards = Mapping[Path, Header]


@dataclass(frozen=True)
class MindRecord:
    """The rows of one or more sets, in the order given, whatever their geometry and format version."""

    paths: PathLike | Sequence[PathLike]
    fields: Sequence[str] | None = None
    """The fields to keep, by their old names. By default all are."""
    weights: str | Sequence[float] | None = None
    """The share of the rows that each of `paths` gives. Rows are repeated or left out at random, and shuffled."""
    drop: str | Sequence[str] = ()
    """The fields to leave out."""
    where: str | Sequence[str] = ()
    """Tests like `label=dog`, all of which a row must pass."""
    drop_rows: PathLike | None = None
    """A file with the numbers of the rows to leave out, one per line, counted from 0."""
    relabel: Pairs | None = None
    """The new class for each old one, as a mapping or as `OLD=NEW` texts. Classes that get the same one merge."""

    def plan(self, request: Request) -> Plan:
        if request.schema and self.fields is not None:
            raise UsageError("Give either --fields or --schema, not both: a schema names the fields to keep.")
        left_out: list[str] = []
        inputs = self._inputs(request, left_out.append)
        sets = {path: shards for some in inputs.values() for path, shards in some.items()}
        shards = {path: header for some in sets.values() for path, header in some.items()}
        first = next(iter(shards.values())).schema
        if is_for_other_trainer(next(iter(shards.values())), request):
            return for_other_trainer(self.plan(replace(request, schema=None)), request)
        schema = request.schema.resolve() if request.schema else self._schema(first, request.columns)
        for path, header in shards.items():
            request.fields_by_column(schema, header.schema.names)
            if not request.schema:
                self._check_alike(path, header.schema, first, next(iter(shards)))
            _check_castable(path, header.schema, schema, request)
        taken = {request.column_of(name) for name in schema.names}
        stored = {name for header in shards.values() for name in header.schema.names}
        if odd := [name for name in names_in(self.drop) if name in taken or name not in stored]:
            raise UsageError(
                f"--drop names {odd[0]}, but the fields to leave out are {listed(stored - taken) or 'none'}."
            )
        request.account.set_aside(sorted(stored - taken))
        metadata, notes = _common_metadata(shards, taken)
        notes = [*left_out, *notes]
        mendings = self._mendings(shards, metadata, request)
        if relabelling := next((mending.relabelling for mending in mendings.values()), None):
            metadata = replace(metadata, classes=list(relabelling.class_names) or None)
        dropped = self._dropped(list(sets.values()))
        if metadata.boxes.field:
            name = {request.column_of(name): name for name in schema.names}.get(metadata.boxes.field)
            metadata = replace(metadata, boxes=replace(metadata.boxes, field=name) if name else BoxFormat())
        group = request.split_by if request.split_by in stored - taken else None
        tasks = {path: _tasks(some, group, mendings, dropped) for path, some in sets.items()}
        if mendings and self.weights is not None:
            tasks = {path: _resized(some, request) for path, some in tasks.items()}
        parts = _parts(tasks, request) if self.weights is None else {}
        if self.weights is None and len(sets) > max(len(parts), 1):
            metadata = _with_seams(metadata, list(sets.values()), has_parts=len(parts) > 1)
        plan = Plan(
            schema,
            parts,
            inputs=[*shards, *filter(None, [self.drop_rows])],
            total=sum(task.size for task in chain(*(parts or tasks).values())),
            unit=" rows",
            metadata=metadata,
            notes=notes,
            gives_groups=group is not None,
            changes_rows=bool(mendings),
        )
        if self.weights is None:
            return plan
        by_input = {
            name: _of_one_part(name, {p: tasks[p] for p in some}, request) for name, some in inputs.items()
        }
        return mixed(plan, by_input, self.weights, request)

    def _inputs(self, request: Request, note: Callable[[str], None]) -> dict[str, dict[Path, _Shards]]:
        """The sets of each path, by their first shards. One that is named by all its files is read once."""
        inputs: dict[str, dict[Path, _Shards]] = {}
        seen: set[Path] = set()
        for path in without_repeats(os.fspath(path) for path in path_list(self.paths)):
            if Path(path.removesuffix(".db")).resolve() in seen:
                continue
            for found in not_excluded(find_sets(path, note), path, request):
                if found.path.resolve() in seen:
                    note(repeats_note([found.path]))
                else:
                    inputs.setdefault(path, {})[found.path] = dict(zip(found.paths, found.checked_headers()))
                    seen.update(shard.path.resolve() for shard in found.shards)
        if not inputs:
            raise UsageError("Name at least one set to read.")
        return inputs

    def _mendings(self, shards: _Shards, metadata: Metadata, request: Request) -> dict[Path, Mending]:
        """What is done to the rows of each shard, if anything is."""
        if not (self.where or self.drop_rows or self.relabel):
            return {}
        # A schema describes the new rows, so it speaks for the stored ones only where their header is silent.
        is_told = metadata.boxes.field or metadata.masks.field
        contract = request.schema.contract if request.schema and not is_told else None
        mendings = {
            path: Mending(header.schema, metadata, contract, self.where) for path, header in shards.items()
        }
        if self.relabel:
            (relabelling, *_) = (Relabelling.of(m.subjects, self.relabel) for m in mendings.values())
            if not relabelling.class_names:
                _check_labels_occur(relabelling, shards, mendings)
            mendings = {path: replace(m, relabelling=relabelling) for path, m in mendings.items()}
        for mending in mendings.values():
            _ = mending.selector
        return mendings

    def _dropped(self, sets: Sequence[_Shards]) -> Array:
        if self.drop_rows is None:
            return np.empty(0, np.int64)
        if len(sets) > 1:
            names = listed(next(iter(shards)) for shards in sets)
            raise UsageError(f"--drop-rows counts the rows of one set, but there are {names}. Name one.")
        return read_row_list(Path(self.drop_rows), sets[0])

    def _kept(self, schema: Schema) -> Sequence[str]:
        if self.fields is None:
            return [name for name in schema.names if name not in names_in(self.drop)]
        return names_in(self.fields)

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
    return stored.holds(replace(field, type=stored.type))


def _parts(tasks: Mapping[Path, list[Task]], request: Request) -> dict[str, list[Task]]:
    """The tasks of each part, from those of each set."""
    whole = list(chain(*tasks.values()))
    if request.merges_parts:
        return {WHOLE: whole}
    named = files_by_part(list(tasks), request.exclusion, are_asked=request.wants_parts)
    if len(named) > 1:
        return {name: [task for path in paths for task in tasks[path]] for name, paths in named.items()}
    sample = Chunk({}, str)
    # A fault is told when the rows are read, which a limit may prevent.
    with suppress(MrtoolError):
        sample = next((item for task in whole for item in task.read() if isinstance(item, Chunk)), sample)
    filters = part_filters(sample[:_SAMPLE_ROWS], lambda _column: whole, request)
    return {name: list(map(chosen.applied_to, whole)) for name, chosen in filters.items()} or {WHOLE: whole}


def _of_one_part(name: str, tasks: Mapping[Path, list[Task]], request: Request) -> list[Task]:
    """A weight is for one kind of rows, and a mixture has no parts."""
    parts = _parts(tasks, request)
    if len(parts) > 1:
        raise UsageError(
            f"{name} has the parts {listed(parts)}. Give --weights the training sets alone.",
            Advice("To mix the rows of all parts", merge_parts=True),
        )
    return parts[WHOLE]


def _check_labels_occur(relabelling: Relabelling, shards: _Shards, mendings: Mapping[Path, Mending]) -> None:
    """Without class names, only the rows show a slip of the pen. They are read until each label is met."""
    unseen: set[object] = set(relabelling.labels)
    for path, header in shards.items():
        for batch in read_batches(path, header):
            unseen.difference_update(mendings[path].subjects.derived[CLASSES].values(batch).values.tolist())
            if not unseen:
                return
    raise UsageError(f"--relabel names {listed(sorted(map(brief, unseen)))}, but no row has that label.")


def _tasks(
    shards: _Shards, group: str | None, mendings: Mapping[Path, Mending], dropped: Array
) -> list[Task]:
    tasks, offset = [], 0
    for path, header in shards.items():
        file = DataFile(path, header)
        for rows in header.row_groups:
            read: Callable[[], Iterator[Any]] = partial(_chunks, file, rows, group, are_tested=bool(mendings))
            if mendings:
                first = offset + rows.start_row
                start, stop = np.searchsorted(dropped, [first, first + rows.rows])
                read = partial(mendings[path].mended, read, first, dropped[start:stop])
            tasks.append(Task(read, rows.rows))
        offset += header.rows
    return tasks


def _resized(tasks: Sequence[Task], request: Request) -> list[Task]:
    """A mixture draws from the rows that are kept, so it must know how many those are."""
    sizes = request.engine.run(partial(_row_count, task) for task in tasks)
    return [replace(task, size=size) for task, size in zip(tasks, sizes)]


def _row_count(task: Task) -> int:
    return sum(len(item) for item in task.read() if isinstance(item, Chunk))


def _chunks(file: DataFile, rows: RowGroup, group: str | None, *, are_tested: bool) -> Iterator[Chunk]:
    """`group` is the field of `--split-by`, if that is not kept."""
    first = rows.start_row
    decoded = scanned(file, [rows], partial(_columns, file.header, are_tested))
    # A set of small rows may be one row group, and so one task. With a second thread, that still uses two cores.
    with closing(prefetched(decoded, _BATCHES_AHEAD)) as stretches:
        for columns in stretches:
            chunk = Chunk(columns, partial(_where, file.path, first))
            if group:
                chunk = replace(chunk, columns={**chunk.columns, GROUP: list(map(str, chunk.values(group)))})
            yield chunk
            first += len(chunk)


def _columns(header: Header, are_tested: bool, stored: Records) -> Mapping[str, Any]:
    """Another writer's records are encoded anew, so that the same rows always give the same bytes."""
    if header.stamp and header.packed and not are_tested:
        return DecodedColumns(stored, header.schema)
    return records.decode(stored, header.schema, packed=header.packed).columns


def _where(path: Path, first: int, row: int) -> str:
    return f"{path}, row {first + row:,}"


def _common_metadata(shards: Mapping[Path, Header], taken: Collection[str]) -> tuple[Metadata, list[str]]:
    """What all sets record alike, and notes of what only some do. `taken` are the fields that are kept."""
    each = [Metadata.from_json(header.metadata) for header in shards.values()]
    meanings = {str(path): _meanings(path, header, taken) for path, header in shards.items()}
    if found := differences(meanings):
        raise DataError(f"{next(iter(found.values()))} Convert their sources again with the same ones.")
    known = Counter(chain(*meanings.values()))
    of_some = [meaning for meaning, count in known.items() if count < len(shards)]
    common = Metadata.from_json(_shared([header.metadata for header in shards.values()]))
    if TOKENIZERS not in of_some:
        common = replace(common, tokenizer=each[0].tokenizer)
    if common.settings == Settings():
        # However else the sets were made, what their rows mean still holds.
        alike = Settings.from_json(_shared([metadata.settings.to_json() for metadata in each]))
        settings = Settings(
            layout=alike.layout, token_fields=alike.token_fields, shifted_labels=alike.shifted_labels
        )
        common = replace(common, settings=settings)
    is_copied = not all(h.stamp for h in shards.values()) or any(m.copied_from_other_writer for m in each)
    notes = [f"Only some of the sets record their {meaning}, so the new one does not." for meaning in of_some]
    return replace(common, copied_from_other_writer=is_copied), notes


def _with_seams(metadata: Metadata, sets: Sequence[_Shards], *, has_parts: bool) -> Metadata:
    """The last document of a set of running text is cut, and must not be taken to go on in the next set."""
    contract, settings = contract_of(metadata), metadata.settings
    if not (contract and contract.is_running_text and settings.keeps_order):
        return metadata
    if has_parts:
        # All parts get the same settings, but their seams differ.
        return replace(metadata, settings=replace(settings, source=None))
    seams, start = [], 0
    for shards in sets:
        seams += [start + row for row in (0, *(settings.appended_at or ())) if start + row]
        start += sum(header.rows for header in shards.values())
    return replace(metadata, settings=replace(settings, appended_at=seams))


def _meanings(path: Path, header: Header, taken: Collection[str]) -> dict[str, object]:
    metadata = metadata_with_shift(path, header)
    keeps_labels = TokenRows(header.schema, metadata).fields.get(LABELS) in taken
    return {name: value for name, value in metadata.meanings().items() if keeps_labels or name != SHIFTS}


def _shared(documents: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in documents[0].items() if all(d.get(key) == value for d in documents)}
