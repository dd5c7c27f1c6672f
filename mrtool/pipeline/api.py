"""`mrtool.convert`."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from mrtool._util.arguments import whole_number
from mrtool._util.display import brief
from mrtool._util.files import PathLike, path_list
from mrtool._util.input_watch import status_of
from mrtool.dataset.names import Naming
from mrtool.dataset.reading.mindspore_check import require_mindspore
from mrtool.dataset.writing.appending.appender import wants_append
from mrtool.dataset.writing.layout import Sharding
from mrtool.dataset.writing.staging import Staging, undo_killed_appends
from mrtool.errors import DataError, UsageError, WorkerError
from mrtool.model.chunks import Engine
from mrtool.model.lengths import Lengths, without_lengths
from mrtool.model.schema_files import SchemaLike, load_template
from mrtool.pipeline.contract import Source
from mrtool.pipeline.dry_run import preview
from mrtool.pipeline.job import Job, prepare
from mrtool.pipeline.local_engine import LocalEngine, default_workers
from mrtool.pipeline.options import Options, parse_split
from mrtool.pipeline.ray_engine import RayEngine
from mrtool.pipeline.real_run import Run
from mrtool.pipeline.result import ClassTable, ConvertResult
from mrtool.pipeline.summary import count_lines, exclusion_notes, origins, skipped_note
from mrtool.pipeline.task_runner import Tally


def convert(
    source: Source,
    output: PathLike,
    *,
    schema: SchemaLike | None = None,
    columns: Mapping[str, str] | None = None,
    shards: int | None = None,
    shard_size: int | str | None = None,
    geometry: str = "fit",
    like: PathLike | None = None,
    limit: int | None = None,
    drop_duplicates: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    split: str | Mapping[str, float] | None = None,
    split_by: str | None = None,
    merge_parts: bool = False,
    exclude: str | Sequence[str] = (),
    on_error: str = "fail",
    rejects: PathLike | None = None,
    workers: int | None = None,
    engine: str = "local",
    ray_address: str | None = None,
    verify: bool = False,
    verify_with_mindspore: bool = False,
    overwrite: bool = False,
    append: bool = False,
    append_again: bool = False,
    dry_run: bool = False,
    progress: bool = False,
) -> ConvertResult:
    """Write the rows of a source, such as `mrtool.Mnist("raw")`, to a set named `output`.

    The arguments are the options of `mrtool convert`; `columns` is its `--map`, from field to column.
    """
    started = time.perf_counter()
    if not hasattr(source, "plan"):
        raise UsageError(f'The source must be an object like mrtool.Images("photos"), not {brief(source)}.')
    if on_error not in ("fail", "skip"):
        raise UsageError(f"on_error is fail or skip, not {on_error!r}.")
    _check_engine(engine, ray_address)
    workers = None if workers is None else whole_number(workers, "The number of workers", 1)
    if verify_with_mindspore:
        require_mindspore()
    options = Options(
        naming=Naming.for_output(output),
        schema=None if schema is None else load_template(schema),
        schema_file=Path(schema)
        if isinstance(schema, (str, os.PathLike)) and status_of(str(schema))
        else None,
        columns=dict(columns or {}),
        sharding=Sharding.chosen(shards, shard_size, geometry, like),
        limit=None if limit is None else whole_number(limit, "The limit", 1),
        drop_duplicates=bool(drop_duplicates),
        shuffle=bool(shuffle),
        seed=whole_number(seed, "The seed", 0),
        split=parse_split(split),
        split_by=split_by,
        merge_parts=bool(merge_parts),
        exclude=tuple(map(str, path_list(exclude))),
        skip_errors=on_error == "skip",
        rejects=None if rejects is None else Path(rejects),
        verify=verify or verify_with_mindspore,
        verify_with_mindspore=verify_with_mindspore,
        overwrite=overwrite,
        append=wants_append(append, append_again, overwrite),
        append_again=bool(append_again),
        progress=progress,
    )
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())) if dry_run else options.naming.root
        staging = stack.enter_context(Staging(root, options.naming.stem))
        if options.append and not dry_run:
            undo_killed_appends(root)
        # The engine is closed first, so that no worker writes to a folder that is being removed.
        if engine == "ray" and not dry_run:
            runner: Engine = stack.enter_context(closing(RayEngine(ray_address, workers, staging.folder)))
        else:
            runner = stack.enter_context(closing(LocalEngine(workers or default_workers())))
        job = prepare(source, options, runner, staging, is_dry=dry_run)
        return _dry_run(job, started) if dry_run else _real_run(job, started)


def _check_engine(engine: str, ray_address: str | None) -> None:
    if engine not in ("local", "ray"):
        raise UsageError(f"The engine is local or ray, not {engine!r}.")
    if ray_address and engine != "ray":
        raise UsageError("--ray-address goes with --engine ray. Add that.")


def _dry_run(job: Job, started: float) -> ConvertResult:
    found, tally, classes = preview(job)
    return replace(_result(job, tally, classes, started), preview=found)


def _real_run(job: Job, started: float) -> ConvertResult:
    run = Run(job)
    try:
        sets = run.finish()
    except (KeyboardInterrupt, WorkerError, DataError) as error:
        is_worth_keeping = job.plan.outlives_errors and run.has_rows and not job.options.skip_errors
        if job.work.fingerprint and (is_worth_keeping or not isinstance(error, DataError)):
            job.staging.keep()
            advice = job.plan.to_resume
            job.notes.add(
                f"The work so far is in {job.staging.folder}. {advice or 'The same command'} goes on from there.",
                is_urgent=True,
            )
            if advice and not isinstance(error, KeyboardInterrupt):
                error.args += (advice,)
        raise
    options = job.options
    verified = "mindspore" if options.verify_with_mindspore else "mrtool" if options.verify else None
    classes = run.class_counts.classes if run.class_counts else ()
    # An append has counted only its own rows, and the old ones may have further labels.
    are_known = job.plan.metadata.classes or not job.outputs.old
    labels = [item.label for item in classes if isinstance(item.label, int) and are_known]
    shards = {part: written.paths for part, written in zip(job.outputs.namings, sets)}
    config = job.trainer.config_lines(job.schema, shards, job.outputs.coco_files, labels, run.tally.seen)
    return replace(
        _result(job, run.tally, run.class_counts, started),
        sets=sets,
        verified=verified,
        trainer_config=config,
        coco_files=tuple(job.outputs.coco_files.values()),
    )


def _result(job: Job, tally: Tally, classes: ClassTable | None, started: float) -> ConvertResult:
    if tally.skipped:
        job.notes.add(skipped_note(tally, job.options), is_urgent=True)
    job.notes.extend(exclusion_notes(job.account.exclusion))
    return ConvertResult(
        (),
        job.schema.to_json(),
        time.perf_counter() - started,
        tally.skipped,
        without_lengths(tally.counts),
        count_lines(job.plan, tally.counts),
        tuple(job.notes),
        origins=origins(job.plan, job.options),
        class_counts=classes,
        left_out=dict(job.account.inert_files),
        account=job.account.to_json(),
        lengths=Lengths.among(tally.counts),
    )
