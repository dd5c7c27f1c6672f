"""The parts of the page, in the order in which it shows them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mrtool._util.display import counted, format_size, listed
from mrtool.checks.findings import ERROR, NOTE, WARNING, Finding
from mrtool.inspection import report_text
from mrtool.inspection.contents import ClassCounts
from mrtool.inspection.images import ImageStatistics
from mrtool.inspection.page.charts import bars, histogram
from mrtool.inspection.page.markup import Content, Html, shortened, tag, worded
from mrtool.inspection.report import Report
from mrtool.inspection.survey import Survey

# These keep the page small, whatever the set. The JSON report has no such limits.
_FINDINGS, _FIELDS, _LARGEST_FIELDS, _CHARTS, _CLASSES, _SETS = 40, 100, 8, 6, 30, 200


def overview(survey: Survey) -> Html:
    rows = [(r.path, report_text.headline(r), report_text.tally(r)) for r in survey.sets]
    return tag(
        "section",
        tag("h1", counted(len(survey.sets), "set")),
        (tag("p", line) for line in report_text.together(survey)),
        _findings(survey.findings),
        _table([("Set", "Size", "Findings"), *rows], _SETS),
    )


def set_section(report: Report, samples: Content) -> Html:
    return tag(
        "section",
        tag("h1", report.path),
        tag("p", report_text.headline(report), class_="lead"),
        tag("p", report_text.layout(report), class_="quiet"),
        tag("h2", "Findings"),
        tag("p", report_text.tally(report), class_="sound" if report.ok else "unsound"),
        _findings(report.findings),
        (tag("p", line, class_="quiet") for line in report_text.coverage(report)),
        _part("Samples", samples),
        _part("Images", _images(report)),
        _part("Where the bytes go", _space(report)),
        _part("Fields", _table(report_text.fields_table(report), _FIELDS)),
        _part("Lengths", list(_lengths(report))),
        _part("Classes", _classes(report.classes) if report.classes else None),
    )


def _part(title: str, content: Content) -> Content:
    return [tag("h2", title), content] if content else None


def finding_box(found: Finding, link: Content = None) -> Html:
    severity = worded(found.severity, {ERROR: "错误", WARNING: "警告", NOTE: "提示"}[found.severity])
    fix = tag("span" if found.fix[0].isupper() else "code", shortened(found.fix, 2000))
    return tag(
        "div",
        tag("b", f"{severity}: {found.code}"),
        tag("p", shortened(found.message, 1000)),
        found.example and tag("p", worded("Example: ", "示例："), tag("code", shortened(found.example, 500))),
        tag("p", worded("Fix: ", "修复："), fix),
        link,
        class_=f"finding {found.severity}",
    )


def _findings(findings: Sequence[Finding]) -> Content:
    return [map(finding_box, findings[:_FINDINGS]), _more(len(findings) - _FINDINGS)]


def _space(report: Report) -> Content:
    parts = report_text.space_parts(report)
    if not parts:
        return None
    if values := parts.pop("values", 0):
        largest = sorted(report.fields.items(), key=lambda item: -(item[1].bytes or 0))[:_LARGEST_FIELDS]
        fields = {f"field {name}": field.bytes or 0 for name, field in largest}
        rest = values - sum(fields.values())
        parts = {**fields, **({"other fields": rest} if rest else {}), **parts}

    def describe(size: int) -> str:
        return f"{format_size(size)} · {report_text.percent(size / report.bytes_on_disk)}"

    return [
        bars(parts, describe),
        tag("p", report_text.estimates(report)),
        tag("p", report_text.memory(report)),
    ]


def _images(report: Report) -> Content:
    return [
        [(tag("p", line) for line in report_text.image_lines(name, found)), _sides(name, found)]
        for name, found in report.images.items()
    ]


def _sides(name: str, found: ImageStatistics) -> Html:
    spreads = {f"Widths in {name}": found.widths, f"Heights in {name}": found.heights}
    return tag("div", (histogram(title, s) for title, s in spreads.items() if s.min < s.max), class_="charts")


def _lengths(report: Report) -> Iterator[Content]:
    spreads = {}
    if tokens := report.tokens:
        yield tag("p", report_text.tokens_line(tokens))
        spreads[f"Tokens in {tokens.field}, without padding"] = tokens.lengths
    classes = report.classes
    for name, field in report.fields.items():
        if classes and classes.boxes_a_picture and name == classes.field:
            spreads["Boxes per image, without padding"] = classes.boxes_a_picture
        elif field.lengths:
            spreads[f"Values in {name}"] = field.lengths
        elif field.type in ("bytes", "string") and field.bytes_per_sample:
            spreads[f"Bytes in {name}"] = field.bytes_per_sample
    if charts := [histogram(title, spread) for title, spread in spreads.items() if spread.min < spread.max]:
        yield tag("div", charts[:_CHARTS], class_="charts")


def _classes(classes: ClassCounts) -> Content:
    counts, note = {name: count for name, count in classes.counts.items() if count}, ""
    empty = [shortened(name, 40) for name in classes.counts if name not in counts]
    if len(counts) > _CLASSES:
        ranked = sorted(counts.items(), key=lambda item: -item[1])
        counts = dict(ranked[: _CLASSES // 2] + ranked[-_CLASSES // 2 :])
        note = f" These are the {_CLASSES // 2} largest and the {_CLASSES // 2} smallest."
    absent = f"{counted(len(empty), 'class has', 'classes have')} no {classes.unit}: {listed(empty, 12)}."
    return [
        tag("p", report_text.classes_line(classes) + note),
        bars(counts, "{:,}".format),
        tag("p", absent) if empty else None,
    ]


def _table(table: report_text.Table, limit: int) -> Content:
    if not table:
        return None
    heading, *rows = table
    lines = (tag("tr", (tag("td", shortened(cell, 200)) for cell in row)) for row in rows[:limit])
    element = tag("table", tag("tr", (tag("th", cell) for cell in heading)), lines)
    return [tag("div", element, class_="wide"), _more(len(rows) - limit)]


def _more(count: int) -> Html | None:
    return tag("p", f"{count:,} more are in the --json report.", class_="quiet") if count > 0 else None
