"""The files that a conversion writes, and whether it may: its sets, and the few files beside them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from mrtool._util.walk import entries_of
from mrtool.checks.trainers import Trainer
from mrtool.dataset.classes import with_classes
from mrtool.dataset.meanings import class_difference
from mrtool.dataset.writing.appending.appender import Appender
from mrtool.dataset.writing.overwrites import check_spares_sets, files_to_replace
from mrtool.dataset.writing.written_set import neighbours
from mrtool.errors import Advice, DataError, OutputError, UsageError
from mrtool.inputs.saved_schema import save_schema
from mrtool.model.metadata import Metadata
from mrtool.model.parts import role_of, words_of
from mrtool.model.schema import Schema
from mrtool.pipeline.contract import Plan
from mrtool.pipeline.options import Options
from mrtool.pipeline.work import InputSurvey


class Outputs:
    def __init__(self, options: Options, plan: Plan, trainer: Trainer, inputs: InputSurvey) -> None:
        self._options, self._inputs = options, inputs
        self.namings = {
            part: trainer.naming(naming) for part, naming in options.namings(list(plan.parts)).items()
        }
        # Some disks take names that differ only by case for one.
        self._folded = [naming.folded() for naming in self.namings.values()]
        self.appender = Appender(self.namings, again=options.append_again) if options.append else None
        self.old = self.appender.old if self.appender else {}
        """The set of each part that is appended to."""
        found = {
            part: trainer.scoring(
                part,
                naming,
                is_only_part=len(self.namings) == 1,
                moves_rows=options.moves_rows or plan.changes_rows,
            )
            for part, naming in self.namings.items()
        }
        self.scored = {part: own for part, own in found.items() if own}
        self.coco_files = {part: own.coco_file for part, own in self.scored.items()}

    @property
    def side_files(self) -> list[Path]:
        return [*filter(None, [self._options.rejects]), *self.coco_files.values()]

    def may_be_named(self, name: str) -> bool:
        folded = name.casefold().removesuffix(".db")
        return any(naming.fits(folded) for naming in self._folded)

    def check_sets(self, metadata: Metadata) -> list[str]:
        """Refuse an output that cannot take the rows. An append may have notes on it."""
        options, inputs = self._options, self._inputs.at_risk
        if self.appender:
            return self.appender.check(metadata, inputs)
        for naming in self.namings.values():
            targets = naming.paths(options.sharding.count or 1)
            files_to_replace(naming, targets, overwrite=options.overwrite, inputs=inputs)
        return []

    def check_side_files(self) -> None:
        if self._options.rejects:
            self._check_rejects(self._options.rejects)
        for part, path in self.coco_files.items():
            if path in self._inputs.side_outputs:
                raise OutputError(f"{path} is an input, which is never replaced. Give the set another name.")
            if part in self.old and self.scored[part].is_blank:
                raise UsageError(
                    f"{self.old[part].path} is a set to score on, whose COCO file is made of all its annotations. "
                    "Convert the old and the new images in one run."
                )
            if os.path.lexists(path) and not (self._options.overwrite or part in self.old):
                raise OutputError(f"{path} exists. Remove it, or replace it with --overwrite.")

    def check_classes(self, schema: Schema, classes: Sequence[str]) -> None:
        """Refuse classes that another part of the same data, which was converted earlier, numbers differently."""
        for path, theirs in self._other_parts(schema):
            is_same_task = (
                set(classes) <= set(theirs) or set(theirs) <= set(classes) or self._is_namesake(path)
            )
            if is_same_task and (seen := class_difference(("this set", classes), (path, theirs), True)):
                same = "To number the classes as that set does"
                new = [name for name in classes if name not in theirs]
                raise DataError(
                    f"classes-differ: {seen}, so a model that learns from one would get wrong scores on the other.",
                    *(with_classes(same, [*theirs, *new]) if new else [Advice(same, classes=str(path))]),
                    *with_classes("If the two are for different models", classes),
                )

    def save_schema(self, schema: Schema, path: Path) -> None:
        """An input is safe from this, since no file that exists is replaced."""
        self._check_side_output(path, "--save-schema")
        if self._options.rejects and path.resolve() == self._options.rejects.resolve():
            raise UsageError(f"--rejects and --save-schema both name {path}. Give each a file of its own.")
        save_schema(schema, path)

    def _other_parts(self, schema: Schema) -> Iterator[tuple[Path, list[str]]]:
        """The sets of these fields beside the output, if their names or its name are those of parts."""
        output = next(iter(self.namings.values())).path
        folders = [output.parent]
        if role_of(output.parent.name):
            folders += (
                Path(e.path) for e in entries_of(output.parent.parent) if role_of(e.name) and e.is_dir()
            )
        own = {naming.path.parent for naming in self.namings.values()}
        for folder in dict.fromkeys(folders):
            for name, header in neighbours(folder, ()):
                is_part = any(map(role_of, [*words_of(name), *words_of(output.name), folder.name]))
                is_ours = folder in own and self.may_be_named(name)
                if (
                    is_part
                    and not is_ours
                    and set(header.schema_entry.get("schema", ())) == set(schema.names)
                ):
                    yield folder / name, list(map(str, Metadata.from_json(header.metadata).classes or ()))

    def _is_namesake(self, path: Path) -> bool:
        """Whether a set's name differs from the output's only in the name of a part."""
        names = path.name, next(iter(self.namings.values())).stem
        one, other = ([w for w in words_of(name.partition(".")[0]) if not role_of(w)] for name in names)
        return one == other

    def _check_side_output(self, path: Path, option: str) -> None:
        folders = [naming.path.resolve().parent for naming in self.namings.values()]
        if any(
            self.may_be_named(name.name) and name.resolve().parent in folders
            for name in (path, path.resolve())
        ):
            raise UsageError(f"{path} is a name of the output. Give {option} another one.")
        check_spares_sets(path, option)

    def _check_rejects(self, path: Path) -> None:
        options = self._options
        is_schema = options.schema_file and path.exists() and path.samefile(options.schema_file)
        if path in self._inputs.side_outputs or is_schema:
            raise OutputError(f"{path} is an input, which is never replaced. Give --rejects another name.")
        self._check_side_output(path, "--rejects")
        # A dry run does not make the output's folder.
        folder = path.absolute().parent
        will_be_made = not folder.exists() and folder == options.naming.root.absolute()
        if path.is_dir() or not (will_be_made or os.access(folder, os.W_OK)):
            raise OutputError(f"{path} cannot be written. Give --rejects a file in a folder that exists.")
        if path.exists() and not options.overwrite:
            other_way = "remove it" if options.append else "replace it with --overwrite"
            raise OutputError(f"{path} exists. Give --rejects another name, or {other_way}.")
