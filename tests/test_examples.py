"""Short runs of the MindSpore examples."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.needs import PROJECT, fashion_mnist, need, need_module, need_path


@pytest.fixture(scope="module")
def numpy_1(tmp_path_factory):
    """MindSpore 2.10 reads data with NumPy 2, but its tensor methods need NumPy 1."""
    need_module("mindspore")
    folder = tmp_path_factory.mktemp("numpy")
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", folder, "numpy<2", "scipy<1.16"]
    need(subprocess.run(install).returncode == 0, "a download of NumPy 1")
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
    cli("convert", "mnist", fashion_mnist(), "-o", "f.mr", "--limit", 5000)
    printed = run_example(numpy_1, "lenet.py", "f_train.mr", "f_test.mr", "--epochs", 1)
    assert float(re.search(r"accuracy (\S+)", printed)[1]) > 0.4


def test_the_language_model_learns(cli, numpy_1):
    text = need_path("/usr/share/games/fortunes/science", "the Debian package fortunes")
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
