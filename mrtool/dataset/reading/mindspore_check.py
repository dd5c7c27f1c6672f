"""Reading a set through MindSpore's own MindDataset, to compare it with what we read."""

from __future__ import annotations

import importlib.util
import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from mrtool._util.display import brief, counted
from mrtool._util.processes import describe_exit, private_stdin, private_stdout, python_command
from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.reader import Dataset
from mrtool.errors import MrtoolError, require


@dataclass(frozen=True)
class MindSporeComparison:
    """The result of reading a set with both MindDataset and mrtool."""

    version: str | None
    """The version of MindSpore."""
    rows: int
    """How many rows agreed in dtype, shape and value."""
    problem: str | None
    """A clause that tells the first difference, or why there could be no comparison."""


def require_mindspore() -> None:
    """Fail early if MindSpore is absent, without the seconds that importing it takes."""
    if importlib.util.find_spec("mindspore") is None:
        require("mindspore", "mindspore")


def compare_with_mindspore(path: Path) -> MindSporeComparison:
    """Read a set both ways, in a child process, because a damaged file can crash MindSpore."""
    require_mindspore()
    command = python_command(__name__, "_child")
    child = subprocess.run(command, input=json.dumps(str(path)).encode(), capture_output=True, check=False)
    try:
        return MindSporeComparison(**json.loads(child.stdout))
    except ValueError:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        return MindSporeComparison(
            None, 0, f"MindSpore {describe_exit(child.returncode)} ({last_words or 'no message'})"
        )


def _child() -> None:
    questions, answers = private_stdin(), private_stdout()
    with questions, answers:
        answers.write(json.dumps(vars(_compare(Path(json.load(questions))))).encode())


def _compare(path: Path) -> MindSporeComparison:
    version, rows = require("mindspore", "mindspore").__version__, 0
    try:
        found = find_set(path)
        files = list(map(str, found.paths)) if found.unlinked else str(found.path)
        theirs = require("mindspore.dataset", "mindspore").MindDataset(
            files, shuffle=False, num_parallel_workers=1
        )
        pairs = zip_longest(theirs.create_dict_iterator(num_epochs=1, output_numpy=True), Dataset(found))
        for their_row, our_row in pairs:
            if their_row is None or our_row is None:
                more = "mrtool" if their_row is None else "MindDataset"
                return MindSporeComparison(
                    version, rows, f"only {more} reads on after {counted(rows, 'row')}"
                )
            if difference := _difference(their_row, our_row):
                return MindSporeComparison(version, rows, f"in row {rows:,}, {difference}")
            rows += 1
    except MrtoolError as error:
        return MindSporeComparison(version, rows, str(error).rstrip("."))
    except (RuntimeError, ValueError, TypeError) as error:
        lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("-")]
        return MindSporeComparison(
            version, rows, f"MindDataset fails after {counted(rows, 'row')}: {' '.join(lines[:2])[:400]}"
        )
    return MindSporeComparison(version, rows, None)


def _difference(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str | None:
    for name, value in ours.items():
        if name not in theirs:
            return f"MindDataset gives no field {name}"
        if not _is_same(np.asarray(theirs[name]), value):
            return f"MindDataset gives field {name} as {_described(theirs[name])}, not {_described(value)}"
    return None


def _is_same(theirs: np.ndarray[Any, Any], ours: Any) -> bool:
    if isinstance(ours, bytes):
        # NumPy has no string of length zero.
        return theirs.tobytes() == ours or (not ours and theirs.tobytes() == b"\0")
    if isinstance(ours, str):
        return theirs.size == 1 and theirs.item() in (ours, ours.encode())
    same_form = theirs.dtype == ours.dtype and theirs.shape == ours.shape
    return bool(same_form and np.array_equal(theirs, ours, equal_nan=ours.dtype.kind == "f"))


def _described(value: Any) -> str:
    return f"{value.dtype} {list(value.shape)} {brief(value)}" if hasattr(value, "dtype") else brief(value)
