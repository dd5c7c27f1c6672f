"""How tokens are laid out in rows, and which layout a schema asks for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mrtool._util.display import listed
from mrtool.errors import UsageError
from mrtool.model.contracts import CONVERSATIONS, DOCUMENTS, EXAMPLES, TEXTS, Contract
from mrtool.model.roles import CLASS, IDS, LABELS, MASK, SEGMENTS, USUAL_NAMES
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import SchemaTemplate, contracts, load_template
from mrtool.pipeline.contract import Request

MAX_SEQ_LEN = 1 << 22
_GIVES = {DOCUMENTS: (IDS, MASK), CONVERSATIONS: (IDS, MASK, LABELS), EXAMPLES: (IDS, MASK, SEGMENTS, CLASS)}
_ROLES = {name: role for role, names in USUAL_NAMES.items() for name in names}


@dataclass(frozen=True)
class TokenLayout:
    """A schema, and what goes into each of its fields."""

    contract: Contract
    schema: Schema
    roles: Mapping[str, str]
    """For each column that the schema takes, a key of `USUAL_NAMES`."""
    fields: Mapping[str, Field]
    """A field of each role that has one."""
    width: int
    """The most tokens in a row."""
    notes: tuple[str, ...]

    @property
    def is_padded(self) -> bool:
        return not self.fields[IDS].is_variable

    @classmethod
    def choose(cls, request: Request, name: str | None, seq_len: int | None) -> TokenLayout:
        known = contracts(*TEXTS)
        if name not in (None, *known):
            raise UsageError(f"--trainer is one of {listed(known)}; not {name!r}.")
        if seq_len is not None and not 0 < seq_len <= MAX_SEQ_LEN:
            raise UsageError(f"--seq-len must be from 1 to {MAX_SEQ_LEN:,}, not {seq_len}.")
        template, notes = request.template(name or "text"), []
        contract = known[name] if name else template.contract or _same_as_builtin(template)
        if template.builtin not in (None, *known) or (contract and contract.records not in TEXTS):
            raise UsageError(
                f"The schema {template.builtin or 'given'} is not for text. Those are {listed(known)}."
            )
        if contract is None:
            contract = known[_by_columns([request.column_of(field) for field in template.fields])]
            notes.append(
                f"By the names of its fields, the schema is filled like {contract.name}. --trainer sets another."
            )
        builtin, gives = load_template(contract.name), _GIVES[contract.records]
        schema = replace(template, sizes={**builtin.sizes, **template.sizes}).resolve(seq_len=seq_len)
        by_column = {request.column_of(field.name): field for field in schema.fields}
        for column, field in by_column.items():
            if _ROLES.get(column) not in gives:
                raise UsageError(
                    f"The layout {contract.name} makes {listed(gives)}, and no {column}. Fill the field from one "
                    f"of those, as in --map {field.name}={IDS}. The input's text is chosen with --text-column."
                )
        roles = {column: _ROLES[column] for column in by_column}
        fields = {roles[column]: field for column, field in by_column.items()}
        _check_shapes(schema, request, fields)
        width = fields[IDS].size
        if fields[IDS].is_variable:
            width = builtin.resolve(seq_len=seq_len or template.sizes.get("seq_len")).fields[0].size
            notes.append(f"{fields[IDS].name} has the shape [-1], so rows of up to {width:,} are not padded.")
        elif seq_len is not None and not template.sizes and width not in (seq_len, seq_len + 1):
            raise UsageError(f"--seq-len is {seq_len}, but the schema fixes rows at {width}. Leave it out.")
        return cls(contract, schema, roles, fields, width, tuple(notes))


def _same_as_builtin(template: SchemaTemplate) -> Contract | None:
    builtins = map(load_template, contracts(*TEXTS))
    return next((builtin.contract for builtin in builtins if builtin.fields == template.fields), None)


def _by_columns(columns: list[str]) -> str:
    roles = {_ROLES.get(column) for column in columns}
    if roles & {SEGMENTS, CLASS}:
        return "bert-classify"
    if LABELS in roles:
        return "sft"
    if "target_sos_ids" in columns:
        return "gpt2"
    return "text" if MASK in roles else "pretrain"


def _check_shapes(schema: Schema, request: Request, fields: Mapping[str, Field]) -> None:
    if IDS not in fields:
        raise UsageError(f"The schema has no field for the token ids. Name one with --map FIELD={IDS}.")
    ids = fields[IDS]
    if not ids.is_integer or len(ids.shape or ()) != 1:
        raise UsageError(f"Field {ids.name} is {ids.type_and_shape}, but token ids need int32 [seq_len].")
    for field in schema.fields:
        if _ROLES[request.column_of(field.name)] == CLASS:
            if not field.is_number or field.shape not in (None, (1,), (-1,)):
                raise UsageError(f"Field {field.name} is {field.type_and_shape}, but a label is one number.")
        elif field.shape != ids.shape:
            raise UsageError(
                f"Field {field.name} is {field.type_and_shape}, but needs the shape of {ids.name}."
            )
