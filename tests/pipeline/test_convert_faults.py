"""Whatever stops a conversion, the old set is whole, or the new one is, or nothing loads until a rerun."""

import random
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import mrtool
from tests.support.faults import FAULTS, each_fault, run_with_fault
from tests.support.files import snapshot, write_idx
from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT

IMAGES = "train-images-idx3-ubyte"
CONVERT = [
    "convert",
    "mnist",
    f"../{IMAGES}",
    "-o",
    "out/a.mindrecord",
    "--shards",
    2,
    "--overwrite",
    "--workers",
    1,
]


def write_input(folder, rows, first_label=100, size=4):
    write_idx(folder / IMAGES, np.random.default_rng(0).integers(0, 256, (rows, size, size), np.uint8))
    write_idx(folder / "train-labels-idx1-ubyte", (np.arange(rows) % 100 + first_label).astype(np.uint8))
    return folder / IMAGES


def visible(folder):
    return {name: data for name, data in snapshot(folder).items() if "/" not in name}


def assert_nothing_mixed_loads(folder, wholes):
    # Some loaders take every file below a folder that does not end in .db.
    found = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".db")
    assert all(re.fullmatch(r"a\.mindrecord\d", path.name) and path.parent == folder for path in found)
    if found and visible(folder) not in wholes:
        for files in (found, found[0]):
            with pytest.raises(RuntimeError):
                mindspore_rows(files)
        assert any(finding.severity == "error" for finding in findings(folder))


def findings(folder):
    from mrtool.dataset.discovery import find_sets
    from mrtool.inspection.api import inspect_set

    return [finding for found in find_sets(folder) for finding in inspect_set(found).findings]


@pytest.mark.parametrize("has_old_set", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_step_is_made_good_by_a_rerun(cli, tmp_path, monkeypatch, fault, has_old_set):
    if has_old_set:
        mrtool.convert(mrtool.Mnist(write_input(tmp_path, 9, 0)), tmp_path / "old/out/a.mindrecord", shards=3)
    (tmp_path / "old/out").mkdir(parents=True, exist_ok=True)
    mrtool.convert(mrtool.Mnist(write_input(tmp_path, 10)), tmp_path / "new/a.mindrecord", shards=2)
    old, new = snapshot(tmp_path / "old/out"), snapshot(tmp_path / "new")

    for folder, result in each_fault(
        CONVERT, lambda n: shutil.copytree(tmp_path / "old", tmp_path / f"{n}"), fault
    ):
        assert_nothing_mixed_loads(folder / "out", [old, new])
        if fault != "kill":
            assert visible(folder / "out") in (old, new), result.err
        if fault == "disk-full":
            assert "No space left" in result.err or result.code == 0
            assert snapshot(folder / "out") in (old, new)
        monkeypatch.chdir(folder)
        cli(*CONVERT)
        assert snapshot(folder / "out") == new


def test_a_run_that_fails_after_a_kill_first_puts_the_old_set_back(cli, tmp_path):
    mrtool.convert(mrtool.Mnist(write_input(tmp_path, 9, 0)), tmp_path / "old/out/a.mindrecord", shards=3)
    old = snapshot(tmp_path / "old/out")
    write_input(tmp_path, 10)
    restored = 0
    for folder, _ in each_fault(
        CONVERT, lambda n: shutil.copytree(tmp_path / "old", tmp_path / f"{n}"), "kill"
    ):
        was_whole = visible(folder / "out")
        cli("convert", "mnist", "absent", "-o", folder / "out/a.mindrecord", code=1)
        assert visible(folder / "out") in (old, was_whole)
        restored += was_whole != visible(folder / "out")
    assert restored >= 9


def killed_with_one_shard_written(tmp_path, arguments):
    for step in range(200):
        folder = tmp_path / f"{step}"
        folder.mkdir()
        run_with_fault(arguments, folder, "kill", step)
        if list(folder.glob("out/.*/shard-0-0.done.db")):
            return folder
    raise AssertionError("no shard was ever finished")


@pytest.mark.parametrize("extra", [[], ["--shuffle", "--verify"]])
def test_a_rerun_goes_on_from_the_finished_shards(cli, tmp_path, monkeypatch, extra):
    source = mrtool.Mnist(write_input(tmp_path, 10))
    mrtool.convert(source, tmp_path / "new/a.mindrecord", shards=2, shuffle=bool(extra))
    monkeypatch.chdir(killed_with_one_shard_written(tmp_path, CONVERT + extra))
    assert "interrupted run stays" in cli(*CONVERT, "--map", "lable=label", code=2).err
    assert "written 1 of 2 shards" in cli(*CONVERT, *extra).err
    assert snapshot(tmp_path.cwd() / "out") == snapshot(tmp_path / "new")


@pytest.mark.parametrize("change", ["input", "option", "work file"])
def test_a_rerun_notices_what_changed(cli, tmp_path, monkeypatch, change):
    write_input(tmp_path, 10)
    folder = killed_with_one_shard_written(tmp_path, CONVERT)
    monkeypatch.chdir(folder)
    if change == "input":
        write_input(tmp_path, 10, first_label=0)
    if change == "work file":
        (spooled,) = folder.glob("out/.*/*.records.db")
        spooled.write_bytes(bytes(spooled.stat().st_size))
    assert "Went on" not in cli(*CONVERT, *(["--limit", 4] if change == "option" else [])).err
    expected = {"input": range(10), "option": range(100, 104), "work file": range(100, 110)}[change]
    assert [row["label"] for row in mindspore_rows("out/a.mindrecord0")] == list(expected)


def test_parallel_runs_killed_at_random_end_in_the_same_bytes(tmp_path):
    source = mrtool.Mnist(write_input(tmp_path, 1200, size=128))
    mrtool.convert(source, tmp_path / "new/a.mindrecord", shards=5, shuffle=True, workers=1)
    command = [
        sys.executable,
        "-m",
        "mrtool",
        "convert",
        "mnist",
        tmp_path / IMAGES,
        "--shards",
        "5",
        "--shuffle",
    ]
    command += ["-o", tmp_path / "out/a.mindrecord", "--workers", "2", "--overwrite"]
    new, chance = snapshot(tmp_path / "new"), random.Random(0)
    for _ in range(6):
        with subprocess.Popen(
            command, cwd=PROJECT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            time.sleep(chance.uniform(0.3, 1.3))
            process.kill()
            # The pipe closes only when the workers have ended too.
            assert b"Traceback" not in process.stderr.read()
        assert_nothing_mixed_loads(tmp_path / "out", [new])
    subprocess.run(command, cwd=PROJECT, check=True, capture_output=True)
    assert snapshot(tmp_path / "out") == new
