"""Reading any field of token ids as text, such as both answers of a pair of preferences."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from mrtool._util.files import PathLike
from mrtool.model.batch import Row
from mrtool.model.roles import IDS, IGNORED, LABELS, LOSS_MASK, MASK
from mrtool.model.schema import Field, Schema
from mrtool.selection.subjects import Subjects
from mrtool.tokens.decoded_rows import TextSpan, row_decoder

_IDS = re.compile(r"(?!.*(?:label|segment|position|type)_)(.*?)(input_ids|token_ids|ids|tokens)")


def id_fields(subjects: Subjects, asked: Sequence[str] = ()) -> list[str]:
    """The arrays of integers among `asked`, or else the fields that are named like token ids."""
    tokens = subjects.tokens.fields
    arrays = [f.name for f in subjects.schema.fields if f.is_integer and f.is_array and f.shape != (1,)]
    chosen = [name for name in asked if name in arrays]
    # Beside the trainer's own field, a name like `doc_ids` is too weak a sign.
    ending = (IDS, "token_ids") if IDS in tokens else ""
    alike = [name for name in arrays if _IDS.fullmatch(name) and name.endswith(ending)]
    names = chosen or [name for name in arrays if name == tokens.get(IDS) or name in alike]
    # Labels and masks show in the text of their ids.
    shown_there = set(tokens.values()) - {tokens[IDS]} if tokens.get(IDS) in names else set()
    return [name for name in names if name not in shown_there]


class IdDecoder:
    """It gives the text of each of the fields `names` in a row. The tokenizer is by default the header's."""

    def __init__(
        self, subjects: Subjects, names: Sequence[str], tokenizer: PathLike | None, *, download: bool = True
    ) -> None:
        self.roles = {name: _roles_beside(name, subjects) for name in names}
        """For each field of ids, the field that has each role in its rows."""
        metadata, schema = subjects.metadata, subjects.schema
        # The decoder sees each field under the name of its role.
        metadata = replace(metadata, settings=replace(metadata.settings, token_fields={IDS: IDS}))
        self._decoders = {}
        for name, roles in self.roles.items():
            fields = tuple(Field(role, schema[field].type, (-1,)) for role, field in roles.items())
            self._decoders[name] = row_decoder(
                metadata.to_json(), Schema(fields), tokenizer, download=download
            )

    def __call__(self, row: Row) -> dict[str, list[TextSpan]]:
        texts = {}
        for name, roles in self.roles.items():
            values = {role: row[field] for role, field in roles.items()}
            if len(roles) == 1:
                values[IDS] = values[IDS][values[IDS] != IGNORED]
            texts[name] = self._decoders[name](values)
        return texts


def _roles_beside(name: str, subjects: Subjects) -> dict[str, str]:
    """`chosen_input_ids` goes with `chosen_labels`, and so on."""
    if name == subjects.tokens.fields.get(IDS):
        return subjects.tokens.fields
    prefix = match[1] if (match := _IDS.fullmatch(name)) else None
    others = {role: f"{prefix}{role}" for role in (LABELS, MASK, LOSS_MASK) if prefix}
    schema = subjects.schema
    return {IDS: name} | {
        role: other for role, other in others.items() if other in schema and schema[other].is_array
    }
