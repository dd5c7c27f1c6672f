"""Rows on a page. The report, the viewer and notebooks all draw them with these classes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from mrtool._util.display import listed
from mrtool.errors import FormatError
from mrtool.inspection.page.markup import Content, Html, row_name, shortened, tag, worded
from mrtool.inspection.page.values import short_value, whole_value
from mrtool.model.batch import Row
from mrtool.model.schema import Field
from mrtool.selection.subjects import Subjects

_COLUMNS, _MOST_VALUES = 12, 4


class Cards:
    """Rows as the lines of a table, which suits any set. Subclasses draw images and text."""

    def __init__(self, subjects: Subjects, names: Collection[str]) -> None:
        """`names` are the fields that the rows have."""
        self.subjects = subjects
        self.fields = [field for field in subjects.schema.fields if field.name in names]

    @property
    def text_fields(self) -> list[Field]:
        return [field for field in self.fields if not field.is_number]

    def frame(self, cards: Content) -> Content:
        """What holds the cards, with their heading or legend."""
        names = (worded("row", "行"), *(field.name for field in self._columns))
        heading = tag("tr", (tag("th", shortened(name, 40)) for name in names))
        return tag(
            "div", tag("table", tag("thead", heading), tag("tbody", cards, data_cards="")), class_="wide"
        )

    def card(self, number: int, row: Row | FormatError, handle: Content = None) -> Html:
        """A row in short. `handle` takes the place of its number."""
        handle = tag("td", handle or f"{number:,}", class_="number")
        if isinstance(row, FormatError):
            return tag("tr", handle, tag("td", str(row), colspan=_COLUMNS, class_="unsound"), data_row=number)
        cells = (tag("td", self._value(field, row, 200)) for field in self._columns)
        return tag("tr", handle, cells, data_row=number)

    def whole(self, row: Row) -> Content:
        """All of a row."""
        lines = []
        for field in self.fields:
            name = self._class_text(field, row)
            value = [name and tag("b", name, " "), whole_value(row[field.name])]
            lines.append([tag("dt", field.name, " ", tag("small", field.type_and_shape)), tag("dd", value)])
        return tag("dl", lines)

    @property
    def _columns(self) -> list[Field]:
        """The class is among them, however wide the table."""
        first = sorted(self.fields, key=lambda field: field != self.subjects.class_field)[:_COLUMNS]
        return [field for field in self.fields if field in first]

    def _value(self, field: Field, row: Row, limit: int) -> Content:
        return self._class_text(field, row) or short_value(row[field.name], limit)

    def _class_text(self, field: Field, row: Row) -> str | None:
        """The names of the classes that a field holds, if the set has names for them."""
        subjects, value = self.subjects, row[field.name]
        if field == subjects.multi_hot:
            return listed(map(subjects.roles.class_name, np.flatnonzero(value).tolist()))
        subject = subjects.named(field.name) if field.is_integer and value.size == 1 else None
        names = subject.class_names if subject else ()
        return shortened(names[value.item()], 60) if names and 0 <= value.item() < len(names) else None


class Figures(Cards):
    """Rows as figures, each with its class and a few more values in its caption."""

    kind = ""

    def frame(self, cards: Content) -> Content:
        return tag("div", cards, class_=self.kind, data_cards="")

    def card(self, number: int, row: Row | FormatError, handle: Content = None) -> Html:
        handle = handle or row_name(number)
        if isinstance(row, FormatError):
            content: Content = [tag("figcaption", handle), tag("p", str(row), class_="unsound")]
        else:
            content = self._figure(row, handle)
        return tag("figure", content, data_row=number)

    def _figure(self, row: Row, handle: Content) -> Content:
        raise NotImplementedError

    def _label(self, row: Row) -> Content:
        field = self.subjects.multi_hot or self.subjects.roles.label
        if not (field and field.name in row):
            return None
        return [
            tag("b", self._class_text(field, row) or shortened(str(np.ravel(row[field.name])[0]), 40)),
            " · ",
        ]

    def _others(self, drawn: Iterable[str | None]) -> list[Field]:
        """The fields for the caption. Text comes first, since it tells more than an id does."""
        labels = (self.subjects.multi_hot, self.subjects.roles.label)
        shown = {*drawn, *(field.name for field in labels if field)}
        others = (field for field in self.fields if field.name not in shown)
        return sorted(others, key=lambda field: field.type != "string")[:_MOST_VALUES]

    def _lines(self, fields: Sequence[Field], row: Row) -> Iterator[Html]:
        return (tag("p", f"{field.name} ", tag("span", self._value(field, row, 300))) for field in fields)
