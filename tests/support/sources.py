"""A source that yields what a test tells it to."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mrtool.errors import DataError
from mrtool.model.chunks import Chunk, Count, Reject, Task
from mrtool.model.schema_files import load_schema
from mrtool.pipeline.contract import WHOLE, Plan
from tests.support.faults import die

SCHEMA = {"n": {"type": "int32"}, "label": {"type": "int32"}, "data": {"type": "bytes"}}


@dataclass(frozen=True)
class Numbers:
    """Row n holds n. `trouble` maps a row to `reject`, `overflow`, `raise`, `die` or `die-once`."""

    rows: int
    per_task: int = 10
    row_bytes: int = 4
    trouble: tuple = ()
    classes: int = 4
    log: Path = None
    """A folder in which each task leaves a file named for its first row and its process."""

    def plan(self, request):
        tasks = (Task(partial(self._read, start), 1) for start in range(0, self.rows, self.per_task))
        return Plan(load_schema(SCHEMA), {WHOLE: tasks}, inputs=[], total=-(-self.rows // self.per_task))

    def _read(self, start):
        numbers = range(start, min(start + self.per_task, self.rows))
        trouble = {n: kind for n, kind in self.trouble if n in numbers}
        is_repeat = self.log and any(self.log.glob(f"{start}-*"))
        if self.log:
            (self.log / f"{start}-{os.getpid()}-{os.environ.get('TEST_NODE', '')}").touch()
        yield Count("tasks")
        for some in [[n] for n in numbers] if trouble else [numbers]:
            kind = trouble.get(some[0])
            if kind == "die" or (kind == "die-once" and not is_repeat):
                die()
            if kind == "raise":
                raise DataError(f"Row {some[0]} spoils the input.")
            if kind == "reject":
                yield Reject(f"row {some[0]}", "it is bad")
                continue
            columns = {
                "n": [2**40 if kind == "overflow" else n for n in some],
                "label": [int(np.sqrt(n % self.classes**2)) for n in some],
                "data": [n.to_bytes(4, "big") * (self.row_bytes // 4) for n in some],
            }
            yield Chunk(columns, lambda row, some=some: f"row {some[row]}", {"sum": np.array(some)})
