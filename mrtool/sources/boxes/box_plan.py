"""From annotations to the plan of a conversion."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from mrtool._util.display import brief, listed
from mrtool._util.files import PathLike
from mrtool.dataset.classes import Classes, ClassesLike, files_of, load_classes
from mrtool.errors import UsageError
from mrtool.media.recipe import Recipe
from mrtool.model.chunks import Count, Reject
from mrtool.model.contracts import BOXES, Contract
from mrtool.model.metadata import BoxFormat, Settings
from mrtool.model.ragged import Array
from mrtool.model.roles import BOX_COLUMNS
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import contracts
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.boxes.annotations import CLASS, IS_CROWD, AnnotatedImage, Annotations
from mrtool.sources.images.rows import Entry, Picture, RowMaker

_OFFERED = ("image", "annotation", "img_id", "file_name", "width", "height", "box_count")
_BACKGROUND_NAMES = ("background", "__background__", "_background_")
_NOT_CHOSEN = -1
# In the order of `BOX_COLUMNS`. Faster R-CNN passes over crowds, and so over the padding.
_PADDING = (0, 0, 0, 0, -1, 1)


@dataclass(frozen=True)
class BoxChoices:
    """What COCO and VOC share."""

    source: str
    classes: ClassesLike | None
    trainer: str | None
    max_boxes: int | None
    overflow: str
    recipe: Recipe

    def __post_init__(self) -> None:
        if self.trainer not in (None, *contracts(BOXES)):
            raise UsageError(f"--trainer is one of {listed(contracts(BOXES))}, not {brief(self.trainer)}.")
        if self.max_boxes is not None and self.max_boxes < 1:
            raise UsageError(f"--max-boxes must be 1 or more, not {self.max_boxes}.")
        if self.overflow not in ("fail", "truncate"):
            raise UsageError(f"--overflow is fail or truncate, not {brief(self.overflow)}.")


class BoxPlanner:
    """Making one checks the schema, so that a wrong one is refused before the annotations are read."""

    def __init__(self, choices: BoxChoices, request: Request) -> None:
        self._choices = choices
        self._notes: list[str] = []
        template = request.template(choices.trainer or "yolov3")
        self._schema = template.resolve(max_boxes=choices.max_boxes)
        self._fields = request.fields_by_column(self._schema, _OFFERED)
        self._field = _annotation_field(self._schema, self._fields, choices.max_boxes)
        self._rows, width = self._field.shape or ()
        self._trainer = (
            contracts(BOXES).get(choices.trainer or "") or template.contract or self._guess_trainer(width)
        )
        self._columns = self._trainer.box_columns or []
        if width != len(self._columns) or template.builtin not in (None, self._trainer.name):
            raise UsageError(
                f"The schema does not fit {self._trainer.name}, whose boxes are {listed(self._columns)}. "
                "Leave out --trainer or --schema."
            )
        self._order = [BOX_COLUMNS.index(name) for name in self._columns]

    def plan(self, parts: Mapping[str, Annotations], found: Sequence[str]) -> Plan:
        """`found` is the classes of all parts, in the order in which they are numbered by default."""
        for part in parts.values():
            self._notes += part.notes
            self._fit_ids(part)
        classes = self._number(found)
        maker = RowMaker(self._choices.recipe, self._fields)
        settings = Settings(source=self._choices.source, trainer=self._trainer.name, **maker.recipe.settings)
        boxes = BoxFormat(field=self._field.name, columns=self._columns)
        return Plan(
            self._schema,
            {name: maker.tasks(part.tree, self._entries(part, classes)) for name, part in parts.items()},
            inputs=chain(files_of(self._choices.classes), *map(_inputs, parts.values())),
            total=sum(len(part.images) for part in parts.values()),
            unit=" images",
            metadata=replace(classes.metadata, boxes=boxes, settings=settings),
            notes=self._notes,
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
                "that file, from 0. A script that looks images up by their id will not find them."
            )
            for place, image in images.items():
                part.images[place] = image._replace(id=place)

    def _guess_trainer(self, width: int) -> Contract:
        name = "faster-rcnn" if width == len(BOX_COLUMNS) else "ssd" if "img_id" in self._fields else "yolov3"
        self._notes.append(
            f"The schema is like that of {name}, so a box is {listed(contracts(BOXES)[name].box_columns or ())}. "
            "If that is wrong, give --trainer."
        )
        return contracts(BOXES)[name]

    def _number(self, found: Sequence[str]) -> Classes:
        given = self._choices.classes
        classes = Classes.in_order(found) if given is None else load_classes(given, found)
        labels = dict(classes.labels)
        if given is not None and (others := [name for name in found if name not in labels]):
            if len(others) == len(found):
                raise UsageError(f"--classes has none of the input's classes, which are {listed(found)}.")
            self._notes.append(f"--classes lacks {listed(others)}, so those boxes are left out.")
        if not self._trainer.background:
            return classes
        background = next((name for name in labels if name.lower() in _BACKGROUND_NAMES), "background")
        old = labels.pop(background, math.inf)
        if 0 in labels.values():
            labels = {name: label + (label < old) for name, label in labels.items()}
        return Classes({**labels, background: 0})

    def _entries(self, part: Annotations, classes: Classes) -> Iterator[Entry]:
        yield from (Count(name, amount) for name, amount in part.left_out.items())
        labels = np.array([classes.labels.get(name, _NOT_CHOSEN) for name in part.classes])
        most = int(np.bincount(np.frombuffer(part.owners, np.int64)).max(initial=0))
        for image, boxes in part.by_image():
            if isinstance(image, Reject):
                yield image
                continue
            boxes[:, CLASS] = labels[boxes[:, CLASS].astype(np.intp)]
            chosen = boxes[boxes[:, CLASS] != _NOT_CHOSEN]
            if len(chosen) < len(boxes):
                yield Count("boxes left out, of classes that --classes lacks", len(boxes) - len(chosen))
            if not len(chosen) and self._trainer.no_box is None:
                yield Count(f"images left out that have no box, as {self._trainer.name} expects")
            elif 0 < self._rows < len(chosen) and self._choices.overflow == "fail":
                yield Reject(
                    image.origin,
                    f"{image.file_name} has {len(chosen):,} boxes, more than {self._rows:,}; "
                    f"add --max-boxes {most} to hold those of every image, or --overflow truncate",
                )
            else:
                yield self._picture(image, chosen)

    def _picture(self, image: AnnotatedImage, boxes: Array) -> Picture:
        kept = boxes[: self._rows] if self._rows > 0 else boxes
        counts = {
            "boxes": len(kept),
            "boxes cut off by --max-boxes": len(boxes) - len(kept),
            "images that have no box": int(not len(kept)),
        }
        if self._field.is_integer:
            rounded = np.rint(kept)
            counts["boxes rounded to whole pixels"] = int((rounded != kept).any(axis=1).sum())
            kept = rounded
        counts["boxes with no area"] = int((kept[:, 2:4] == kept[:, :2]).any(axis=1).sum())
        if image.size:
            outside = (kept[:, :2] < 0) | (kept[:, 2:4] > image.size)
            counts["boxes that reach outside their image"] = int(outside.any(axis=1).sum())
        if "iscrowd" not in self._columns:
            counts["crowds stored as plain boxes (--skip-crowds leaves them out)"] = int(
                kept[:, IS_CROWD].sum()
            )
        stored = kept if len(kept) else np.array([self._trainer.no_box], np.float64)
        padded = np.vstack([stored, np.tile(_PADDING, (max(self._rows - len(stored), 0), 1))])
        values = {"annotation": padded[:, self._order], "img_id": image.id, "box_count": len(kept)}
        counts = {name: amount for name, amount in counts.items() if amount}
        return Picture(image.name, image.file_name, values, image.origin, image.size, counts)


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


def _inputs(part: Annotations) -> Iterator[PathLike]:
    yield from part.files
    yield from part.tree.inputs(image.name for image in part.images if isinstance(image, AnnotatedImage))
