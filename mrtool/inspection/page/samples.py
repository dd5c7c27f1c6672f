"""A few rows from all over a set, as pictures, text or values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from mrtool._util.display import counted
from mrtool._util.files import PathLike
from mrtool.dataset.reading.reader import Dataset
from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError, MrtoolError
from mrtool.inspection.head import first_rows
from mrtool.inspection.measurements import Facts
from mrtool.inspection.page.gallery import Gallery
from mrtool.inspection.page.markup import Content, Html, cell, shortened, tag
from mrtool.model.batch import Row
from mrtool.tokens.decoded_rows import TextSpan, row_decoder

_PICTURES, _ROWS, _COLUMNS = 24, 8, 12
_CHARACTERS = 1200
_BYTES_READ = 64 << 20


def samples(facts: Facts, tokenizer: PathLike | None) -> Content:
    if facts.schema is None or facts.quick or not facts.rows:
        return None
    largest = sum(meter.sizes.most for meter in facts.fields.values())
    rows = _spread_rows(facts.found, min(_PICTURES, facts.rows, _BYTES_READ // (largest + 1) + 1))
    if not rows:
        return tag("p", "No row can be read as its schema declares it.")
    few = dict(list(rows.items())[:: -(-len(rows) // _ROWS)])
    return Gallery(facts, rows).content() or _texts(few, facts, tokenizer) or _table(few)


def _spread_rows(found: ShardSet, count: int) -> dict[int, Row]:
    """Some rows by their numbers. They are spread evenly, since a set is often sorted by class."""
    rows: dict[int, Row] = {}
    try:
        with Dataset(found) as data:
            # The offset keeps a set that cycles through its classes from showing only one.
            for place in range(count):
                number = len(data) * place // count + place % (len(data) // count)
                with suppress(FormatError):
                    rows[number] = data[number]
    except FormatError:
        with suppress(FormatError):
            rows = dict(enumerate(first_rows(found, count)))
    return rows


def _texts(rows: Mapping[int, Row], facts: Facts, tokenizer: PathLike | None) -> Content:
    assert facts.schema
    try:
        decode: Callable[[Row], list[TextSpan]] = row_decoder(
            facts.metadata.to_json(), facts.schema, tokenizer, download=False
        )
    except MrtoolError:
        if tokenizer is not None:
            raise
        return None
    texts = {number: decode(row) for number, row in rows.items()}
    has_masks = any(span.masked for spans in texts.values() for span in spans)
    return [
        tag("p", tag("span", "Grey text", class_="masked"), " is masked: it is not learned.")
        if has_masks
        else None,
        *(
            tag("figure", tag("figcaption", _caption(number, spans)), tag("pre", _spans(spans)))
            for number, spans in texts.items()
        ),
    ]


def _caption(number: int, spans: Sequence[TextSpan]) -> str:
    ends = sum(span.ends for span in spans)
    noun = "conversation" if any(span.masked for span in spans) else "document"
    return (
        f"row {number:,} · {counted(ends, f'{noun} ends', f'{noun}s end')} in it"
        if ends
        else f"row {number:,}"
    )


def _spans(spans: Sequence[TextSpan]) -> Iterator[Html]:
    """A long span loses its middle, so that a long prompt does not hide its answer."""
    shown = spans[:12]
    room = _CHARACTERS // max(len(shown), 1) // 2
    for span in shown:
        text = span.text if len(span.text) <= 2 * room else f"{span.text[:room]} […] {span.text[-room:]}"
        yield tag("span", text, class_="masked" if span.masked else "learned")
        if span.ends:
            yield tag("span", "end", class_="end")
    if len(shown) < len(spans):
        yield tag("span", " […]")


def _table(rows: Mapping[int, Row]) -> Html:
    names = list(next(iter(rows.values())))[:_COLUMNS]
    heading = tag("tr", (tag("th", shortened(name, 40)) for name in ("row", *names)))
    lines = (
        tag("tr", tag("td", f"{number:,}"), (tag("td", cell(row[name], 200)) for name in names))
        for number, row in rows.items()
    )
    return tag("div", tag("table", heading, lines), class_="wide")
