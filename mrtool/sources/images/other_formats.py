"""Inputs that hold boxes or masks, for which `convert images` names the command that reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mrtool._util.files import kind_of
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import Folder
from mrtool.model.class_doubts import only_wraps
from mrtool.model.parts import role_of
from mrtool.sources.images.tree_sample import TreeSample
from mrtool.sources.masks.names import is_image_folder, is_mask_file, is_mask_folder, key_of, place_of

_FILES_TRIED = 8
_HEAD_BYTES = 1 << 16


class _Format(NamedTuple):
    source: str
    holds: str
    marks: tuple[bytes, ...]
    """Patterns that all occur in such a file."""

    def fits(self, content: bytes) -> bool:
        return all(re.search(mark, content.replace(b"\0", b"")) for mark in self.marks)

    def advice(self, *inputs: object) -> Advice:
        return Advice(f"To convert {self.holds}", self.source, inputs, schema=None)


_LABELME = _Format("Labelme", "LabelMe's shapes", (rb'"shapes"\s*:\s*\[',))
_COCO = _Format("Coco", "COCO annotations", (rb'"image_id"\s*:', rb'"bbox"\s*:', rb'"category_id"\s*:'))
_MANIFEST = _Format("Manifest", "a manifest of ModelArts", (rb'"source"\s*:', rb'"modelarts/|"usage"\s*:'))
_YOLO_SETTINGS = _Format("Yolo", "YOLO's boxes", (rb"(?m)^names\s*:",))
_BESIDE_EACH_IMAGE = {
    ".txt": _Format("Yolo", "YOLO's boxes", (rb"\A\W*\d+(\.0*)?([ \t]+-?[01](\.\d*)?(e-?\d+)?){4,}\s",)),
    ".xml": _Format("Voc", "Pascal VOC's boxes", (rb"<annotation\b",)),
    ".json": _LABELME,
}


class _Sign(NamedTuple):
    seen: str
    advice: Advice | None


def refuse_other_file(path: Path) -> None:
    """Stop at a file that is given as a list of images, but belongs to another format."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for known, given in ((_MANIFEST, ()), (_YOLO_SETTINGS, ()), (_LABELME, [path.parent])):
        if known.fits(head):
            raise UsageError(f"{path} is no list of images and classes.", known.advice(*given))


def refuse_other_tree(sample: TreeSample) -> list[str]:
    """Stop at files that pair with the images and would not be read. Beside real classes they may be just a note."""
    names = {_last_name(folder) for folder in sample.images}
    has_classes = sum(not (only_wraps(n) or role_of(n) or is_mask_folder(n) or not n) for n in names) > 1
    signs = [*_paired_files(sample), *_masks(sample), *(() if has_classes else _whole_annotations(sample))]
    readings = [sign.advice for sign in signs if sign.advice]
    if not signs or (has_classes and not readings):
        return [f"{sign.seen}, and such files are not read." for sign in signs]
    otherwise = (
        Advice("If the folders are the classes", trust_labels=True)
        if has_classes
        else Advice("To take all images as one set without labels", layout="flat")
    )
    seen = next((sign for sign in signs if sign.advice), signs[0]).seen
    raise DataError(f"{seen}, which a set of images and classes would lose.", *readings, otherwise)


def _paired_files(sample: TreeSample) -> Iterator[_Sign]:
    """The kinds of file that are named like the images, such as `1.xml` for `1.jpg`."""
    tree = sample.tree
    images = [folder + name for folder, names in sample.images.items() for name in names]
    anywhere, beside = (
        {_stem(name): name for name in images},
        {name.rpartition(".")[0]: name for name in images},
    )
    for kind in (*_BESIDE_EACH_IMAGE, ".cls", ".caption"):
        pairs = [
            (name, beside.get(name.rpartition(".")[0], anywhere[_stem(name)]))
            for name in sample.files(kind)
            if _stem(name) in anywhere
        ]
        known = _BESIDE_EACH_IMAGE.get(kind)
        for name, image in islice(pairs, _FILES_TRIED):
            if known and known.fits((content := sample.content(name)) + b"\n"):
                seen = f"{tree.path / name} holds {known.holds} for {tree.readable(image)}"
                # Datasets for classification may come with boxes of the class that the folder names.
                folder = re.escape(tree.readable(_last_name(image)).encode(errors="replace"))
                agrees = re.search(rb'(<name>|"label"\s*:\s*")' + folder + rb'["<]', content)
                yield _Sign(seen, None if agrees else known.advice())
                break
        else:
            if pairs and 2 * len(pairs) >= len(images):
                yield _Sign(f"{tree.path / pairs[0][0]} goes with the image of its name", None)


def _masks(sample: TreeSample) -> Iterator[_Sign]:
    if pair := next(_mask_pairs(sample), None):
        mask, image = pair
        advice = Advice("To convert images with their masks", "Masks", schema=None)
        yield _Sign(f"{sample.tree.path / mask} looks like the mask of {sample.tree.readable(image)}", advice)


def _mask_pairs(sample: TreeSample) -> Iterator[tuple[str, str]]:
    """A folder named `mask` beside `no_mask` is a class, so the other folder must be named for images."""
    for folder, names in sample.images.items():
        if any(map(is_mask_folder, folder.split("/"))):
            others = [
                other
                for other in sample.images
                if other != folder
                and not any(map(is_mask_folder, set(other.split("/")) - set(folder.split("/"))))
                and (place_of(other) == place_of(folder) or any(map(is_image_folder, other.split("/"))))
            ]
            yield from (
                pair for other in others for pair in _alike(folder, names, other, sample.images[other])
            )
        masks = [name for name in names if is_mask_file(_stem(name))]
        yield from _alike(folder, masks, folder, [name for name in names if name not in masks])


def _alike(folder: str, masks: list[str], other: str, images: list[str]) -> Iterator[tuple[str, str]]:
    """The masks whose name is that of an image, or that and a suffix."""
    keys = {key_of(_stem(name)): name for name in images}
    for mask in masks:
        key = key_of(_stem(mask))
        ends = (len(key), *(mark.start() for mark in re.finditer(r"[-_. ]", key)))
        yield from ((folder + mask, other + keys[key[:end]]) for end in ends if key[:end] in keys)


def _whole_annotations(sample: TreeSample) -> Iterator[_Sign]:
    """The files that annotate many images at once. Their sources take them only from a folder."""
    for known, kind in ((_COCO, ".json"), (_MANIFEST, ".manifest")):
        names = [
            name
            for name in islice(sample.files(kind), _FILES_TRIED)
            if known.fits(sample.content(name))
            or _stem(name).startswith("instances_")
            or kind_of(name) == ".manifest"
        ]
        if paths := [sample.tree.path / name for name in names]:
            is_unpacked = isinstance(sample.tree, Folder)
            seen = f"{paths[0]} holds {known.holds}{'' if is_unpacked else ' (to convert that, unpack the archive)'}"
            yield _Sign(seen, known.advice(*paths) if is_unpacked else None)


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0]


def _last_name(name: str) -> str:
    """The name of the innermost folder in a path, which is empty at the top."""
    return f"/{name}".split("/")[-2]
