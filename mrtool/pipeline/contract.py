"""What a source gives to a conversion: a plan of tasks, each of which yields columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from mrtool._util.display import listed
from mrtool._util.files import PathLike
from mrtool.errors import Advice, UsageError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.inputs.workspace import Workspace
from mrtool.model.chunks import Task
from mrtool.model.contracts import Contract
from mrtool.model.metadata import Metadata
from mrtool.model.schema import Field, Schema
from mrtool.model.schema_files import SchemaTemplate, load_template
from mrtool.pipeline.account import Account
from mrtool.pipeline.folding import Folding

WHOLE = ""
"""The name of the only part of an input that is not divided into train, test and the like."""
GROUP = "split_by_column"
"""The column of text in which a source gives the value of `--split-by`, if no field holds that."""


@dataclass(frozen=True)
class Packing:
    """How documents become rows, where several may share a row or one may span several."""

    layout: Contract
    rows: Callable[[str, Iterable[Task]], Iterable[Task]]
    """This turns tasks of documents into tasks of rows. Its work files are told apart by the name."""
    frame: tuple[int, int] = (0, 0)
    """The number of tokens that it puts before and after the text of each row."""


@dataclass(frozen=True)
class Plan:
    """How one input is converted."""

    schema: Schema
    parts: Mapping[str, Iterable[Task]]
    """The tasks of each output set in row order, under `WHOLE` or a name. Drawn once, and only as needed."""
    inputs: Iterable[PathLike]
    """Every file that is read; drawn once. A run fails if one changes, and is resumed only if none has."""
    total: int | None = None
    unit: str = "B"
    """What `total` counts, for the progress bar."""
    metadata: Metadata = field(default_factory=Metadata)
    label_field: str | None = None
    """What a split is stratified by, if not the field filled from the column `label`."""
    notes: Sequence[str] = ()
    """Sentences that the user sees before the work starts."""
    summarize: Callable[[Mapping[str, int]], Iterable[str]] | None = None
    """This function turns the counts into sentences for the summary. By default each is shown under its name."""
    judge: Callable[[Mapping[str, int]], None] | None = None
    """This raises if the counts of all that was read show that the set would be wrong."""
    is_sample: bool = False
    """Whether a dry run is to read every task, since the source has chosen them as a sample."""
    save_schema: Path | None = None
    """Where the schema is to be saved for `--schema`, on a dry run too."""
    identity: str | None = ""
    """What tells this run from another, besides the source's `repr` and the inputs. With None, none is resumed."""
    to_resume: Advice | None = None
    """If it is set, this run takes up no earlier work. It tells the user how a rerun takes up this one's."""
    is_mixture: bool = False
    """Whether the rows of several inputs are to be mixed, so that they are shuffled in any case."""
    repeats_rows: bool = False
    """Whether a row may be given several times, so that a split could put it in several parts."""
    outlives_errors: bool = False
    """Whether finished tasks are kept when a record stops the run, also for a rerun that skips such records."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """What fills a field, such as `column text`, where neither `--map` nor the field's name tells."""
    class_counts: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    """The rows or boxes of each label in each part, if planning has counted them anyway."""
    layout: Contract | None = None
    """The contract by which the source lays out its rows, whether or not the user has named that trainer."""
    unknown_id: int | None = None
    """The id that the tokenizer gives to what it does not know."""
    has_raw_labels: bool = False
    """Whether labels are stored as the input has them, so that they are judged once all rows are read."""
    trusts_labels: bool = False
    """Whether the user has said that the labels are meant as they are."""
    gives_groups: bool = False
    """Whether the chunks have the column `GROUP`."""
    packing: Packing | None = None
    """With it, the tasks give documents: `input_ids` and, for conversations, their shifted `labels`."""
    changes_rows: bool = False
    """Whether the source leaves out or alters rows of a set, so that the set's COCO file no longer fits."""
    largest_share: float = 1
    """The share of `total` that the largest part has, if the source knows it."""
    folding: Folding | None = None
    """With it, `schema` and the tasks give samples, which become rows once they are arranged."""


@dataclass(frozen=True)
class Request(Workspace):
    """What the user chose for every kind of source, and what a source may use while it plans."""

    schema: SchemaTemplate | None
    columns: Mapping[str, str]
    """The column of each field that is not filled from the column of its own name."""
    skip_errors: bool
    seed: int
    account: Account
    limit: int | None = None
    is_dry: bool = False
    merges_parts: bool = False
    """Whether the parts of the input go into one set. The pipeline joins those that a source still gives."""
    wants_parts: bool = False
    """Whether the output's name has a place for parts that the input is to provide."""
    split_by: str | None = None
    earlier_schema: Schema | None = None
    """The schema of the set that is appended to. A source that infers types takes them from here instead."""
    earlier: Metadata = field(default_factory=Metadata)
    """What the header of that set records."""

    def open(
        self,
        paths: PathLike | Iterable[PathLike],
        options: ReadOptions,
        default: str,
        *,
        keeps: bool = True,
        kind: type[Reader] = Reader,
    ) -> Reader:
        """The records of some files, all of which go into the account. With `keeps`, a pipe can be read twice."""
        keep = self.scratch_file if keeps else None
        reader = kind(paths, options, default=default, keep=keep, watch=self.watch, exclusion=self.exclusion)
        self.account.saw_files([*reader.paths, *reader.found.others])
        self.account.inert_files.update(reader.found.inert)
        return reader

    def template(self, default: str) -> SchemaTemplate:
        """The chosen schema, or else the built-in one named `default`."""
        return self.schema or load_template(default)

    def column_of(self, field_name: str) -> str:
        return self.columns.get(field_name, field_name)

    def fields_by_column(self, schema: Schema, offered: Iterable[str]) -> dict[str, Field]:
        """The columns that the schema takes, each with a field that it fills. All must be on offer."""
        offered = list(offered)
        for name in schema.names:
            if self.column_of(name) not in offered:
                # A column that fills another field already would only give the same values twice.
                is_any_free = not set(offered) <= set(map(self.column_of, schema.names))
                fix = (
                    f"choose one with --map {name}=COLUMN"
                    if is_any_free
                    else "use a schema without that field"
                )
                raise UsageError(
                    f"The input has no column {self.column_of(name)} for field {name}. Its columns are "
                    f"{listed(offered, 20)}; {fix}."
                )
        return {self.column_of(field.name): field for field in schema.fields}


class Source(Protocol):
    """A frozen dataclass of an input's paths and options. Its `repr` tells one run from another.

    One that numbers classes has a field `classes` for `load_classes`, which an append fills with the old set's.
    """

    def plan(self, request: Request) -> Plan:
        """Look at the input and say how to convert it. What spoils the whole input is raised."""
