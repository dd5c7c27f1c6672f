"""TFRecord files of `tf.train.Example`, read as a table with a column a feature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mrtool._util.files import PathLike
from mrtool.inputs.options import ReadOptions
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
    unlabelled: str | None = None
    trust_labels: bool = False

    def plan(self, request: Request) -> Plan:
        choices = Choices(self)
        reader = request.open(self.paths, ReadOptions("tfrecord"), "tfrecord")
        return TablePlanner("tfrecord", reader, choices, request).plan()
