"""Sets, reports and chosen rows as the output of a notebook's cell."""

from __future__ import annotations

import re
from functools import singledispatch
from pathlib import Path

from mrtool._util.display import counted, listed
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.reader import Dataset
from mrtool.inspection.head import Head
from mrtool.inspection.page.markup import Content, Html, asset, tag
from mrtool.inspection.page.samples import cards_for, decoder_at_hand, samples
from mrtool.inspection.page.sections import overview, set_section
from mrtool.inspection.report import Report
from mrtool.inspection.survey import Survey
from mrtool.model.contracts import BOXES, MASKS
from mrtool.model.schema_files import contracts

_SCOPE = "mrtool"
_SELECTORS = re.compile(r"^ *([^@\s{}][^{}\n]*) \{", re.MULTILINE)


def html_of(shown: object) -> Html:
    style = _SELECTORS.sub(_scoped, asset(__file__, "style.css"))
    return tag("div", tag("style", Html(style)), _content(shown), class_=_SCOPE)


def _scoped(rule: re.Match[str]) -> str:
    """The notebook is one page with all its outputs, so our rules must not reach beyond our own."""
    selectors = (
        f".{_SCOPE}" if one in (":root", "body") else f".{_SCOPE} {one}" for one in rule[1].split(", ")
    )
    return f"{', '.join(selectors)} {{"


@singledispatch
def _content(shown: object) -> Content:
    raise TypeError(shown)


@_content.register
def _dataset(data: Dataset) -> Content:
    title = f"{data.paths[0].name}: {counted(len(data), 'row')} of {listed(data.schema, 20)}"
    return [tag("p", title, class_="lead"), samples(find_set(data.paths[0]))]


@_content.register
def _head(head: Head) -> Content:
    cards = cards_for(head._subjects, head.rows, decoder_at_hand(head._subjects, head._tokenizer))
    return cards.frame(map(cards.card, head.numbers, head.rows))


@_content.register
def _report(report: Report) -> Content:
    path, trainer = report._source
    if not (path and Path(path).exists()):
        return set_section(report, None)
    return set_section(report, samples(find_set(path), contracts(BOXES, MASKS).get(trainer)))


@_content.register
def _survey(survey: Survey) -> Content:
    return overview(survey)
