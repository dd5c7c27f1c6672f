"""Short runs of the MindSpore examples."""

import os
import re
import subprocess
import sys

from tests.support.needs import PROJECT, fashion_mnist, need_module, need_path


def run_example(name, *arguments):
    need_module("mindspore")
    command = [sys.executable, PROJECT / "examples" / name, *map(str, arguments)]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(PROJECT)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_lenet_learns(cli):
    cli("convert", "mnist", fashion_mnist(), "-o", "f.mr", "--limit", 5000)
    printed = run_example("lenet.py", "f_train.mr", "f_test.mr", "--epochs", 1)
    assert float(re.search(r"accuracy (\S+)", printed)[1]) > 0.4


def test_the_language_model_learns(cli):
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
    printed = run_example("language_model.py", "t_train.mr", "t_val.mr", "--steps", 40)
    before, after = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert after < 3.3 < 5 < before
