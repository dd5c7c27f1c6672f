"""From the rows as they were read to the rows of each set: without repeats, shuffled, limited and split."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from mrtool._util.display import counted, listed
from mrtool.dataset.writing.appending.appender import receipt_for
from mrtool.dataset.writing.spool import Span, cut, row_count
from mrtool.errors import Advice, DataError
from mrtool.model.batch import Batch
from mrtool.model.roles import CLASS, label_field
from mrtool.model.row_keys import RowKeys
from mrtool.model.schema import Schema
from mrtool.pipeline.contract import GROUP
from mrtool.pipeline.documents import KEYS, OldSamples
from mrtool.pipeline.equal_rows import spooled, stored, telling_fields
from mrtool.pipeline.job import Job
from mrtool.pipeline.repeats import RepeatFinder
from mrtool.pipeline.row_order import Arranger, in_runs, remove_files
from mrtool.pipeline.splitting import SplitKeys, Splitter

_FEWEST_OF_A_GROWN_INPUT = 10

Pack = Callable[[int, Sequence[Span], "int | None"], list[Span]]
"""This lays out the documents of the set at one place in rows, up to a limit."""


class Arrangement:
    """Where documents are packed, it is they that are compared and split. Rows are still shuffled and counted."""

    def __init__(self, job: Job) -> None:
        self._job, self._options = job, job.options
        self.arranger = Arranger(job.engine, job.staging.folder, job.options.seed, job.options.verify)
        self._keys = KEYS if job.documents else RowKeys.of(job.samples, job.plan.metadata)
        self._schema = job.documents.schema if job.documents else job.encoder.schema
        self._noun = job.documents.packing.layout.records.removesuffix("s") if job.documents else "row"
        if job.plan.folding:
            self._noun = "sample"
        self._old_samples: dict[str, OldSamples] = {}
        self.dropped = 0
        """The rows that `--drop-duplicates` has left out."""
        self.remainder = 0
        """The samples that `--remainder drop` has left out."""
        self.samples: dict[str, list[Span]] = {}
        """What each set holds, before any folding."""
        self._held = self._compared = 0

    def of(self, read: Mapping[str, Sequence[Span]], pack: Pack) -> dict[str, list[Span]]:
        """The rows of each set, from what each part of the input gave."""
        options, namings = self._options, self._job.outputs.namings
        parts = self._new_rows([list(spans) for spans in read.values()])
        if self._job.documents:
            parts = self._packed(self._split(parts[0]) if options.split else parts, pack)
        else:
            parts = [self._ordered(place, spans, options.limit) for place, spans in enumerate(parts)]
            parts = self._split(parts[0]) if options.split else parts
        self.samples = dict(zip(namings, parts))
        sets = self._folded()
        old_rows = sum(found.count for found in map(self._old, self._job.outputs.old)) if self._held else 0
        # An input that has grown since it was converted holds most of the set.
        is_grown = self._held >= _FEWEST_OF_A_GROWN_INPUT and 2 * self._held > old_rows
        is_repeated = is_grown or 2 * self._held > self._compared
        if is_repeated and not all(map(self.is_rerun, sets, sets.values())):
            paths = listed(old.path for old in self._job.outputs.old.values())
            raise DataError(
                f"{self._held:,} of the input's {counted(self._compared, self._noun)} are in {paths} already.",
                Advice("To add only the rows that are new", drop_duplicates=True),
                Advice("To add all rows, although they repeat old ones", append=None, append_again=True),
            )
        return sets

    def is_rerun(self, part: str, spans: Sequence[Span]) -> bool:
        """Whether these rows add nothing, as when an earlier run has appended exactly them."""
        appender = self._job.outputs.appender
        return not spans or bool(appender and appender.is_rerun(part, receipt_for(spans)))

    def _ordered(self, place: int, spans: list[Span], limit: int | None) -> list[Span]:
        if self._options.shuffle and spans:
            spans = self.arranger.shuffled(spans, place)
        return cut(spans, [min(limit, row_count(spans))])[0] if limit else spans

    def _folded(self) -> dict[str, list[Span]]:
        folding, given = self._job.plan.folding, self.samples
        if not folding:
            return given
        old, page = self._job.outputs.old, self._options.sharding.largest_record
        self.samples = {
            name: folding.kept(name, spans, may_be_empty=name in old) for name, spans in given.items()
        }
        self.remainder = sum(row_count(given[name]) - row_count(kept) for name, kept in self.samples.items())
        return {
            name: folding.rows(self.arranger, place, spans, page)
            for place, (name, spans) in enumerate(self.samples.items())
        }

    def _packed(self, parts: Sequence[Sequence[Span]], pack: Pack) -> list[list[Span]]:
        options, outputs = self._options, self._job.outputs
        limits = [options.limit] * len(parts)
        if options.limit and options.split:
            shares = list(options.split.values())
            limits = [max(1, round(options.limit * share / sum(shares))) for share in shares]
        sets = []
        for place, (name, documents, limit) in enumerate(zip(outputs.namings, parts, limits)):
            rows = pack(place, documents, None if options.shuffle else limit) if documents else []
            if not rows and name not in outputs.old:
                raise DataError(
                    f"The {counted(row_count(documents), self._noun)} of {name or 'the input'} would fill no row.",
                    Advice("To pad the last row and keep it", keep_remainder=True),
                )
            sets.append(self._ordered(place, rows, limit))
        remove_files(parts)
        return sets

    def _old(self, part: str) -> OldSamples:
        job, found = self._job, self._job.outputs.old[part]
        if folding := job.plan.folding:
            return OldSamples(list(map(folding.unfolded, stored(found))), found.rows * (folding.group or 1))
        if not job.documents:
            return OldSamples(stored(found), found.rows)
        if part not in self._old_samples:
            stem = job.staging.folder / f"old-documents-{len(self._old_samples)}"
            self._old_samples[part] = job.documents.of_set(found, stem)
        return self._old_samples[part]

    def _new_rows(self, parts: list[list[Span]]) -> list[list[Span]]:
        job, options = self._job, self._options
        if not (options.drop_duplicates or (job.outputs.old and not options.append_again)):
            return parts
        old = list(map(self._old, job.outputs.old))
        old_rows, sizes = sum(found.count for found in old), list(map(row_count, parts))
        find = partial(
            RepeatFinder(job.engine, job.staging.folder, self._schema, self._keys).find,
            [run for found in old for run in found.runs],
            [[spooled(run, self._schema) for run in in_runs(spans)] for spans in parts],
            old_rows + sum(sizes),
        )
        repeats = find()
        by_chance = [
            bool(old) and found.categories.are_used_up(old_rows + size) for found, size in zip(repeats, sizes)
        ]
        # In a table of a few categories, only an id tells an old row from a new one that is like it.
        if any(by_chance) and self._keys.names:
            for place, named in enumerate(find(by_name=True)):
                if by_chance[place]:
                    repeats[place], by_chance[place] = named, False
        if not options.drop_duplicates:
            self._held = sum(found.held for found, is_chance in zip(repeats, by_chance) if not is_chance)
            self._compared = sum(sizes)
            return parts
        kept = [self.arranger.chosen(spans, n, repeats[n].first_rows) for n, spans in enumerate(parts)]
        self.dropped = sum(sizes) - sum(map(row_count, kept))
        return kept

    def _split(self, spans: Sequence[Span]) -> list[list[Span]]:
        job, shares, old = self._job, self._options.split, self._job.outputs.old
        first = next(iter(spooled(spans, self._schema)(self._schema)), None)
        together = telling_fields(first, self._keys) if first and not job.documents else self._keys.content
        keys = SplitKeys(self._schema, together, self._stratifier())
        held = {place: self._old(part) for place, part in enumerate(shares) if part in old}
        old_runs = [(place, run) for place, found in held.items() for run in found.runs]
        if store := job.documents:
            old_runs += [
                (n, run) for n, found in held.items() for run in store.opening_with(found.openings, spans)
            ]
        old_rows = sum(found.count for found in held.values())
        parts = Splitter(self.arranger, list(shares.values()), keys, job.group, old_runs, old_rows).split(
            spans
        )
        if empty := [name for name, some in zip(shares, parts) if not some and name not in old]:
            fix = "There are too few groups" if job.group else "Give it a larger share"
            if job.documents and row_count(spans) < len(shares):
                fix = f"A {self._noun} goes whole to one part, so divide the input into more of them"
            raise DataError(
                f"With {counted(row_count(spans), self._noun)} in all, {empty[0]} would be empty. {fix}."
            )
        if job.group != GROUP or job.documents:
            return parts
        rewrite = partial(
            self.arranger.rewritten, schema=keys.schema, change=partial(_with_fields, job.samples)
        )
        stripped = [rewrite(some, f"ungrouped-{place}") for place, some in enumerate(parts)]
        remove_files(parts)
        return stripped

    def _stratifier(self) -> str | None:
        """A split keeps the shares of the classes only if the source or the user says which field has them."""
        job = self._job
        named = (name for name in job.samples.names if self._options.columns.get(name, name) == CLASS)
        stated = job.plan.label_field or next(named, None)
        field = label_field(job.samples, stated)
        return stated if field and field.name == stated and not job.documents else None


def _with_fields(schema: Schema, batch: Batch) -> Batch:
    return Batch(schema, {name: batch.columns[name] for name in schema.names})
