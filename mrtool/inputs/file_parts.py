"""Which of several files are for training, and which are held out."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from mrtool._util.display import listed
from mrtool.errors import Advice, UsageError
from mrtool.inputs.exclusion import Exclusion, pattern_for
from mrtool.inputs.saved_datasets import split_of
from mrtool.model.parts import in_order_of_use, may_be_part, parts_within, role_of

_NUMBERED_SHARD = re.compile(r"(.+?)-\d+-of-\d+\b.*")
_FOLD = re.compile(r"(?<![a-z])(?:fold|cv)[-_ ]?\d+", re.IGNORECASE)
_MOST_NAMED_FILES = 20
_WORDS_FOR_ANY_DATA = {"all", "full", "data", "dataset", "set", "corpus", "of"}
_SHORT_FORMS = {"tr": "train", "trn": "train", "va": "val", "vld": "val", "te": "test", "tst": "test"}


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


def _grouped(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of each part, with train first. Those whose names tell no part are under the empty name."""
    folders = [path.absolute().parent.parts for path in paths]
    shared = sum(1 for _ in takewhile(lambda steps: len(set(steps)) == 1, zip(*folders)))
    below = [(*steps[shared:], path.name) for path, steps in zip(paths, folders)]
    sure = [split_of(path) or next(filter(role_of, steps[:-1]), "") for path, steps in zip(paths, below)]
    found = [part or _part_in_name(path.name) for path, part in zip(paths, sure)]
    if "" in found:
        found = [part or other for part, other in zip(sure, _parts_among_others(below))]
    parts: dict[str, list[Path]] = {}
    for path, part in zip(paths, found):
        parts.setdefault(part, []).append(path)
    return {name: parts[name] for name in in_order_of_use(parts)}


def _part_in_name(name: str) -> str:
    """`validation_matched` for `validation_matched-00000-of-00001.parquet`, and `dev` for `sst2_dev1.tsv`."""
    words = list(filter(role_of, _words(name)))
    if len(set(map(role_of, words))) != 1:
        return ""
    shard = _NUMBERED_SHARD.fullmatch(name)
    return shard[1] if shard and shard[1].lower().startswith(words[0]) else words[0]


def _parts_among_others(paths: Sequence[Sequence[str]]) -> list[str]:
    """The part of each path where not all name one, so that a word may be chance, as in `blood_test.txt`."""
    names = [steps[-1] for steps in paths]
    # `tr` and `te` are languages too, so they count only if every name has such a form.
    in_full = [_part_in_name(" ".join(_SHORT_FORMS.get(word, word) for word in _words(n))) for n in names]
    if all(in_full) and "train" in in_full:
        return in_full
    # A name like `all.csv` or `train.csv` has no subject, so it is the twin of any.
    has_any_twin = any(map(_has_no_subject, names))
    return [
        twin or (_part_in_name(name) if has_any_twin or _NUMBERED_SHARD.fullmatch(name) else "")
        for name, twin in zip(names, _parts_of_twins(paths))
    ]


def _parts_of_twins(paths: Sequence[Sequence[str]]) -> list[str]:
    """Names that differ in nothing but a role tell parts: `KDDTrain+` and `KDDTest+`, or `blood` and `blood_test`."""
    roles: defaultdict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for name in {step for steps in paths for step in steps}:
        roles[_subject(name.partition(".")[0])].add(None)
        for part, subject in _readings(name):
            roles[subject].add(may_be_part(part))
    return [
        next((part.lower() for step in steps for part, rest in _readings(step) if len(roles[rest]) > 1), "")
        for steps in paths
    ]


def _readings(name: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each part that a name may spell, with the subject of the rest."""
    for match in parts_within(name):
        yield match[0], _subject(f"{name[: match.start()]} {name[match.end() :].partition('.')[0]}")


def _has_no_subject(name: str) -> bool:
    stem = name.partition(".")[0]
    return bool(_words(stem)) and all(map(role_of, _subject(stem)))


def _subject(text: str) -> tuple[str, ...]:
    return tuple(word for word in _words(text) if word not in _WORDS_FOR_ANY_DATA)


def _words(name: str) -> list[str]:
    return list(filter(None, re.split(r"[\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())))
