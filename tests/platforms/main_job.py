"""The main job on an emulated platform, driven from Linux and compared with Linux."""

import gzip
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.files import snapshot
from tests.support.needs import PROJECT, fashion_mnist

# Each part of Fashion-MNIST has its split, the prefix of its files, and its rows.
PARTS = [("train", "train", 60_000), ("test", "t10k", 10_000)]
# A hang must end as a failure, and well before CI ends the whole run.
_SECONDS_FOR_A_COMMAND = 600


@dataclass(frozen=True)
class Platform:
    name: str
    """It names the folder under .tools, and the script that starts its Python."""
    system: str
    disk: str = ""

    @property
    def home(self):
        return PROJECT / ".tools" / self.name

    @property
    def python(self):
        return PROJECT / "scripts" / f"{self.name}-python"

    @property
    def is_installed(self):
        return (self.home / "installed").exists()


WINDOWS = Platform("windows", "Windows AMD64", disk="prefix/drive_c")
ARM = Platform("arm", "Linux aarch64")


def check_main_job(platform):
    """Convert, inspect and relocate Fashion-MNIST, and read it back. Return the platform's versions."""
    with (
        tempfile.TemporaryDirectory() as ours,
        tempfile.TemporaryDirectory(dir=platform.home / platform.disk) as theirs,
    ):
        expected = main_job(sys.executable, Path(ours))
        assert main_job(platform.python, Path(theirs)) == expected
        sets = [f"moved/{split}.mr0" for split, _, _ in PARTS]
        answer = run(platform.python, "-m", "tests.platforms.read_back", *sets, folder=theirs)
    assert answer["system"] == platform.system
    assert answer["digests"] == [original_digests(prefix) for _, prefix, _ in PARTS]
    return answer


def main_job(python, folder):
    """Return the digest of each data file, as converted and as relocated."""

    def mrtool(*arguments):
        return run(python, "-m", "mrtool", *arguments, "--json", folder=folder)

    shutil.copytree(fashion_mnist(), folder / "fashion")
    mrtool("convert", "mnist", "fashion", "-o", "made/f.mr", "--shards", "2", "--workers", "2")
    made = data_digests(folder / "made")
    for split, _, rows in PARTS:
        report = mrtool("inspect", f"made/f_{split}.mr")
        assert (report["rows"], report["findings"]) == (rows, [])
        mrtool("relocate", f"made/f_{split}.mr", f"moved/{split}.mr", "--move")
    assert snapshot(folder / "made") == {}
    moved = data_digests(folder / "moved")
    assert len(made) == len(moved) == 4
    return made, moved


def run(*command, folder):
    """Return what a command prints as JSON. On Windows it has the code page of most of our users."""
    # Unlike the option of subprocess, this program ends the workers too.
    done = subprocess.run(
        ["timeout", str(_SECONDS_FOR_A_COMMAND), *command],
        cwd=folder,
        env={**os.environ, "CODE_PAGE": "936"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.returncode == 0, (
        f"{command} ended with {done.returncode}: {done.stderr.decode(errors='replace')}"
    )
    return json.loads(done.stdout)


def data_digests(folder):
    """Indexes are left out, since each records the version of SQLite."""
    files = snapshot(folder).items()
    return {name: hashlib.sha256(data).hexdigest() for name, data in files if not name.endswith(".db")}


def original_digests(prefix):
    def digest(name, header_size):
        data = gzip.decompress((fashion_mnist() / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return hashlib.sha256(np.frombuffer(data, np.uint8, offset=header_size).astype(np.int32)).hexdigest()

    return {"image": digest("images-idx3", 16), "label": digest("labels-idx1", 8)}
