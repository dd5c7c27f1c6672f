"""Finding the rows that have no equal anywhere in the other set. Their hashes are sorted on the disk."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, groupby, islice, repeat
from operator import itemgetter

from mrtool._util.progress import Advance
from mrtool._util.work_table import WorkTable
from mrtool.comparison.sides import Side
from mrtool.model.row_keys import RowKeys

A, B = range(2)


class UnmatchedRows:
    """Equal rows of the two sets are paired in order. The rows that remain in either set are unmatched."""

    def __init__(self, a: Side, b: Side, keys: RowKeys, advance: Advance) -> None:
        self._has_names = bool(keys.names)
        self._all = WorkTable("CREATE TABLE hashes (content, labels, names, side, row)")
        for side, batches in ((A, a.batches(advance)), (B, b.batches(advance))):
            start = 0
            for batch in batches:
                rows = zip(*keys.hashes(batch.flat, len(batch)), repeat(side), count(start))
                self._all.add_rows("INSERT INTO hashes VALUES (?, ?, ?, ?, ?)", rows)
                start += len(batch)
        self._left = WorkTable("CREATE TABLE unmatched (content, names, side, row)")
        self._left.add_rows("INSERT INTO unmatched VALUES (?, ?, ?, ?)", self._left_over())

    def count(self, side: int) -> int:
        return int(next(self._left.rows("SELECT count(*) FROM unmatched WHERE side = ?", side))[0])

    def first(self, side: int, most: int) -> list[int]:
        query = "SELECT row FROM unmatched WHERE side = ? ORDER BY row LIMIT ?"
        return [row for (row,) in self._left.rows(query, side, most)]

    def same_samples(self, row: int, most: int) -> list[int]:
        """The unmatched rows of B that have the content or the name of this row of A."""
        ((content, names),) = self._left.rows(
            "SELECT content, names FROM unmatched WHERE side = ? AND row = ?", A, row
        )
        query = (
            "SELECT row FROM unmatched WHERE side = ?1 AND (content = ?2 OR names = ?3) "
            "ORDER BY content = ?2 DESC, names = ?3 DESC, row LIMIT ?4"
        )
        return [
            row for (row,) in self._left.rows(query, B, content, names if self._has_names else None, most)
        ]

    def _left_over(self) -> Iterator[tuple[bytes, bytes, int, int]]:
        key = "content, labels, names"
        uneven = f"SELECT {key}, sum(1 - side) AS a, sum(side) AS b FROM hashes GROUP BY {key} HAVING a != b"
        rows = self._all.rows(
            f"SELECT {key}, min(a, b), side, row FROM hashes JOIN ({uneven}) USING ({key}) "
            f"WHERE side = (b > a) ORDER BY {key}, row"
        )
        for (*_, matched), equals in groupby(rows, itemgetter(0, 1, 2, 3)):
            yield from map(itemgetter(0, 2, 4, 5), islice(equals, matched, None))
