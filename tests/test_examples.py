"""Short runs of the MindSpore examples."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT, debian_data, fashion_mnist, need, need_module


@pytest.fixture(scope="module")
def numpy_1(tmp_path_factory):
    """MindSpore 2.10 reads data with NumPy 2, but its tensor methods need NumPy 1."""
    need_module("mindspore")
    folder = tmp_path_factory.mktemp("numpy")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", folder]
    need(subprocess.run([*install, "numpy<2", "scipy<1.16"]).returncode == 0, "a download of NumPy 1")
    return folder


def run_example(libraries, name, *arguments):
    command = [sys.executable, PROJECT / "examples" / name, *map(str, arguments)]
    done = subprocess.run(
        command,
        env={**os.environ, "PYTHONPATH": f"{libraries}{os.pathsep}{PROJECT}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_lenet_learns(cli, numpy_1):
    cli("convert", "mnist", fashion_mnist(), "-o", "f.mr", "--limit", 960)
    printed = run_example(numpy_1, "lenet.py", "f_train.mr", "f_test.mr", "--batch-size", 32)
    assert float(re.search(r"accuracy (\S+)", printed)[1]) > 0.4


def test_the_language_model_learns(cli, numpy_1):
    text = debian_data("games/fortunes/science", "fortunes")
    options = [
        "--tokenizer",
        "bytes",
        "--schema",
        "pretrain",
        "--seq-len",
        32,
        "--split",
        "train=0.95,val=0.05",
    ]
    cli("convert", "text", text, "-o", "t.mr", *options)
    printed = run_example(numpy_1, "language_model.py", "t_train.mr", "t_val.mr", "--steps", 40)
    before, after = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert after < 3.3 < 5 < before


def test_criteo_has_the_layout_that_wide_and_deep_reads(tmp_path):
    lines = [[n % 2, n, "", *[4 if n % 2 else -1] * 11, "ab"[n % 2], n, *["c"] * 24] for n in range(61)]
    (tmp_path / "train.txt").write_text("".join("\t".join(map(str, line)) + "\n" for line in lines), "utf-8")
    printed = run_example(PROJECT, "criteo.py", "train.txt", "out", "--samples", 2, "--threshold", 30)
    assert "last 1 lines" in printed
    assert "at least 64." in printed
    train = mindspore_rows(tmp_path / "out" / "train_input_part.mindrecord00")
    test = mindspore_rows(tmp_path / "out" / "test_input_part.mindrecord0")
    assert (len(train), len(test)) == (27, 3)
    for place, row in enumerate(sorted([*train, *test], key=lambda row: row["feat_vals"][0])):
        assert [row[name].dtype for name in ("feat_ids", "feat_vals", "label")] == [
            "int32",
            "float32",
            "float32",
        ]
        assert row["label"].tolist() == [0, 1]
        # Only "a", seen 31 times, and "c" are above the threshold.
        assert row["feat_ids"].reshape(2, 39).tolist() == [
            [*range(13), id_, 14, *range(40, 64)] for id_ in (39, 13)
        ]
        values = [[(2 * place + odd) / 60, 0, *[1 if odd else -0.25] * 11, *[1] * 26] for odd in (0, 1)]
        assert row["feat_vals"].tolist() == pytest.approx([*values[0], *values[1]])
