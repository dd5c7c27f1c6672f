"""The steps that the formats of boxes share: naming parts, naming numbered classes, and passing over copies."""

from __future__ import annotations

import csv
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, TypeVar

from mrtool._util.display import counted, listed
from mrtool._util.files import PathLike, kind_of
from mrtool._util.walk import distinct_matches
from mrtool.dataset.classes import ClassesLike, load_classes
from mrtool.errors import Advice, DataError
from mrtool.inputs.trees import has_image_suffix, stem_of
from mrtool.pipeline.contract import WHOLE, Plan, Request
from mrtool.sources.vision.boxes.box_tables import BoxColumns
from mrtool.sources.vision.drawings import is_background
from mrtool.sources.vision.images.other_formats import holds_boxes
from mrtool.sources.vision.input_parts import input_name, named_apart
from mrtool.sources.vision.masks.names import is_mask_folder
from mrtool.sources.vision.options import BoxOptions, Inputs
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.resolver import inner_name
from mrtool.sources.vision.sample import BadSample, Entry, ImageSample, Samples
from mrtool.sources.vision.target import RowTarget, box_target
from mrtool.sources.vision.tree_sample import TreeSample

T = TypeVar("T")
MOST_CLASSES = 100_000


@dataclass(frozen=True)
class BoxSource(BoxOptions, Inputs, ABC):
    """A format is a subclass that only parses. Several inputs become a part each."""

    _has_outlines: ClassVar[bool] = False

    def plan(self, request: Request) -> Plan:
        target, found = box_target(self, request, has_outlines=self._has_outlines), Parsed({})
        keep_annotated(found, self._parts(inputs_of(self, request), request, target, found), request)
        spare_copies(found)
        return Planner(self, request, target, found).plan()

    @abstractmethod
    def _parts(
        self, inputs: Mapping[str, Path], request: Request, target: RowTarget, found: Parsed
    ) -> Mapping[str, Samples]:
        """The parts of all inputs. What else the parser saw goes into `found`."""


@dataclass(frozen=True)
class OutlineSource(BoxSource):
    """A format whose tool saves a file of boxes or polygons for each image."""

    _has_outlines: ClassVar[bool] = True
    images: PathLike | None = None
    """The folder or archive of the images, if they are not in a usual place."""
    evaluation: bool = False
    """Whether the set is made for scoring, as in `Coco`."""


def inputs_of(source: Inputs, request: Request) -> dict[str, Path]:
    paths = request.exclusion.among(distinct_matches(source.paths))
    if absent := [path for path in paths if not path.exists()]:
        raise DataError(f"{absent[0]} does not exist. Check the path.")
    # Roboflow writes train/_annotations.txt and valid/_annotations.txt.
    named = named_apart(paths, input_name, lambda path: path.absolute().parent.name)
    return {WHOLE: paths[0]} if len(paths) == 1 else named


def joined(inputs: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """The parts of all inputs, each named after its input and itself."""
    return {
        "_".join(filter(None, (outer, inner))): part
        for outer, parts in inputs.items()
        for inner, part in parts.items()
    }


def keep_annotated(found: Parsed, parts: Mapping[str, Samples], request: Request) -> None:
    """A part without any box may be the test images of a contest, or may have lost its labels."""
    bare = [name for name, samples in parts.items() if not (samples.tally.boxes or samples.tally.bad)]
    if len(bare) == len(parts):
        remarks = {
            r for samples in parts.values() for s in samples.glance() if s.drawing for r in s.drawing.remarks
        }
        seen = "".join(f" There are {remark}." for remark in sorted(remarks))
        raise DataError(f"No image of the input has a box, so nothing was written.{seen}")
    # ModelArts calls the images that nobody has labelled `inference`.
    if (lost := [name for name in bare if name != "inference"]) and not request.skip_errors:
        raise DataError(
            f"No image of the part {lost[0]} has a box. If it has labels, they are not where they belong.",
            Advice("To leave out that part", on_error="skip"),
        )
    found.parts = {name: [samples] for name, samples in parts.items() if name not in bare}
    found.set_aside += (parts[name] for name in bare)
    found.notes += (f"No image of the part {name} has a box, so that part is left out." for name in bare)


def is_mask_picture(name: str) -> bool:
    """Whether a file is a mask that a dataset has besides its boxes, such as one in VOC's `SegmentationObject`."""
    folders = name.lower().split("/")[:-1]
    is_named = any(
        is_mask_folder(n) or n.startswith(("segmentation", "panoptic", "stuff")) for n in folders[-2:]
    )
    return is_named and has_image_suffix(name) and kind_of(name) not in (".jpg", ".jpeg")


def spare_copies(found: Parsed) -> None:
    """Let the account pass over the files that only repeat the boxes of `found`."""
    copies = _BoxCopies(found)
    for scope in found.scopes:
        scope.spares = partial(copies.spares, scope.spares, TreeSample(scope.tree))


class _BoxCopies:
    def __init__(self, found: Parsed) -> None:
        self._found = found

    def spares(self, others: Callable[[str], bool] | None, files: TreeSample, name: str) -> bool:
        if others and others(name):
            return True
        if kind_of(name) == ".csv":
            # A table of only some images may be a part, which would be lost.
            return _stems_in_table(files.content(name)) in filter(None, (self._stems, *self._of_parts))
        is_paired = not has_image_suffix(name) and stem_of(name) in self._stems
        return is_paired and holds_boxes(name, files.content(name))

    @cached_property
    def _of_parts(self) -> list[set[str]]:
        """The stems of the images that have a box."""
        return [
            {stem_of(own.image.name) for own in samples.glance() if own.drawing and own.drawing.names}
            for samples in self._found.samples
        ]

    @cached_property
    def _stems(self) -> set[str]:
        return set().union(*self._of_parts)


def _stems_in_table(content: bytes) -> set[str]:
    """The stems of the images in a table of boxes. Any other file has none."""
    rows = csv.reader(content.decode("utf-8-sig", "replace").splitlines())
    try:
        cells = (cell for row in rows for cell in row) if BoxColumns.among(next(rows, [])) else ()
        return {stem_of(inner_name(cell)) for cell in cells if has_image_suffix(cell)}
    except csv.Error:
        return set()


def numbers_in(entries: Iterable[Entry]) -> set[int]:
    drawings = (entry.drawing for entry in entries if isinstance(entry, ImageSample) and entry.drawing)
    return set(map(int, {name for own in drawings for name in (*own.names, *own.unused_classes)}))


def names_for(numbers: Iterable[int], given: ClassesLike | None, first: int = 0) -> list[str]:
    """The names of the numbers from `first` on: those of `--classes`, or else the numbers themselves."""
    last = max(numbers, default=0)
    if last > MOST_CLASSES:
        raise DataError(f"A box has the class {last:,}, which cannot be a label. Are the columns in order?")
    plain = list(map(str, range(first, last + 1)))
    if given is None:
        return plain
    labels = load_classes(given, plain)
    names = labels.names[1:] if labels.names and is_background(labels.names[0]) else labels.names
    # Where --classes lists the numbers themselves, it chooses among them as it does among names.
    if all(name.isdecimal() for name in labels.labels if not is_background(name)):
        return plain
    return names if 0 in labels.labels.values() else names[1:]


def name_classes(entries: list[Entry], names: Sequence[str], notes: list[str], first: int = 0) -> None:
    """Replace the numbers from `first` on by `names`. A box of another number makes a bad record."""
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        notes.append(f"Classes of one name become one, and the later ones move up: {listed(shared)}.")
    by_number = {str(number): name for number, name in enumerate(names, first)}
    for place, entry in enumerate(entries):
        if not (isinstance(entry, ImageSample) and (drawing := entry.drawing)):
            continue
        if unknown := [number for number in drawing.names if number not in by_number]:
            known = f"{counted(len(names), 'class', 'classes')}, from {first}: {listed(names, 4)}"
            reason = f"a box has the class {unknown[0]}, but there are {known}"
            entries[place] = BadSample(str(entry.origin), reason, images=[entry.image.name])
        else:
            drawing.names, drawing.unused_classes = [by_number[number] for number in drawing.names], []
