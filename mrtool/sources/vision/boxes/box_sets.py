"""A set of boxes as samples, so that it can become the set of another detector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mrtool.errors import UsageError
from mrtool.format.header import Header
from mrtool.inputs.trees import Folder
from mrtool.model.chunks import Chunk, Reject, Task
from mrtool.model.contracts import BOXES, MASKS, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import BOX_COLUMNS
from mrtool.model.schema import Schema
from mrtool.model.schema_files import box_contract_like, contracts, load_template
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.vision.drawings import BadAnnotationError, Drawing
from mrtool.sources.vision.options import BoxOptions
from mrtool.sources.vision.planner import Parsed, Planner
from mrtool.sources.vision.sample import Entry, HeldFile, ImageFile, ImageSample, Samples
from mrtool.sources.vision.target import box_target


def is_for_other_trainer(header: Header, request: Request) -> bool:
    """Whether a set holds the boxes of one trainer, and the chosen schema is that of another."""
    wanted = request.schema.contract if request.schema and not request.columns else None
    own = _contract_of(header.schema, Metadata.from_json(header.metadata))
    return bool(own and wanted and wanted.records in (BOXES, MASKS) and wanted.name != own.name)


def for_other_trainer(copy: Plan, request: Request) -> Plan:
    """The plan that lays out for the chosen schema the rows that `copy` would store as they are."""
    own = _contract_of(copy.schema, copy.metadata)
    assert own
    if "image" not in copy.schema:
        raise UsageError("The set has no field image, so its boxes cannot be laid out for another trainer.")
    # The images were checked when the set was made, and its boxes lie on their stored pixels.
    options = BoxOptions(check="header", exif="report")
    has_masks = "mask" in copy.schema and "mask_shape" in copy.schema
    target = box_target(options, request, has_outlines=has_masks)
    names = list(map(str, copy.metadata.classes or ()))
    parser = _RowParser(own, copy.metadata.boxes.field or "annotation", names, bool(target.outlines))
    parts = {name: [Samples(Folder(Path()), partial(parser.read, list(t)))] for name, t in copy.parts.items()}
    first = int(own.background)
    if not names:
        last = max((int(name) for (samples,) in parts.values() for name in samples.rows), default=first)
        names = list(map(str, range(last + 1)))
    found = Parsed(parts, notes=list(copy.notes))
    plan = Planner(replace(options, classes=names[first:]), request, target, found).plan()
    settings = replace(plan.metadata.settings, source="mindrecord")
    return replace(plan, inputs=copy.inputs, metadata=replace(plan.metadata, settings=settings))


def _contract_of(schema: Schema, metadata: Metadata) -> Contract | None:
    """The trainer that the header records, or else the one whose own script writes these fields."""
    field = metadata.boxes.field or "annotation"
    shape = (schema[field].shape or ()) if field in schema else ()
    if len(shape) != 2 or shape[1] not in (len(BOX_COLUMNS) - 1, len(BOX_COLUMNS)):
        return None
    alike = (own for own in contracts(BOXES).values() if own.box_columns == metadata.boxes.columns)
    guess = box_contract_like(shape[1], schema.names)
    if metadata.boxes.columns is None:
        fields = load_template(guess.name).resolve().fields
        return (
            guess if all(own.name in schema and schema[own.name].type == own.type for own in fields) else None
        )
    if metadata.boxes.columns == guess.box_columns:
        return contracts(BOXES).get(metadata.settings.trainer or "", guess)
    return next(alike, None)


@dataclass(frozen=True)
class _RowParser:
    contract: Contract
    field: str
    names: Sequence[str]
    keeps_masks: bool

    def read(self, tasks: Sequence[Task]) -> Iterator[Entry]:
        return (entry for task in tasks for entry in task.convert(self._samples))

    def _samples(self, rows: Chunk) -> Iterator[Entry]:
        ids = rows.values("img_id")
        for row, (name, id) in enumerate(zip(rows.values("file_name"), ids)):
            try:
                drawing: Drawing | str = self._drawing(
                    rows, row, None if id is None else int(np.ravel(id)[0])
                )
            except BadAnnotationError as error:
                drawing = str(error)
            if isinstance(drawing, str):
                yield Reject(rows.where(row), drawing)
                continue
            data = bytes(_cell(rows, "image", row))
            image = ImageFile("", name or "", HeldFile(partial(bytes, data), len(data)))
            yield ImageSample(image, rows.where(row), drawing=drawing)

    def _drawing(self, rows: Chunk, row: int, id: int | None) -> Drawing:
        columns = self.contract.box_columns or []
        drawing, masks = Drawing(id=id, outlines=[] if self.keeps_masks else None), None
        if "mask_shape" in rows.columns:
            shape = _cell(rows, "mask_shape", row).tolist()
            if shape == self.contract.instance_masks.evaluation_shape:
                raise BadAnnotationError("it was made for scoring, and holds no boxes and no masks")
            masks = _cell(rows, "mask", row).reshape(shape) if self.keeps_masks else None
        for place, values in enumerate(_cell(rows, self.field, row).reshape(-1, len(columns)).tolist()):
            box = dict(zip(columns, values))
            corners, label = [box[name] for name in BOX_COLUMNS[:4]], int(box["class"])
            # Padding has the class -1, and the row that stands in for no box has the background's.
            if label < self.contract.background and not any(corners):
                continue
            if not self.contract.background <= label < (len(self.names) or label + 1):
                raise BadAnnotationError(f"a box has the class {label}, which {self.contract.name} has not")
            name = self.names[label] if self.names else str(label)
            drawing.add_box(name, corners, bool(box.get("iscrowd")), None if masks is None else masks[place])
        return drawing


def _cell(rows: Chunk, field: str, row: int) -> Array:
    column = rows.columns[field]
    return np.asarray(column.row(row) if isinstance(column, Ragged) else column[row])
