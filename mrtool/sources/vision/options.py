"""The options that every kind of labelled image has, and those for classes and for boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.dataset.classes import ClassesLike
from mrtool.errors import UsageError
from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.recipe import Recipe, parse_size
from mrtool.model.contracts import BOXES
from mrtool.model.schema_files import contracts
from mrtool.sources.table.choices import Fill, Names, names_in

LAYOUTS = ("auto", "classes", "splits", "class-splits", "flat")
OWN_COLUMNS = ("file_name", "class_name")
"""Any image has these to keep, whatever columns its input has."""


@dataclass(frozen=True)
class ImageOptions:
    classes: ClassesLike | None = None
    """Names in order, a map from name to label, a file of either, or an earlier set."""
    check: str = "decode"
    exif: str = "auto"
    """`auto` turns a photo upright, unless its boxes or its mask lie on the stored pixels."""
    max_pixels: int = MAX_PIXELS
    resize: int | str | None = None
    """The shorter side, or `WIDTHxHEIGHT`. Boxes and masks go with their image."""
    crop: int | str | None = None
    quality: int = 95
    white: int | None = None
    """The value that is white in grey images of 16 bits, which are then scaled to 8."""
    keep: Names = ()
    """Columns to store besides those of the schema, such as `file_name`."""

    def __post_init__(self) -> None:
        self.recipe()

    def recipe(self) -> Recipe:
        resize, crop = parse_size("--resize", self.resize), parse_size("--crop", self.crop)
        crop = (crop, crop) if isinstance(crop, int) else crop
        return Recipe(self.check, self.exif, self.max_pixels, resize, crop, self.quality, self.white)


@dataclass(frozen=True)
class ClassOptions(ImageOptions):
    """The options for images that have a class, a text or other columns."""

    layout: str = "auto"
    """What the top folders are: `classes`, `splits`, `class-splits`, or `flat` for no labels."""
    numeric_labels: bool = False
    """Give a class named `10` the label 10."""
    root: PathLike | None = None
    """The folder or archive that a list's paths start from, if not the list's own folder."""
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    label_files: PathLike | Sequence[PathLike] | None = None
    """Lists inside a folder or an archive that give its labels; or `.txt` or `.cls`, for a file beside each image."""
    trust_labels: bool = False
    """Take the labels as classes even where they look like something else."""
    multi_label: bool = False
    """Read several classes per image, and store the label as an array with a 1 for each."""
    drop: Names = ()
    types: Mapping[str, str] | None = None
    fill: Fill = None
    """`drop`, `types` and `fill` mean what they mean in `Table`."""

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise UsageError(f"--layout is one of {listed(LAYOUTS)}, not {brief(self.layout)}.")
        if self.numeric_labels and self.classes is not None:
            raise UsageError("--numeric-labels and --classes both set the labels. Give one of them.")
        super().__post_init__()

    @property
    def kept_columns(self) -> list[str]:
        """The names in `keep` that only an input with columns can have."""
        return [name for name in names_in(self.keep) if name not in OWN_COLUMNS]

    @property
    def name_columns(self) -> bool:
        """Whether the options make sense only for an input that has columns."""
        return bool(self.kept_columns or self.multi_label or self.drop or self.types or self.fill is not None)

    @property
    def is_trusted(self) -> bool:
        """Whether the user has said what the labels are."""
        return self.trust_labels or self.layout in ("classes", "flat")


@dataclass(frozen=True)
class BoxOptions(ImageOptions):
    """With `classes`, the boxes of other classes are left out."""

    trainer: str | None = None
    """The trainer whose order of coordinates a schema of one's own takes, such as `ssd`."""
    max_boxes: int | None = None
    overflow: str = "fail"
    drop: str | Sequence[str] = ()
    """The classes whose boxes are left out."""
    stated_size: str | None = None
    """Where an annotation states another size than its image has: `scale` the boxes, or `ignore` that size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trainer not in (None, *contracts(BOXES)):
            raise UsageError(f"--trainer is one of {listed(contracts(BOXES))}, not {brief(self.trainer)}.")
        if self.max_boxes is not None and self.max_boxes < 1:
            raise UsageError(f"--max-boxes must be 1 or more, not {self.max_boxes}.")
        if self.overflow not in ("fail", "truncate"):
            raise UsageError(f"--overflow is fail or truncate, not {brief(self.overflow)}.")
        if self.stated_size not in (None, "scale", "ignore"):
            raise UsageError(f"--stated-size is scale or ignore, not {brief(self.stated_size)}.")


@dataclass(frozen=True)
class Inputs:
    """As the last base of a source, this makes `paths` its first argument."""

    paths: PathLike | Sequence[PathLike]
