"""Which columns `--stack` joins, the type that they share, and whether `--group` can take a table's fields."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.model.roles import SURE_LABELS
from mrtool.model.schema import FLOAT_TYPES, INTEGER_TYPES, Field, Schema
from mrtool.pipeline.contract import Request
from mrtool.pipeline.folding import Folding, sample_schema
from mrtool.sources.table.choices import Choices

Stacks = Mapping[str, Sequence[str]]


def for_samples(request: Request, choices: Choices) -> Request:
    """The request as it applies to single samples. An append must fold them as the old set does."""
    if request.schema and request.schema.contract and (choices.stack or choices.group):
        raise UsageError("This schema's trainer reads a sample a row, so leave out --stack and --group.")
    if not request.earlier_schema:
        return request
    stacks, group = request.earlier.stacks or {}, request.earlier.samples_per_row
    if set(stacks) != set(choices.stack) or group != choices.group:
        raise _folded_otherwise(request, choices)
    earlier = sample_schema(request.earlier_schema, stacks, is_grouped=bool(group))
    return replace(request, earlier_schema=earlier)


def find_stacks(columns: Mapping[str, str], choices: Choices, request: Request) -> dict[str, list[str]]:
    """The fields in each array, given the column of each field."""
    stacks: dict[str, list[str]] = {}
    free = dict(columns)
    # A label among the features would give the answer away.
    only_by_name = {*SURE_LABELS, *request.columns}
    for name, patterns in choices.stack.items():
        members = stacks[name] = []
        for pattern in patterns:
            found = [field for field, column in free.items() if pattern in (field, column)] or [
                field
                for field, column in free.items()
                if fnmatchcase(column, pattern) and field not in only_by_name
            ]
            if not found:
                raise UsageError(
                    f"--stack {name}={pattern} matches none of the columns that are left: {listed(free.values(), 20)}."
                )
            members += found
            free = {field: column for field, column in free.items() if field not in found}
        if request.earlier_schema:
            earlier = (request.earlier.stacks or {})[name]
            if set(earlier) != set(members):
                raise _folded_otherwise(request, choices)
            stacks[name] = earlier
    if taken := [name for name in stacks if name in free]:
        raise UsageError(f"--stack makes a field {taken[0]}, but a column has that name. Choose another.")
    return stacks


def with_shared_types(
    fields: Sequence[Field],
    stacks: Stacks,
    columns: Mapping[str, str],
    large: Collection[str],
    choices: Choices,
) -> list[Field]:
    """The fields, with one type for all of an array. The columns in `large` have integers that a float would round."""
    typed = {field.name: field for field in fields}
    for name, members in stacks.items():
        if odd := [
            columns[m] for m in members if m not in typed or not typed[m].is_number or typed[m].is_array
        ]:
            numbers = [m for m in members if columns[m] not in odd]
            ways = [Advice("To stack only the others", stack={name: ",".join(numbers)})] if numbers else []
            raise DataError(f"--stack {name} takes single numbers, which {listed(odd)} does not hold.", *ways)
        shared = np.result_type(*{typed[member].dtype for member in members})
        rounded = [columns[m] for m in members if columns[m] in large and typed[m].is_integer]
        if rounded and shared.kind == "f":
            raise DataError(
                f"--stack {name} would hold fractions, and so round the integers above 2**53 in {listed(rounded)}.",
                Advice("To round them", types={**choices.types, name: shared.name}),
            )
        typed.update({member: Field(member, shared.name) for member in members})
    return list(typed.values())


def declared_samples(schema: Schema, stacks: Stacks) -> Schema:
    """The fields of a sample, from a schema that has either the arrays or their scalars."""
    arrays = {name: members for name, members in stacks.items() if name in schema and schema[name].is_array}
    samples = sample_schema(schema, arrays, is_grouped=False)
    for name, members in stacks.items():
        kinds = {samples.describe(member) for member in members}
        is_sized = name not in arrays or schema[name].shape in ((-1,), (len(members),))
        if not (is_sized and len(kinds) == 1 and kinds <= {*INTEGER_TYPES, *FLOAT_TYPES}):
            raise UsageError(f"For --stack, the schema needs an array {name} of the shape [{len(members)}].")
    return samples


def folding_of(
    samples: Schema, stacks: Stacks, columns: Mapping[str, str], choices: Choices, request: Request
) -> Folding | None:
    odd = [columns[field.name] for field in samples.fields if not field.is_number or field.is_variable]
    if choices.group and odd:
        can_drop = not (request.schema or choices.load) and len(odd) < len(samples.fields)
        raise DataError(
            f"--group takes numbers and arrays of one shape, which {listed(odd)} does not hold.",
            *([Advice(f"To leave out {listed(odd)}", drop=[*choices.drop, *odd])] if can_drop else []),
        )
    return Folding(samples, stacks, choices.group, choices.remainder) if stacks or choices.group else None


def _folded_otherwise(request: Request, choices: Choices) -> UsageError:
    stacks = {name: ",".join(members) for name, members in (request.earlier.stacks or {}).items()}
    group = request.earlier.samples_per_row
    shown = [
        *(f"--stack {name}={members}" for name, members in stacks.items()),
        *([f"--group {group}"] if group else []),
    ]
    remainder = choices.remainder if group else None
    # Advice adds to the user's own stacks, so it cannot take only some of them away.
    can_advise = choices.can_fold and (not stacks or set(choices.stack) <= set(stacks))
    advice = Advice("To store the new rows alike", stack=stacks or None, group=group, remainder=remainder)
    return UsageError(
        f"The set that is appended to was made with {' '.join(shown) or 'neither --stack nor --group'}.",
        *([advice] if can_advise else []),
    )
