"""Reading any rows of a set that may be huge or damaged, in small steps and little memory."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from mrtool.dataset.reading.batches import Epoch
from mrtool.dataset.reading.data_file import DataFile
from mrtool.dataset.reading.picker import RowPicker
from mrtool.dataset.sets import ShardSet
from mrtool.errors import FormatError
from mrtool.model.batch import Batch, Row
from mrtool.model.ragged import Array
from mrtool.model.schema import Schema

_STEP_SECONDS = 0.03
_ROWS_REMEMBERED = 1 << 21
_BYTES_SAMPLED = 32 << 20


@dataclass(frozen=True, eq=False)
class Tour:
    """An order in which to visit `count` rows: the `listed` ones or else all, shuffled if there is a seed."""

    count: int
    seed: int | None = None
    listed: Array | None = None

    def numbers(self, start: int, stop: int) -> Array:
        """The rows at these places of the tour."""
        places, _ = Epoch(self.count, 1, self.seed, 0, 1, False).plan(start, stop)
        return places if self.listed is None else self.listed[places]


class Visit(NamedTuple):
    """Some consecutive places of a tour."""

    places: range
    numbers: Array
    batch: Batch | None
    """None stands for a row that cannot be read."""


class SetRows:
    """The rows of those shards whose header can be read. There must be one. Threads must take turns."""

    def __init__(self, found: ShardSet) -> None:
        files = []
        for shard in found.shards:
            with suppress(FormatError):
                files.append(DataFile(shard.path.absolute(), shard.checked_header()))
        self.headers = [file.header for file in files] or [found.shards[0].checked_header()]
        self.shards = {file.path: file.header for file in files}
        starts = [0, *accumulate(header.rows for header in self.headers)]
        self.count = starts[-1]
        self.first_rows = {file.path.name: start for file, start in zip(files, starts)}
        # Offsets are kept by the block, which pays only where neighbouring rows are read too.
        self._in_order, self._scattered = RowPicker(files), RowPicker(files, keeps_offsets=False)
        self._rows_read = 0

    def row(self, number: int) -> Row | FormatError:
        try:
            return self._scattered.row(number)
        except FormatError as error:
            # The picker has given up on the index by now, but only that finds the sound rows past a fault.
            self._scattered.close()
            return error

    def spread(self, most: int) -> dict[int, Row | FormatError]:
        """Some rows by their numbers. They are spread evenly, since a set is often sorted by class."""
        size = sum(page.page_size for header in self.headers for page in header.pages)
        row_bytes = size // max(self.count, 1)
        count = min(most, self.count, _BYTES_SAMPLED // (row_bytes + 1) + 1)
        # The offset keeps a set that cycles through its classes from showing only one.
        numbers = (self.count * place // count + place % (self.count // count) for place in range(count))
        return {number: self.row(number) for number in numbers}

    def visits(self, tour: Tour, places: range, wanted: Schema) -> Iterator[Visit]:
        """The `wanted` fields at these places, forwards or backwards.

        Steps grow while they are quick, the caller's work included, so that the caller can stop at any time.
        """
        is_in_order = tour.seed is None and tour.listed is None
        picker, step = (self._in_order if is_in_order else self._scattered).only(wanted), 1
        while places:
            started, some = time.monotonic(), places[:step]
            numbers = tour.numbers(min(some[0], some[-1]), max(some[0], some[-1]) + 1)[:: places.step]
            batch = self._batch(picker, numbers)
            if batch is not None or len(some) == 1:
                yield Visit(some, numbers, batch)
                places = places[step:]
            is_easy = batch is not None and time.monotonic() - started < _STEP_SECONDS
            step = min(2 * step, picker.step) if is_easy else max(step // 2, 1)

    def close(self) -> None:
        """Close the files and forget the offsets. Both come back if they are needed."""
        self._in_order.close()
        self._scattered.close()
        self._rows_read = 0

    def _batch(self, picker: RowPicker, numbers: Array) -> Batch | None:
        self._rows_read += len(numbers)
        if self._rows_read > _ROWS_REMEMBERED:
            self.close()
        try:
            return picker.batch(numbers)
        except FormatError:
            picker.close()
            return None
