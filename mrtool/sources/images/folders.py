"""Images whose folders give their classes and parts."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike
from mrtool._util.walk import Walker
from mrtool.errors import Advice, DataError
from mrtool.inputs.trees import (
    Folder,
    Listing,
    Tree,
    UnreadableError,
    has_image_suffix,
    is_output_folder,
    walk,
)
from mrtool.model.chunks import Count, Reject
from mrtool.model.parts import are_parts, in_order_of_use, role_of
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.images.rows import OTHER_FILES, Entry, Labeller, Picture

LAYOUTS = ("auto", "classes", "splits", "flat")
CLASSES_FILE = "classes.json"
LITTER = "hidden and system files or folders left out"
LOOSE = "images left out that are in no class folder"


@dataclass
class FolderImages:
    """The images below one folder of a tree. Making one counts them, and keeps no file's name."""

    tree: Tree
    top: str
    is_flat: bool
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    labels_are_numbers = False

    def __post_init__(self) -> None:
        listing = _listing(self.tree, self.top)
        self._files = {name: self._count(f"{self.top}{name}/") for name in listing.folders}
        in_folders = sum(self._files.values())
        self.is_flat = self.is_flat or not in_folders
        self.count = in_folders + len(listing.files) * self.is_flat
        if not self.is_flat:
            self._account_for(listing, in_folders)

    @property
    def classes(self) -> list[str]:
        return [] if self.is_flat else list(map(self.tree.readable, self._files))

    def exported_labels(self) -> dict[str, int] | None:
        """The labels that `mrtool export` wrote down, if they are for exactly these classes."""
        with suppress(UnreadableError, ValueError, RecursionError):
            labels = json.loads(self.tree.fetch(self.top + CLASSES_FILE)())
            if isinstance(labels, dict) and set(labels) == set(self.classes):
                return labels if set(map(type, labels.values())) == {int} else None
        return None

    def inputs(self) -> Iterator[PathLike]:
        names = (folder + name for folder, listing in walk(self.tree, self.top) for name in listing.files)
        return iter(self.tree.inputs(names))

    def entries(self, values_of: Labeller) -> Iterator[Entry]:
        yield from (Count(name, amount) for name, amount in self.left_out.items() if amount)
        for top in [self.top] if self.is_flat else [f"{self.top}{name}/" for name in self._files]:
            name = None if self.is_flat else self.tree.readable(top[len(self.top) : -1])
            values = values_of(name)
            for folder, listing in walk(self.tree, top):
                if listing.litter:
                    yield Count(LITTER, listing.litter)
                inside = folder[len(self.top) :]
                for file in listing.files:
                    if values is None:
                        yield Reject(str(self.tree.path / folder / file), f"--classes lacks {name!r}")
                    else:
                        yield Picture(folder + file, self.tree.readable(inside + file), values)

    def _count(self, top: str) -> int:
        return sum(len(listing.files) for _, listing in walk(self.tree, top))

    def _account_for(self, listing: Listing, in_folders: int) -> None:
        place = self.tree.path / self.top
        loose = _leave_out_files(listing, self.left_out)
        if len(loose) > in_folders:
            raise DataError(
                f"{place} has {counted(len(loose), 'image')} of its own and only {in_folders:,} in folders. "
                "Add --layout flat to take all without labels, or move each into the folder of its class."
            )
        self.notes += _dead_link_notes(self.tree, self.top, listing)
        if loose:
            self.notes.append(f"Left out {listed(loose, 3)} in {place}, which no class folder holds.")
        if empty := [name for name, files in self._files.items() if not files]:
            self.notes.append(f"These classes in {place} have a label but no image: {listed(empty)}.")
        if shifting := [name for name in listing.litter_folders if name < listing.folders[-1]]:
            self.notes.append(
                f"Left out {listed(shifting)} in {place}. ImageFolderDataset would take that for a class, "
                "so its labels for this folder differ from these."
            )


def find_parts(tree: Tree, layout: str) -> dict[str, FolderImages]:
    """The images of each part: of train, val and so on, or of the whole."""
    left_out: Counter[str] = Counter()
    top = _unwrapped(tree, layout, left_out)
    listing = _listing(tree, top)
    if layout == "splits" or (layout == "auto" and _has_parts(tree, top, listing)):
        loose = _leave_out_files(listing, left_out)
        parts = {
            tree.readable(name): FolderImages(tree, f"{top}{name}/", False)
            for name in in_order_of_use(listing.folders)
        }
        notes = [f"Left out {listed(loose, 3)}, which no part of {tree.path} holds."] if loose else []
        notes += _dead_link_notes(tree, top, listing)
    else:
        parts, notes = {WHOLE: FolderImages(tree, top, layout == "flat")}, []
    if top and isinstance(tree, Folder):
        notes.append(f"{tree.path} holds only one folder, so the images are taken from {tree.path / top}.")
    for images in parts.values():
        if not images.count:
            raise DataError(f"{tree.path / images.top} holds no image. Check the path.")
    if not parts:
        raise DataError(f"{tree.path} holds no folder, so it has no parts. Leave out --layout splits.")
    first = next(iter(parts.values()))
    first.left_out.update(left_out)
    first.notes[:0] = notes
    return parts


def _listing(tree: Tree, top: str) -> Listing:
    """Without the folders of outputs, which as classes would shift the labels."""
    listing = tree.listing(top)
    if not isinstance(tree, Folder):
        return listing
    return listing._replace(
        folders=[name for name in listing.folders if not is_output_folder(tree.path / top / name)]
    )


def _unwrapped(tree: Tree, layout: str, left_out: Counter[str]) -> str:
    """Go down through folders that only wrap the data, as nearly every archive has one."""
    top, listing = "", _listing(tree, "")
    while len(listing.folders) == 1 and not any(map(has_image_suffix, listing.files)):
        inner = _listing(tree, f"{top}{listing.folders[0]}/")
        only_has_folders = bool(inner.folders) and not any(map(has_image_suffix, inner.files))
        is_archives_own = not top and not isinstance(tree, Folder)
        if not (is_archives_own or (layout == "auto" and only_has_folders)):
            break
        if layout == "classes" and not inner.folders:
            break
        if layout != "classes" and inner.folders and role_of(listing.folders[0]) and not is_archives_own:
            break
        _leave_out_files(listing, left_out)
        top, listing = f"{top}{listing.folders[0]}/", inner
    return top


def _has_parts(tree: Tree, top: str, listing: Listing) -> bool:
    named = [name for name in listing.folders if role_of(name)]
    has_classes = any(tree.listing(f"{top}{name}/").folders for name in named)
    if are_parts(listing.folders):
        return has_classes or len(named) > 1
    if has_classes and len(named) > 1:
        raise DataError(
            f"{tree.path / top} holds {listed(listing.folders)}, which could be parts or classes.",
            Advice("If they are parts, such as train and test", layout="splits"),
            Advice("If they are the classes", layout="classes"),
        )
    return False


def _dead_link_notes(tree: Tree, top: str, listing: Listing) -> list[str]:
    """A link to nothing that lies beside the folders may have been a class or a part."""
    paths = (tree.path / top / name for name in listing.files if isinstance(tree, Folder))
    return Walker(dead_links=[path for path in paths if not os.path.exists(path)]).link_notes  # noqa: PTH110


def _leave_out_files(listing: Listing, left_out: Counter[str]) -> list[str]:
    """Count what lies beside the folders that are taken, and return the images among it."""
    loose = [name for name in listing.files if has_image_suffix(name)]
    left_out.update({LITTER: listing.litter, LOOSE: len(loose), OTHER_FILES: len(listing.files) - len(loose)})
    return loose
