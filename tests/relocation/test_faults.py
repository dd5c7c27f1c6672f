"""After any fault, each set is whole or is refused by both inspect and MindSpore, and a rerun finishes."""

import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext

import pytest

from mrtool.errors import DataError
from mrtool.relocation.api import relocate
from tests.relocation.helpers import assert_refused, assert_sound, rename, visible, write_blobs, write_other
from tests.support.faults import each_fault, run_with_fault
from tests.support.files import snapshot, write_set
from tests.support.needs import PROJECT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="faults are injected in a forked child")

SCENARIOS = {
    "mend": ["renamed"],
    "rename": ["data/a.mr", "data/b.mr", "--move"],
    "overwrite": ["data/a.mr", "old/b.mr", "--overwrite"],
    "move": ["data/a.mr", "out/", "--move"],
    "pack": ["data/a.mr", "out/a.zip", "--move"],
    "unpack": ["a.zip", "old/b.mr", "--overwrite"],
}


@pytest.fixture(autouse=True)
def _tidy(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    write_set(folder / "data/a.mr", shards=2)
    write_other(folder / "old/b.mr", shards=3)
    shutil.copytree(folder / "data", folder / "renamed")
    rename(folder / "renamed", "a.mr", "c.mr")
    (folder / "renamed/c.mr1.db").unlink()
    relocate(folder / "data", folder / "a.zip")
    return folder


def by_folder(folder):
    """The files of each subfolder. An archive holds the time at which it was made."""
    return {
        name: {key: key.endswith(".zip") or data for key, data in visible(folder / name).items()}
        for name in ("data", "old", "renamed", "out")
    }


def finish(folder, scenario, is_done=False):
    """A move that had done all but tidy up has no source left. Its rerun tidies up, and says so."""
    places = [f"{folder}/{word}" for word in SCENARIOS[scenario] if not word.startswith("--")]
    options = {word[2:]: True for word in SCENARIOS[scenario] if word.startswith("--")}
    has_moved = is_done and "move" in options and not list(folder.glob("*/.*/undo.db"))
    with pytest.raises(DataError, match="Nothing was moved") if has_moved else nullcontext():
        relocate(*places, **options)


@pytest.mark.parametrize(
    ("scenario", "fault"),
    [
        *((scenario, "kill") for scenario in SCENARIOS),
        *((scenario, "interrupt") for scenario in ("rename", "overwrite")),
        *((scenario, "disk-full") for scenario in ("mend", "overwrite", "pack")),
    ],
)
def test_a_fault_at_each_step(tmp_path, start, scenario, fault):
    arguments = ["relocate", *SCENARIOS[scenario]]
    finish(shutil.copytree(start, tmp_path / "unharmed"), scenario)
    old, new = by_folder(start), by_folder(tmp_path / "unharmed")
    judged = []

    for folder, result in each_fault(arguments, lambda n: shutil.copytree(start, tmp_path / str(n)), fault):
        state = by_folder(folder)
        for name, files in state.items():
            if files not in (old[name], new[name], *judged):
                assert fault != "interrupt", "Ctrl-C undoes what was begun"
                judged.append(files)
                for shard in (key for key in files if not key.endswith(".db")):
                    assert_refused(folder / name / shard)
        if fault == "disk-full" and result.code:
            assert (result.code, result.err.count("\n")) == (1, 1), result.err
        finish(folder, scenario, is_done=state == new)
        assert by_folder(folder) == new
        assert snapshot(folder).keys() == snapshot(tmp_path / "unharmed").keys()
    assert judged or fault != "kill"


def test_kills_during_recovery(tmp_path, start):
    arguments, generator = ["relocate", *SCENARIOS["rename"]], random.Random(0)
    for number in range(5):
        folder = shutil.copytree(start, tmp_path / str(number))
        for _ in range(4):
            run_with_fault(arguments, folder, "kill", generator.randrange(8, 32))
        finish(folder, "rename", is_done=(folder / "data/b.mr1.db").exists())
        assert sorted(snapshot(folder / "data")) == ["b.mr0", "b.mr0.db", "b.mr1", "b.mr1.db"]
        assert_sound(folder / "data/b.mr0")


def test_recovery_restores_a_torn_header_but_spares_a_file_put_there_since(cli, tmp_path, start):
    before = (start / "renamed/c.mr0").read_bytes()
    runs = each_fault(["relocate", "renamed"], lambda n: shutil.copytree(start, tmp_path / str(n)), "kill")
    torn = next(folder for folder, _ in runs if (folder / "renamed/c.mr0").read_bytes() != before) / "renamed"
    replaced = shutil.copytree(torn, tmp_path / "replaced")

    after = (torn / "c.mr0").read_bytes()
    middle = after.index(b"c.mr0") + 1
    (torn / "c.mr0").write_bytes(after[:middle] + before[middle:])
    cli("relocate", torn)
    assert_sound(torn / "c.mr0")

    write_other(tmp_path / "other/c.mr", shards=2)
    shutil.copytree(tmp_path / "other", replaced, dirs_exist_ok=True)
    cli("relocate", replaced)
    assert snapshot(replaced) == snapshot(tmp_path / "other")


def test_kills_at_random_times(cli, tmp_path):
    rows, generator = write_blobs(tmp_path / "0/a.mr", 40, 500_000, shards=2), random.Random(0)
    for number in range(1, 5):
        arguments = ["relocate", str(number - 1), f"{number}/{'ab'[number % 2]}.mr", "--move"]
        environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
        with subprocess.Popen([sys.executable, "-m", "mrtool", *arguments], env=environment) as child:
            while child.poll() is None and not (tmp_path / str(number)).exists():
                time.sleep(0.002)
            time.sleep(generator.uniform(0, 0.15))
            child.kill()
        visible(tmp_path / str(number))
        # The kill may come when the move is done, so that the rerun finds no source.
        source = tmp_path / str(number - 1)
        cli(*arguments, code=0 if visible(source) or list(source.glob(".*/undo.db")) else 1)
        assert snapshot(tmp_path / str(number - 1)) == {}
    assert_sound(tmp_path / "4/a.mr0", rows)
