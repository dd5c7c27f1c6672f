"""`make bench`: run all cases, or only those named, and rewrite their rows of docs/performance.md."""

from __future__ import annotations

import compileall
import importlib.metadata
import math
import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from benchmarks.cases import CASES, MB
from benchmarks.measuring import PROJECT, WORK, Memory, Speed
from scripts.doc_blocks import DOCS, replace_block, table

_PAGE = "performance.md"
_HEAD = ["Case", "Work", "mrtool", "Against", "Its time", "Ratio"]
_MEMORY_HEAD = ["Case", "Work", "Peak", "Peak at ten times the input"]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.01 else f"{seconds * 1e6:,.1f} µs"


def renewed_rows(block: str, case: str, new: Iterable[list[str]]) -> list[list[str]]:
    """The rows of one of the page's tables, with those of one case replaced."""
    text = (
        (DOCS / _PAGE).read_text("utf-8").partition(f"<!-- {block} -->")[2].partition(f"<!-- /{block} -->")[0]
    )
    rows = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")][2:]
    rows = [*(row for row in rows if row[0] != case and row[0] in CASES), *([case, *row] for row in new)]
    return sorted(rows, key=lambda row: list(CASES).index(row[0]))


def speed_cells(result: Speed) -> list[str]:
    return [
        result.work,
        duration(result.ours),
        result.against,
        duration(result.theirs),
        f"**{result.ratio:.2f}×**",
    ]


def memory_cells(result: Memory) -> list[str]:
    return [result.work, *(f"{peak / MB:,.0f} MB ({size})" for peak, size in zip(result.peaks, result.sizes))]


def chart(rows: Sequence[Sequence[str]]) -> str:
    """A bar for each row's ratio, on a logarithmic axis."""

    def x(ratio: float) -> float:
        return 480 + 48 * math.log2(4 * max(ratio, 0.26))

    height = 36 * len(rows) + 34
    shapes = [f'<rect width="980" height="{height}" fill="#fff"/>']
    for ratio in (0.5, 1, 2, 5, 10, 20, 50, 100):
        shapes.append(f'<path d="M{x(ratio):.0f} 4V{height - 24}" stroke="#ddd"/>')
        shapes.append(
            f'<text x="{x(ratio):.0f}" y="{height - 8}" text-anchor="middle" fill="#666">{ratio}×</text>'
        )
    for place, row in enumerate(rows):
        ratio = float(row[-1].strip("*×"))
        top, end = 36 * place + 8, x(ratio)
        work, against = (escape(text.replace("`", "").partition(" (")[0]) for text in (row[1], row[3]))
        colour = "#2b6cb0" if ratio >= 1 else "#c05621"
        shapes += [
            f'<text x="470" y="{top + 10}" text-anchor="end">{work}</text>',
            f'<text x="470" y="{top + 24}" text-anchor="end" fill="#666" font-size="11">against {against}</text>',
            f'<rect x="480" y="{top + 3}" width="{end - 480:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{end + 6:.0f}" y="{top + 17}">{ratio:.1f}×</text>',
        ]
    font = 'font-family="sans-serif" font-size="13"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 980 {height}" {font}>'
    return "\n".join([start, *shapes, "</svg>\n"])


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("mindspore", "numpy", "tokenizers")
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores ({processor[1] if processor else platform.machine()}) "
        f"with {memory:.0f} GiB of memory, Linux, Python {platform.python_version()}, {versions}."
    )


def main(names: Sequence[str]) -> None:
    if unknown := set(names) - set(CASES):
        raise SystemExit(f"There is no case {min(unknown)}. The cases are {', '.join(CASES)}.")
    WORK.mkdir(parents=True, exist_ok=True)
    # As pip does for an installed package. Otherwise every process might compile the sources again.
    compileall.compile_dir(PROJECT / "mrtool", quiet=1)
    for name in names or CASES:
        results = list(CASES[name]())
        for result in results:
            print(result, "MISSED" * result.is_missed, flush=True)
        if isinstance(results[0], Memory):
            replace_block(
                _PAGE, "memory", table(_MEMORY_HEAD, renewed_rows("memory", name, map(memory_cells, results)))
            )
        else:
            write_speeds(renewed_rows("speed", name, map(speed_cells, results)))


def write_speeds(rows: Sequence[Sequence[str]]) -> None:
    replace_block(_PAGE, "speed", f"{machine()}\n\n{table(_HEAD, rows)}")
    (DOCS / "performance.svg").write_text(chart(rows), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
