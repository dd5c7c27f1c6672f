"""Sets, reports and chosen rows as the output of a notebook's cell."""

from __future__ import annotations

import re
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


def _content(shown: object) -> Content:
    if isinstance(shown, Dataset):
        title = f"{shown.paths[0].name}: {counted(len(shown), 'row')} of {listed(shown.schema, 20)}"
        return [tag("p", title, class_="lead"), samples(find_set(shown.paths[0]))]
    if isinstance(shown, Head):
        cards = cards_for(shown._subjects, shown.rows, decoder_at_hand(shown._subjects, shown._tokenizer))
        return cards.frame(map(cards.card, shown.numbers, shown.rows))
    if isinstance(shown, Survey):
        return overview(shown)
    assert isinstance(shown, Report)
    path, trainer = shown._source
    if not (path and Path(path).exists()):
        return set_section(shown, None)
    return set_section(shown, samples(find_set(path), contracts(BOXES, MASKS).get(trainer)))
