"""Finding the files that lists and annotations speak of, which were often written on another machine.

A path is tried as it is written first. Where it is not there and two other places have it, the run stops.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.checks.class_doubts import only_wraps
from mrtool.errors import Advice, DataError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import (
    IMAGE_SUFFIXES,
    Folder,
    Tree,
    folder_of,
    has_image_suffix,
    images_in,
    is_jpeg,
    last_name,
    stem_of,
    walk,
)
from mrtool.inputs.workspace import Workspace
from mrtool.model.parts import may_be_part, role_of
from mrtool.sources.vision.masks.names import is_mask_folder
from mrtool.sources.vision.tree_sample import TreeSample

_LEADS_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_BUCKET_SCHEME = re.compile(r"^(obs|s3a)://", re.IGNORECASE)
_NAMES_TRIED = 20
_SUFFIXES = ("", *IMAGE_SUFFIXES, ".JPEG", ".JPG", ".PNG")
_IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")


class Resolver:
    """A resolver finds a path by the longest end of its folder that exists in a tree, from `base` on.

    A folder is matched once for all its files, so a missing file is never mistaken for a namesake elsewhere.
    """

    def __init__(self, tree: Tree, base: str = "", *, may_leave: bool = True) -> None:
        """With `may_leave`, a path that exists on this machine as it is written is taken so."""
        self.tree, self._base = tree, base
        self._may_leave = may_leave and isinstance(tree, Folder)
        self._folders: dict[str, str] = {}
        self._stated_folders: dict[str, str] = {}

    @classmethod
    def of_list(cls, path: Path, root: PathLike | None, workspace: Workspace) -> Resolver:
        """The paths of a list start from `--root`, or else from the list's own folder."""
        return cls(require_tree(Path(root or path.parent), workspace), may_leave=not root)

    def written(self, path: str) -> str | None:
        """The name of the file that a path leads to as it is written, if there is one."""
        name = posixpath.normpath(posixpath.join(self._base, _with_slashes(path)))
        if _LEADS_OUTSIDE.search(name) and not self._may_leave:
            return None
        return name if self.tree.size_of(name) is not None else None

    def file(self, path: str) -> str:
        """The name that a file would have in the tree, whether or not it is there."""
        stated, _, name = _BUCKET_SCHEME.sub("s3://", _with_slashes(path)).rpartition("/")
        if stated not in self._folders:
            self._folders[stated] = next(self._ends(stated), self._base)
        found = self._folders[stated] + name
        other = self._stated_folders.setdefault(found, stated)
        if other != stated and self.tree.size_of(found) is not None:
            raise DataError(
                f"Both {posixpath.join(other, name)} and {path} would be {self.tree.path / found}. Keep such "
                "files in folders of the names that their paths have, and give --root the folder above them."
            )
        return found

    def folder(self, path: str) -> str | None:
        """The name of a folder in the tree. An end that has lost the name of a part does not count."""
        stated = _with_slashes(path)
        if stated in ("", "."):
            return self._base
        parts = [name for name in stated.split("/")[-2:] if role_of(name)]
        return next((end for end in self._ends(stated) if set(parts[-1:]) <= set(end.split("/"))), None)

    def home_of(self, paths: Sequence[str], own: Sequence[str], usual: Sequence[str]) -> str | None:
        """The folder from which some paths start: the first of their `own` that has any, or else one `usual` one."""
        for folder in own:
            if not paths or _hits(self.tree, self._base + folder, paths, ""):
                return self._base + folder
        hits = {folder: _hits(self.tree, self._base + folder, paths, "") for folder in usual}
        found = [self._base + folder for folder in usual if hits[folder]]
        if len(found) > 1 and (shared := set.intersection(*filter(None, hits.values()))):
            raise _both_have([self.tree.path / folder for folder in found], min(shared))
        return next(iter(found), None)

    def _ends(self, stated: str) -> Iterator[str]:
        if (
            self._may_leave
            and _LEADS_OUTSIDE.search(stated)
            and os.path.isdir(self.tree.path / self._base / stated)  # noqa: PTH112
        ):
            yield f"{Path(self._base, stated).as_posix()}/"
        names = [name for name in stated.split("/") if name not in ("", ".", "..")]
        yield from filter(None, (self._inside(names[start:]) for start in range(len(names))))

    def _inside(self, names: Sequence[str]) -> str | None:
        folder = self._base
        for name in names:
            found = [own for own in self.tree.listing(folder).folders if self.tree.readable(own) == name]
            if not found:
                return None
            folder += f"{found[0]}/"
        return folder


class ImageFolder:
    """The images that go with one folder of annotations: beside them, in a usual place, or in a `given` tree."""

    def __init__(self, tree: Tree, folder: str, stems: Iterable[str], given: Tree | None) -> None:
        """`stems` are those of the annotations."""
        self.tree, self._stems = given or tree, set(stems)
        self._resolver = None if given else Resolver(tree, folder)
        if given:
            self.name = _given_place(given, f"{tree.path.absolute().name}/{folder}", self._stems)
        else:
            places = (folder, *_usual_places(tree, folder))
            self.name = next((place for place in places if images_in(tree, place)), folder)
        self.files = images_in(self.tree, self.name)
        self._by_name = {self.tree.readable(name): self.name + name for name in self.files}
        # Of several files with one stem, such as a photo and its mask, the JPEG is the image.
        self._by_stem = {stem_of(name): self.name + name for name in sorted(self.files, key=is_jpeg)}

    def image_of(self, stem: str, stated_name: str) -> str:
        """The annotation's own name counts first, since the one inside is seldom changed when files are renamed."""
        file_name = inner_name(stated_name)
        if stem_of(file_name) != stem and stem_of(file_name) in self._stems:
            # That image has an annotation of its own, from which this one was copied.
            file_name = stated_name = ""
        stated = self._by_name.get(file_name)
        if self._resolver and stated_name != file_name and not _is_absolute(stated_name):
            stated = self._resolver.written(stated_name) or stated
        name = stated if stated and stem_of(file_name) == stem else self._by_stem.get(stem, stated)
        return name or self.name + (file_name or f"{stem}.jpg")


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
    if not (paths and _is_absolute(paths[0])):
        return own
    starts = (own, *(paths[0][:end] for end in _cuts(paths[0])))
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
    folders = {folder[:end] for folder in sample.images for end in (0, *_cuts(folder))}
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


def _cuts(folder: str) -> list[int]:
    return [mark.end() for mark in re.finditer("/", folder)]


def _role_in(name: str) -> str | None:
    """The innermost role in a path: `train` for `train_images/`, `train/_classes.csv` and `trainLabels.csv`."""
    words = re.split(r"[\W_]+", name)
    return next(filter(None, map(may_be_part, reversed(words))), None)


def _pattern(folder: str, role: str | None) -> str:
    """A list of no part may name the images of every part."""
    names = ("*" if not role and role_of(name) else name for name in folder.split("/"))
    return re.sub(r"\d+", "0", "/".join(names))


def _is_absolute(path: str) -> bool:
    return bool(re.match("/|[A-Za-z]:/", _with_slashes(path)))


def above(folder: str) -> str:
    return folder[: folder.rfind("/", 0, -1) + 1]


def inner_name(name: str) -> str:
    """A file's name from an annotation. Tools write paths of their own machine, of which only the end counts."""
    name = _with_slashes(name)
    return last_name(name) if _LEADS_OUTSIDE.search(name) else name


def _with_slashes(path: str) -> str:
    return path.strip().replace("\\", "/").removeprefix("./")


def _given_place(given: Tree, home: str, stems: set[str]) -> str:
    """Both train and val may have a 1.jpg, and then `home`, the folder of the annotations, tells which is meant."""
    found = {place: names for place, _ in walk(given, "") if (names := images_in(given, place))}
    hits = {place: stems.intersection(map(stem_of, names)) for place, names in found.items()}
    role, own = _role_in(home), set(home.split("/")) - {""}
    rank = {
        place: (
            bool(hits[place]),
            not any(map(is_mask_folder, place.split("/"))),
            bool(role) and _role_in(place) == role,
            len(own.intersection(place.split("/"))),
            not place,
            len(hits[place]),
        )
        for place in found
    }
    best = max(rank, key=rank.__getitem__, default="")
    for other in found:
        if other != best and rank[other] == rank[best] and (shared := hits[other] & hits[best]):
            raise _both_have([given.path / best, given.path / other], min(shared))
    return best


def _both_have(roots: Sequence[Path], image: str) -> DataError:
    ways = (Advice(f"If it means those in {root}", images=str(root)) for root in roots if root.is_dir())
    return DataError(f"Both {roots[0]} and {roots[1]} have the image {image}.", *ways)


def _usual_places(tree: Tree, folder: str) -> Iterator[str]:
    """`images/` for `annotations/`, and `images/train/` for `annotations/train/`."""
    top = above(folder)
    yield from _image_folders_in(tree, top)
    part = folder.removeprefix(top)
    for images in _image_folders_in(tree, above(top)) if top else ():
        if part.rstrip("/") in tree.listing(images).folders:
            yield images + part
    yield top


def _image_folders_in(tree: Tree, top: str) -> list[str]:
    found = {name.lower(): name for name in tree.listing(top).folders}
    return [f"{top}{found[name]}/" for name in _IMAGE_FOLDERS if name in found]
