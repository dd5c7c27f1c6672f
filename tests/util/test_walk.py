"""Nothing below a folder or a pattern is left out without a word."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

import mrtool
from mrtool._util.processes import python_command
from mrtool._util.walk import Walker
from mrtool.cli import main
from tests.sources.test_contract import MAKERS
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.images import jpeg, write_files
from tests.support.needs import need, need_posix, need_symlinks

# Each reads the twelve rows that `fill` puts into a folder.
READERS = [
    "convert mindrecord f --exclude *.jpg --exclude *.csv -o out/a.mr",
    "convert mindrecord f/**/*.mr -o out/a.mr",
    "convert table f/**/*.csv -o out/a.mr",
    "convert table f --exclude *.jpg -o out/a.mr",
    "convert text f --exclude *.jpg --tokenizer bytes --seq-len 4 -o out/a.mr",
    "convert images f --exclude *.csv -o out/a.mr",
    "relocate f out/",
    "relocate f out.zip",
    "inspect f",
    "inspect f/**/*.mr",
    "inspect f/*/*.mr",
]


def fill(*folders):
    for folder in map(Path, folders):
        write_set(folder / f"{folder.name}.mr", sample_rows(12))
        write_files(folder, {"a.csv": b"text\n" + b"a\n" * 12, **{f"{n}.jpg": jpeg(0) for n in range(12)}})


def run_each_command():
    results = {}
    for command in json.load(sys.stdin):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as err:
            results[command] = main(command.split()), err.getvalue()
    print(json.dumps(results))


def as_plain_user(commands):
    """The exit code and stderr of each command. Root runs them without its right to read everything."""
    need_posix("modes")
    program = python_command(__name__, "run_each_command")
    if os.geteuid() == 0:
        need(shutil.which("setpriv"), "setpriv, to give up the rights of root")
        rights = "-dac_override,-dac_read_search"
        program = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}", *program]
    done = subprocess.run(program, input=json.dumps(commands), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("mode", [0o000, 0o444], ids=["closed", "only listed"])
def test_a_folder_that_may_not_be_read_stops_every_command(tmp_path, mode):
    fill("f/a", "f/closed")
    before = snapshot(tmp_path)
    Path("f/closed").chmod(mode)
    try:
        results = as_plain_user([*READERS, "relocate f", "relocate f out/ --move", "head f"])
    finally:
        Path("f/closed").chmod(0o755)
    silent = {command: r for command, r in results.items() if r[0] != 1 or "f/closed" not in r[1]}
    assert not silent
    assert snapshot(tmp_path) == before


def rows_handled(cli, command):
    finished = cli(*command.split(), "--json")
    return sum(found["rows"] for found in finished.json.get("sets", [finished.json])), finished.err


@pytest.mark.parametrize("command", READERS)
def test_links_are_followed_and_those_that_lead_nowhere_are_named(cli, command):
    need_symlinks()
    fill("f/a", "elsewhere/b")
    Path("f/b").symlink_to("../elsewhere/b")
    Path("f/gone").symlink_to("absent")
    # Among images such a link is an error, and one star never reaches it.
    has_loop = "images" not in command and "/*/" not in command
    if has_loop:
        Path("f/a/up").symlink_to("..")
    rows, notes = rows_handled(cli, command)
    assert rows == 24
    assert "f/gone" in notes
    assert ("f/a/up" in notes) == has_loop


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("convert table f -o out/a.mr", "a.csv"),
        ("convert table f/*/*.csv -o out/a.mr", "a.csv"),
        ("convert images f --exclude *.csv -o out/a.mr", "3.jpg"),
        ("convert mindrecord f -o out/a.mr", "b.mr"),
        ("convert mindrecord f/*/*.mr -o out/a.mr", "b.mr"),
        ("relocate f out/", "b.mr"),
        ("inspect f", "b.mr"),
        ("inspect f/*/*.mr", "b.mr"),
    ],
)
def test_a_link_in_the_place_of_lost_data_is_an_error(cli, command, name):
    need_symlinks()
    fill("f/a", "f/b")
    Path("f/b", name).unlink()
    Path("f/b", name).symlink_to("absent")
    finished = cli(*command.split(), code=1)
    assert name in finished.err + finished.out
    assert not Path("out").exists()


@pytest.mark.parametrize("kind", MAKERS)
def test_every_source_names_a_dead_link_that_its_pattern_matches(cli, tmp_path, kind):
    need_symlinks()
    first, *options = MAKERS[kind](tmp_path / "in", None)[0]
    first.with_name(f"{first.name}-gone").symlink_to("absent")
    finished = cli("convert", kind, f"{first}*", *options, "-o", "out/a.mr", "--workers", 1, "--json", code=1)
    assert f"{first.name}-gone" in finished.err


def test_relocate_names_a_dead_link_that_its_pattern_matches_or_passes(cli):
    need_symlinks()
    write_set("f/a.mr")
    Path("lost").symlink_to("absent")
    assert "1 link to nothing: lost" in cli("relocate", "*/a.mr", "copy/").err
    Path("f/gone.mr").symlink_to("absent")
    assert "f/gone.mr" in cli("relocate", "f/*.mr", "out/", code=1).err


def test_the_notes_on_links_are_among_the_warnings_of_a_result():
    need_symlinks()
    write_set("f/a.mr")
    Path("f/gone").symlink_to("absent")
    assert mrtool.convert(mrtool.MindRecord("f"), "b.mr").warnings == ("Left out 1 link to nothing: f/gone.",)


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("f/*.csv", "f/B.csv f/a.csv"),
        ("f/**/*.csv", "f/B.csv f/a/x/c.csv f/a-b/d.csv f/a.csv"),
        ("f/**/x/?.csv", "f/a/x/c.csv"),
        ("f/**/**/c.csv", "f/a/x/c.csv"),
        ("f/**", "f"),
        ("f/.*", "f/.hidden.csv"),
        ("f/[a].csv", "f/a.csv"),
        ("f/[b].txt", "f/[b].txt"),
    ],
)
def test_patterns_match_once_and_in_the_order_of_code_points(tmp_path, pattern, matches):
    names = "a.csv B.csv .hidden.csv a/x/c.csv a-b/d.csv [b].txt b.txt"
    write_files(tmp_path / "f", dict.fromkeys(names.split(), b""))
    assert [path.as_posix() for path in Walker().expand(pattern)] == matches.split()
