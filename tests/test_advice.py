"""An input that leaves doubt stops the run, with a working command for each way to read it."""

import pickle
import subprocess
import sys

import pytest

import mrtool
from mrtool._util.shell import command
from mrtool.checks.class_doubts import doubt_about_shares, doubt_about_values
from mrtool.cli.convert.shared import _command_for
from mrtool.errors import Advice
from tests.support.images import write_images

UNCLEAR = ("train/cat/1.jpg", "val/cat/1.jpg", "extra/cat/1.jpg")


def test_each_reading_is_the_users_whole_command(cli, follow, tmp_path):
    write_images(tmp_path / "my pets", *UNCLEAR)
    given = "convert", "images", "my pets", "--output=a.mr", "--shards", 1, "--verify", "--layout", "auto"
    assert cli(*given, code=1).err.splitlines()[1:3] == [
        "If they are parts, such as train and test:",
        '  mrtool convert images "my pets" -o a.mr --layout splits --shards 1 --verify',
    ]
    assert [[row["label"] for row in rows] for rows in follow(*given)] == [[0], [0, 1, 2]]


def test_python_callers_get_arguments(tmp_path):
    with pytest.raises(mrtool.DataError, match='classes:\n  layout="classes"') as caught:
        mrtool.convert(mrtool.Images(write_images(tmp_path / "in", *UNCLEAR)), "a.mr")
    readings = pickle.loads(pickle.dumps(caught.value)).advice
    assert [reading.options for reading in readings] == [{"layout": "splits"}, {"layout": "classes"}]
    assert str(Advice("", "Coco", ["a.json"], skip_crowds=True)) == 'mrtool.Coco("a.json", skip_crowds=True)'


@pytest.mark.parametrize(
    ("reading", "line"),
    [
        (Advice("", header=False, fill=None), "table a b -o x --type n=int32 --no-header"),
        (Advice("", types={"m": "json"}), "table a b -o x --type n=int32 --type m=json --fill 0"),
        (Advice("", "Voc", ["c d"], zero_based=True), 'voc "c d" -o x --zero-based'),
    ],
)
def test_a_reading_adds_replaces_and_removes_options(cli, reading, line):
    cli("--version")
    given = {"paths": ["a", "b"], "output": "x", "types": {"n": "int32"}, "fill": {"*": "0"}}
    assert _command_for(reading, "Table", given) == f"mrtool convert {line}"


def test_the_shell_gives_back_each_word():
    words = ["a b", "{split}.mr", "a,b", "_!_", "$HOME", "R&D", "it's", 'a "b"', "a b\\", "*", "|", ""]
    line = command(sys.executable, "-c", "import sys; print(sys.argv[1:])", *words)
    assert subprocess.check_output(line, shell=True, text=True).strip() == str(words)


@pytest.mark.parametrize(
    ("sign", "labels"),
    [
        ("paths", ["a_mask.png", "labels/b.txt"]),
        ("boxes", ["1,2,30,40,0", "5,5,20,20,1 8,8,50,50,0"]),
        ("boxes", ["moss 0 1 9 9", "0 0.5 0.5 0.1 0.2"]),
        ("lists", ["0,1,0", "1,0,1"]),
        ("lists", ["5 1", "16", "0"]),
        ("lists", ["['cat']", '{"name": "cat"}']),
        ("lists", ["Edema|Mass", "No Finding", "Hernia"]),
        ("lists", ["scab", "rust", "scab rust", "healthy"]),
        ("lists", ["猫，狗", "猫"]),
        ("scores", ["3.5", "4", "0.25"]),
        ("text", ["007", "7", "0421"]),
        ("text", ["A dog runs on the grass .", "Two men sit on a bench"]),
        (None, ["001", "002", "-1"]),
        (None, ["sea lion", "sea turtle", "lion", "Boeing 737", "737-800", "/a/abbey", "001.Black_footed"]),
        (None, ["tench, Tinca tinca", "goldfish, Carassius auratus"]),
        (None, [f"{colour} {thing}" for colour in "abcdef" for thing in "uvwxyz"]),
    ],
)
def test_labels_that_are_no_classes(sign, labels):
    doubt = doubt_about_values(dict.fromkeys(labels, 1))
    assert (doubt and doubt.sign) == sign


@pytest.mark.parametrize(
    ("sign", "parts"),
    [
        ("unique", {"": {f"n{number}": 1 for number in range(20)}}),
        ("disjoint", {"train": {"cat": 2}, "val": {"cat": 1}, "test": {"images": 2}}),
        (None, {"": {f"n{number}": 1 + number % 2 for number in range(20)}}),
        (None, {"train": {"cat": 1, "dog": 1}, "val": {"dog": 1}, "test": {}}),
    ],
)
def test_rows_that_are_spread_oddly(sign, parts):
    doubt = doubt_about_shares(parts)
    assert (doubt and doubt.sign) == sign
