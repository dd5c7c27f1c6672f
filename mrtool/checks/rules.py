"""Which checks the rows of a set must pass. `convert` and `inspect --schema` both ask here."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from mrtool.checks.boxes import BoxCheck
from mrtool.checks.faults import CheckedRows, Fault, RowCheck, Sightings
from mrtool.checks.findings import Finding
from mrtool.checks.masks import InstanceMaskCheck, MaskCheck
from mrtool.checks.tokens import TokenCheck, Vocabulary
from mrtool.model.contracts import TEXTS, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Ragged
from mrtool.model.roles import ENDS, IDS, label_field, token_fields
from mrtool.model.schema import Schema
from mrtool.model.token_rows import TokenRows


@dataclass(frozen=True)
class Rules:
    checks: tuple[RowCheck, ...]

    @classmethod
    def of(
        cls,
        schema: Schema,
        metadata: Metadata,
        expected: Collection[str],
        contract: Contract | None,
        vocabulary: Vocabulary | None,
        *,
        only_errors: bool = False,
    ) -> Rules:
        """`expected` are the fields that the trainer reads."""
        if contract and contract.records not in TEXTS:
            return cls(tuple(_picture_checks(schema, metadata, contract)))
        checks: list[RowCheck] = []
        # A trainer never reads a field that it does not expect, but its config may add the ends.
        wanted = {*token_fields(expected, metadata), ENDS}
        fields = {role: name for role, name in TokenRows(schema, metadata).fields.items() if role in wanted}
        # A field that is merely named ids may hold any numbers.
        if IDS in fields and (contract or vocabulary or fields[IDS] != "ids"):
            checks.append(TokenCheck(fields, contract, vocabulary, only_errors))
        label = label_field(schema)
        if label and label.is_integer and label.name in expected:
            classes = metadata.class_names(label.name) or metadata.classes or ()
            checks.append(LabelCheck(label.name, len(classes)))
        return cls(tuple(checks))

    def look_at(self, rows: CheckedRows) -> CheckedRows:
        for check in self.checks:
            check.look_at(rows)
        return rows

    def findings(self, seen: Sightings, all_rows: int) -> list[Finding]:
        return [found for check in self.checks for found in check.findings(seen, all_rows)]


@dataclass(frozen=True)
class LabelCheck:
    """Whether the label of each row is one of the set's classes."""

    field: str
    classes: int
    """The number is 0 if the header names none."""

    def look_at(self, rows: CheckedRows) -> None:
        name, labels = self.field, rows.flat(self.field)
        seen = f"{name} is negative, which usually means that a row has no label."
        faults = {
            Fault("doubtful-labels", name, seen, "Do not train or score on those rows."): labels.values < 0
        }
        if self.classes:
            seen = f"{name} is past the {self.classes:,} classes that the header names."
            faults[Fault("class-out-of-range", name, seen)] = labels.values >= self.classes
        for fault, is_bad in faults.items():
            rows.note_values(fault, Ragged(is_bad, labels.offsets), lambda at: f"has {labels.values[at]}")

    def findings(self, seen: Sightings, all_rows: int) -> Iterator[Finding]:
        return seen.findings([self.field], all_rows)


def _picture_checks(schema: Schema, metadata: Metadata, contract: Contract) -> Iterator[RowCheck]:
    """A field that lacks the expected form is reported as such, and its values are not judged."""
    instances = contract.instance_masks
    files = [field.name for field in schema.fields if field.type == "bytes"]
    arrays = {field.name: field for field in schema.fields if field.is_array}
    image = next((name for name in (contract.image_field or "image",) if name in files), None)
    if contract.mask_field and contract.mask_field in files:
        yield MaskCheck(contract.mask_field, image, len(metadata.classes or ()))
    boxes = arrays.get(metadata.boxes.field or "annotation")
    if boxes and contract.box_columns and (boxes.shape or ())[1:] == (len(contract.box_columns),):
        yield BoxCheck(boxes.name, image, contract, metadata)
        if instances.field in files and instances.shape_field in arrays and boxes.is_variable:
            yield InstanceMaskCheck(instances, boxes, image)
