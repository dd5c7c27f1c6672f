"""The example of an OpenI job, started by eight ranks at once."""

import re
import subprocess
import sys

import pytest

import mrtool
from tests.support.needs import PROJECT
from tests.support.text import write

# Like the real one, this has no lock, and takes a folder that exists for a finished one.
C2NET = """
import pathlib, time, types, zipfile

def prepare():
    if not pathlib.Path("data/train").exists():
        pathlib.Path("data/train").mkdir(parents=True)
        time.sleep(1)
        zipfile.ZipFile("train.zip").extractall("data/train")
    return types.SimpleNamespace(dataset_path="data")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="OpenI's jobs run on Linux.")
def test_every_rank_gets_the_whole_set(tmp_path):
    mrtool.convert(mrtool.Text(write("a.txt", "a\nb\nc"), "bytes"), "train.mindrecord")
    mrtool.relocate("train.mindrecord", "train.zip")
    (tmp_path / "c2net").mkdir()
    write("c2net/context.py", C2NET)
    blocks = re.findall(r"```py\n(.*?)```", (PROJECT / "docs/cloud.md").read_text("utf-8"), re.DOTALL)
    [example] = [block.replace("/cache/", "") for block in blocks if "c2net" in block]
    command = [sys.executable, "-c", f"{example}print(len(mrtool.open(files[0])))"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [rank.communicate()[0] for rank in ranks] == ["3\n"] * 8
