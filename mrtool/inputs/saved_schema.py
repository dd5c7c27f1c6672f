"""The schema and class names that travel with exported rows: in a Parquet file, or in a schema file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrtool._util.files import side_output
from mrtool.errors import OutputError
from mrtool.model.schema import Schema
from mrtool.model.schema_files import load_schema

KEY = b"mrtool"


@dataclass(frozen=True)
class SavedSchema:
    schema: Schema
    metadata: Mapping[str, Any]

    def to_arrow(self) -> dict[bytes, bytes]:
        return {KEY: json.dumps({"schema": _document(self.schema), "metadata": self.metadata}).encode()}

    @classmethod
    def of(cls, opened: object) -> SavedSchema | None:
        """The schema that a file holds, or None if it has no sound one. Its rows can be read without one."""
        entries = getattr(getattr(opened, "schema", None), "metadata", None) or {}
        try:
            entry = json.loads(entries[KEY])
            return cls(load_schema(dict(entry["schema"])), dict(entry["metadata"]))
        except (KeyError, TypeError, ValueError, RecursionError):
            return None


def save_schema(schema: Schema, path: Path, *, overwrite: bool = False) -> None:
    """Write a file for `--schema`, a field a line. One that says the same already is left as it is."""
    document = _document(schema)
    fields = ",\n".join(
        f"    {json.dumps(name)}: {json.dumps(e)}" for name, e in document.pop("schema").items()
    )
    rest = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in document.items())
    text = f'{{\n{rest}  "schema": {{\n{fields}\n  }}\n}}\n'.encode()
    if path.is_file() and path.stat().st_size == len(text) and path.read_bytes() == text:
        return
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists, and may have been edited. Give --save-schema another name.")
    with side_output(path) as file:
        file.write(text)


def _document(schema: Schema) -> dict[str, Any]:
    document: dict[str, Any] = {"description": schema.description} if schema.description else {}
    if schema.index_fields is not None:
        document["index_fields"] = list(schema.index_fields)
    return {**document, "schema": schema.to_json()}
