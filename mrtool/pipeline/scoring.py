"""Giving each set that a detector scores on its COCO file, and the form in which the trainer can read it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from mrtool._util.files import move_file
from mrtool.dataset.writing.spool import Span, records_paths
from mrtool.media.coco_writer import CocoWriter
from mrtool.pipeline.arranging import Arrangement
from mrtool.pipeline.equal_rows import spooled, stored
from mrtool.pipeline.job import Job


def prepare_for_scoring(
    job: Job, arrangement: Arrangement, sets: Mapping[str, list[Span]]
) -> dict[str, list[Span]]:
    """Write the COCO files in the work folder, and return the rows of each set as they are to be stored."""
    final = dict(sets)
    for part, scoring in job.outputs.scored.items():
        old, spans = job.outputs.old.get(part), sets[part]
        runs = [
            *(stored(old) if old else ()),
            spooled([] if arrangement.is_rerun(part, spans) else spans, job.schema),
        ]
        staged = _staged(job, part)
        writer = CocoWriter(job.schema, job.plan.metadata, scoring.contract)
        writer.write(
            staged, job.staging.path("annotations"), chain.from_iterable(run(job.schema) for run in runs)
        )
        if scoring.is_blank:
            change = partial(scoring.blanked, job.options.columns)
            final[part] = arrangement.arranger.rewritten(spans, f"blank-{staged.stem}", job.schema, change)
    for path in records_paths(chain(*sets.values())) - records_paths(chain(*final.values())):
        path.unlink()
    return final


def publish_coco_files(job: Job) -> None:
    for part, path in job.outputs.coco_files.items():
        move_file(_staged(job, part), path)


def are_coco_files_staged(job: Job) -> bool:
    return all(_staged(job, part).is_file() for part in job.outputs.scored)


def _staged(job: Job, part: str) -> Path:
    return job.staging.path(f"coco-{list(job.outputs.namings).index(part)}")
