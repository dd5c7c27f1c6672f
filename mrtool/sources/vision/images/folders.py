"""Images whose folders give their classes."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress

from mrtool._util.display import listed
from mrtool.inputs.trees import (
    Folder,
    Listing,
    Tree,
    UnreadableError,
    has_image_suffix,
    is_output_folder,
    walk,
)
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.vision.sample import Entry, ImageFile, ImageSample, SampleCounts, Samples
from mrtool.sources.vision.tree_sample import TreeSample

CLASSES_FILE = "classes.json"


class ClassFolders(Samples):
    """The images below one folder of a tree. The constructor counts them, and keeps no file's name.

    With `inside`, such as `train/`, only that folder of each class is taken.
    """

    def __init__(self, sample: TreeSample, top: str, is_flat: bool = False, inside: str = "") -> None:
        super().__init__(sample.tree, self._samples)
        self.top, self._inside, self._sample, self.origin = top, inside, sample, "the class folders"
        self.inner_folders: dict[str, list[str]] = {}
        """For each class that has its images only in further folders, their names."""
        listing = listing_of(self.tree, top)
        self._folders = listing.folders
        images = {self.tree.readable(name): self._count(name) for name in listing.folders}
        self.in_folders = sum(images.values())
        self.is_flat = is_flat or not self.in_folders
        self.own_images = 0 if inside else len(self._images(top, listing))
        records = self.in_folders + self.own_images * self.is_flat
        # A folder with no image is a class too, as it is for ImageFolderDataset.
        self._tallies = {WHOLE: SampleCounts(records, Counter({} if self.is_flat else images))}
        if not (self.is_flat or inside):
            self._note_oddities(listing)

    @property
    def classes(self) -> list[str]:
        return list(self.rows)

    def exported_labels(self) -> dict[str, int] | None:
        """The labels that `mrtool export` wrote down, if they are for exactly these classes."""
        with suppress(UnreadableError, ValueError, RecursionError):
            labels = json.loads(self.tree.fetch(self.top + CLASSES_FILE)())
            if isinstance(labels, dict) and set(labels) == set(self.classes):
                return labels if set(map(type, labels.values())) == {int} else None
        return None

    def forget(self, marks: Collection[str]) -> None:
        """A folder is a class whatever its name, since somebody has sorted images into it."""

    def image_names(self) -> Iterator[str]:
        return (folder + name for _, folder, names in self._found() for name in names)

    def _samples(self) -> Iterator[Entry]:
        readable = self.tree.readable
        for label, folder, names in self._found():
            inside = folder[len(self.top) :]
            for name in names:
                yield ImageSample(ImageFile(folder + name, readable(inside + name)), None, label)

    def _found(self) -> Iterator[tuple[str, str, list[str]]]:
        """The class, the path and the images of each folder."""
        for stored in [""] if self.is_flat else self._folders:
            for folder, listing in self._walk(stored) if stored else walk(self.tree, self.top):
                yield self.tree.readable(stored), folder, self._images(folder, listing)

    def _images(self, folder: str, listing: Listing) -> list[str]:
        return [
            name for name in listing.files if has_image_suffix(name) or self._sample.is_image(folder + name)
        ]

    def _walk(self, name: str) -> Iterator[tuple[str, Listing]]:
        top = f"{self.top}{name}/"
        if not self._inside or self._inside[:-1] in self.tree.listing(top).folders:
            yield from walk(self.tree, top + self._inside)

    def _count(self, name: str) -> int:
        images = 0
        for depth, (folder, listing) in enumerate(self._walk(name)):
            images += len(self._images(folder, listing))
            if not depth and not images:
                self.inner_folders[self.tree.readable(name)] = listing.folders
        return images

    def _note_oddities(self, listing: Listing) -> None:
        place = self.tree.path / self.top
        if empty := [name for name, images in self.rows.items() if not images]:
            self.notes.append(f"These classes in {place} have a label but no image: {listed(empty)}.")
        if shifting := [name for name in listing.litter_folders if name < listing.folders[-1]]:
            self.notes.append(
                f"Left out {listed(shifting)} in {place}. ImageFolderDataset would take that for a class, "
                "so its labels for this folder differ from these."
            )


def listing_of(tree: Tree, top: str) -> Listing:
    """A listing without the folders of outputs, which as classes would shift the labels."""
    listing = tree.listing(top)
    if not isinstance(tree, Folder):
        return listing
    return listing._replace(
        folders=[name for name in listing.folders if not is_output_folder(tree.path / top / name)]
    )
