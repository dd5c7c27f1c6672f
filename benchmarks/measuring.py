"""What a job is, and how its sides are run and checked."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pyarrow import parquet

import mrtool
from benchmarks.inputs import Inputs, Maker

PROJECT = Path(__file__).resolve().parents[1]
PEERS_PYTHON = PROJECT / ".tools" / "peers" / "bin" / "python"
_MOST_RUNS = 3
_ENOUGH_SECONDS = 3
_READERS = 16

Figures = dict[str, float]


class JobError(Exception):
    """A side failed, or gave other rows than it should."""


class Side(Protocol):
    def arguments(self, source: Path, output: Path) -> list[str]:
        """The process to run. `output` is an empty folder."""

    def report(self, printed: str) -> Figures:
        """The figures that the process gave itself, such as `rows`."""


@dataclass(frozen=True)
class Command:
    line: str
    """What follows `mrtool`, with `{source}` and `{output}`."""
    rows: Callable[[str], int] | None = None
    """For a command that writes no file, this finds the number of rows in what it printed."""

    def arguments(self, source: Path, output: Path) -> list[str]:
        words = [word.format(source=source, output=output) for word in self.line.split()]
        return [sys.executable, "-m", "mrtool", *words]

    def report(self, printed: str) -> Figures:
        return {"rows": self.rows(printed)} if self.rows else {}


@dataclass(frozen=True)
class Python:
    expression: str
    """It may use `source` and `output`, and gives the number of rows or a dict of figures."""
    module: str = "mrtool"
    python: Path = Path(sys.executable)

    def arguments(self, source: Path, output: Path) -> list[str]:
        program = (
            f"import json, pathlib, sys, {self.module}\n"
            "source, output = map(pathlib.Path, sys.argv[1:])\n"
            f"print(json.dumps({self.expression}))"
        )
        return [str(self.python), "-c", program, str(source), str(output)]

    def report(self, printed: str) -> Figures:
        value = json.loads(printed.splitlines()[-1])
        return value if isinstance(value, dict) else {"rows": value}


def call(function: Callable[..., Any], *arguments: object, python: Path = Path(sys.executable)) -> Python:
    """The side that runs `function(source, output, *arguments)`."""
    module = function.__module__
    return Python(f"{module}.{function.__name__}(source, output, *{arguments!r})", module, python)


def rows_in(output: Path) -> int | None:
    """The rows of a folder's sets or tables, or None if it has neither."""
    if any(output.rglob("*.db")):
        return sum(report.rows for report in mrtool.inspect_all(output, quick=True).sets)
    if table := next(output.glob("*.parquet"), None):
        return parquet.read_metadata(table).num_rows
    if lines := next(output.glob("*.jsonl"), None):
        with lines.open("rb") as file:
            return sum(1 for _ in file)
    return None


@dataclass(frozen=True)
class Job:
    name: str
    work: str
    """The words of the page. `{size}` stands for the size."""
    maker: Maker
    size: int
    ours: Mapping[str, Side]
    rivals: Mapping[str, Side]
    rows: Callable[[int], int | None] = int
    """The rows that each size must give. With None, the sides only have to agree."""
    count: Callable[[Path], int | None] = rows_in
    writes_alike: bool = False
    """Whether all sides must write sets of the same rows, in any order."""


def measure(job: Job, size: int, inputs: Inputs, work: Path) -> dict[str, Figures]:
    """The best figures of each side."""
    sides, source = {**job.ours, **job.rivals}, inputs.get(job.maker, size)
    outputs = {name: work / "outputs" / str(number) for number, name in enumerate(sides)}
    runs: dict[str, list[Figures]] = {name: [] for name in sides}
    spent = dict.fromkeys(sides, 0.0)
    _read_into_cache(source)
    try:
        for _ in range(_MOST_RUNS):
            for name, side in sides.items():
                if spent[name] < _ENOUGH_SECONDS:
                    started = time.perf_counter()
                    runs[name].append(_run(side, source, outputs[name], work))
                    spent[name] += time.perf_counter() - started
        _check(job, size, outputs, runs)
    finally:
        shutil.rmtree(work / "outputs", ignore_errors=True)
    return {name: _best(some) for name, some in runs.items()}


def _best(runs: list[Figures]) -> Figures:
    return {key: min(run[key] for run in runs) for key, first in runs[0].items() if first is not None}


def _read_into_cache(source: Path) -> None:
    """Many small files come from a disk much faster when they are asked for together."""
    files = [Path(folder, name) for folder, _, names in os.walk(source.parent) for name in names]

    def read_share(first: int) -> None:
        for path in files[first::_READERS]:
            path.read_bytes()

    with ThreadPoolExecutor(_READERS) as pool:
        list(pool.map(read_share, range(_READERS)))


def _run(side: Side, source: Path, output: Path, work: Path) -> Figures:
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    os.sync()
    stopwatch, result = Path(__file__).with_name("stopwatch.py"), work / "figures.json"
    arguments = side.arguments(source, output)
    process = subprocess.run(
        [sys.executable, "-I", "-S", stopwatch, result, *arguments],
        cwd=work,
        env={**os.environ, "PYTHONPATH": str(PROJECT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if process.returncode:
        raise JobError(f"{arguments} failed:\n{process.stdout[-1500:]}{process.stderr[-1500:]}")
    return {**json.loads(result.read_text()), **side.report(process.stdout)}


def _check(job: Job, size: int, outputs: Mapping[str, Path], runs: Mapping[str, list[Figures]]) -> None:
    """What a side wrote is counted here. Only a side that wrote no set or table is taken at its word."""
    found = {}
    for name, output in outputs.items():
        written = job.count(output)
        found[name] = runs[name][-1].get("rows") if written is None else written
    expected = job.rows(size) or max(rows or 1 for rows in found.values())
    if set(found.values()) != {expected}:
        raise JobError(f"{expected:,} rows were expected, but the sides gave {found}.")
    first, *others = outputs.values()
    if job.writes_alike and not all(mrtool.diff(first, other, any_order=True).same for other in others):
        raise JobError("The sides wrote different rows.")
