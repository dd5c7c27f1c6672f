"""`mrtool.Voc`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.walk import only_match
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, stem_of, walk
from mrtool.media.image_check import MAX_PIXELS
from mrtool.model.parts import are_parts, in_order_of_use
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.boxes.annotation_files import read_drawings
from mrtool.sources.boxes.annotations import UNANNOTATED, Annotations
from mrtool.sources.boxes.box_plan import BoxChoices, BoxPlanner
from mrtool.sources.boxes.places import ImageFolder, above, inner_name
from mrtool.sources.boxes.voc_file import parse_voc
from mrtool.sources.images.image_sets import chosen_sets, listed_stems

_USUAL_SETS = ("train", "val", "test")


@dataclass(frozen=True)
class Voc:
    """A folder or an archive with an XML file for each image, as Pascal VOC and labelImg have them."""

    path: PathLike
    image_sets: str | Sequence[str] | None = None
    """Lists in `ImageSets/Main`, each of which becomes a part, or `all`. By default train, val and test."""
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    classes: ClassesLike | None = None
    """The classes, in any form that `Images` takes. Boxes of other classes are left out."""
    trainer: str | None = None
    """The trainer whose order of coordinates a schema of one's own takes, such as `ssd`."""
    max_boxes: int | None = None
    overflow: str = "fail"
    skip_difficult: bool = False
    zero_based: bool = False
    """Take 1 from each coordinate, since VOC counts pixels from 1."""
    check: str = "decode"
    exif: str = "report"
    max_pixels: int = MAX_PIXELS
    drop: str | Sequence[str] = ()
    """The classes whose boxes are left out."""

    def __post_init__(self) -> None:
        BoxChoices.of(self)

    def plan(self, request: Request) -> Plan:
        planner = BoxPlanner(BoxChoices.of(self), request)
        tree = require_tree(only_match(self.path), request)
        images = require_tree(Path(self.images), request) if self.images else None
        parts = {}
        for home, folder in _annotation_folders(tree).items():
            if home and self.image_sets not in (None, "all"):
                raise UsageError(
                    f"The parts of {tree.path} are its folders. Leave out --image-sets, or give one of them."
                )
            layout = _VocFolders(tree, folder, images)
            sets = layout.sets("all" if home else self.image_sets)
            bare = self._bare_sets(layout, sets)
            for name, stems in sets.items():
                if name not in bare:
                    parts[home or name] = last = self._read(request, layout, stems)
            for name in bare:
                last.notes.append(f"No image of the list {name} has an annotation, so that part is left out.")
                last.counts[f"images of {name} left out that have no annotation"] = len(sets[name])
            chosen = set(chain.from_iterable(sets.values()))
            last.counts["annotations left out that no chosen image set lists"] = len(
                layout.annotations.keys() - chosen
            )
            last.counts[UNANNOTATED] = layout.images.unannotated(chain(layout.annotations, chosen))
        hints = []
        if planner.trainer.zero_based_voc and not self.zero_based:
            hints.append(
                f"{planner.trainer.name}'s own script takes 1 from each of VOC's coordinates. "
                "For the same boxes, add --zero-based."
            )
        return planner.plan(parts, sorted({name for part in parts.values() for name in part.classes}), hints)

    def _bare_sets(self, layout: _VocFolders, sets: Mapping[str, Sequence[str]]) -> list[str]:
        """The lists without annotations, as a contest's test list is. Only that one is left out unasked."""
        bare = [name for name, stems in sets.items() if not any(map(layout.is_annotated, stems))]
        others = [name for name in sets if name not in bare]
        if bare and (self.image_sets or not others or bare != ["test"]):
            raise DataError(
                f"No image of the list {bare[0]} has an annotation in {layout.tree.path / layout.folder}.",
                Advice("To convert the annotated images", image_sets=",".join(others) or "all"),
            )
        return bare

    def _read(self, request: Request, layout: _VocFolders, stems: Sequence[str]) -> Annotations:
        tree, images, ids = layout.tree, layout.images, layout.ids
        names = [layout.annotations.get(stem, f"{layout.folder}{stem}.xml") for stem in stems]
        parse = partial(parse_voc, skip_difficult=self.skip_difficult, zero_based=self.zero_based)
        part = Annotations(images.tree, tree.inputs(names))
        for stem, name, drawing in zip(stems, names, read_drawings(request, tree, names, parse)):
            if stem not in ids and not isinstance(drawing, str):
                drawing = f"an image set lists it, but it is not directly in {tree.path / layout.folder}"
            image = "" if isinstance(drawing, str) else images.image_of(stem, drawing.file_name)
            part.add(image, str(tree.path / name), drawing, images.name, ids.get(stem))
        return part


class _VocFolders:
    """One folder of annotations, and the images and lists that go with it."""

    def __init__(self, tree: Tree, folder: str, images: Tree | None) -> None:
        self.tree, self.folder = tree, folder
        self.annotations = {
            stem_of(name): folder + name for name in tree.listing(folder).files if _is_xml(name)
        }
        self.images = ImageFolder(tree, folder, images)
        if not self.images.files:
            raise DataError(
                f"Found no images for the annotations in {tree.path / folder}. Give the folder that "
                "holds both Annotations and JPEGImages, or name the images' folder with --images."
            )

    @property
    def ids(self) -> Mapping[str, int]:
        """The number in each name, as in `2008_000123`, if all have their own; or else its place."""
        digits = {stem: stem.replace("_", "") for stem in self.annotations}
        numbers = {stem: int(text) for stem, text in digits.items() if text.isdecimal() and int(text) < 2**31}
        is_enough = len(set(numbers.values())) == len(digits)
        return numbers if is_enough else {stem: place for place, stem in enumerate(digits)}

    def is_annotated(self, stem: str) -> bool:
        return stem in self.annotations or self.tree.size_of(f"{self.folder}{stem}.xml") is not None

    def sets(self, chosen: str | Sequence[str] | None) -> dict[str, list[str]]:
        """The stems of each part."""
        folder = f"{above(self.folder)}ImageSets/Main/"
        names = chosen_sets(chosen)
        if not names:
            names = [name for name in _USUAL_SETS if self.tree.size_of(f"{folder}{name}.txt")]
            if "train" not in names and self.tree.size_of(f"{folder}trainval.txt"):
                names = ["trainval", *(name for name in names if name == "test")]
        if names in ([], ["all"]):
            return {WHOLE: list(self.annotations)}
        if absent := [name for name in names if self.tree.size_of(f"{folder}{name}.txt") is None]:
            raise DataError(
                f"{self.tree.path / folder / absent[0]}.txt: there is no such file. "
                "Give --image-sets the names of lists in that folder, or all."
            )
        return {name: list(self._stems_in(f"{folder}{name}.txt")) for name in names}

    def _stems_in(self, name: str) -> Iterator[str]:
        for stem in map(inner_name, listed_stems(self.tree, name)):
            # The list of one class has 1, 0 or -1 after each name.
            first, _, flag = stem.rpartition(" ")
            if stem in self.annotations or flag not in ("1", "0", "-1"):
                yield stem
            elif flag != "-1" and first.strip():
                yield first.strip()


def _annotation_folders(tree: Tree) -> dict[str, str]:
    """The one folder with XML files, or one for each part where the top folders are train, val and the like."""
    folders = [folder for folder, listing in walk(tree, "") if any(map(_is_xml, listing.files))]
    folders = [folder for folder in folders if f"/{folder}".lower().endswith("/annotations/")] or folders
    if not folders:
        raise DataError(f"{tree.path} holds no XML annotations. Give a folder like VOCdevkit/VOC2007.")
    if len(folders) == 1:
        return {WHOLE: folders[0]}
    for names in zip(*(folder.split("/") for folder in folders)):
        if are_parts(names):
            return {name: folders[names.index(name)] for name in in_order_of_use(names)}
    raise DataError(f"{tree.path} holds annotations in {listed(folders)}. Give the folder of one dataset.")


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")
