"""One labelled image, whatever format it came in, and a run of them as a parser gives it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, Union

from mrtool._util.display import brief
from mrtool._util.files import PathLike
from mrtool.dataset.classes import WHOLE_NUMBER
from mrtool.inputs.trees import Fetch, Tree
from mrtool.model.chunks import Count, Reject
from mrtool.model.parts import in_order_of_use
from mrtool.pipeline.contract import WHOLE
from mrtool.sources.vision.drawings import Drawing

_Samples = TypeVar("_Samples", bound="Samples")
UNANNOTATED = "images left out that have no annotation"


class HeldFile(NamedTuple):
    """A file that is not looked up by its name, such as an image inside a table."""

    fetch: Fetch
    size: int


class ImageFile(NamedTuple):
    name: str
    """The name of the file in its tree, unless the file is `held`."""
    file_name: str
    """The name that a row stores."""
    held: HeldFile | None = None

    def fetch_from(self, tree: Tree) -> Fetch:
        return self.held.fetch if self.held else tree.fetch(self.name)


class ImageSample(NamedTuple):
    """An image and what is known of it."""

    image: ImageFile
    origin: str | None = None
    """The list or annotation that names it. A file that was merely found may turn out to be no image."""
    label: str = ""
    part: str = WHOLE
    drawing: Drawing | None = None
    mask: ImageFile | None = None
    others: Mapping[str, ImageFile] | None = None
    """Further images, by their columns."""
    values: Mapping[str, Any] | None = None
    """Text and any other columns."""
    counts: Mapping[str, int] | None = None
    """What it adds to the summary."""


@dataclass(frozen=True)
class BadSample(Reject):
    """A bad record with the files that belong to it, so that the account does not report them again."""

    images: Sequence[str] = ()
    masks: Sequence[str] = ()


Entry = Union[ImageSample, Reject, Count]
Entries = Callable[[], Iterable[Entry]]


@dataclass
class SampleCounts:
    """What the samples of one part hold."""

    records: int = 0
    rows: Counter[str] = field(default_factory=Counter)
    """The images, or the boxes, of each class."""
    boxes: int = 0
    most_boxes: int = 0
    twice: str | None = None
    """A clause on the first image to which two neighbouring samples give two labels."""
    bad: int = 0
    are_held: bool = False
    """Whether no image is looked up by its name."""


class Samples:
    """What a parser finds in one tree. They are read anew for each pass, so that none need be held."""

    def __init__(
        self, tree: Tree, read: Entries, files: Iterable[PathLike] = (), glance: Entries | None = None
    ) -> None:
        """`files` are the lists and annotations. `glance` is a faster `read` that gives only names and labels."""
        self.tree = self.mask_tree = tree
        self._read, self._glance, self.files = read, glance or read, files
        self.notes: list[str] = []
        self.origin = ""
        """Where the labels come from, such as `the class folders`."""
        self.may_be_numbers = False
        """Whether labels that are all whole numbers are stored as those numbers."""
        self.has_masks = False
        self._part: str | None = None
        self._bad_records_too = True
        self._marks: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tree: Tree, entries: list[Entry], files: Iterable[PathLike]) -> Samples:
        """Samples that are held, since their annotations were parsed ahead of the tasks."""
        return cls(tree, entries.__iter__, files)

    def __iter__(self) -> Iterator[Entry]:
        return self._chosen(self._read())

    def glance(self) -> Iterator[ImageSample]:
        return (entry for entry in self._chosen(self._glance()) if isinstance(entry, ImageSample))

    def divided(self: _Samples) -> dict[str, _Samples]:
        """The samples of each part that they name. Bad records tell no part, and go with the first."""
        parts = {name: copy(self) for name in in_order_of_use(self._tallies)}
        for place, (name, samples) in enumerate(parts.items()):
            samples._part, samples._bad_records_too = name, not place
        return parts if len(parts) > 1 or WHOLE not in parts else {WHOLE: self}

    @property
    def tally(self) -> SampleCounts:
        tallies = [tally for name, tally in self._tallies.items() if self._part in (None, name)]
        if len(tallies) == 1:
            return tallies[0]
        return SampleCounts(
            sum(tally.records for tally in tallies),
            sum((tally.rows for tally in tallies), Counter()),
            sum(tally.boxes for tally in tallies),
            max(tally.most_boxes for tally in tallies),
            next((tally.twice for tally in tallies if tally.twice), None),
            sum(tally.bad for tally in tallies),
            all(tally.are_held for tally in tallies),
        )

    @property
    def rows(self) -> dict[str, int]:
        return {name: count for name, count in self.tally.rows.items() if name not in self._marks}

    @property
    def labels_are_numbers(self) -> bool:
        return self.may_be_numbers and all(map(WHOLE_NUMBER.fullmatch, self.rows))

    def forget(self, marks: Collection[str]) -> None:
        """These labels mean none, so their samples are bad records."""
        self._marks = frozenset(marks)

    def image_names(self) -> Iterator[str]:
        """The images that are looked up in `tree`."""
        for sample in () if self.tally.are_held else self.glance():
            for file in (sample.image, *sample.others.values()) if sample.others else (sample.image,):
                if not file.held:
                    yield file.name

    def mask_names(self) -> Iterator[str]:
        return (sample.mask.name for sample in self.glance() if sample.mask and not sample.mask.held)

    def bad_samples(self) -> Iterator[BadSample]:
        return (entry for entry in (self._glance() if self.tally.bad else ()) if isinstance(entry, BadSample))

    def _chosen(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        if self._part is None:
            return iter(entries)
        return (
            entry
            for entry in entries
            if (entry.part == self._part if isinstance(entry, ImageSample) else self._bad_records_too)
        )

    @cached_property
    def _tallies(self) -> dict[str, SampleCounts]:
        tallies: defaultdict[str, SampleCounts] = defaultdict(lambda: SampleCounts(are_held=True))
        last, bad = None, 0
        for entry in self._glance():
            if not isinstance(entry, ImageSample):
                bad += isinstance(entry, Reject)
                continue
            tally = tallies[entry.part]
            tally.records += 1
            tally.are_held = tally.are_held and entry.image.held is not None
            if entry.drawing:
                names = entry.drawing.names
                tally.rows.update(names)
                for name in entry.drawing.unused_classes:
                    tally.rows[name] += 0
                tally.boxes += len(names)
                tally.most_boxes = max(tally.most_boxes, len(names))
            elif entry.label:
                tally.rows[entry.label] += 1
                if last and last.image.name == entry.image.name != "" and last.label != entry.label:
                    both = f"{brief(last.label)} and {brief(entry.label)}"
                    tally.twice = tally.twice or f"{entry.image.file_name} has two labels, {both}"
                last = entry
        first = tallies[next(iter(in_order_of_use(tallies)), WHOLE)]
        first.records, first.bad = first.records + bad, bad
        return dict(tallies)


Parts = Mapping[str, list[Samples]]


def rows_of(some: Iterable[Samples]) -> Counter[str]:
    rows: Counter[str] = Counter()
    for samples in some:
        rows.update(samples.rows)
    return rows


def drawn(image: ImageFile, origin: str, drawing: Drawing | str) -> ImageSample | Reject:
    """An image with its boxes, or with a clause on why they cannot be used."""
    if isinstance(drawing, str):
        return BadSample(origin, drawing, images=[image.name])
    return ImageSample(image, origin, drawing=drawing)
