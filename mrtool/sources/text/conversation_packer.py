"""Whole conversations side by side in rows.

The workers tokenize, and the parent packs a window of tokens at a time. The rows of a window that came out
emptiest are packed again with the next. Windows depend on the conversations alone, not on files or workers.
"""

from __future__ import annotations

import json
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from mrtool.model.chunks import Chunk, Count, Item, Reject, Task, run_keyed
from mrtool.model.ragged import Array, Ragged, offsets_of
from mrtool.model.roles import ENDS, IDS, LABELS
from mrtool.pipeline.contract import Request
from mrtool.sources.text import summary
from mrtool.sources.text.bins import fill_rows
from mrtool.sources.text.rows import RowFormat

WINDOW_TOKENS = 1 << 21
_WINDOW_ROWS, _LARGEST_WINDOW = 64, 1 << 24
# A row that has this share of its tokens counts as full.
_FULL = 0.98
_NO_ROWS = Ragged.from_arrays([], np.int32)


@dataclass(frozen=True, eq=False)
class _Conversations:
    ids: Ragged
    labels: Ragged
    counts: Mapping[str, Array]

    @classmethod
    def joined(cls, parts: Sequence[_Conversations]) -> _Conversations:
        parts = parts or [cls(_NO_ROWS, _NO_ROWS, {})]
        names = dict.fromkeys(name for part in parts for name in part.counts)
        return cls(
            Ragged.concatenate([part.ids for part in parts]),
            Ragged.concatenate([part.labels for part in parts]),
            {n: np.concatenate([p.counts.get(n, np.zeros(len(p.ids), int)) for p in parts]) for n in names},
        )

    def take(self, places: Iterable[int]) -> _Conversations:
        chosen = np.fromiter(places, np.int64)
        counts = {name: amounts[chosen] for name, amounts in self.counts.items()}
        return _Conversations(self.ids.take(chosen), self.labels.take(chosen), counts)


@dataclass
class _TaskResult:
    """What a task of the input gave."""

    conversations: _Conversations
    counts: Counter[str] = field(default_factory=Counter)
    rejects: list[Reject] = field(default_factory=list)

    def save(self, path: Path) -> None:
        own = self.conversations
        notes = json.dumps([list(own.counts), self.counts, list(map(vars, self.rejects))])
        unfinished = path.with_name(f"{path.name}-{uuid.uuid4().hex}")
        with unfinished.open("wb") as file:
            arrays = own.ids.offsets, own.ids.values, own.labels.values, *own.counts.values()
            np.savez(file, np.frombuffer(notes.encode(), np.uint8), *arrays)
        unfinished.replace(path)

    @classmethod
    def load(cls, path: Path) -> _TaskResult:
        with path.open("rb") as file, np.load(file) as arrays:
            notes, offsets, ids, labels, *amounts = arrays.values()
        names, counts, rejects = json.loads(notes.tobytes())
        own = _Conversations(Ragged(ids, offsets), Ragged(labels, offsets), dict(zip(names, amounts)))
        return cls(own, Counter(counts), [Reject(**reject) for reject in rejects])


@dataclass(frozen=True)
class ConversationPacker:
    """The packer takes tasks that give a conversation a row, with shifted labels and not yet padded."""

    format: RowFormat
    skip_errors: bool

    @property
    def _most(self) -> int:
        """The conversations in a row. The padding after them takes an entry of `ENDS` too."""
        return self.format.layout.fields[ENDS].size - 1

    def tasks(self, tasks: Iterable[Task], request: Request) -> Iterator[Task]:
        width = self.format.layout.width
        window = max(WINDOW_TOKENS, min(_WINDOW_ROWS * width, _LARGEST_WINDOW))
        calls = (
            (task.size, partial(self._read_once, task, request.scratch_file(f"conversations-{number}")))
            for number, task in enumerate(tasks)
        )
        waiting: list[_Conversations] = []
        others: list[Item] = []
        tokens = size = 0
        for read_size, result in run_keyed(request.engine, calls):
            waiting.append(result.conversations)
            others += [*(Count(*count) for count in result.counts.items()), *result.rejects]
            tokens, size = tokens + len(result.conversations.ids.values), size + read_size
            if result.rejects and not self.skip_errors:
                break
            while tokens > window:
                packed, row_sizes, rest = self._pack_window(_Conversations.joined(waiting), window)
                share = size * len(packed.ids.values) // tokens
                yield Task(partial(self._rows, packed, row_sizes, others), share)
                waiting, others, tokens, size = [rest], [], len(rest.ids.values), size - share
        last = _Conversations.joined(waiting)
        rows = list(fill_rows(last.ids.lengths.tolist(), width, self._most))
        yield Task(partial(self._rows, *_in_rows(last, rows), others), size)

    def _read_once(self, task: Task, path: Path) -> _TaskResult:
        """An interrupted run may have left the answer, whose archive has checksums."""
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
            return _TaskResult.load(path)
        result, parts = _TaskResult(_Conversations.joined([])), []
        for item in task.read():
            if isinstance(item, Chunk):
                parts.append(_Conversations(item.columns[IDS], item.columns[LABELS], item.counts))
            elif isinstance(item, Count):
                result.counts[item.name] += item.amount
            else:
                result.rejects.append(item)
        result.conversations = _Conversations.joined(parts)
        result.save(path)
        return result

    def _pack_window(
        self, waiting: _Conversations, window: int
    ) -> tuple[_Conversations, list[int], _Conversations]:
        """The fuller rows that the first `window` tokens make, as `_in_rows` gives them, and all the rest."""
        count = int(np.searchsorted(waiting.ids.offsets, window, "right")) - 1
        lengths = waiting.ids.lengths[:count].tolist()
        rows = list(fill_rows(lengths, self.format.layout.width, self._most))
        rows.sort(key=lambda row: sum(lengths[place] for place in row))
        emptiest = len(rows) // 4
        rest = [*sorted(chain.from_iterable(rows[:emptiest])), *range(count, len(waiting.ids))]
        return (*_in_rows(waiting, rows[emptiest:]), waiting.take(rest))

    def _rows(self, packed: _Conversations, row_sizes: list[int], others: list[Item]) -> Iterator[Item]:
        firsts, offsets = offsets_of(row_sizes), packed.ids.offsets
        columns = {
            IDS: Ragged(packed.ids.values, offsets[firsts]),
            LABELS: Ragged(packed.labels.values, offsets[firsts]),
            ENDS: Ragged(offsets[1:] - np.repeat(offsets[firsts[:-1]], row_sizes), firsts),
        }
        counts = {name: Ragged(amounts, firsts).row_sums() for name, amounts in packed.counts.items()}
        counts[summary.DOCUMENTS] = np.diff(firsts)
        counts[summary.CROWDED] = (np.diff(firsts) == self._most) & (
            np.diff(offsets[firsts]) < _FULL * self.format.layout.width
        )
        yield from (item for item in others if isinstance(item, Count))
        for rows in Chunk(columns, lambda _row: "A packed row", counts).pieces(self.format.layout.chunk_rows):
            yield from self.format.fill(rows)
        yield from (item for item in others if isinstance(item, Reject))


def _in_rows(conversations: _Conversations, rows: Iterable[list[int]]) -> tuple[_Conversations, list[int]]:
    """The conversations row by row, and how many each row has.

    Rows stand where their longest conversation stood in the input, so that they are not sorted by length.
    """
    ordered = sorted(rows)
    return conversations.take(chain.from_iterable(map(sorted, ordered))), list(map(len, ordered))
