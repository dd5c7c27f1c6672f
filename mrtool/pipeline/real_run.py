"""The steps of a real run, each of which a later run can take up."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from typing import IO

from mrtool._util.display import counted
from mrtool._util.files import side_output
from mrtool._util.progress import Advance, progress_bar
from mrtool.dataset.writing.appending.appender import receipt_for
from mrtool.dataset.writing.appending.builder import AppendBuilder
from mrtool.dataset.writing.builder import SetBuilder
from mrtool.dataset.writing.spool import Span, byte_count, row_count
from mrtool.dataset.writing.written_set import WrittenSet
from mrtool.errors import DataError
from mrtool.model.chunks import Task
from mrtool.pipeline.arranging import Arrangement
from mrtool.pipeline.drafting import Drafting
from mrtool.pipeline.encoder import Outcome
from mrtool.pipeline.job import Job
from mrtool.pipeline.local_engine import LocalEngine
from mrtool.pipeline.read_cost import foresee_memory
from mrtool.pipeline.result import APPENDED, OUTPUT, ClassTable
from mrtool.pipeline.row_order import remove_files
from mrtool.pipeline.scoring import are_coco_files_staged, prepare_for_scoring, publish_coco_files
from mrtool.pipeline.stored_labels import count_classes, judge_labels
from mrtool.pipeline.summary import DUPLICATES, REMAINDER, count_lines, shard_notes
from mrtool.pipeline.task_runner import Tally, TaskRunner
from mrtool.pipeline.verification import verify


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
        is_resumed = job.work.start(afresh=job.plan.to_resume is not None)
        builder = (self._take_up() if is_resumed else None) or self._builder(self._read())
        size = sum(byte_count(shard.layout.spans) for shard in builder.unwritten())
        builder.write(partial(job.run, size=size), progress=options.progress)

        def complete() -> None:
            if options.verify:
                verify(
                    builder.layouts,
                    job.engine,
                    with_mindspore=options.verify_with_mindspore,
                    progress=options.progress,
                )
            publish_coco_files(job)

        job.outputs.check_side_files()
        sets = builder.publish(complete if options.verify or job.outputs.scored else None)
        if options.rejects:
            with self._rejects_file.open("rb") as listed, side_output(options.rejects) as file:
                shutil.copyfileobj(listed, file)
        job.notes.extend(builder.warnings())
        return sets

    def _read(self) -> list[list[Span]]:
        """The rows of each output set, in their final order."""
        job, options = self._job, self._job.options
        with self._rejects_file.open("wb") as rejects:
            read = self._read_input(rejects)
            arrangement = Arrangement(job)
            sets = arrangement.of(read, partial(self._pack, rejects))
        if job.documents:
            job.work.remove_scratch_files()
            job.encoder.gate.judge(self.tally.seen, self.tally.rows, is_all=True)
        if options.drop_duplicates:
            self.tally.counts[DUPLICATES] = arrangement.dropped
        if arrangement.remainder:
            self.tally.counts[REMAINDER] = arrangement.remainder
        scope = APPENDED if job.outputs.appender else OUTPUT
        self.class_counts = count_classes(job, job.samples, arrangement.samples, scope)
        judge_labels(job, self.class_counts)
        if job.plan.folding:
            remove_files(list(arrangement.samples.values()))
        parts = list(prepare_for_scoring(job, arrangement, sets).values())
        saved = {
            "parts": [[span.to_json() for span in spans] for spans in parts],
            "tally": self.tally.to_json(),
            "classes": self.class_counts and self.class_counts.to_json(),
        }
        job.staging.save("rows", saved)
        return parts

    def _read_input(self, rejects: IO[bytes]) -> dict[str, list[Span]]:
        job, options, store = self._job, self._job.options, self._job.documents
        encoder = store.encoder(options.skip_errors, options.verify) if store else job.encoder
        limit = None if options.shuffle or options.drop_duplicates else options.limit
        if store and limit:
            # A row holds no more documents than it has tokens.
            limit *= max(field.size for field in job.schema.fields)
        with (
            job.work.inputs.reading(),
            progress_bar("Reading", job.plan.total, unit=job.plan.unit, show=options.progress) as advance,
        ):
            on_done = partial(self._after_task, advance)
            runner = TaskRunner(encoder, job.engine, job.staging, rejects, on_done, self.tally)
            read = {
                name: runner.read(
                    str(n), store.with_keys(tasks) if store else tasks, limit, self._drafting(n)
                )
                for n, (name, tasks) in enumerate(job.plan.parts.items())
            }
        job.work.remove_scratch_files()
        if reused := self.tally.reused_rows:
            noun = "record" if store else "row"
            job.notes.add(f"Went on from an interrupted run, which had read {counted(reused, noun)}.")
        if job.plan.judge:
            job.plan.judge(self.tally.counts)
        self._refuse_empty(read)
        if not job.options.limit:
            job.account.exclusion.refuse_typos()
        if store:
            self.tally.rows = 0
        else:
            job.encoder.gate.judge(self.tally.seen, self.tally.rows, is_all=True)
        return read

    def _pack(
        self, rejects: IO[bytes], place: int, documents: Sequence[Span], limit: int | None
    ) -> list[Span]:
        job, store = self._job, self._job.documents
        assert store
        # The sets that are appended to may have changed since an interrupted run, and these documents with them.
        name = f"packed-{place}-{receipt_for(documents) if job.outputs.old else ''}"
        with progress_bar(
            "Packing", row_count(documents), unit=" records", show=job.options.progress
        ) as advance:
            runner = TaskRunner(
                job.encoder, job.engine, job.staging, rejects, lambda task, _: advance(task.size), self.tally
            )
            tasks = store.packing.rows(name, store.tasks(documents))
            return runner.read(name, tasks, limit, self._drafting(place))

    def _drafting(self, part: int) -> Drafting:
        job, options = self._job, self._job.options
        is_arranged = options.shuffle or options.split or options.drop_duplicates or options.limit
        keeps_rows = not (is_arranged or job.plan.folding or job.outputs.old or job.outputs.scored)
        # The nodes of a cluster write their shards side by side, which is faster than this one process could.
        sharding = options.sharding if keeps_rows and isinstance(job.engine, LocalEngine) else None
        return Drafting(job.staging, str(part), sharding, job.plan.total, is_part=len(job.plan.parts) > 1)

    def _after_task(self, advance: Advance, task: Task, outcome: Outcome) -> None:
        if outcome.rows and not self.has_rows:
            self.has_rows = True
            job = self._job
            if not job.documents:
                job.notes.extend(shard_notes(job.plan, job.options, outcome.spans, task.size))
            if not job.documents and job.plan.total and task.size:
                foresee_memory(job, outcome.spans, job.plan.total / task.size)
        advance(task.size)

    def _refuse_empty(self, parts: Mapping[str, Sequence[Span]]) -> None:
        for name, spans in parts.items():
            if not spans:
                reasons = [*count_lines(self._job.plan, self.tally.counts), *self.tally.examples[:1]]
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
        given, inputs = (parts, job.schema, options.sharding, job.metadata), job.work.inputs.at_risk
        if job.outputs.appender:
            return AppendBuilder(
                job.staging, job.outputs.appender, *given, with_digests=options.verify, inputs=inputs
            )
        return SetBuilder(
            job.staging, job.outputs.namings, *given, overwrite=options.overwrite, inputs=inputs
        )

    def _take_up(self) -> SetBuilder | None:
        """The shards that an earlier run laid out, if all that it left is still sound."""
        staging = self._job.staging
        saved = staging.load("rows")
        if saved is None or not are_coco_files_staged(self._job):
            return None
        parts = [[Span.from_json(span, staging.folder) for span in spans] for spans in saved["parts"]]
        segments = {span.segment for spans in parts for span in spans}
        # The shards of an append hold old rows too, and the old set may have changed since.
        if not self._job.outputs.appender and all(segment.is_intact(records=False) for segment in segments):
            builder = self._builder(parts)
            unwritten, count = builder.unwritten(), len(builder.shards)
            needed = {span.segment for shard in unwritten for span in shard.layout.spans}
            if all(segment.is_intact() for segment in needed):
                self.tally = Tally.from_json(saved["tally"])
                self.class_counts = saved.get("classes") and ClassTable.from_json(saved["classes"])
                self._job.notes.add(
                    f"Went on from an interrupted run, which had read all rows and written "
                    f"{count - len(unwritten):,} of {counted(count, 'shard')}."
                )
                return builder
        for path in staging.folder.glob("shard-*"):
            path.unlink()
        return None
