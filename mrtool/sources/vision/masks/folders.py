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
from mrtool._util.files import kind_of
from mrtool.errors import Advice, DataError
from mrtool.inputs.trees import (
    Tree,
    folder_of,
    has_image_suffix,
    images_in,
    is_jpeg,
    last_name,
    stem_of,
    walk,
)
from mrtool.model.chunks import Count, Reject
from mrtool.model.parts import are_parts, role_of
from mrtool.sources.table.choices import Names
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.images.other_formats import refuse_polygons
from mrtool.sources.vision.input_parts import by_part, image_sets, note_on_unlisted
from mrtool.sources.vision.masks.names import is_image_folder, is_mask_file, is_mask_folder, key_of, place_of
from mrtool.sources.vision.sample import BadSample, Entry, ImageFile, ImageSample, Samples
from mrtool.sources.vision.tree_sample import TreeSample, no_image_in

_VOC_LISTS = "ImageSets/Segmentation/"
_ARRAYS = (".mat", ".npy", ".npz", ".h5", ".nii", ".seg")
_SUFFIX_START = re.compile(r"[-_. ]|$")
# Cityscapes has these beside the masks of classes, and they would pass for such.
_NO_CLASSES = ("_instanceIds", "_color")

_OTHER_PICTURES = re.compile(r"Segmentation(Object|Class)[^/]*/")
# CVAT and CamVid have the files of colours, and LabelMe and Roboflow those of names.
COLOUR_FILES = ("labelmap.txt", "label_colors.txt", "class_dict.csv")
CLASS_FILES = ("class_names.txt", "_classes.csv", "train/_classes.csv")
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
        elif len(self._images) == len(self._masks) == 1 and not _are_two_parts(*self._images, *self._masks):
            self._masks = dict(zip(self._images, self._masks.values()))
        self._suffix = self._usual_suffix() if suffix is None or not self._masks else suffix
        self._is_voc = any("segmentationclass" in name.lower() for name in chain(*self._masks.values()))
        self._is_chosen = masks is not None
        self._has_lists = False

    def scopes(self) -> list[Scope]:
        trees = [self.tree] if self.mask_tree is self.tree else [self.tree, self.mask_tree]
        return [
            Scope(tree, "", [self.top + name for name in (*COLOUR_FILES, *CLASS_FILES)], self._spares)
            for tree in trees
        ]

    def _spares(self, name: str) -> bool:
        """Boxes and other kinds of mask are not for this schema, and the user may have chosen among the masks."""
        if not has_image_suffix(name):
            is_known = "ImageSets/" in name or name.endswith((".xml", "_polygons.json", "/_classes.csv"))
            # A list such as val.txt only repeats a folder of that name.
            is_list = (
                kind_of(name) == ".txt" and role_of(stem_of(name)) and f"{stem_of(name)}/" in self._masks
            )
            return bool(is_known or is_list or _OTHER_PICTURES.search(folder_of(name)))
        if stem_of(name).endswith(_NO_CLASSES) or _OTHER_PICTURES.search(folder_of(name)):
            return True
        folder = folder_of(name)
        is_taken = any(folder in names for names in self._masks.values())
        if is_taken and not self._is_beside:
            return self._has_lists or (
                self._given_suffix is not None and not stem_of(name).endswith(self._suffix)
            )
        if any(folder in names for names in self._images.values()) and not is_taken:
            return self._is_voc or self._has_lists
        return (
            self._given_suffix is not None if is_taken else self._is_chosen and bool(self._mask_word(folder))
        )

    def parts(self, chosen: Names | None) -> dict[str, Samples]:
        """The pairs of each list of VOC's, or else of each folder like train and val, or else all."""
        places = sorted(self._masks)
        if lists := self._voc_lists(chosen):
            return {name: self._part(places, keys) for name, keys in lists.items()}
        return {name: self._part(some) for name, some in by_part(self.tree, places).items()}

    def _part(self, places: Sequence[str], keys: Sequence[str] | None = None) -> Samples:
        def entries() -> Iterator[Entry]:
            if keys is None:
                return (entry for place in places for _, entry in self._entries(place))
            found = {key: entry for place in places for key, entry in self._entries(place)}
            absent = "an image set lists it, but it has no image or no mask"
            chosen = (found.get(key_of(key)) for key in keys)
            return (
                entry
                if isinstance(entry, (ImageSample, Reject))
                else Reject(f"{self.tree.path}: {key}", absent)
                for key, entry in zip(keys, chosen)
            )

        samples = Samples(self.tree, entries)
        samples.mask_tree = self.mask_tree
        return samples

    def _entries(self, place: str) -> Iterator[tuple[str, Entry]]:
        images, masks = self._files(place)
        for key, names in images.items():
            own = masks.get(key + self._suffix, ())
            if len(names) == len(own) == 1:
                image = ImageFile(names[0], self.tree.readable(last_name(names[0])))
                entry: Entry = ImageSample(image, mask=ImageFile(own[0], ""))
            elif own:
                reason = f"the names of {listed([*names, *own])} leave open which belong together"
                entry = BadSample(str(self.tree.path / names[0]), reason, images=names, masks=own)
            elif self._is_voc:
                entry = Count("images left out that have no mask")
            else:
                reason = f"it has no mask in {self.mask_tree.path / self._masks[place][0]}"
                entry = BadSample(str(self.tree.path / names[0]), reason, images=names, masks=own)
            yield place + key, entry
        for key, names in masks.items():
            if key.endswith(self._suffix) and key.removesuffix(self._suffix) not in images:
                yield (
                    place + key,
                    BadSample(
                        str(self.mask_tree.path / names[0]), "no image has this mask's name", masks=names
                    ),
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
            raise self._no_masks()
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

    def _no_masks(self) -> DataError:
        sample = TreeSample(self.tree)
        refuse_polygons(sample)
        if array := next(sample.files(*_ARRAYS), None):
            return DataError(
                f"{self.tree.path} has no masks as pictures, but files like {array}. If those are the masks, save "
                "them as PNG, or read them in Python and give the rows to mrtool.Rows."
            )
        return DataError(
            f"Found no image in {self.tree.path} that has a mask of its name, like images/a.jpg with "
            "masks/a.png or a_mask.png. Name the folder of the masks with --masks, or give a list that has "
            "an image and its mask on each line."
        )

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

    def _voc_lists(self, chosen: Names | None) -> dict[str, list[str]]:
        lists = image_sets(self.tree, self.top + _VOC_LISTS, chosen, ("train", "val"))
        if lists:
            entries = chain.from_iterable(map(self._entries, self._masks))
            pairs = {key for key, entry in entries if isinstance(entry, ImageSample)}
            if others := pairs.difference(map(key_of, chain(*lists.values()))):
                self.notes.append(note_on_unlisted(self.tree.path, others, "mask", lists, bool(chosen)))
        self._has_lists = bool(lists)
        return lists


def has_folder(tree: Tree, name: str) -> bool:
    return Path(name).name == name and any(name in listing.folders for _, listing in walk(tree, ""))


def _are_two_parts(*places: str) -> bool:
    """The masks of val are not those of the images of train, though both may be numbered from 1."""
    return are_parts([last_name(place.rstrip("/")) for place in places])


def _unwrapped(tree: Tree) -> str:
    """The deepest folder that holds every image."""
    shared = posixpath.commonpath(_folders_with_images(tree, ""))
    return shared and f"{shared}/"


def _folders_with_images(tree: Tree, top: str) -> list[str]:
    found = [folder for folder, listing in walk(tree, top) if any(map(has_image_suffix, listing.files))]
    if not found:
        raise no_image_in(tree)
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
