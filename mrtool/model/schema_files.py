"""Schemas as people give them: a built-in name, a file, pasted text or a dict."""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Union

from mrtool._util.display import MIB, brief, listed
from mrtool._util.files import read_small_text
from mrtool.errors import SchemaError
from mrtool.model.contracts import BOXES, TEXTS, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.roles import BOX_COLUMNS
from mrtool.model.schema import Schema, check_index_size

SchemaLike = Union[str, "os.PathLike[str]", Mapping[str, Any], Schema]

_NAMED_SIZE = re.compile(r"\s*([A-Za-z_]\w*)\s*(?:([+-])\s*(\d{1,9}))?\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_OUTER_KEYS = {"schema", "description", "index_fields", "sizes", "desc", "blob_fields", "contract"}
_ASSIGNMENT = re.compile(r"\A(?:\s|#.*\n)*[\w.]+\s*=\s*")


@dataclass(frozen=True)
class SchemaTemplate:
    """A schema whose shapes may still hold named sizes, such as `seq_len+1`."""

    fields: Mapping[str, Any]
    description: str
    index_fields: tuple[str, ...] | None
    sizes: Mapping[str, int]
    """Default values of the named sizes."""
    builtin: str | None = None
    """The name of the built-in schema that this is."""
    contract: Contract | None = None

    def resolve(self, **sizes: int | None) -> Schema:
        """Fill in the named sizes. One that is None or left out takes its default."""
        known = {**self.sizes, **{name: size for name, size in sizes.items() if size is not None}}
        fields = {name: _with_sizes(name, entry, known) for name, entry in self.fields.items()}
        return Schema.from_json(fields, self.description, self.index_fields)


def load_schema(spec: SchemaLike, **sizes: int | None) -> Schema:
    """The schema that `spec` stands for, with its named sizes filled in."""
    return spec if isinstance(spec, Schema) else load_template(spec).resolve(**sizes)


def load_template(spec: SchemaLike) -> SchemaTemplate:
    """The schema that `spec` stands for, with its named sizes still open."""
    if isinstance(spec, Schema):
        return SchemaTemplate(spec.to_json(), spec.description, spec.index_fields, {})
    if isinstance(spec, Mapping):
        return _template(spec, "The schema")
    if not isinstance(spec, (str, os.PathLike)):
        raise SchemaError(f"A schema is a dict, a built-in name or a file, not {brief(spec)}.")
    builtins = builtin_schemas()
    if isinstance(spec, str) and spec in builtins:
        return _template(json.loads(builtins[spec].read_bytes()), spec, builtin=spec)
    if isinstance(spec, str) and _ASSIGNMENT.sub("", spec).lstrip().startswith("{"):
        return _template(_parse(spec, "The schema"), "The schema")
    path = Path(spec)
    if path.is_dir() or not path.exists():
        raise SchemaError(f"{path} is neither a file nor a built-in schema ({', '.join(builtins)}).")
    return _template(_parse(read_small_text(path, MIB), str(path)), str(path))


def schemas() -> dict[str, dict[str, Any]]:
    """The built-in schemas by name, each as the JSON document that a schema file holds."""
    return {name: json.loads(path.read_bytes()) for name, path in builtin_schemas().items()}


@cache
def contracts(*records: str) -> Mapping[str, Contract]:
    """The contracts of the built-in schemas for these kinds of records, by name."""
    found = (load_template(name).contract for name in builtin_schemas())
    return {contract.name: contract for contract in found if contract and contract.records in records}


def contract_of(metadata: Metadata) -> Contract | None:
    """The contract that the rows of a set of text were laid out for."""
    return contracts(*TEXTS).get(metadata.settings.layout) if metadata.settings.layout else None


def box_contract_like(width: int, fields: Collection[str]) -> Contract:
    """The detector whose schema has these fields, and boxes of this many numbers."""
    if width == len(BOX_COLUMNS):
        return contracts(BOXES)["mask-rcnn" if "mask" in fields else "faster-rcnn"]
    return contracts(BOXES)["ssd" if "img_id" in fields else "yolov3"]


def builtin_schemas() -> dict[str, Path]:
    """The file of each built-in schema, by name."""
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, a checkout beside it.
    inside = package / "builtin_schemas"
    folder = inside if inside.is_dir() else package.parent / "schemas"
    return {path.stem: path for path in sorted(folder.glob("*.json"), key=lambda path: path.stem)}


def _parse(text: str, origin: str) -> object:
    """Read JSON, or the Python dict that people paste from a script."""
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _unique(pairs, origin))
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except RecursionError:
        problem = "it is nested too deeply"
    try:
        tree = ast.parse(_ASSIGNMENT.sub("", text).strip(), mode="eval")
        value = ast.literal_eval(tree)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise SchemaError(f"{origin} is not valid JSON: {problem}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            _unique([(ast.literal_eval(key), None) for key in node.keys if key], origin)
    return value


def _unique(pairs: list[tuple[str, Any]], origin: str) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise SchemaError(f"{origin} has the key {key!r} twice. Remove or rename one.")
        result[key] = value
    return result


def _template(document: object, origin: str, builtin: str | None = None) -> SchemaTemplate:
    if not isinstance(document, Mapping):
        raise SchemaError(f'{origin} must be an object like {{"label": {{"type": "int32"}}}}.')
    fields = document.get("schema")
    # A field may itself be named "schema"; it is told by the name of a type inside it.
    if not isinstance(fields, Mapping) or isinstance(fields.get("type"), str):
        return SchemaTemplate(document, "", None, {}, builtin)
    if unknown := set(document) - _OUTER_KEYS:
        raise SchemaError(
            f"{origin} has the key {listed(unknown)}. Beside schema it may have description, "
            "index_fields, sizes and contract."
        )
    description = document.get("description", document.get("desc", ""))
    index_fields = document.get("index_fields")
    sizes = document.get("sizes", {})
    if not isinstance(description, str) or _SURROGATE.search(description):
        raise SchemaError(f"{origin}: the description must be text.")
    if index_fields is not None and not (
        isinstance(index_fields, (list, tuple)) and all(isinstance(name, str) for name in index_fields)
    ):
        raise SchemaError(f'{origin}: index_fields must be a list of names, like ["label"].')
    if not isinstance(sizes, Mapping) or any(type(size) is not int for size in sizes.values()):
        raise SchemaError(f'{origin}: sizes must map names to integers, like {{"seq_len": 1024}}.')
    check_index_size(index_fields or ())
    chosen = None if index_fields is None else tuple(index_fields)
    stated = document.get("contract")
    contract = Contract.from_json(stated) if isinstance(stated, Mapping) else None
    if stated is not None and not (contract and contract.is_sound and contract.name in builtin_schemas()):
        raise SchemaError(
            f"{origin}: the contract is not valid. Remove it, or copy that of a built-in schema."
        )
    return SchemaTemplate(fields, description, chosen, sizes, builtin, contract)


def _with_sizes(name: str, entry: Any, sizes: Mapping[str, int]) -> Any:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("shape"), (list, tuple)):
        return entry
    return {**entry, "shape": [_size(name, size, sizes) for size in entry["shape"]]}


def _size(field: str, size: object, sizes: Mapping[str, int]) -> object:
    match = _NAMED_SIZE.fullmatch(size) if isinstance(size, str) else None
    if not match:
        return size
    name, sign, amount = match.groups()
    if name not in sizes:
        raise SchemaError(
            f'Field {field} uses the size {name}, which has no value. Add "sizes": {{"{name}": ...}} '
            "to the schema, or write the number in the shape."
        )
    if not sign:
        return sizes[name]
    total = sizes[name] + int(sign + amount)
    if total < 1 or sizes[name] < 1:
        raise SchemaError(
            f"Field {field} has the size {size}, for which {name} = {sizes[name]} is too small."
        )
    return total
