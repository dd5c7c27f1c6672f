"""The schema of the repaired set: wide enough for every value and, if asked, of fixed shapes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from mrtool._util.notes import log
from mrtool.errors import DataError
from mrtool.inspection.measurements import Facts
from mrtool.inspection.rules.expected import with_length
from mrtool.inspection.spread import Spread
from mrtool.model.ragged import Array
from mrtool.model.schema import Field, Schema
from mrtool.repairing.mender import Mended, Mender


def new_schema(
    facts: Facts, old: Schema, mender: Mender, told: Mapping[str, str], *, fix_shapes: bool
) -> Schema:
    indexable = tuple(name for name in old.index_fields or () if not facts.fields[name].not_finite.rows)
    schema = replace(_widened(old, facts), index_fields=indexable)
    if told or fix_shapes:
        rows = (item for item in mender if isinstance(item, Mended))
        schema = _fitted(schema, rows, told, fix_shapes=fix_shapes)
    for name, dtype in told.items():
        if dtype != old[name].type and not mender.reread[name, dtype]:
            raise DataError(
                f"No row of field {name} has a size that makes {list(old[name].shape or ())} as {dtype}. "
                "Check --stored-as."
            )
    for field in schema.fields if fix_shapes else ():
        if field.is_variable:
            log.warning("Field %s keeps its -1, because its rows differ in length.", field.name)
    return schema


def _widened(schema: Schema, facts: Facts) -> Schema:
    """The schema with 64 bits for each field in which the inspection found a value too large."""
    fields = (
        replace(field, type=field.type.replace("32", "64"))
        if facts.fields[field.name].too_large.rows
        else field
        for field in schema.fields
    )
    return replace(schema, fields=tuple(fields))


def _fitted(
    schema: Schema, rows: Iterable[Mended], stored_as: Mapping[str, str], *, fix_shapes: bool
) -> Schema:
    """Fitted to the meant values, which takes another pass over them."""
    fields = {field.name: field for field in schema.fields}
    lengths = {field.name: Spread() for field in schema.fields if field.is_variable and fix_shapes}
    for some in rows:
        for name, spread in lengths.items():
            spread.add(some.columns[name].lengths)
        for name in stored_as:
            fields[name] = _holding(fields[name], some.columns[name].values)
    for name, spread in lengths.items():
        if 0 < spread.least == spread.most:
            fields[name] = with_length(fields[name], spread.most)
    return replace(schema, fields=tuple(fields.values()))


def _holding(field: Field, values: Array) -> Field:
    """The field, or one of a type that holds these values where its own does not."""
    if np.can_cast(values.dtype, field.dtype):
        return field
    with np.errstate(all="ignore"):
        cast = values.astype(field.dtype)
    if not field.is_integer:
        return field if (np.isinf(cast) == np.isinf(values)).all() else replace(field, type="float64")
    if (cast == values).all():
        return field
    return replace(field, type="float64" if values.dtype.kind == "f" else "int64")
