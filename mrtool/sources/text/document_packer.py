"""Documents end to end in full rows, whichever task of the input each comes from.

Where a task's first row starts depends on all tokens before it. So the workers first tokenize each
task into a work file; a few tasks behind, they cut those files into rows and delete them.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import xxhash

from mrtool._util.display import MIB
from mrtool.errors import MrtoolError
from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, run_keyed
from mrtool.model.ragged import Array, Ragged
from mrtool.model.roles import ENDS, IDS, IGNORED, LABELS
from mrtool.pipeline.contract import Request
from mrtool.sources.text import summary
from mrtool.sources.text.rows import RowFormat

T = TypeVar("T")

# In a work file, the last id of each document has its bits inverted.
_STORED = np.dtype("<i4")


@dataclass
class _Tokenized:
    """What a task gave, besides the ids in its work file."""

    tokens: int = 0
    digest: str = ""
    tail: list[int] = field(default_factory=list)
    """The last ids, enough for all that may not fill a row."""
    counts: dict[str, int] = field(default_factory=dict)
    rejects: list[tuple[int, str, str]] = field(default_factory=list)
    """The tokens before each, its place and its reason."""

    def count(self, name: str, amount: int) -> None:
        self.counts[name] = self.counts.get(name, 0) + amount


@dataclass(frozen=True)
class DocumentPacker:
    """With shifted labels, a row also needs the token after it, which is the first of the next row."""

    format: RowFormat
    keep_remainder: bool
    end_id: int | None

    @property
    def _lookahead(self) -> int:
        return int(self.format.layout.contract.shifted)

    def _in_full_rows(self, tokens: int) -> int:
        width = self.format.layout.width
        return max(tokens - self._lookahead, 0) // width * width

    def tasks(self, tasks: Iterable[Task], request: Request) -> Iterator[Task]:
        def call(number: int, task: Task) -> tuple[tuple[Task, Path], partial[_Tokenized]]:
            path, note = request.scratch_file(f"ids-{number}"), request.scratch_file(f"ids-{number}-done")
            return (task, path), partial(self._tokenize_once, task, path, note)

        carried: list[int] = []
        total = 0
        results = run_keyed(request.engine, map(call, count(), tasks))
        for ((task, path), done), is_last in _with_is_last(results):
            total += done.tokens
            yield Task(partial(self._rows, task, path, done, carried, total if is_last else None), task.size)
            left = total - self._in_full_rows(total)
            carried = (carried + done.tail)[-left:] if left else []

    def _tokenize_once(self, task: Task, path: Path, note: Path) -> _Tokenized:
        """An interrupted run may have left the answer."""
        with suppress(OSError, ValueError):
            return _Tokenized(**json.loads(note.read_bytes()))
        done = self._tokenize(task, path)
        note.write_text(json.dumps(vars(done)), "ascii")
        return done

    def _tokenize(self, task: Task, path: Path) -> _Tokenized:
        done, digest, width = _Tokenized(), xxhash.xxh3_128(), self.format.layout.width
        unfinished = path.with_name(f"{path.stem}-{uuid.uuid4().hex}{path.suffix}")
        with unfinished.open("wb") as file:
            for item in task.convert(_stored_ids):
                if isinstance(item, Count):
                    done.count(item.name, item.amount)
                elif isinstance(item, Reject):
                    done.rejects.append((done.tokens, item.where, item.reason))
                else:
                    file.write(item.data)
                    digest.update(item.data)
                    done.tokens += len(item)
                    done.tail = (done.tail + item[-width:].tolist())[-width:]
        unfinished.replace(path)
        done.digest = digest.hexdigest()
        return done

    def _rows(
        self, task: Task, path: Path, done: _Tokenized, carried: list[int], total: int | None
    ) -> Iterator[Item]:
        """Only the last task is given the `total` of all tokens."""
        if _digest_of(path) != done.digest:
            self._tokenize(task, path)
        yield from (Count(name, amount) for name, amount in done.counts.items() if amount)
        width = self.format.layout.width
        held = np.array(carried, _STORED)
        with path.open("rb") as file:
            start = 0
            for stop, where, reason in (*done.rejects, (done.tokens, None, "")):
                for ids in _read(file, stop - start, self.format.layout.chunk_rows * width):
                    held = np.concatenate([held, ids])
                    if full := self._in_full_rows(len(held)):
                        yield from self._filled(held[: full + self._lookahead], full, width)
                        held = held[full:]
                if where is not None:
                    yield Reject(where, reason)
                start = stop
        path.unlink(missing_ok=True)
        if total is not None:
            yield from self._remainder(held, self._lookahead if total > len(held) else 0)

    def _remainder(self, held: Array, learned: int) -> Iterator[Item]:
        """What fills no row. Its first `learned` tokens are labels of the row before."""
        if self.keep_remainder and len(held) > self._lookahead:
            yield from self._filled(held, len(held), len(held))
        elif len(held):
            yield Count(summary.REMAINDER, len(held) - learned)
            yield Count(summary.DOCUMENTS, int((held < 0).sum()))
            yield Count(summary.TOKENS, learned)

    def _filled(self, stored: Array, count: int, width: int) -> Iterator[Item]:
        """The first `count` ids as rows of `width`."""
        marked = np.flatnonzero(stored < 0)
        ids = stored.copy()
        ids[marked] = ~ids[marked]
        marked, offsets = marked[marked < count], np.arange(0, count + 1, width)
        columns = {IDS: Ragged(ids[:count], offsets)}
        if self._lookahead:
            columns[LABELS] = Ragged(np.append(ids[1:], np.int32(IGNORED))[:count], offsets)
        if ENDS in self.format.layout.fields:
            # The trainer's own loader also takes an end token within a record for the end of a document.
            ends = np.union1d(marked, np.flatnonzero(ids[:count] == self.end_id))
            columns[ENDS] = Ragged(ends % width + 1, np.searchsorted(ends, offsets))
        counts = {summary.DOCUMENTS: np.bincount(marked // width, minlength=count // width)}
        return self.format.fill(Chunk(columns, lambda _row: "A packed row", counts))


def _stored_ids(documents: Chunk) -> Iterator[Array]:
    given = documents.columns[IDS]
    ids, ends = given.values.astype(_STORED), given.offsets[1:] - 1
    ids[ends] = ~ids[ends]
    yield ids


def _read(file: IO[bytes], tokens: int, step: int) -> Iterator[Array]:
    for start in range(0, tokens, step):
        yield np.frombuffer(file.read(min(step, tokens - start) * _STORED.itemsize), _STORED)


def _digest_of(path: Path) -> str | None:
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb") as file:
            while data := file.read(MIB):
                digest.update(data)
    except FileNotFoundError:
        return None
    return digest.hexdigest()


def _with_is_last(results: Iterator[T]) -> Iterator[tuple[T, bool]]:
    current = next(results, None)
    while current is not None:
        try:
            following = next(results, None)
        except MrtoolError:
            # The fault lies further on, perhaps beyond the rows that are wanted.
            yield current, False
            raise
        yield current, following is None
        current = following
