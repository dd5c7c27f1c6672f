"""Images whose folders give their classes."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse

from mrtool._util.display import listed
from mrtool._util.files import PathLike, kind_of
from mrtool._util.walk import Walker
from mrtool.inputs.trees import (
    Folder,
    Listing,
    Tree,
    UnreadableError,
    files_below,
    has_image_suffix,
    is_output_folder,
    walk,
)
from mrtool.model.chunks import Count, Reject
from mrtool.sources.images.rows import OTHER_FILES, Entry, Labeller, Picture
from mrtool.sources.images.tree_sample import TreeSample

CLASSES_FILE = "classes.json"
LITTER = "hidden and system files or folders left out"
LOOSE = "images left out that are in no class folder"


@dataclass
class LeftOut:
    """What lies among the images of an input and gives no row."""

    sample: TreeSample
    counts: Counter[str] = field(default_factory=Counter)
    """The counts of what no task will meet, and which must therefore be counted here."""
    kinds: Counter[str] = field(default_factory=Counter)
    """All files that are not images, by their suffix."""

    def among(self, folder: str, listing: Listing) -> int:
        """Count the files of a folder that are not images, and return how many they are."""
        names = filterfalse(has_image_suffix, listing.files)
        kinds = [kind_of(name) for name in names if not self.sample.is_image(folder + name)]
        self.kinds.update(kinds)
        return len(kinds)

    def beside(self, folder: str, listing: Listing) -> list[str]:
        """Count the files that lie beside the folders that are taken, and return the images among them."""
        loose = list(filter(has_image_suffix, listing.files))
        self.among(folder, listing)
        self.counts.update(
            {LITTER: listing.litter, LOOSE: len(loose), OTHER_FILES: len(listing.files) - len(loose)}
        )
        return loose

    def below(self, top: str) -> None:
        """Count a whole folder that is not taken."""
        for folder, listing in walk(self.sample.tree, top):
            self.beside(folder, listing)


class FolderImages:
    """The images below one folder of a tree. The constructor counts them, and keeps no file's name.

    With `inside`, such as `train/`, only that folder of each class is taken.
    """

    labels_are_numbers = False
    origin = "the class folders"

    def __init__(self, sample: TreeSample, top: str, is_flat: bool = False, inside: str = "") -> None:
        self.tree, self.top, self._inside = sample.tree, top, inside
        self.left_out = LeftOut(sample)
        self.notes: list[str] = []
        self.count = 0
        """All files that the tasks will open."""
        self.inner_folders: dict[str, list[str]] = {}
        """For each class that has its images only in further folders, their names."""
        listing = listing_of(self.tree, top)
        self._folders = listing.folders
        images = {self.tree.readable(name): self._count(name) for name in listing.folders}
        self.in_folders = sum(images.values())
        self.is_flat = is_flat or not self.in_folders
        self.rows = {} if self.is_flat else images
        """The number of images in each class."""
        if self.is_flat:
            self.count += len(listing.files)
            self.own_images = len(listing.files) - self.left_out.among(top, listing)
        else:
            self.own_images = 0 if inside else self._account_for(listing)

    @property
    def classes(self) -> list[str]:
        return list(self.rows)

    @property
    def image_count(self) -> int:
        return self.in_folders + self.own_images * self.is_flat

    def exported_labels(self) -> dict[str, int] | None:
        """The labels that `mrtool export` wrote down, if they are for exactly these classes."""
        with suppress(UnreadableError, ValueError, RecursionError):
            labels = json.loads(self.tree.fetch(self.top + CLASSES_FILE)())
            if isinstance(labels, dict) and set(labels) == set(self.classes):
                return labels if set(map(type, labels.values())) == {int} else None
        return None

    def forget(self, labels: Collection[str]) -> None:
        """A folder is a class whatever its name, since somebody has sorted images into it."""

    def inputs(self) -> Iterator[PathLike]:
        return iter(self.tree.inputs(files_below(self.tree, self.top)))

    def entries(self, values_of: Labeller) -> Iterator[Entry]:
        yield from (Count(name, amount) for name, amount in self.left_out.counts.items() if amount)
        for stored in [""] if self.is_flat else self._folders:
            name = self.tree.readable(stored) or None
            values = values_of(name)
            for folder, listing in self._walk(stored) if stored else walk(self.tree, self.top):
                if listing.litter:
                    yield Count(LITTER, listing.litter)
                inside = folder[len(self.top) :]
                for file in listing.files:
                    if values is None:
                        yield Reject(str(self.tree.path / folder / file), f"--classes lacks {name!r}")
                    else:
                        yield Picture(folder + file, self.tree.readable(inside + file), values)

    def _walk(self, name: str) -> Iterator[tuple[str, Listing]]:
        top = f"{self.top}{name}/"
        if not self._inside or self._inside[:-1] in self.tree.listing(top).folders:
            yield from walk(self.tree, top + self._inside)

    def _count(self, name: str) -> int:
        images = 0
        for depth, (folder, listing) in enumerate(self._walk(name)):
            self.count += len(listing.files)
            images += len(listing.files) - self.left_out.among(folder, listing)
            if not depth and not images:
                self.inner_folders[self.tree.readable(name)] = listing.folders
        return images

    def _account_for(self, listing: Listing) -> int:
        """Note what is odd about the class folders, and return the number of images beside them."""
        place = self.tree.path / self.top
        loose = self.left_out.beside(self.top, listing)
        self.notes += dead_link_notes(self.tree, self.top, listing)
        if loose:
            self.notes.append(f"Left out {listed(loose, 3)} in {place}, which no class folder holds.")
        if empty := [name for name, images in self.rows.items() if not images]:
            self.notes.append(f"These classes in {place} have a label but no image: {listed(empty)}.")
        if shifting := [name for name in listing.litter_folders if name < listing.folders[-1]]:
            self.notes.append(
                f"Left out {listed(shifting)} in {place}. ImageFolderDataset would take that for a class, "
                "so its labels for this folder differ from these."
            )
        return len(loose)


def listing_of(tree: Tree, top: str) -> Listing:
    """A listing without the folders of outputs, which as classes would shift the labels."""
    listing = tree.listing(top)
    if not isinstance(tree, Folder):
        return listing
    return listing._replace(
        folders=[name for name in listing.folders if not is_output_folder(tree.path / top / name)]
    )


def dead_link_notes(tree: Tree, top: str, listing: Listing) -> list[str]:
    """A link to nothing that lies beside the folders may have been a class or a part."""
    paths = (tree.path / top / name for name in listing.files if isinstance(tree, Folder))
    return Walker(dead_links=[path for path in paths if not os.path.exists(path)]).link_notes  # noqa: PTH110
