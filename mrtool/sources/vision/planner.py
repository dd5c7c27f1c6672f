"""From the samples of any format to the plan of a conversion: their classes, their account and their tasks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from mrtool._util.display import brief, format_size, listed, printable
from mrtool._util.files import PathLike
from mrtool.checks.census import NO_LABEL, Census, stop_at
from mrtool.dataset.classes import (
    WHOLE_NUMBER,
    Classes,
    ClassesLike,
    files_of,
    require_known,
    with_classes,
)
from mrtool.errors import Advice, DataError, UsageError
from mrtool.inputs.trees import UnreadableError
from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError
from mrtool.media.recipe import Recipe, Size
from mrtool.model.chunks import Count, Reject, Task
from mrtool.model.metadata import Metadata, Settings
from mrtool.model.roles import IGNORED_PIXEL
from mrtool.model.schema import Field, Schema
from mrtool.pipeline.contract import GROUP, Plan, Request
from mrtool.sources.table.choices import names_in
from mrtool.sources.vision.account import Scope, require_own_images, settle
from mrtool.sources.vision.drawings import IGNORE, INSTANCE_MASKS, is_background
from mrtool.sources.vision.geometry import ImageGeometry
from mrtool.sources.vision.masks.legend import Legend, summarize
from mrtool.sources.vision.options import BoxOptions, ClassOptions, ImageOptions
from mrtool.sources.vision.rows import RowMaker
from mrtool.sources.vision.sample import Entry, ImageSample, Parts, Samples, rows_of
from mrtool.sources.vision.target import LABEL_COLUMNS, RowTarget

_IMAGES_TRIED_FOR_A_SIZE = 100
_IMAGES_FOR_AN_ESTIMATE = 50
# A packed value takes two bits, and one byte below 128 or two from there on.
_BYTES_A_VALUE = (1.25, 2.25)


@dataclass
class Parsed:
    """All that the parser of a format says of its inputs."""

    parts: Parts
    scopes: list[Scope] = field(default_factory=list)
    """The folders whose every file must be accounted for."""
    set_aside: list[Samples] = field(default_factory=list)
    """Samples that the user has left out, so that their files are accounted for."""
    files: list[PathLike] = field(default_factory=list)
    """The files that options of the format name."""
    notes: list[str] = field(default_factory=list)
    classes: Sequence[str] | None = None
    """The classes of boxes, if the format gives them an order."""
    labels: ClassesLike | None = None
    """The label of each class of images, if the input records them."""
    legend: Legend | None = None
    gives_groups: bool = False
    """Whether each sample has the value of `--split-by` under `GROUP`."""
    hints: list[str] = field(default_factory=list)
    """These end the summary."""

    @property
    def samples(self) -> list[Samples]:
        return list(chain.from_iterable(self.parts.values()))


def class_target(
    options: ImageOptions, request: Request, found: Parsed, kept: Sequence[str] = ()
) -> RowTarget:
    """The target of images that have a class, or nothing."""
    has_labels = any(samples.rows for samples in found.samples)
    template = request.template("images" if has_labels else "images-unlabelled")
    if template.builtin and not has_labels and "label" not in kept:
        template = replace(
            template, fields={k: entry for k, entry in template.fields.items() if k != "label"}
        )
    return RowTarget(options, request, template, ["label"] if has_labels else [], kept)


class Planner:
    def __init__(self, options: ImageOptions, request: Request, target: RowTarget, found: Parsed) -> None:
        self._options, self._request, self._target, self._found = options, request, target, found
        self._all, self._notes = found.samples, [*target.notes, *found.notes]
        self._boxes = options if isinstance(options, BoxOptions) else None
        self._has_labels = "class_name" in target.offered
        self._is_drawn = not self._has_labels and found.legend is None and target.contract is not None
        self._is_scored = bool(getattr(options, "evaluation", False))
        self._census = Census({name: rows_of(some) for name, some in found.parts.items()})

    def plan(self) -> Plan:
        options, request, target, found = self._options, self._request, self._target, self._found
        self._notes += (note for samples in self._all for note in samples.notes)
        require_own_images(found.parts)
        settle(
            found.scopes, [*self._all, *found.set_aside], [*files_of(options.classes), *found.files], request
        )
        classes = self._box_classes() if self._is_drawn else self._image_classes()
        schema, maker = self._maker(classes)
        self._notes += filter(None, (_unfit_id(samples, maker.fields.get("img_id")) for samples in self._all))
        if target.outlines == INSTANCE_MASKS and not self._is_scored:
            self._notes += map(self._size_of_masks, found.parts)
        names = found.legend.names if found.legend else classes.names
        is_counted = self._has_labels or bool(target.boxes)
        return Plan(
            schema,
            {name: self._tasks(maker, some, classes) for name, some in found.parts.items()},
            inputs=self._inputs(),
            total=sum(samples.tally.records for samples in self._all),
            unit=" images",
            metadata=self._metadata(classes, maker.geometry.recipe),
            notes=list(dict.fromkeys(self._notes)),
            summarize=partial(summarize, names) if target.has_ids else partial(_summary, found.hints),
            identity=repr(found.legend),
            origins=self._origins(schema),
            class_counts={name: self._counts(name, classes) for name in found.parts if is_counted},
            layout=target.contract,
            gives_groups=maker.group is not None,
        )

    def _inputs(self) -> Iterator[PathLike]:
        yield from (*files_of(self._options.classes), *self._found.files)
        for samples in self._all:
            yield from samples.files
            yield from samples.tree.inputs(samples.image_names())
            if samples.has_masks:
                yield from samples.mask_tree.inputs(samples.mask_names())

    def _origins(self, schema: Schema) -> dict[str, str]:
        origin = listed(dict.fromkeys(samples.origin for samples in self._all if samples.rows), 3)
        names = (name for name in schema.names if self._request.column_of(name) in LABEL_COLUMNS)
        return dict.fromkeys(names, origin) if self._has_labels and origin else {}

    def _metadata(self, classes: Classes, recipe: Recipe) -> Metadata:
        options, target, legend = self._options, self._target, self._found.legend
        is_named = options.classes is not None or self._found.labels is not None or not self._are_numbers
        metadata = classes.metadata if is_named else Metadata()
        if legend and target.has_ids:
            metadata = Metadata(classes=list(map(printable, legend.names)) or None)
        settings = Settings(
            source=type(options).__name__.lower(),
            trainer=target.boxes.trainer.name if target.boxes else None,
            evaluation=self._is_scored or None,
            **recipe.settings,
        )
        return replace(target.described(metadata), settings=settings)

    @property
    def _are_numbers(self) -> bool:
        return not self._is_drawn and all(samples.labels_are_numbers for samples in self._all if samples.rows)

    def _counts(self, part: str, classes: Classes) -> Counter[int]:
        counts: Counter[int] = Counter()
        for samples in self._found.parts[part]:
            if self._has_labels and not samples.rows:
                counts[NO_LABEL] += samples.tally.records
            for name, rows in samples.rows.items():
                if name in classes.labels and name not in self._dropped and (rows or self._has_labels):
                    counts[classes.labels[name]] += rows
        return counts

    @property
    def _dropped(self) -> Sequence[str]:
        return names_in(self._boxes.drop) if self._boxes and self._is_drawn else []

    def _image_classes(self) -> Classes:
        options, found = self._options, sorted(self._census.rows) if self._has_labels else []
        given = self._found.labels if options.classes is None else options.classes
        if self._found.legend or not (found or given):
            return Classes({})
        self._notes += self._notes_on_parts(found)
        census = Census({"": dict.fromkeys(found, 1)})
        if given is not None:
            classes = census.numbered(given).or_numbered(found)
            if not self._request.skip_errors:
                require_known(classes, found)
            return classes
        words = [name for name in found if not WHOLE_NUMBER.fullmatch(name)]
        is_numeric = isinstance(options, ClassOptions) and options.numeric_labels
        if is_numeric and words:
            raise DataError(f"--numeric-labels needs classes named by numbers, unlike {listed(words)}.")
        if is_numeric or self._are_numbers:
            return Classes({name: int(name) for name in found})
        if moved := [(name, label) for label, name in enumerate(found) if not words and int(name) != label]:
            self._notes.append(
                "The classes are named by numbers but numbered in text order, as by ImageFolderDataset, so "
                f"{moved[0][0]} gets the label {moved[0][1]}. Add --numeric-labels to use the numbers."
            )
        return census.numbered()

    def _notes_on_parts(self, found: Sequence[str]) -> Iterator[str]:
        for part, some in self._found.parts.items():
            if found and not all(samples.rows for samples in some):
                yield f"Images{f' in {part}' if part else ''} that have no class get the label {NO_LABEL}."
            elif lacking := [name for name in found if name not in self._census.parts[part]]:
                yield f"{part} has no {listed(lacking)}. All parts share one numbering all the same."

    def _box_classes(self) -> Classes:
        given, dropped, rows = self._options.classes, self._dropped, self._census.rows
        names = [
            name for name in dict.fromkeys([*(self._found.classes or ()), *sorted(rows)]) if name != IGNORE
        ]
        if odd := [name for name in dropped if name not in names]:
            raise UsageError(f"--drop names {odd[0]}, but the classes are {listed(names, 20)}.")
        census = Census({"": {name: rows[name] for name in names if name not in dropped}})
        classes, found = census.numbered(given, in_order_found=True), census.rows
        # LabelMe's list of labels starts with the name for regions to ignore, which takes no number.
        gap = classes.labels.get(IGNORE, math.inf)
        labels = {name: label - (label > gap) for name, label in classes.labels.items() if name != IGNORE}
        if given is None and (doubt := census.doubt_about_spelling()):
            stop_at("the annotations", doubt, *with_classes("If they are different classes", found))
        if unlisted := [name for name in +found if name not in labels and not is_background(name)]:
            if labels.keys().isdisjoint(found):
                raise UsageError(f"--classes has none of the input's classes, which are {listed(found)}.")
            if absent := [name for name in labels if name not in found and not is_background(name)]:
                raise DataError(
                    f"No box has the class {listed(absent)} of --classes, which lacks {listed(unlisted)}. "
                    "If a name is misspelt, correct it.",
                    Advice("To leave out the boxes of those classes", drop=[*dropped, *unlisted]),
                )
        if not self._target.has_background:
            return Classes(labels)
        background = next(filter(is_background, [*labels, *found]), "background")
        old = labels.pop(background, math.inf)
        if 0 in labels.values():
            labels = {name: label + (label < old) for name, label in labels.items()}
        if self._target.has_ids and max(labels.values(), default=0) >= IGNORED_PIXEL:
            raise DataError(f"A mask holds {IGNORED_PIXEL - 1} classes at most. Choose some with --classes.")
        return Classes({**labels, background: 0})

    def _maker(self, classes: Classes) -> tuple[Schema, RowMaker]:
        request, target, recipe = self._request, self._target, self._options.recipe()
        template, sizes = target.template, {}
        if {"height", "width"} & _size_names(template.fields) and (
            template.builtin or "height" not in template.sizes
        ):
            sizes = dict(zip(("width", "height"), _size_of_all(recipe, self._all[0])))
        schema, fields = target.resolved(**sizes)
        if (image := fields.get("image")) and image.type != "bytes":
            recipe = replace(recipe, channels=_channels(image))
            self._notes += _cost_of_pixels(image, sum(samples.tally.records for samples in self._all))
        group = request.split_by if request.split_by in target.offered else None
        labels = {name: label for name, label in classes.labels.items() if name not in self._dropped}
        return schema, RowMaker(
            ImageGeometry(recipe, self._boxes.stated_size if self._boxes else None),
            fields,
            request.skip_errors,
            GROUP if self._found.gives_groups else None if group in fields else group,
            {**labels, IGNORE: IGNORED_PIXEL} if self._is_drawn else {},
            target.boxes,
            (self._found.legend or Legend()) if target.has_ids else None,
        )

    def _tasks(self, maker: RowMaker, some: Sequence[Samples], classes: Classes) -> Iterator[Task]:
        for samples in some:
            entries = _not_excluded(samples)
            if self._is_drawn:
                entries = self._with_boxes(samples, entries, maker)
            elif self._has_labels:
                entries = _with_labels(entries, samples.rows, classes)
            yield from maker.tasks(samples, entries)

    def _with_boxes(self, samples: Samples, entries: Iterator[Entry], maker: RowMaker) -> Iterator[Entry]:
        """Each image with the boxes of the chosen classes, unless its trainer has no use for it."""
        layout, ids = maker.boxes, _unfit_id(samples, maker.fields.get("img_id")) is None
        for place, entry in enumerate(entries):
            if not (isinstance(entry, ImageSample) and entry.drawing):
                yield entry
                continue
            whole = entry.drawing
            drawing = whole.of_classes(maker.labels)
            yield from (Count(name, whole.remarks.count(name)) for name in dict.fromkeys(whole.remarks))
            if others := len(whole.names) - len(drawing.names):
                yield Count("boxes left out, of classes that were not chosen", others)
            trainer, count = layout and layout.trainer, len(drawing.names)
            if trainer and self._is_scored and trainer.scored_without_crowds and any(whole.crowds):
                yield Count(f"images left out that have a crowd, as {trainer.name} is scored without them")
            elif trainer and not count and trainer.no_box is None:
                yield Count(f"images left out that have no box, as {trainer.name} expects")
            elif layout and self._boxes and 0 < layout.rows < count and self._boxes.overflow == "fail":
                most = max(other.tally.most_boxes for other in self._all)
                yield Reject(
                    str(entry.origin),
                    f"{entry.image.file_name} has {count:,} boxes, more than {layout.rows:,}; "
                    f"add --max-boxes {most} to hold those of every image, or --overflow truncate",
                )
            else:
                id = whole.id if ids and whole.id is not None else place
                yield entry._replace(drawing=drawing, values={**(entry.values or {}), "img_id": id})

    def _size_of_masks(self, part: str) -> str:
        """A set with the masks of instances is far larger than its input, so its size is told beforehand."""
        layout, recipe = self._target.boxes, self._options.recipe()
        assert layout
        files = masks = 0.0
        for samples in self._found.parts[part]:
            step = samples.tally.records // _IMAGES_FOR_AN_ESTIMATE + 1
            for sample in islice(samples.glance(), 0, None, step):
                with suppress(BadImageError, UnreadableError):
                    data = sample.image.fetch_from(samples.tree)()
                    count = len(sample.drawing.names[: layout.most]) if sample.drawing else 0
                    pixels = math.prod(recipe.crop or recipe.resized(read_header(data).size))
                    files += step * len(data)
                    masks += step * max(count, layout.rows, 1) * pixels
        return (
            f"A mask takes a byte for each pixel of its image, so {part or 'the set'} will take about "
            f"{format_size(files + masks)}, of which the images are {format_size(files)}. While it is written, "
            "up to twice as much room is needed."
        )


def _not_excluded(samples: Samples) -> Iterator[Entry]:
    """A list or an annotation may name an image that `--exclude` sets aside."""
    tree = samples.tree
    if not tree.exclusion.patterns:
        return iter(samples)
    return (
        Count("images that --exclude sets aside")
        if isinstance(entry, ImageSample) and tree.exclusion.covers(tree.path, entry.image.name)
        else entry
        for entry in samples
    )


def _with_labels(entries: Iterator[Entry], known: Mapping[str, int], classes: Classes) -> Iterator[Entry]:
    """`known` has the labels of these samples. If there is none, each gets the label for none."""
    names = classes.names

    @cache
    def values_of(name: str) -> Mapping[str, Any]:
        label = classes.labels[name] if known else NO_LABEL
        return {"label": label, "class_name": names[label] if 0 <= label < len(names) else name}

    for entry in entries:
        if not isinstance(entry, ImageSample):
            yield entry
        elif known and entry.label not in known:
            yield Reject(entry.origin or entry.image.name, "it has no label")
        elif known and entry.label not in classes.labels:
            yield Reject(entry.origin or entry.image.name, f"--classes lacks {brief(entry.label)}")
        else:
            values = values_of(entry.label)
            yield entry._replace(values={**values, **entry.values} if entry.values else values)


def _unfit_id(samples: Samples, field: Field | None) -> str | None:
    """A sentence on the first id that does not fit its field. All are then replaced, so that no two are equal."""
    if not (field and field.is_integer):
        return None
    least, most = np.iinfo(field.dtype).min, np.iinfo(field.dtype).max
    for sample in samples.glance():
        id = sample.drawing.id if sample.drawing else None
        if id is not None and not (isinstance(id, int) and least <= id <= most):
            return (
                f"{sample.origin}: that id is no {field.type}, so {field.name} is the place of each image in "
                "that file, from 0."
            )
    return None


def _summary(hints: Sequence[str], counts: Mapping[str, int]) -> list[str]:
    return [*(f"{name}: {amount:,}" for name, amount in counts.items() if amount), *hints]


def _size_names(fields: Mapping[str, Any]) -> set[str]:
    shapes = (entry.get("shape") for entry in fields.values() if isinstance(entry, Mapping))
    sizes = (size for shape in shapes if isinstance(shape, (list, tuple)) for size in shape)
    return {size for size in sizes if isinstance(size, str)}


def _size_of_all(recipe: Recipe, samples: Samples) -> Size:
    """The size that the options give each image, or else that of the first."""
    if fixed := recipe.crop or (recipe.resize if isinstance(recipe.resize, tuple) else None):
        return fixed
    geometry = ImageGeometry(replace(recipe, channels=3))
    for sample in islice(
        (entry for entry in samples if isinstance(entry, ImageSample)), _IMAGES_TRIED_FOR_A_SIZE
    ):
        with suppress(BadImageError, UnreadableError):
            return geometry.apply(sample.image.fetch_from(samples.tree)(), None, None)[0].size
    raise DataError(f"None of the first files in {samples.tree.path} is a sound image. Check the path.")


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
