"""`mrtool.head`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from mrtool._util.arguments import whole_number
from mrtool._util.display import counted, format_size, listed
from mrtool._util.files import PathLike
from mrtool._util.notebook import ShownInNotebooks
from mrtool._util.notes import log
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.reader import Dataset
from mrtool.dataset.reading.scan import scan_group
from mrtool.dataset.sets import ShardSet, unreadable
from mrtool.errors import DataError, FormatError, MrtoolError, UsageError
from mrtool.format import records
from mrtool.format.header import Header
from mrtool.format.records import Records
from mrtool.media.image_headers import image_suffix
from mrtool.model.batch import Row
from mrtool.model.json_rows import row_to_json
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array
from mrtool.selection.id_fields import IdDecoder, id_fields
from mrtool.selection.selector import Selector
from mrtool.selection.subjects import Subjects, picture_size
from mrtool.storage.urls import is_remote
from mrtool.tokens.decoded_rows import TextSpan

_NUMBER_KEY = "#"
_BYTES_QUOTED = 200


@dataclass(frozen=True)
class Head(ShownInNotebooks):
    """Some rows of a set. It can be iterated and indexed like its `rows`."""

    rows: tuple[Row, ...]
    numbers: tuple[int, ...]
    """The number of each row in its set, from 0."""
    decoded: tuple[Mapping[str, Sequence[TextSpan]], ...] | None
    """The text of each field of ids in each row, if they were decoded."""
    _subjects: Subjects = field(repr=False, compare=False)
    _tokenizer: PathLike | None = field(repr=False, compare=False)
    _is_numbered: bool = field(repr=False, compare=False)

    @property
    def texts(self) -> tuple[tuple[TextSpan, ...], ...] | None:
        """The text of the first such field in each row."""
        if self.decoded is None:
            return None
        return tuple(tuple(next(iter(texts.values()))) for texts in self.decoded)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def to_json(self, *, describe_bytes: bool = False) -> list[dict[str, Any]]:
        """An object a row: its values or, if it was decoded, its `text` and, where it has masks or ends, `spans`.

        Several decoded fields each have such an object.
        """
        if self.decoded is not None:
            objects = list(map(_texts_to_json, self.decoded))
        else:
            objects = [row_to_json(_described(row) if describe_bytes else row) for row in self.rows]
        if not self._is_numbered:
            return objects
        return [{_NUMBER_KEY: n, **values} for n, values in zip(self.numbers, objects)]


def head(
    path: PathLike | Dataset,
    n: int = 5,
    *,
    fields: Sequence[str] | None = None,
    decode: bool = False,
    tokenizer: PathLike | None = None,
    start: int = 0,
    where: str | Sequence[str] = (),
    find: str | None = None,
    rows: Iterable[int] | None = None,
    numbers: bool = False,
) -> Head:
    """The first `n` rows from row `start` on that pass the tests `where` and hold the text `find`.

    With `rows`, it gives the rows of these numbers instead. A `tokenizer` implies `decode`.
    With `numbers`, each object of `to_json` has its row's number under the key `#`.
    """
    n, start = whole_number(n, "The number of rows", 0), whole_number(start, "--start", 0)
    if not isinstance(path, Dataset) and is_remote(path):
        raise UsageError("Rows cannot be read in a bucket. First download the set with mrtool relocate.")
    found = find_set(path.paths[0] if isinstance(path, Dataset) else path)
    header = found.shards[0].checked_header()
    names = [fields] if isinstance(fields, str) else list(fields or header.schema.names)
    if unknown := [name for name in names if name not in header.schema]:
        raise UsageError(f"There is no field {unknown[0]}. The fields are {listed(header.schema.names, 20)}.")
    if found.missing:
        log.warning("The set lacks %s.", listed(found.missing))
    subjects = Subjects(header.schema, Metadata.from_json(header.metadata))
    decoder = (
        _decoder(subjects, names if fields else (), tokenizer) if decode or tokenizer is not None else None
    )
    if rows is None:
        selector = Selector(subjects, where, find, decoder or (_searched_ids(subjects) if find else None))
        chosen = list(islice(_chosen_rows(found, selector, start, n), n))
    elif start or where or find:
        raise UsageError("rows names the rows, so it cannot go with start, where or find.")
    else:
        with Dataset(found) as data:
            chosen = [(int(number) % max(len(data), 1), data[number]) for number in rows]
    return Head(
        tuple({name: row[name] for name in names} for _, row in chosen),
        tuple(number for number, _ in chosen),
        tuple(decoder(row) for _, row in chosen) if decoder else None,
        subjects,
        tokenizer,
        numbers,
    )


def _chosen_rows(found: ShardSet, selector: Selector, start: int, count: int) -> Iterator[tuple[int, Row]]:
    """Rows with their numbers. This needs no index, and a fault after `count` rows does not hide them."""
    offset = 0
    for shard in found.shards:
        header = shard.checked_header()
        try:
            with shard.path.open("rb") as file:
                for group in (group for group in header.row_groups if offset + group.end_row > start):
                    for places, some in scan_group(file, header, group):
                        numbers = offset + places.first_row + np.arange(len(some))
                        skipped = int(np.searchsorted(numbers, start))
                        for row in _chosen_among(some[skipped:], numbers[skipped:], header, selector, count):
                            count -= 1
                            yield row
        except FormatError as error:
            raise unreadable(shard.path, error) from None
        offset += header.rows
    if start and start >= offset:
        raise UsageError(f"--start is {start:,}, but the set has {counted(offset, 'row')}, counted from 0.")


def describe_bytes(data: bytes) -> str:
    """`JPEG 960×720, 286.0 KiB`."""
    size = format_size(len(data))
    if sides := picture_size(data):
        kind = (image_suffix(data) or "").replace("jpg", "jpeg").upper()
        return f"{kind} {sides[0]}×{sides[1]}, {size}"
    text = data[:_BYTES_QUOTED].decode(errors="replace").rstrip("\ufffd")
    is_text = "\ufffd" not in text and "".join(text.split()).isprintable()
    return f"{size}: {text}{'…' if len(data) > _BYTES_QUOTED else ''}" if text and is_text else size


def _chosen_among(
    some: Records, numbers: Array, header: Header, selector: Selector, count: int
) -> Iterator[tuple[int, Row]]:
    places = np.arange(len(some))
    if len(some) and not selector.takes_all:
        tested = records.decode(some, header.schema, packed=header.packed, wanted=selector.needs)
        places = selector.chosen(tested, numbers)
    if len(places := places[:count]):
        batch = records.decode(some.take(places), header.schema, packed=header.packed)
        yield from zip(numbers[places].tolist(), batch.rows())


def _decoder(subjects: Subjects, asked: Sequence[str], tokenizer: PathLike | None) -> IdDecoder:
    names = id_fields(subjects, asked)
    if not names:
        raise DataError("No field is named like token ids, such as input_ids. Name one with --fields.")
    return IdDecoder(subjects, names, tokenizer)


def _searched_ids(subjects: Subjects) -> IdDecoder | None:
    try:
        return IdDecoder(subjects, names, None) if (names := id_fields(subjects)) else None
    except MrtoolError as error:
        if all(field.is_number for field in subjects.schema.fields):
            raise
        log.warning("The token ids are not searched. %s", error)
        return None


def _described(row: Row) -> Row:
    return {name: f"<{describe_bytes(v)}>" if isinstance(v, bytes) else v for name, v in row.items()}


def _texts_to_json(texts: Mapping[str, Sequence[TextSpan]]) -> dict[str, Any]:
    objects = {name: _text_to_json(spans) for name, spans in texts.items()}
    return objects if len(objects) > 1 else objects.popitem()[1]


def _text_to_json(spans: Sequence[TextSpan]) -> dict[str, Any]:
    whole = {"text": "".join(span.text for span in spans)}
    parts = [
        {"text": span.text, "masked": span.masked, **({"ends": True} if span.ends else {})} for span in spans
    ]
    return {**whole, "spans": parts} if any(span.masked or span.ends for span in spans) else whole
