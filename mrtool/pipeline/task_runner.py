"""Running the tasks of a plan, and collecting their rows, counts and rejects in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any

from mrtool.checks.faults import Sightings
from mrtool.dataset.writing.spool import Span
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import MrtoolError
from mrtool.model.chunks import Engine, Task, run_keyed
from mrtool.pipeline.bad_records import EXAMPLES
from mrtool.pipeline.drafting import Drafting
from mrtool.pipeline.encoder import Encoder, Outcome

OnDone = Callable[[Task, Outcome], None]


@dataclass
class Tally:
    """What the summary tells, besides the rows."""

    counts: Counter[str] = field(default_factory=Counter)
    skipped: int = 0
    examples: list[str] = field(default_factory=list)
    """The first few records that were skipped."""
    reused_rows: int = 0
    """The rows that an earlier, interrupted run had read."""
    rows: int = 0
    seen: Sightings = field(default_factory=Sightings)

    def add(self, outcome: Outcome) -> None:
        self.rows += outcome.rows
        self.seen.update(outcome.seen)
        self.counts.update(outcome.counts)
        self.skipped += outcome.skipped.count
        self.reused_rows += outcome.rows if outcome.is_reused else 0
        self.examples += outcome.skipped.examples[: EXAMPLES - len(self.examples)]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "reused_rows": 0, "seen": self.seen.to_json()}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Tally:
        return cls(
            **{**entry, "counts": Counter(entry["counts"]), "seen": Sightings.from_json(entry["seen"])}
        )


class TaskRunner:
    """The runner turns tasks into spooled rows. A task that an earlier run finished is not run again."""

    def __init__(
        self,
        encoder: Encoder,
        engine: Engine,
        staging: Staging,
        rejects: IO[bytes],
        on_done: OnDone,
        tally: Tally,
    ) -> None:
        self._encoder, self._engine, self._rejects, self._on_done = encoder, engine, rejects, on_done
        self._staging, self._folder = staging, staging.folder
        self.tally = tally

    def read(self, part: str, tasks: Iterable[Task], limit: int | None, drafting: Drafting) -> list[Span]:
        """The rows of one part, or its first `limit`."""
        rows = 0
        outcomes = self._outcomes(part, tasks, limit)
        with closing(drafting):
            for name, task, outcome in outcomes:
                if limit is not None and rows and rows + outcome.rows >= limit:
                    # The task runs again up to the limit, since later rows must not be counted or reported.
                    outcome = self._encoder.run(task.read, self._folder / f"{name}-cut", limit - rows)
                outcome.raise_error(rows, (later for _, _, later in outcomes))
                rows += outcome.rows
                self.tally.add(outcome)
                if outcome.seen.faults:
                    self._encoder.gate.judge(self.tally.seen, self.tally.rows, is_all=False)
                outcome.skipped.copy_to(self._rejects)
                self._on_done(task, outcome)
                drafting.add(name, task.size, outcome.spans)
                if rows == limit:
                    break
            return drafting.finish()

    def _outcomes(
        self, part: str, tasks: Iterable[Task], limit: int | None
    ) -> Iterator[tuple[str, Task, Outcome]]:
        failure: list[MrtoolError] = []

        def calls() -> Iterator[tuple[tuple[str, Task], Callable[[], Outcome]]]:
            are_drafts_sound = True
            # Tasks are started ahead, so a fault in drawing one waits until those before it are done.
            try:
                for number, task in enumerate(tasks):
                    name = f"task-{part}-{number}"
                    saved = self._saved(name)
                    run = partial(self._encoder.run, task.read, self._folder / name, limit)
                    if saved and not saved.spans:
                        yield (name, task), partial(replace, saved)
                    elif saved and not saved.spans[0].segment.has_own_blobs:
                        # A task that runs again may give other rows, and write over the drafted ones that follow.
                        are_drafts_sound = are_drafts_sound and _is_intact(saved)
                        yield (name, task), partial(replace, saved) if are_drafts_sound else run
                    else:
                        are_drafts_sound = False
                        yield (name, task), partial(_reuse, saved, run) if saved else run
            except MrtoolError as error:
                failure.append(error)

        for (name, task), outcome in run_keyed(self._engine, calls()):
            if not outcome.error:
                self._staging.save(name, outcome.to_json())
            yield name, task, outcome
        if failure:
            raise failure[0]

    def _saved(self, name: str) -> Outcome | None:
        note = self._staging.load(name)
        outcome = Outcome.from_json(note, self._folder) if note else None
        return outcome if outcome and outcome.skipped.is_intact() else None


def _reuse(saved: Outcome, run: Callable[[], Outcome]) -> Outcome:
    return saved if _is_intact(saved) else run()


def _is_intact(outcome: Outcome) -> bool:
    return all(span.segment.is_intact() for span in outcome.spans)
