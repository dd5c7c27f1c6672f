"""The steps of a real run, each of which a later run can take up."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mrtool._util.display import MIB, counted
from mrtool._util.files import side_output
from mrtool._util.progress import Advance, progress_bar, watching_bar
from mrtool.dataset.layout import ShardLayout, lay_out
from mrtool.dataset.overwrites import files_to_replace
from mrtool.dataset.shard_writer import StagedShard, write_headers
from mrtool.dataset.spool import Span, byte_count, cut, row_count
from mrtool.dataset.written_set import WrittenSet, geometry_warning, layout_warnings
from mrtool.errors import DataError
from mrtool.model.chunks import Task
from mrtool.pipeline.checkpoints import Checkpoints
from mrtool.pipeline.encoder import Outcome
from mrtool.pipeline.job import Job
from mrtool.pipeline.row_order import Arranger
from mrtool.pipeline.task_runner import Tally, TaskRunner
from mrtool.pipeline.verification import verify

# Below this, starting workers takes longer than writing the shards.
_WORTH_WORKERS = 16 * MIB


class Run:
    """Read every row, then write the shards, then publish them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._checkpoints = Checkpoints(job.staging)
        self._rejects_file = job.staging.path("rejects")
        self._has_foreseen = False
        self.tally = Tally()

    def finish(self) -> tuple[WrittenSet, ...]:
        job, options = self._job, self._job.options
        sets = (self._take_up() if job.start() else None) or self._stage(self._read())
        layouts = [[shard.layout for shard in shards] for shards in sets]
        self._replaced_files(layouts)
        self._write(sets)
        check = partial(
            verify,
            layouts,
            job.engine,
            with_mindspore=options.verify_with_mindspore,
            progress=options.progress,
        )
        files = [shard.files for shards in sets for shard in shards]
        job.check_rejects_file()
        job.staging.publish(files, self._replaced_files(layouts), check if options.verify else None)
        if options.rejects:
            with self._rejects_file.open("rb") as listed, side_output(options.rejects) as file:
                shutil.copyfileobj(listed, file)
        for shards in layouts:
            for warning in layout_warnings(shards, options.sharding):
                job.warn(warning)
        if neighbour := geometry_warning(layouts[0]):
            job.warn(neighbour)
        return tuple(WrittenSet.of(shards, name or None) for name, shards in zip(job.namings, layouts))

    def _read(self) -> list[list[Span]]:
        """The rows of each output set, in their final order."""
        job, options = self._job, self._job.options
        with (
            job.inputs.reading(),
            progress_bar("Reading", job.plan.total, unit=job.plan.unit, show=options.progress) as advance,
            self._rejects_file.open("wb") as rejects,
        ):
            runner = TaskRunner(
                job.encoder, job.engine, job.staging, rejects, partial(self._after_task, advance)
            )
            parts = [
                runner.read(tasks, None if options.shuffle else options.limit)
                for tasks in job.plan.parts.values()
            ]
        self.tally = runner.tally
        job.remove_scratch_files()
        if self.tally.reused_rows:
            job.warn(
                f"Went on from an interrupted run, which had read {counted(self.tally.reused_rows, 'row')}."
            )
        self._refuse_empty(dict(zip(job.plan.parts, parts)))
        parts = self._arrange(parts)
        tally = {**vars(self.tally), "reused_rows": 0}
        self._checkpoints.save(
            "rows", {"parts": [[span.to_json() for span in p] for p in parts], "tally": tally}
        )
        return parts

    def _after_task(self, advance: Advance, task: Task, outcome: Outcome) -> None:
        if outcome.rows and not self._has_foreseen:
            self._has_foreseen = True
            self._job.foresee_shards(outcome.spans, task.size)
        advance(task.size)

    def _arrange(self, parts: list[list[Span]]) -> list[list[Span]]:
        job, options = self._job, self._job.options
        arranger = Arranger(job.engine, job.staging.folder, options.seed, options.verify)
        if options.shuffle:
            parts = [arranger.shuffled(spans, place) for place, spans in enumerate(parts)]
            if limit := options.limit:
                parts = [cut(spans, [min(limit, row_count(spans))])[0] for spans in parts]
        if options.split:
            rows = row_count(parts[0])
            parts = arranger.split(parts[0], list(options.split.values()), job.label)
            if empty := [name for name, spans in zip(options.split, parts) if not spans]:
                raise DataError(
                    f"With {counted(rows, 'row')} in all, {empty[0]} would be empty. Give it a larger share."
                )
        return parts

    def _refuse_empty(self, parts: Mapping[str, Sequence[Span]]) -> None:
        for name, spans in parts.items():
            if not spans:
                reasons = [*self._job.summary(replace(self.tally, skipped=0)), *self.tally.examples[:1]]
                skipped = (
                    f", since {counted(self.tally.skipped, 'record')} had to be skipped"
                    if self.tally.skipped
                    else ""
                )
                message = (
                    f"The input gave no row{f' for {name}' if name else ''}{skipped}, so nothing was written."
                )
                raise DataError(" ".join([message, *reasons]))

    def _stage(self, parts: Sequence[Sequence[Span]]) -> list[list[StagedShard]]:
        job = self._job
        layouts = lay_out(
            list(zip(job.namings.values(), parts)), job.schema, job.options.sharding, job.metadata
        )
        return [
            [StagedShard.in_staging(job.staging, part, s) for s in shards]
            for part, shards in enumerate(layouts)
        ]

    def _take_up(self) -> list[list[StagedShard]] | None:
        """The shards that an earlier run laid out, if all that it left is still sound."""
        saved, staging = self._checkpoints.load("rows"), self._job.staging
        if saved is None:
            return None
        parts = [[Span.from_json(span, staging.folder) for span in spans] for spans in saved["parts"]]
        if all(segment.is_intact(records=False) for segment in {span.segment for p in parts for span in p}):
            sets = self._stage(parts)
            shards = [shard for some in sets for shard in some]
            unfinished = [shard for shard in shards if self._saved_digests(shard) is None]
            if all(
                segment.is_intact()
                for segment in {s.segment for shard in unfinished for s in shard.layout.spans}
            ):
                self.tally = Tally(**{**saved["tally"], "counts": Counter(saved["tally"]["counts"])})
                self._job.warn(
                    f"Went on from an interrupted run, which had read all rows and written "
                    f"{len(shards) - len(unfinished):,} of {counted(len(shards), 'shard')}."
                )
                return sets
        for path in staging.folder.glob("shard-*"):
            path.unlink()
        return None

    def _saved_digests(self, shard: StagedShard) -> list[str] | None:
        is_there = shard.data_path.is_file() and shard.index_path.is_file()
        return self._checkpoints.load(shard.name) if is_there else None

    def _write(self, sets: Sequence[Sequence[StagedShard]]) -> None:
        shards = [shard for some in sets for shard in some]
        digests: dict[str, Sequence[str]] = {shard.name: self._saved_digests(shard) or () for shard in shards}
        unfinished = [shard for shard in shards if not digests[shard.name]]
        readers = Counter(span.segment for shard in unfinished for span in shard.layout.spans)
        size = sum(byte_count(shard.layout.spans) for shard in unfinished)
        calls = [shard.write for shard in unfinished]
        results = self._job.engine.run(calls) if size >= _WORTH_WORKERS else (call() for call in calls)
        with watching_bar(
            "Writing",
            sum(shard.layout.header.data_end for shard in unfinished),
            lambda: sum(shard.bytes_written() for shard in unfinished),
            show=self._job.options.progress,
        ):
            for shard, page_digests in zip(unfinished, results):
                digests[shard.name] = page_digests
                self._checkpoints.save(shard.name, page_digests)
                # So that the disk never holds much more than one copy of the data.
                for span in shard.layout.spans:
                    readers[span.segment] -= 1
                    if not readers[span.segment]:
                        span.segment.records_path.unlink()
        for some in sets:
            write_headers(some, [digests[shard.name] for shard in some])

    def _replaced_files(self, layouts: Sequence[Sequence[ShardLayout]]) -> list[Path]:
        job = self._job
        old: list[Path] = []
        for naming, shards in zip(job.namings.values(), layouts):
            targets = [shard.path for shard in shards]
            old += files_to_replace(
                naming, targets, overwrite=job.options.overwrite, inputs=job.inputs.at_risk
            )
        return list(dict.fromkeys(old))
