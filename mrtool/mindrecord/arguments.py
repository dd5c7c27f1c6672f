"""Checks of what scripts pass, which raise the same kinds of error as MindSpore's."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mrtool._util.display import brief, format_size
from mrtool.dataset.discovery import find_set, read_shard_file
from mrtool.dataset.sets import ShardFile
from mrtool.errors import SchemaError
from mrtool.mindrecord.exceptions import (
    MRMBuildSchemaError,
    MRMInvalidSchemaError,
    ParamValueError,
    RefusalError,
)
from mrtool.model.schema import Schema

_FORBIDDEN = set("\\/:*?\"<>|`&';")
# A script that asks for encryption must never get a plain file.
_NO_ENCRYPTION = (
    "mrtool neither encrypts nor decrypts MindRecord. Run this script with MindSpore's own classes."
)


def checked_path(file_name: object) -> str:
    path = os.fspath(file_name) if isinstance(file_name, os.PathLike) else file_name
    name = os.path.basename(path) if isinstance(path, str) else ""  # noqa: PTH119 (Path drops a last slash)
    if not name or name != name.strip(" ") or _FORBIDDEN & set(name):
        raise ParamValueError(
            f"file_name is {brief(file_name)}, but must be the path of a file whose name has no space at either "
            f"end and none of {''.join(sorted(_FORBIDDEN))}."
        )
    return str(path)


def shard_at(path: Path) -> ShardFile:
    """The data file of exactly this name. `find_set` explains one that is no MindRecord."""
    if not path.is_file():
        raise RefusalError(f"There is no file {path}.")
    return read_shard_file(path) or find_set(path).shards[0]


def checked_schema(content: Any, description: object) -> Schema:
    if not isinstance(content, Mapping):
        raise MRMInvalidSchemaError(f"The schema is {brief(content)}, but must be a dict of fields.")
    if not isinstance(description, str):
        raise TypeError(f"desc is {brief(description)}, but must be a string.")
    try:
        return Schema.from_json(content, description)
    except SchemaError as error:
        # MindSpore looks at the sizes in a shape last, and has another error for them.
        kind = MRMBuildSchemaError if _is_sound_but_for_sizes(content) else MRMInvalidSchemaError
        raise kind(str(error)) from None


def checked_size(name: str, value: Any, least: int, most: int) -> int:
    size = operator.index(value)
    if not least <= size <= most or size % 4:
        raise RefusalError(
            f"{name} is {size:,}, but must be a multiple of 4 from {format_size(least)} to {format_size(most)}."
        )
    return size


def _is_sound_but_for_sizes(content: Mapping[str, Any]) -> bool:
    shaped = {
        name for name, e in content.items() if isinstance(e, Mapping) and isinstance(e.get("shape"), list)
    }
    try:
        Schema.from_json({name: {**e, "shape": [1]} if name in shaped else e for name, e in content.items()})
    except SchemaError:
        return False
    return True


def set_enc_key(enc_key: str | None) -> None:
    """Only None is taken, which turns encryption off."""
    if enc_key is not None:
        raise RefusalError(_NO_ENCRYPTION)


def set_enc_mode(enc_mode: object = "AES-GCM") -> None:
    """A mode has no effect without a key, here as in MindSpore."""


def set_dec_mode(dec_mode: object = "AES-GCM") -> None:
    """A mode has no effect without a key, here as in MindSpore."""


def check_no_key() -> None:
    """Refuse to go on if MindSpore's own `set_enc_key` was given a key."""
    set_enc_key(getattr(sys.modules.get("mindspore.mindrecord.config"), "ENC_KEY", None))
