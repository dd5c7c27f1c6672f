"""From records with images to the groups, the schema and the converter of a conversion."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.nested_columns import is_within
from mrtool.model.chunks import Task
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.model.roles import CLASS
from mrtool.model.schema import Field, Schema
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.table.choices import Choices
from mrtool.sources.table.column_types import ColumnTypes
from mrtool.sources.table.field_names import name_fields
from mrtool.sources.table.label_column import named_classes
from mrtool.sources.table.source import Table
from mrtool.sources.vision.boxes.box_tables import BoxColumns
from mrtool.sources.vision.images.doubts import check_labels
from mrtool.sources.vision.images.records.base import ImageRecords
from mrtool.sources.vision.images.records.columns import (
    ALL,
    is_text_column,
    read_columns,
    wanted_columns,
)
from mrtool.sources.vision.images.records.group import KeptValues, MultiLabels, RecordParser, Renaming
from mrtool.sources.vision.masks.names import is_mask_column
from mrtool.sources.vision.options import ClassOptions
from mrtool.sources.vision.planner import Parsed

_COORDINATES = re.compile(r"(.*[_ .])?(bbox(es)?|box(es)?|(key)?points|landmarks?|polygons?)", re.IGNORECASE)


class RecordPlanner:
    """A planner reads every record but no image, and gives each parser what it needs to make its samples."""

    def __init__(
        self,
        found: Mapping[str, Sequence[ImageRecords]],
        choices: ClassOptions,
        request: Request,
    ) -> None:
        self._choices, self._request = choices, request
        self._wanted = wanted_columns(choices, request)
        self._notes: list[str] = []
        self._is_resized = choices.resize is not None or choices.crop is not None
        self._parsers = {
            name: [
                RecordParser(
                    records, *read_columns(records, choices, self._wanted), choices.layout == "classes"
                )
                for records in some
            ]
            for name, some in found.items()
        }
        self._groups = list(chain.from_iterable(self._parsers.values()))
        self._first = first = self._groups[0]
        self._names = self._class_names()
        self._seconds = [first.renaming.names.get(name, name) for name in first.records.images[1:]]
        self._multi = None
        if choices.multi_label:
            items = (item for task in self._tasks() for item in task.read())
            self._multi = MultiLabels.of(
                items, choices.classes, self._names.get(CLASS, ()), first.renaming.marks
            )
        self._columns: dict[str, str] = {}
        """The column of each field that the image and its class do not fill."""
        self._fields: list[Field] = []
        self.offered: list[str] = []
        """The columns that a field may take besides those of the image and its class."""
        self._kept = self._settle()
        self._check_masks()
        self._check_coordinates()

    def parsed(self, notes: list[str]) -> Parsed:
        """The samples of each part. One file may name the parts of its rows, by a column or by their folders."""
        column, first = self._request.split_by, self._first
        is_stored = column in self._columns.values()
        group = column if not is_stored and column in first.records.first.columns else None
        folders = self._parts_by_folder()
        parts = {
            name: [own.samples(self._kept, folders, group) for own in some]
            for name, some in self._parsers.items()
        }
        if list(parts) == [WHOLE]:
            divided = [samples.divided() for samples in parts[WHOLE]]
            names = in_order_of_use({name for some in divided for name in some})
            parts = {name: [some[name] for some in divided if name in some] for name in names}
        labels = self._names.get(first.label or "") if self._choices.classes is None else None
        found = Parsed(parts, notes=notes, labels=labels, gives_groups=group is not None)
        if not self._choices.trust_labels:
            self._check_labels(found, folders)
        return found

    @property
    def request(self) -> Request:
        """The request with a schema that has the kept columns, unless the user's own says which to take."""
        if self._is_declared:
            return self._request
        template = self._request.template("images")
        fields = (
            {**template.fields, **Schema(tuple(self._fields)).to_json()} if self._fields else template.fields
        )
        return replace(self._request, schema=replace(template, fields=fields))

    def completed(self, plan: Plan) -> Plan:
        """The plan with what is known of the kept columns."""
        if self._multi:
            metadata = replace(plan.metadata, classes=self._multi.classes.metadata.classes)
        else:
            metadata = named_classes(plan.metadata, self._names, plan.schema, self._columns, self._notes)
        columns = {CLASS: self._first.label} | {
            name: own for name, own in self._columns.items() if name != own
        }
        origins = {name: f"column {column}" for name, column in columns.items() if column}
        return replace(plan, metadata=metadata, notes=[*plan.notes, *self._notes], origins=origins)

    @property
    def _is_declared(self) -> bool:
        schema = self._request.schema
        return schema is not None and not (schema.builtin and (self._choices.kept_columns or self._multi))

    def _tasks(self) -> Iterator[Task]:
        return (task.then(g.renaming) for g in self._groups for task in g.records.tasks(with_images=False))

    def _class_names(self) -> dict[str, Sequence[str]]:
        names: dict[str, Sequence[str]] = {}
        for group in self._groups:
            for column, own in group.records.class_names.items():
                if (earlier := names.setdefault(group.renaming.names.get(column, column), own)) != own:
                    raise DataError(
                        f"{group.records.path} numbers the classes of {column} as {listed(own)}, but an earlier "
                        f"file as {listed(earlier)}. Convert them one by one."
                    )
        return names

    def _settle(self) -> KeptValues:
        """Find the field of each kept column, as `convert table` would."""
        request, choices = self._request, self._table_choices()
        typer = ColumnTypes(choices, request, self._notes)
        untyped = Renaming({}, [CLASS] if self._multi else [])
        found = typer.survey((task.then(untyped) for task in self._tasks()), None)
        if not found.rows:
            raise DataError(
                f"{self._first.records.path} has no row to convert. {found.first_reject or ''}".strip()
            )
        known = [*self._seconds, *found.profiles]
        present = [*known, *filter(None, [self._first.label])]
        for name in choices.select:
            if not any(is_within(column, name) for column in present):
                raise UsageError(
                    f"--keep names the column {name}, but the columns are {listed(present, 20)}."
                )
        choices.check_names(present, ())
        named = name_fields(known, request.columns)
        if request.schema and self._is_declared:
            declared = request.schema.resolve(height=1, width=1).fields
            fields = [f for f in declared if f.name in named and request.column_of(f.name) in self._wanted]
            if unused := [name for name in known if name not in {named[field.name] for field in fields}]:
                request.account.set_aside(unused)
                self.offered += unused
        else:
            request.account.set_aside(column for column in known if not choices.keeps(column))
            named = {name: column for name, column in named.items() if choices.keeps(column)}
            found.profiles = {name: seen for name, seen in found.profiles.items() if name in named.values()}
            fields = [Field(name, "bytes") for name, column in named.items() if column in self._seconds]
            fields += typer.fields(found, named)
            self._notes += typer.renaming_notes({name: own for name, own in named.items() if name != own})
        if self._multi:
            fields.append(Field(CLASS, "int32", (self._multi.count,)))
        self._fields, self._columns = fields, {field.name: named.get(field.name, CLASS) for field in fields}
        self.offered += map(request.column_of, self._columns)
        images = {request.column_of(name): own for name, own in self._columns.items() if own in self._seconds}
        typed = [field for field in fields if self._columns[field.name] not in self._seconds]
        return KeptValues(typer.converter(typed, self._columns), images, self._multi)

    def _table_choices(self) -> Choices:
        given, (first,) = self._choices, self._first.renaming(self._first.records.first)
        texts = {name: "string" for name in first.columns if is_text_column(name) and not self._is_declared}
        select = [] if ALL in given.kept_columns else given.kept_columns
        return Choices(Table((), select, given.drop, {**texts, **(given.types or {})}, given.fill))

    def _parts_by_folder(self) -> dict[str, str]:
        """One list or archive may hold the images of `train/` and of `test/`."""
        if len(self._groups) > 1 or self._choices.layout == "flat" or self._first.records.parts.name:
            return {}
        parts = {
            name: next(filter(role_of, name.split("/")), WHOLE) for name in self._first.records.folders()
        }
        names = list(set(parts.values()))
        return parts if len(names) > 1 and are_parts(names) else {}

    def _check_coordinates(self) -> None:
        columns, path = list(self._columns.values()), self._first.records.path
        boxes = BoxColumns.among(columns)
        (first,) = self._first.renaming(self._first.records.first[:1])
        named = [n for n in columns if _COORDINATES.fullmatch(n) or '"points"' in str(first.values(n))]
        places = boxes.box if boxes else named
        if places and self._is_resized:
            is_table = boxes and not self._first.records.is_embedded and path.is_file()
            as_boxes = Advice("To scale the boxes with their images", "Boxes", [path], keep=None, schema=None)
            raise DataError(
                f"{path} has coordinates in {listed(places)}, which would no longer fit the resized images.",
                *([as_boxes] if is_table else []),
                Advice("To keep the images as they are", resize=None, crop=None),
            )

    def _check_masks(self) -> None:
        masks = [
            column for column in self._columns.values() if column in self._seconds and is_mask_column(column)
        ]
        if masks and (self._is_resized or not (self._choices.kept_columns or self._is_declared)):
            raise DataError(
                f"Column {masks[0]} of {self._groups[0].records.path} may hold masks, whose class ids "
                f"{'resizing would blend' if self._is_resized else 'a trainer may not get from a file as it is'}.",
                Advice("If they are segmentation masks", "Masks", schema=None),
                Advice("To keep the files as they are", keep=[ALL], resize=None, crop=None),
            )

    def _check_labels(self, found: Parsed, parts: Mapping[str, str]) -> None:
        choices, first = self._choices, self._groups[0]
        if not (first.label or choices.kept_columns or self._is_declared or self._multi):
            for group in self._groups:
                by_part: dict[str, set[str]] = {}
                for folder in group.records.folders():
                    by_part.setdefault(parts.get(folder, WHOLE), set()).add(PurePosixPath(folder).name)
                if len(names := sorted(max(by_part.values(), key=len, default=()))) > 1:
                    raise DataError(
                        f"The images of {group.records.path} have no label, but lie in {listed(names, 3)}.",
                        Advice("If those folders are the classes", layout="classes", keep=[ALL]),
                        Advice("To take the images without classes", keep=[ALL]),
                    )
        if not first.label or found.labels or choices.classes is not None:
            return
        place = f"column {first.label} of {first.records.path}"
        kept = Advice("To keep them as they are, not as classes", keep=[ALL], label_column=None)
        check_labels(place, found.parts, self._request.skip_errors, kept)
