"""Finding the files that lists and annotations name, which were often written on another machine.

A path is tried as it is written first, then in other folders, and last without its leading folders. Where two
folders fit equally well, the run stops.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from mrtool._util.files import PathLike
from mrtool._util.work_table import WorkTable, as_blob, as_text
from mrtool.errors import Advice, DataError, MrtoolError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import (
    Folder,
    Listing,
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
from mrtool.model.parts import may_be_part, role_of, words_of
from mrtool.sources.vision.masks.names import is_mask_folder
from mrtool.sources.vision.sample import ImageFile, Samples

PATHS_TRIED = 20
_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")
_BUCKET_SCHEME = re.compile(r"^(obs|s3a)://", re.IGNORECASE)
_IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")


@dataclass
class Resolver:
    """A resolver finds the files of one list, or of one folder of annotations, in a tree."""

    tree: Tree
    home: str = ""
    """The folder that the paths start from."""
    shortens: bool = False
    """Whether every path may lose leading folders, and not only an absolute one that leads nowhere."""
    suffix: str = ""
    """What the paths lack at their end."""
    further: Sequence[str] = ()
    """Folders like `home`, such as `images_2/` beside `images_1/`, which hold the other files."""
    rival: str | None = None
    """A folder that has files of the same names as `home`, and is no less likely."""
    _folders: dict[str, str | None] = field(default_factory=dict, init=False)
    _inner: dict[str, dict[str, str]] = field(default_factory=dict, init=False)
    _stems: dict[str, dict[str, str]] = field(default_factory=dict, init=False)

    def file(self, path: str) -> ImageFile:
        """The file that a path stands for, whether or not it is there."""
        path = with_slashes(path) + self.suffix
        if self.shortens or _ABSOLUTE.match(path):
            name = (
                path.removeprefix(self._own_start)
                if path.startswith(self._own_start)
                else self._shortened(path)
            )
            return ImageFile(name, self.tree.readable(name.removeprefix(self.home)))
        name = self.home + path
        if self.further:
            name = next(filter(self.has, (folder + path for folder in (self.home, *self.further))), name)
        return ImageFile(posixpath.normpath(name) if self.home and "../" in path else name, path)

    def has(self, name: str) -> bool:
        return self.tree.size_of(name) is not None

    def folder(self, path: str) -> str | None:
        """The name of a folder in the tree. An end that has lost the name of a part does not count."""
        stated = with_slashes(path)
        if stated in ("", "."):
            return self.home
        if _leads_outside(stated) and self._is_on_disk(stated):
            return f"{Path(self.home, stated).as_posix()}/"
        parts = [name for name in stated.split("/")[-2:] if role_of(name)]
        return next((end for end in self._ends(stated) if set(parts[-1:]) <= set(end.split("/"))), None)

    def by_stem(self, folder: str) -> dict[str, str]:
        """The images of a folder. Of several with one stem, such as a photo and its mask, the JPEG counts."""
        if folder not in self._stems:
            names = sorted(filter(has_image_suffix, self._listing(folder).files), key=is_jpeg)
            self._stems[folder] = {stem_of(name): folder + name for name in names}
        return self._stems[folder]

    def hits(self, paths: Iterable[str]) -> dict[str, str]:
        """The paths that lead to a file, each with the suffix that it lacks."""
        found = {}
        for path in filter(None, paths):
            name = self.file(path).name
            if self.has(name):
                found[path] = ""
            elif not has_image_suffix(name) and (image := self.by_stem(folder_of(name)).get(last_name(name))):
                found[path] = image[image.rfind(".") :]
        return found

    def notes(self, source: object, first_path: str) -> Iterator[str]:
        """What the user should know of how the paths of a list were taken."""
        path = with_slashes(first_path) + self.suffix
        start = path.removesuffix(self.file(first_path).file_name)
        if start not in ("", "/", self._own_start, path):
            yield f"The paths in {source} start with {start}, which is taken to be {self.tree.path / self.home}."

    def _shortened(self, path: str) -> str:
        """A folder is matched once for all its files, so a missing file is never mistaken for a namesake elsewhere."""
        stated, _, own = _BUCKET_SCHEME.sub("s3://", path).rpartition("/")
        if stated not in self._folders:
            is_there = not self.shortens and bool(stated) and self._is_on_disk(stated)
            self._folders[stated] = None if is_there else next(self._ends(stated), self.home)
        if (folder := self._folders[stated]) is None:
            return path
        name = folder + own
        if not self._taken.change(
            "INSERT OR IGNORE INTO taken VALUES (?, ?)", as_blob(name), as_blob(stated)
        ):
            ((other,),) = self._taken.rows("SELECT stated FROM taken WHERE name = ?", as_blob(name))
            if as_text(other) != stated and self.has(name):
                raise DataError(
                    f"Both {posixpath.join(as_text(other), own)} and {path} would be {self.tree.path / name}. Keep "
                    "such files in folders of the names that their paths have, and give --root the folder above them."
                )
        return name

    def _ends(self, stated: str) -> Iterator[str]:
        """The folders in `home` that are named like an end of a path, the longest first."""
        names = [name for name in stated.split("/") if name not in ("", ".", "..")]
        return filter(None, (self._inside(names[start:]) for start in range(len(names))))

    def _inside(self, names: Sequence[str]) -> str | None:
        folder = self.home
        for name in names:
            if folder not in self._inner:
                self._inner[folder] = {self.tree.readable(own): own for own in self._listing(folder).folders}
            if name not in self._inner[folder]:
                return None
            folder += f"{self._inner[folder][name]}/"
        return folder

    def _listing(self, folder: str) -> Listing:
        """A folder that is only tried need not be there."""
        with suppress(MrtoolError, OSError, ValueError):
            return self.tree.listing(folder)
        return Listing.of([], [])

    def _is_on_disk(self, folder: str) -> bool:
        return isinstance(self.tree, Folder) and os.path.isdir(self.tree.path / self.home / folder)  # noqa: PTH112

    @cached_property
    def _own_start(self) -> str:
        return f"{self.tree.path.absolute().as_posix()}/"

    @cached_property
    def _taken(self) -> WorkTable:
        return WorkTable("CREATE TABLE taken (name PRIMARY KEY, stated) WITHOUT ROWID")


def find(
    tree: Tree,
    paths: Sequence[str],
    own: Sequence[str],
    others: Iterable[str] = (),
    source: str = "",
    *,
    is_root: bool = False,
    is_loose: bool = False,
) -> Resolver | None:
    """The resolver for some `paths` of the list or annotations at `source`, if they lead anywhere.

    They start from the first of their `own` folders that has any, or else from the best of the `others`. A tree
    that the user has named as their root counts before an absolute path. Only there, or with `is_loose`, may a
    relative path lose all its folders.
    """
    written = [Resolver(tree, home) for home in own]
    shortened = [Resolver(tree, home, shortens=True) for home in own]
    if paths and _ABSOLUTE.match(with_slashes(paths[0])):
        return _first_of([*shortened, *written] if is_root else written, paths)
    fitting = (own for own in shortened if _fits_folder(own, paths, is_root or is_loose))
    return _first_of(written, paths) or _best_of(tree, others, paths, source) or _first_of(fitting, paths)


def find_listed(path: Path, root: PathLike | None, paths: Iterable[str], workspace: Workspace) -> Resolver:
    """The paths of a list start from `--root`, or else from the list's own folder."""
    tree, first = require_tree(Path(root or path.parent), workspace), list(islice(paths, PATHS_TRIED))
    found = find(tree, first, [""], is_root=bool(root))
    if first and not found:
        raise nothing_found(path, tree, first[0], "--root")
    return found or Resolver(tree)


def find_annotated(
    tree: Tree, paths: Sequence[str], own: Sequence[str], others: Iterable[str], source: str, is_root: bool
) -> Resolver | None:
    """This is `find` for annotations, which take their images neither from a rival nor from another part."""
    found = find(tree, paths[:: len(paths) // PATHS_TRIED + 1], own, others, source, is_root=is_root)
    if found is None:
        return None
    roots = [tree.path / folder for folder in (found.home, found.rival) if folder is not None]
    ways = (Advice(f"If it means those in {root}", images=str(root)) for root in roots if root.is_dir())
    if found.rival is not None:
        raise DataError(f"Both {roots[0]} and {roots[1]} have the images of {source}.", *ways)
    if len({role_in(source), role_in(found.home)} - {None}) > 1:
        raise DataError(
            f"The only images with the names in {source} are in {roots[0]}, which is named for another part.",
            *ways,
        )
    return found


def images_of(
    tree: Tree, folder: str, stated: Mapping[str, str], given: Tree | None
) -> tuple[Resolver, dict[str, ImageFile]]:
    """The image of each annotation in a folder: beside it, in a usual place, or in a `given` tree.

    `stated` has the stem of each annotation with the path inside it. The stem counts first, since that path is
    seldom changed when files are renamed.
    """
    source = f"{tree.path.absolute().name}/{folder}"
    own = [] if given else [folder, *_usual_places(tree, folder)]
    found = (
        find_annotated(given or tree, paths, own, folders_of(given), source, bool(given))
        for paths in (list(stated), list(map(inner_name, filter(None, stated.values()))))
    )
    resolver = next(filter(None, found), Resolver(given or tree, "" if given else folder))
    beside, home = Resolver(tree, folder), resolver.home
    by_stem = dict(chain.from_iterable(resolver.by_stem(own).items() for own in (*resolver.further, home)))
    by_name = {resolver.tree.readable(name): home + name for name in images_in(resolver.tree, home)}

    def image_of(stem: str, path: str) -> ImageFile:
        file_name = inner_name(path)
        is_own = stem_of(file_name) == stem
        if not is_own and stem_of(file_name) in stated:
            # That image has an annotation of its own, from which this one was copied.
            file_name = path = ""
        named = by_name.get(file_name)
        is_relative = "/" in with_slashes(path) and not _ABSOLUTE.match(with_slashes(path))
        if is_relative and not given and beside.has(written := beside.file(path).name):
            named = written
        name = named if named and is_own else by_stem.get(stem, named)
        name = name or home + (file_name or f"{stem}.jpg")
        is_inside = name.startswith(home) and "../" not in name
        return ImageFile(
            name, resolver.tree.readable(name.removeprefix(home) if is_inside else last_name(name))
        )

    return resolver, {stem: image_of(stem, path) for stem, path in stated.items()}


def folders_of(tree: Tree | None) -> Iterator[str]:
    if tree:
        yield from (folder for folder, _ in walk(tree, ""))


def nothing_found(source: object, tree: Tree, name: str, option: str, *ways: Advice) -> DataError:
    return DataError(
        f"{source}: {tree.path / name} does not exist, nor do the next ones. "
        f"Name the folder or archive that holds them with {option}.",
        *ways,
    )


def require_some_image(samples: Samples) -> None:
    """If the first images of some annotations are all absent, they lie elsewhere."""
    first = list(islice((own for own in samples.glance() if not own.image.held), PATHS_TRIED))
    if first and all(samples.tree.size_of(own.image.name) is None for own in first):
        raise nothing_found(first[0].origin, samples.tree, first[0].image.name, "--images")


def role_in(name: str) -> str | None:
    """The innermost role in a path: `train` for `train_images/`, `train/_classes.csv` and `trainLabels.csv`."""
    return next(filter(None, map(may_be_part, reversed(words_of(name)))), None)


def above(folder: str) -> str:
    return folder[: folder.rfind("/", 0, -1) + 1]


def inner_name(name: str) -> str:
    """A file's name from an annotation. Tools write paths of their own machine, of which only the end counts."""
    name = with_slashes(name)
    return last_name(name) if _leads_outside(name) else name


def with_slashes(path: str) -> str:
    return path.strip().replace("\\", "/").removeprefix("./")


def _leads_outside(path: str) -> bool:
    return path.startswith("/") or path[1:2] == ":" or "/../" in f"/{path}/"


def _fits_folder(shortened: Resolver, paths: Sequence[str], takes_any: bool) -> bool:
    """Whether a path leads to a folder named like its own. Even `takes_any` does not take `train` for `val`."""
    for path in shortened.hits(paths):
        stated = Path(with_slashes(path)).parent.name
        found = (shortened.tree.path.absolute() / shortened.file(path).name).parent
        if stated in (found.name, found.stem):
            return True
        if takes_any and len({role_in(stated), role_in(found.stem)} - {None}) < 2:
            return True
    return False


def _first_of(resolvers: Iterable[Resolver], paths: Sequence[str]) -> Resolver | None:
    for resolver in resolvers:
        if hits := resolver.hits(paths):
            return replace(resolver, suffix=_usual_suffix(hits))
    return None


def _best_of(tree: Tree, folders: Iterable[str], paths: Sequence[str], source: str) -> Resolver | None:
    """Both `train/` and `test/` may have a `1.jpg`, and then the path of the `source` tells which is meant."""
    every = {folder: Resolver(tree, folder).hits(paths) for folder in folders}
    hits = {folder: found for folder, found in every.items() if found}
    if not hits:
        return None
    role, names = role_in(source), set(source.split("/")) - {""}
    rank = {
        folder: (
            not any(map(is_mask_folder, folder.split("/"))),
            bool(role) and role_in(folder) == role,
            len(names.intersection(folder.split("/"))),
            len(hits[folder]),
            not folder,
        )
        for folder in hits
    }
    best = max(rank, key=rank.__getitem__)
    namesakes = [folder for folder in hits if hits[folder].keys() & hits[best].keys()]
    rival = next((folder for folder in namesakes if folder != best and rank[folder] == rank[best]), None)
    further = [
        name for name in every if name not in namesakes and _pattern(name, role) == _pattern(best, role)
    ]
    found = set(hits[best]).union(*(every[folder] for folder in further))
    if 2 * len(found) < len(set(paths)):
        return None
    return Resolver(tree, best, suffix=_usual_suffix(hits[best]), further=further, rival=rival)


def _usual_suffix(hits: Mapping[str, str]) -> str:
    return Counter(hits.values()).most_common(1)[0][0]


def _pattern(folder: str, role: str | None) -> str:
    """A list of no part may name the images of every part."""
    names = ("*" if not role and role_of(name) else name for name in folder.split("/"))
    return re.sub(r"\d+", "0", "/".join(names))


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
