"""What a real run and a dry run share: the source's plan, checked against the options and the output."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mrtool._util.display import counted, format_size, listed
from mrtool._util.notes import log
from mrtool.dataset.names import MINDFORMERS_SUFFIX, Naming
from mrtool.dataset.writing.appending.appender import Appender
from mrtool.dataset.writing.appending.old_set import OldSet
from mrtool.dataset.writing.overwrites import check_spares_sets, files_to_replace
from mrtool.dataset.writing.spool import Span, byte_count, row_count
from mrtool.dataset.writing.staging import Staging
from mrtool.errors import OutputError, UsageError
from mrtool.format.geometry import MAX_SHARDS
from mrtool.inputs.saved_schema import save_schema
from mrtool.model.chunks import Engine
from mrtool.model.contracts import CURRENT, MINDFORMERS
from mrtool.model.parts import role_of
from mrtool.model.roles import CLASS, label_field
from mrtool.model.schema_files import contract_of
from mrtool.pipeline import detectors, mindformers
from mrtool.pipeline.appending import check_plan, with_classes_of
from mrtool.pipeline.contract import Plan, Request, Source
from mrtool.pipeline.duplicate_rows import DUPLICATES
from mrtool.pipeline.encoder import Encoder
from mrtool.pipeline.input_survey import InputSurvey
from mrtool.pipeline.options import Options
from mrtool.pipeline.row_order import LabelReader
from mrtool.pipeline.task_runner import Tally


class Job:
    """The constructor raises if the conversion cannot succeed for a reason that is known before it starts."""

    def __init__(self, source: Source, options: Options, engine: Engine, staging: Staging) -> None:
        model = OldSet.find_any_part(options.naming, list(options.split)) if options.append else None
        source = with_classes_of(model, source) if model else source
        self._source, self.options, self.engine, self.staging = source, options, engine, staging
        self.warnings: list[str] = []
        self._scratch_files: dict[str, Path] = {}
        self._has_started = False
        self.inputs = InputSurvey(staging.path("inputs"))
        request = Request(
            engine=engine,
            scratch_file=self._scratch_file,
            progress=options.progress,
            watch=self.inputs.add,
            schema=options.schema,
            columns=options.columns,
            skip_errors=options.skip_errors,
            seed=options.seed,
            limit=options.limit,
            wants_parts=options.naming.has_split and not options.split,
            earlier_schema=model.header.schema if model else None,
            earlier_columns=(model.metadata.columns or {}) if model else {},
        )
        with self.inputs.reading():
            self.plan = source.plan(request)
        self.options = options = _for_plan(options, self.plan)
        if unknown := [name for name in options.columns if name not in self.plan.schema]:
            raise UsageError(
                f"--map names {unknown[0]}, but the fields are {listed(self.plan.schema.names, 20)}."
            )
        self._contract = contract_of(self.plan.metadata) or (options.schema and options.schema.contract)
        self._detector = detectors.detector_of(self.plan.metadata)
        self.namings = {part: self._for_trainer(n) for part, n in options.namings(self.plan.parts).items()}
        self.appender = Appender(self.namings, again=options.append_again) if options.append else None
        if self.appender:
            check_plan(self.appender, model, source, self.plan)
            self.schema = self.appender.settle(self.plan.schema, options.sharding)
        else:
            self.schema = options.sharding.settle(self.plan.schema)
        differences = options.sharding.check_meanings(self.plan.metadata)
        # Some disks take names that differ only by case for one.
        self._folded_namings = [naming.folded() for naming in self.namings.values()]
        self.encoder = Encoder(
            self.schema, options.columns, options.sharding, options.skip_errors, options.verify
        )
        self.inputs.complete(self.plan.inputs, self._may_be_output, options.rejects)
        self.fingerprint = self._fingerprint(options)
        differences += self._check_output()
        self.check_rejects_file()
        if self.plan.save_schema:
            self._save_schema(self.plan.save_schema)
        for note in (*self.plan.notes, *differences):
            self.warn(note)
        if options.drop_duplicates and self._contract and self._contract.packed:
            self.warn(
                "--drop-duplicates compares whole rows, so a record that is repeated in packed rows stays."
            )
        self.label = self._stratifier() if options.split else None

    def start(self) -> bool:
        """Take over the work folder, and say whether it holds the work of an interrupted run like this one."""
        self._has_started = True
        # The tasks that a strict run finished had nothing to skip.
        strict = replace(self.options, skip_errors=False, rejects=None)
        forerunner = self._fingerprint(strict) if self.plan.outlives_errors else None
        spare = [*self._scratch_files.values(), self.inputs.log]
        if self.plan.to_resume:
            self.staging.resume(None, spare)
        return self.staging.resume(self.fingerprint, spare, forerunner)

    def _check_output(self) -> list[str]:
        """Refuse an output that cannot take the rows. An append may have notes on it."""
        options, inputs = self.options, self.inputs.at_risk
        if self.appender:
            unseen = ["--drop-duplicates compares the new rows with each other, and not with the old ones."]
            on_old = [*unseen * options.drop_duplicates, *detectors.append_warnings(self._detector)]
            return self.appender.check(self.plan.metadata, inputs) + on_old * bool(self.appender.old)
        for naming in self.namings.values():
            targets = naming.paths(options.sharding.count or 1)
            files_to_replace(naming, targets, overwrite=options.overwrite, inputs=inputs)
        return []

    def _fingerprint(self, options: Options) -> str | None:
        plan = self.plan
        settings = self._source, plan.identity, self.schema, plan.metadata, options.recipe
        return None if plan.identity is None else self.inputs.fingerprint(*settings)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        log.warning("%s", message)

    def foresee_shards(self, spans: Sequence[Span], size_read: int) -> None:
        """Warn if the input, judged by the rows of its start, needs more shards than a set can have."""
        options, size = self.options, self.options.sharding.size
        if not (size and spans and size_read and self.plan.total):
            return
        rows = row_count(spans) * self.plan.total / size_read / len(self.plan.parts)
        rows = min(rows, options.limit or rows) * max(options.split.values(), default=1)
        largest_set = rows * byte_count(spans) / row_count(spans)
        if (count := int(min(rows, largest_set / size))) > MAX_SHARDS:
            self.warn(
                f"If the input goes on as it starts, it makes about {count:,} shards of {format_size(size)}. A set "
                f"has at most {MAX_SHARDS:,}, so each would take about {format_size(largest_set / MAX_SHARDS)}. "
                "For smaller ones, convert the input as several sets."
            )

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The source's own, with the shared choices that decide which rows there are added to its settings."""
        options, own = self.options, self.plan.metadata
        # A Writer may have put a value of its own under that name.
        if not isinstance(own.to_json().get("settings", {}), dict):
            return own.to_json()
        chosen: dict[str, Any] = {
            "limit": options.limit,
            "shuffle": options.shuffle,
            "split": dict(options.split),
        }
        settings = replace(own.settings, **{name: value for name, value in chosen.items() if value})
        if options.shuffle or options.split:
            settings = replace(settings, seed=options.seed)
        return replace(own, settings=settings).to_json()

    @property
    def origins(self) -> dict[str, str]:
        """What fills each field, unless that is the column of its own name."""
        origins = {
            name: f"column {column}" for name, column in self.options.columns.items() if column != name
        }
        origins.update(self.plan.origins)
        return {name: origins[name] for name in self.schema.names if name in origins}

    def _stratifier(self) -> LabelReader | None:
        """A split keeps the shares of the classes only if the source or the user says which field has them."""
        named = (name for name in self.schema.names if self.options.columns.get(name, name) == CLASS)
        stated = self.plan.label_field or next(named, None)
        field = label_field(self.schema, stated)
        if field and field.name != stated:
            self.warn(
                f"Field {field.name} looks like a label, but --split draws rows without regard to it, so a rare "
                f"class may be missing from a part. It keeps each class's share if the input's column is named {CLASS}."
            )
        return LabelReader(self.schema, field.name) if field and field.name == stated else None

    def summary(self, tally: Tally) -> tuple[str, ...]:
        """The counts as sentences. Skipped records are a warning."""
        if tally.skipped:
            more = (
                f"All are listed in {self.options.rejects}."
                if self.options.rejects
                else "--rejects FILE lists all."
            )
            self.warn(f"Skipped {counted(tally.skipped, 'record')}. {' '.join(tally.examples)} {more}")
        for warning in detectors.pairing_warnings(self._detector, self._reorderings(tally)):
            self.warn(warning)
        if self.plan.summarize:
            dropped = [f"{DUPLICATES}: {tally.counts[DUPLICATES]:,}"] if DUPLICATES in tally.counts else []
            return (*self.plan.summarize(tally.counts), *dropped)
        return tuple(f"{name}: {amount:,}" for name, amount in tally.counts.items() if amount)

    def _reorderings(self, tally: Tally) -> dict[str, object]:
        options, plan = self.options, self.plan
        holds_all = plan.unit == " images" and (options.limit or 0) >= (plan.total or 0)
        return {
            "skipped records": tally.skipped,
            "dropped duplicates": tally.counts[DUPLICATES],
            "--shuffle": options.shuffle,
            "--split": options.split,
            "--append": self.appender and self.appender.old,
            "--limit": options.limit and not holds_all,
        }

    def trainer_config(self, sets: Sequence[Sequence[Path]]) -> tuple[str, ...]:
        """The lines that give the training part to its trainer. What that would get wrong is a warning."""
        if self._detector:
            lines = detectors.config_lines(self._detector, self.plan.metadata, dict(zip(self.namings, sets)))
            return tuple(lines)
        contract = self._contract
        if contract and (unread := contract.unread_shards(max(map(len, sets)))):
            self.warn(f"{unread} For that trainer, give --shards 1.")
        if not contract or contract.loader != MINDFORMERS:
            return ()
        for warning in mindformers.name_warnings(sets):
            self.warn(warning)
        training = next(
            (paths for part, paths in zip(self.namings, sets) if role_of(part) == "train"), sets[0]
        )
        return tuple(mindformers.config_lines(contract, self.schema, training)) if contract.models else ()

    def _for_trainer(self, naming: Naming) -> Naming:
        keeps_suffix = self._contract and self._contract.models == CURRENT
        return naming.dashed() if keeps_suffix and naming.path.suffix == MINDFORMERS_SUFFIX else naming

    def remove_scratch_files(self) -> None:
        for path in self.staging.folder.glob("source-*"):
            # On Windows, a worker that ran ahead of the limit may hold it open. It then goes with the folder.
            with suppress(PermissionError):
                path.unlink(missing_ok=True)

    def _scratch_file(self, name: str) -> Path:
        # Until the fingerprint is known, the work folder may belong to a run on other input.
        if not self._has_started and name not in self._scratch_files:
            self._scratch_files[name] = self.staging.path(f"source-plan-{name}")
            self._scratch_files[name].unlink(missing_ok=True)
        return self._scratch_files.get(name) or self.staging.path(f"source-{name}")

    def _may_be_output(self, name: str) -> bool:
        folded = name.casefold().removesuffix(".db")
        return any(naming.fits(folded) for naming in self._folded_namings)

    def _save_schema(self, path: Path) -> None:
        """An input is safe from this, since no file that exists is replaced."""
        self._check_side_output(path, "--save-schema")
        if self.options.rejects and path.resolve() == self.options.rejects.resolve():
            raise UsageError(f"--rejects and --save-schema both name {path}. Give each a file of its own.")
        save_schema(self.plan.schema, path)

    def _check_side_output(self, path: Path, option: str) -> None:
        folders = [naming.path.resolve().parent for naming in self.namings.values()]
        if any(
            self._may_be_output(name.name) and name.resolve().parent in folders
            for name in (path, path.resolve())
        ):
            raise UsageError(f"{path} is a name of the output. Give {option} another one.")
        check_spares_sets(path, option)

    def check_rejects_file(self) -> None:
        path = self.options.rejects
        if path is None:
            return
        schema_file = self.options.schema_file
        if self.inputs.holds_rejects or (schema_file and path.exists() and path.samefile(schema_file)):
            raise OutputError(f"{path} is an input, which is never replaced. Give --rejects another name.")
        self._check_side_output(path, "--rejects")
        # A dry run does not make the output's folder.
        folder = path.absolute().parent
        will_be_made = not folder.exists() and folder == self.options.naming.root.absolute()
        if path.is_dir() or not (will_be_made or os.access(folder, os.W_OK)):
            raise OutputError(f"{path} cannot be written. Give --rejects a file in a folder that exists.")
        if path.exists() and not self.options.overwrite:
            other_way = "remove it" if self.options.append else "replace it with --overwrite"
            raise OutputError(f"{path} exists. Give --rejects another name, or {other_way}.")


def _for_plan(options: Options, plan: Plan) -> Options:
    if plan.repeats_rows and options.split:
        raise UsageError(
            "These --weights repeat rows, so --split would put the same row in several parts. "
            "Split each set first, and mix the training parts."
        )
    return replace(options, shuffle=True) if plan.is_mixture else options
