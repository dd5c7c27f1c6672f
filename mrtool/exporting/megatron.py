"""A set of token ids as Megatron's pair of files, with a sequence for each document."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from mrtool._util.display import MIB, counted, listed
from mrtool._util.files import sync_file
from mrtool.errors import DataError
from mrtool.inputs.formats.megatron_files import DTYPES, HEADER, LENGTH, MARK, OFFSET, VERSION
from mrtool.model.batch import Batch
from mrtool.model.metadata import Metadata
from mrtool.model.ragged import Array, offsets_of
from mrtool.model.roles import IDS, MASK, USUAL_NAMES
from mrtool.model.schema import Schema
from mrtool.model.token_documents import DocumentReader
from mrtool.model.token_rows import TokenRows, is_token

# Megatron's own scripts store ids in two bytes below this size of vocabulary.
_SMALL_VOCABULARY = 65_500
_UINT16, _INT32 = 8, 4


def pair_of(output: Path) -> list[Path]:
    """The two files for a prefix, or for the name of either. The index is last, since it marks a finished pair."""
    prefix = output.stem if output.suffix in (".bin", ".idx") else output.name
    return [output.with_name(prefix + suffix) for suffix in (".bin", ".idx")]


class MegatronWriter:
    """No token is added or changed. Padding is left out, and rows of running text are joined again."""

    def __init__(self, schema: Schema, metadata: Metadata) -> None:
        self._rows = TokenRows(schema, metadata)
        if IDS not in self._rows.fields:
            raise DataError(
                f"There is no field of token ids, named like {listed(USUAL_NAMES[IDS])}, to export."
            )
        self._reader, tokenizer = DocumentReader(schema, metadata), metadata.tokenizer
        self._end_id = tokenizer.eos_id
        self._code = _UINT16 if (tokenizer.vocab_size or _SMALL_VOCABULARY) < _SMALL_VOCABULARY else _INT32
        self._dtype = np.dtype(DTYPES[self._code])
        self._is_unexplained = not metadata.settings.layout and MASK not in self._rows.fields
        self.documents = self._ended = self._full_rows = self._masked = 0

    def write(self, data_path: Path, index_path: Path, batches: Iterable[Batch]) -> int:
        """Write both files, and return their size."""
        with data_path.open("wb") as data, index_path.open("w+b") as index:
            index.write(bytes(HEADER.size))
            written = last_end = 0
            for number, (ids, ends) in enumerate(self._pieces(batches)):
                data.write(self._stored(ids, number).data)
                self._ended += int(np.count_nonzero(is_token(ids, self._end_id)))
                bounds = [last_end, *(written + end for end in ends)]
                self._add_lengths(index, np.diff(bounds))
                written, last_end = written + len(ids), bounds[-1]
            self._add_lengths(index, np.array([written - last_end]))
            if not self.documents:
                raise DataError("The set holds no token, so nothing was written.")
            self._finish(index)
            for file in (data, index):
                sync_file(file)
        return data_path.stat().st_size + index_path.stat().st_size

    @property
    def warnings(self) -> list[str]:
        found = []
        if self._is_unexplained:
            found.append(
                "The header does not say how the rows were made, so any padding in them is kept, and a document "
                "that spans rows is in pieces."
            )
        if self._masked:
            found.append(
                f"Megatron files hold no labels, so {counted(self._masked, 'token')} that the set masks, "
                "such as prompts, would be learned."
            )
        if self._rows.is_running_text and not self._reader.joins_rows:
            found.append(
                "The rows are not known to be in their first order, or the header names no end token, so a "
                "document that spans rows became several sequences."
            )
        if self._full_rows:
            found.append(
                f"Each row became a sequence, and {self._full_rows:,} of them are full, so a document that went "
                "on in further rows is in pieces. A set of the schema pretrain keeps documents whole."
            )
        if self._end_id is not None and not self._ended:
            found.append(
                "The sequences hold no end token, which Megatron's loader does not add. A set of the schema "
                "pretrain has one after each document."
            )
        return found

    def _pieces(self, batches: Iterable[Batch]) -> Iterator[tuple[Array, list[int]]]:
        """The ids of each row, and the places among them at which a sequence ends."""
        for stretch in self._reader.stretches(chain.from_iterable(batch.rows() for batch in batches)):
            ids, ends = stretch.tokens.ids, stretch.tokens.ends
            self._masked += int(np.count_nonzero(~stretch.tokens.is_learned))
            if len(ids) and not (self._rows.is_running_text or stretch.goes_on or ends):
                self._full_rows += 1
            yield ids, ends if stretch.goes_on else [*ends, len(ids)]

    def _stored(self, ids: Array, row: int) -> Array:
        stored = ids.astype(self._dtype)
        if len(wrong := ids[(stored != ids) | (ids < 0)]):
            raise DataError(
                f"Row {row:,}, field {self._rows.fields[IDS]}: {wrong[0]} is not an id of the set's vocabulary."
            )
        return stored

    def _add_lengths(self, index: IO[bytes], lengths: Array) -> None:
        lengths = lengths[lengths > 0]
        if lengths.max(initial=0) > np.iinfo(LENGTH).max:
            raise DataError(
                f"A document has {lengths.max():,} tokens, more than a Megatron index can describe."
            )
        index.write(lengths.astype(LENGTH).data)
        self.documents += len(lengths)

    def _finish(self, index: IO[bytes]) -> None:
        """Add what follows from the lengths, which are read back so that memory does not grow with them."""
        steps = [(first, min(MIB, self.documents - first)) for first in range(0, self.documents, MIB)]
        start = 0
        for first, count in steps:
            index.seek(HEADER.size + first * LENGTH.itemsize)
            offsets = start + offsets_of(np.frombuffer(index.read(count * LENGTH.itemsize), LENGTH))
            _append(index, offsets[:-1] * self._dtype.itemsize)
            start = offsets[-1]
        for first, count in [*steps, (self.documents, 1)]:
            _append(index, np.arange(first, first + count))
        index.seek(0)
        index.write(HEADER.pack(MARK, VERSION, self._code, self.documents, self.documents + 1))


def _append(index: IO[bytes], numbers: Array) -> None:
    index.seek(0, 2)
    index.write(numbers.astype(OFFSET).data)
