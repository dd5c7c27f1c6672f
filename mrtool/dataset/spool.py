"""Encoded rows that wait on the disk until their number and sizes decide the shards."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from mrtool._util.display import MIB
from mrtool.dataset.originals import Original
from mrtool.errors import OutputError
from mrtool.format.records import Records
from mrtool.model.ragged import Array, Ragged, offsets_of

SEGMENT_BYTES = 32 * MIB
_SEGMENT_ROWS = 1 << 18


@dataclass(frozen=True)
class Segment:
    """A segment is two files: one with the blob and then the raw records, one with their sizes and row digests.

    The first lacks the `bytes_in_originals`, and ends with a list of those originals if there are any.
    """

    stem: Path
    rows: int
    blob_bytes: int
    raw_bytes: int
    bytes_in_originals: int
    largest_record: int
    records_digest: str
    sizes_digest: str

    @property
    def records_path(self) -> Path:
        return _records_path(self.stem)

    @property
    def sizes_path(self) -> Path:
        return _sizes_path(self.stem)

    @property
    def raws_position(self) -> int:
        return self.blob_bytes - self.bytes_in_originals

    def originals(self) -> list[Original]:
        if not self.bytes_in_originals:
            return []
        with self.records_path.open("rb") as file:
            file.seek(self.raws_position + self.raw_bytes)
            try:
                return [Original(*entry) for entry in json.load(file)]
            except ValueError:
                raise _cut_short(file) from None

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

    def blob_pieces(self, step: int = MIB) -> Iterator[bytes]:
        originals = self.segment.originals()
        done, stop = self.blob_start, self.blob_start + self.blob_bytes
        with self.segment.records_path.open("rb") as file:
            file.seek(done - sum(original.size for original in originals if original.start < done))
            for original in originals:
                if done <= original.start < stop:
                    yield from _next_pieces(file, original.start - done, step)
                    yield original.read()
                    done = original.stop
            yield from _next_pieces(file, stop - done, step)

    def raw_pieces(self, step: int = MIB) -> Iterator[bytes]:
        start = self.segment.raws_position + self.raw_start
        return _pieces(self.segment.records_path, start, self.raw_bytes, step)

    def read_raws(self) -> Ragged:
        return Ragged(_joined(self.raw_pieces(self.raw_bytes)), self.offsets()[1])

    def read(self) -> Records:
        blobs = Ragged(_joined(self.blob_pieces(self.blob_bytes)), self.offsets()[0])
        return Records(blobs, self.read_raws())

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
    """A spool writes rows to segments whose names begin with `stem`."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._numbers = itertools.count()
        self._spans: list[Span] = []
        self._open: _SegmentWriter | None = None

    def add(self, records: Records, digests: Array | None = None, originals: Sequence[Original] = ()) -> None:
        """`originals` are stretches of these records' blobs, in order."""
        if not len(records):
            return
        if self._open is None:
            self._open = _SegmentWriter(self._stem.with_name(f"{self._stem.name}-{next(self._numbers)}"))
        self._open.add(records, digests, originals)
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
        self._originals: list[Original] = []
        self._blob_bytes = self.rows = self.nbytes = 0

    def add(self, records: Records, digests: Array | None, originals: Sequence[Original]) -> None:
        blobs = np.ascontiguousarray(records.blobs.values).data
        self._write(_without(originals, blobs))
        self._originals += [o._replace(start=self._blob_bytes + o.start) for o in originals]
        self._raws.append(records.raws.values)
        self._blob_sizes.append(records.blobs.lengths)
        self._raw_sizes.append(records.raws.lengths)
        if digests is not None:
            self._digests.append(digests)
        self._blob_bytes += len(blobs)
        self.rows += len(records)
        self.nbytes += records.nbytes

    def finish(self) -> Segment:
        for raws in self._raws:
            self._write(np.ascontiguousarray(raws).data)
        if self._originals:
            self._write(json.dumps(self._originals).encode())
        self.close()
        sizes = np.concatenate(self._blob_sizes + self._raw_sizes)
        table = b"".join(
            [sizes.astype("<u4").tobytes(), *(part.astype("<u8").tobytes() for part in self._digests)]
        )
        _sizes_path(self._stem).write_bytes(table)
        return Segment(
            self._stem,
            self.rows,
            blob_bytes=self._blob_bytes,
            raw_bytes=self.nbytes - self._blob_bytes,
            bytes_in_originals=sum(original.size for original in self._originals),
            largest_record=int(sizes.max()),
            records_digest=self._hash.hexdigest(),
            sizes_digest=xxhash.xxh3_64_hexdigest(table),
        )

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes | memoryview) -> None:
        self._hash.update(data)
        while len(data):
            data = data[self._file.write(data) :]


def _without(originals: Sequence[Original], blobs: memoryview) -> bytes | memoryview:
    if not originals:
        return blobs
    gaps = zip([0, *(o.stop for o in originals)], [*(o.start for o in originals), len(blobs)])
    return b"".join(blobs[start:stop] for start, stop in gaps)


def _records_path(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}.records.db")


def _sizes_path(stem: Path) -> Path:
    return stem.with_name(f"{stem.name}.sizes.db")


@lru_cache(maxsize=2)
def _offsets(segment: Segment) -> tuple[Array, Array]:
    sizes = _read(segment.sizes_path, 0, 8 * segment.rows).view("<u4")
    return offsets_of(sizes[: segment.rows]), offsets_of(sizes[segment.rows :])


def _read(path: Path, start: int, size: int) -> Array:
    return _joined(_pieces(path, start, size, size))


def _joined(pieces: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join(pieces), np.uint8)


def _pieces(path: Path, start: int, size: int, step: int = MIB) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        yield from _next_pieces(file, size, step)


def _next_pieces(file: IO[bytes], size: int, step: int) -> Iterator[bytes]:
    while size:
        piece = file.read(min(step, size))
        if not piece:
            raise _cut_short(file)
        size -= len(piece)
        yield piece


def _cut_short(file: IO[bytes]) -> OutputError:
    return OutputError(f"The work file {file.name} was cut short during the run. Run it again.")


def _file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    digest = xxhash.xxh3_64()
    for piece in _pieces(path, 0, path.stat().st_size):
        digest.update(piece)
    return digest.hexdigest()
