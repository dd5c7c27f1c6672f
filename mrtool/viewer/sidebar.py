"""What stands beside the rows: the findings, the classes and the lengths, each of which leads to its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from mrtool._util.display import counted
from mrtool.checks.findings import NOTE, Finding
from mrtool.inspection.page.charts import bars, histogram
from mrtool.inspection.page.markup import Content, Html, tag, worded
from mrtool.inspection.page.sections import finding_box
from mrtool.selection.selector import equals
from mrtool.selection.subjects import BOX_COUNT, HEIGHT, SIZE, TOKEN_COUNT, WIDTH
from mrtool.viewer.addresses import Address
from mrtool.viewer.shown_set import ShownSet

_MOST_CLASSES, _MOST_FINDINGS = 1000, 40


def sidebar(shown: ShownSet, address: Address) -> Content:
    home, tallies, count = Address(address.set), shown.tallies, shown.rows.count
    parts = [_classes(shown, home), *_lengths(shown, home)]
    sample = worded(
        f"Counted in {tallies.rows:,} of {count:,} rows.",
        f"以下按 {count:,} 行中的 {tallies.rows:,} 行统计。",
    )
    is_partial = any(parts) and tallies.rows < count
    return [findings(shown, home), tag("p", sample, class_="quiet sample") if is_partial else None, parts]


def findings(shown: ShownSet, home: Address) -> Iterator[Content]:
    assert shown.inspection
    yield tag("h2", worded("Findings", "检查结果"))
    report, outcome = shown.report, shown.inspection.outcome
    if report:
        if all(found.severity == NOTE for found in report.findings):
            yield tag("p", worded("No faults found", "未发现问题"), class_="sound")
        for place, found in enumerate(report.findings[:_MOST_FINDINGS]):
            box = finding_box(found, _finding_link(shown, found, home.but(finding=place)))
            if found.severity == NOTE:
                box = tag("details", tag("summary", found.code, found.field and f": {found.field}"), box)
            yield box
    elif outcome:
        yield tag("p", str(outcome), class_="unsound")
    else:
        seen = shown.inspection.rows_seen
        yield tag(
            "p", worded(f"Checking… {seen:,} rows so far", f"正在检查… 已检查 {seen:,} 行"), class_="quiet"
        )


def _finding_link(shown: ShownSet, found: Finding, address: Address) -> Html | None:
    count = len(shown.rows_of(found)) if found.places else 0
    if not count:
        return None
    if count < (found.rows or 0):
        text = worded(f"Show the first {counted(count, 'row')}", f"查看前 {count:,} 行")
    else:
        text = worded(f"Show {counted(count, 'row')}", f"查看这 {count:,} 行")
    return tag("a", text, href=address)


def _classes(shown: ShownSet, home: Address) -> Content:
    field, roles, found = shown.subjects.class_field, shown.subjects.roles, shown.tallies.classes
    if not (field and found):
        return None
    counts: Counter[str] = Counter(dict.fromkeys(roles.class_names, 0))
    for label in sorted(found):
        counts[roles.class_name(label)] += found[label]
    title = worded(f"Rows of {counted(len(counts), 'class', 'classes')}", f"{len(counts):,} 个类别的行数")
    amounts = dict(counts.most_common(_MOST_CLASSES)) if len(counts) > _MOST_CLASSES else counts
    if len(amounts) < len(counts):
        title += worded(f": the {_MOST_CLASSES:,} largest", f"（最多的 {_MOST_CLASSES:,} 个）")
    chart = bars(amounts, "{:,}".format, lambda name: str(home.but(where=(equals(field.name, name),))))
    return [tag("h2", title), tag("div", chart, class_="classes")]


def _lengths(shown: ShownSet, home: Address) -> Iterator[Content]:
    def link(name: str, first: int, last: int) -> str:
        return str(
            home.but(where=(f"{name}={first}",) if first == last else (f"{name}>={first}", f"{name}<={last}"))
        )

    for name, spread in shown.tallies.spreads.items():
        if summary := spread.summary():
            title = _title(name, shown)
            if summary.min < summary.max:
                yield histogram(title, summary, partial(link, name))
            else:
                yield tag("p", f"{title}: {summary.min:,}", class_="quiet")


def _title(name: str, shown: ShownSet) -> str:
    if not name.endswith(SIZE):
        return {
            TOKEN_COUNT: worded("Tokens, without padding", "词元数（不含填充）"),
            WIDTH: worded("Width", "宽度"),
            HEIGHT: worded("Height", "高度"),
            BOX_COUNT: worded("Boxes per image", "每张图的框数"),
        }[name]
    field = shown.subjects.schema[name.removesuffix(SIZE)]
    units = {"string": ("Characters", "字符数"), "bytes": ("Bytes", "字节数")}
    english, chinese = units.get(field.type, ("Values", "元素数"))
    return worded(f"{english} in {field.name}", f"{field.name} 的{chinese}")
