"""A look at a tree whose cost does not grow with its folders, and which of its files are images."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Optional

from mrtool._util.display import MIB, listed
from mrtool._util.files import kind_of
from mrtool.checks.pieces import is_known_inert
from mrtool.errors import DataError, MrtoolError
from mrtool.inputs.archives.detection import open_tree
from mrtool.inputs.trees import (
    Tree,
    UnreadableError,
    files_below,
    folder_of,
    has_image_suffix,
    last_name,
    walk,
)
from mrtool.inputs.workspace import Workspace
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError, NotAnImageError

_MOST_FOLDERS = 100
# Of more folders side by side than these, which are then classes or the like, a few stand for all.
_ALL_OF, _A_FEW = 16, 4
_FILES_OF_A_KIND = 64
_FILES_OPENED = 20
_LARGEST_OPENED = 32 * MIB


class TreeSample:
    """The first files of each kind in the upper folders of a tree. They are listed when first asked for."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._opened: defaultdict[str, dict[str, bool]] = defaultdict(dict)

    @cached_property
    def images(self) -> dict[str, list[str]]:
        """Some names in each folder that has images."""
        found = {folder: list(filter(has_image_suffix, names)) for folder, names in self._files.items()}
        return {folder: names for folder, names in found.items() if names}

    @property
    def image_names(self) -> list[str]:
        """The whole names of those images."""
        return [folder + name for folder, names in self.images.items() for name in names]

    def folders(self) -> Iterator[str]:
        """The folders that have images, and those above them."""
        yield from sorted({folder_of(own[:end]) for own in self.images for end in range(len(own) + 1)})

    def files(self, *kinds: str) -> Iterator[str]:
        """The whole names of some files with these suffixes, the upper folders first."""
        return (
            folder + name for folder, names in self._files.items() for name in names if kind_of(name) in kinds
        )

    def content(self, name: str) -> bytes:
        """The content of a file, or nothing if it is large or cannot be read."""
        with suppress(UnreadableError):
            return self.tree.fetch(name)() if (self.tree.size_of(name) or 0) <= _LARGEST_OPENED else b""
        return b""

    def is_image(self, name: str) -> bool:
        """Where the name does not tell, the first few files of its kind are opened and speak for the rest."""
        if has_image_suffix(name):
            return True
        opened = self._opened[kind_of(last_name(name))]
        if name not in opened and len(opened) < _FILES_OPENED:
            opened[name] = starts_like_an_image(self.content(name))
        return opened.get(name, 2 * sum(opened.values()) > len(opened))

    def has_only_other_files(self, top: str) -> bool:
        """Whether a folder has files, at any depth, and no image among them."""
        has_files = False
        for folder, listing in walk(self.tree, top):
            if any(self.is_image(folder + name) for name in listing.files):
                return False
            has_files |= bool(listing.files)
        return has_files

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        pending = deque([""])
        while pending and len(found) < _MOST_FOLDERS:
            folder = pending.popleft()
            # A folder that cannot be listed matters only if its images are wanted, and is reported then.
            with suppress(MrtoolError, OSError):
                listing = self.tree.listing(folder)
                found[folder] = list(_first_of_each_kind(listing.files))
                inner = islice(listing.folders, None if len(listing.folders) <= _ALL_OF else _A_FEW)
                pending += (f"{folder}{name}/" for name in inner)
        return found


Sampler = Callable[[Path], Optional[TreeSample]]


def sampler(workspace: Workspace) -> Sampler:
    """The sampler opens each folder or archive once, since listing a large one is slow. Any other file gives None."""

    @cache
    def sample_of(path: Path) -> TreeSample | None:
        tree = open_tree(path, workspace)
        return TreeSample(tree) if tree else None

    return sample_of


def _first_of_each_kind(names: list[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for name in names:
        ending = name[-4:] if "." in name[-6:] else ""
        if seen[ending] < _FILES_OF_A_KIND:
            seen[ending] += 1
            yield name


def no_image_in(tree: Tree, top: str = "") -> DataError:
    """The error for a folder without images, which may hold sound or a database that the user can read."""
    names = islice(files_below(tree, top), _MOST_FOLDERS)
    kinds = dict.fromkeys(kind_of(last_name(name)) for name in names if not is_known_inert(tree.path / name))
    fix = f"To store files like {listed(kinds, 3)}, read them in Python and give the rows to mrtool.Rows."
    return DataError(f"{tree.path / top} holds no image. {fix if kinds else 'Check the path.'}")


def starts_like_an_image(data: bytes) -> bool:
    try:
        return bool(data and read_header(data))
    except BadImageError as error:
        return not isinstance(error, NotAnImageError)
