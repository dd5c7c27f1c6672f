"""Which checks a set and an expected schema call for."""

from __future__ import annotations

from collections.abc import Iterator

from mrtool.inspection.dtypes.verdicts import POSSIBLE
from mrtool.inspection.findings import Finding, finding
from mrtool.inspection.measurements import Facts
from mrtool.inspection.preflight.boxes import BoxCheck
from mrtool.inspection.preflight.faults import RowCheck
from mrtool.inspection.preflight.labels import LabelCheck
from mrtool.inspection.preflight.masks import InstanceMaskCheck, MaskCheck
from mrtool.inspection.preflight.names import name_findings
from mrtool.inspection.preflight.tokens import TokenCheck
from mrtool.model.contracts import TEXTS, Contract
from mrtool.model.metadata import TokenizerIdentity
from mrtool.model.roles import ENDS, IDS, label_field, token_fields
from mrtool.model.schema import Schema
from mrtool.model.schema_files import SchemaTemplate
from mrtool.model.token_rows import TokenRows


class Preflight:
    """The checks of one set. Its `meters` must see every row before `findings` is asked."""

    def __init__(self, facts: Facts, template: SchemaTemplate, tokenizer: TokenizerIdentity | None) -> None:
        self._facts, self._template, self._tokenizer = facts, template, tokenizer
        self._contract = template.contract
        chosen = f"--schema {template.builtin}" if template.builtin else "this --schema"
        self._fix = f"Make the set again from its source, by mrtool convert with {chosen}."
        self.meters: list[RowCheck] = list(self._checks(facts.schema)) if facts.schema else []

    @property
    def could_judge_values(self) -> bool:
        """Values that were stored in a wrong dtype are not those that were meant."""
        return bool(self._facts.fields) and all(v.confidence == POSSIBLE for v in self._facts.verdicts)

    @property
    def coverage(self) -> dict[str, bool]:
        """Whether each check that applies was made."""
        made = {"what the values mean to the trainer": self.could_judge_values} if self.meters else {}
        if any(isinstance(meter, TokenCheck) for meter in self.meters):
            is_known = self._vocabulary() is not None
            made["the vocabulary" + " (give --tokenizer)" * (not is_known)] = (
                is_known and self.could_judge_values
            )
        return made

    def allows(self, found: Finding) -> bool:
        """Whether a general finding holds for this trainer, which may itself ask for rows of any length."""
        entry = self._template.resolve().to_json().get(found.field or "", {}) if self._contract else {}
        return found.code != "variable-shape" or -1 not in entry.get("shape", ())

    def findings(self) -> Iterator[Finding]:
        facts = self._facts
        if self.could_judge_values:
            for meter in self.meters:
                yield from meter.findings(facts.rows)
        if self._contract:
            yield from name_findings(facts, self._contract)
        given, recorded = self._tokenizer, facts.metadata.tokenizer
        if (
            given
            and recorded.name
            and (given.sha256, given.vocab_size) != (recorded.sha256, recorded.vocab_size)
        ):
            yield finding(
                "other-tokenizer",
                f"The set was made with the tokenizer {recorded.name}, whose files differ from those of {given.name}.",
                "Unless the two give the same ids, make the set again with this --tokenizer.",
            )

    def _checks(self, schema: Schema) -> Iterator[RowCheck]:
        contract, metadata, expected = self._contract, self._facts.metadata, self._template.fields
        if contract and contract.records not in TEXTS:
            yield from self._picture_checks(schema, contract)
            return
        # A trainer never reads a field that it does not expect, but its config may add the ends.
        wanted = {*token_fields(expected, metadata), ENDS}
        fields = {role: name for role, name in TokenRows(schema, metadata).fields.items() if role in wanted}
        if IDS in fields:
            yield TokenCheck(fields, contract, self._vocabulary(), self._fix)
        label = label_field(schema)
        if label and label.is_integer and label.name in expected:
            classes = metadata.class_names(label.name) or metadata.classes or ()
            yield LabelCheck(label.name, len(classes), self._fix)

    def _picture_checks(self, schema: Schema, contract: Contract) -> Iterator[RowCheck]:
        """A field that lacks the expected form is reported as such, and its values are not judged."""
        metadata, instances = self._facts.metadata, contract.instance_masks
        files = [field.name for field in schema.fields if field.type == "bytes"]
        arrays = {field.name: field for field in schema.fields if field.is_array}
        image = next((name for name in (contract.image_field or "image",) if name in files), None)
        if contract.mask_field and contract.mask_field in files:
            yield MaskCheck(contract.mask_field, image, len(metadata.classes or ()), self._fix)
        boxes = arrays.get(metadata.boxes.field or "annotation")
        if boxes and contract.box_columns and (boxes.shape or ())[1:] == (len(contract.box_columns),):
            yield BoxCheck(boxes.name, image, contract, metadata, self._fix)
            if instances.field in files and instances.shape_field in arrays and boxes.is_variable:
                yield InstanceMaskCheck(instances, boxes, image, self._fix)

    def _vocabulary(self) -> tuple[int, str] | None:
        tokenizer = self._tokenizer or self._facts.metadata.tokenizer
        size = tokenizer.vocab_size
        return (size, f"{tokenizer.name or 'its tokenizer'}, which has {size:,} ids") if size else None
