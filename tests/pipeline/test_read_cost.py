"""What `convert` and `inspect` say of the memory that MindDataset needs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool.dataset import mindspore_limits
from mrtool.pipeline import read_cost
from tests.support.needs import need_module
from tests.support.shell import shell_words

_READ = """
import re, sys
from mindspore.dataset import MindDataset
def memory(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = memory("VmRSS")
next(MindDataset("t.mr", num_parallel_workers=1).create_dict_iterator(num_epochs=1, output_numpy=True))
print(memory("VmHWM") - before)
"""


def table(has_text=False):
    Path("t.csv").write_text(
        "a,b,label\n" + "".join(f"{n},{'t' * has_text}{n}.5,{n % 2}\n" for n in range(2000))
    )
    return "t.csv"


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is read from /proc.")
def test_the_estimate_is_near_what_mindspore_takes():
    need_module("mindspore.dataset")
    np.savez("t.npz", **{f"f{n}": np.arange(50_000, dtype=np.float32) for n in range(10)})
    (written,) = mrtool.convert(mrtool.Table("t.npz"), "t.mr").sets
    output = subprocess.run([sys.executable, "-c", _READ], capture_output=True, check=True).stdout
    assert written.minddataset_bytes == pytest.approx(int(output.split()[-1]), rel=0.25)


@pytest.mark.parametrize("options", [(), ("--stack", "x=a,b"), ("--group", 10), ("--split", "a=0.8,b=0.2")])
def test_a_dry_run_and_inspect_agree(cli, options):
    command = ("convert", "table", table(), "-o", "t.mr", *options)
    foreseen = cli(*command, "--dry-run", "--json").json["preview"]["minddataset_bytes"]
    assert "on each rank" in cli(*command, "--dry-run").out
    written = cli(*command, "--json").json["sets"][0]
    assert (
        cli("inspect", written["paths"][0], "--json").json["minddataset_bytes"]
        == written["minddataset_bytes"]
    )
    assert foreseen == pytest.approx(written["minddataset_bytes"], abs=10_000)
    assert "on each rank" in cli("inspect", written["paths"][0], "--quick").out


@pytest.mark.parametrize("has_text", [False, True])
def test_a_costly_table_gets_a_command_that_helps(cli, monkeypatch, has_text):
    monkeypatch.setattr(read_cost, "_MEMORY_WORTH_A_NOTE", 0)
    command = ("convert", "table", table(has_text), "-o", "t.mr", "--overwrite", "--json")
    done = cli(*command)
    (note,) = done.json["warnings"]
    assert note in done.err
    better = cli(*shell_words(note.partition(": mrtool ")[2]), "--json").json
    assert better["sets"][0]["minddataset_bytes"] < done.json["sets"][0]["minddataset_bytes"]


def test_a_costly_set_is_told_how_to_open_it(cli, monkeypatch):
    command = ("convert", "table", table(), "-o", "t.mr", "--overwrite")
    assert "PARTIAL" not in cli(*command).out
    monkeypatch.setattr(mindspore_limits, "_MEMORY_WORTH_SAVING", 0)
    assert "PARTIAL" in cli(*command).out
