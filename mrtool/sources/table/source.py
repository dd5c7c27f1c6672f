"""`mrtool.Table`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mrtool._util.files import PathLike
from mrtool.errors import UsageError
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.table.array_files import SampleFiles, check_are_shards
from mrtool.sources.table.choices import Choices, Fill, Names
from mrtool.sources.table.table_plan import TablePlanner


@dataclass(frozen=True)
class Table:
    """CSV, TSV, xlsx, JSONL, JSON, Parquet, Arrow, npy or npz: files, folders, globs, or `-` for stdin."""

    paths: PathLike | Sequence[PathLike]
    select: Names = ()
    """The columns to keep. By default all are."""
    drop: Names = ()
    types: Mapping[str, str] | None = None
    """By column, a type to use instead of the inferred one. `json` keeps any value as JSON text."""
    fill: Fill = None
    """The value of every empty number; or values by column, with `*` for all other numbers."""
    load: Names = ()
    """Columns of paths, whose files are stored as bytes."""
    root: PathLike | None = None
    """Where those paths start. By default that is the folder of their table."""
    save_schema: PathLike | None = None
    """A file to write the schema to, on a dry run too."""
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool = True
    header_line: int | None = None
    quotes: bool = True
    sheet: str | None = None
    json_key: str | None = None
    """The key of the rows in a file that is one JSON object."""
    json_form: str | None = None
    """`records`, or pandas' `columns`, `index` or `split`."""
    per_file: bool | None = None
    """Whether each NumPy file is one sample, or has rows along its first axis."""
    folders: str | None = None
    """With `per_file`, whether the folders are `classes`, or `fields` whose files of one name are one sample."""
    unlabelled: str | None = None
    """Whether to `skip` or `keep` the rows whose label is a mark for none, such as `?` or -1."""
    trust_labels: bool = False
    """Whether the labels are stored as they are, whatever they look like."""
    stack: Mapping[str, Names] | None = None
    """By field, the columns that are joined into that array: names, or patterns like `f*`."""
    group: int | None = None
    """The number of samples in a row. Each field gets a first axis of that size."""
    remainder: str | None = None
    """Whether to `drop` the samples that do not fill the last row, or `keep` them in a shorter one."""

    def plan(self, request: Request) -> Plan:
        if self.format == "tfrecord":
            raise UsageError("TFRecord has a command of its own: mrtool convert tfrecord.")
        choices = Choices(self)
        options = ReadOptions.of(self, named_columns=frozenset([*choices.named, *request.columns.values()]))
        return TablePlanner("table", self._reader(options, request), choices, request).plan()

    def _reader(self, options: ReadOptions, request: Request) -> Reader:
        if self.folders and not (self.per_file and self.folders in ("classes", "fields")):
            raise UsageError("--folders is classes or fields, and goes with --per-file.")
        kind = SampleFiles if self.per_file else Reader
        reader = request.open(self.paths, options, "csv", kind=kind)
        if isinstance(reader, SampleFiles):
            reader.arrange(self.folders)
        elif self.per_file is None:
            check_are_shards(reader.paths)
        return reader
