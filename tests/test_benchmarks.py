"""The benchmarks refuse a wrong output, and their figures reach the pages."""

import shutil
import sys
from dataclasses import replace

import pytest

from tests.support.needs import PROJECT

pytest.importorskip("pyarrow")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks run only on Linux")

from benchmarks import jobs, measuring, page  # noqa: E402
from benchmarks.inputs import Inputs  # noqa: E402
from scripts import doc_blocks  # noqa: E402


def test_a_side_that_writes_too_few_rows_fails_its_job(tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "_MOST_RUNS", 1)
    job, inputs = jobs.JOBS["csv"], Inputs(tmp_path, tmp_path)
    figures = measuring.measure(job, 20, inputs, tmp_path)
    assert list(figures) == ["command", "Python", "script"]
    short = measuring.Command("convert table {source} -o {output}/a.mr --limit 19")
    with pytest.raises(measuring.JobError, match="'command': 19"):
        measuring.measure(replace(job, ours={"command": short}), 20, inputs, tmp_path)


def test_every_job_but_a_failed_one_reaches_the_pages(tmp_path, monkeypatch):
    docs = shutil.copytree(PROJECT / "docs", tmp_path / "docs")
    for readme in PROJECT.glob("README*.md"):
        shutil.copy(readme, tmp_path)
    for module in (page, doc_blocks):
        monkeypatch.setattr(module, "DOCS", docs)
    monkeypatch.setattr(page, "_machine", lambda: "Measured here.")
    keys = ("seconds", "write", "random", "in_order", "first", "pass", "memory", "estimate")
    ours, theirs = {**dict.fromkeys(keys, 2.0), "peak": 77e6}, dict.fromkeys(keys, 5.0)
    results = {}
    for name, job in jobs.JOBS.items():
        sides = {**dict.fromkeys(job.ours, ours), **dict.fromkeys(job.rivals, theirs)}
        results[name] = {"small": sides, "large": sides}
    del results["yolo"]
    page.write(results)
    text = (docs / "performance.md").read_text("utf-8")
    assert sum("2.5× faster" in line for line in text.splitlines()) == (
        len(jobs.BESIDE_SCRIPTS) + len(jobs.BESIDE_TOOLS) - 1
    )
    assert "convert yolo" not in text
    for readme in tmp_path.glob("README*.md"):
        assert "| 2.5 |" in readme.read_text("utf-8")
        assert "77 MB" in readme.read_text("utf-8")
