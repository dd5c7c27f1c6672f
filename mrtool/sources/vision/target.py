"""What a schema asks of samples. It is settled first, so that a wrong one is refused before any is read."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mrtool._util.display import listed
from mrtool.errors import Advice, UsageError
from mrtool.model.contracts import BOXES, MASKS, Contract
from mrtool.model.metadata import BoxFormat, MaskFormat, Metadata
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import SchemaTemplate, box_contract_like, contracts
from mrtool.pipeline.contract import Request
from mrtool.sources.table.choices import names_in
from mrtool.sources.vision.drawings import CLASS_MASK, INSTANCE_MASKS
from mrtool.sources.vision.options import BoxOptions, ImageOptions
from mrtool.sources.vision.outlines import check_library
from mrtool.sources.vision.rows import BoxLayout

IMAGE_COLUMNS = ("image", "file_name", "width", "height")
LABEL_COLUMNS = ("label", "class_name")
_BOX_COLUMNS = ("annotation", "img_id", "box_count")
_MASK_COLUMNS = ("mask", "data", "label")
_KEEPABLE = {
    "file_name": "string", "class_name": "string", "width": "int32", "height": "int32", "img_id": "int32",
    "box_count": "int32",
}  # fmt: skip


class RowTarget:
    """`facts` are what the samples have besides an image: `label`, `boxes`, `outlines` or `mask`."""

    def __init__(
        self,
        options: ImageOptions,
        request: Request,
        template: SchemaTemplate,
        facts: Collection[str],
        kept: Sequence[str] = (),
    ) -> None:
        """The samples also have the `kept` columns."""
        self.notes: list[str] = []
        self._options, self._request = options, request
        taken = set(map(request.column_of, template.fields))
        has_boxes = "boxes" in facts and not taken.isdisjoint(["annotation", "box_count"])
        self.has_ids = "label" not in facts and not has_boxes and _is_mask_taken(template, request, facts)
        """Whether a row has a mask of class ids."""
        self.outlines = None
        """What the outlines of objects are needed for, if they are."""
        if "boxes" in facts and (self.has_ids or "mask" in taken):
            self.outlines = CLASS_MASK if self.has_ids else INSTANCE_MASKS
            self._require_outlines(facts)
        self.offered = [*IMAGE_COLUMNS, *kept]
        if "label" in facts:
            self.offered += LABEL_COLUMNS
        if self.has_ids:
            self.offered += _MASK_COLUMNS
        elif "boxes" in facts:
            self.offered += [*_BOX_COLUMNS, *(["mask", "mask_shape"] if self.outlines else [])]
        self.offered = list(dict.fromkeys(self.offered))
        lacking = [name for name in template.fields if name not in self.offered]
        if template.builtin and lacking and not request.columns:
            raise UsageError(
                f"The schema {template.builtin} has {listed(lacking)}, which this input cannot fill.",
                Advice("For the schema that fits it", schema=None),
            )
        self.template = self._with_kept(template, kept)
        self.contract: Contract | None = None
        self.boxes: BoxLayout | None = None
        if isinstance(options, BoxOptions) and has_boxes:
            self._settle_boxes(options)
        elif self.has_ids:
            self._settle_masks()

    @property
    def has_background(self) -> bool:
        return self.has_ids or bool(self.contract and self.contract.background)

    def resolved(self, **sizes: int) -> tuple[Schema, dict[str, Field]]:
        """The schema, and each of its fields under the column that fills it."""
        schema = self.template.resolve(max_boxes=getattr(self._options, "max_boxes", None), **sizes)
        return schema, self._request.fields_by_column(schema, self.offered)

    def described(self, metadata: Metadata) -> Metadata:
        contract = self.contract
        if contract and self.boxes:
            field = self.resolved()[1]["annotation"].name
            return replace(metadata, boxes=BoxFormat(field=field, columns=contract.box_columns))
        if contract:
            return replace(
                metadata, masks=MaskFormat(field=contract.mask_field, image_field=contract.image_field)
            )
        return metadata

    def _require_outlines(self, facts: Collection[str]) -> None:
        if "outlines" not in facts:
            raise UsageError(
                "This input has boxes, but no masks and no polygons to draw them from.",
                Advice("For boxes alone", schema="faster-rcnn"),
            )
        check_library()

    def _with_kept(self, template: SchemaTemplate, kept: Sequence[str]) -> SchemaTemplate:
        keepable = [name for name in self.offered if name in _KEEPABLE and name not in kept]
        chosen = keepable if names_in(self._options.keep) == ("all",) and not kept else []
        for name in names_in(self._options.keep):
            if name in keepable:
                chosen.append(name)
            elif name != "all" and not kept:
                raise UsageError(f"--keep names the column {name}, but the columns are {listed(keepable)}.")
        added = {name: {"type": _KEEPABLE[name]} for name in chosen if name not in template.fields}
        return replace(template, fields={**template.fields, **added})

    def _settle_masks(self) -> None:
        fields = self.resolved()[1]
        image, mask = fields.get("image") or fields.get("data"), fields.get("mask") or fields.get("label")
        if not (image and mask and image.type == mask.type == "bytes"):
            raise UsageError("A schema for masks has the image and the mask as bytes, as deeplab has.")
        self.contract = replace(contracts(MASKS)["deeplab"], image_field=image.name, mask_field=mask.name)

    def _settle_boxes(self, options: BoxOptions) -> None:
        schema, fields = self.resolved()
        field, image = fields.get("annotation"), fields.get("image")
        if not field or len(field.shape or ()) != 2 or (image and image.type != "bytes"):
            raise UsageError(
                f"A schema for boxes has image as bytes and annotation as an array like [-1, 5], but this has "
                f"{listed(f'{f.name} {f.type_and_shape}' for f in schema.fields)}. "
                f"Use {listed(contracts(BOXES))} or the like."
            )
        rows, width = field.shape or ()
        if options.max_boxes not in (None, rows):
            raise UsageError(f'--max-boxes needs "max_boxes" as the first size in the shape of {field.name}.')
        trainer = contracts(BOXES).get(options.trainer or "") or self.template.contract
        if trainer is None:
            trainer = box_contract_like(width, fields)
            self.notes.append(
                f"The schema is like that of {trainer.name}, so a box is {listed(trainer.box_columns or ())}. "
                "If that is wrong, give --trainer."
            )
        columns = trainer.box_columns or []
        if width != len(columns) or self.template.builtin not in (None, trainer.name):
            raise UsageError(
                f"The schema does not fit {trainer.name}, whose boxes are {listed(columns)}. "
                "Leave out --trainer or --schema."
            )
        most = rows if rows > 0 else trainer.most_boxes if options.overflow == "truncate" else None
        self.contract, self.boxes = trainer, BoxLayout(trainer, field.is_integer, rows, most)


def box_target(options: BoxOptions, request: Request, *, has_outlines: bool) -> RowTarget:
    facts = ["boxes", "outlines"] if has_outlines else ["boxes"]
    return RowTarget(options, request, request.template(options.trainer or "yolov3"), facts)


def _is_mask_taken(template: SchemaTemplate, request: Request, facts: Collection[str]) -> bool:
    entries: Mapping[str, Any] = {request.column_of(name): entry for name, entry in template.fields.items()}
    is_named = "mask" in entries or ("label" in entries and "data" in entries)
    if "mask" in facts:
        return is_named or "label" in entries
    label = entries.get("label")
    return "boxes" in facts and (is_named or (isinstance(label, Mapping) and label.get("type") == "bytes"))
