"""Field names for columns, whose own names MindRecord may forbid."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from mrtool._util.text import free_name
from mrtool.errors import Advice, DataError
from mrtool.model.schema import FIELD_NAME
from mrtool.pipeline.contract import Request


def name_fields(columns: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The column of each field, in the order of the columns. `chosen` is the user's own part of that."""
    taken = {name.lower() for name in (*columns, *chosen)}
    fields = {}
    for place, column in enumerate(columns, 1):
        names = [name for name, source in chosen.items() if source == column]
        if not names and FIELD_NAME.fullmatch(column) and column not in chosen:
            names = [column]
        elif not names:
            names = [free_name(_plain(column) or f"column_{place}", lambda name: name.lower() in taken)]
            taken.add(names[0].lower())
        fields.update(dict.fromkeys(names, column))
    return fields


def chosen_names(columns: Collection[str], request: Request) -> dict[str, str]:
    """The columns that have their field already: by `--map`, or else in the set that is appended to."""
    earlier = {
        name: column
        for name, column in (request.earlier.columns or {}).items()
        if column in columns and column not in request.columns.values()
    }
    return {**earlier, **request.columns}


def check_earlier_names(columns: Mapping[str, str], request: Request) -> None:
    """Refuse a column that would get the field of another in the earlier set, as by its place."""
    for name, column in columns.items():
        if request.earlier_schema and name in request.earlier_schema and name not in request.columns:
            earlier = (request.earlier.columns or {}).get(name, name)
            if column not in (name, earlier) and _plain(column) != earlier:
                raise DataError(
                    f"The set's field {name} holds the column {earlier}, but the new input would give it {column}.",
                    Advice("If they mean the same", columns={**request.columns, **renamed_columns(columns)}),
                )


def renamed_columns(columns: Mapping[str, str]) -> dict[str, str]:
    return {name: column for name, column in columns.items() if name != column}


def _plain(column: str) -> str:
    """`Größe (cm)` as `Gro_e_cm`. Empty if no letter is left."""
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", column) if not unicodedata.combining(c))
    name = re.sub(r"[^0-9A-Za-z_]+", "_", unaccented).strip("_")
    return name if re.search("[A-Za-z]", name) else ""
