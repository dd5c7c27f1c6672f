"""What a conversion tells its user. A note informs; whatever would make the set wrong has stopped the run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from mrtool._util.display import counted, format_size, listed
from mrtool._util.notes import log
from mrtool.dataset.writing.spool import Span, byte_count, row_count
from mrtool.errors import Advice
from mrtool.format.geometry import MAX_SHARDS
from mrtool.inputs.exclusion import Exclusion
from mrtool.model.lengths import without_lengths
from mrtool.pipeline.contract import Plan
from mrtool.pipeline.options import Options
from mrtool.pipeline.result import MOST_NOTES_SHOWN
from mrtool.pipeline.task_runner import Tally

DUPLICATES = "duplicate rows left out"
REMAINDER = "samples left out after the last full row"


class Notes(list[str]):
    """The first few are logged as they arise."""

    def add(self, message: str, *, is_urgent: bool = False) -> None:
        if is_urgent or len(self) < MOST_NOTES_SHOWN:
            log.warning("%s", message)
        self.append(message)

    def advise(self, message: str, advice: Advice) -> None:
        """The command line spells the advice as a command when the note is logged."""
        log.warning("%s %s: %s", message, advice.meaning, advice)
        self.append(f"{message} {advice.meaning}: {advice}")

    def extend(self, messages: Iterable[str]) -> None:
        for message in messages:
            self.add(message)


def count_lines(plan: Plan, counts: Mapping[str, int]) -> tuple[str, ...]:
    if not plan.summarize:
        return tuple(f"{name}: {amount:,}" for name, amount in counts.items() if amount)
    own = {name: amount for name, amount in without_lengths(counts).items() if name != DUPLICATES}
    dropped = [f"{DUPLICATES}: {counts[DUPLICATES]:,}"] if DUPLICATES in counts else []
    return *plan.summarize(own), *dropped


def skipped_note(tally: Tally, options: Options) -> str:
    more = f"All are listed in {options.rejects}." if options.rejects else "--rejects FILE lists all."
    return f"Skipped {counted(tally.skipped, 'record')}. {' '.join(tally.examples)} {more}"


def exclusion_notes(exclusion: Exclusion) -> Iterator[str]:
    if unused := exclusion.unmatched:
        yield f"--exclude {listed(unused)} matches no file of the input."


def origins(plan: Plan, options: Options) -> dict[str, str]:
    """What fills each field, unless that is the column of its own name."""
    found = {name: f"column {column}" for name, column in options.columns.items() if column != name}
    found.update(plan.origins)
    schema = plan.folding.schema if plan.folding else plan.schema
    return {name: found[name] for name in schema.names if name in found}


def shard_notes(plan: Plan, options: Options, spans: Sequence[Span], size_read: int) -> Iterator[str]:
    """A note if the input, judged by the rows of its start, needs more shards than a set can have."""
    size = options.sharding.size
    if not (size and spans and size_read and plan.total):
        return
    rows = row_count(spans) * plan.total / size_read / len(plan.parts)
    rows = min(rows, options.limit or rows) * max(options.split.values(), default=1)
    largest_set = rows * byte_count(spans) / row_count(spans)
    if (count := int(min(rows, largest_set / size))) > MAX_SHARDS:
        yield (
            f"If the input goes on as it starts, it makes about {count:,} shards of {format_size(size)}. A set "
            f"has at most {MAX_SHARDS:,}, so each would take about {format_size(largest_set / MAX_SHARDS)}. "
            "For smaller ones, convert the input as several sets."
        )
