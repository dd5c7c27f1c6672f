"""What a rule has to say about a set."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mrtool._util.display import counted

ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")
MOST_PLACES = 10_000

CODES = {
    **dict.fromkeys((
        "interleaved-zeros", "packed-integers", "float-width", "shape-mismatch", "value-out-of-range",
        "empty-array", "schema-mismatch", "name-mismatch", "index-missing", "index-mismatch", "shard-missing",
        "truncated", "checksum-mismatch", "corrupt", "encrypted", "unsupported-schema", "bad-image",
        "mindspore-mismatch", "label-shift", "bad-mask", "bad-positions", "length-mismatch", "id-out-of-range",
        "box-order", "class-out-of-range", "too-many-boxes",
        "no-boxes", "mask-mode", "mask-size", "no-foreground", "unknown-tokens", "cannot-score",
    ), ERROR),
    **dict.fromkeys(
        ("oversized", "shards-unlinked", "stale-shards", "geometry-mismatch", "unreadable-mode",
         "duplicate-rows", "shared-rows", "no-labels", "doubtful-labels", "doubtful-mask", "other-tokenizer",
         "box-outside", "box-scale", "padded-boxes", "file-name", "mixed-sets", "classes-differ",
         "tokenizers-differ", "layouts-differ", "unused-boxes", "index-quoted"), WARNING
    ),
    **dict.fromkeys((
        "doubtful-dtype", "variable-shape", "extra-field", "not-finite", "hash-trailer", "trailing-bytes",
        "different-fields", "no-rows",
    ), NOTE),
}  # fmt: skip
"""The severity of each code."""


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a set, or worth knowing."""

    code: str
    severity: str
    """The severity is `error`, `warning` or `note`."""
    message: str
    fix: str
    """A command, or a sentence where no command helps."""
    field: str | None = None
    shard: str | None = None
    """The name of the data file, or of the first one if several have the fault."""
    rows: int | None = None
    """How many are affected, where that is known."""
    example: str | None = None
    confidence: str | None = None
    """A finding of a wrong dtype is `certain`, `likely` or `possible`."""
    places: Sequence[tuple[str, int]] = dataclasses.field(default=(), repr=False, compare=False)
    """The shard, and the number in it, of the first `MOST_PLACES` rows that are affected, where those are known."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None and key != "places"}


def finding(code: str, message: str, fix: str, **details: Any) -> Finding:
    """A finding with the severity of its code."""
    return Finding(code, CODES[code], message, fix, **details)


def share(rows: int, all_rows: int) -> str:
    return "every row" if rows == all_rows else f"{rows:,} of {counted(all_rows, 'row')}"


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda found: SEVERITIES.index(found.severity)))
