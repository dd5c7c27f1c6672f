"""What a repair returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mrtool._util.display import counted, format_size, listed
from mrtool.dataset.writing.written_set import WrittenSet
from mrtool.inspection.report import Report
from mrtool.inspection.tolerant_scan import Loss
from mrtool.model.schema import Schema

_MENDED = {
    "name-mismatch": "Stored the present file names in every header and index.",
    "index-missing": "Built the missing index.",
    "index-mismatch": "Built a new index in place of the wrong one.",
    "index-quoted": "Built a new index, whose strings have no quotes around them.",
    "shards-unlinked": "Linked the shards, so that any one of them opens all.",
    "stale-shards": "Left out the stale shards of the earlier set.",
    "hash-trailer": "Dropped the digests of set_hash_mode. The new headers hold checksums instead.",
    "trailing-bytes": "Dropped the bytes after the last row.",
}


@dataclass(frozen=True)
class RepairResult:
    """The new set, and how it differs from its source."""

    output: WrittenSet
    changes: tuple[str, ...]
    """A sentence for each change."""
    rows_given_up: int
    """This leaves out the rows of shards that are missing or have no header, since their number is unknown."""
    given_up: tuple[Loss, ...]
    """The rows that were given up, as ranges. Only the first 100,000 ranges are kept."""
    before: Report
    after: Report

    @property
    def rows(self) -> int:
        return self.output.rows

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "output": self.output.to_json(),
            "changes": list(self.changes),
            "rows_given_up": self.rows_given_up,
            "given_up": [loss.to_json() for loss in self.given_up],
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }


def field_changes(old: Schema, new: Schema, reread: Mapping[tuple[str, str], int]) -> Iterator[str]:
    for (name, dtype), rows in reread.items():
        if rows:
            is_rounded = dtype == "float64" and new[name].type == "float32"
            how = "rounded to" if is_rounded else "stored as"
            yield f"Field {name}: read {counted(rows, 'row')} as {dtype}, and {how} {new[name].type}."
    for field in old.fields:
        if new[field.name] != field:
            yield f"Field {field.name}: changed {field.type_and_shape} to {new[field.name].type_and_shape}."


def file_changes(before: Report, after: Report) -> Iterator[str]:
    yield from (_MENDED[code] for code in dict.fromkeys(f.code for f in before.findings) if code in _MENDED)
    if before.version != after.version:
        yield f"Changed the format from {before.version} to {after.version}."
    if dropped := [name for name in before.index_fields if name not in after.index_fields]:
        yield f"Took {listed(dropped)} out of the index, which cannot hold NaN or infinity."
    if after.space.padding < before.space.padding / 2:
        yield f"Cut the padding from {format_size(before.space.padding)} to {format_size(after.space.padding)}."
