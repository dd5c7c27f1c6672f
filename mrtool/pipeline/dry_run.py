"""A dry run: convert the start of the input into a temporary folder, and estimate the rest."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, islice

from mrtool.dataset.spool import Span, byte_count, row_count
from mrtool.format import records
from mrtool.format.geometry import MIN_HEADER_SIZE
from mrtool.model.batch import Row
from mrtool.pipeline.class_counts import classes_of_input, count_classes
from mrtool.pipeline.job import Job
from mrtool.pipeline.result import INPUT, START, ClassTable, Preview
from mrtool.pipeline.task_runner import Tally

_FIRST_ROWS = 3
_MOST_TASKS = 4
_INDEX_BYTES_A_ROW = 32
_INDEX_BYTES_A_FILE = 8192


def preview(job: Job) -> tuple[Preview, Tally, ClassTable | None]:
    """The tally covers only what was read."""
    options, tally = job.options, Tally()
    read: dict[str, list[Span]] = {name: [] for name in job.plan.parts}
    size_read, is_complete = 0, True
    for part, (name, planned) in enumerate(job.plan.parts.items()):
        tasks, rows = iter(planned), 0
        for number, task in enumerate(islice(tasks, _MOST_TASKS)):
            limit = options.limit and options.limit - rows
            outcome = job.encoder.run(task.read, job.staging.folder / f"task-{part}-{number}", limit)
            ahead = job.staging.folder / "ahead"
            outcome.raise_error(rows, (job.encoder.run(later.read, ahead, 1) for later in tasks))
            tally.add(outcome)
            read[name] += outcome.spans
            rows += outcome.rows
            size_read += task.size
            if rows:
                break
        is_complete &= rows == options.limit or next(tasks, None) is None

    spans = list(chain.from_iterable(read.values()))
    job.foresee_shards(spans, size_read)
    classes = classes_of_input(job) or count_classes(
        job, read, INPUT if is_complete and not options.limit else START
    )
    scale = 1.0 if is_complete else job.plan.total / size_read if job.plan.total and size_read else None
    outputs = tuple(naming.path for naming in job.namings.values())
    found = Preview(outputs, _first_rows(job, spans), 0 if is_complete else None, None, tuple(job.namings))
    if scale is None or not spans:
        return found, tally, classes
    rows = round(row_count(spans) * scale)
    rows = min(rows, options.limit * len(job.plan.parts)) if options.limit else rows
    files = len(outputs) * (options.sharding.count or 1)
    geometry = options.sharding.geometry
    fixed = geometry.header_size + geometry.page_size if geometry else MIN_HEADER_SIZE
    size = rows * (byte_count(spans) / row_count(spans) + _INDEX_BYTES_A_ROW) + files * (
        fixed + _INDEX_BYTES_A_FILE
    )
    return replace(found, estimated_rows=rows, estimated_bytes=round(size)), tally, classes


def _first_rows(job: Job, spans: list[Span]) -> tuple[Row, ...]:
    batches = (records.decode(span.part(0, min(span.rows, _FIRST_ROWS)).read(), job.schema) for span in spans)
    return tuple(islice((row for batch in batches for row in batch.rows()), _FIRST_ROWS))
