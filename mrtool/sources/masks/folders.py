"""Images and masks that lie in folders and are matched by name."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from mrtool._util.display import listed
from mrtool.errors import Advice, DataError
from mrtool.inputs.trees import Tree, has_image_suffix, images_in, is_jpeg, last_name, stem_of, walk
from mrtool.model.chunks import Count, Reject
from mrtool.sources.images.image_sets import listed_stems
from mrtool.sources.input_parts import by_part
from mrtool.sources.masks.names import is_image_folder, is_mask_file, is_mask_folder, key_of, place_of
from mrtool.sources.masks.rows import MaskedImage, MaskEntry, MaskGroup

_VOC_LISTS = "ImageSets/Segmentation/"
_SUFFIX_START = re.compile(r"[-_. ]|$")
# Cityscapes has these beside the masks of classes, and they would pass for such.
_NO_CLASSES = ("_instanceIds", "_color")

_ByKey = Mapping[str, Sequence[str]]


class MaskFolders:
    """A dataset in one tree, or its images in one and its masks in another.

    A place is what a folder of images shares with the folder of its masks, such as `train/`.
    """

    def __init__(self, tree: Tree, masks: Tree | str | None, suffix: str | None) -> None:
        """`masks` may also be the name of the folders in `tree` that hold them."""
        self.tree, self.top = tree, _unwrapped(tree)
        self.mask_tree = tree if masks is None or isinstance(masks, str) else masks
        self.notes: list[str] = []
        folders = _folders_with_images(tree, self.top)
        if self.mask_tree is tree:
            self._masks = self._named_masks(folders, masks if isinstance(masks, str) else None)
        else:
            top = _unwrapped(self.mask_tree)
            self._masks = _by_place(_folders_with_images(self.mask_tree, top), top)
        taken = {os.path.realpath(self.mask_tree.path / name) for name in chain(*self._masks.values())}
        others = [name for name in folders if os.path.realpath(tree.path / name) not in taken]
        self._images = _by_place([name for name in others if not self._mask_word(name)] or others, self.top)
        self._is_beside = not (self._masks and self._images)
        self._given_suffix = suffix
        if self._is_beside:
            self._images = self._masks = _by_place(folders, self.top)
            self._masks = {place: names for place, names in self._images.items() if self._files(place)[1]}
        elif len(self._images) == len(self._masks) == 1:
            self._masks = dict(zip(self._images, self._masks.values()))
        self._suffix = self._usual_suffix() if suffix is None else suffix
        self._is_voc = any("segmentationclass" in name.lower() for name in chain(*self._masks.values()))
        if bare := [names[0] for place, names in self._images.items() if place not in self._masks]:
            self.notes.append(f"Left out {listed(bare, 3)} in {tree.path}, for which there are no masks.")

    def parts(self, image_sets: Sequence[str]) -> dict[str, MaskGroup]:
        """The pairs of each list of VOC's, or else of each folder like train and val, or else all."""
        places = sorted(self._masks)
        if lists := self._voc_lists(image_sets):
            return {name: self._part(places, keys) for name, keys in lists.items()}
        return {name: self._part(some) for name, some in by_part(self.tree, places).items()}

    def _part(self, places: Sequence[str], keys: Sequence[str] | None = None) -> MaskGroup:
        def entries() -> Iterator[MaskEntry]:
            if keys is None:
                return (entry for place in places for _, entry in self._entries(place))
            found = {key: entry for place in places for key, entry in self._entries(place)}
            absent = "an image set lists it, but it has no image or no mask"
            chosen = (found.get(key_of(key)) for key in keys)
            return (
                entry
                if isinstance(entry, (MaskedImage, Reject))
                else Reject(f"{self.tree.path}: {key}", absent)
                for key, entry in zip(keys, chosen)
            )

        return MaskGroup(self.tree, self.mask_tree, entries)

    def _entries(self, place: str) -> Iterator[tuple[str, MaskEntry]]:
        images, masks = self._files(place)
        for key, names in images.items():
            own = masks.get(key + self._suffix, ())
            where = str(self.tree.path / names[0])
            if len(names) == len(own) == 1:
                entry: MaskEntry = MaskedImage(names[0], own[0], self.tree.readable(last_name(names[0])))
            elif own:
                entry = Reject(
                    where, f"the names of {listed([*names, *own])} leave open which belong together"
                )
            elif self._is_voc:
                entry = Count("images left out that have no mask")
            else:
                entry = Reject(where, f"it has no mask in {self.mask_tree.path / self._masks[place][0]}")
            yield place + key, entry
        for key, names in masks.items():
            if key.endswith(self._suffix) and key.removesuffix(self._suffix) not in images:
                yield (
                    place + key,
                    Reject(str(self.mask_tree.path / names[0]), "no image has this mask's name"),
                )

    def _files(self, place: str) -> tuple[_ByKey, _ByKey]:
        """The images and the masks of a place, each by the key of its name."""
        images, masks = _in(self.tree, self._images.get(place, ())), _in(self.mask_tree, self._masks[place])
        if self._is_beside:
            given = self._given_suffix
            masks = [
                name
                for name in images
                if (stem_of(name).endswith(given) if given else is_mask_file(stem_of(name)))
            ]
            if not masks and not given and any(map(is_jpeg, images)):
                masks = [name for name in images if name.lower().endswith(".png")]
            images = sorted(set(images) - set(masks))
        return _by_key(self.tree, images), _by_key(self.mask_tree, masks)

    def _usual_suffix(self) -> str:
        """What follows an image's name in that of its mask. Where two kinds are common, the user chooses."""
        votes: Counter[str] = Counter()
        for images, masks in map(self._files, self._masks):
            for key in masks:
                ends = [mark.start() for mark in _SUFFIX_START.finditer(key) if key[: mark.start()] in images]
                votes.update(key[end:] for end in ends[-1:])
        if not votes:
            raise DataError(
                f"Found no image in {self.tree.path} that has a mask of its name, like images/a.jpg with "
                "masks/a.png or a_mask.png. Name the folder of the masks with --masks, or give a list that has "
                "an image and its mask on each line."
            )
        common = sorted(name for name, count in votes.items() if 2 * count > max(votes.values()))
        usable = [name for name in common if not name.endswith(_NO_CLASSES)]
        if len(usable) != 1:
            seen = "several masks each" if usable else "masks that are not named like those of class ids"
            raise DataError(
                f"The images in {self.tree.path} have {seen}.",
                *(
                    Advice(f"To take those named like NAME{name}.png", mask_suffix=name)
                    for name in (usable or common)[:5]
                ),
            )
        return usable[0]

    def _named_masks(self, folders: Sequence[str], chosen: str | None) -> dict[str, list[str]]:
        if chosen:
            inside = [name for name in folders if chosen in name.split("/")]
            return _by_place(inside, self.top, without=chosen)
        found = _by_place([name for name in folders if self._mask_word(name)], self.top)
        for names in found.values():
            if len(words := sorted({self._mask_word(name) for name in names})) > 1:
                raise DataError(
                    f"{self.tree.path} has masks in {listed(names)}.",
                    *(Advice(f"To take those in {word}", masks=word) for word in words),
                )
        return found

    def _mask_word(self, folder: str) -> str:
        """The name in a path that says that it holds masks, unless a later one says that it holds images."""
        names = reversed(folder[len(self.top) :].split("/"))
        word = next((name for name in names if is_mask_folder(name) or is_image_folder(name)), "")
        return word if is_mask_folder(word) else ""

    def _voc_lists(self, chosen: Sequence[str]) -> dict[str, list[str]]:
        folder = self.top + _VOC_LISTS
        there = [name for name in ("train", "val", "trainval") if self.tree.size_of(f"{folder}{name}.txt")]
        usual = [name for name in there if name != "trainval"] or there
        lists = {}
        for name in [] if list(chosen) == ["all"] else chosen or usual:
            lists[name] = listed_stems(self.tree, f"{folder}{name}.txt")
        if lists:
            listed_keys = set(map(key_of, chain(*lists.values())))
            pairs = (
                key for place in self._masks for key, e in self._entries(place) if isinstance(e, MaskedImage)
            )
            if others := sum(key not in listed_keys for key in pairs):
                self.notes.append(
                    f"Masks left out that no chosen list in {self.tree.path / folder} names: {others:,}. "
                    "To take every mask, add --image-sets all."
                )
        return lists


def has_folder(tree: Tree, name: str) -> bool:
    return Path(name).name == name and any(name in listing.folders for _, listing in walk(tree, ""))


def _unwrapped(tree: Tree) -> str:
    """The deepest folder that holds every image."""
    shared = posixpath.commonpath(_folders_with_images(tree, ""))
    return shared and f"{shared}/"


def _folders_with_images(tree: Tree, top: str) -> list[str]:
    found = [folder for folder, listing in walk(tree, top) if any(map(has_image_suffix, listing.files))]
    if not found:
        raise DataError(f"{tree.path} holds no image. Check the path.")
    return found


def _by_place(folders: Sequence[str], top: str, without: str = "") -> dict[str, list[str]]:
    places = defaultdict(list)
    for folder in folders:
        places[place_of(f"/{folder[len(top) :]}".replace(f"/{without}/", "/"))].append(folder)
    # A preview that lies beside the folder of the images is not one of them.
    return {place: [n for n in names if n != top + place] or names for place, names in places.items()}


def _in(tree: Tree, folders: Sequence[str]) -> list[str]:
    return [folder + name for folder in folders for name in images_in(tree, folder)]


def _by_key(tree: Tree, names: Sequence[str]) -> _ByKey:
    found = defaultdict(list)
    for name in names:
        found[key_of(stem_of(tree.readable(name)))].append(name)
    return found
