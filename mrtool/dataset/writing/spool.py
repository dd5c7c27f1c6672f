"""Encoded rows that wait on the disk until their number and sizes decide the shards.

A `Spool` writes them to `Segment`s of about 32 MiB. All later steps pass lists of `Span`s, which are rows of those.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from mrtool._util.display import MIB
from mrtool._util.regions import Region, digest_of, merged, read, stretch
from mrtool.dataset.writing.drafts import Drafts, Totals
from mrtool.format.records import Records
from mrtool.model.ragged import Array, Ragged, offsets_of

SEGMENT_BYTES = 32 * MIB
_SEGMENT_ROWS = 1 << 18


@dataclass(frozen=True)
class Segment:
    """A segment has a file of records, blob before raw, and a file of their sizes and row digests.

    Its blob records may lie in the drafts of shards instead.
    """

    rows: int
    blobs: tuple[Region, ...]
    raws: Region
    sizes: Region
    largest_record: int
    records_digest: str
    sizes_digest: str

    @property
    def has_own_blobs(self) -> bool:
        return self.blobs[0].path == self.raws.path

    @property
    def records_paths(self) -> set[Path]:
        return {region.path for region in (*self.blobs, self.raws)}

    def is_intact(self, *, records: bool = True) -> bool:
        """Whether the files are as they were written. They are never synced, so a power cut can spoil them."""
        if records and digest_of([*self.blobs, self.raws]) != self.records_digest:
            return False
        return digest_of([self.sizes]) == self.sizes_digest

    def remove(self) -> None:
        self.raws.path.unlink(missing_ok=True)
        self.sizes.path.unlink(missing_ok=True)

    def to_json(self) -> dict[str, Any]:
        regions = [(path.name, start, size) for path, start, size in (*self.blobs, self.raws, self.sizes)]
        return {
            "regions": regions,
            "rows": self.rows,
            "largest_record": self.largest_record,
            "digests": [self.records_digest, self.sizes_digest],
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any], folder: Path) -> Segment:
        *blobs, raws, sizes = (Region(folder / Path(name).name, *rest) for name, *rest in entry["regions"])
        return cls(entry["rows"], tuple(blobs), raws, sizes, entry["largest_record"], *entry["digests"])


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
        return cls(
            segment, 0, segment.rows, 0, sum(blobs.size for blobs in segment.blobs), 0, segment.raws.size
        )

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
        blobs, raws = _offsets(self.segment)
        blob_start, blob_end = blobs[[start, stop]].tolist()
        raw_start, raw_end = raws[[start, stop]].tolist()
        return Span(
            self.segment, start, stop, blob_start, blob_end - blob_start, raw_start, raw_end - raw_start
        )

    def blob_regions(self) -> list[Region]:
        return list(stretch(self.segment.blobs, self.blob_start, self.blob_bytes))

    def raw_regions(self) -> list[Region]:
        return list(stretch([self.segment.raws], self.raw_start, self.raw_bytes))

    def read_raws(self) -> Ragged:
        return Ragged(read(self.raw_regions()), self.offsets()[1])

    def read(self) -> Records:
        return read_all([self])

    def read_digests(self) -> Array:
        """The digest of each row, for a segment that was given them."""
        start = 8 * (self.segment.rows + self.start)
        return read([Region(self.segment.sizes.path, start, 8 * self.rows)]).view("<u8")

    def moved_to(self, drafts: Drafts) -> Span:
        """The same rows, with the segment's blob records in `drafts`. The caller deletes the files that it leaves."""
        old, whole = self.segment, Span.of(self.segment)
        blob_offsets, raw_offsets = whole.offsets()
        blobs, raws = drafts.add(Ragged(read(old.blobs), blob_offsets), raw_offsets, old.blobs), old.raws
        if old.has_own_blobs:
            raws = Region(old.raws.path.with_suffix(".raws.db"), 0, old.raws.size)
            raws.path.write_bytes(read([old.raws]).data)
        return replace(self, segment=replace(old, blobs=tuple(blobs), raws=raws))

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "segment": self.segment.to_json()}

    @classmethod
    def from_json(cls, entry: dict[str, Any], folder: Path) -> Span:
        return cls(**{**entry, "segment": Segment.from_json(entry["segment"], folder)})


class Spool:
    """A spool writes rows to segments whose names begin with `stem`."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self._numbers = itertools.count()
        self._spans: list[Span] = []
        self._open: _SegmentWriter | None = None
        self._drafts: Drafts | None = None

    def add(self, records: Records, digests: Array | None = None) -> None:
        if not len(records):
            return
        if self._open is None:
            self._open = _SegmentWriter(f"{self._stem}-{next(self._numbers)}", self._drafts)
        self._open.add(records, digests)
        if self._open.nbytes >= SEGMENT_BYTES or self._open.rows >= _SEGMENT_ROWS:
            self.finish()

    def move_to(self, drafts: Drafts) -> None:
        """Keep all blob records in `drafts`, those so far and those to come."""
        before, self._drafts = self.finish(), drafts
        self._spans = [span.moved_to(drafts) for span in before]
        remove_left_files(before, self._spans)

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


def read_all(spans: Sequence[Span]) -> Records:
    """The records of these spans, one after another."""
    blob_lengths, raw_lengths = np.concatenate([np.diff(span.offsets()) for span in spans], axis=1)
    blobs = read([region for span in spans for region in span.blob_regions()])
    raws = read([region for span in spans for region in span.raw_regions()])
    return Records(Ragged(blobs, offsets_of(blob_lengths)), Ragged(raws, offsets_of(raw_lengths)))


def spool_all(stem: Path, pieces: Iterable[tuple[Records, Array | None]]) -> list[Span]:
    """Spool records, each with the digests of its rows if those are kept."""
    with closing(Spool(stem)) as spool:
        for records, digests in pieces:
            spool.add(records, digests)
        return spool.finish()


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


def in_pieces(spans: Iterable[Span]) -> Iterator[Span]:
    """The same rows in spans of about a MiB, for a reader that has no need to hold a whole segment."""
    for span in spans:
        step = 1 + span.rows * MIB // span.nbytes
        yield from (span.part(start, min(start + step, span.rows)) for start in range(0, span.rows, step))


def row_count(spans: Sequence[Span]) -> int:
    return sum(span.rows for span in spans)


def byte_count(spans: Sequence[Span]) -> int:
    return sum(span.nbytes for span in spans)


def totals_of(spans: Sequence[Span]) -> Totals:
    blob_bytes, raw_bytes = sum(span.blob_bytes for span in spans), sum(span.raw_bytes for span in spans)
    return Totals(row_count(spans), blob_bytes, raw_bytes)


def records_paths(spans: Iterable[Span]) -> set[Path]:
    """The files that hold the records of their segments."""
    return {path for span in spans for path in span.segment.records_paths}


def remove_left_files(before: Iterable[Span], after: Iterable[Span]) -> None:
    """Delete the files that rows have moved out of."""
    for path in records_paths(before) - records_paths(after):
        path.unlink()


class _SegmentWriter:
    def __init__(self, stem: str, drafts: Drafts | None) -> None:
        self._path, self._sizes_path = Path(f"{stem}.records.db"), Path(f"{stem}.sizes.db")
        self._drafts = drafts
        self._file = self._path.open("wb", buffering=0)
        self._hash = xxhash.xxh3_64()
        self._blobs: list[Region] = []
        self._raws: list[Array] = []
        self._blob_sizes: list[Array] = []
        self._raw_sizes: list[Array] = []
        self._digests: list[Array] = []
        self.rows = self.nbytes = 0

    def add(self, records: Records, digests: Array | None) -> None:
        blobs = np.ascontiguousarray(records.blobs.values).data
        self._hash.update(blobs)
        if self._drafts:
            self._blobs += self._drafts.add(records.blobs, records.raws.offsets)
        else:
            self._blobs.append(self._write(blobs))
        self._blobs = merged(self._blobs)
        self._raws.append(records.raws.values)
        self._blob_sizes.append(records.blobs.lengths)
        self._raw_sizes.append(records.raws.lengths)
        if digests is not None:
            self._digests.append(digests)
        self.rows += len(records)
        self.nbytes += records.nbytes

    def finish(self) -> Segment:
        regions = []
        for raws in map(np.ascontiguousarray, self._raws):
            self._hash.update(raws.data)
            regions.append(self._write(raws.data))
        self.close()
        sizes = np.concatenate(self._blob_sizes + self._raw_sizes)
        table = b"".join(
            [sizes.astype("<u4").tobytes(), *(part.astype("<u8").tobytes() for part in self._digests)]
        )
        self._sizes_path.write_bytes(table)
        return Segment(
            self.rows,
            blobs=tuple(self._blobs),
            raws=merged(regions)[0],
            sizes=Region(self._sizes_path, 0, len(table)),
            largest_record=int(sizes.max()),
            records_digest=self._hash.hexdigest(),
            sizes_digest=xxhash.xxh3_64_hexdigest(table),
        )

    def close(self) -> None:
        self._file.close()

    def _write(self, data: memoryview) -> Region:
        region = Region(self._path, self._file.tell(), len(data))
        while len(data):
            data = data[self._file.write(data) :]
        return region


@lru_cache(maxsize=2)
def _offsets(segment: Segment) -> tuple[Array, Array]:
    sizes = read([Region(segment.sizes.path, 0, 8 * segment.rows)]).view("<u4")
    return offsets_of(sizes[: segment.rows]), offsets_of(sizes[segment.rows :])
