"""Inputs that hold boxes or masks, for which a command that does not read them names the one that does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mrtool._util.display import brief, listed
from mrtool._util.files import kind_of
from mrtool.checks.census import Census
from mrtool.checks.class_doubts import only_wraps
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import Folder, folder_of, is_jpeg, stem_of
from mrtool.model.parts import role_of
from mrtool.sources.vision.images.label_files import LABEL_KINDS, LabelTexts
from mrtool.sources.vision.masks.names import is_image_folder, is_mask_file, is_mask_folder, key_of, place_of
from mrtool.sources.vision.tree_sample import TreeSample

_FILES_TRIED = 8
_HEAD_BYTES = 1 << 16


class _Format(NamedTuple):
    source: str
    holds: str
    marks: tuple[bytes, ...]
    """Patterns that all occur in such a file."""

    def fits(self, content: bytes) -> bool:
        return all(re.search(mark, content.replace(b"\0", b"")) for mark in self.marks)

    def advice(self, *inputs: object, schema: str | None = None) -> Advice:
        return Advice(f"To convert {self.holds}", self.source, inputs, schema=schema)


_LABELME = _Format("Labelme", "LabelMe's shapes", (rb'"shapes"\s*:\s*\[',))
_COCO = _Format("Coco", "COCO annotations", (rb'"image_id"\s*:', rb'"bbox"\s*:', rb'"category_id"\s*:'))
_MANIFEST = _Format("Manifest", "a manifest of ModelArts", (rb'"source"\s*:', rb'"modelarts/|"usage"\s*:'))
_YOLO_SETTINGS = _Format("Yolo", "YOLO's boxes", (rb"(?m)^names\s*:",))
_BESIDE_EACH_IMAGE = {
    ".txt": _Format(
        "Yolo", "YOLO's boxes", (rb"\A\W*\d+(\.0*)?([ \t]+-?([01](\.\d*)?|\.\d+)(e-?\d+)?){4,}\s",)
    ),
    ".xml": _Format("Voc", "Pascal VOC's boxes", (rb"<annotation\b",)),
    ".json": _LABELME,
}
_COCO_POLYGONS = _Format("Coco", "COCO's polygons", (rb'"segmentation"\s*:\s*(\[\s*\[|\{)',))
_YOLO_POLYGONS = _Format("Yolo", "YOLO's polygons", (rb"\A\W*\d+([ \t]+[-+.e\d]+){6,}",))


class _Sign(NamedTuple):
    seen: str
    advice: Advice | None
    may_be_text: bool = False
    repeats: str = ""
    """The suffix of the files, if they give each image the class of its folder."""


def refuse_other_file(path: Path) -> None:
    """Stop at a file that is given as a list of images, but belongs to another format."""
    head = _head_of(path)
    for known, given in ((_MANIFEST, ()), (_YOLO_SETTINGS, ()), (_LABELME, [path.parent])):
        if known.fits(head):
            raise UsageError(f"{path} is no list of images and classes.", known.advice(*given))


def refuse_file_of_polygons(path: Path) -> None:
    """Stop at a file that is given as a list of images and masks, but holds what masks are drawn from."""
    head = _head_of(path) if path.is_file() else b""
    for known, given in ((_LABELME, [path.parent]), (_COCO_POLYGONS, ()), (_YOLO_SETTINGS, ())):
        if known.fits(head) or (known is _COCO_POLYGONS and path.name.startswith("instances_")):
            raise UsageError(
                f"{path} is no list of images and masks.", known.advice(*given, schema="deeplab")
            )


def refuse_polygons(sample: TreeSample) -> None:
    """Stop at a dataset that has what masks are drawn from."""
    for known, kind in ((_LABELME, ".json"), (_COCO_POLYGONS, ".json"), (_YOLO_POLYGONS, ".txt")):
        for name in islice(sample.files(kind), _FILES_TRIED):
            if known.fits(sample.content(name)):
                raise DataError(
                    f"{sample.tree.path} has no masks, but {name} holds {known.holds} to draw them from.",
                    known.advice(schema="deeplab"),
                )


def _head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def holds_boxes(name: str, content: bytes) -> bool:
    """Whether a file is one that a labelling tool saves for each image."""
    known = _BESIDE_EACH_IMAGE.get(kind_of(name))
    return bool(known and known.fits(content + b"\n"))


def refuse_other_tree(sample: TreeSample) -> set[str]:
    """Stop at files that pair with the images and would not be read. Return the kinds that only repeat the classes."""
    names = {_innermost_folder(folder) for folder in sample.images}
    has_classes = sum(not (only_wraps(n) or role_of(n) or is_mask_folder(n) or not n) for n in names) > 1
    signs = [*_paired_files(sample), *_masks(sample), *(() if has_classes else _whole_annotations(sample))]
    readings = [sign.advice for sign in signs if sign.advice]
    if not signs or (has_classes and not readings):
        return {sign.repeats for sign in signs}
    otherwise = (
        Advice("If the folders are the classes", trust_labels=True)
        if has_classes
        else Advice("To take all images as one set without labels", layout="flat")
    )
    if any(sign.may_be_text for sign in signs):
        readings.append(Advice("If they hold captions or other values", keep=["all"]))
    seen = next((sign for sign in signs if sign.advice), signs[0]).seen
    raise DataError(f"{seen}, which a set of images and classes would lose.", *readings, otherwise)


def has_annotations(sample: TreeSample) -> bool:
    """Whether the files that are named like the images hold boxes or shapes."""
    return any(sign.advice and sign.advice.source for sign in _paired_files(sample))


def _paired_files(sample: TreeSample) -> Iterator[_Sign]:
    """The kinds of file that are named like the images, such as `1.xml` for `1.jpg`."""
    images = sample.image_names
    # Of a photo and its mask, the JPEG is the photo.
    anywhere = {stem_of(name): name for name in sorted(images, key=is_jpeg)}
    beside = {key: name for name in images for key in (name.rpartition(".")[0], name)}
    for kind in dict.fromkeys((*_BESIDE_EACH_IMAGE, *LABEL_KINDS, ".caption")):
        found = {
            name: beside.get(name.rpartition(".")[0], anywhere.get(stem_of(name)))
            for name in sample.files(kind)
        }
        pairs = [(name, image) for name, image in found.items() if image]
        signs = (
            _boxes(sample, _BESIDE_EACH_IMAGE[kind], *pair)
            for pair in pairs[:_FILES_TRIED]
            if kind in _BESIDE_EACH_IMAGE
        )
        if sign := next(filter(None, signs), None):
            yield sign
        elif pairs and 2 * len(pairs) >= len(images):
            seen = f"{sample.tree.path / pairs[0][0]} goes with the image of its name"
            near = [(name, image) for name, image in pairs if name.rpartition(".")[0] in beside]
            advice = _as_labels(sample, kind, near) if near and kind in LABEL_KINDS else None
            yield _Sign(
                seen,
                advice,
                bool(near) and kind in (".txt", ".caption", ".json"),
                kind if _name_their_folders(sample, kind, near) else "",
            )


def _boxes(sample: TreeSample, known: _Format, name: str, image: str) -> _Sign | None:
    tree, content = sample.tree, sample.content(name)
    if not known.fits(content + b"\n"):
        return None
    advice = known.advice()
    if known.source == "Voc" and isinstance(tree, Folder) and name.count("/") > image.count("/"):
        advice.options["images"] = str((tree.path / image).parent)
    # Datasets for classification may come with boxes of the class that the folder names.
    folder = re.escape(tree.readable(_innermost_folder(image)).encode(errors="replace"))
    agrees = re.search(rb'(<name>|"label"\s*:\s*")' + folder + rb'["<]', content)
    return _Sign(
        f"{tree.path / name} holds {known.holds} for {tree.readable(image)}",
        None if agrees else advice,
        repeats=kind_of(name) if agrees else "",
    )


def _name_their_folders(sample: TreeSample, kind: str, pairs: list[tuple[str, str]]) -> bool:
    with suppress(DataError):
        texts = LabelTexts(sample, kind)
        folders = (sample.tree.readable(_innermost_folder(image)) for _, image in pairs)
        return bool(pairs) and all(texts.label(*pair) == folder for pair, folder in zip(pairs, folders))
    return False


def _as_labels(sample: TreeSample, kind: str, pairs: list[tuple[str, str]]) -> Advice | None:
    """The reading of small files as labels, unless they look like something else or only repeat the folders."""
    with suppress(DataError):
        texts = LabelTexts(sample, kind)
        labels = Counter(filter(None, (texts.label(*pair) for pair in pairs)))
        if (
            labels
            and not _name_their_folders(sample, kind, pairs)
            and not Census({"": labels}).without_marks().doubt()
        ):
            return Advice(f"If the classes are {listed(map(brief, labels), 3)}", label_files=[kind])
    return None


def _masks(sample: TreeSample) -> Iterator[_Sign]:
    if pair := next(_mask_pairs(sample), None):
        mask, image = pair
        advice = Advice("To convert images with their masks", "Masks", schema=None)
        masks, images = map(folder_of, pair)
        if place_of(masks) != place_of(images) and isinstance(sample.tree, Folder):
            top = sample.tree.path
            meaning = f"To convert the images of {top / images} with their masks"
            advice = Advice(meaning, "Masks", [top / images], masks=str(top / masks), schema=None)
        yield _Sign(f"{sample.tree.path / mask} looks like the mask of {sample.tree.readable(image)}", advice)


def _mask_pairs(sample: TreeSample) -> Iterator[tuple[str, str]]:
    for folder, names in sample.images.items():
        if any(map(is_mask_folder, folder.split("/"))):
            for other, images in sample.images.items():
                if _may_hold_masks_of(folder, other, is_lossless=not is_jpeg(names[0])):
                    yield from _alike(folder, names, other, images)
        masks = [name for name in names if is_mask_file(stem_of(name))]
        pairs = list(_alike(folder, masks, folder, [name for name in names if name not in masks]))
        # A few photos may be named like `wine_label.jpg` by chance.
        yield from (pair for pair in pairs if 3 * len(pairs) > len(names) or not is_jpeg(pair[0]))
        twins = list(
            _alike(folder, [n for n in names if kind_of(n) == ".png"], folder, list(filter(is_jpeg, names)))
        )
        yield from twins if 3 * len(twins) > len(names) else ()


def _may_hold_masks_of(folder: str, other: str, is_lossless: bool) -> bool:
    """A folder named `mask` beside `no_mask` or `face` is a class."""
    ours, theirs = (set(a.split("/")) - set(b.split("/")) for a, b in ((folder, other), (other, folder)))
    if not any(map(is_mask_folder, ours)) or any(
        "mask" in name.lower() or is_mask_folder(name) for name in theirs
    ):
        return False
    is_named_so = place_of(other) == place_of(folder) or any(map(is_image_folder, theirs))
    return is_named_so or (is_lossless and "mask" not in map(str.lower, ours))


def _alike(folder: str, masks: list[str], other: str, images: list[str]) -> Iterator[tuple[str, str]]:
    """The masks whose name is that of an image, or that and a suffix."""
    keys = {key_of(stem_of(name)): name for name in images}
    for mask in masks:
        key = key_of(stem_of(mask))
        ends = (len(key), *(mark.start() for mark in re.finditer(r"[-_. ]", key)))
        yield from ((folder + mask, other + keys[key[:end]]) for end in ends if key[:end] in keys)


def _whole_annotations(sample: TreeSample) -> Iterator[_Sign]:
    """The files that annotate many images at once. Their sources take them only from a folder."""
    for known, kind in ((_COCO, ".json"), (_MANIFEST, ".manifest")):
        names = [
            name
            for name in islice(sample.files(kind), _FILES_TRIED)
            if known.fits(sample.content(name))
            or stem_of(name).startswith("instances_")
            or kind_of(name) == ".manifest"
        ]
        if paths := [sample.tree.path / name for name in names]:
            is_unpacked = isinstance(sample.tree, Folder)
            seen = f"{paths[0]} holds {known.holds}{'' if is_unpacked else ' (to convert that, unpack the archive)'}"
            advice = known.advice(*paths)
            # ModelArts publishes a manifest in a folder of its own, away from the images.
            if known is _MANIFEST and not any(top.startswith(folder_of(names[0])) for top in sample.images):
                advice.options["root"] = str(sample.tree.path)
            yield _Sign(seen, advice if is_unpacked else None)


def _innermost_folder(name: str) -> str:
    """The name of the innermost folder in a path, which is empty at the top."""
    return f"/{name}".split("/")[-2]
