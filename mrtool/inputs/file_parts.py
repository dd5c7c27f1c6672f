"""Which of several files are for training, and which are held out."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from mrtool._util.display import listed
from mrtool.errors import Advice, UsageError
from mrtool.inputs.exclusion import Exclusion, pattern_for
from mrtool.inputs.saved_datasets import split_of
from mrtool.model.parts import in_order_of_use, may_be_part, part_within, role_of

_NUMBERED_SHARD = re.compile(r"(.+?)-\d+-of-\d+\b.*")
_FOLD = re.compile(r"(?<![a-z])(?:fold|cv)[-_ ]?\d+", re.IGNORECASE)
_MOST_NAMED_FILES = 20


def files_by_part(paths: list[Path], exclusion: Exclusion, *, are_asked: bool) -> dict[str, list[Path]]:
    """The files of each part, or else all of them under the empty name.

    Files that are all for training are one part, unless parts `are_asked` for.
    """
    parts = _grouped(paths)
    named = [name for name in parts if name]
    is_divided = any(role_of(name) != "train" for name in named) or (are_asked and len(named) > 1)
    if len(parts) == 1 or not is_divided:
        return {"": paths}
    _refuse_folds(paths, exclusion)
    if "" not in parts:
        return parts
    held_out = [path for name in named if role_of(name) != "train" for path in parts[name]]
    choices = {"If those files are no part of the data": parts[""]}
    if len(named) == 1:
        choices = {f"To leave out {named[0]}": held_out, **choices}
    raise UsageError(
        f"The input has {listed(named)} files, such as {(held_out or parts[named[0]])[0]}, but no name tells the "
        f"part of {listed(parts[''], 3)}. Name each file for its part, such as train.",
        *(
            exclusion.advice(meaning, map(pattern_for, files))
            for meaning, files in choices.items()
            if len(files) <= _MOST_NAMED_FILES
        ),
        Advice("To put all rows into one set", merge_parts=True),
    )


def _refuse_folds(paths: Sequence[Path], exclusion: Exclusion) -> None:
    """Each fold holds out other rows, so together they would train on all that they test."""
    folds = [(match[0].lower(), path) for path in paths for match in _FOLD.finditer(path.as_posix())]
    own = sorted(fold for fold, count in Counter(fold for fold, _ in folds).items() if count < len(paths))
    if len(own) > 1:
        others = [pattern_for(path) for fold, path in folds if fold in own[1:]]
        raise UsageError(
            f"The input has the parts of several folds: {listed(own)}. Convert one fold at a time.",
            exclusion.advice(f"To convert {own[0]}", others),
        )


def _part_in_name(name: str) -> str:
    """`validation_matched` for `validation_matched-00000-of-00001.parquet`, and `dev` for `sst2_dev1.tsv`."""
    words = list(filter(role_of, _words(name)))
    if len(set(map(role_of, words))) != 1:
        return ""
    shard = _NUMBERED_SHARD.fullmatch(name)
    return shard[1] if shard and shard[1].lower().startswith(words[0]) else words[0]


def _grouped(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of each part, with train first. Those whose names tell no part are under the empty name."""
    folders = [path.absolute().parent.parts for path in paths]
    shared = sum(1 for _ in takewhile(lambda steps: len(set(steps)) == 1, zip(*folders)))
    sure = [
        split_of(path) or next(filter(role_of, steps[shared:]), "") for path, steps in zip(paths, folders)
    ]
    found = [part or _part_in_name(path.name) for path, part in zip(paths, sure)]
    if "" in found:
        steps_below = [(*steps[shared:], path.name) for path, steps in zip(paths, folders)]
        sure = [part or twin for part, twin in zip(sure, _parts_of_twins(steps_below))]
        found = [part or named for part, named in zip(sure, found)]
        # Among files of no part, `blood_test.txt` is held out only if there is a `blood.txt` or the like.
        twins: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for path, part in zip(paths, found):
            twins[_rest_of(path.name)].add(part)
        is_meant = [
            not _rest_of(p.name) or len(twins[_rest_of(p.name)]) > 1 or _NUMBERED_SHARD.fullmatch(p.name)
            for p in paths
        ]
        found = [part if by_folder or meant else "" for part, by_folder, meant in zip(found, sure, is_meant)]
    parts: dict[str, list[Path]] = {}
    for path, part in zip(paths, found):
        parts.setdefault(part, []).append(path)
    return {name: parts[name] for name in in_order_of_use(parts)}


def _parts_of_twins(paths: Sequence[Sequence[str]]) -> list[str]:
    """Names that differ in nothing but a role tell parts, as `KDDTrain+` and `KDDTest+` do."""
    found = [[part_within(step) for step in steps] for steps in paths]
    roles: defaultdict[str, set[str | None]] = defaultdict(set)
    for part, rest in (pair for steps in found for pair in steps if pair[0]):
        roles[rest].add(may_be_part(part))
    twins = {rest for rest, some in roles.items() if "train" in some and len(some) > 1}
    return [next((part.lower() for part, rest in steps if part and rest in twins), "") for steps in found]


def _words(name: str) -> list[str]:
    return list(filter(None, re.split(r"[\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())))


def _rest_of(name: str) -> tuple[str, ...]:
    """The words of a name besides its part and its suffixes."""
    stem = name.partition(".")[0]
    return tuple(word for word in _words(stem) if not role_of(word) and word not in ("of", "data", "set"))
