"""What the largest set of a conversion will cost MindDataset, as the start of the input tells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mrtool._util.display import GIB, counted, format_size
from mrtool._util.text import free_name
from mrtool.dataset.mindspore_limits import MOST_ROWS_IN_MEMORY, minddataset_bytes
from mrtool.dataset.writing.spool import Span, row_count
from mrtool.errors import Advice
from mrtool.format import records
from mrtool.model.roles import label_field
from mrtool.pipeline.job import Job

_MEMORY_WORTH_A_NOTE = 2 * GIB
_USUAL_GROUP = 1000
_ROWS_MEASURED = 1000


def foresee_memory(job: Job, spans: Sequence[Span], scale: float) -> int:
    """The memory on each rank, if the input has `scale` times these rows. A note says so if the set is costly."""
    options, folding = job.options, job.plan.folding
    samples = min(row_count(spans) * scale * job.plan.largest_share, options.limit or float("inf"))
    samples *= max(options.split.values()) / sum(options.split.values()) if options.split else 1
    rows = folding.rows_for(round(samples)) if folding else round(samples)
    rows += max((old.rows for old in job.outputs.old.values()), default=0)
    memory = minddataset_bytes(job.schema, rows, rows * _raw_bytes_a_row(job, spans))
    advice = _cheaper_table(job)
    if memory > _MEMORY_WORTH_A_NOTE:
        message = f"MindDataset will need about {format_size(memory)} of memory on each rank for this set."
        if advice:
            job.notes.advise(message, advice)
        else:
            job.notes.add(
                f"{message} Open it with shuffle=mindspore.dataset.Shuffle.PARTIAL to need next to none.",
                is_urgent=True,
            )
    elif rows > MOST_ROWS_IN_MEMORY and advice and "group" in advice.options:
        job.notes.advise(
            f"MindDataset will look up each of about {counted(rows, 'row')} in the index, which is slow.",
            advice,
        )
    return memory


def _raw_bytes_a_row(job: Job, spans: Sequence[Span]) -> float:
    if not job.schema.raw_fields:
        return 0
    if not job.plan.folding:
        return sum(span.raw_bytes for span in spans) / row_count(spans)
    start = spans[0].part(0, min(spans[0].rows, _ROWS_MEASURED))
    wanted = job.schema.only(field.name for field in job.schema.raw_fields)
    return (
        len(records.encode(records.decode(start.read(), job.encoder.schema, wanted=wanted)).raws.values)
        / start.rows
    )


def _cheaper_table(job: Job) -> Advice | None:
    """Arrays and bytes stay on the disk. The fields of a schema or of an old set are not ours to change."""
    schema, is_free = job.schema, not (job.options.schema or job.outputs.old)
    if "group" not in job.encoder.gate.options or not is_free or job.plan.metadata.samples_per_row:
        return None
    if all(field.is_number and not field.is_variable for field in schema.fields):
        meaning = f"To put {_USUAL_GROUP:,} samples in a row, and leave out those after the last full one"
        return Advice(meaning, group=_USUAL_GROUP, remainder="drop", shuffle=True)
    features = [field for field in schema.raw_fields if field != label_field(schema)]
    columns = job.plan.metadata.columns or {}
    changes: dict[str, Any] = {}
    if len(numbers := [field.name for field in schema.fields if field in features and field.is_number]) > 1:
        changes["stack"] = {
            free_name("features", lambda name: name in schema or name in job.samples): ",".join(numbers)
        }
    if texts := [columns.get(field.name, field.name) for field in features if not field.is_number]:
        changes["types"] = dict.fromkeys(texts, "bytes")
    return Advice("To store arrays and bytes, which stay on the disk", **changes) if changes else None
