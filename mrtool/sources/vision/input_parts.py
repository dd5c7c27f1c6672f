"""Which part, such as train or val, each input or folder belongs to, and the lists of parts in VOC's `ImageSets`."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

from mrtool._util.display import counted, listed
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import Tree, has_image_suffix, stem_of, text_of
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.vision.images.list_columns import clean_path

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


def image_sets(
    tree: Tree, folder: str, chosen: str | Sequence[str] | None, usual: Sequence[str]
) -> dict[str, list[str]]:
    """The stems in each list that `--image-sets` names, or else in the `usual` ones. With `all` there is none."""
    names = list(filter(None, map(str.strip, chosen.split(",") if isinstance(chosen, str) else chosen or ())))
    if not names:
        names = [name for name in usual if tree.size_of(f"{folder}{name}.txt")]
        if "train" not in names and tree.size_of(f"{folder}trainval.txt"):
            names = ["trainval", *(name for name in names if name == "test")]
    if names == ["all"]:
        return {}
    if absent := [name for name in names if tree.size_of(f"{folder}{name}.txt") is None]:
        raise DataError(
            f"{tree.path / folder / absent[0]}.txt: there is no such file. "
            "Give --image-sets the names of lists in that folder, or all."
        )
    return {name: _listed_stems(tree, f"{folder}{name}.txt") for name in names}


def note_on_unlisted(
    place: Path, stems: Collection[str], what: str, lists: Collection[str], are_chosen: bool
) -> str:
    """Only the user's choice of lists may leave out the annotations or masks that none of them names."""
    seen = f"{counted(len(stems), what)} that no chosen list ({listed(lists)}) names"
    if not are_chosen:
        raise DataError(
            f"{place} has {seen}, such as {min(stems)}.",
            Advice("To take only the images of those lists", image_sets=",".join(lists)),
            Advice(f"To take every {what}, as one set", image_sets="all"),
        )
    return f"Left out {seen}."


def _listed_stems(tree: Tree, name: str) -> list[str]:
    """The lines of a list. Some tools write the path of a file where VOC has its stem."""
    lines = filter(None, map(clean_path, text_of(tree, name).splitlines()))
    return [
        stem_of(line) if has_image_suffix(line) or line.lower().endswith(".xml") else line for line in lines
    ]
