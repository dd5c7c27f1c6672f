"""Choosing how to draw the rows of a set, and drawing a few from all over it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from mrtool._util.files import PathLike
from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError, MrtoolError
from mrtool.inspection.browsing import SetRows
from mrtool.inspection.page.cards import Cards
from mrtool.inspection.page.gallery import Gallery
from mrtool.inspection.page.markup import Content, tag
from mrtool.inspection.page.passages import Passages
from mrtool.model.batch import Row
from mrtool.model.contracts import Contract
from mrtool.model.metadata import Metadata
from mrtool.selection.id_fields import IdDecoder, id_fields
from mrtool.selection.subjects import Subjects, picture_size

_PICTURES, _ROWS = 24, 8


def subjects_of(rows: SetRows, contract: Contract | None) -> Subjects:
    header = rows.headers[0]
    return Subjects(header.schema, Metadata.from_json(header.metadata), contract)


def decoder_at_hand(subjects: Subjects, tokenizer: PathLike | None) -> IdDecoder | None:
    """The decoder of a set's token ids, if it has any and their tokenizer is on this machine."""
    names = id_fields(subjects)
    try:
        return IdDecoder(subjects, names, tokenizer, download=False) if names else None
    except MrtoolError:
        if tokenizer is not None:
            raise
        return None


def cards_for(subjects: Subjects, rows: Iterable[Row | FormatError], decoder: IdDecoder | None) -> Cards:
    """The best way to draw rows like these."""
    sound = [row for row in rows if not isinstance(row, FormatError)]
    names: Collection[str] = sound[0] if sound else subjects.schema.names
    candidates = (field.name for field in subjects.pictures if field.name in names)
    if images := [name for name in candidates if any(picture_size(row[name]) for row in sound)]:
        return Gallery(subjects, names, images)
    if decoder and all(name in names for roles in decoder.roles.values() for name in roles.values()):
        return Passages(subjects, names, decoder)
    return Cards(subjects, names)


def samples(found: ShardSet, contract: Contract | None = None, tokenizer: PathLike | None = None) -> Content:
    try:
        rows = SetRows(found)
    except FormatError as error:
        return tag("p", str(error))
    try:
        some, subjects = rows.spread(_PICTURES), subjects_of(rows, contract)
    finally:
        rows.close()
    if not some:
        return None
    cards = cards_for(subjects, some.values(), decoder_at_hand(subjects, tokenizer))
    step = 1 if isinstance(cards, Gallery) else math.ceil(len(some) / _ROWS)
    return cards.frame([cards.card(number, some[number]) for number in list(some)[::step]])
