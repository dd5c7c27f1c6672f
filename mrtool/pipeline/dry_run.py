"""A dry run: convert the start of the input into a temporary folder, and estimate the rest."""

from __future__ import annotations

from itertools import islice

from mrtool.dataset.spool import Span, byte_count, row_count
from mrtool.format import records
from mrtool.format.geometry import MIN_HEADER_SIZE
from mrtool.model.batch import Row
from mrtool.pipeline.job import Job
from mrtool.pipeline.result import Preview
from mrtool.pipeline.task_runner import Tally

_FIRST_ROWS = 3
_MOST_TASKS = 4
_INDEX_BYTES_A_ROW = 32
_INDEX_BYTES_A_FILE = 8192


def preview(job: Job) -> tuple[Preview, Tally]:
    """The tally covers only what was read."""
    options, tally = job.options, Tally()
    spans: list[Span] = []
    size_read, is_complete = 0, True
    for part, tasks in enumerate(map(iter, job.plan.parts.values())):
        rows = 0
        for number, task in enumerate(islice(tasks, _MOST_TASKS)):
            limit = options.limit and options.limit - rows
            outcome = job.encoder.run(task.read, job.staging.folder / f"task-{part}-{number}", limit)
            if outcome.error:
                raise outcome.error
            tally.add(outcome)
            spans += outcome.spans
            rows += outcome.rows
            size_read += task.size
            if rows:
                break
        is_complete &= rows == options.limit or next(tasks, None) is None

    job.foresee_shards(spans, size_read)
    scale = 1.0 if is_complete else job.plan.total / size_read if job.plan.total and size_read else None
    outputs = tuple(naming.path for naming in job.namings.values())
    if scale is None or not spans:
        return Preview(outputs, _first_rows(job, spans), 0 if is_complete else None, None), tally
    rows = round(row_count(spans) * scale)
    rows = min(rows, options.limit * len(job.plan.parts)) if options.limit else rows
    files = len(outputs) * (options.sharding.count or 1)
    geometry = options.sharding.geometry
    fixed = geometry.header_size + geometry.page_size if geometry else MIN_HEADER_SIZE
    size = rows * (byte_count(spans) / row_count(spans) + _INDEX_BYTES_A_ROW) + files * (
        fixed + _INDEX_BYTES_A_FILE
    )
    return Preview(outputs, _first_rows(job, spans), rows, round(size)), tally


def _first_rows(job: Job, spans: list[Span]) -> tuple[Row, ...]:
    batches = (records.decode(span.part(0, min(span.rows, _FIRST_ROWS)).read(), job.schema) for span in spans)
    return tuple(islice((row for batch in batches for row in batch.rows()), _FIRST_ROWS))
