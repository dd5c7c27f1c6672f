"""Putting the page on the disk."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from mrtool._util.files import PathLike, side_output
from mrtool.dataset.writing.overwrites import check_spares_sets
from mrtool.errors import OutputError
from mrtool.inspection.measurements import Facts
from mrtool.inspection.page.markup import asset, tag
from mrtool.inspection.page.samples import samples
from mrtool.inspection.page.sections import overview, set_section
from mrtool.inspection.survey import Survey

_START = '<!doctype html><html lang="en" data-made-by="mrtool">'
# Should some text ever slip through unescaped, the browser still runs and fetches nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_SETS_IN_FULL, _SETS_WITH_SAMPLES = 12, 3


def check_target(path: Path) -> None:
    """Refuse, before the work starts, a place that cannot be written or holds anything but an earlier page."""
    if path.is_dir() or not os.access(path.absolute().parent, os.W_OK):
        raise OutputError(f"{path} cannot be written. Give --html a file in a folder that exists.")
    check_spares_sets(path, "--html")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_START)) not in (b"", _START.encode()):
                raise OutputError(
                    f"{path} is not a report of mrtool, so it is not replaced. Choose another name."
                )


def write_page(path: Path, survey: Survey, sets: Sequence[Facts], tokenizer: PathLike | None) -> None:
    # Where there are too many to show in full, those with errors come first.
    chosen = sorted(zip(survey.sets, sets), key=lambda pair: pair[0].ok)[:_SETS_IN_FULL]
    sections = []
    for place, (report, facts) in enumerate(chosen):
        has_samples = place < _SETS_WITH_SAMPLES and facts.fields
        sections.append(
            set_section(report, samples(facts.found, facts.contract, tokenizer) if has_samples else None)
        )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"mrtool inspect {survey.sets[0].path}"),
        tag("style", asset(__file__, "style.css")),
    )
    body = tag("body", overview(survey) if len(sets) > 1 else None, sections)
    check_target(path)
    with side_output(path) as file:
        file.write(f"{_START}{head}{body}</html>\n".encode())
