"""Whatever stops an append, the set is the old one, the new one or refused, and a rerun adds the rows once."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import mrtool
from tests.appending.support import append, assert_sound, write
from tests.support.faults import run_with_fault
from tests.support.files import snapshot
from tests.support.judge import mind_dataset, rows_of
from tests.support.needs import PROJECT

# The output, the old set's options, the bytes of a new row, and the options of the append.
WAYS = {
    "one shard": ("a.mr", [], 8, []),
    "the last shard": ("a.mr", ["--shards", 2], 8, []),
    "new shards": (
        "{split}/a.mr",
        ["--split", "train=0.5,val=0.5"],
        8,
        ["--split", "train=0.5,val=0.5", "--shards", 1],
    ),
}


def visible(folder):
    return {name: data for name, data in snapshot(folder).items() if "/." not in name}


def numbers_read(path):
    """What each reader gives that does not refuse the set."""
    with suppress(mrtool.MrtoolError), mrtool.open(path) as data:
        yield [row["n"] for row in data]
    for files in (path, [file for file in sorted(path.parent.iterdir()) if file.suffix != ".db"]):
        with suppress(RuntimeError, ValueError):
            yield [row["n"] for row in rows_of(mind_dataset(files))]


def faults_in(command, fault):
    """Copies of the folder `old` after a fault: at every step while the set changes, and else at every fourth."""
    step = 0
    while True:
        folder = shutil.copytree("old", Path(f"step-{step}").absolute())
        result = run_with_fault(command, folder, fault, step)
        assert "Traceback" not in result.err
        if not result.was_hit:
            assert result.code == 0, result.err
            return
        # The journal takes four steps to write, so no change to the set is passed over.
        step += 1 if any(folder.glob("out/.*/*journal.db*")) or any(folder.glob("out/.*/*undo.db*")) else 4
        yield folder


@pytest.mark.parametrize(("way", "fault"), [*((way, "kill") for way in WAYS), ("one shard", "disk-full")])
def test_a_fault_at_any_step_is_made_good_by_a_rerun(cli, tmp_path, monkeypatch, way, fault):
    output, old_options, size, options = WAYS[way]
    write("in/old", 0, 6)
    write("in/new", 6, 10, size)
    made = cli("convert", "mindrecord", "in/old", "-o", f"old/out/{output}", *old_options, "--json").json
    firsts = [Path(written["paths"][0]).relative_to("old") for written in made["sets"]]
    command = [
        "convert",
        "mindrecord",
        "../in/new",
        "-o",
        f"out/{output}",
        "--append",
        "--workers",
        1,
        *options,
    ]

    def run_in(folder):
        with monkeypatch.context() as patched:
            patched.chdir(folder)
            cli(*command)

    run_in(shutil.copytree("old", "new"))
    old, new = snapshot(tmp_path / "old"), snapshot(tmp_path / "new")
    wholes = {
        first: [next(numbers_read(tmp_path / age / first)) for age in ("old", "new")] for first in firsts
    }
    seen = []

    for folder in faults_in(command, fault):
        state = visible(folder)
        assert fault == "kill" or state in (old, new)
        if state not in seen:
            seen.append(state)
            for first, allowed in wholes.items():
                assert all(numbers in allowed for numbers in numbers_read(folder / first))
        run_in(folder)
        assert snapshot(folder) == new
    assert old in seen
    assert len(seen) > 2 or fault != "kill"


def test_a_killed_append_is_undone_whatever_the_next_command_calls_the_set(cli):
    write("in/new", 6, 10)
    write("old/out/a.mr", 0, 6, shards=2)
    command = ["convert", "mindrecord", "../in/new", "-o", "out/a.mr", "--append", "--workers", 1]
    folder = next(folder for folder in faults_in(command, "kill") if not (folder / "out/a.mr1").exists())
    shutil.copytree(folder, "other")
    assert "An append there has not finished" in cli("head", "other/out/a.mr1", code=1).err
    assert append(folder / "out/a.mr0", 6, 8).rows == 8
    cli("relocate", "other/out")
    assert visible(Path("other")) == snapshot(Path("old"))


def test_rows_that_were_appended_are_not_appended_again_unless_that_is_asked(cli):
    for name, first in (("a", 0), ("b", 5)):
        write(f"in/{name}", first, first + 5)

    def add(name, *options):
        return cli("convert", "mindrecord", f"in/{name}", "-o", "a.mr", "--json", *options)

    assert [add(name, "--append").json["sets"][0]["appended"] for name in "abab"] == [5, 5, 0, 0]
    mrtool.relocate("a.mr", "moved/a.mr", move=True)
    mrtool.relocate("moved/a.mr", "a.mr", move=True)
    assert "An earlier run appended these 5 rows" in add("a", "--append").err
    assert add("a", "--append-again").json["rows"] == 15
    assert_sound("a.mr")


def test_a_program_may_repeat_rows_but_its_rerun_adds_none(tmp_path):
    write("a.mr", 0, 3)
    program = "from tests.appending.support import append\nfor _ in 'ab': print(append(%r, 3, 5).rows)"
    command = [sys.executable, "-c", program % str(tmp_path / "a.mr")]
    outputs = [subprocess.run(command, cwd=PROJECT, capture_output=True, check=True).stdout for _ in range(2)]
    assert [output.split() for output in outputs] == [[b"5", b"7"], [b"7", b"7"]]
