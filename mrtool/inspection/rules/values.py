"""Rules about what the rows hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mrtool._util.display import counted
from mrtool.checks.faults import Affected
from mrtool.checks.findings import Finding, finding, share
from mrtool.inspection.dtypes.verdicts import CERTAIN, LIKELY, POSSIBLE, Verdict
from mrtool.inspection.fields import FieldMeter
from mrtool.inspection.measurements import Facts


def wrong_dtypes(facts: Facts) -> Iterator[Finding]:
    for verdict in facts.verdicts:
        name = verdict.field.name
        asked = [] if verdict.is_settled else ["--stored-as", f"{name}={verdict.reading.dtype}"]
        message = describe_verdict(verdict, facts.rows)
        if verdict.confidence == LIKELY:
            message += (
                f" If the stored values are meant, repair with --stored-as {name}={verdict.field.type}."
            )
        elif verdict.confidence == POSSIBLE:
            message += " If the stored values are meant, nothing needs to be done."
        yield finding(
            "doubtful-dtype" if verdict.confidence == POSSIBLE else verdict.code,
            message,
            facts.remedies.repair(*asked),
            field=name,
            rows=verdict.rows,
            example=verdict.example,
            confidence=verdict.confidence,
        )


def describe_verdict(verdict: Verdict, all_rows: int) -> str:
    field = verdict.field
    verb = {CERTAIN: "holds", POSSIBLE: "may hold"}.get(verdict.confidence, "very likely holds")
    question = f" But {verdict.open_question}." if verdict.open_question else ""
    if verdict.code == "packed-integers" and field.is_variable and verdict.confidence != POSSIBLE:
        question += " Values that did not fill a row's last word were dropped by the writer, and are gone."
    return (
        f"Field {field.name} is {field.type}, but {verb} {verdict.reading.dtype} values in "
        f"{share(verdict.rows, all_rows)}: {verdict.evidence}.{question}"
    )


def wrong_shapes(facts: Facts) -> Iterator[Finding]:
    for name, meter in facts.fields.items():
        if rows := _unexplained_rows(facts, meter):
            yield finding(
                "shape-mismatch",
                f"Field {name} is {meter.field.type_and_shape}, but has another number of values in "
                f"{share(rows, facts.rows)}. MindDataset fails there, or cuts the row. If you know the dtype "
                f"that was written, add --stored-as {name}=DTYPE; otherwise those rows are dropped.",
                facts.remedies.repair("--salvage"),
                field=name,
                **{**meter.misshapen.details, "rows": rows},
            )


def values_out_of_range(facts: Facts) -> Iterator[Finding]:
    for name, meter in facts.fields.items():
        if rows := meter.too_large.rows:
            yield finding(
                "value-out-of-range",
                f"Field {name} holds a value too large for {meter.field.type} in {share(rows, facts.rows)}. "
                "MindDataset fails there, or gives a wrong number.",
                facts.remedies.repair(),
                field=name,
                **meter.too_large.details,
            )


def empty_arrays(facts: Facts) -> Iterator[Finding]:
    for name, meter in facts.fields.items():
        if rows := meter.empty.rows:
            yield finding(
                "empty-array",
                f"Field {name} is empty in {share(rows, facts.rows)}, where MindDataset gives one arbitrary "
                "number or fails. Write the set again with a placeholder there, or drop those rows.",
                facts.remedies.repair("--salvage"),
                field=name,
                **meter.empty.details,
            )


def values_not_finite(facts: Facts) -> Iterator[Finding]:
    misread = {verdict.field.name for verdict in facts.verdicts}
    for name, meter in facts.fields.items():
        if meter.not_finite.rows and name not in misread:
            yield finding(
                "not-finite",
                f"Field {name} holds NaN or infinity in {share(meter.not_finite.rows, facts.rows)}.",
                "Make sure that the trainer expects them.",
                field=name,
                **meter.not_finite.details,
            )


def variable_shapes(facts: Facts) -> Iterator[Finding]:
    if facts.schema is None:
        return
    for field in facts.schema.fields:
        if not field.is_variable:
            continue
        lengths = facts.fields[field.name].lengths if field.name in facts.fields else None
        message = f"Field {field.name} is {field.type_and_shape}"
        if lengths and 0 < lengths.least == lengths.most:
            message += f", although every row holds {counted(lengths.most, 'value')}."
            fix = facts.remedies.repair("--fix-shapes")
        else:
            message += f", with {lengths.least:,} to {lengths.most:,} values per row" if lengths else ""
            message += ". Graph mode and data sinking recompile or fail when shapes vary."
            fix = "Pad the rows to one length, when you convert or in the pipeline."
            if field.name in (facts.metadata.boxes.field, "annotation"):
                fix = "Nothing needs to be done for the detectors of the model zoo, which pad the boxes themselves."
        yield finding("variable-shape", message, fix, field=field.name)


RULES = (wrong_dtypes, wrong_shapes, values_out_of_range, empty_arrays, values_not_finite, variable_shapes)


def bad_images(facts: Facts, bad: Mapping[str, Affected]) -> Iterator[Finding]:
    for name, affected in bad.items():
        if affected.rows:
            yield finding(
                "bad-image",
                f"Field {name} holds an image that vision.Decode fails on, or decodes wrongly, in "
                f"{share(affected.rows, facts.rows)}. Write the set again with sound ones, or drop those rows.",
                facts.remedies.repair("--salvage", "--images"),
                field=name,
                **affected.details,
            )


def _unexplained_rows(facts: Facts, meter: FieldMeter) -> int:
    """The rows of a wrong size, less those that a wrong dtype accounts for."""
    sure = [v for v in facts.verdicts if v.field == meter.field and v.confidence != POSSIBLE]
    if meter.field.is_variable and any(verdict.code != "interleaved-zeros" for verdict in sure):
        return 0
    return meter.misshapen.rows - sum(verdict.rows for verdict in sure if verdict.confidence == CERTAIN)
