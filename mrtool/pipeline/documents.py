"""Documents that wait on the disk before they are packed, so that a split or a search for repeats takes them whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from mrtool.checks.gate import Gate
from mrtool.checks.rules import Rules
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.spool import Span, in_pieces, row_count, spool_all
from mrtool.errors import DataError
from mrtool.format import records
from mrtool.model.batch import Batch, Row
from mrtool.model.chunks import Chunk, Task
from mrtool.model.contracts import CONVERSATIONS
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import IDS, IGNORED, LABELS
from mrtool.model.row_keys import RowKeys, row_hashes
from mrtool.model.schema import Field, Schema
from mrtool.model.token_documents import Document, DocumentReader
from mrtool.pipeline.contract import GROUP, Packing
from mrtool.pipeline.encoder import Encoder
from mrtool.pipeline.equal_rows import Batches, spooled, stored
from mrtool.pipeline.row_order import in_runs

_TOKENS, _MASK = "key_of_tokens", "key_of_mask"
KEYS = RowKeys((_TOKENS,), (_MASK,), ())
_KEY_SCHEMA = Schema((Field(_TOKENS, "bytes"), Field(_MASK, "bytes")))
_BATCH_TOKENS = 1 << 18
_PIECES_IN_A_TASK = 4
# An opening that more documents than this have does not tell which of them was cut.
_MOST_WITH_AN_OPENING = 4


@dataclass(frozen=True)
class OldSamples:
    """What a set that is appended to holds, as runs of rows or of the keys of documents."""

    runs: Sequence[Batches]
    count: int
    openings: Sequence[Array] = ()
    """What it holds of the documents whose end filled no row."""


@dataclass(frozen=True)
class DocumentStore:
    packing: Packing
    metadata: Metadata
    """What the header of the new rows says."""
    has_groups: bool

    @property
    def _arrays(self) -> tuple[str, ...]:
        return (IDS, LABELS) if self.packing.layout.records == CONVERSATIONS else (IDS,)

    @property
    def schema(self) -> Schema:
        arrays = (Field(name, "int32", (-1,)) for name in self._arrays)
        return Schema((*_KEY_SCHEMA.fields, *arrays, *([Field(GROUP, "string")] if self.has_groups else [])))

    def encoder(self, skip_errors: bool, with_digests: bool) -> Encoder:
        """The rules and the limits of a page apply later, to the rows."""
        anywhere = Sharding.chosen(None, None, "fit", None)
        return Encoder(self.schema, {}, anywhere, Gate(Rules(()), None, ()), skip_errors, with_digests)

    def with_keys(self, tasks: Iterable[Task]) -> Iterator[Task]:
        keyed = partial(_with_keys, self._end_id)
        return (task.then(keyed) for task in tasks)

    def tasks(self, spans: Sequence[Span]) -> Iterator[Task]:
        """The documents again, as the source gave them."""
        pieces = list(in_pieces(spans))
        for first in range(0, len(pieces), _PIECES_IN_A_TASK):
            some = pieces[first : first + _PIECES_IN_A_TASK]
            yield Task(partial(_read, some, self.schema, self._arrays), row_count(some))

    def of_set(self, old: OldSet, stem: Path) -> OldSamples:
        """The keys of the documents that a set holds."""
        reader, openings = self._reader(old), list[Array]()
        batches = (batch for run in stored(old) for batch in run(old.header.schema))
        documents = self._whole(old, reader, chain.from_iterable(batch.rows() for batch in batches), openings)
        spans = spool_all(stem, ((records.encode(self._keys(some)), None) for some in _in_batches(documents)))
        return OldSamples([spooled(run, _KEY_SCHEMA) for run in in_runs(spans)], row_count(spans), openings)

    def can_read(self, old: OldSet) -> bool:
        return self._reader(old).joins_rows or not self.packing.layout.is_running_text

    def opening_with(self, openings: Sequence[Array], spans: Sequence[Span]) -> list[Batches]:
        """The new documents that start like one of these, as runs that stand in for the old, cut ones."""
        runs = (spooled(run, self.schema) for run in in_runs(spans) if openings)
        return [partial(_opening_with, openings, run, self.schema.only((_TOKENS, IDS))) for run in runs]

    @property
    def _end_id(self) -> int | None:
        """In running text, an end token may also start a document, so keys are made without them."""
        return self.metadata.tokenizer.eos_id if self.packing.layout.is_running_text else None

    def _reader(self, old: OldSet) -> DocumentReader:
        unordered = replace(self.metadata, settings=replace(self.metadata.settings, source=None))
        return DocumentReader(old.header.schema, old.metadata if old.metadata.settings.layout else unordered)

    def _whole(
        self, old: OldSet, reader: DocumentReader, rows: Iterable[Row], openings: list[Array]
    ) -> Iterator[Document]:
        before, after = self.packing.frame
        pieces: list[Array] = []
        has_ends = False
        for document in reader.documents(rows):
            ids, has_ends = document.ids[before : len(document.ids) - after], has_ends or document.has_end
            if not (document.is_whole or reader.is_in_order):
                raise _unreadable(old, "are not known to be in their first order")
            if reader.joins_rows and not document.is_whole:
                openings.append(ids)
                continue
            yield replace(document, ids=ids)
            # A full row of padded text may be a whole document, or go on in the next row. Both are taken.
            pieces = [*pieces, ids] if pieces or not document.has_end else []
            if document.has_end and pieces:
                yield replace(document, ids=np.concatenate(pieces))
                pieces = []
        if pieces:
            yield replace(document, ids=np.concatenate(pieces))
        if reader.rows.is_running_text and not has_ends:
            raise _unreadable(old, "hold no end token")

    def _keys(self, documents: Sequence[Document]) -> Batch:
        ids, masks = Ragged.from_arrays([document.ids for document in documents], np.int32), None
        if LABELS in self._arrays:
            masks = Ragged.from_arrays([np.append(d.is_learned[1:], False) for d in documents], bool)
        return Batch(_KEY_SCHEMA, _keys_of(ids, masks, self._end_id))


def _unreadable(old: OldSet, reason: str) -> DataError:
    return DataError(
        f"The rows of {old.path} {reason}, so an append cannot tell which documents it has. "
        "Convert the old and the new input in one run.",
    )


def _keys_of(ids: Ragged, masks: Ragged | None, end_id: int | None) -> dict[str, Ragged]:
    ids = Ragged(ids.values.astype(np.int32, copy=False), ids.offsets)
    if end_id is not None:
        is_text = ids.values != end_id
        ids = Ragged(ids.values[is_text], offsets_of(Ragged(is_text, ids.offsets).row_sums()))
    columns = {_TOKENS: [ids], _MASK: [] if masks is None else [masks]}
    return {
        name: Ragged.from_matrix(row_hashes(own, len(ids)).view(np.uint8)) for name, own in columns.items()
    }


def _with_keys(end_id: int | None, documents: Chunk) -> list[Chunk]:
    labels = documents.columns.get(LABELS)
    masks = None if labels is None else Ragged(labels.values != IGNORED, labels.offsets)
    keys = _keys_of(documents.columns[IDS], masks, end_id)
    return [replace(documents, columns={**documents.columns, **keys})]


def _read(spans: Sequence[Span], schema: Schema, names: Sequence[str]) -> Iterator[Chunk]:
    for batch in spooled(spans, schema)(schema.only(names)):
        yield Chunk(dict(batch.columns), lambda _row: "A document")


def _in_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch: list[Document] = []
    tokens = 0
    for document in documents:
        batch.append(document)
        if (tokens := tokens + len(document.ids)) >= _BATCH_TOKENS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _opening_with(
    openings: Sequence[Array], run: Batches, schema: Schema, _wanted: Schema
) -> Iterator[Batch]:
    found: list[dict[bytes, None]] = [{} for _ in openings]
    for batch in run(schema):
        ids, keys = batch.flat(IDS), batch.flat(_TOKENS)
        for opening, own in zip(openings, found):
            rows = np.flatnonzero(ids.lengths >= len(opening))
            starts = Ragged.gather(ids.values, ids.starts[rows], np.full(len(rows), len(opening)))
            rows = rows[(starts.values.reshape(len(rows), len(opening)) == opening).all(axis=1)]
            own.update(dict.fromkeys(keys.take(rows).to_bytes()))
    if chosen := [key for own in found if len(own) <= _MOST_WITH_AN_OPENING for key in own]:
        yield Batch(schema.only([_TOKENS]), {_TOKENS: Ragged.from_bytes(chosen)})
