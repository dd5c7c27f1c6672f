"""Rules that hold a set against what a trainer expects, and against MindSpore itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from mrtool._util.display import listed
from mrtool._util.shell import command
from mrtool.checks.findings import ERROR, Finding, finding
from mrtool.dataset.reading.mindspore_check import MindSporeComparison
from mrtool.errors import SchemaError
from mrtool.inspection.measurements import Facts
from mrtool.model.roles import USUAL_NAMES
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import SchemaTemplate

_NAME_OF_SIZE = str.maketrans("+-", "  ")


def unexpected_fields(facts: Facts, template: SchemaTemplate, sizes: Mapping[str, int]) -> Iterator[Finding]:
    """`sizes` are the named sizes that the user chose."""
    if facts.schema is None:
        return
    actual = Schema(tuple(_as_found(facts, field) for field in facts.schema.fields))
    expected = template.resolve(**{**_sizes_shown_by(actual, template), **sizes})
    convert = command("mrtool", "convert", "mindrecord", facts.remedies.path)
    spare = [field for field in actual.fields if field.name not in expected]
    for wanted in expected.fields:
        name = wanted.name
        if name not in actual:
            message = f"Field {name} is expected, but the fields are {listed(actual.names, 20)}."
            fix = "Convert the source again with this schema."
            if stand_ins := [field.name for field in spare if _may_stand_for(field, wanted)]:
                fix += f" Or, if {stand_ins[0]} holds it, use {convert} with --schema and --map {name}={stand_ins[0]}."
        elif not wanted.holds(actual[name]):
            message = (
                f"Field {name} is {actual[name].type_and_shape}, where {wanted.type_and_shape} is expected."
            )
            fix = f"Convert the source again with this schema, or cast with {convert} and --schema."
        else:
            continue
        yield finding("schema-mismatch", message, fix, field=name, rows=facts.rows)
    if extra := [field.name for field in spare]:
        fix = f"Pass columns_list={list(expected.names)} to MindDataset."
        yield finding(
            "extra-field", f"The expected schema has no field {listed(extra)}.", fix, field=extra[0]
        )


def mindspore_differs(comparison: MindSporeComparison, others: Iterable[Finding]) -> Iterator[Finding]:
    if comparison.problem:
        version = f" {comparison.version}" if comparison.version else ""
        # One of our own errors ends with the advice to inspect the set.
        problem = comparison.problem.partition(". Run mrtool inspect")[0].rstrip(".")
        cause = next((found for found in others if found.severity == ERROR), None)
        yield finding(
            "mindspore-mismatch",
            f"The comparison with MindSpore{version} failed: {problem}.",
            cause.fix if cause else "Check that this MindSpore reads other sets, and report the difference.",
        )


def _as_found(facts: Facts, field: Field) -> Field:
    """A field with its -1 filled in, if all rows agree on it."""
    lengths = facts.fields[field.name].lengths if field.name in facts.fields else None
    if lengths and 0 < lengths.least == lengths.most and lengths.most % field.size == 0:
        return with_length(field, lengths.most)
    return field


def with_length(field: Field, values: int) -> Field:
    """The field of fixed shape whose rows hold this many values."""
    shape = field.shape and tuple(values // field.size if size == -1 else size for size in field.shape)
    return replace(field, shape=shape)


def _may_stand_for(field: Field, wanted: Field) -> bool:
    """Token ids and masks have one type and shape, so their names must not tell of different roles."""
    roles = [{role for role, names in USUAL_NAMES.items() if one.name in names} for one in (field, wanted)]
    return wanted.holds(field) and (not all(roles) or roles[0] == roles[1])


def _sizes_shown_by(actual: Schema, template: SchemaTemplate) -> dict[str, int]:
    """Each named size as the first field that uses it has it. A file's own values stand; a built-in's do not."""
    sizes: dict[str, int] = {}
    for name, entry in template.fields.items():
        shape = entry.get("shape") if isinstance(entry, Mapping) else None
        if name not in actual or not isinstance(shape, (list, tuple)):
            continue
        for want, size in zip(shape, actual[name].shape or ()):
            size_name = "".join(str(want).translate(_NAME_OF_SIZE).split()[:1])
            if isinstance(want, str) and (template.builtin or size_name not in template.sizes):
                # A size like `seq_len + 1` shows its offset when it is resolved with a large value.
                with suppress(SchemaError):
                    probe = replace(template, fields={name: {**entry, "shape": [want]}}, index_fields=None)
                    offset = probe.resolve(**{size_name: 1 << 20})[name].size - (1 << 20)
                    if size > max(offset, 0):
                        sizes.setdefault(size_name, size - offset)
    return sizes
