"""Megatron's pair of files: `PREFIX.bin` holds bare token ids, and `PREFIX.idx` says where each sequence lies.

After its header, the index has three arrays: the length of each sequence, its offset in bytes, and the number of
the first sequence of each document, followed by the number of all.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mrtool._util.display import MIB, format_size
from mrtool._util.files import PathLike
from mrtool._util.regions import Region
from mrtool.errors import DataError
from mrtool.inputs.options import MAX_RECORD_BYTES
from mrtool.inputs.records import in_order
from mrtool.inputs.streams import Stream
from mrtool.model.chunks import Chunk, Item, Reject, Task
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import IDS

MARK, VERSION = b"MMIDIDX\0\0", 1
HEADER = struct.Struct("<9sQBQQ")
"""The mark, the version, the code of the ids' type, the sequences, and the entries of the array of documents."""
DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
LENGTH, OFFSET = np.dtype("<i4"), np.dtype("<i8")

_DOCUMENTS_AT_ONCE = 1 << 16


def index_for(name: PathLike) -> Path | None:
    """The index that a prefix or either file of a pair stands for, if there is one."""
    text = os.fspath(name)
    if not text.endswith((".idx", ".bin")) and os.path.lexists(text):
        return None
    index = Path(text if text.endswith(".idx") else f"{text.removesuffix('.bin')}.idx")
    if not os.path.isfile(index):  # noqa: PTH113 (Path raises on a long name)
        return None
    with index.open("rb") as file:
        return index if file.read(len(MARK)) == MARK else None


class MegatronFile:
    """A record is a document, which may consist of several sequences."""

    columns = (IDS,)
    notes = ()

    def __init__(self, stream: Stream) -> None:
        self._index, self._data = stream.path, stream.path.with_suffix(".bin")
        if not (stream.is_seekable and self._data.is_file()):
            raise DataError(
                f"{stream.name} is a Megatron index. Give it unpacked, with its .bin file of the same name beside it."
            )
        _, version, code, self._sequences, self._entries = HEADER.unpack_from(stream.head.ljust(HEADER.size))
        self._offsets_at = HEADER.size + self._sequences * LENGTH.itemsize
        self._documents_at = self._offsets_at + self._sequences * OFFSET.itemsize
        if self._index.stat().st_size < self._documents_at + self._entries * OFFSET.itemsize:
            raise self._damaged("it is shorter than its header says")
        if version != VERSION or code not in DTYPES:
            raise DataError(f"{stream.name} has version {version} and type {code}, so it holds no token ids.")
        self._dtype = np.dtype(DTYPES[code])
        # Multimodal data has a further array, with a mode for each sequence that is 0 for text.
        with self._index.open("rb") as file:
            file.seek(self._documents_at + self._entries * OFFSET.itemsize)
            if any(modes.strip(b"\0") for modes in iter(partial(file.read, MIB), b"")):
                raise DataError(
                    f"{stream.name} is multimodal: some of its sequences are no text, so no token ids."
                )
        last = self._entries - 1
        if last < 0 or [*self._firsts(0, 1), *self._firsts(last, 1)] != [0, self._sequences]:
            raise self._damaged("its documents do not cover its sequences")
        starts, lengths = self._spans(max(self._sequences - 1, 0), self._sequences)
        self._size = int((starts + lengths).sum()) * self._dtype.itemsize
        if self._size != (found := self._data.stat().st_size):
            raise DataError(
                f"{self._data} has {found:,} bytes, but {stream.name} describes {self._size:,}. "
                "One is cut short, or they do not belong together. Copy both again."
            )

    def tasks(self, columns: Collection[str] | None, size: int) -> Iterator[Task]:
        for top in range(0, self._entries - 1, _DOCUMENTS_AT_ONCE):
            bounds = self._bounds(top, min(_DOCUMENTS_AT_ONCE, self._entries - 1 - top))
            first = 0
            while first < len(bounds) - 1:
                limit = bounds[first] + size // self._dtype.itemsize
                stop = max(first + 1, int(np.searchsorted(bounds, limit, "right")) - 1)
                some = bounds[first : stop + 1]
                stored = int(some[-1] - some[0]) * self._dtype.itemsize
                yield Task(partial(self._documents, top + first, some), stored)
                first = stop

    def _bounds(self, first: int, count: int) -> Array:
        """Where some documents start among the ids, and where the last of them ends."""
        firsts = self._firsts(first, count + 1)
        if (np.diff(firsts) < 0).any() or not 0 <= firsts[0] <= firsts[-1] <= self._sequences:
            raise self._damaged("its documents are out of order")
        # The sequence before them tells where they must start.
        before = max(int(firsts[0]) - 1, 0)
        starts, lengths = self._spans(before, int(firsts[-1]))
        bounds = offsets_of(lengths) + (starts[0] if before else 0)
        if (lengths < 0).any() or (bounds[:-1] != starts).any() or bounds[0] < 0:
            raise self._damaged("its sequences do not lie end to end")
        return np.asarray(bounds[firsts - before])

    def _documents(self, first: int, bounds: Array) -> Iterator[Item]:
        def where(row: int) -> str:
            return f"{self._index}, document {first + row}"

        start, size = (int(n) * self._dtype.itemsize for n in (bounds[0], bounds[-1] - bounds[0]))
        if size > MAX_RECORD_BYTES:
            yield Reject(where(0), f"it is over the limit of {format_size(MAX_RECORD_BYTES)}")
            return
        ids = np.frombuffer(bytes(Region(self._data, start, size)), self._dtype)
        yield from in_order(Chunk({IDS: Ragged(ids, bounds - bounds[0])}, where), size)

    def _firsts(self, first: int, count: int) -> Array:
        return self._array(self._documents_at, OFFSET, first, count)

    def _spans(self, first: int, stop: int) -> tuple[Array, Array]:
        """The start and the length of some sequences, in ids."""
        offsets = self._array(self._offsets_at, OFFSET, first, stop - first)
        return offsets // self._dtype.itemsize, self._array(HEADER.size, LENGTH, first, stop - first)

    def _array(self, at: int, dtype: np.dtype[np.generic], first: int, count: int) -> Array:
        extent = Region(self._index, at + first * dtype.itemsize, count * dtype.itemsize)
        return np.frombuffer(bytes(extent), dtype)

    def _damaged(self, reason: str) -> DataError:
        return DataError(f"{self._index} is a damaged Megatron index: {reason}. Copy or make it again.")
