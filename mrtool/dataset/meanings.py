"""Whether the numbers of several sets mean the same, so that a trainer may read them as one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mrtool.dataset.reader import read_batches
from mrtool.format.header import Header
from mrtool.model.batch import Batch
from mrtool.model.metadata import Metadata
from mrtool.model.roles import IDS, LABELS
from mrtool.model.schema import Schema
from mrtool.model.token_rows import TokenRows

_ROWS_JUDGED = 16


def metadata_with_shift(path: Path, header: Header) -> Metadata:
    """A shard's metadata, with the shift that its rows show."""
    return with_shift(Metadata.from_json(header.metadata), header.schema, read_batches(path, header))


def with_shift(metadata: Metadata, schema: Schema, batches: Iterable[Batch]) -> Metadata:
    """Where metadata does not say whether the labels are shifted, the first rows may agree on it."""
    tokens = TokenRows(schema, metadata)
    if metadata.settings.shifted_labels is not None or not {IDS, LABELS} <= tokens.fields.keys():
        return metadata
    rows = (row for batch in batches for row in batch.rows())
    shifts = set(map(tokens.shift_of, islice(rows, _ROWS_JUDGED))) - {None}
    shifted = shifts.pop() if len(shifts) == 1 else None
    return replace(metadata, settings=replace(metadata.settings, shifted_labels=shifted))


def differences(sets: Mapping[str, Mapping[str, object]]) -> dict[str, str]:
    """For each meaning in which named sets differ, a sentence that says so. A set may leave a meaning open."""
    first: dict[str, tuple[str, object]] = {}
    found: dict[str, str] = {}
    for name, meanings in sets.items():
        for meaning, value in meanings.items():
            other, theirs = first.setdefault(meaning, (name, value))
            if value != theirs:
                found.setdefault(
                    meaning,
                    f"{other} and {name} were made with different {meaning}, so their numbers do not mean the same.",
                )
    return found
