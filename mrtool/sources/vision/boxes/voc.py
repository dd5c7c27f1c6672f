"""`mrtool.Voc`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.walk import only_match
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.archives.detection import require_tree
from mrtool.inputs.trees import Tree, has_image_suffix, shown_path, stem_of, walk
from mrtool.model.parts import are_parts, in_order_of_use
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.vision.account import Scope
from mrtool.sources.vision.boxes.annotation_files import read_drawings
from mrtool.sources.vision.boxes.box_source import is_mask_picture, spare_copies
from mrtool.sources.vision.boxes.voc_file import parse_voc
from mrtool.sources.vision.drawings import Drawing
from mrtool.sources.vision.input_parts import image_sets, note_on_unlisted
from mrtool.sources.vision.options import BoxOptions
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.resolver import above, images_of, inner_name, require_some_image
from mrtool.sources.vision.sample import Entry, Samples, drawn
from mrtool.sources.vision.target import box_target


@dataclass(frozen=True)
class _OneInput:
    path: PathLike


@dataclass(frozen=True)
class Voc(BoxOptions, _OneInput):
    """A folder or an archive with an XML file for each image, as Pascal VOC and labelImg have them."""

    image_sets: str | Sequence[str] | None = None
    """Lists in `ImageSets/Main`, each of which becomes a part, or `all`. By default train, val and test."""
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    skip_difficult: bool = False
    zero_based: bool = False
    """Take 1 from each coordinate, since VOC counts pixels from 1."""

    def plan(self, request: Request) -> Plan:
        target = box_target(self, request, has_outlines=False)
        tree = require_tree(only_match(self.path), request)
        images = require_tree(Path(self.images), request) if self.images else None
        parts, found = {}, Parsed({})
        read: list[str] = []
        set_aside: set[str] = set()
        for home, folder in _annotation_folders(tree).items():
            if home and self.image_sets not in (None, "all"):
                raise UsageError(
                    f"The parts of {tree.path} are its folders. Leave out --image-sets, or give one of them."
                )
            layout = _VocFolders(tree, folder)
            sets = layout.sets("all" if home else self.image_sets)
            bare = self._bare_sets(layout, sets)
            for name, stems in sets.items():
                if name in bare:
                    found.notes.append(
                        f"No image of the list {name} has an annotation, so that part is left out."
                    )
                    set_aside.update(stems)
                else:
                    parts[home or name] = [self._read(request, layout, stems, images)]
            read += [*layout.annotations.values(), *(f"{folder}{stem}.xml" for stem in chain(*sets.values()))]
            if others := layout.annotations.keys() - chain(*sets.values()):
                lists, place = [name for name in sets if name not in bare], tree.path / folder
                found.notes.append(
                    note_on_unlisted(place, others, "annotation", lists, bool(self.image_sets))
                )
                set_aside |= others

        def spares(name: str) -> bool:
            is_other_list = bool(self.image_sets and self.image_sets != "all") and has_image_suffix(name)
            return (
                "ImageSets/" in name or is_mask_picture(name) or stem_of(name) in set_aside or is_other_list
            )

        found.parts, found.scopes = parts, [Scope(tree, "", read, spares)]
        spare_copies(found)
        if target.contract and target.contract.zero_based_voc and not self.zero_based:
            found.hints.append(
                f"{target.contract.name}'s own script takes 1 from each of VOC's coordinates. "
                "For the same boxes, add --zero-based."
            )
        return Planner(self, request, target, found).plan()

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
        self, request: Request, layout: _VocFolders, stems: Sequence[str], given: Tree | None
    ) -> Samples:
        tree, ids = layout.tree, layout.ids
        names = [layout.annotations.get(stem, f"{layout.folder}{stem}.xml") for stem in stems]
        parse = partial(parse_voc, skip_difficult=self.skip_difficult, zero_based=self.zero_based)
        drawings = read_drawings(request, tree, names, parse)
        stated = dict.fromkeys([*layout.annotations, *stems], "")
        stated.update((stem, own.file_name) for stem, own in zip(stems, drawings) if isinstance(own, Drawing))
        resolver, images = images_of(tree, layout.folder, stated, given)
        entries: list[Entry] = []
        for stem, name, drawing in zip(stems, names, drawings):
            if isinstance(drawing, Drawing) and stem in ids:
                drawing.id = ids[stem]
            elif isinstance(drawing, Drawing):
                drawing = f"an image set lists it, but it is not directly in {tree.path / layout.folder}"
            entries.append(drawn(images[stem], shown_path(tree, name), drawing))
        samples = Samples.of(resolver.tree, entries, tree.inputs(names))
        require_some_image(samples)
        return samples


class _VocFolders:
    """One folder of annotations, and the lists that go with it."""

    def __init__(self, tree: Tree, folder: str) -> None:
        self.tree, self.folder = tree, folder
        self.annotations = {
            stem_of(name): folder + name for name in tree.listing(folder).files if _is_xml(name)
        }

    @cached_property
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
        lists = image_sets(
            self.tree, f"{above(self.folder)}ImageSets/Main/", chosen, ("train", "val", "test")
        )
        return {name: list(self._stems_in(lines)) for name, lines in lists.items()} or {
            WHOLE: list(self.annotations)
        }

    def _stems_in(self, lines: Sequence[str]) -> Iterator[str]:
        for stem in map(inner_name, lines):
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
