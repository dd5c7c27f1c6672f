"""`make bench`: run all cases, or only those named, and write docs/performance.md."""

from __future__ import annotations

import compileall
import importlib.metadata
import json
import math
import os
import platform
import re
import sys
from collections.abc import Sequence
from html import escape
from pathlib import Path

from benchmarks.cases import CASES, MB, Memory, Speed
from benchmarks.measuring import PROJECT, WORK
from scripts.doc_blocks import DOCS, replace_block, table


def speed_table(results: Sequence[Speed]) -> str:
    return table(
        ["Work", "mrtool", "Against", "Its time", "Ratio", "Target"],
        [
            [
                r.work,
                f"{r.ours:.2f} s",
                r.against,
                f"{r.theirs:.2f} s",
                f"**{r.ratio:.2f}×**",
                f"{r.target:.2g}×{'' if r.ratio >= r.target else ', missed'}",
            ]
            for r in results
        ],
    )


def memory_table(results: Sequence[Memory]) -> str:
    cells = [
        [r.work, *(f"{peak / MB:.0f} MB ({size})" for peak, size in zip(r.peaks, r.sizes))] for r in results
    ]
    return table(["Work", "Peak", "Peak at ten times the input"], cells)


def chart(results: Sequence[Speed]) -> str:
    """A bar for each ratio on a logarithmic axis, with a tick at its target."""

    def x(ratio: float) -> float:
        return 480 + 52 * math.log2(2 * max(ratio, 0.5))

    height = 36 * len(results) + 34
    shapes = [f'<rect width="980" height="{height}" fill="#fff"/>']
    for ratio in (1, 2, 5, 10, 20, 50, 100):
        shapes.append(f'<path d="M{x(ratio):.0f} 4V{height - 24}" stroke="#ddd"/>')
        shapes.append(
            f'<text x="{x(ratio):.0f}" y="{height - 8}" text-anchor="middle" fill="#666">{ratio}×</text>'
        )
    for place, result in enumerate(results):
        top, end = 36 * place + 8, x(result.ratio)
        work, against = (
            escape(text.replace("`", "").partition(" (")[0]) for text in (result.work, result.against)
        )
        colour = "#2b6cb0" if result.ratio >= result.target else "#c05621"
        shapes += [
            f'<text x="470" y="{top + 10}" text-anchor="end">{work}</text>',
            f'<text x="470" y="{top + 24}" text-anchor="end" fill="#666" font-size="11">against {against}</text>',
            f'<rect x="480" y="{top + 3}" width="{end - 480:.0f}" height="18" fill="{colour}"/>',
            f'<path d="M{x(result.target):.0f} {top}v24" stroke="#000" stroke-width="2"/>',
            f'<text x="{max(end, x(result.target)) + 6:.0f}" y="{top + 17}">{result.ratio:.1f}×</text>',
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
    WORK.mkdir(parents=True, exist_ok=True)
    # As pip does for an installed package. Otherwise every process might compile the sources again.
    compileall.compile_dir(PROJECT / "mrtool", quiet=1)
    for name in names or CASES:
        results = list(CASES[name]())
        print(*results, sep="\n", flush=True)
        (WORK / f"{name}.json").write_text(json.dumps(list(map(vars, results))))
    if all((WORK / f"{name}.json").exists() for name in CASES):
        write_page([row for name in CASES for row in json.loads((WORK / f"{name}.json").read_text())])


def write_page(rows: Sequence[dict]) -> None:
    speeds = [Speed(**row) for row in rows if "target" in row]
    replace_block("performance.md", "speed", f"{machine()}\n\n{speed_table(speeds)}")
    replace_block("performance.md", "memory", memory_table([Memory(**row) for row in rows if "peaks" in row]))
    (DOCS / "performance.svg").write_text(chart(speeds), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
