"""Which of several files are for training, and which are held out."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path

from mrtool._util.display import listed
from mrtool.errors import UsageError
from mrtool.inputs.saved_datasets import split_of
from mrtool.model.parts import in_order_of_use, role_of

_NUMBERED_SHARD = re.compile(r"(.+?)-\d+-of-\d+\b.*")


def chosen_parts(
    paths: list[Path], note: Callable[[str], None], *, are_wanted: bool
) -> dict[str, list[Path]]:
    """The files of each part, or else all of them under the empty name."""
    parts = _files_by_part(paths)
    named = [name for name in parts if name]
    if len(named) > 1 and are_wanted:
        if "" in parts:
            raise UsageError(
                f"The input has the parts {listed(named)}, but no name tells the part of {listed(parts[''], 3)}. "
                "Give only the files of the parts."
            )
        return parts
    held_out = [name for name in named if role_of(name) not in (None, "train")]
    if len(named) > 1 and held_out:
        note(
            f"The input's parts ({listed(named)}) are merged, so {' and '.join(held_out)} rows are in the set. "
            "To keep them apart, put {split} in the output's name, and give no --split."
        )
    return {"": paths}


def _files_by_part(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of each part, with train first. Those whose names tell no part are under the empty name."""
    folders = [path.absolute().parent.parts for path in paths]
    shared = sum(1 for _ in takewhile(lambda steps: len(set(steps)) == 1, zip(*folders)))
    parts: dict[str, list[Path]] = {}
    for path, steps in zip(paths, folders):
        part = split_of(path) or next(filter(role_of, steps[shared:]), None) or _part_in_name(path.name)
        parts.setdefault(part, []).append(path)
    return {name: parts[name] for name in in_order_of_use(parts)}


def _part_in_name(name: str) -> str:
    """`validation_matched` for `validation_matched-00000-of-00001.parquet`, and `dev` for `sst2_dev1.tsv`."""
    words = [word for word in re.split(r"[\W\d_]+", name.lower()) if role_of(word)]
    if len(set(map(role_of, words))) != 1:
        return ""
    shard = _NUMBERED_SHARD.fullmatch(name)
    return shard[1] if shard and shard[1].lower().startswith(words[0]) else words[0]
