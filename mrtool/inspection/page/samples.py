"""A few rows from all over a set, as pictures, text or values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mrtool._util.display import counted, format_size
from mrtool._util.files import PathLike
from mrtool.dataset.reader import Dataset
from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError, MrtoolError
from mrtool.inspection.head import first_rows
from mrtool.inspection.measurements import Facts
from mrtool.inspection.page.markup import Content, Html, shortened, tag
from mrtool.inspection.page.pictures import is_pixel_shape, picture
from mrtool.model.batch import Row
from mrtool.model.roles import Roles
from mrtool.model.schema import Schema
from mrtool.tokens.decoded_rows import TextSpan, row_decoder

_PICTURES, _ROWS, _COLUMNS = 24, 8, 12
_CHARACTERS, _VALUES = 1200, 12
_BYTES_READ = 64 << 20


def samples(facts: Facts, tokenizer: PathLike | None) -> Content:
    schema = facts.schema
    if schema is None or facts.quick or not facts.rows:
        return None
    largest = sum(meter.sizes.most for meter in facts.fields.values())
    rows = _spread_rows(facts.found, min(_PICTURES, facts.rows, _BYTES_READ // (largest + 1) + 1))
    if not rows:
        return tag("p", "No row can be read as its schema declares it.")
    few = dict(list(rows.items())[:: -(-len(rows) // _ROWS)])
    return (
        _pictures(rows, schema, Roles(schema, facts.metadata)) or _texts(few, facts, tokenizer) or _table(few)
    )


def _spread_rows(found: ShardSet, count: int) -> dict[int, Row]:
    """By number. They are spread evenly, since a set is often sorted by class."""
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


def _pictures(rows: Mapping[int, Row], schema: Schema, roles: Roles) -> Html | None:
    for field in schema.fields:
        is_grey = len(field.shape or ()) == 2 and field.name in ("image", "img", "pixels")
        if field.type == "bytes" or is_grey or is_pixel_shape(field.shape or ()):
            shown = [
                picture(row[field.name], row[roles.boxes.name] if roles.boxes else None, roles)
                for row in rows.values()
            ]
            if any(shown):
                figures = (_figure(image, *row, roles) for image, row in zip(shown, rows.items()))
                return tag("div", figures, class_="grid")
    return None


def _figure(image: Html | None, number: int, row: Row, roles: Roles) -> Html:
    label = np.ravel(row[roles.label.name])[0].item() if roles.label else None
    name = None if label is None else tag("b", shortened(roles.class_name(label), 40))
    frame = tag("div", image or "cannot be decoded", class_="frame")
    return tag("figure", frame, tag("figcaption", name, name and " · ", f"row {number:,}"))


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
        tag("tr", tag("td", f"{number:,}"), (tag("td", _cell(row[name])) for name in names))
        for number, row in rows.items()
    )
    return tag("div", tag("table", heading, lines), class_="wide")


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return format_size(len(value))
    if isinstance(value, str):
        return shortened(value, 200)
    items = ", ".join(map(str, value.reshape(-1)[:_VALUES]))
    return f"[{items}{', …' if value.size > _VALUES else ''}]" if value.ndim else items
