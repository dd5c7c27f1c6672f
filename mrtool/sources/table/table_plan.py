"""From a table and the user's choices to a schema and the tasks that fill it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from mrtool._util.display import counted, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.exclusion import pattern_for
from mrtool.inputs.nested_columns import arrow_names, is_within
from mrtool.inputs.reader import Reader
from mrtool.inputs.saved_schema import SavedSchema
from mrtool.model.chunks import Chunk, Reject, Task
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.roles import CLASS, USUAL_NAMES
from mrtool.model.schema import Field, Schema, fitting_index
from mrtool.pipeline.contract import GROUP, Plan, Request
from mrtool.sources.record_parts import labelled_parts, parts_of
from mrtool.sources.table.choices import EVERY_NUMBER, Choices
from mrtool.sources.table.column_types import ColumnTypes
from mrtool.sources.table.converter import Converter, Target
from mrtool.sources.table.field_names import check_earlier_names, chosen_names, name_fields, renamed_columns
from mrtool.sources.table.file_columns import Loader
from mrtool.sources.table.kept_columns import KeptColumns
from mrtool.sources.table.label_column import named_classes
from mrtool.sources.table.profiles import Kind, TableProfile
from mrtool.sources.table.stacks import (
    declared_samples,
    find_stacks,
    folding_of,
    for_samples,
    with_shared_types,
)

# Each index field is two columns in SQLite for every row, and a wide table's features are never looked up.
_MOST_INDEX_FIELDS = 16
_MOST_NOTES = 20
_RECORDS_DIFFER = ("json", "jsonl", "tfrecord")
_NEED_NO_PARSING = ("parquet", "arrow", "npy", "npz")


class TablePlanner:
    def __init__(self, kind: str, reader: Reader, choices: Choices, request: Request) -> None:
        request = for_samples(request, choices)
        self._kind, self._reader, self._choices, self._request = kind, reader, choices, request
        self._notes: list[str] = []
        self._types = ColumnTypes(choices, request, self._notes)
        self._saved = SavedSchema.of(reader.first)
        named = dict.fromkeys([*choices.named, *request.columns.values()])
        self._inner = [name for name in named if "." in name and name not in reader.columns]
        """The columns inside others that the user has named."""
        self._with_gaps: set[str] = set()
        self._stacks: dict[str, list[str]] = {}
        self._kept: dict[str, KeptColumns] = {}
        self._surveyed: set[str] = set()
        self._parts = parts_of(reader, request)
        if choices.unlabelled == "skip":
            self._parts = labelled_parts(self._parts, self._label_column(), self._notes)

    def plan(self) -> Plan:
        reader, choices = self._reader, self._choices
        schema, columns = self._declared() if self._request.schema else self._inferred()
        check_earlier_names(columns, self._request)
        folding = folding_of(schema, self._stacks, columns, choices, self._request)
        converter = self._types.converter(schema.fields, columns)
        self._require_in_each_part(schema, columns)
        if group := self._group_column(columns):
            converter = replace(
                converter, targets={**converter.targets, GROUP: Target(Field(GROUP, "string"), group)}
            )
        wanted, parts = {target.column for target in converter.targets.values()}, self._parts
        tasks = {name: self._converted(name, wanted, converter) for name in parts}
        inputs = iter(reader.paths)
        if any(target.is_path for target in converter.targets.values()):
            loaders = {
                name: Loader(part, converter, wanted, choices.root, choices.trusts_labels)
                for name, part in parts.items()
            }
            tasks = {name: loader.tasks() for name, loader in loaders.items()}
            inputs = chain(inputs, *(loader.files() for loader in loaders.values()))
        renamed = renamed_columns(columns)
        # JSON can spell half of a character, which a header cannot hold.
        recorded = {field: name.encode(errors="backslashreplace").decode() for field, name in renamed.items()}
        metadata = replace(
            Metadata.from_json(self._saved_metadata(schema)), settings=Settings(source=self._kind)
        )
        metadata = named_classes(metadata, reader.class_names(), schema, columns, self._notes)
        origins = {name: f"column {column}" for name, column in recorded.items()}
        if folding:
            metadata = replace(metadata, stacks=self._stacks or None, samples_per_row=choices.group)
        for name, members in self._stacks.items():
            origins[name] = f"columns {listed((recorded.get(member, member) for member in members), 4)}"
            renamed = {field: column for field, column in renamed.items() if field not in members}
        sizes = [part.total or 0 for part in parts.values()]
        return Plan(
            schema,
            tasks,
            inputs=inputs,
            total=self._total,
            largest_share=max(sizes) / sum(sizes) if any(sizes) else 1,
            metadata=replace(metadata, columns=recorded) if recorded else metadata,
            notes=[*reader.notes, *self._types.renaming_notes(renamed), *_at_most(self._notes)],
            save_schema=choices.save_schema,
            origins=origins,
            has_raw_labels=True,
            trusts_labels=choices.trusts_labels,
            gives_groups=group is not None,
            folding=folding,
        )

    def _converted(self, part: str, wanted: set[str], converter: Converter) -> Iterator[Task]:
        is_kept = part in self._kept and wanted <= self._surveyed
        tasks = self._kept[part].second_pass() if is_kept else self._parts[part].tasks(wanted)
        return (task.then(converter.convert) for task in tasks)

    def _label_column(self) -> str:
        reader, names = (
            next(iter(self._parts.values())),
            [self._request.column_of(name) for name in USUAL_NAMES[CLASS]],
        )
        if column := next(filter(reader.offers, names), None):
            return column
        raise UsageError(f"--unlabelled needs a column {CLASS}. Name it with --map {CLASS}=COLUMN.")

    def _group_column(self, columns: Mapping[str, str]) -> str | None:
        """The column of `--split-by`, unless a field holds it."""
        name = self._request.split_by
        if name is None or name in columns or name in columns.values():
            return None
        if not self._reader.offers(name):
            raise UsageError(f"--split-by names {name}, but the columns are {self._reader.shown_columns}.")
        return name

    def _require_in_each_part(self, schema: Schema, columns: Mapping[str, str]) -> None:
        """The test file of a contest lacks the column that is to be predicted."""
        if len(self._parts) == 1 or self._reader.format in _RECORDS_DIFFER or self._request.skip_errors:
            return
        unfilled = {
            columns[f.name]: f for f in schema.fields if self._choices.fill_for(columns[f.name], f) is None
        }
        # Advice that led straight to the next stop would be of little help.
        has_gaps = any(field.is_number and column in self._with_gaps for column, field in unfilled.items())
        gaps, also = ({EVERY_NUMBER: "nan"}, ", with NaN for each empty number") if has_gaps else ({}, "")
        for name, part in self._parts.items():
            if absent := [c for c in unfilled if not (part.offers(c) or part.offers(c.partition(".")[0]))]:
                fills = {column: -1 if unfilled[column].is_number else "" for column in absent}
                patterns = [*self._request.exclusion.patterns, *map(pattern_for, part.paths)]
                raise DataError(
                    f"The part {name} has no column {listed(fills)}, which another part has.",
                    Advice(f"To store -1 or empty text there{also}", fill={**fills, **gaps}),
                    Advice(f"To leave out {name}{also}", exclude=patterns, fill=gaps),
                )

    def _declared(self) -> tuple[Schema, dict[str, str]]:
        """The user's schema, and the column of each field."""
        request, choices = self._request, self._choices
        assert request.schema
        schema = request.schema.resolve()
        if choices.select:
            raise UsageError("The schema says which columns are taken, so --select does not go with it.")
        offered = self._first_columns()
        known = list(dict.fromkeys([*offered, *self._reader.inner_columns]))
        named = name_fields(known, chosen_names(known, request))
        free = {name: column for name, column in named.items() if choices.keeps(column)}
        self._stacks = find_stacks(free, choices, request)
        schema = declared_samples(schema, self._stacks)
        columns = {name: named.get(name, request.column_of(name)) for name in schema.names}
        offered += [
            column for column in columns.values() if column not in offered and self._reader.offers(column)
        ]
        # Records of some formats may lack a column that the user has provided for.
        if self._reader.format in _RECORDS_DIFFER:
            offered += [
                column for column in columns.values() if column in choices.fills and column not in offered
            ]
        replace(request, columns=columns).fields_by_column(schema, offered)
        choices.check_names(offered, ())
        if needed := [column for column in columns.values() if not choices.keeps(column)]:
            raise UsageError(f"--drop names {needed[0]}, which fills a field of the schema.")
        request.account.set_aside(
            name for name in offered if not any(is_within(c, name) for c in columns.values())
        )
        return schema, columns

    def _first_columns(self) -> list[str]:
        reader = self._reader
        if arrow_schema := getattr(reader.first, "schema", None):
            return arrow_names(arrow_schema)
        if reader.columns and reader.format not in _RECORDS_DIFFER:
            return list(reader.columns)
        first_reject = None
        for item in (item for task in reader.tasks() for item in task.read()):
            if isinstance(item, Chunk):
                return list(item.columns)
            first_reject = first_reject or (item if isinstance(item, Reject) else None)
        raise self._no_rows(first_reject)

    def _inferred(self) -> tuple[Schema, dict[str, str]]:
        choices, found = self._choices, self._survey()
        for name in filter(found.profiles.__contains__, self._inner):
            if set(found.profiles[name].kinds) == {Kind.MISSING} and not self._reader.offers(name):
                raise UsageError(
                    f"The input has no column {name}. Its columns are {self._reader.shown_columns}."
                )
        self._with_gaps = {name for name, profile in found.profiles.items() if Kind.BLANK in profile.kinds}
        offered = list(found.profiles)
        known = dict.fromkeys(chain(offered, self._first_columns() if choices.select or choices.drop else ()))
        choices.check_names(known, self._request.columns.values())
        # What is taken out of a column is kept even if the rest of that column is dropped.
        found.profiles = {
            name: profile
            for name, profile in found.profiles.items()
            if choices.keeps(name) or (name in self._inner and name in self._request.columns.values())
        }
        named = name_fields(list(known), chosen_names(known, self._request))
        kept = {name: column for name, column in named.items() if column in found.profiles}
        self._stacks = find_stacks(kept, choices, self._request)
        for name in self._stacks.keys() & choices.types.keys():
            choices.types = {
                **{kept[member]: choices.types[name] for member in self._stacks[name]},
                **choices.types,
            }
        fields = self._types.fields(found, named, self._as_saved)
        columns = {field.name: named[field.name] for field in fields}
        if found.profiles and not fields:
            raise DataError(
                f"Every value of {listed(found.profiles, 20)} is null, so there is nothing to convert."
            )
        if not fields:
            raise DataError(f"No column is left to convert, of {listed(known, 20) or 'none'}.")
        self._request.account.set_aside(name for name in known if not choices.keeps(name))
        large = {column for column, profile in found.profiles.items() if Kind.LARGE in profile.kinds}
        return self._schema(tuple(with_shared_types(fields, self._stacks, kept, large, choices))), columns

    def _survey(self) -> TableProfile:
        reader, choices = self._reader, self._choices
        wanted: Collection[str] | None = choices.select or None
        if choices.drop and not wanted and reader.format in ("npy", "npz"):
            wanted = set(reader.columns) - set(choices.drop)
        if choices.select and reader.format not in _RECORDS_DIFFER:
            choices.check_names([*self._first_columns(), *self._inner], ())
        draws = {name: partial(part.tasks, wanted, inner=self._inner) for name, part in self._parts.items()}
        tasks = [draw() for draw in draws.values()]
        is_read_whole = not (self._request.is_dry or self._request.limit or choices.load)
        if is_read_whole and reader.format not in _NEED_NO_PARSING:
            for place, (name, draw) in enumerate(draws.items()):
                self._kept[name] = KeptColumns(draw, partial(self._work_file, place))
            tasks = [kept.first_pass() for kept in self._kept.values()]
        found = self._types.survey(chain.from_iterable(tasks), self._total)
        self._surveyed = set(found.profiles)
        if not found.rows:
            raise self._no_rows(found.first_reject)
        return found

    def _work_file(self, part: int, task: int) -> Path:
        return self._request.scratch_file(f"columns-{part}-{task}")

    @property
    def _total(self) -> int | None:
        return None if self._reader.total is None else sum(part.total or 0 for part in self._parts.values())

    def _as_saved(self, field: Field, column: str) -> Field:
        """An exported field of variable shape stays so, even if its rows happen to agree."""
        # TFRecord writes a scalar as a list of one.
        if field.shape == (1,) and self._kind == "tfrecord":
            return replace(field, shape=None)
        if self._saved and column in self._saved.schema and field.shape:
            saved = replace(field, shape=self._saved.schema[column].shape)
            if saved.holds(field):
                return saved
        return field

    def _schema(self, fields: tuple[Field, ...]) -> Schema:
        if self._saved and set(self._saved.schema.fields) == set(fields):
            return self._saved.schema
        schema = Schema(fields)
        indexed = schema.with_default_index().index_fields or ()
        fitting = fitting_index(indexed, _MOST_INDEX_FIELDS)
        return schema if fitting == indexed else replace(schema, index_fields=fitting)

    def _saved_metadata(self, schema: Schema) -> Mapping[str, Any]:
        """Class names and the like, if all files agree on them and all their fields are kept."""
        saved = self._saved
        if not saved or not all(name in schema for name in saved.schema.names):
            return {}
        if all(SavedSchema.of(opened) == saved for _, opened in self._reader.each_file()):
            return saved.metadata
        self._notes.append(
            "The files do not all come from one set, so no class names or tokenizer are recorded."
        )
        return {}

    def _no_rows(self, first_reject: object) -> DataError:
        cause = f" {first_reject}" if first_reject else ""
        return DataError(f"There is no row to convert in {listed(self._reader.paths, 3)}.{cause}")


def _at_most(notes: Sequence[str]) -> list[str]:
    more = len(notes) - _MOST_NOTES
    return [*notes[:_MOST_NOTES], *([f"{counted(more, 'more column')} like these."] if more > 0 else [])]
