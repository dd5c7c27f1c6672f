"""From annotations to the plan of a conversion."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from mrtool._util.display import brief, listed
from mrtool.checks.census import Census, stop_at
from mrtool.dataset.classes import Classes, ClassesLike, files_of, with_classes
from mrtool.errors import Advice, DataError, UsageError
from mrtool.media.recipe import Recipe
from mrtool.model.chunks import Count, Reject
from mrtool.model.contracts import BOXES, Contract
from mrtool.model.metadata import BoxFormat, Settings
from mrtool.model.ragged import Array
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import box_contract_like, contracts
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.boxes.annotations import CLASS, IS_CROWD, AnnotatedImage, Annotations
from mrtool.sources.boxes.box_rows import BoxLayout
from mrtool.sources.boxes.class_numbers import is_background
from mrtool.sources.boxes.instance_masks import MASK, MASK_SHAPE, check_library
from mrtool.sources.boxes.mask_sizes import size_note
from mrtool.sources.images.rows import Entry, Picture, RowMaker
from mrtool.sources.table.choices import names_in

_OFFERED = ("image", "annotation", "img_id", "file_name", "width", "height", "box_count")
_NOT_CHOSEN = -1


@dataclass(frozen=True)
class BoxChoices:
    """What all formats of boxes share."""

    source: str
    classes: ClassesLike | None
    trainer: str | None
    max_boxes: int | None
    overflow: str
    recipe: Recipe
    has_outlines: bool
    """Whether the format can give the masks of instances."""
    evaluation: bool
    drop: Sequence[str]

    @classmethod
    def of(cls, source: Any) -> BoxChoices:
        """The choices of any box source. Only a format with outlines has the option `evaluation`."""
        recipe = Recipe(source.check, source.exif, source.max_pixels)
        shared = source.classes, source.trainer, source.max_boxes, source.overflow, recipe
        return cls(
            type(source).__name__.lower(),
            *shared,
            hasattr(source, "evaluation"),
            getattr(source, "evaluation", False),
            names_in(source.drop),
        )

    def __post_init__(self) -> None:
        if self.trainer not in (None, *contracts(BOXES)):
            raise UsageError(f"--trainer is one of {listed(contracts(BOXES))}, not {brief(self.trainer)}.")
        if self.max_boxes is not None and self.max_boxes < 1:
            raise UsageError(f"--max-boxes must be 1 or more, not {self.max_boxes}.")
        if self.overflow not in ("fail", "truncate"):
            raise UsageError(f"--overflow is fail or truncate, not {brief(self.overflow)}.")


class BoxPlanner:
    """A planner checks the schema first, so that a wrong one is refused before the annotations are read."""

    def __init__(self, choices: BoxChoices, request: Request) -> None:
        self._choices = choices
        self._notes: list[str] = []
        template = request.template(choices.trainer or "yolov3")
        self._schema = template.resolve(max_boxes=choices.max_boxes)
        has_masks = MASK in map(request.column_of, self._schema.names)
        if has_masks and not choices.has_outlines:
            raise UsageError(
                f"convert {choices.source} reads no masks. For boxes alone, give --schema faster-rcnn."
            )
        self._fields = request.fields_by_column(self._schema, _OFFERED + (MASK, MASK_SHAPE) * has_masks)
        self._field = _annotation_field(self._schema, self._fields, choices.max_boxes)
        rows, width = self._field.shape or ()
        self.trainer = (
            contracts(BOXES).get(choices.trainer or "") or template.contract or self._guess_trainer(width)
        )
        columns = self.trainer.box_columns or []
        if width != len(columns) or template.builtin not in (None, self.trainer.name):
            raise UsageError(
                f"The schema does not fit {self.trainer.name}, whose boxes are {listed(columns)}. "
                "Leave out --trainer or --schema."
            )
        most = rows if rows > 0 else self.trainer.most_boxes if choices.overflow == "truncate" else None
        self._layout = BoxLayout(self.trainer, self._field.is_integer, rows, most)
        self.draws_masks = has_masks
        if self.draws_masks:
            check_library()

    def plan(self, parts: Mapping[str, Annotations], found: Sequence[str], hints: Sequence[str] = ()) -> Plan:
        """`found` is the classes of all parts, in the order in which they are numbered by default.

        `hints` end the summary.
        """
        classes, recipe = self._number(_census_of(parts, found)), self._choices.recipe
        for name, part in parts.items():
            self._fit_ids(part)
            self._label(part, classes)
            self._notes += part.notes
            if part.segmentations and not self._choices.evaluation:
                self._notes.append(size_note(name, part, self._layout))
        if recipe.only_copies and (self.draws_masks or any(part.is_relative for part in parts.values())):
            # The size of each image is needed, and stands in its header.
            recipe = replace(recipe, check="header")
        maker = RowMaker(recipe, self._fields)
        settings = Settings(
            source=self._choices.source,
            trainer=self.trainer.name,
            evaluation=self._choices.evaluation or None,
            **recipe.settings,
        )
        boxes = BoxFormat(field=self._field.name, columns=self.trainer.box_columns)
        return Plan(
            self._schema,
            {name: maker.tasks(part.tree, self._entries(part)) for name, part in parts.items()},
            inputs=chain(files_of(self._choices.classes), *(part.inputs() for part in parts.values())),
            total=sum(len(part.images) for part in parts.values()),
            unit=" images",
            metadata=replace(classes.metadata, boxes=boxes, settings=settings),
            notes=list(dict.fromkeys(self._notes)),
            class_counts={name: _boxes_by_label(part) for name, part in parts.items()},
            summarize=partial(_summary, hints),
            layout=self.trainer,
        )

    def _fit_ids(self, part: Annotations) -> None:
        """If one id of a part does not fit its field, all are replaced, so that no two images share one."""
        field = self._fields.get("img_id")
        if not (field and field.is_integer):
            return
        limits = np.iinfo(field.dtype)
        images = {
            place: image for place, image in enumerate(part.images) if isinstance(image, AnnotatedImage)
        }
        unfit = (
            i for i in images.values() if not (isinstance(i.id, int) and limits.min <= i.id <= limits.max)
        )
        if first := next(unfit, None):
            self._notes.append(
                f"{first.origin}: that id is no {field.type}, so {field.name} is the place of each image in "
                "that file, from 0."
            )
            for place, image in images.items():
                part.images[place] = image._replace(id=place)

    def _guess_trainer(self, width: int) -> Contract:
        trainer = box_contract_like(width, self._fields)
        self._notes.append(
            f"The schema is like that of {trainer.name}, so a box is {listed(trainer.box_columns or ())}. "
            "If that is wrong, give --trainer."
        )
        return trainer

    def _number(self, census: Census) -> Classes:
        given, dropped = self._choices.classes, self._choices.drop
        if odd := [name for name in dropped if name not in census.rows]:
            raise UsageError(f"--drop names {odd[0]}, but the classes are {listed(census.rows, 20)}.")
        census = Census({"": {name: boxes for name, boxes in census.rows.items() if name not in dropped}})
        classes, found = census.numbered(given, in_order_found=True), census.rows
        labels = dict(classes.labels)
        if given is None and (doubt := census.doubt_about_spelling()):
            stop_at("the annotations", doubt, *with_classes("If they are different classes", found))
        if unlisted := [name for name in +found if name not in labels]:
            if labels.keys().isdisjoint(found):
                raise UsageError(f"--classes has none of the input's classes, which are {listed(found)}.")
            if absent := [name for name in labels if name not in found and not is_background(name)]:
                raise DataError(
                    f"No box has the class {listed(absent)} of --classes, which lacks {listed(unlisted)}. "
                    "If a name is misspelt, correct it.",
                    Advice("To leave out the boxes of those classes", drop=[*dropped, *unlisted]),
                )
        if not self.trainer.background:
            return classes
        background = next(filter(is_background, labels), "background")
        old = labels.pop(background, math.inf)
        if 0 in labels.values():
            labels = {name: label + (label < old) for name, label in labels.items()}
        return Classes({**labels, background: 0})

    def _label(self, part: Annotations, classes: Classes) -> None:
        """Give each box its final label."""
        chosen = {name: label for name, label in classes.labels.items() if name not in self._choices.drop}
        # The last stands for the class -1, which a box of a bad record may have.
        labels = np.array([*(chosen.get(name, _NOT_CHOSEN) for name in part.classes), _NOT_CHOSEN])
        part.table[:, CLASS] = labels[part.table[:, CLASS].astype(np.intp)]

    def _entries(self, part: Annotations) -> Iterator[Entry]:
        yield from (Count(name, amount) for name, amount in part.counts.items())
        table, trainer, rows = part.table, self.trainer, self._layout.rows
        most = int(np.bincount(np.frombuffer(part.owners, np.int64)).max(initial=0))
        for image, places in part.by_image():
            if isinstance(image, Reject):
                yield image
                continue
            chosen = places[table[places, CLASS] != _NOT_CHOSEN]
            if len(chosen) < len(places):
                yield Count("boxes left out, of classes that were not chosen", len(places) - len(chosen))
            if self._choices.evaluation and trainer.scored_without_crowds and table[places, IS_CROWD].any():
                yield Count(f"images left out that have a crowd, as {trainer.name} is scored without them")
            elif not len(chosen) and trainer.no_box is None:
                yield Count(f"images left out that have no box, as {trainer.name} expects")
            elif 0 < rows < len(chosen) and self._choices.overflow == "fail":
                yield Reject(
                    image.origin,
                    f"{image.file_name} has {len(chosen):,} boxes, more than {rows:,}; "
                    f"add --max-boxes {most} to hold those of every image, or --overflow truncate",
                )
            else:
                yield self._picture(part, image, chosen)

    def _picture(self, part: Annotations, image: AnnotatedImage, places: Array) -> Picture:
        outlines = part.segmentations.of(places.tolist()) if part.segmentations else None
        later = partial(self._layout.columns, part.table[places], part.is_relative, outlines)
        return Picture(image.name, image.file_name, {"img_id": image.id}, image.origin, image.size, later)


def _annotation_field(schema: Schema, fields: Mapping[str, Field], max_boxes: int | None) -> Field:
    field, image = fields.get("annotation"), fields.get("image")
    if not field or len(field.shape or ()) != 2 or (image and image.type != "bytes"):
        raise UsageError(
            f"A schema for boxes has image as bytes and annotation as an array like [-1, 5], but this has "
            f"{listed(f'{f.name} {f.type_and_shape}' for f in schema.fields)}. "
            f"Use {listed(contracts(BOXES))} or the like."
        )
    if max_boxes is not None and (field.shape or ())[0] != max_boxes:
        raise UsageError(f'--max-boxes needs "max_boxes" as the first size in the shape of {field.name}.')
    return field


def _census_of(parts: Mapping[str, Annotations], found: Sequence[str]) -> Census:
    """The boxes of each class, in the order of `found`."""
    boxes = dict.fromkeys(found, 0)
    for part in parts.values():
        for place, count in _boxes_by_label(part).items():
            boxes[part.classes[place]] = boxes.get(part.classes[place], 0) + count
    return Census({"": boxes})


def _boxes_by_label(part: Annotations) -> dict[int, int]:
    labels, counts = np.unique(part.table[:, CLASS][part.of_sound_images()], return_counts=True)
    return {int(label): int(count) for label, count in zip(labels, counts) if label != _NOT_CHOSEN}


def _summary(hints: Sequence[str], counts: Mapping[str, int]) -> list[str]:
    return [*(f"{name}: {amount:,}" for name, amount in counts.items() if amount), *hints]
