"""Images whose folders give their classes, and which folders are parts, are classes, or only wrap those."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from mrtool._util.display import counted, listed
from mrtool.checks.class_doubts import only_wraps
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
from mrtool.model.parts import are_parts, in_order_of_use, may_be_part, role_of
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.vision.sample import Entry, ImageFile, ImageSample, SampleCounts, Samples
from mrtool.sources.vision.tree_sample import TreeSample, no_image_in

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
        listing = _listing_of(self.tree, top)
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


def _listing_of(tree: Tree, top: str) -> Listing:
    """A listing without the folders of outputs, which as classes would shift the labels."""
    listing = tree.listing(top)
    if not isinstance(tree, Folder):
        return listing
    return listing._replace(
        folders=[name for name in listing.folders if not is_output_folder(tree.path / top / name)]
    )


def find_parts(sample: TreeSample, layout: str, is_trusted: bool) -> dict[str, ClassFolders]:
    """The images of each part: of train, val and so on, or of the whole."""
    finder = _PartFinder(sample, layout, is_trusted)
    parts = finder.parts()
    if not parts:
        raise DataError(
            f"{sample.tree.path} has no folders that could be parts. Leave out --layout {layout}."
        )
    for images in parts.values():
        place = sample.tree.path / images.top
        if not images.tally.records:
            raise no_image_in(sample.tree, images.top)
        if not images.is_flat and images.own_images > images.in_folders:
            raise DataError(
                f"{place} has {counted(images.own_images, 'image')} of its own and only {images.in_folders:,} in "
                "folders. If they have classes, move each into the folder of its class.",
                Advice("To take all images as one set without labels", layout="flat"),
            )
    first = next(iter(parts.values()))
    first.notes[:0] = finder.notes
    return parts


class _PartFinder:
    def __init__(self, sample: TreeSample, layout: str, is_trusted: bool) -> None:
        self._sample, self._tree, self._layout, self._is_trusted = sample, sample.tree, layout, is_trusted
        self.notes: list[str] = []

    def parts(self) -> dict[str, ClassFolders]:
        tree = self._tree
        top, listing = self._unwrapped()
        if self._layout == "class-splits":
            return self._parts_inside_classes(top, listing)
        if self._layout != "splits" and not (self._layout == "auto" and self._has_parts(top, listing)):
            return {WHOLE: ClassFolders(self._sample, top, self._layout == "flat")}
        names = in_order_of_use(self._possible_parts(top, listing))
        listings = {name: _listing_of(tree, f"{top}{name}/") for name in names}
        classes = {name for own in listings.values() if len(own.folders) > 1 for name in own.folders}
        return {
            tree.readable(name): ClassFolders(self._sample, self._part_top(f"{top}{name}/", own, classes))
            for name, own in listings.items()
        }

    def _unwrapped(self) -> tuple[str, Listing]:
        """Go down through folders that only wrap the data, as nearly every archive has one."""
        tree, layout = self._tree, self._layout
        top, listing = "", _listing_of(tree, "")
        while name := self._only_folder(top, listing):
            inner = _listing_of(tree, f"{top}{name}/")
            is_archives_own = not top and not isinstance(tree, Folder) and len(listing.folders) == 1
            is_part = bool(role_of(name) and inner.folders)
            wraps = only_wraps(tree.readable(name)) or (_has_only_folders(inner) and not is_part)
            if not (is_archives_own or (wraps and layout not in ("classes", "flat"))):
                break
            if layout == "classes" and not inner.folders:
                break
            top, listing = f"{top}{name}/", inner
        if top and isinstance(tree, Folder):
            self.notes.append(
                f"{tree.path} holds only one folder of images, so they are taken from {tree.path / top}."
            )
        return top, listing

    def _part_top(self, top: str, listing: Listing, classes: Collection[str]) -> str:
        """Go down through `val/images/`, `train/train/` and the like, but into no class of another part."""
        start, part = top, top.split("/")[-2]
        while (name := self._only_folder(top, listing)) and (name not in classes or len(listing.folders) > 1):
            inner = _listing_of(self._tree, f"{top}{name}/")
            is_the_part = name == part or may_be_part(name) == (may_be_part(part) or "")
            has_classes = len(inner.folders) > 1 and _has_only_folders(inner)
            if not (only_wraps(self._tree.readable(name)) or is_the_part or has_classes):
                break
            top, listing = f"{top}{name}/", inner
        if top != start:
            self.notes.append(
                f"{self._tree.path / top} only wraps the images of its part, so it is no class."
            )
        return top

    def _only_folder(self, top: str, listing: Listing) -> str | None:
        """The one folder that may hold images, if none lies beside it."""
        names = listing.folders
        if len(names) > 1:
            names = list(islice((n for n in names if not self._sample.has_only_other_files(f"{top}{n}/")), 2))
        return names[0] if len(names) == 1 and not any(map(has_image_suffix, listing.files)) else None

    def _possible_parts(self, top: str, listing: Listing) -> list[str]:
        """All folders but those like `annotations`, which hold only other files."""
        return [
            n for n in listing.folders if role_of(n) or not self._sample.has_only_other_files(f"{top}{n}/")
        ]

    def _has_parts(self, top: str, listing: Listing) -> bool:
        tree = self._tree
        named = [name for name in listing.folders if may_be_part(tree.readable(name))]
        if not named:
            return False
        names = self._possible_parts(top, listing)
        inner = [tree.listing(f"{top}{name}/") for name in named]
        has_folders = any(own.folders for own in inner)
        if are_parts(list(map(tree.readable, names))):
            return has_folders or len(named) > 1
        # Classes such as bullet_train and steam_train have one role, and parts have several.
        roles = {may_be_part(tree.readable(name)) for name in named}
        are_most = 2 * len(named) >= len(names)
        has_classes = any(len(own.folders) > 1 and _has_only_folders(own) for own in inner)
        is_in_doubt = (has_folders and len(named) > 1) or (are_most and (len(roles) > 1 or has_classes))
        if is_in_doubt and not self._is_trusted:
            # With --layout classes, a folder that wraps them would be the class.
            as_classes = {"trust_labels": True} if top else {"layout": "classes"}
            raise DataError(
                f"{tree.path / top} holds {listed(map(tree.readable, names))}, which could be parts or classes.",
                Advice("If they are parts, such as train and test", layout="splits"),
                Advice("If they are the classes", **as_classes),
            )
        return False

    def _parts_inside_classes(self, top: str, listing: Listing) -> dict[str, ClassFolders]:
        names = {
            part for name in listing.folders for part in _listing_of(self._tree, f"{top}{name}/").folders
        }
        return {
            self._tree.readable(name): ClassFolders(self._sample, top, inside=f"{name}/")
            for name in in_order_of_use(names)
        }


def _has_only_folders(listing: Listing) -> bool:
    return bool(listing.folders) and not any(map(has_image_suffix, listing.files))
