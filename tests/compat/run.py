"""`make compat`: our files under several MindSpore releases. It writes the table of docs/tested.md."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mrtool
from scripts.doc_blocks import replace_block, table
from tests.support.corpus import unordered
from tests.support.files import write_set
from tests.support.needs import PROJECT

SCHEMA = {
    "ids": {"type": "int32", "shape": [-1]},
    "boxes": {"type": "int64", "shape": [2, 2]},
    "weights": {"type": "float32", "shape": [2]},
    "data": {"type": "bytes"},
    "label": {"type": "int32"},
    "score": {"type": "float64"},
    "name": {"type": "string"},
}
ROWS = [
    {
        "ids": [50256, -100, n] * (3000 if n < 20 else 1 + n),
        "boxes": [[2**40, n], [0, -1]],
        "weights": [0.5, n / 4],
        "data": bytes([n, 0, 255, 0]),
        "label": n % 3,
        "score": (n + 0.5) / 7,
        "name": f"猫{n}",
    }
    for n in range(60)
]
MEANT = [{"ids": [50256, 52 + n, 13, 50], "label": n % 3} for n in range(64)]


@dataclass
class Release:
    name: str
    conda: tuple
    pip: tuple
    reader: str = "mind_dataset"

    @property
    def home(self):
        return PROJECT / ".tools" / f"mindspore-{self.name}"

    def install(self):
        if not (self.home / "installed").exists():
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", self.home, "-c", "conda-forge", "pip", *self.conda],
                check=True,
            )
            subprocess.run([self.home / "bin/python", "-m", "pip", "install", "-q", *self.pip], check=True)
            (self.home / "installed").touch()

    def probe(self, action, path):
        result = path.with_name("result.json")
        command = [self.home / "bin/python", Path(__file__).with_name("probe.py"), action, path, result]
        environment = {**os.environ, "LD_LIBRARY_PATH": str(self.home / "lib"), "PYTHONPATH": ""}
        subprocess.run(command, env=environment, cwd=path.parent, check=True)
        answer = json.loads(result.read_text())
        self.version = answer["version"]
        return answer["rows"]


RELEASES = [
    # MindDataset of 1.0 crashes on a current Linux even with its own files.
    Release("1.0", ("python=3.7", "openssl=1.1.1"), ("mindspore==1.0.0", "protobuf<3.21"), "file_reader"),
    Release("2.0", ("python=3.9",), ("mindspore==2.0.0", "numpy<1.24", "protobuf<3.21", "pillow<10")),
    Release("2.7", ("python=3.11",), ("mindspore==2.7.*",)),
    Release("newest", ("python=3.11",), ("mindspore",)),
]


def check(release, folder):
    """The cells of a row of the table. Reading anything but the right rows is a failure."""
    first = write_set(folder / "a.mr", ROWS, SCHEMA, shards=3).paths[0]
    assert unordered(release.probe(release.reader, first)) == unordered(ROWS)
    mrtool.relocate(first, folder / "moved" / "b.mr")
    assert unordered(release.probe(release.reader, folder / "moved" / "b.mr0")) == unordered(ROWS)

    theirs = folder / "theirs.mr"
    bug = "none: it refuses such rows"
    if release.probe("write_int64_as_int32", theirs):
        stored = release.probe(release.reader, theirs)
        assert np.array_equal(stored[0]["ids"][:4], [50256, 0, 52, 0])
        assert "interleaved-zeros" in {finding.code for finding in mrtool.inspect(theirs).findings}
        mrtool.repair(theirs, folder / "repaired.mr")
        assert unordered(release.probe(release.reader, folder / "repaired.mr")) == unordered(MEANT)
        bug = "reproduced, found, repaired, read back"

    reader = "MindDataset" if release.reader == "mind_dataset" else "FileReader"
    return [release.version, f"exact, by {reader}", "exact", bug, sampling(release, first, theirs)]


def sampling(release, ours, theirs):
    if release.reader != "mind_dataset":
        return "not run"
    works = [
        [row["label"] for row in release.probe("pk_sampler", p)] == [0, 0, 1, 1, 2, 2] for p in (ours, theirs)
    ]
    assert works[0] == works[1]
    return "right" if works[0] else "wrong rows, from FileWriter's files too"


def main():
    for release in RELEASES:
        release.install()
    if "--install" in sys.argv:
        return
    rows = []
    for release in RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(check(release, Path(folder)))
    text = table(
        ["MindSpore", "Reads our set", "After `relocate`", "Its writer's interleaved zeros", "PKSampler"],
        rows,
    )
    replace_block("tested.md", "releases", text)
    print(text)


if __name__ == "__main__":
    main()
