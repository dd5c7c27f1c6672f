"""Which part, such as train or val, each input or folder of a conversion belongs to."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

from mrtool._util.display import listed
from mrtool.errors import DataError, UsageError
from mrtool.inputs.trees import Tree
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.pipeline.contract import WHOLE

T = TypeVar("T")


def input_name(path: Path) -> str:
    """`train` for `data/train.tar.gz`."""
    return path.absolute().name.partition(".")[0]


def named_apart(paths: Sequence[Path], *namings: Callable[[Path], str]) -> dict[str, Path]:
    """Each input is a part, and the first of the `namings` that tells them all apart names it."""
    for naming in namings:
        if paths and len(named := {naming(path): path for path in paths}) == len(paths):
            return {name: named[name] for name in in_order_of_use(named)}
    raise UsageError(f"Give inputs whose names tell their parts apart, unlike {listed(paths) or 'none'}.")


def joined_parts(paths: Sequence[Path], found: Sequence[Mapping[str, Sequence[T]]]) -> dict[str, list[T]]:
    """Inputs are joined part by part, unless they or their folders are named like train and val."""
    names = [input_name(path) if role_of(input_name(path)) else path.absolute().parent.name for path in paths]
    if len(paths) > 1 and are_parts(names) and all(WHOLE in some for some in found):
        found = [{name: some[WHOLE]} for name, some in zip(names, found)]
    order = in_order_of_use({name for some in found for name in some})
    if WHOLE in order and len(order) > 1:
        raise UsageError("Some inputs are divided into parts and some are not. Convert them one by one.")
    return {name: [group for some in found for group in some.get(name, ())] for name in order}


def by_part(tree: Tree, folders: Sequence[str]) -> dict[str, list[str]]:
    """Folders are grouped by a name like train or val in their paths, or else all go under `WHOLE`."""
    shared = len(PurePosixPath(posixpath.commonpath(folders)).parts)
    parts: dict[str, list[str]] = {}
    for folder in folders:
        parts.setdefault(next(filter(role_of, folder.split("/")[shared:]), WHOLE), []).append(folder)
    if WHOLE in parts and len(parts) > 1:
        raise DataError(
            f"{tree.path} has the parts {listed(filter(None, parts))}, but also annotations in "
            f"{listed(tree.path / folder for folder in parts[WHOLE])}. Convert these folders one by one."
        )
    return {name: parts[name] for name in in_order_of_use(parts)}
