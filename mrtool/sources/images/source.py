"""`mrtool.Images`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mrtool._util.display import brief, format_size, listed
from mrtool._util.files import PathLike, path_list
from mrtool._util.walk import Walker, without_repeats
from mrtool.checks.census import NO_LABEL, Census
from mrtool.dataset.classes import (
    WHOLE_NUMBER,
    Classes,
    ClassesLike,
    files_of,
    load_classes,
    require_known,
)
from mrtool.errors import DataError, UsageError
from mrtool.inputs.trees import UnreadableError
from mrtool.media.image_check import MAX_PIXELS
from mrtool.media.image_headers import BadImageError
from mrtool.media.recipe import Recipe, Size, parse_size
from mrtool.model.chunks import Task
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.schema import Field, Schema
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.images.folder_layout import LAYOUTS
from mrtool.sources.images.folders import CLASSES_FILE, FolderImages
from mrtool.sources.images.found_images import FoundImages, InputChoices
from mrtool.sources.images.lists import ListOptions
from mrtool.sources.images.records.columns import ColumnChoices, wanted_columns
from mrtool.sources.images.records.discovery import RecordFinder
from mrtool.sources.images.records.planning import RecordPlanner
from mrtool.sources.images.rows import IMAGE_COLUMNS, LABEL_COLUMNS, ImageGroup, Labeller, Picture, RowMaker
from mrtool.sources.images.tree_sample import Sampler, sampler
from mrtool.sources.table.choices import Fill, Names

_IMAGES_TRIED_FOR_A_SIZE = 100
# A packed value takes two bits, and one byte below 128 or two from there on.
_BYTES_A_VALUE = (1.25, 2.25)


@dataclass(frozen=True)
class Images:
    """Image files in folders, in zip or tar archives, or named by lists of path and label."""

    paths: PathLike | Sequence[PathLike]
    layout: str = "auto"
    """What the top folders are: `classes`, `splits`, `class-splits`, or `flat` for no labels."""
    classes: ClassesLike | None = None
    """Names in order, a map from name to label, a file of either, or an earlier set."""
    numeric_labels: bool = False
    """Give a class named `10` the label 10."""
    check: str = "decode"
    exif: str = "report"
    resize: int | str | None = None
    """The shorter side, or `WIDTHxHEIGHT`."""
    crop: int | str | None = None
    quality: int = 95
    max_pixels: int = MAX_PIXELS
    root: PathLike | None = None
    """The folder or archive that a list's paths start from, if not the list's own folder."""
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    label_files: PathLike | Sequence[PathLike] | None = None
    """Lists inside a folder or an archive that give its labels; or `.txt` or `.cls`, for a file beside each image."""
    trust_labels: bool = False
    """Take the labels as classes even where they look like something else."""
    keep: Names = ()
    """Columns to store beside each image, or `all`. Hugging Face's formats and WebDataset keep all by default."""
    multi_label: bool = False
    """Read several classes an image, and store the label as an array with a 1 for each."""
    drop: Names = ()
    types: Mapping[str, str] | None = None
    fill: Fill = None
    """`drop`, `types` and `fill` mean what they mean in `Table`."""

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise UsageError(f"--layout is one of {listed(LAYOUTS)}, not {brief(self.layout)}.")
        if self.numeric_labels and self.classes is not None:
            raise UsageError("--numeric-labels and --classes both set the labels. Give one of them.")
        self._recipe()

    def plan(self, request: Request) -> Plan:
        walker = Walker()
        request.watch(files_of(self.classes))
        paths, sample_of = request.exclusion.among(self._paths(walker)), sampler(request)
        if plan := self._plan_records(paths, sample_of, request, list(walker.link_notes)):
            return plan
        found = self._find(paths, sample_of, request)
        plan = self.plan_groups(request, found.parts, [*walker.link_notes, *found.notes])
        fields = {name: request.column_of(name) for name in plan.schema.names}
        origins = {name: found.origin for name, column in fields.items() if column in LABEL_COLUMNS}
        return replace(plan, origins=origins, left_out=found.left_out)

    def plan_groups(
        self,
        request: Request,
        parts: Mapping[str, Sequence[ImageGroup]],
        remarks: Sequence[str] = (),
        source: str = "images",
        kept: Sequence[str] = (),
    ) -> Plan:
        """Plan for images that were found already, perhaps by another `source`. They also have the `kept` columns."""
        request.watch(files_of(self.classes))
        groups = list(chain.from_iterable(parts.values()))
        notes = [*remarks, *(note for group in groups for note in group.notes)]
        found = sorted({name for group in groups for name in group.classes})
        classes = self._number(groups, found, request.skip_errors, notes)
        notes += _notes_on_parts(parts, found)
        schema, maker = self._settle(request, groups, bool(found), kept, notes)
        labeller = cache(partial(_values_of, classes, classes.names))
        is_named = self.classes is not None or not all(g.labels_are_numbers for g in groups if g.classes)
        settings = Settings(source=source, **maker.recipe.settings)
        return Plan(
            schema,
            {name: _tasks(maker, some, labeller) for name, some in parts.items()},
            inputs=chain(files_of(self.classes), *(group.inputs() for group in groups)),
            total=sum(group.count for group in groups),
            unit=" images",
            metadata=replace(classes.metadata if is_named else Metadata(), settings=settings),
            notes=notes,
            class_counts={name: _label_counts(some, labeller) for name, some in parts.items() if found},
        )

    def _recipe(self) -> Recipe:
        resize, crop = parse_size("--resize", self.resize), parse_size("--crop", self.crop)
        crop = (crop, crop) if isinstance(crop, int) else crop
        return Recipe(self.check, self.exif, self.max_pixels, resize, crop, self.quality)

    def _paths(self, walker: Walker) -> list[Path]:
        paths = without_repeats(match for path in path_list(self.paths) for match in walker.expand(path))
        if not paths:
            raise UsageError("Give a folder of images, an archive or a list.")
        return paths

    @property
    def _list_options(self) -> ListOptions:
        return ListOptions(self.path_column, self.label_column, self.encoding, self.layout == "flat")

    def _plan_records(
        self, paths: Sequence[Path], sample_of: Sampler, request: Request, notes: list[str]
    ) -> Plan | None:
        """The plan for images that have more than a class, or None if these have not."""
        choices = ColumnChoices.of(self)
        is_asked = choices.name_columns or bool(wanted_columns(choices, request))
        is_laid_out = self.layout != "auto" or bool(self.label_files)
        finder = RecordFinder(sample_of, self._list_options, self.root, request, is_asked, is_laid_out)
        found = finder.parts(paths)
        if found is None and choices.name_columns:
            raise UsageError(
                f"{paths[0]} has no metadata.csv, and no file beside each image, to take columns from. "
                "Give a list of the images, with --root if they lie elsewhere."
            )
        if found is None:
            return None
        planner = RecordPlanner(found, choices, self._recipe(), request)
        is_numbered = planner.classes or self.multi_label
        numbering = replace(self, classes=planner.classes, numeric_labels=False) if is_numbered else self
        return planner.completed(
            numbering.plan_groups(planner.request, planner.parts, notes, kept=planner.offered)
        )

    def _find(self, paths: Sequence[Path], sample_of: Sampler, request: Request) -> FoundImages:
        is_trusted = self.trust_labels or self.layout in ("classes", "flat")
        label_files = list(map(str, path_list(self.label_files or [])))
        found = FoundImages(
            paths,
            InputChoices(self.layout, self.root, label_files, self._list_options, is_trusted),
            sample_of,
            request,
        )
        names = {name for group in found.groups for name in group.classes}
        # A user who names every class has looked at them, so they are not in doubt.
        are_named = (
            names and self.classes is not None and names <= load_classes(self.classes, names).labels.keys()
        )
        if not (is_trusted or are_named):
            found.check(request.skip_errors)
        return found

    def _number(
        self, groups: Sequence[ImageGroup], found: list[str], skips: bool, notes: list[str]
    ) -> Classes:
        census = Census({"": dict.fromkeys(found, 1)})
        words = [name for name in found if not WHOLE_NUMBER.fullmatch(name)]
        if self.classes is not None:
            classes = census.numbered(self.classes).or_numbered(found)
            if not found and self.layout == "auto":
                notes.append(
                    "The input has no classes, so --classes labels no image. If an archive's only folder is "
                    "a class, add --layout classes."
                )
            if not skips:
                require_known(classes, found)
            return classes
        if self.numeric_labels and words:
            raise DataError(f"--numeric-labels needs classes named by numbers, unlike {listed(words)}.")
        if self.numeric_labels or (not words and all(g.labels_are_numbers for g in groups if g.classes)):
            return Classes({name: int(name) for name in found})
        only = groups[0]
        if len(groups) == 1 and isinstance(only, FolderImages) and (labels := only.exported_labels()):
            notes.append(f"The labels are those in {only.tree.path / only.top / CLASSES_FILE}.")
            return load_classes(labels, found)
        moved = [(name, label) for label, name in enumerate(found) if not words and int(name) != label]
        if moved:
            notes.append(
                "The classes are named by numbers but numbered in text order, as by ImageFolderDataset, so "
                f"{moved[0][0]} gets the label {moved[0][1]}. Add --numeric-labels to use the numbers."
            )
        return census.numbered()

    def _settle(
        self,
        request: Request,
        groups: Sequence[ImageGroup],
        has_labels: bool,
        kept: Sequence[str],
        notes: list[str],
    ) -> tuple[Schema, RowMaker]:
        """The schema, and what it asks of the images."""
        recipe = self._recipe()
        template = request.template("images" if has_labels else "images-unlabelled")
        if template.builtin and not has_labels and "label" not in kept:
            fields = {name: entry for name, entry in template.fields.items() if name != "label"}
            template = replace(template, fields=fields)
        sizes = template.sizes
        if {"height", "width"} & _size_names(template.fields) and (template.builtin or "height" not in sizes):
            width, height = _fixed_size(recipe) or _first_size(recipe, groups[0])
            sizes = {**sizes, "height": height, "width": width}
        schema = template.resolve(**sizes)
        columns = request.fields_by_column(
            schema, dict.fromkeys([*IMAGE_COLUMNS, *LABEL_COLUMNS * has_labels, *kept])
        )
        image = columns.get("image")
        if image and image.type != "bytes":
            recipe = replace(recipe, channels=_channels(image))
            notes += _cost_of_pixels(image, sum(group.count for group in groups))
        return schema, RowMaker(recipe, columns)


def _tasks(maker: RowMaker, groups: Sequence[ImageGroup], labeller: Labeller) -> Iterator[Task]:
    for group in groups:
        yield from maker.tasks(group.tree, group.entries(labeller))


def _label_counts(groups: Sequence[ImageGroup], labeller: Labeller) -> Counter[int]:
    counts: Counter[int] = Counter()
    for group in groups:
        for name, rows in group.rows.items() or [(None, group.count)]:
            if values := labeller(name):
                counts[values["label"]] += rows
    return counts


def _values_of(classes: Classes, names: Sequence[str], name: str | None) -> Mapping[str, Any] | None:
    if name is None:
        return {"label": NO_LABEL, "class_name": ""}
    if (label := classes.labels.get(name)) is None:
        return None
    return {"label": label, "class_name": names[label] if 0 <= label < len(names) else name}


def _notes_on_parts(parts: Mapping[str, Sequence[ImageGroup]], found: Sequence[str]) -> Iterator[str]:
    for part, groups in parts.items():
        own = {name for group in groups for name in group.classes}
        if found and not all(group.classes for group in groups):
            yield f"Images{f' in {part}' if part else ''} that have no class get the label {NO_LABEL}."
        elif lacking := [name for name in found if name not in own]:
            yield f"{part} has no {listed(lacking)}. All parts share one numbering all the same."


def _size_names(fields: Mapping[str, Any]) -> set[str]:
    shapes = (entry.get("shape") for entry in fields.values() if isinstance(entry, Mapping))
    return {
        size
        for shape in shapes
        if isinstance(shape, (list, tuple))
        for size in shape
        if isinstance(size, str)
    }


def _fixed_size(recipe: Recipe) -> Size | None:
    return recipe.crop or (recipe.resize if isinstance(recipe.resize, tuple) else None)


def _first_size(recipe: Recipe, group: ImageGroup) -> Size:
    pictures = (entry for entry in group.entries(lambda _name: {}) if isinstance(entry, Picture))
    for picture in islice(pictures, _IMAGES_TRIED_FOR_A_SIZE):
        with suppress(BadImageError, UnreadableError):
            return replace(recipe, channels=3).prepare(picture.fetch_from(group.tree)()).size
    raise DataError(f"None of the first files in {group.tree.path} is a sound image. Check the path.")


def _channels(image: Field) -> int:
    shape = image.shape or ()
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3)):
        return 1 if len(shape) == 2 else shape[2]
    raise UsageError(
        f"Field {image.name} is {image.type_and_shape}, which cannot hold an image. "
        "Use bytes, or numbers of the shape [height, width, 3], [height, width, 1] or [height, width]."
    )


def _cost_of_pixels(image: Field, count: int) -> Iterator[str]:
    if not image.is_variable:
        widths = _BYTES_A_VALUE if image.is_integer else (image.dtype.itemsize,)
        each, total = (" to ".join(format_size(image.size * w * n) for w in widths) for n in (1, count))
        yield (
            f"Decoded pixels of the shape {list(image.shape or ())} take {each} per image, {total} in all. "
            "The default schema stores the files instead, which for JPEG is several times smaller."
        )
