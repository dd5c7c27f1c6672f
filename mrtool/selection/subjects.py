"""What a test can ask of a row: its fields, and what follows from them, such as its classes or its width."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from mrtool.media.image_check import read_header
from mrtool.media.image_headers import BadImageError, image_suffix
from mrtool.media.masks import ids_as_decoded
from mrtool.model.batch import Batch
from mrtool.model.contracts import BOXES, Contract
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import CLASS, IDS, Roles, holds_labels
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import contracts
from mrtool.model.token_rows import TokenRows

ROW, CLASSES, BOX_COUNT, TOKEN_COUNT, WIDTH, HEIGHT = "row", "class", "boxes", "tokens", "width", "height"
SIZE = ".size"


@dataclass(frozen=True)
class Subject:
    """Something of which each row has a value, or several, or none."""

    fields: tuple[str, ...]
    """The fields that it is read from."""
    values: Callable[[Batch], Ragged]
    is_text: bool = False
    class_names: Sequence[str] = ()


class Subjects:
    """What the fields of a set are for. The trainer's contract says where boxes and masks are, or else the header."""

    def __init__(self, schema: Schema, metadata: Metadata, contract: Contract | None = None) -> None:
        self.schema, self.metadata = schema, metadata
        self.roles = roles = Roles(schema, metadata, contract.box_columns if contract else None)
        self.contract = contract = contract or contracts(BOXES).get(metadata.settings.trainer or "")
        name = (contract and contract.mask_field) or metadata.masks.field
        self.mask = schema[name] if name and name in schema and schema[name].type == "bytes" else None
        is_multi_hot = CLASS in schema and schema[CLASS].shape == (len(roles.class_names),) != (1,)
        self.multi_hot = schema[CLASS] if is_multi_hot else None
        self.class_field = roles.boxes or self.mask or self.multi_hot or roles.label
        """The field that the header's class names are for."""
        drawn_over = (self.mask and self.mask.name, contract and contract.instance_masks.field)
        self.pictures = [f for f in schema.fields if f.name not in drawn_over and may_be_picture(f)]
        self.tokens = TokenRows(schema, metadata)
        self.derived = self._derived()
        """The subjects that are no field, by name. A field of the same name counts first."""

    def named(self, name: str) -> Subject | None:
        if name in self.schema:
            field = self.schema[name]
            return self.derived[CLASSES] if field == self.class_field else self._stored(field)
        if (owner := name.removesuffix(SIZE)) in self.schema:
            return Subject((owner,), partial(_sizes, owner))
        return self.derived.get(CLASSES if name == CLASS else name)

    def _stored(self, field: Field) -> Subject:
        names = self.metadata.class_names(field.name) if holds_labels(field) else ()
        return Subject((field.name,), partial(_values, field.name), not field.is_number, names)

    def _derived(self) -> dict[str, Subject]:
        found = {}
        if field := self.class_field:
            found[CLASSES] = Subject(
                (field.name,), self._classes, field.type == "string", self.roles.class_names
            )
        if boxes := self.roles.boxes:
            found[BOX_COUNT] = Subject((boxes.name,), self._box_counts)
        if IDS in self.tokens.fields:
            found[TOKEN_COUNT] = Subject(tuple(self.tokens.fields.values()), self._token_counts)
        if names := tuple(field.name for field in self.pictures):
            found[WIDTH] = Subject(names, partial(self._sides, 0))
            found[HEIGHT] = Subject(names, partial(self._sides, 1))
        return found

    def _classes(self, batch: Batch) -> Ragged:
        assert self.class_field
        roles, name = self.roles, self.class_field.name
        if roles.boxes:
            return box_classes(roles, batch.flat(name))
        if self.mask:
            return Ragged.from_arrays(list(map(_mask_ids, batch.flat(name).to_bytes())), np.int64)
        if self.multi_hot:
            flags = batch.flat(name)
            labels = Ragged(np.arange(len(flags.values)) % self.multi_hot.size, flags.offsets)
            return _kept(labels, flags.values != 0)
        return _values(name, batch)

    def _box_counts(self, batch: Batch) -> Ragged:
        return _one_each(self._classes(batch).lengths)

    def _token_counts(self, batch: Batch) -> Ragged:
        return _one_each([len(self.tokens.read(row).ids) for row in batch.rows()])

    def _sides(self, axis: int, batch: Batch) -> Ragged:
        """A side of each row's first image. A row that has none has no value."""
        sides = []
        for row in batch.rows():
            sizes = filter(None, (picture_size(row[field.name]) for field in self.pictures))
            sides.append(next(sizes, (0, 0))[axis])
        return _kept(_one_each(sides), np.array(sides) > 0)


def box_classes(roles: Roles, rows: Ragged) -> Ragged:
    """The class of each box of each row. Padding is no box."""
    width = len(roles.box_columns)
    table = rows.values.reshape(-1, width)
    labels = Ragged(table[:, roles.box_columns.index("class")], rows.offsets // width)
    return _kept(labels, roles.are_boxes(table))


def are_numerals(class_names: Sequence[str]) -> bool:
    """Whether the classes are named by numbers. A number that the user gives is then a name, never a label."""
    return bool(class_names) and all(re.fullmatch("-?[0-9]{1,18}", name) for name in class_names)


def may_be_picture(field: Field) -> bool:
    shape = field.shape or ()
    is_grey = len(shape) == 2 and field.name in ("image", "img", "pixels")
    has_channels = len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] in (1, 3))
    return field.type == "bytes" or is_grey or has_channels


def channels_last(pixels: Array) -> Array:
    """An array of pixels in the shape [height, width, channels]."""
    pixels = np.atleast_3d(pixels)
    return pixels if pixels.shape[2] in (1, 3, 4) else np.moveaxis(pixels, 0, 2)


def picture_size(value: bytes | Array) -> tuple[int, int] | None:
    """The width and height of an image file or of an array of pixels."""
    if not isinstance(value, bytes):
        height, width, _ = channels_last(value).shape
        return width, height
    if image_suffix(value):
        with suppress(BadImageError):
            header = read_header(value)
            return header.width, header.height
    return None


def ids_among(pixels: Array) -> Array:
    """The ids that occur in a mask. NumPy's own ways to count would take eight bytes for each pixel."""
    from mrtool.media.own_pillow import Image

    return np.flatnonzero(Image.fromarray(pixels).histogram())


def texts_in(name: str, batch: Batch) -> list[str]:
    """The values of a field of strings or bytes, since other writers keep text in both. An image holds no text."""
    column = batch.columns[name]
    if isinstance(column, list):
        return column
    return [
        "" if picture_size(data) else data.decode(errors="replace") for data in batch.flat(name).to_bytes()
    ]


def _values(name: str, batch: Batch) -> Ragged:
    if batch.schema[name].is_number:
        return batch.flat(name)
    return _one_each(np.array(texts_in(name, batch), object))


def _sizes(name: str, batch: Batch) -> Ragged:
    column = batch.columns[name]
    return _one_each(list(map(len, column)) if isinstance(column, list) else batch.flat(name).lengths)


def _mask_ids(data: bytes) -> Array:
    try:
        return ids_among(ids_as_decoded(data))
    except BadImageError:
        return np.empty(0, np.int64)


def _one_each(values: Array | Sequence[int]) -> Ragged:
    return Ragged(np.asarray(values), np.arange(len(values) + 1))


def _kept(rows: Ragged, is_kept: Array) -> Ragged:
    return Ragged(rows.values[is_kept], np.append(0, np.cumsum(is_kept))[rows.offsets])
