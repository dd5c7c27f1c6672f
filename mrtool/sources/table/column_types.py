"""Giving each column of some records its field, and turning its values into those of the field."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from mrtool._util.display import counted, listed
from mrtool._util.progress import progress_bar
from mrtool.errors import Advice, DataError, UsageError
from mrtool.model.chunks import Task, run_keyed
from mrtool.model.schema import TYPES, Field
from mrtool.pipeline.contract import Request
from mrtool.sources.table.choices import Choices
from mrtool.sources.table.converter import Converter, Target
from mrtool.sources.table.inference import Inferred, has_decimal_commas, holds, infer, shape_of
from mrtool.sources.table.profiles import ABSENT, Kind, Profile, TableProfile, survey


class ColumnTypes:
    """What the user may not expect is added to `notes`."""

    def __init__(self, choices: Choices, request: Request, notes: list[str]) -> None:
        self._choices, self._request, self._notes = choices, request, notes
        self._has_decimal_commas = False

    def survey(self, tasks: Iterable[Task], total: int | None) -> TableProfile:
        """A pass over every row, because a column may change its type on the last one."""
        choices = self._choices
        as_text = {
            *choices.load,
            *choices.drop,
            *(name for name, kind in choices.types.items() if kind == "string"),
        }
        found = TableProfile()
        calls = ((task.size, partial(survey, task, choices.decimal, as_text)) for task in tasks)
        with progress_bar("Inferring types", total, show=self._request.progress) as advance:
            for size, part in run_keyed(self._request.engine, calls):
                found.update(part)
                advance(size)
        return found

    def fields(
        self,
        found: TableProfile,
        columns: Mapping[str, str],
        adjust: Callable[[Field, str], Field] = lambda f, _: f,
    ) -> list[Field]:
        """The fields, of those whose `columns` are given, that have a profile with some value in it.

        A field of the set that is appended to keeps its type, if that holds the values unchanged.
        """
        self._has_decimal_commas = has_decimal_commas(found)
        if self._has_decimal_commas:
            self._notes.append(
                "Numbers like 1,5 are read as having a decimal comma. --decimal . keeps them as text."
            )
        inferred = {column: self._infer(column, found) for column in found.profiles}
        if empty := [column for column, result in inferred.items() if result is None]:
            self._notes.append(f"These columns hold no value and are left out: {listed(empty, 20)}.")
        fields = []
        for name, column in columns.items():
            if result := inferred.get(column):
                own = adjust(Field(name, result.type, result.shape), column)
                fields.append(self._as_earlier(own, column, found.profiles[column], result.note))
                if result.note and fields[-1] == own:
                    self._notes.append(f"Column {column} {result.note}.")
        return fields

    def converter(self, fields: Sequence[Field], columns: Mapping[str, str]) -> Converter:
        return Converter(self._targets(fields, columns), self._choices.decimal, self._has_decimal_commas)

    def renaming_notes(self, renamed: Mapping[str, str]) -> list[str]:
        pairs = [
            f"{column!r} to {name}" for name, column in renamed.items() if name not in self._request.columns
        ]
        if not pairs:
            return []
        return [
            f"Renamed {counted(len(pairs), 'column')}, since a field's name has only ASCII letters, digits and _: "
            f"{listed(pairs, 100)}. --map FIELD=COLUMN gives other names."
        ]

    def _as_earlier(self, own: Field, column: str, profile: Profile, note: str | None) -> Field:
        earlier = self._request.earlier_schema
        if not earlier or own.name not in earlier:
            return own
        old = earlier[own.name]
        if column in self._choices.types:
            return old if old.type == own.type else own
        if holds(old, own, profile):
            return old
        reason = f": it {note.partition(';')[0]}" if note else ""
        ways = []
        if old.type != own.type and (old.shape is None) == (own.shape is None):
            types = {**self._choices.types, column: old.type}
            ways.append(
                Advice(f"To store the values as {old.type} although that may change them", types=types)
            )
        raise DataError(
            f"The set's field {old.name} is {old.type_and_shape}, but the new column {column} needs "
            f"{own.type_and_shape}{reason}. Convert the old and the new input in one run.",
            *ways,
        )

    def _infer(self, column: str, found: TableProfile) -> Inferred | None:
        choices, profile = self._choices, found.profiles[column]
        chosen = "bytes" if column in choices.load else choices.types.get(column)
        if chosen in ("string", "json", "bytes"):
            return Inferred("bytes" if chosen == "bytes" else "string")
        given = profile.count(set(Kind) - ABSENT)
        has_gaps = given < found.rows or Kind.MISSING in profile.inside
        result = (
            Inferred(chosen, shape_of(column, profile))
            if chosen
            else infer(
                column,
                profile,
                decimal_commas=self._has_decimal_commas,
                is_filled_with_fraction=has_gaps and choices.is_fraction(column),
            )
        )
        if result is None and column in choices.fills:
            return Inferred(next(iter(profile.dtypes), choices.type_of_fill(column)))
        return result

    def _targets(self, fields: Sequence[Field], columns: Mapping[str, str]) -> dict[str, Target]:
        choices = self._choices
        targets: dict[str, Target] = {}
        for field in fields:
            column = columns[field.name]
            is_path, chosen = column in choices.load and field.type == "bytes", choices.types.get(column)
            if chosen in TYPES and chosen != field.type:
                raise UsageError(
                    f"--type makes {column} {chosen}, but its field {field.name} is {field.type}."
                )
            target = Target(field, column, choices.fill_for(column, field), chosen, is_path)
            other = targets.setdefault(self._request.column_of(field.name), target)
            if (other.column, other.field.type_and_shape) != (column, field.type_and_shape):
                raise UsageError(
                    f"Fields {other.field.name} and {field.name} differ in type, so one column cannot fill both."
                )
        for column in choices.load:
            if not any(target.is_path and target.column == column for target in targets.values()):
                raise UsageError(f"--load names {column}, which fills no field of the type bytes.")
        return targets
