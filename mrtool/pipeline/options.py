"""The choices that every conversion takes, checked before any work starts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mrtool._util.display import listed
from mrtool.dataset.names import Naming, check_shard_name
from mrtool.dataset.writing.layout import Sharding
from mrtool.errors import Advice, UsageError
from mrtool.model.schema_files import SchemaTemplate
from mrtool.pipeline.contract import WHOLE


@dataclass(frozen=True)
class Options:
    """The arguments of `convert`, which describes them."""

    naming: Naming
    schema: SchemaTemplate | None
    schema_file: Path | None
    columns: Mapping[str, str]
    sharding: Sharding
    limit: int | None
    drop_duplicates: bool
    shuffle: bool
    seed: int
    split: Mapping[str, float]
    split_by: str | None
    merge_parts: bool
    exclude: Sequence[str]
    skip_errors: bool
    rejects: Path | None
    verify: bool
    verify_with_mindspore: bool
    overwrite: bool
    append: bool
    append_again: bool
    progress: bool

    def __post_init__(self) -> None:
        if self.rejects and not self.skip_errors:
            raise UsageError("--rejects lists the records that are skipped, so it needs --on-error skip.")
        if self.split_by and not self.split:
            raise UsageError("--split-by keeps groups together in the parts of --split, so it needs that.")

    def namings(self, parts: Iterable[str]) -> dict[str, Naming]:
        """The name of each output set, for a source with these parts."""
        parts = list(parts)
        if self.split and len(parts) > 1:
            raise UsageError(
                f"The input is already split into {listed(parts)}. To split one of them, give only it.",
                Advice("To pool their rows and split those anew", merge_parts=True),
                Advice("To keep its own parts", split=None, split_by=None),
            )
        names = list(self.split) or parts
        if names == [WHOLE] and self.naming.has_split:
            raise UsageError(f"{self.naming.path} holds {{split}}, but there is only one part. Add --split.")
        if len(names) == 1 and not self.naming.has_split:
            return {names[0]: self.naming}
        if len({name.casefold() for name in names}) < len(names):
            raise UsageError(f"The parts {listed(names)} must differ by more than case, as file names do.")
        return {name: self.naming.for_part(name) for name in names}

    @property
    def moves_rows(self) -> bool:
        """Whether the rows of a set may be others than those of the input, or in another order."""
        return bool(self.shuffle or self.split or self.limit or self.drop_duplicates or self.skip_errors)

    @property
    def recipe(self) -> tuple[object, ...]:
        """The choices that decide the bytes of the work files."""
        return (
            self.naming.path.name, self.schema, self.columns, self.sharding, self.limit, self.shuffle, self.seed,
            self.split, self.skip_errors, self.verify, self.drop_duplicates, self.append, self.split_by,
            self.merge_parts, self.exclude,
        )  # fmt: skip


def parse_split(split: str | Mapping[str, float] | None) -> dict[str, float]:
    """The share of each part in `train=0.9,val=0.1`."""
    if split is None:
        return {}
    pairs = (
        list(split.items())
        if isinstance(split, Mapping)
        else [item.partition("=")[::2] for item in str(split).split(",")]
    )
    try:
        shares = {name.strip(): float(share) for name, share in pairs}
    except (ValueError, TypeError, AttributeError):
        shares = {}
    if len(shares) < max(2, len(pairs)) or not all(0 < share < 1 for share in shares.values()):
        raise UsageError(f"{split!r} is not a split. Give two or more parts, like train=0.9,val=0.1.")
    if not math.isclose(sum(shares.values()), 1, abs_tol=0.0101):
        raise UsageError(
            f"The shares of a split must add up to 1, but {split} adds up to {sum(shares.values()):g}."
        )
    for name in shares:
        check_shard_name(name)
    return shares
