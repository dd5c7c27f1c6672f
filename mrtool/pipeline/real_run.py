"""The steps of a real run, each of which a later run can take up."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from mrtool._util.display import MIB, counted
from mrtool._util.files import side_output
from mrtool._util.progress import Advance, progress_bar
from mrtool.dataset.writing.appending.builder import AppendBuilder
from mrtool.dataset.writing.builder import SetBuilder
from mrtool.dataset.writing.spool import Span, byte_count, cut, row_count
from mrtool.dataset.writing.written_set import WrittenSet
from mrtool.errors import DataError
from mrtool.model.chunks import Task
from mrtool.model.row_keys import RowKeys
from mrtool.pipeline.class_counts import count_classes
from mrtool.pipeline.drafting import Drafting
from mrtool.pipeline.duplicate_rows import DUPLICATES, DuplicateFilter
from mrtool.pipeline.encoder import Outcome
from mrtool.pipeline.job import Job
from mrtool.pipeline.local_engine import LocalEngine
from mrtool.pipeline.result import APPENDED, OUTPUT, ClassTable
from mrtool.pipeline.row_order import Arranger
from mrtool.pipeline.task_runner import Tally, TaskRunner
from mrtool.pipeline.verification import verify

# Below this, starting workers takes longer than writing the shards.
_WORTH_WORKERS = 16 * MIB


class Run:
    """Read every row, then write the shards, then publish them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._rejects_file = job.staging.path("rejects")
        self.has_rows = False
        self.tally = Tally()
        self.class_counts: ClassTable | None = None

    def finish(self) -> tuple[WrittenSet, ...]:
        job, options = self._job, self._job.options
        builder = (self._take_up() if job.start() else None) or self._builder(self._read())
        is_large = sum(byte_count(shard.layout.spans) for shard in builder.unwritten()) >= _WORTH_WORKERS
        run = job.engine.run if is_large else lambda calls: (call() for call in calls)
        builder.write(run, progress=options.progress)
        check = partial(
            verify,
            builder.layouts,
            job.engine,
            with_mindspore=options.verify_with_mindspore,
            progress=options.progress,
        )
        job.check_rejects_file()
        sets = builder.publish(check if options.verify else None)
        if options.rejects:
            with self._rejects_file.open("rb") as listed, side_output(options.rejects) as file:
                shutil.copyfileobj(listed, file)
        for warning in builder.warnings():
            job.warn(warning)
        return sets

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
            limit = None if options.shuffle or options.drop_duplicates else options.limit
            parts = [
                runner.read(part, tasks, limit, self._drafting(part))
                for part, tasks in enumerate(job.plan.parts.values())
            ]
        self.tally = runner.tally
        job.remove_scratch_files()
        if self.tally.reused_rows:
            job.warn(
                f"Went on from an interrupted run, which had read {counted(self.tally.reused_rows, 'row')}."
            )
        self._refuse_empty(dict(zip(job.plan.parts, parts)))
        parts = self._arrange(parts)
        self.class_counts = count_classes(
            job, dict(zip(job.namings, parts)), APPENDED if job.appender else OUTPUT
        )
        saved = {
            "parts": [[span.to_json() for span in spans] for spans in parts],
            "tally": {**vars(self.tally), "reused_rows": 0},
            "classes": self.class_counts and self.class_counts.to_json(),
        }
        job.staging.save("rows", saved)
        return parts

    def _drafting(self, part: int) -> Drafting:
        job, options = self._job, self._job.options
        is_arranged = options.shuffle or options.split or options.drop_duplicates or options.limit
        keeps_rows = not (is_arranged or (job.appender and job.appender.old))
        # The nodes of a cluster write their shards side by side, which is faster than this one process could.
        sharding = options.sharding if keeps_rows and isinstance(job.engine, LocalEngine) else None
        return Drafting(job.staging, str(part), sharding, job.plan.total, is_part=len(job.plan.parts) > 1)

    def _after_task(self, advance: Advance, task: Task, outcome: Outcome) -> None:
        if outcome.rows and not self.has_rows:
            self.has_rows = True
            self._job.foresee_shards(outcome.spans, task.size)
        advance(task.size)

    def _arrange(self, parts: list[list[Span]]) -> list[list[Span]]:
        job, options = self._job, self._job.options
        arranger = Arranger(job.engine, job.staging.folder, options.seed, options.verify)
        if options.drop_duplicates:
            duplicates = DuplicateFilter(job.schema, RowKeys.of(job.schema, job.plan.metadata))
            rows = sum(map(row_count, parts))
            parts = [arranger.unique(spans, place, duplicates) for place, spans in enumerate(parts)]
            self.tally.counts[DUPLICATES] = rows - sum(map(row_count, parts))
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

    def _builder(self, parts: Sequence[Sequence[Span]]) -> SetBuilder:
        job, options = self._job, self._job.options
        given, inputs = (parts, job.schema, options.sharding, job.metadata), job.inputs.at_risk
        if job.appender:
            return AppendBuilder(
                job.staging, job.appender, *given, with_digests=options.verify, inputs=inputs
            )
        return SetBuilder(job.staging, job.namings, *given, overwrite=options.overwrite, inputs=inputs)

    def _take_up(self) -> SetBuilder | None:
        """The shards that an earlier run laid out, if all that it left is still sound."""
        staging = self._job.staging
        saved = staging.load("rows")
        if saved is None:
            return None
        parts = [[Span.from_json(span, staging.folder) for span in spans] for spans in saved["parts"]]
        segments = {span.segment for spans in parts for span in spans}
        # The shards of an append hold old rows too, and the old set may have changed since.
        if not self._job.appender and all(segment.is_intact(records=False) for segment in segments):
            builder = self._builder(parts)
            unwritten, count = builder.unwritten(), len(builder.shards)
            needed = {span.segment for shard in unwritten for span in shard.layout.spans}
            if all(segment.is_intact() for segment in needed):
                self.tally = Tally(**{**saved["tally"], "counts": Counter(saved["tally"]["counts"])})
                self.class_counts = saved.get("classes") and ClassTable.from_json(saved["classes"])
                self._job.warn(
                    f"Went on from an interrupted run, which had read all rows and written "
                    f"{count - len(unwritten):,} of {counted(count, 'shard')}."
                )
                return builder
        for path in staging.folder.glob("shard-*"):
            path.unlink()
        return None
