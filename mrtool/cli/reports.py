"""Reports of `inspect` on a terminal."""

import shutil
import textwrap
from collections.abc import Iterable

import mrtool
from mrtool._util.display import counted, listed, printable
from mrtool.cli.output import say, say_table
from mrtool.inspection import report_text

_WIDEST = 110


def say_survey(survey: mrtool.Survey) -> None:
    for report in survey.sets:
        say_report(report)
        say()
    say(counted(len(survey.sets), "set"))
    say_table([(r.path, counted(r.rows, "row"), report_text.tally(r)) for r in survey.sets], indent="  ")
    say_findings(survey.findings)
    say()
    for line in report_text.together(survey):
        _say_wrapped(line)


def say_report(report: mrtool.Report) -> None:
    """What bears on training comes first, and the verdict last, where a terminal leaves it in sight."""
    say(f"{report.path}: {report_text.headline(report)}")
    say_findings(report.findings)
    if report.classes or report.tokens or report.images:
        say()
    if classes := report.classes:
        counts = listed((f"{name}: {count:,}" for name, count in classes.counts.items()), 10)
        _say_wrapped(f"Classes: {report_text.classes_line(classes)} {counts}.")
    if report.tokens:
        _say_wrapped(f"Tokens: {report_text.tokens_line(report.tokens)}")
    for name, images in report.images.items():
        sizes, normalize = report_text.image_lines(name, images)
        _say_wrapped(f"Images: {sizes}")
        say(f"  {normalize}")
    say()
    if table := report_text.fields_table(report):
        say_table(table)
        say()
        parts = report_text.space_parts(report).items()
        shares = (f"{name} {report_text.percent(size / report.bytes_on_disk)}" for name, size in parts)
        _say_wrapped(f"Space: {', '.join(shares)}.")
    if memory := report_text.memory(report):
        _say_wrapped(memory)
    for line in report_text.coverage(report):
        _say_wrapped(line)
    say(f"{report_text.tally(report)}.")


def say_findings(findings: Iterable[mrtool.Finding]) -> None:
    for found in findings:
        say()
        _say_wrapped(f"{found.severity} {found.code}: {found.message}")
        if found.example:
            say(f"  Example: {found.example}")
        say(f"  Fix: {found.fix}")


def _say_wrapped(text: str) -> None:
    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    lines = textwrap.wrap(
        printable(text), width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    for line in lines:
        say(line)
