"""A dry run: convert the start of the input into a temporary folder, and estimate the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from mrtool.dataset.writing.spool import Span, byte_count, cut, read_all, row_count
from mrtool.format import records
from mrtool.format.geometry import MIN_HEADER_SIZE
from mrtool.model.batch import Batch, Row
from mrtool.model.chunks import Task
from mrtool.pipeline.job import Job
from mrtool.pipeline.read_cost import foresee_memory
from mrtool.pipeline.result import INPUT, START, ClassTable, Preview
from mrtool.pipeline.stored_labels import classes_of_input, count_classes, judge_labels
from mrtool.pipeline.summary import shard_notes
from mrtool.pipeline.task_runner import Tally

_FIRST_ROWS = 3
_MOST_TASKS = 4
_INDEX_BYTES_A_ROW = 32
_INDEX_BYTES_A_FILE = 8192


def preview(job: Job) -> tuple[Preview, Tally, ClassTable | None]:
    """The tally covers only what was read."""
    options, tally = job.options, Tally()
    read: dict[str, list[Span]] = {}
    size_read, is_complete = 0, True
    for part, (name, planned) in enumerate(job.plan.parts.items()):
        read[name], own_size, is_all = _read_start(job, part, iter(planned), tally)
        size_read, is_complete = size_read + own_size, is_complete and is_all

    spans = list(chain.from_iterable(read.values()))
    if job.plan.is_sample and not options.limit:
        is_complete = is_complete and size_read >= (job.plan.total or 0)
    if job.plan.judge:
        job.plan.judge(tally.counts)
    job.encoder.gate.judge(tally.seen, tally.rows, is_all=is_complete)
    job.notes.extend(shard_notes(job.plan, options, spans, size_read))
    classes = classes_of_input(job) or count_classes(
        job, job.encoder.schema, read, INPUT if is_complete and not options.limit else START
    )
    if is_complete:
        judge_labels(job, classes)
    scale = 1.0 if is_complete else job.plan.total / size_read if job.plan.total and size_read else None
    outputs = tuple(naming.path for naming in job.outputs.namings.values())
    found = Preview(
        outputs, _first_rows(job, spans), 0 if is_complete else None, None, tuple(job.outputs.namings)
    )
    if scale is None or not spans:
        return found, tally, classes
    rows = round(row_count(spans) * scale)
    rows = min(rows, options.limit * len(job.plan.parts)) if options.limit else rows
    records_size = rows * byte_count(spans) / row_count(spans)
    if folding := job.plan.folding:
        start = _folded_start(job, spans)
        records_size = (
            rows * records.encode(start).nbytes / min(row_count(spans), len(start) * (folding.group or 1))
        )
        rows = folding.rows_for(rows)
    files = len(outputs) * (options.sharding.count or 1)
    geometry = options.sharding.geometry
    fixed = geometry.header_size + geometry.page_size if geometry else MIN_HEADER_SIZE
    size = records_size + rows * _INDEX_BYTES_A_ROW + files * (fixed + _INDEX_BYTES_A_FILE)
    memory = foresee_memory(job, spans, scale)
    return (
        replace(found, estimated_rows=rows, estimated_bytes=round(size), minddataset_bytes=memory),
        tally,
        classes,
    )


def _read_start(job: Job, part: int, tasks: Iterator[Task], tally: Tally) -> tuple[list[Span], int, bool]:
    """The rows of a part's sample or first task with any, the size of the tasks read, and whether that is all."""
    limit, folder = job.options.limit, job.staging.folder
    spans: list[Span] = []
    size = 0
    reads_all = job.plan.is_sample and not limit
    for number, task in enumerate(tasks if reads_all else islice(tasks, _MOST_TASKS)):
        outcome = job.encoder.run(task.read, folder / f"task-{part}-{number}", limit)
        outcome.raise_error(
            row_count(spans), (job.encoder.run(later.read, folder / "ahead", 1) for later in tasks)
        )
        tally.add(outcome)
        spans, size = spans + outcome.spans, size + task.size
        if spans and not reads_all:
            break
    return spans, size, row_count(spans) == limit or next(tasks, None) is None


def _folded_start(job: Job, spans: list[Span]) -> Batch:
    """The first few rows of these samples. If they fill none, it is a shorter one."""
    assert job.plan.folding
    folding = replace(job.plan.folding, remainder="keep")
    (first,) = cut(spans, [min(row_count(spans), _FIRST_ROWS * (folding.group or 1))])
    stored = read_all(first)
    return next(folding.fold(records.decode(stored, job.encoder.schema, wanted=job.samples)))


def _first_rows(job: Job, spans: list[Span]) -> tuple[Row, ...]:
    if job.plan.folding and spans:
        return tuple(_folded_start(job, spans).rows())
    starts = (span.part(0, min(span.rows, _FIRST_ROWS)).read() for span in spans)
    batches = (records.decode(start, job.encoder.schema, wanted=job.schema) for start in starts)
    return tuple(islice((row for batch in batches for row in batch.rows()), _FIRST_ROWS))
