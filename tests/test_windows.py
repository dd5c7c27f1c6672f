"""What Windows does differently. Most of these tests hold on any system, and CI runs them under Wine too."""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool.dataset.names import Naming, check_shard_name
from scripts.command_reference import commands
from tests.support.files import sample_rows, snapshot, write_idx, write_set
from tests.support.images import write_cifar, write_coco, write_images, write_voc
from tests.support.needs import IS_WINDOWS, PROJECT
from tests.support.tables import column_in, save

only_on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
HERE = Path()


def names_in(folder="."):
    return sorted(snapshot(Path(folder)))


def rows_in(path):
    with mrtool.open(path) as data:
        return [{"ids": row["ids"].tolist(), "label": row["label"]} for row in data]


@only_on_windows
class TestTheDisksSpelling:
    @pytest.mark.parametrize(
        ("shards", "typed"),
        [(1, "Train.mr"), (1, "TRAIN.MR.DB"), (1, "train.mr."), (1, "T*"), (2, "Train.mr"), (2, "Train.MR1")],
    )
    def test_it_is_no_fault_to_type_another(self, cli, shards, typed):
        write_set("train.mr", shards=shards)
        before = snapshot(HERE)
        report = cli("inspect", typed, "--json").json
        assert (report["rows"], report["findings"]) == (12, [])
        cli("relocate", typed)
        assert snapshot(HERE) == before

    def test_a_copy_keeps_it(self, cli):
        write_set("train.mr")
        cli("relocate", "Train.mr", "copy/")
        assert snapshot(Path("copy"))["train.mr"] == Path("train.mr").read_bytes()

    def test_a_name_that_linux_would_refuse_is_still_a_fault(self, cli):
        write_set("train.mr")
        for suffix in ("", ".db"):
            # Wine ignores a rename that changes only the case.
            Path(f"train.mr{suffix}").rename("aside").rename(f"Train.mr{suffix}")
        assert "name-mismatch" in cli("inspect", "train.mr", code=1).out

    def test_a_move_to_another_is_refused(self, cli):
        write_set("train.mr")
        before = snapshot(HERE)
        assert "file of the source" in cli("relocate", "train.mr", "Train.mr", "--move", code=1).err
        assert snapshot(HERE) == before

    def test_an_output_in_another_is_the_earlier_set(self, cli):
        write_set("train.mr", shards=3)
        convert = ["convert", "table", save("a.csv", "n\n1\n"), "-o", "Train.mr"]
        assert "--overwrite" in cli(*convert, code=1).err
        cli(*convert, "--overwrite")
        assert names_in() == ["Train.mr", "Train.mr.db", "a.csv"]

    @pytest.mark.parametrize("command", [["repair"], ["convert", "mindrecord"], ["relocate"]])
    def test_an_input_in_another_is_never_replaced(self, cli, command):
        write_set("sets/train.mr")
        before = snapshot(HERE)
        output = ["SETS/", "--move"] if command == ["relocate"] else ["-o", "SETS/Train.mr"]
        cli(*command, "sets/train.mr", *output, "--overwrite", code=None)
        assert snapshot(HERE) == before


@pytest.mark.parametrize("given", ["in", "in/*.csv", "**/*.csv"])
def test_files_are_read_in_code_point_order(cli, given):
    Path("in").mkdir()
    for name in ("a", "B", "_c", "Z"):
        save(f"in/{name}.csv", f"name\n{name}\n")
    cli("convert", "table", given, "-o", "t.mr")
    assert column_in("name") == ["B", "Z", "_c", "a"]


class TestWhatCmdDoesNotExpand:
    @pytest.fixture(autouse=True)
    def home(self, tmp_path, monkeypatch):
        home = tmp_path / "home"
        home.mkdir()
        for name in ("HOME", "USERPROFILE"):
            monkeypatch.setenv(name, str(home))
        return home

    @pytest.mark.parametrize("name", [n for n, _ in commands() if n not in ("mrtool schemas", "mrtool run")])
    def test_every_command_looks_for_matches_at_home(self, cli, home, name):
        parameters = dict(commands())[name].params
        line = name.split()[1:]
        for parameter in filter(lambda parameter: parameter.required, parameters):
            is_input = parameter.param_type_name == "argument"
            line += ["~/absent*"] if is_input else [parameter.opts[0], "out.jsonl"]
        assert f"No file matches {home}" in cli(*line, code=1).err

    @pytest.mark.parametrize(
        ("kind", "prepare"),
        [
            ("images", lambda folder: write_images(folder, "cat/1.jpg", "dog/2.jpg")),
            ("cifar", write_cifar),
            ("coco", write_coco),
            ("voc", write_voc),
            ("mindrecord", lambda folder: write_set(folder / "a.mr", shards=2)),
        ],
    )
    def test_a_match_gives_the_rows_of_its_name(self, cli, home, kind, prepare):
        (home / "data").mkdir()
        prepare(home / "data")
        cli("convert", kind, home / "data", "-o", "named/s.mr")
        cli("convert", kind, "~/d?t*", "-o", "~/matched/s.mr")
        assert snapshot(home / "matched") == snapshot(Path("named"))

    def test_a_pattern_may_match_all_the_files_of_a_set(self, cli, home):
        write_set(home / "a.mr", shards=2)
        assert cli("inspect", "~/a.mr*", "--json").json["rows"] == 12
        assert len(cli("head", "~/a.*", "-n", 12).out.splitlines()) == 12
        cli("repair", "~/a*", "-o", "~/b.mr", "--like", "~/a*")
        cli("export", "~/b*", "--output=~/rows.jsonl")
        cli("relocate", "~/a.mr?", "~/moved/", "--move")
        assert names_in(home / "moved") == ["a.mr0", "a.mr0.db", "a.mr1", "a.mr1.db"]
        assert len((home / "rows.jsonl").read_bytes().splitlines()) == 12
        assert not Path("~").exists()

    def test_an_option_that_reads_a_file_takes_a_pattern(self, cli, home):
        write_idx(home / "pictures", np.zeros((2, 2, 2), np.uint8))
        write_idx(home / "answers", np.array([7, 3], np.uint8))
        save(home / "one.json", '{"label": {"type": "int64"}}')
        convert = ["convert", "mnist", "~/pic*", "--labels", "~/ans*", "--schema", "~/*.json", "-o", "t.mr"]
        cli(*convert)
        assert column_in("label") == [7, 3]
        save(home / "two.json", "{}")
        assert "Name one of them" in cli(*convert, "--overwrite", code=2).err

    def test_an_option_that_writes_a_file_takes_none(self, cli, home):
        write_set("a.mr")
        save(home / "kept.html", "mine")
        cli("inspect", "a.mr", "--html", "~/*.html", code=None)
        assert (home / "kept.html").read_bytes() == b"mine"


class TestReadOnlyFiles:
    @pytest.fixture(autouse=True)
    def _read_only_set(self):
        write_set("old/a.mr", shards=2)
        write_set("new/a.mr", sample_rows(4, first=50), shards=2)
        for path in Path("old").iterdir():
            path.chmod(stat.S_IREAD)

    @pytest.mark.parametrize(
        "line",
        ["convert mindrecord new -o old/a.mr --shards 2", "repair new -o old/a.mr", "relocate new/a.mr old/"],
    )
    def test_they_can_be_overwritten(self, cli, line):
        cli(*line.split(), "--overwrite")
        assert rows_in("old") == rows_in("new")
        assert names_in("old") == names_in("new")

    @pytest.mark.parametrize("destination", ["moved/", "moved/b.mr", "old/b.mr", "moved.zip"])
    def test_they_can_be_moved(self, cli, destination):
        rows = rows_in("old")
        cli("relocate", "old/a.mr", destination, "--move")
        assert [name for name in names_in("old") if not name.startswith("b.mr")] == []
        cli("relocate", destination, "back/")
        assert rows_in("back") == rows

    @pytest.mark.parametrize("output", ["rows.jsonl", "rows.zip"])
    def test_an_export_or_an_archive_can_be_overwritten(self, cli, output):
        def write(source):
            line = ["relocate", source, output] if "zip" in output else ["export", source, "-o", output]
            cli(*line, "--overwrite")
            return Path(output).read_bytes()

        first = write("old")
        Path(output).chmod(stat.S_IREAD)
        assert write("new") != first


@pytest.mark.parametrize("name", ["NUL", "con.mr", "Aux.tar.mr", "COM1", "lpt9.mr", "PRN .mr", "a.mr."])
def test_names_that_windows_cannot_hold_are_refused_everywhere(name):
    """Only the check is called, since under Wine a device's name leads to a port of the host."""
    with pytest.raises(mrtool.UsageError, match="Windows"):
        check_shard_name(name)
    if not IS_WINDOWS:
        for output in (name, f"{name}/a.mr"):
            with pytest.raises(mrtool.UsageError, match="Windows"):
                Naming.for_output(output).paths(1)


@pytest.mark.parametrize(
    "line",
    [
        "convert mindrecord a.mr -o b.mr.",
        "convert mindrecord a.mr -o b./b.mr",
        "repair a.mr -o b.mr.",
        "relocate a.mr b.mr.",
        "relocate a.mr b./",
        "relocate a.mr b./b.mr",
    ],
)
def test_no_command_makes_a_name_that_ends_in_a_dot(cli, line):
    write_set("a.mr")
    assert "Windows drops a dot" in cli(*line.split(), code=2).err
    assert sorted(path.name for path in HERE.iterdir()) == ["a.mr", "a.mr.db"]


@only_on_windows
@pytest.mark.parametrize("name", ["", "b.mr"])
def test_a_move_to_another_drive_is_an_ordinary_move(cli, name):
    if not os.access("D:\\", os.W_OK):
        pytest.skip("needs a drive D:")
    write_set("here/a.mr", shards=2)
    rows = rows_in("here")
    with tempfile.TemporaryDirectory(dir="D:\\") as there:
        cli("relocate", "here/a.mr", f"{there}\\{name}", "--move")
        assert names_in("here") == []
        assert cli("inspect", there, "--json").json["findings"] == []
        cli("convert", "mindrecord", there, "-o", "back.mr")
    assert rows_in("back.mr") == rows


@only_on_windows
@pytest.mark.parametrize("held", ["a.mr1", "a.mr1.db"])
@pytest.mark.parametrize(
    "line",
    [
        "convert mindrecord new -o old/a.mr --overwrite",
        "repair new -o old/a.mr --overwrite",
        "relocate new old/ --overwrite",
        "relocate old/a.mr old/b.mr --move",
        "relocate old/a.mr moved/ --move",
    ],
)
def test_a_set_that_is_open_elsewhere_is_named_and_stays_whole(cli, line, held):
    write_set("old/a.mr", shards=2)
    write_set("new/a.mr", sample_rows(4, first=50), shards=2)
    before = snapshot(Path("old"))
    with Path("old", held).open("rb"):
        assert f"{held} is open in another program" in cli(*line.split(), code=1).err
    assert snapshot(Path("old")) == before
    cli(*line.split())


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    return [sys.executable, "-m", "mrtool"]


def test_a_closed_pipe_is_silent(program):
    write_set("a.mr", sample_rows(5000))
    pipe = subprocess.PIPE
    with subprocess.Popen([*program, "head", "a.mr", "-n", "5000"], stdout=pipe, stderr=pipe) as head:
        assert head.stdout.readline().startswith(b"{")
        head.stdout.close()
        assert (head.stderr.read(), head.wait()) == (b"", 0)


def test_two_workers_end_and_write_the_bytes_of_one(cli, program):
    """On Windows, a worker that reads its stdin while NumPy loads waits for ever."""
    write_idx(Path("in/train-images-idx3-ubyte"), np.zeros((20_000, 28, 28), np.uint8))
    write_idx(Path("in/train-labels-idx1-ubyte"), (np.arange(20_000) % 10).astype(np.uint8))
    convert = ["convert", "mnist", "in/train-images-idx3-ubyte", "--workers"]
    cli(*convert, "1", "-o", "one/a.mr")
    subprocess.run([*program, *convert, "2", "-o", "two/a.mr"], check=True, capture_output=True, timeout=200)
    assert snapshot(Path("two")) == snapshot(Path("one"))
