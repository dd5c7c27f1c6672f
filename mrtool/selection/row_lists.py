"""Files of row numbers, which the viewer writes and `--drop-rows` reads."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mrtool._util.display import brief, counted
from mrtool._util.files import read_small_text
from mrtool.errors import DataError
from mrtool.format import checksums
from mrtool.format.header import Header
from mrtool.model.ragged import Array

_SAMPLE_BYTES = 4096
_TAG = re.compile(r"\.set-[0-9a-f]{6}(?=\.)")


def set_tag(shards: Mapping[Path, Header]) -> str:
    """A part of a file's name that ties its numbers to the rows of one set, whatever that is called."""
    return f".set-{checksums.digest_json(list(map(_contents, shards, shards.values())))[:6]}"


def _contents(path: Path, header: Header) -> object:
    """Another writer's shard has no checksums, so the start of its first pages stands in for them."""
    if header.stamp:
        return header.stamp.data_digest
    starts = []
    with path.open("rb") as file:
        for page in header.pages[:2]:
            file.seek(header.geometry.page_offset(page.page_id))
            starts.append(checksums.digest(file.read(min(page.page_size, _SAMPLE_BYTES))))
    return starts, header.to_json()["page"]


def read_row_list(path: Path, shards: Mapping[Path, Header]) -> Array:
    """The numbers in a file, in order and each once. They must be rows of the set with these shards."""
    if (tag := _TAG.search(path.name)) and tag[0] != set_tag(shards):
        raise DataError(
            f"{path} has the marks of another set, or of an earlier state of this one, so its numbers mean other "
            f"rows. If they are right all the same, take {tag[0]} out of its name."
        )
    rows, numbers = sum(header.rows for header in shards.values()), []
    for place, line in enumerate(read_small_text(path).splitlines(), 1):
        if text := line.strip():
            if not (text.isdecimal() and len(text) < 20 and int(text) < rows):
                raise DataError(
                    f"{path}, line {place:,}: {brief(text)} is not the number of a row. "
                    f"The set has {counted(rows, 'row')}, counted from 0."
                )
            numbers.append(int(text))
    return np.unique(np.array(numbers, np.int64))
