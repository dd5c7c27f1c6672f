"""What a source gives to a conversion: a plan of tasks, each of which yields columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar, Union

from mrtool.display import listed
from mrtool.errors import UsageError
from mrtool.files import PathLike
from mrtool.ragged import Array
from mrtool.schema import Field, Schema
from mrtool.schema_files import SchemaTemplate, load_template

T = TypeVar("T")

WHOLE = ""
"""The name of the only part of an input that is not divided into train, test and the like."""


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some consecutive rows, not yet checked against the schema. A MiB or a few is the fastest size."""

    columns: Mapping[str, Any]
    """By column name: an array, a list with an item a row, or `Ragged` values."""
    where: Callable[[int], str]
    """Names a row of this chunk for a message, such as `a.txt, line 3`."""
    counts: Mapping[str, Array] = field(default_factory=dict)
    """An amount for each row, such as its tokens. The summary adds up those of the rows that are kept."""
    files: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """For a column of bytes: the file that each value is, where reading it again is quicker than spooling it."""


@dataclass(frozen=True)
class Reject:
    """A record that cannot be used. It stops the run, unless the user chose to skip such records."""

    where: str
    reason: str
    """A clause with no full stop."""
    field: str | None = None

    def __str__(self) -> str:
        return f"{self.where}{f', field {self.field}' if self.field else ''}: {self.reason}."


@dataclass(frozen=True)
class Count:
    """An amount for the summary that belongs to no row, such as blank lines."""

    name: str
    amount: int = 1


Item = Union[Chunk, Reject, Count]


@dataclass(frozen=True)
class Task:
    """A stretch of the input, best 4 to 32 MiB, that any process can read on its own.

    It may be run more than once. How the input is cut must not depend on the number of workers.
    """

    read: Callable[[], Iterable[Item]]
    """Picklable: a `functools.partial` of a module's function, say."""
    size: int
    """Its share of `Plan.total`."""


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
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON for the header, such as `classes`, `settings` and `tokenizer`. It must hold no local path."""
    label_field: str | None = None
    """What a split is stratified by, if not the field filled from the column `label`."""
    notes: Sequence[str] = ()
    """Sentences that the user sees before the work starts."""
    summarize: Callable[[Mapping[str, int]], Iterable[str]] | None = None
    """Turns the counts into sentences for the summary. By default each is shown under its name."""


class Engine(Protocol):
    """Runs work on the processes or machines of a conversion."""

    def run(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        """The results of picklable calls, in order. Only a few calls are drawn ahead of the caller."""


@dataclass(frozen=True)
class Request:
    """What the user chose for every kind of source, and what a source may use while it plans."""

    schema: SchemaTemplate | None
    columns: Mapping[str, str]
    """The column of each field that is not filled from the column of its own name."""
    skip_errors: bool
    engine: Engine
    """For a pass over the input ahead of the tasks, such as inferring types or counting tokens."""
    scratch_file: Callable[[str], Path]
    """Gives the path of a named work file that all workers can reach.

    A resumed run finds the files of the run before, except those that are asked for during `plan` itself.
    """
    progress: bool = False
    """Whether a pass ahead of the tasks should draw a bar."""
    watch: Callable[[Iterable[PathLike]], None] = lambda _paths: None
    """Is given files before `plan` reads them, so that the run fails if they change from then on."""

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
                raise UsageError(
                    f"The input has no column {self.column_of(name)} for field {name}. Its columns are "
                    f"{listed(offered, 20)}; choose one with --map {name}=COLUMN."
                )
        return {self.column_of(field.name): field for field in schema.fields}


class Source(Protocol):
    """A frozen dataclass of an input's paths and options. Its `repr` tells one run from another."""

    def plan(self, request: Request) -> Plan:
        """Look at the input and say how to convert it. What spoils the whole input is raised."""
