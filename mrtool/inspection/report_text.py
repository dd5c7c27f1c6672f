"""A report as lines and tables of plain text, which the terminal and the page both show."""

from __future__ import annotations

from collections import Counter

from mrtool._util.display import counted, format_size, listed
from mrtool.checks.findings import SEVERITIES
from mrtool.dataset.mindspore_limits import memory_line
from mrtool.inspection.contents import ClassCounts, Tokens
from mrtool.inspection.fields import FieldReport
from mrtool.inspection.images import ImageStatistics
from mrtool.inspection.report import Report
from mrtool.inspection.spread import Summary
from mrtool.inspection.survey import Survey

Table = list[tuple[str, ...]]


def headline(report: Report) -> str:
    shards = counted(len(report.shards), "shard")
    parts = [f"{counted(report.rows, 'row')} in {shards}" if report.version else shards]
    parts.append(f"{format_size(report.bytes_on_disk)} on disk")
    if report.bytes_per_sample:
        parts.append(f"{format_size(report.bytes_per_sample)} per sample")
    return ", ".join(parts)


def layout(report: Report) -> str | None:
    if report.geometry is None:
        return None
    return (
        f"Format {report.version}, {report.geometry}, index fields: {listed(report.index_fields) or 'none'}"
    )


def tally(report: Report) -> str:
    counts = Counter(found.severity for found in report.findings)
    parts = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    if counts.keys() <= {"note"}:
        parts.insert(0, "No faults in headers and indexes" if report.quick else "No faults found")
    return ", ".join(parts)


def coverage(report: Report) -> list[str]:
    pairs = (("Checked", report.checked), ("Not checked", report.unchecked))
    return [f"{label}: {'; '.join(checks)}." for label, checks in pairs if checks]


def fields_table(report: Report) -> Table:
    """The table of fields, with its heading. Columns that no field fills are left out."""
    heading = ("Field", "Type", "Bytes per sample", "Share", "Length", "Values")
    rows = [_field_row(name, field) for name, field in report.fields.items()]
    kept = [place for place, column in enumerate(zip(*rows)) if any(column)]
    return [tuple(row[place] for place in kept) for row in (heading, *rows)] if rows else []


def space_parts(report: Report) -> dict[str, int]:
    """The bytes of all files, by what they are for."""
    space = report.space
    values = sum(field.bytes or 0 for field in report.fields.values())
    # The rows of a damaged shard may be neither values nor framing.
    is_whole = all(f.bytes_per_sample for f in report.fields.values()) and values <= space.records
    is_whole &= not {"truncated", "corrupt", "checksum-mismatch"} & {found.code for found in report.findings}
    records = (
        {"values": values, "record framing": space.records - values}
        if is_whole
        else {"records": space.records}
    )
    rest = {
        "headers": space.headers,
        "padding": space.padding,
        "index": space.index,
        "unreadable": space.unreadable,
    }
    return {name: size for name, size in {**records, **rest}.items() if size}


def estimates(report: Report) -> str | None:
    space = report.space
    if not report.rows:
        return None
    tfrecord = f", and about {format_size(space.as_tfrecord)} as TFRecord" if space.as_tfrecord else ""
    return f"The set would take about {format_size(space.compacted)} compacted{tfrecord}."


def memory(report: Report) -> str | None:
    return memory_line(report.minddataset_bytes) if report.minddataset_bytes and report.rows else None


def tokens_line(tokens: Tokens) -> str:
    documents = f" Documents: {tokens.documents}" if tokens.documents else ""
    return (
        f"{tokens.field} holds {_spread(tokens.lengths)} tokens per row, and is {percent(tokens.padding_share)} "
        f"padding ({tokens.padding_told_by}).{documents}"
    )


def classes_line(classes: ClassCounts) -> str:
    least, most = min(classes.counts.values()), max(classes.counts.values())
    sizes = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    return f"{classes.field} has {counted(len(classes.counts), 'class', 'classes')}, of {sizes} {classes.unit} each."


def image_lines(name: str, images: ImageStatistics) -> list[str]:
    mean, std = (", ".join(f"{value:.5g}" for value in values) for values in (images.mean, images.std))
    return [
        f"{name} is {_spread(images.widths)} pixels wide and {_spread(images.heights)} high.",
        f"vision.Normalize(mean=[{mean}], std=[{std}])",
    ]


def together(survey: Survey) -> list[str]:
    if survey.readable_together:
        return ["MindDataset can read them in one list."]
    lines = ["MindDataset cannot read them all in one list."]
    if len(survey.groups) == 1 and len(survey.groups[0]) == len(survey.sets):
        return ["Their headers agree, so MindDataset can read them in one list once the errors are fixed."]
    return lines + [f"These agree: {listed(group)}." for group in survey.groups if len(group) > 1]


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _field_row(name: str, field: FieldReport) -> tuple[str, ...]:
    return (
        name,
        f"{field.type} {list(field.shape)}" if field.shape else field.type,
        _spread(field.bytes_per_sample),
        "" if field.share is None else percent(field.share),
        _spread(field.lengths),
        "" if field.min is None or field.max is None else _range(field.min, field.max),
    )


def _spread(summary: Summary | None) -> str:
    if summary is None:
        return ""
    median = "" if summary.min == summary.max else f" (median {summary.median:,})"
    return _range(summary.min, summary.max) + median


def _range(least: float, most: float) -> str:
    low, high = (f"{number:,}" if isinstance(number, int) else f"{number:.4g}" for number in (least, most))
    return low if least == most else f"{low} to {high}"
