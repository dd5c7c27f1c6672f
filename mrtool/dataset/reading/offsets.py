"""Where each record of a shard ends in its page, and so where the next one starts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

import numpy as np

from mrtool.dataset.reading import open_files
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.scan import scan_group
from mrtool.errors import FormatError
from mrtool.format.index import IndexReader, index_path, tag_of
from mrtool.model.ragged import Array

_BLOCK_ROWS = 1024
# Fetching a block costs about as much as asking for this many single rows, so that is when it starts to pay.
_MISSES_BEFORE_FETCH = 12

_Ends = TypeVar("_Ends")


class Offsets(ABC):
    """The known ends of the first `kept_rows` rows are kept, at eight bytes a row. A pickle holds none."""

    def __init__(self, file: DataFile, kept_rows: int) -> None:
        self._file, self._kept_rows = file, kept_rows
        self._table: Array | None = None

    def around(self, row: int) -> list[int]:
        """The blob end and raw end of the row before, then of this row. A group's first row has no row before."""
        ends: list[int] = self._known()[row : row + 2].ravel().tolist()
        return ends if len(ends) == 4 and all(ends) else self._find(row)

    def around_many(self, rows: Array) -> Array:
        """What `around` gives, with a line for each row."""
        found = self._look_up(rows)
        if not found.all():
            self._learn(rows[~found.all(axis=1)])
            found = self._look_up(rows)
            for place in np.flatnonzero(~found.all(axis=1)).tolist():
                found[place] = self.around(int(rows[place]))
        return found

    def close(self) -> None:
        self._table = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_table": None}

    @abstractmethod
    def _find(self, row: int) -> list[int]:
        """What `around` gives for a row that is not known."""

    @abstractmethod
    def _learn(self, rows: Array) -> None:
        """Fill the table around those of these rows for which that pays."""

    def _known(self) -> Array:
        """Line `n + 1` holds the two ends of row `n`, or zeros, for which the system sets no memory aside."""
        table = self._table
        if table is None:
            table = self._table = np.zeros((self._kept_rows + 2, 2), np.uint32)
            table[0] = 1
        return table

    def _look_up(self, rows: Array) -> Array:
        # The last line stays zero, and stands for all rows that are not kept.
        return self._known().take(rows[:, None] + [0, 1], 0, mode="clip").reshape(-1, 4).astype(np.int64)


class WalkedOffsets(Offsets):
    """These ends are found by reading a whole row group, with its checksums."""

    def __init__(self, file: DataFile) -> None:
        super().__init__(file, file.header.rows)

    def _find(self, row: int) -> list[int]:
        table, header = self._known(), self._file.header
        group = next(group for group in header.row_groups if row < group.end_row)
        if not table[max(row, group.start_row + 1) : row + 2].all():
            # Nothing is kept until the whole group has proved sound.
            with closing(self._file.twin()) as file:
                found = [
                    (at.blob_offsets[1:], at.raw_offsets[1:]) for at, _ in scan_group(file, header, group)
                ]
            table[group.start_row + 1 : group.end_row + 1] = np.hstack(found).T
        ends: list[int] = table[row : row + 2].ravel().tolist()
        return ends

    def _learn(self, rows: Array) -> None:
        ends = [group.end_row for group in self._file.header.row_groups]
        for row in rows[np.unique(np.searchsorted(ends, rows, "right"), return_index=True)[1]].tolist():
            self._find(row)


class IndexedOffsets(Offsets):
    """These ends come from the index: singly at first, and as a whole block once that is asked for often."""

    def __init__(self, file: DataFile, kept_rows: int) -> None:
        super().__init__(file, kept_rows)
        self._slot: open_files.FileSlot[IndexReader] = open_files.FileSlot()
        self._status = None if file.header.stamp else self._status_of_index()
        self._misses: Counter[int] = Counter()
        self._fits_header = False

    def close(self) -> None:
        super().close()
        with open_files.lock:
            self._slot.close()

    def _find(self, row: int) -> list[int]:
        self._note_misses(row // _BLOCK_ROWS, 1)
        ends = self._ask(IndexReader.few_record_ends, max(row - 1, 0), row + 1)
        return ends if row else [0, 0, *ends]

    def _learn(self, rows: Array) -> None:
        blocks, counts = np.unique(rows // _BLOCK_ROWS, return_counts=True)
        for block, count in zip(blocks.tolist(), counts.tolist()):
            self._note_misses(block, count)

    def _note_misses(self, block: int, count: int) -> None:
        first = block * _BLOCK_ROWS
        if first < self._kept_rows:
            self._misses[block] += count
            if self._misses[block] >= _MISSES_BEFORE_FETCH:
                start, stop = max(first - 1, 0), min(first + _BLOCK_ROWS, self._kept_rows)
                self._known()[start + 1 : stop + 1] = self._ask(IndexReader.record_ends, start, stop)
                self._misses[block] = 0

    def _ask(self, query: Callable[[IndexReader, int, int], _Ends], start: int, stop: int) -> _Ends:
        with open_files.lock:
            index = self._slot.borrow(self._open_index)
            try:
                return query(index, start, stop)
            finally:
                self._slot.give_back(index)

    def _open_index(self) -> IndexReader:
        """The index, if it is the one that was made for this data file."""
        index, stamp = IndexReader(index_path(self._file.path)), self._file.header.stamp
        try:
            is_own = index.tag() == tag_of(stamp) if stamp else self._status_of_index() == self._status
            self._fits_header = is_own and (self._fits_header or self._ends_as_header_says(index))
            if not self._fits_header:
                raise FormatError("its index belongs to other data", "index-mismatch")
        except BaseException:
            index.close()
            raise
        return index

    def _ends_as_header_says(self, index: IndexReader) -> bool:
        header = self._file.header
        return not index.rows(header.rows, header.rows + 1) and all(
            index.few_record_ends(group.end_row - 1, group.end_row) == [group.blob_size, group.raw_end]
            for group in header.row_groups
        )

    def _status_of_index(self) -> tuple[int, int] | None:
        try:
            status = index_path(self._file.path).stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns
