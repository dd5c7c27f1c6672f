"""Leaving out rows that repeat an earlier one. Their hashes are sorted on the disk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, count

import numpy as np

from mrtool._util.work_table import WorkTable
from mrtool.dataset.writing.spool import Span, row_count
from mrtool.format import records
from mrtool.model.chunks import Engine
from mrtool.model.ragged import Array
from mrtool.model.row_keys import RowKeys
from mrtool.model.schema import Schema

DUPLICATES = "duplicate rows left out"


@dataclass(frozen=True)
class DuplicateFilter:
    """Rows that differ in a label all stay, since choosing among them would be a guess."""

    schema: Schema
    keys: RowKeys

    def first_rows(self, groups: Sequence[Sequence[Span]], engine: Engine) -> Iterator[Array]:
        """For each group of spans, the numbers of its rows that repeat no earlier row of any group."""
        table = WorkTable(
            "CREATE TABLE hashes (hash, number); CREATE TABLE kept (number INTEGER PRIMARY KEY)"
        )
        hashes = chain.from_iterable(engine.run(partial(self._hashes, span) for span in chain(*groups)))
        table.add_rows("INSERT INTO hashes VALUES (?, ?)", zip(hashes, count()))
        table.change("INSERT INTO kept SELECT min(number) FROM hashes GROUP BY hash ORDER BY 1")
        bounds = [0, *accumulate(map(row_count, groups))]
        query = "SELECT number - ? FROM kept WHERE number >= ? AND number < ?"
        return (
            np.fromiter(chain.from_iterable(table.rows(query, start, start, stop)), np.int64)
            for start, stop in zip(bounds, bounds[1:])
        )

    def _hashes(self, span: Span) -> list[bytes]:
        content, labels, _ = self.keys.hashes(records.decode(span.read(), self.schema).flat, span.rows)
        return list(map(bytes.__add__, content, labels))
