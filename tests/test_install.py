"""mrtool as a user gets it: from a wheel or a git URL, with no extras, run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

import mrtool
from tests.support.needs import IS_LOWEST_RUN, PROJECT, need, need_module


def run(*command, folder, **environment):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env={**clean, **environment}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(folder):
    need_module("build")
    # By way of the source distribution, so that this is whole too.
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", PROJECT, folder=folder)
    return next((folder / "dist").glob("*.whl"))


def from_git(folder):
    need(shutil.which("git") and (PROJECT / ".git").exists(), "a git checkout")
    return f"git+{PROJECT.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_the_main_job_runs_from_a_plain_install(tmp_path, source):
    need(not IS_LOWEST_RUN, "the first run, since it installs versions of its own")
    requirement = source(tmp_path)
    venv.create(tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/mrtool"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        requirement,
        folder=tmp_path,
    )

    assert "Wrote 64 rows" in run(
        python, shutil.copy(PROJECT / "examples/demo.py", tmp_path), folder=tmp_path
    )
    assert run(command, "--version", folder=tmp_path) == f"mrtool {mrtool.__version__}\n"
    assert json.loads(run(command, "schemas", "--json", folder=tmp_path)) == mrtool.schemas()
    assert list(tmp_path.glob("env/lib/*/site-packages/mrtool/py.typed"))
    completion = {"_MRTOOL_COMPLETE": "complete_bash", "COMP_WORDS": "mrtool convert im", "COMP_CWORD": "2"}
    assert run(command, folder=tmp_path, **completion).split() == ["images"]

    missing = subprocess.run(
        [command, "convert", "text", "demo.py", "-o", "a", "--tokenizer", "a/b"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert missing.returncode == 1
    assert "pip install" in missing.stderr
    assert "[text]" in missing.stderr
