"""The one function that every engine runs on a task: read, cast, check, encode, spool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from mrtool.checks.faults import CheckedRows, Sightings
from mrtool.checks.gate import Gate
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.spool import Span, Spool
from mrtool.errors import MrtoolError
from mrtool.format import records
from mrtool.format.records import DecodedColumns, Records
from mrtool.model.batch import Batch
from mrtool.model.casts import BadValue, cast_rows
from mrtool.model.chunks import Chunk, Count, Item, Reject
from mrtool.model.schema import Schema
from mrtool.pipeline.bad_records import Outlook, Skipped

_TASKS_LOOKED_AT = 3


@dataclass
class Outcome:
    """What came of a task. An error is kept, not raised, since it may lie beyond the rows that are wanted."""

    skipped: Skipped
    spans: list[Span] = field(default_factory=list)
    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    seen: Sightings = field(default_factory=Sightings)
    error: MrtoolError | None = None
    is_reused: bool = False
    """Whether it comes from an earlier, interrupted run."""
    outlook: Outlook | None = None
    """How the input goes on after a bad record, if that is the error."""

    def raise_error(self, earlier_rows: int, later: Iterable[Outcome]) -> None:
        """Raise the error, if any. Whether skipping would help may show only in the tasks around this one."""
        if outlook := self.outlook:
            outlook.rows += earlier_rows
            with suppress(MrtoolError):
                for other in () if outlook.rows else islice(later, _TASKS_LOOKED_AT):
                    outlook.rows += other.outlook.rows if other.outlook else other.rows
                    outlook.faults += other.outlook.faults if other.outlook else 0
            raise outlook.error()
        if self.error:
            raise self.error

    def to_json(self) -> dict[str, Any]:
        spans, skipped = [span.to_json() for span in self.spans], self.skipped.to_json()
        return {
            "spans": spans,
            "rows": self.rows,
            "counts": self.counts,
            "skipped": skipped,
            "seen": self.seen.to_json(),
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any], folder: Path) -> Outcome:
        spans = [Span.from_json(span, folder) for span in entry["spans"]]
        skipped = Skipped.from_json(entry["skipped"], folder)
        return cls(
            skipped,
            spans,
            entry["rows"],
            Counter(entry["counts"]),
            Sightings.from_json(entry["seen"]),
            is_reused=True,
        )


@dataclass(frozen=True)
class _EncodedRows:
    """The same good rows as they were given, as they were cast and as they are stored."""

    chunk: Chunk
    batch: Batch
    records: Records
    checked: CheckedRows | None = None
    """What the gate saw in exactly these rows, if it has looked already."""

    def __getitem__(self, rows: slice) -> _EncodedRows:
        if rows.start == 0 and rows.stop >= len(self.batch):
            return self
        return _EncodedRows(self.chunk[rows], self.batch[rows], self.records[rows])


@dataclass(frozen=True)
class Encoder:
    """What all tasks of a conversion share."""

    schema: Schema
    columns: Mapping[str, str]
    sharding: Sharding
    gate: Gate
    skip_errors: bool
    with_digests: bool

    def run(self, read: Callable[[], Iterable[Item]], stem: Path, limit: int | None) -> Outcome:
        """Spool a task's rows, at most `limit` of them, to files whose names begin with `stem`."""
        outcome = Outcome(Skipped(Path(f"{stem}.skipped.db")))
        with closing(Spool(stem)) as spool, outcome.skipped.listing() as skip, closing(_items(read)) as items:
            try:
                for rows in self._kept_rows(items, limit, outcome, skip):
                    spool.add(rows.records, rows.batch.digests() if self.with_digests else None)
            except MrtoolError as error:
                outcome.error = error
            outcome.spans = spool.finish()
        return outcome

    def _kept_rows(
        self, items: Iterable[Item], limit: int | None, outcome: Outcome, skip: Callable[[Reject], None]
    ) -> Iterator[_EncodedRows]:
        pieces = (p for item in items for p in (self._checked(item) if isinstance(item, Chunk) else [item]))
        for piece in pieces:
            if isinstance(piece, Count):
                outcome.counts[piece.name] += piece.amount
            elif not isinstance(piece, Reject):
                rows = piece if limit is None else piece[0 : limit - outcome.rows]
                outcome.rows += len(rows.batch)
                for name, amounts in rows.chunk.counts.items():
                    outcome.counts[name] += int(amounts.sum())
                outcome.seen.update((rows.checked or self.gate.look_at(rows.batch, rows.chunk.where)).seen)
                yield rows
                if outcome.rows == limit:
                    return
            elif self.skip_errors:
                skip(piece)
            else:
                outcome.outlook = Outlook(piece, outcome.rows)
                outcome.outlook.look_at(
                    p if isinstance(p, Reject) else len(p.batch) for p in pieces if not isinstance(p, Count)
                )
                raise outcome.outlook.error()

    def _records_of(self, given: Mapping[str, Any], cast: Batch) -> Records:
        if (
            isinstance(given, DecodedColumns)
            and not self.columns
            and given.schema.fields == self.schema.fields
        ):
            return given.records
        return records.encode(cast)

    def _checked(self, chunk: Chunk) -> Iterator[_EncodedRows | Reject]:
        """Yield each run of good rows and each bad row, in order."""
        first = 0
        for cast in cast_rows(
            self.schema, {n: chunk.columns[self.columns.get(n, n)] for n in self.schema.names}
        ):
            if isinstance(cast, BadValue):
                yield Reject(chunk.where(cast.row), cast.reason, cast.field)
                first += 1
                continue
            good = chunk[first : first + len(cast)]
            rows = _EncodedRows(good, cast, self._records_of(good.columns, cast))
            reasons = self.sharding.oversized_rows(rows.records)
            if self.skip_errors:
                checked = self.gate.look_at(cast, rows.chunk.where)
                rows, reasons = replace(rows, checked=checked), {**self.gate.bad_records(checked), **reasons}
            for run in rows.chunk.runs(reasons):
                yield rows[run] if isinstance(run, slice) else run
            first += len(cast)


def _items(read: Callable[[], Iterable[Item]]) -> Generator[Item, None, None]:
    """Closing this frees the task's files and threads, which the traceback of an error would keep."""
    yield from read()
