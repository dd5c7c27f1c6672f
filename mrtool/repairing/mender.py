"""Turning stored rows into the rows that were meant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrtool.errors import DataError
from mrtool.format.records import StoredColumn
from mrtool.format.scalars import texts
from mrtool.inspection.dtypes.stored import Stored, misshapen, stored_arrays
from mrtool.inspection.measurements import Facts
from mrtool.inspection.tolerant_scan import Loss, Piece, runs, walk
from mrtool.model.ragged import Array, Ragged
from mrtool.model.schema import Schema
from mrtool.repairing.decisions import Readings


@dataclass(frozen=True, eq=False)
class Mended:
    """The rows of a piece that can be kept."""

    piece: Piece
    kept: Array
    """The numbers of the kept rows within the piece."""
    columns: Mapping[str, Any]
    """Arrays are `Ragged`, in a dtype that holds the meant values exactly."""


class Mender:
    """A mender reads a set with some fields taken as other dtypes."""

    def __init__(
        self, facts: Facts, schema: Schema, readings: Readings, image_fields: Collection[str]
    ) -> None:
        self._facts, self._schema, self._readings, self._image_fields = facts, schema, readings, image_fields
        self.reread: Counter[tuple[str, str]] = Counter()
        """The kept rows that each field had in each other dtype."""

    def __iter__(self) -> Iterator[Mended | Loss]:
        self.reread.clear()
        for name in self._facts.found.missing:
            yield Loss(name, 0, None, "shard-missing", "it is missing")
        for shard in self._facts.shards:
            header = shard.readable_header
            if header is None:
                fault = shard.header_faults[-1]
                yield Loss(shard.name, 0, shard.header.rows if shard.header else None, fault.code, str(fault))
                continue
            for item in walk(shard.file.path, header):
                yield from [item] if isinstance(item, Loss) else self._mended(item)

    def _mended(self, piece: Piece) -> Iterator[Mended | Loss]:
        arrays = stored_arrays(self._schema.fields, piece)
        columns: dict[str, Any] = dict(piece.columns)
        columns.update({f.name: texts(columns[f.name]) for f in self._schema.fields if f.type == "string"})
        reread: dict[tuple[str, str], Array] = {}
        faults: list[tuple[Array, str, str]] = []
        for name, stored in arrays.items():
            chosen = {r.dtype: r.chosen(name, arrays) for r in self._readings.get(name, ())}
            reread.update({(name, dtype): rows for dtype, rows in chosen.items()})
            columns[name], is_wrong = _meant(stored, chosen)
            faults.append((stored.nbytes == 0, "empty-array", f"field {name} is empty"))
            faults.append(
                (is_wrong, "shape-mismatch", f"field {name} does not make {stored.field.type_and_shape}")
            )
        faults += self._faults_of_bytes(columns)

        # Each row that is given up is told once, under its first fault.
        causes = np.zeros(len(piece), np.int64)
        for number, (rows, _, _) in reversed(list(enumerate(faults, 1))):
            causes[rows] = number
        for start, stop in runs(causes):
            yield Loss(
                piece.shard, piece.locations.first_row + start, stop - start, *faults[causes[start] - 1][1:]
            )
        kept = np.flatnonzero(causes == 0)
        if len(kept) < len(piece):
            columns = {name: _taken(column, kept) for name, column in columns.items()}
        if len(kept):
            self.reread.update({key: int(rows[kept].sum()) for key, rows in reread.items()})
            yield Mended(piece, kept, columns)

    def _faults_of_bytes(self, columns: Mapping[str, Any]) -> Iterator[tuple[Array, str, str]]:
        blobs = self._schema.blob_fields
        if len(blobs) == 1 and not blobs[0].is_array:
            yield columns[blobs[0].name].lengths == 0, "empty-array", f"field {blobs[0].name} is empty"
        for name in self._image_fields:
            from mrtool.media.image_check import decode_problem

            is_bad = np.array([bool(decode_problem(value)) for value in columns[name].to_bytes()])
            yield is_bad, "bad-image", f"field {name} cannot be decoded"


def _meant(stored: Stored, chosen: Mapping[str, Array]) -> tuple[Ragged, Array]:
    """The values of all rows, and which rows still contradict the field's shape."""
    if "bool" in chosen and stored.read_as("uint8", chosen["bool"]).values.max(initial=0) > 1:
        name = stored.field.name
        raise DataError(f"Field {name} has bytes other than 0 and 1. Try --stored-as {name}=uint8.")
    parts = [(rows, stored.read_as(dtype, rows)) for dtype, rows in chosen.items() if rows.any()]
    if not parts:
        return stored.words, stored.is_misshapen
    rest = ~np.any([rows for rows, _ in parts], axis=0)
    if rest.any():
        parts.append((rest, stored.words.take(np.flatnonzero(rest))))
    values = Ragged.concatenate([part for _, part in parts])
    if len(parts) > 1:
        values = values.take(np.argsort(np.concatenate([np.flatnonzero(rows) for rows, _ in parts])))
    return values, np.where(rest, stored.is_misshapen, misshapen(stored.field, values.lengths))


def _taken(column: StoredColumn, rows: Array) -> StoredColumn:
    return [column[row] for row in rows.tolist()] if isinstance(column, list) else column.take(rows)
