"""Finding the files that annotations speak of, which were often written on another machine."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool.errors import DataError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Folder, Tree, images_in, is_jpeg, last_name, stem_of, walk
from mrtool.inputs.workspace import Workspace
from mrtool.model.parts import role_of

_LEADS_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")
_BUCKET_SCHEME = re.compile(r"^(obs|s3a)://", re.IGNORECASE)
_IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")


class Locator:
    """A locator finds a path by the longest end of its folder that exists in a tree, from `base` on.

    A folder is matched once for all its files, so a missing file is never mistaken for a namesake elsewhere.
    """

    def __init__(self, tree: Tree, base: str = "", *, may_leave: bool = True) -> None:
        """With `may_leave`, a path that exists on this machine as it is written is taken so."""
        self.tree, self._base = tree, base
        self._may_leave = may_leave and isinstance(tree, Folder)
        self._folders: dict[str, str] = {}
        self._stated_folders: dict[str, str] = {}

    @classmethod
    def of_list(cls, path: Path, root: PathLike | None, workspace: Workspace) -> Locator:
        """The paths of a list start from `--root`, or else from the list's own folder."""
        return cls(require_tree(Path(root or path.parent), workspace), may_leave=not root)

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

    def __init__(self, tree: Tree, folder: str, given: Tree | None, first_try: Sequence[str] = ()) -> None:
        self.tree = given or tree
        places = _given_places(given, folder) if given else (folder, *first_try, *_usual_places(tree, folder))
        found = ((place, images_in(self.tree, place)) for place in places)
        self.name, self.files = next((pair for pair in found if pair[1]), (folder, []))
        self._by_name = {self.tree.readable(name): self.name + name for name in self.files}
        # Of several files with one stem, such as a photo and its mask, the JPEG is the image.
        self._by_stem = {stem_of(name): self.name + name for name in sorted(self.files, key=is_jpeg)}
        self._taken: set[str] = set()

    def image_of(self, stem: str, stated_name: str) -> str:
        """The annotation's own name counts first, since the one inside is seldom changed when files are renamed."""
        file_name = inner_name(stated_name)
        stated = self._by_name.get(file_name)
        name = stated if stated and stem_of(file_name) == stem else self._by_stem.get(stem, stated)
        name = name or self.name + (file_name or f"{stem}.jpg")
        self._taken.add(name)
        return name

    def unannotated(self, known_stems: Iterable[str] = ()) -> int:
        """How many images `image_of` has not given, and have none of these stems."""
        known = set(known_stems)
        return sum(stem not in known and name not in self._taken for stem, name in self._by_stem.items())


def stated_folder(tree: Tree, folder: str, path: str) -> list[str]:
    """The folder that a relative path leads to from `folder`, if the tree can have it."""
    place = posixpath.normpath(folder + posixpath.dirname(_with_slashes(path)))
    is_relative = not re.match(r"/|[A-Za-z]:", _with_slashes(path))
    return (
        [f"{place}/".removeprefix("./")]
        if is_relative and (isinstance(tree, Folder) or ".." not in place)
        else []
    )


def above(folder: str) -> str:
    return folder[: folder.rfind("/", 0, -1) + 1]


def inner_name(name: str) -> str:
    """A file's name from an annotation. Tools write paths of their own machine, of which only the end counts."""
    name = _with_slashes(name)
    return last_name(name) if _LEADS_OUTSIDE.search(name) else name


def _with_slashes(path: str) -> str:
    return path.strip().replace("\\", "/").removeprefix("./")


def _given_places(given: Tree, folder: str) -> list[str]:
    """The folder of the annotations' own part comes first, since train and val may both have a 1.jpg."""
    own = set(filter(role_of, folder.split("/")))
    return sorted((place for place, _ in walk(given, "")), key=lambda place: own.isdisjoint(place.split("/")))


def _usual_places(tree: Tree, folder: str) -> list[str]:
    top = above(folder)
    siblings = {name.lower(): name for name in tree.listing(top).folders}
    return [*(f"{top}{siblings[name]}/" for name in _IMAGE_FOLDERS if name in siblings), top]
