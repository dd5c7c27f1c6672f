"""The tables and the picture of docs/performance.md, and the headline figures of the READMEs."""

from __future__ import annotations

import importlib.metadata
import math
import os
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

from benchmarks.jobs import BESIDE_FORMATS, BESIDE_SCRIPTS, BESIDE_TOOLS, COSTS, JOBS
from benchmarks.measuring import Figures, Job
from scripts.doc_blocks import DOCS, replace_block, table

Sides = Mapping[str, Figures]
Result = Mapping[str, Sides]
"""The figures of a job's sides, under `large` and perhaps `small`."""

_HEADLINES = {
    "stock-write-batch": (
        "Writing token rows in batches, against FileWriter",
        "成批写入 token 样本，对比 FileWriter",
    ),
    "stock-mnist": ("Converting Fashion-MNIST, against MnistToMR", "转换 Fashion-MNIST，对比 MnistToMR"),
    "stock-text": (
        "Packing 200 MB of text with GPT-2's tokenizer, against a script with FileWriter",
        "用 GPT-2 分词器拼接 200 MB 文本，对比基于 FileWriter 的脚本",
    ),
    "stock-photos": (
        "Checking and converting 5,000 photos, against ImageNetToMR",
        "检查并转换 5,000 张照片，对比 ImageNetToMR",
    ),
    "stock-batches": (
        "Reading token rows in shuffled batches, against MindDataset",
        "打乱顺序后成批读取 token 样本，对比 MindDataset",
    ),
    "csv": (
        "Converting a million rows of CSV, against pyarrow writing Parquet",
        "转换一百万行 CSV，对比用 pyarrow 写 Parquet",
    ),
}
_READMES = {
    "../README.md": (
        ("Work", "Times as fast"),
        "No process of any measured command took more than {peak}, except for one huge row.",
    ),
    "../README.zh-CN.md": (
        ("任务", "速度倍数"),
        "除单个特别大的样本外，所测命令的单个进程内存峰值不超过 {peak}。",
    ),
}


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f} s"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _work(job: Job) -> str:
    return job.work.format(size=f"{job.size:,}")


def _ours(job: Job, sides: Sides) -> Figures:
    """The command's figures, if the job has a command."""
    return sides[next(iter(job.ours))]


def _best_rival(job: Job, sides: Sides, key: str = "seconds") -> str:
    return min(job.rivals, key=lambda name: sides[name][key])


def _gain(job: Job, sides: Sides) -> float:
    return sides[_best_rival(job, sides)]["seconds"] / _ours(job, sides)["seconds"]


def _verdict(gain: float) -> str:
    return f"{gain:.1f}× faster" if gain >= 1 else f"{1 / gain:.1f}× slower"


def _script_row(job: Job, result: Result) -> list[str]:
    large, small = result["large"], result["small"]
    times = [_seconds(large[s]["seconds"]) if s in large else "" for s in ("command", "Python", "script")]
    is_command = "command" in large
    peaks = [_megabytes(_ours(job, sides)["peak"]) if is_command else "" for sides in (large, small)]
    verdicts = [_verdict(_gain(job, sides)) for sides in (large, small)]
    return [_work(job), *times, *verdicts, *peaks]


def _tool_row(job: Job, result: Result) -> list[str]:
    sides = result["large"]
    rival = _best_rival(job, sides)
    ours, theirs = _seconds(_ours(job, sides)["seconds"]), _seconds(sides[rival]["seconds"])
    return [_work(job), ours, rival, theirs, _verdict(_gain(job, sides))]


def _format_row(job: Job, result: Result) -> list[str]:
    sides, cells = result["large"], []
    for key in ("write", "random", "in_order"):
        rival = _best_rival(job, sides, key)
        cells.append(f"{sides['mrtool'][key] * 1e6:,.1f} ({rival} {sides[rival][key] * 1e6:,.1f})")
    return [_work(job), *cells]


def _cost_row(job: Job, result: Result) -> list[str]:
    cost = result["large"]["MindDataset"]
    times = [_seconds(cost[key]) if key in cost else "" for key in ("first", "pass")]
    return [_work(job), *times, _megabytes(cost["memory"]), _megabytes(cost["estimate"])]


_TABLES = {
    "tools": (BESIDE_TOOLS, _tool_row, ["Work", "mrtool", "Against", "Its time", "mrtool is"]),
    "scripts": (
        BESIDE_SCRIPTS,
        _script_row,
        ["Work", "Command", "Python", "Script", "mrtool is", "At 1%", "Peak", "Peak at 1%"],
    ),
    "formats": (BESIDE_FORMATS, _format_row, ["Row", "Write and sync", "Read at random", "Read in order"]),
    "costs": (COSTS, _cost_row, ["Set", "First batch", "Pass", "Memory", "Estimate"]),
}


def _bars(jobs: Sequence[Job], results: Mapping[str, Result]) -> Iterator[tuple[str, float]]:
    for job in jobs:
        if job.name in results:
            sides = results[job.name]["large"]
            against = "" if job in BESIDE_SCRIPTS else f" · {_best_rival(job, sides).partition(',')[0]}"
            yield (_work(job) + against).replace("`", ""), _gain(job, sides)


def _picture(results: Mapping[str, Result]) -> str:
    """A bar for each job, on a logarithmic axis: to the right where mrtool is faster."""
    middle, shapes, top = 770, [], 0
    for title, jobs in (("Against other tools", BESIDE_TOOLS), ("Against a short script", BESIDE_SCRIPTS)):
        top += 30
        shapes.append(
            f'<text x="{middle}" y="{top - 6}" text-anchor="middle" font-weight="bold">{title}</text>'
        )
        for label, gain in _bars(jobs, results):
            length = 32 * min(abs(math.log2(gain)), 5)
            if gain >= 1:
                left, colour, words = middle, "#2b6cb0", f'x="{middle - 6}" text-anchor="end"'
            else:
                left, colour, words = middle - length, "#c05621", f'x="{middle + 6}"'
            shapes += [
                f'<text x="600" y="{top + 13}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="{left:.0f}" y="{top + 2}" width="{length:.0f}" height="14" fill="{colour}"/>',
                f'<text {words} y="{top + 13}">{_verdict(gain)}</text>',
            ]
            top += 19
    size = f'viewBox="0 0 940 {top + 8}" font-family="sans-serif" font-size="13"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([start, *shapes, "</svg>\n"])


def _machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ("mindspore", "numpy", "pyarrow", "pillow", "tokenizers")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores ({processor[1] if processor else platform.machine()}) "
        f"with {memory:.0f} GiB of memory, Linux, Python {platform.python_version()}, {versions}."
    )


def _write_readmes(results: Mapping[str, Result]) -> None:
    large = {name: result["large"] for name, result in results.items()}
    peak = max(s["command"]["peak"] for name, s in large.items() if "command" in s and name != "huge-row")
    gains = {name: _gain(JOBS[name], large[name]) for name in _HEADLINES if name in large}
    for language, (readme, (head, memory)) in enumerate(_READMES.items()):
        rows = [
            [_HEADLINES[name][language], f"{gain:.{1 if gain >= 1 else 2}f}"] for name, gain in gains.items()
        ]
        replace_block(readme, "speed", f"{table(head, rows)}\n\n{memory.format(peak=_megabytes(peak))}")


def write(results: Mapping[str, Result]) -> None:
    """A job without a result is left out."""
    replace_block("performance.md", "machine", _machine())
    for block, (jobs, row, head) in _TABLES.items():
        rows = [row(job, results[job.name]) for job in jobs if job.name in results]
        replace_block("performance.md", block, table(head, rows))
    (DOCS / "performance.svg").write_text(_picture(results), "utf-8")
    _write_readmes(results)
