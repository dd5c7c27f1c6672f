"""From records with images to the groups, the schema and the converter of a conversion."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import PurePosixPath

from mrtool._util.display import counted, listed
from mrtool.checks.census import Census, stop_at
from mrtool.checks.class_doubts import Doubt
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.nested_columns import is_within
from mrtool.media.recipe import Recipe
from mrtool.model.chunks import Task
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.model.roles import CLASS
from mrtool.model.schema import Field, Schema
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.images.doubts import check_marks, rows_of
from mrtool.sources.images.records.base import ImageRecords
from mrtool.sources.images.records.columns import (
    ALL,
    ColumnChoices,
    is_text_column,
    read_columns,
    wanted_columns,
)
from mrtool.sources.images.records.group import KeptValues, RecordImages, Renaming
from mrtool.sources.images.records.multi_labels import MultiLabels
from mrtool.sources.masks.names import is_mask_column
from mrtool.sources.table.choices import Choices
from mrtool.sources.table.column_types import ColumnTypes
from mrtool.sources.table.field_names import name_fields
from mrtool.sources.table.label_column import named_classes
from mrtool.sources.table.source import Table


class RecordPlanner:
    """A planner reads every record but no image, and gives each group what it needs to make its pictures."""

    def __init__(
        self,
        found: Mapping[str, Sequence[ImageRecords]],
        choices: ColumnChoices,
        recipe: Recipe,
        request: Request,
    ) -> None:
        self._choices, self._request = choices, request
        self._wanted = wanted_columns(choices, request)
        self._notes: list[str] = []
        self.parts = {
            name: [RecordImages(records, *read_columns(records, choices, self._wanted)) for records in some]
            for name, some in found.items()
        }
        self._groups = list(chain.from_iterable(self.parts.values()))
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
        kept = self._settle(recipe)
        for group in self._groups:
            group.kept, group.is_labelled_by_folders = kept, choices.layout == "classes"
        self._divide()
        self._note_unlisted()
        self._check_masks(recipe)
        if not choices.trust_labels:
            self._check_labels()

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

    @property
    def classes(self) -> ClassesLike | None:
        """The names of the labels, if the input records them and the user gives no others."""
        return self._names.get(self._first.label or "") if self._choices.classes is None else None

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
        return schema is not None and not (schema.builtin and (self._choices.keep or self._multi))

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

    def _settle(self, recipe: Recipe) -> KeptValues:
        """Find the field of each kept column, as `convert table` would."""
        request, choices = self._request, self._table_choices()
        typer = ColumnTypes(choices, request, self._notes)
        found = typer.survey(
            (task.then(Renaming({}, [CLASS] * bool(self._multi))) for task in self._tasks()), None
        )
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
                self._notes.append(
                    f"These columns are not in the schema and are left out: {listed(unused, 20)}."
                )
                self.offered += unused
        else:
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
        return KeptValues(typer.converter(typed, self._columns), images, recipe, self._multi)

    def _table_choices(self) -> Choices:
        given, (first,) = self._choices, self._first.renaming(self._first.records.first)
        texts = {name: "string" for name in first.columns if is_text_column(name) and not self._is_declared}
        select = [] if ALL in given.keep else given.keep
        return Choices(Table((), select, given.drop, {**texts, **(given.types or {})}, given.fill))

    def _divide(self) -> None:
        """One list or archive may hold the images of `train/` and of `test/`."""
        if len(self._groups) > 1 or self._choices.layout == "flat":
            return
        (whole,), tops = self._groups, {}
        for steps in (folder.split("/") for folder in whole.folders):
            depth = next((depth for depth, name in enumerate(steps, 1) if role_of(name)), 0)
            tops["".join(f"{name}/" for name in steps[:depth])] = steps[depth - 1] if depth else WHOLE
        if len(tops) > 1 and are_parts(list(tops.values())):
            by_name = {name: top for top, name in tops.items()}
            self.parts = {name: [copy(whole)] for name in in_order_of_use(by_name)}
            for name, (group,) in self.parts.items():
                group.top = by_name[name]

    def _note_unlisted(self) -> None:
        """The metadata of a folder may lack some of its images."""
        for group in self._groups:
            records = group.records
            if (unlisted := records.images_beside - group.count * len(records.images)) > 0:
                self._notes.append(
                    f"Left out {counted(unlisted, 'image')} that {records.path} does not name."
                )

    def _check_masks(self, recipe: Recipe) -> None:
        masks = [
            column for column in self._columns.values() if column in self._seconds and is_mask_column(column)
        ]
        is_resized = recipe.resize or recipe.crop
        if masks and (is_resized or not (self._choices.keep or self._is_declared)):
            raise DataError(
                f"Column {masks[0]} of {self._groups[0].records.path} may hold masks, whose class ids "
                f"{'resizing would blend' if is_resized else 'a trainer may not get from a file as it is'}.",
                Advice("If they are segmentation masks", "Masks", schema=None),
                Advice("To keep the files as they are", keep=[ALL], resize=None, crop=None),
            )

    def _check_labels(self) -> None:
        choices, first = self._choices, self._groups[0]
        if not (first.label or choices.keep or self._is_declared or self._multi):
            for group in chain.from_iterable(self.parts.values()):
                if len(names := sorted({PurePosixPath(folder).name for folder in group.folders})) > 1:
                    raise DataError(
                        f"The images of {group.records.path} have no label, but lie in {listed(names, 3)}.",
                        Advice("If those folders are the classes", layout="classes", keep=[ALL]),
                        Advice("To take the images without classes", keep=[ALL]),
                    )
        if not first.label or self.classes or choices.classes is not None:
            return
        place, groups = f"column {first.label} of {first.records.path}", list(chain(*self.parts.values()))
        census = Census({name: rows_of(some) for name, some in self.parts.items()})
        doubt = None if census.are_numbers else census.doubt_about_values() or census.doubt_about_classes()
        if twice := next(filter(None, (group.twice for group in groups)), None):
            doubt = doubt or Doubt("rows", twice)
        if doubt:
            several = (
                [Advice("If each image has several classes", multi_label=True)]
                if doubt.sign == "lists"
                else []
            )
            stop_at(
                place,
                doubt,
                *several,
                Advice("To keep them as they are, not as classes", keep=[ALL], label_column=None),
                Advice("If they are the classes all the same", trust_labels=True),
            )
        check_marks(place, groups, self._request.skip_errors)
