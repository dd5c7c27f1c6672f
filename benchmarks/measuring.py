"""Timing one job or command. This process must stay small, since children inherit its peak memory."""

from __future__ import annotations

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[1]
WORK = PROJECT / ".tools" / "bench"
PEERS_PYTHON = PROJECT / ".tools" / "peers" / "bin" / "python"
REPEATS = 5
_SUFFIXES = {"text": ".txt", "conversations": ".jsonl", "keyed_rows": ".json"}


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    """Of the largest process, workers included."""
    value: Any = None


def command(*arguments: object) -> Run:
    """Earlier writes are flushed first, so that no run pays for another."""
    os.sync()
    log = WORK / "log.txt"
    with log.open("wb") as file:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, arguments)), cwd=PROJECT, stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{arguments} failed:\n{log.read_text()[-3000:]}")
    return Run(seconds, usage.ru_maxrss * 1024)


def mrtool(*arguments: object) -> Run:
    return command(sys.executable, "-m", "mrtool", *arguments)


def job(name: str, *arguments: object, python: object = sys.executable) -> Run:
    """A function of `benchmarks.jobs`."""
    result = WORK / "result.json"
    run = command(python, "-m", "benchmarks.jobs", name, json.dumps(arguments, default=str), result)
    return Run(run.seconds, run.peak_bytes, json.loads(result.read_text()))


def fresh(name: str) -> Path:
    """An output's path in an empty folder of this name."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir()
    return WORK / name / "out.mr"


def first_shard(name: str) -> Path:
    return min((WORK / name).glob("out.mr*"))


def in_turns(measures: Sequence[Callable[[], float]], repeats: int = REPEATS) -> list[float]:
    """The median of each. They take turns, and turns at going first, since the machine's speed drifts."""
    times: list[list[float]] = [[] for _ in measures]
    for round_number in range(repeats):
        for place in sorted(range(len(measures)), reverse=round_number % 2 == 1):
            times[place].append(measures[place]())
    print("   ", [[round(seconds, 2) for seconds in some] for some in times], flush=True)
    return list(map(statistics.median, times))


def fastest(measure: Callable[..., float], settings: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The setting that did best in a trial of each."""
    trials = {setting: measure(*setting) for setting in settings}
    print("   ", {setting: round(seconds, 2) for setting, seconds in trials.items()}, flush=True)
    return min(trials, key=trials.__getitem__)


@dataclass(frozen=True)
class Speed:
    work: str
    ours: float
    against: str
    theirs: float
    target: float
    """The least `theirs / ours` that is wanted. It is printed, and is not for the page."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def is_missed(self) -> bool:
        return self.ratio < self.target


@dataclass(frozen=True)
class Memory:
    work: str
    sizes: tuple[str, str]
    peaks: tuple[int, int]
    target: float = math.inf
    """The most bytes that are wanted. It is printed, and is not for the page."""

    @property
    def is_missed(self) -> bool:
        return max(self.peaks) > self.target


def made_input(maker: str, size: int, suffix: str = "") -> Path:
    """`maker` may start with the name of its module and a dot."""
    module, dot, name = maker.rpartition(".")
    path = WORK / f"{name}-{size}{_SUFFIXES.get(name, suffix)}"
    if not path.with_name(f"{path.name}.made").exists():
        job(f"{module}{dot}make_{name}", path, size)
        path.with_name(f"{path.name}.made").touch()
    return path
