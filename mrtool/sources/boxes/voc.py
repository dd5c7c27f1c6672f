"""`mrtool.Voc`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.text import Candidates, EncodingError, decode, foreign_words
from mrtool._util.walk import only_match
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, content_of, has_image_suffix, readable, walk
from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.recipe import Recipe
from mrtool.model.chunks import Reject
from mrtool.model.parts import are_parts, in_order_of_use
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.boxes.annotations import AnnotatedImage, Annotations, inner_name
from mrtool.sources.boxes.box_plan import BoxChoices, BoxPlanner
from mrtool.sources.boxes.voc_file import VocFile, read_voc_files

_IMAGE_FOLDERS = ("jpegimages", "images", "imgs", "img")
_USUAL_SETS = ("train", "val", "test")
_FILES_A_CALL = 500
_NOT_UNICODE = Candidates(("gb18030", "cp1252"))


@dataclass(frozen=True)
class Voc:
    """A folder or an archive with an XML file for each image, as Pascal VOC and labelImg have them."""

    path: PathLike
    image_sets: str | Sequence[str] | None = None
    """Lists in `ImageSets/Main`, each of which becomes a part, or `all`. By default train, val and test."""
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    classes: ClassesLike | None = None
    """As for `Images`. Boxes of other classes are left out."""
    trainer: str | None = None
    """Whose order of coordinates a schema of one's own takes: `yolov3`, `ssd` or `faster-rcnn`."""
    max_boxes: int | None = None
    overflow: str = "fail"
    skip_difficult: bool = False
    zero_based: bool = False
    """Take 1 from each coordinate, since VOC counts pixels from 1."""
    check: str = "decode"
    exif: str = "report"
    max_pixels: int = MAX_PIXELS

    def __post_init__(self) -> None:
        self._choices()

    def plan(self, request: Request) -> Plan:
        planner = BoxPlanner(self._choices(), request)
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
                last.left_out[f"images of {name} left out that have no annotation"] = len(sets[name])
            listed_stems = set(chain.from_iterable(sets.values()))
            last.left_out["annotations left out that no chosen image set lists"] = len(
                layout.annotations.keys() - listed_stems
            )
            last.left_out["images left out that have no annotation"] = layout.unannotated(listed_stems)
        return planner.plan(parts, sorted({name for part in parts.values() for name in part.classes}))

    def _choices(self) -> BoxChoices:
        recipe = Recipe(self.check, self.exif, self.max_pixels)
        return BoxChoices("voc", self.classes, self.trainer, self.max_boxes, self.overflow, recipe)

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

    def _read(
        self, request: Request, layout: _VocFolders, stems: Sequence[str], encoding: str | None = None
    ) -> Annotations:
        """If some files are not Unicode, they are judged together and the part is read again."""
        tree = layout.tree
        names = [layout.annotations.get(stem, f"{layout.folder}{stem}.xml") for stem in stems]
        request.watch(tree.inputs(names))
        part = Annotations(layout.image_tree, tree.inputs(names))
        calls = (
            partial(read_voc_files, list(map(tree.fetch, names[start : start + _FILES_A_CALL])), encoding)
            for start in range(0, len(names), _FILES_A_CALL)
        )
        files = chain.from_iterable(request.engine.run(calls))
        ids = layout.ids
        kinds: dict[str, int] = {}
        undecoded: dict[bytes, None] = {}
        for place, (stem, name, file) in enumerate(zip(stems, names, files)):
            origin = str(tree.path / name)
            if isinstance(file, bytes):
                undecoded[file] = None
                continue
            if isinstance(file, str) or stem not in ids:
                reason = f"an image set lists it, but it is not directly in {tree.path / layout.folder}"
                part.images.append(Reject(origin, file if isinstance(file, str) else reason))
                continue
            image = layout.image_of(stem, file)
            file_name = layout.image_tree.readable(image[len(layout.image_folder) :])
            part.images.append(AnnotatedImage(image, file_name, ids[stem], origin, file.size))
            for kind, corners, is_difficult in file.objects:
                number = kinds.setdefault(kind, len(kinds))
                if is_difficult and self.skip_difficult:
                    part.left_out["difficult boxes left out"] += 1
                else:
                    part.add_box(place, [corner - self.zero_based for corner in corners], number)
        if undecoded:
            encoding = "utf-8"
            with suppress(EncodingError):
                origin = f"annotations in {tree.path / layout.folder}"
                encoding = decode(foreign_words(undecoded), _NOT_UNICODE, origin).encoding
            return self._read(request, layout, stems, encoding)
        part.classes = list(kinds)
        return part


class _VocFolders:
    """One folder of annotations, and the images and lists that go with it."""

    def __init__(self, tree: Tree, folder: str, images: Tree | None) -> None:
        self.tree, self.folder, self.image_tree = tree, folder, images or tree
        self.annotations = {
            _stem(name): folder + name for name in tree.listing(folder).files if _is_xml(name)
        }
        self._above = folder[: folder.rfind("/", 0, -1) + 1]
        self.image_folder, files = self._find_images(images)
        self._by_name = {self.image_tree.readable(name): self.image_folder + name for name in files}
        # Of several files with one stem, such as a photo and its mask, the JPEG is the image.
        ordered = sorted(files, key=lambda name: name.lower().endswith((".jpg", ".jpeg")))
        self._by_stem = {_stem(name): self.image_folder + name for name in ordered}
        self._taken: set[str] = set()

    @property
    def ids(self) -> Mapping[str, int]:
        """The number in each name, as in `2008_000123`, if all have their own; or else its place."""
        digits = {stem: stem.replace("_", "") for stem in self.annotations}
        numbers = {stem: int(text) for stem, text in digits.items() if text.isdecimal() and int(text) < 2**31}
        is_enough = len(set(numbers.values())) == len(digits)
        return numbers if is_enough else {stem: place for place, stem in enumerate(digits)}

    def image_of(self, stem: str, file: VocFile) -> str:
        """The file's own name counts first, since `<filename>` is seldom changed when files are renamed."""
        stated = self._by_name.get(file.file_name)
        name = stated if stated and _stem(file.file_name) == stem else self._by_stem.get(stem, stated)
        name = name or self.image_folder + (file.file_name or f"{stem}.jpg")
        self._taken.add(name)
        return name

    def is_annotated(self, stem: str) -> bool:
        return stem in self.annotations or self.tree.size_of(f"{self.folder}{stem}.xml") is not None

    def unannotated(self, listed_stems: set[str]) -> int:
        known = self.annotations.keys() | listed_stems
        return sum(stem not in known and name not in self._taken for stem, name in self._by_stem.items())

    def sets(self, chosen: str | Sequence[str] | None) -> dict[str, list[str]]:
        """The stems of each part."""
        folder = f"{self._above}ImageSets/Main/"
        given = chosen.split(",") if isinstance(chosen, str) else chosen or ()
        names = [name.strip() for name in given if name.strip()]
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
        for line in decode(content_of(self.tree, name), origin=self.tree.path / name).text.splitlines():
            stem = inner_name(line)
            stem = _stem(stem.rpartition("/")[2]) if has_image_suffix(stem) or _is_xml(stem) else stem
            # The list of one class has 1, 0 or -1 after each name.
            first, _, flag = stem.rpartition(" ")
            if stem not in self.annotations and flag in ("1", "0", "-1"):
                stem = first.strip() if flag != "-1" else ""
            if stem:
                yield stem

    def _find_images(self, given: Tree | None) -> tuple[str, list[str]]:
        if given:
            places = (folder for folder, _ in walk(given, ""))
        else:
            siblings = {name.lower(): name for name in self.tree.listing(self._above).folders}
            usual = [f"{self._above}{siblings[name]}/" for name in _IMAGE_FOLDERS if name in siblings]
            places = (folder for folder in (self.folder, *usual, self._above))
        for folder in places:
            if files := list(filter(has_image_suffix, self.image_tree.listing(folder).files)):
                return folder, files
        raise DataError(
            f"Found no images for the annotations in {self.tree.path / self.folder}. Give the folder that "
            "holds both Annotations and JPEGImages, or name the images' folder with --images."
        )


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


def _stem(name: str) -> str:
    return readable(name).rpartition(".")[0]
