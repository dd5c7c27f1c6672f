"""Rows of token ids as text, with what is masked and where each document ends."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from mrtool._util.display import counted
from mrtool.inspection.page.cards import Figures
from mrtool.inspection.page.markup import Content, Html, tag, worded
from mrtool.inspection.page.values import MOST_CHARACTERS
from mrtool.model.batch import Row
from mrtool.model.roles import LABELS
from mrtool.selection.id_fields import IdDecoder
from mrtool.selection.subjects import Subjects
from mrtool.tokens.decoded_rows import TextSpan

_CHARACTERS, _SPANS = 1200, 12


class Passages(Figures):
    kind = "passages"

    def __init__(self, subjects: Subjects, names: Collection[str], decoder: IdDecoder) -> None:
        super().__init__(subjects, names)
        self._decoder = decoder
        self._values = self._others(name for roles in decoder.roles.values() for name in roles.values())

    def frame(self, cards: Content) -> Content:
        return [self._legend(), super().frame(cards)]

    def whole(self, row: Row) -> Content:
        texts = self._texts(self._decoder(row), MOST_CHARACTERS, None)
        return [self._legend(), tag("div", texts, class_="whole"), super().whole(row)]

    def _legend(self) -> Html | None:
        if not any(LABELS in roles for roles in self._decoder.roles.values()):
            return None
        grey = tag("span", worded("Grey text", "灰色文字"), class_="masked")
        return tag("p", grey, worded(" is masked: it is not learned.", "已被遮蔽，不参与学习。"))

    def _figure(self, row: Row, handle: Content) -> Content:
        texts = self._decoder(row)
        ends = _ends([span for spans in texts.values() for span in spans])
        caption = tag("figcaption", self._label(row), handle, ends, self._lines(self._values, row))
        return [caption, self._texts(texts, _CHARACTERS, _SPANS)]

    def _texts(
        self, texts: dict[str, list[TextSpan]], characters: int, most: int | None
    ) -> Iterator[Content]:
        for name, spans in texts.items():
            yield tag("p", name, class_="quiet") if len(texts) > 1 else None
            yield tag("pre", _spans(spans, characters, most))


def _ends(spans: Sequence[TextSpan]) -> str | None:
    ends = sum(span.ends for span in spans)
    noun, chinese = (
        ("conversation", "段对话") if any(span.masked for span in spans) else ("document", "篇文档")
    )
    english = f" · {counted(ends, f'{noun} ends', f'{noun}s end')} in it"
    return worded(english, f" · {ends:,} {chinese}在此结束") if ends else None


def _spans(spans: Sequence[TextSpan], characters: int, most: int | None) -> Iterator[Html]:
    """Where room is short, a long span loses its middle, so that a long prompt does not hide its answer."""
    shown = spans[:most]
    is_short = sum(len(span.text) for span in shown) > characters
    room = (characters // len(shown) // 2 or 1) if is_short else characters
    for span in shown:
        text = span.text if len(span.text) <= 2 * room else f"{span.text[:room]} […] {span.text[-room:]}"
        yield tag("span", text, class_="masked" if span.masked else "learned")
        if span.ends:
            yield tag("span", worded("end", "结束"), class_="end")
    if len(shown) < len(spans):
        yield tag("span", " […]")
