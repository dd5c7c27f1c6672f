"""Encoded rows that wait on the disk until their number and sizes decide the shards."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from mrtool.display import MIB
from mrtool.errors import OutputError
from mrtool.format.records import Records
from mrtool.ragged import Array, Ragged, offsets_of

SEGMENT_BYTES = 32 * MIB
_SEGMENT_ROWS = 1 << 18


@dataclass(frozen=True)
class Segment:
    """Two files. One holds all blob records, then all raw records; the other their sizes, then row digests."""

    stem: Path
    rows: int
    blob_bytes: int
    raw_bytes: int
    largest_record: int
    records_digest: str
    sizes_digest: str

    @property
    def records_path(self) -> Path:
        return _records_path(self.stem)

    @property
    def sizes_path(self) -> Path:
        return _sizes_path(self.stem)

    def is_intact(self, *, records: bool = True) -> bool:
        """Whether the files are as they were written. They are never synced, so a power cut can spoil them."""
        if records and _file_digest(self.records_path) != self.records_digest:
            return False
        return _file_digest(self.sizes_path) == self.sizes_digest

    def remove(self) -> None:
        self.records_path.unlink(missing_ok=True)
        self.sizes_path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Span:
    """Consecutive rows of a segment, and where their records lie among its blob and raw records."""

    segment: Segment
    start: int
    stop: int
    blob_start: int
    blob_bytes: int
    raw_start: int
    raw_bytes: int

    @classmethod
    def of(cls, segment: Segment) -> Span:
        return cls(segment, 0, segment.rows, 0, segment.blob_bytes, 0, segment.raw_bytes)

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def nbytes(self) -> int:
        return self.blob_bytes + self.raw_bytes

    def offsets(self) -> tuple[Array, Array]:
        """The offsets of the blob records and of the raw records, counted from this span's first."""
        blobs, raws = (offsets[self.start : self.stop + 1] for offsets in _offsets(self.segment))
        return blobs - self.blob_start, raws - self.raw_start

    def part(self, start: int, stop: int) -> Span:
        """Some rows of this span, counted from its first."""
        if (start, stop) == (0, self.rows):
            return self
        start, stop = self.start + start, self.start + stop
        (blob_start, blob_end), (raw_start, raw_end) = (
            o[[start, stop]].tolist() for o in _offsets(self.segment)
        )
        return Span(
            self.segment, start, stop, blob_start, blob_end - blob_start, raw_start, raw_end - raw_start
        )

    def blob_pieces(self) -> Iterator[bytes]:
        return _pieces(self.segment.records_path, self.blob_start, self.blob_bytes)

    def raw_pieces(self) -> Iterator[bytes]:
        return _pieces(self.segment.records_path, self.segment.blob_bytes + self.raw_start, self.raw_bytes)

    def read_raws(self) -> Ragged:
        start = self.segment.blob_bytes + self.raw_start
        return Ragged(_read(self.segment.records_path, start, self.raw_bytes), self.offsets()[1])

    def read(self) -> Records:
        blobs = _read(self.segment.records_path, self.blob_start, self.blob_bytes)
        return Records(Ragged(blobs, self.offsets()[0]), self.read_raws())

    def read_digests(self) -> Array:
        """The digest of each row, for a segment that was given them."""
        return _read(self.segment.sizes_path, 8 * (self.segment.rows + self.start), 8 * self.rows).view("<u8")

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "segment": {**vars(self.segment), "stem": self.segment.stem.name}}

    @classmethod
    def from_json(cls, entry: dict[str, Any], folder: Path) -> Span:
        segment = Segment(**{**entry["segment"], "stem": folder / Path(entry["segment"]["stem"]).name})
        return cls(**{**entry, "segment": segment})


class Spool:
    """Writes rows to segments whose names begin with `stem`."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._numbers = itertools.count()
        self._spans: list[Span] = []
        self._open: _SegmentWriter | None = None

    def add(self, records: Records, digests: Array | None = None) -> None:
        if not len(records):
            return
        if self._open is None:
            self._open = _SegmentWriter(self._stem.with_name(f"{self._stem.name}-{next(self._numbers)}"))
        self._open.add(records, digests)
        if self._open.nbytes >= SEGMENT_BYTES or self._open.rows >= _SEGMENT_ROWS:
            self.finish()

    def finish(self) -> list[Span]:
        """All rows so far."""
        if self._open:
            self._spans.append(Span.of(self._open.finish()))
            self._open = None
        return self._spans

    def truncate(self, rows: int) -> None:
        """Forget all but the first rows."""
        self._spans = cut(self.finish(), [rows])[0]

    def close(self) -> None:
        """Let go of the open file, after an error."""
        if self._open:
            self._open.close()


def cut(spans: Iterable[Span], counts: Iterable[int]) -> list[list[Span]]:
    """Consecutive stretches of rows, as long as `counts` says."""
    source, stretches = iter(spans), []
    rest: Span | None = None
    for count in counts:
        stretch = []
        while count:
            span = rest or next(source)
            taken = min(count, span.rows)
            stretch.append(span.part(0, taken))
            rest = span.part(taken, span.rows) if taken < span.rows else None
            count -= taken
        stretches.append(stretch)
    return stretches


def row_count(spans: Sequence[Span]) -> int:
    return sum(span.rows for span in spans)


def byte_count(spans: Sequence[Span]) -> int:
    return sum(span.nbytes for span in spans)


class _SegmentWriter:
    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._file: IO[bytes] = _records_path(stem).open("wb", buffering=0)
        self._hash = xxhash.xxh3_64()
        self._raws: list[Array] = []
        self._blob_sizes: list[Array] = []
        self._raw_sizes: list[Array] = []
        self._digests: list[Array] = []
        self.rows = self.nbytes = 0

    def add(self, records: Records, digests: Array | None) -> None:
        self._write(records.blobs.values)
        self._raws.append(records.raws.values)
        self._blob_sizes.append(records.blobs.lengths)
        self._raw_sizes.append(records.raws.lengths)
        if digests is not None:
            self._digests.append(digests)
        self.rows += len(records)
        self.nbytes += records.nbytes

    def finish(self) -> Segment:
        for raws in self._raws:
            self._write(raws)
        self.close()
        sizes = np.concatenate(self._blob_sizes + self._raw_sizes)
        table = b"".join(
            [sizes.astype("<u4").tobytes(), *(part.astype("<u8").tobytes() for part in self._digests)]
        )
        _sizes_path(self._stem).write_bytes(table)
        blob_bytes = int(sizes[: self.rows].sum())
        digests = self._hash.hexdigest(), xxhash.xxh3_64_hexdigest(table)
        return Segment(
            self._stem, self.rows, blob_bytes, self.nbytes - blob_bytes, int(sizes.max()), *digests
        )

    def close(self) -> None:
        self._file.close()

    def _write(self, values: Array) -> None:
        data = np.ascontiguousarray(values).data
        self._hash.update(data)
        while len(data):
            data = data[self._file.write(data) :]


def _records_path(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}.records.db")


def _sizes_path(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}.sizes.db")


@lru_cache(maxsize=2)
def _offsets(segment: Segment) -> tuple[Array, Array]:
    sizes = _read(segment.sizes_path, 0, 8 * segment.rows).view("<u4")
    return offsets_of(sizes[: segment.rows]), offsets_of(sizes[segment.rows :])


def _read(path: Path, start: int, size: int) -> Array:
    return np.frombuffer(b"".join(_pieces(path, start, size, size)), np.uint8)


def _pieces(path: Path, start: int, size: int, step: int = MIB) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        while size:
            piece = file.read(min(step, size))
            if not piece:
                raise OutputError(f"The work file {path} was cut short during the run. Run it again.")
            size -= len(piece)
            yield piece


def _file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    digest = xxhash.xxh3_64()
    for piece in _pieces(path, 0, path.stat().st_size):
        digest.update(piece)
    return digest.hexdigest()
