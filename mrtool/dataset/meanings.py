"""Whether several sets have the same fields and their numbers mean the same, so that a trainer may read them as one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mrtool._util.display import brief, counted, listed
from mrtool.dataset.reading.reader import read_batches
from mrtool.errors import UsageError
from mrtool.format.header import Header
from mrtool.model.batch import Batch
from mrtool.model.metadata import Metadata
from mrtool.model.roles import IDS, LABELS
from mrtool.model.schema import Schema
from mrtool.model.token_rows import TokenRows

_ROWS_JUDGED = 16


def shared_schema(path: Path, header: Header, schema: Schema, other_way: str) -> Schema:
    """The schema of rows that join this shard's, with its index fields. `other_way` is the advice if they cannot."""
    theirs = header.schema
    clauses = [
        f"{name} is {theirs.describe(name) or 'missing'} there but {schema.describe(name) or 'missing'} in the new rows"
        for name in dict.fromkeys((*theirs.names, *schema.names))
        if not (name in theirs and name in schema and theirs[name].holds(schema[name]))
    ]
    if clauses:
        raise UsageError(
            f"{path} has another schema: {listed(clauses, 4)}. Give the schema and the options that made "
            f"that set, or {other_way}."
        )
    # Where only the new rows have a fixed shape, the first old rows show whether theirs is the same.
    fields = [f for f in schema.fields if f != theirs[f.name] and not f.is_variable]
    first_rows = next(read_batches(path, header), None) if fields else None
    for field in fields:
        lengths = set(first_rows.flat(field.name).lengths.tolist()) if first_rows else set()
        if other := lengths - {field.size}:
            raise UsageError(
                f"{path} has a row of {counted(min(other), 'value')} in field {field.name}, "
                f"but the new rows have {field.type_and_shape}, so their rows could not share a batch."
            )
    return replace(schema, description=theirs.description, index_fields=theirs.index_fields)


def metadata_with_shift(path: Path, header: Header) -> Metadata:
    """A shard's metadata, with the shift that its rows show."""
    return with_shift(Metadata.from_json(header.metadata), header.schema, read_batches(path, header))


def with_shift(metadata: Metadata, schema: Schema, batches: Iterable[Batch]) -> Metadata:
    """Where metadata does not say whether the labels are shifted, the first rows may agree on it."""
    tokens = TokenRows(schema, metadata)
    if metadata.settings.shifted_labels is not None or not {IDS, LABELS} <= tokens.fields.keys():
        return metadata
    rows = (row for batch in batches for row in batch.rows())
    shifts = set(map(tokens.shift_of, islice(rows, _ROWS_JUDGED))) - {None}
    shifted = shifts.pop() if len(shifts) == 1 else None
    return replace(metadata, settings=replace(metadata.settings, shifted_labels=shifted))


def class_difference(
    one: tuple[object, Sequence[str]], other: tuple[object, Sequence[str]], have_same_fields: bool
) -> str | None:
    """A clause on a class that two sets number differently. Each set is its name and its classes.

    Sets with no class in common serve different tasks. One that only lacks the last classes agrees.
    """
    (path, ours), (other_path, theirs) = one, other
    numbers = {name: number for number, name in enumerate(theirs)}
    for number, name in enumerate(ours):
        if numbers.get(name, number) != number:
            return f"{brief(name)} is {number} in {path}, and {numbers[name]} in {other_path}"
    if have_same_fields and not numbers.keys().isdisjoint(ours):
        for number, (name, their_name) in enumerate(zip(ours, theirs)):
            if name != their_name:
                return f"{number} is {brief(name)} in {path}, and {brief(their_name)} in {other_path}"
    return None


def differences(sets: Mapping[str, Mapping[str, object]]) -> dict[str, str]:
    """For each meaning in which named sets differ, a sentence that says so. A set may leave a meaning open."""
    first: dict[str, tuple[str, object]] = {}
    found: dict[str, str] = {}
    for name, meanings in sets.items():
        for meaning, value in meanings.items():
            other, theirs = first.setdefault(meaning, (name, value))
            if value != theirs:
                found.setdefault(
                    meaning,
                    f"{other} and {name} were made with different {meaning}, so their numbers do not mean the same.",
                )
    return found
