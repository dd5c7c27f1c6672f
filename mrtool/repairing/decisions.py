"""Deciding how to read each field, and refusing to go on where that would be a guess or a loss."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mrtool._util.display import listed
from mrtool.checks.findings import ERROR
from mrtool.errors import DataError, UsageError
from mrtool.inspection.dtypes.verdicts import CERTAIN, Reading, Verdict
from mrtool.inspection.measurements import Facts
from mrtool.inspection.report import Report
from mrtool.inspection.rules.values import describe_verdict
from mrtool.model.schema import Schema

DTYPES = (
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float32", "float64",
)  # fmt: skip
_COST_ROWS = {
    "truncated",
    "shard-missing",
    "checksum-mismatch",
    "corrupt",
    "empty-array",
    "shape-mismatch",
    "bad-image",
}
_BEYOND_REPAIR = {"encrypted", "unsupported-schema", "unreadable-mode"}

Readings = Mapping[str, Sequence[Reading]]


def check_choices(schema: Schema, stored_as: Mapping[str, str]) -> None:
    arrays = [field.name for field in schema.fields if field.is_array]
    for name, dtype in stored_as.items():
        if name not in arrays:
            raise UsageError(
                f"--stored-as names {name}, but the array fields are {listed(arrays, 20) or 'none'}."
            )
        if dtype not in DTYPES:
            raise UsageError(f"--stored-as takes one of {', '.join(DTYPES)}, not {dtype!r}.")


def check_repairable(report: Report, *, has_rows: bool) -> None:
    for found in report.findings:
        if found.severity == ERROR and (found.code in _BEYOND_REPAIR or not has_rows):
            fix = found.fix if found.fix[0].isupper() else f"Run: {found.fix}"
            raise DataError(f"The set cannot be repaired. {found.message} {fix}")


def check_nothing_is_lost(report: Report, stored_as: Mapping[str, str]) -> None:
    for found in report.findings:
        if found.code in _COST_ROWS and not (found.code == "shape-mismatch" and found.field in stored_as):
            raise DataError(f"{found.message} Rows are dropped only with --salvage, so nothing was written.")


def choose_readings(facts: Facts, stored_as: Mapping[str, str]) -> Readings:
    """The readings of each field that holds another dtype, by the evidence or by the user's word."""
    verdicts = facts.verdicts_given(stored_as)
    if unsettled := [verdict for verdict in verdicts if not verdict.is_settled]:
        raise DataError(" ".join(_questions(unsettled, facts.rows)))
    readings: dict[str, list[Reading]] = {}
    for verdict in verdicts:
        readings.setdefault(verdict.field.name, []).append(verdict.reading)
    return readings


def _questions(verdicts: Sequence[Verdict], rows: int) -> Iterator[str]:
    for verdict in verdicts:
        field = verdict.field
        sound = f", or --stored-as {field.name}={field.type} if it is sound"
        yield describe_verdict(verdict, rows)
        yield f"For example, {verdict.example}."
        yield f"Add --stored-as {field.name}={verdict.reading.dtype}{'' if verdict.confidence == CERTAIN else sound}."
    yield "Nothing was written."
