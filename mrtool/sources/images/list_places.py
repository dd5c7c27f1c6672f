"""Where in a tree the images of a list are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from mrtool.checks.class_doubts import only_wraps
from mrtool.errors import DataError
from mrtool.inputs.trees import IMAGE_SUFFIXES, Tree, folder_of, has_image_suffix
from mrtool.model.parts import may_be_part, role_of
from mrtool.sources.images.tree_sample import TreeSample

_NAMES_TRIED = 20
_SUFFIXES = ("", *IMAGE_SUFFIXES, ".JPEG", ".JPG", ".PNG")


@dataclass(frozen=True)
class ListPlace:
    """What goes before and after a path of a list to make the name of its file."""

    folder: str = ""
    suffix: str = ""
    further: tuple[str, ...] = ()
    """Folders like the first, such as `images_2/` beside `images_1/`, which hold the other images."""
    rival: str | None = None
    """A folder that has files of the same names, and is no less likely."""
    is_usual: bool = True
    """Whether the folder is named for images or for a part, so that its files do not match by mere chance."""
    start: str = ""
    """What whole paths have in place of the tree, which may be a folder of another machine."""

    def name_in(self, tree: Tree, path: str) -> str:
        if not self.further:
            return self.folder + self.file_name(path)
        names = [folder + self.file_name(path) for folder in (self.folder, *self.further)]
        return next((name for name in names if tree.size_of(name) is not None), names[0])

    def file_name(self, path: str) -> str:
        return path.removeprefix(self.start) + self.suffix


def find_place(sample: TreeSample, list_name: str, paths: Sequence[str]) -> ListPlace | None:
    """The place of some `paths` of a list: beside it, or else in the folder that has most of them."""
    start = start_of(sample.tree, folder_of(list_name), paths)
    place = _place_of(sample, list_name, [path.removeprefix(start) for path in paths])
    return place and replace(place, start=start)


def start_of(tree: Tree, folder: str, paths: Sequence[str]) -> str:
    """The tree's own path, or else the shortest start of whole paths without which they lead into `folder`."""
    own = _own_start(tree)
    if not (paths and re.match("/|[A-Za-z]:/", paths[0])):
        return own
    starts = (own, *(paths[0][:end] for end in _ends(paths[0])))
    return next((s for s in starts if _hits(tree, folder, [p.removeprefix(s) for p in paths], "")), own)


def notes_on_start(shown: object, tree: Tree, folder: str, start: str) -> Iterator[str]:
    if start not in (_own_start(tree), "/"):
        yield f"The paths in {shown} start with {start}, which is taken to be {tree.path / folder}."


def require_some_file(tree: Tree, named: Iterable[tuple[str, str]], option: str = "--root") -> None:
    """`named` is names in the tree, each with where it is named. If the first are all absent, the tree is wrong."""
    first = list(islice(named, _NAMES_TRIED))
    if first and all(tree.size_of(name) is None for name, _ in first):
        raise DataError(
            f"{first[0][1]}: {tree.path / first[0][0]} does not exist, nor do the next ones. "
            f"Name the folder or archive that holds them with {option}."
        )


def _own_start(tree: Tree) -> str:
    return f"{tree.path.absolute().as_posix()}/"


def _place_of(sample: TreeSample, list_name: str, paths: Sequence[str]) -> ListPlace | None:
    tree, home = sample.tree, folder_of(list_name)
    suffixes = [""] if all(map(has_image_suffix, paths)) else _SUFFIXES
    for suffix in suffixes:
        if _hits(tree, home, paths, suffix):
            return ListPlace(home, suffix)
    folders = {folder[:end] for folder in sample.images for end in (0, *_ends(folder))}
    seen = {name[name.rfind(".") :] for name in sample.image_names}
    places = (_search(tree, sorted(folders), list_name, paths, s) for s in suffixes if not s or s in seen)
    return next(filter(None, places), None)


def _search(
    tree: Tree, folders: Sequence[str], list_name: str, paths: Sequence[str], suffix: str
) -> ListPlace | None:
    """Both `train/` and `test/` may have a `1.jpg`, and then the list's own name and folder tell which is meant."""
    hits = {folder: found for folder in folders if (found := _hits(tree, folder, paths, suffix))}
    if not hits:
        return None
    role, home = _role_in(list_name), folder_of(list_name)
    rank = {
        name: (bool(role) and _role_in(name) == role, name.startswith(home), len(hits[name])) for name in hits
    }
    best = max(rank, key=rank.__getitem__)
    rivals = (name for name in hits if name != best and rank[name] == rank[best] and hits[name] & hits[best])
    further = tuple(name for name in folders if name != best and _pattern(name, role) == _pattern(best, role))
    found = hits[best].union(*(hits.get(name, ()) for name in further))
    is_usual = bool(further) or all(only_wraps(name) or _role_in(name) for name in best.split("/")[:-1])
    return (
        ListPlace(best, suffix, further, next(rivals, None), is_usual)
        if 2 * len(found) >= len(set(paths))
        else None
    )


def _hits(tree: Tree, folder: str, paths: Sequence[str], suffix: str) -> set[str]:
    return {path for path in paths if path and tree.size_of(folder + path + suffix) is not None}


def _ends(folder: str) -> list[int]:
    return [mark.end() for mark in re.finditer("/", folder)]


def _role_in(name: str) -> str | None:
    """The innermost role in a path: `train` for `train_images/`, `train/_classes.csv` and `trainLabels.csv`."""
    words = re.split(r"[\W_]+", name)
    return next(filter(None, map(may_be_part, reversed(words))), None)


def _pattern(folder: str, role: str | None) -> str:
    """A list of no part may name the images of every part."""
    names = ("*" if not role and role_of(name) else name for name in folder.split("/"))
    return re.sub(r"\d+", "0", "/".join(names))
