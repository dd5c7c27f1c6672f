"""`mrtool.head`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from mrtool._util.arguments import whole_number
from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool._util.notes import log
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.scan import scan
from mrtool.dataset.sets import ShardSet, unreadable
from mrtool.errors import FormatError, UsageError
from mrtool.format import records
from mrtool.model.batch import Row
from mrtool.model.json_rows import row_to_json
from mrtool.storage.urls import is_remote

if TYPE_CHECKING:
    from mrtool.tokens.decoded_rows import TextSpan


@dataclass(frozen=True)
class Head:
    """The first rows of a set. It can be iterated and indexed like its `rows`."""

    rows: tuple[Row, ...]
    texts: tuple[tuple[TextSpan, ...], ...] | None = None
    """The text of each row, if it was decoded."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def to_json(self) -> list[dict[str, Any]]:
        """An object a row: its values or, if it was decoded, its `text` and, where it has masks or ends, `spans`."""
        return list(map(row_to_json, self.rows) if self.texts is None else map(_text_to_json, self.texts))


def head(
    path: PathLike,
    n: int = 5,
    *,
    fields: Sequence[str] | None = None,
    decode: bool = False,
    tokenizer: PathLike | None = None,
) -> Head:
    """The first `n` rows of a set, as its schema declares them. A `tokenizer` implies `decode`."""
    n = whole_number(n, "The number of rows", 0)
    if is_remote(path):
        raise UsageError("Rows cannot be read in a bucket. First download the set with mrtool relocate.")
    found = find_set(path)
    header = found.shards[0].checked_header()
    names = [fields] if isinstance(fields, str) else list(fields or header.schema.names)
    if unknown := [name for name in names if name not in header.schema]:
        raise UsageError(f"There is no field {unknown[0]}. The fields are {listed(header.schema.names, 20)}.")
    if found.missing:
        log.warning("The set lacks %s.", listed(found.missing))
    rows = first_rows(found, n)
    result = Head(tuple({name: row[name] for name in names} for row in rows))
    if not decode and tokenizer is None:
        return result

    from mrtool.tokens.decoded_rows import row_decoder

    decoder = row_decoder(header.metadata, header.schema, tokenizer)
    return replace(result, texts=tuple(tuple(decoder(row)) for row in rows))


def first_rows(found: ShardSet, count: int) -> list[Row]:
    """Only the first rows are decoded, so a fault further on does not hide them."""
    rows: list[Row] = []
    for shard in found.shards:
        if len(rows) == count:
            break
        header = shard.checked_header()
        with shard.path.open("rb") as file:
            try:
                for _, some in scan(file, header):
                    rows += records.decode(
                        some[: count - len(rows)], header.schema, packed=header.packed
                    ).rows()
                    if len(rows) == count:
                        break
            except FormatError as error:
                raise unreadable(shard.path, error) from None
    return rows


def _text_to_json(spans: Sequence[TextSpan]) -> dict[str, Any]:
    whole = {"text": "".join(span.text for span in spans)}
    parts = [
        {"text": span.text, "masked": span.masked, **({"ends": True} if span.ends else {})} for span in spans
    ]
    return {**whole, "spans": parts} if any(span.masked or span.ends for span in spans) else whole
