"""Field names for columns, whose own names MindRecord may forbid."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence

from mrtool._util.text import free_name
from mrtool.model.schema import FIELD_NAME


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


def _plain(column: str) -> str:
    """`Größe (cm)` as `Gro_e_cm`. Empty if no letter is left."""
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", column) if not unicodedata.combining(c))
    name = re.sub(r"[^0-9A-Za-z_]+", "_", unaccented).strip("_")
    return name if re.search("[A-Za-z]", name) else ""
