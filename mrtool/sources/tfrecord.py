"""TFRecord files of `tf.train.Example`, read as a table with a column a feature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mrtool._util.files import PathLike
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.pipeline.contract import Plan, Request
from mrtool.sources.table.choices import Choices, Fill, Names
from mrtool.sources.table.table_plan import TablePlanner


@dataclass(frozen=True)
class TFRecord:
    """Files, folders, globs, or `-` for stdin. The options are those of `Table`, with features for columns."""

    paths: PathLike | Sequence[PathLike]
    select: Names = ()
    drop: Names = ()
    types: Mapping[str, str] | None = None
    fill: Fill = None
    save_schema: PathLike | None = None

    def plan(self, request: Request) -> Plan:
        options, choices = ReadOptions("tfrecord"), Choices(self)
        reader = Reader(
            self.paths, options, default="tfrecord", keep=request.scratch_file, watch=request.watch
        )
        return TablePlanner("tfrecord", reader, choices, request).plan()
