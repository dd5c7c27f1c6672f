"""COCO's files of captions, which become a list with an image and a caption on each line."""

from __future__ import annotations

import json
from pathlib import Path

import xxhash

from mrtool._util.display import KIB
from mrtool._util.files import kind_of
from mrtool.inputs.formats.json_stream import array_items
from mrtool.inputs.workspace import Workspace

_END_BYTES = 64 * KIB


def captions_as_list(path: Path, encoding: str | None, workspace: Workspace) -> Path | None:
    """A work file with the columns `path` and `text`, if `path` is such a file."""
    if kind_of(path.name) != ".json" or not _has_captions(path):
        return None
    workspace.watch([path])
    images = (item for key, item in array_items(path, encoding) if key == "images" and isinstance(item, dict))
    names = {str(item.get("id")): item.get("file_name") for item in images}
    if not names:
        return None
    copy = workspace.scratch_file(f"captions-{xxhash.xxh3_64_hexdigest(ascii(path).encode())}.jsonl")
    with copy.open("w", encoding="ascii") as file:
        for key, item in array_items(path, encoding):
            if key == "annotations" and isinstance(item, dict):
                row = {"path": names.get(str(item.get("image_id"))), "text": item.get("caption")}
                print(json.dumps(row), file=file)
    return copy


def _has_captions(path: Path) -> bool:
    """The annotations come first or last, so the two ends of a file tell."""
    with path.open("rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        ends += file.read()
    is_coco = b'"image_id"' in ends and (b'"images"' in ends or b'"annotations"' in ends)
    return is_coco and b'"caption"' in ends and b'"bbox"' not in ends
