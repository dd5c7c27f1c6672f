"""How tokens are laid out in rows, and which layout a schema asks for."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from mrtool._util.display import listed
from mrtool.errors import Advice, UsageError
from mrtool.model.contracts import CONVERSATIONS, EXAMPLES, TEXTS, Contract
from mrtool.model.roles import CLASS, ENDS, IDS, LABELS, LOSS_MASK, MASK, POSITIONS, SEGMENTS, USUAL_NAMES
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import SchemaTemplate, contracts, load_template
from mrtool.pipeline.contract import Request

MAX_SEQ_LEN = 1 << 22
_CHUNK_TOKENS = 1 << 18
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

    @property
    def chunk_rows(self) -> int:
        return max(1, _CHUNK_TOKENS // self.width)

    @classmethod
    def choose(
        cls, request: Request, name: str | None, seq_len: int | None, are_chats: bool = False
    ) -> TokenLayout:
        """`are_chats` tells of the input, and decides only where a user's own fields would suit documents too."""
        known = contracts(*TEXTS)
        if name not in (None, *known):
            raise UsageError(f"--trainer is one of {listed(known, 20)}; not {name!r}.")
        if seq_len is not None and not 0 < seq_len <= MAX_SEQ_LEN:
            raise UsageError(f"--seq-len must be from 1 to {MAX_SEQ_LEN:,}, not {seq_len}.")
        template, notes = request.template(name or "text"), []
        contract = known[name] if name else template.contract or _same_as_builtin(template)
        if template.builtin not in (None, *known) or (contract and contract.records not in TEXTS):
            raise UsageError(
                f"The schema {template.builtin or 'given'} is not for text. Those are {listed(known, 20)}."
            )
        if contract is None:
            contract = known[_by_columns([request.column_of(field) for field in template.fields], are_chats)]
            notes.append(
                f"By the names of its fields, the schema is filled like {contract.name}. --trainer sets another."
            )
        builtin, gives = load_template(contract.name), _roles_of(contract)
        schema = replace(template, sizes={**builtin.sizes, **template.sizes}).resolve(seq_len=seq_len)
        by_column = {request.column_of(field.name): field for field in schema.fields}
        for column, field in by_column.items():
            if _ROLES.get(column) not in gives:
                raise _not_made(contract, field, column, by_column, are_chats)
        roles = {column: _ROLES[column] for column in by_column}
        fields = {roles[column]: field for column, field in by_column.items()}
        _check_shapes(schema, request, fields)
        if contract.packed and contract.records == CONVERSATIONS and ENDS not in fields:
            raise UsageError(
                f"Without a field {ENDS}, a trainer cannot tell packed conversations apart. Add it to the schema."
            )
        width = fields[IDS].size
        if fields[IDS].is_variable:
            width = builtin.resolve(seq_len=seq_len or template.sizes.get("seq_len")).fields[0].size
            notes.append(f"{fields[IDS].name} has the shape [-1], so rows of up to {width:,} are not padded.")
        elif seq_len is not None and not template.sizes and width not in (seq_len, seq_len + 1):
            raise UsageError(f"--seq-len is {seq_len}, but the schema fixes rows at {width}. Leave it out.")
        return cls(contract, schema, roles, fields, width, tuple(notes))


def _roles_of(contract: Contract) -> tuple[str, ...]:
    if contract.records == EXAMPLES:
        return IDS, MASK, SEGMENTS, CLASS, POSITIONS
    has_labels = contract.records == CONVERSATIONS or contract.shifted
    return IDS, MASK, *((LABELS, LOSS_MASK) if has_labels else ()), POSITIONS, ENDS


def _not_made(
    contract: Contract, field: Field, column: str, columns: Collection[str], are_chats: bool
) -> UsageError:
    """Filling a field from any other role would give a valid file that teaches nonsense."""
    gives, wanted = _roles_of(contract), set(map(_ROLES.get, columns))
    problem = f"The layout {contract.name} makes {listed(gives, 20)}, and no {column}."
    if column in _ROLES:
        other = contracts(*TEXTS)[_by_columns(list(columns), are_chats)]
        fits = wanted <= set(_roles_of(other)) and (other.records == CONVERSATIONS) == are_chats
        ways = [Advice(f"To fill it as {other.name} does", trainer=other.name)] if fits else []
        return UsageError(
            f"{problem} Take {field.name} out of the schema, or choose another --trainer.", *ways
        )
    free = [role for role in gives if role not in wanted]
    rename = f"If {field.name} is one of {listed(free, 20)}, say which with --map {field.name}=NAME. "
    return UsageError(f"{problem} {rename if free else ''}The input's text is chosen with --text-column.")


def _same_as_builtin(template: SchemaTemplate) -> Contract | None:
    alike = [built for built in map(load_template, contracts(*TEXTS)) if built.fields == template.fields]
    return alike[0].contract if len(alike) == 1 else None


def _by_columns(columns: list[str], are_chats: bool) -> str:
    roles = {_ROLES.get(column) for column in columns}
    if roles & {SEGMENTS, CLASS}:
        return "bert-classify"
    if LOSS_MASK in roles or (LABELS in roles and roles & {POSITIONS, ENDS}):
        if not are_chats:
            return "mcore-pretrain"
        return "mcore-sft-packed" if ENDS in roles else "mcore-sft"
    if LABELS in roles:
        return "sft"
    if "target_sos_ids" in columns:
        return "gpt2"
    return "text" if MASK in roles and ENDS not in roles else "pretrain"


def _check_shapes(schema: Schema, request: Request, fields: Mapping[str, Field]) -> None:
    if IDS not in fields:
        raise UsageError(f"The schema has no field for the token ids. Add one named {IDS}.")
    ids = fields[IDS]
    if not ids.is_integer or len(ids.shape or ()) != 1:
        raise UsageError(f"Field {ids.name} is {ids.type_and_shape}, but token ids need int32 [seq_len].")
    for field in schema.fields:
        role = _ROLES[request.column_of(field.name)]
        if role == ENDS:
            if not field.is_integer or len(field.shape or ()) != 1 or field.is_variable or field.size < 2:
                raise UsageError(
                    f"Field {field.name} is {field.type_and_shape}, but needs a fixed size of 2 or more, "
                    "like int32 [128]."
                )
        elif role == CLASS:
            if not field.is_number or field.shape not in (None, (1,), (-1,)):
                raise UsageError(f"Field {field.name} is {field.type_and_shape}, but a label is one number.")
        elif field.shape != ids.shape:
            raise UsageError(
                f"Field {field.name} is {field.type_and_shape}, but needs the shape of {ids.name}."
            )
