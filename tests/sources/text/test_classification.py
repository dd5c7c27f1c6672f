import json
import subprocess
import sys

import pytest

import mrtool
from tests.support.needs import PROJECT
from tests.support.text import END, convert, judged, stored, write, write_jsonl

CLASSIFY = ["--schema", "bert-classify", "--seq-len", 6]
NAMED = "text,label\ngood,正面\nbad,负面\nso so, neutral\n"


def test_a_pair_has_segments_and_loses_the_end_of_its_longer_text(cli):
    write("a.tsv", "label\ttext_a\ttext_b\n1\tab\tc\n0\tabcdefg\tc\n")
    result = convert(cli, "a.tsv", *CLASSIFY)
    assert judged() == {
        "input_ids": [[97, 98, END, 99, 0, 0], [97, 98, 99, 100, END, 99]],
        "input_mask": [[1, 1, 1, 1, 0, 0], [1] * 6],
        "segment_ids": [[0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1]],
        "label_ids": [[1], [0]],
    }
    assert "Cut 3 tokens (23.1%) from 1 example" in result.out
    assert "line 3: it has 9 tokens" in convert(cli, "a.tsv", *CLASSIFY, "--overflow", "fail", code=1).err


def test_names_are_numbered_in_sorted_order_and_recorded(cli):
    convert(cli, write("a.csv", NAMED), *CLASSIFY)
    assert stored()["label_ids"] == [[1], [2], [0]]
    assert mrtool.open("o.mr").metadata["classes"] == ["neutral", "正面", "负面"]


def test_names_on_stdin(tmp_path):
    command = [
        sys.executable,
        "-m",
        "mrtool",
        "convert",
        "text",
        "-",
        "--format",
        "csv",
        "--tokenizer",
        "bytes",
    ]
    options = [*map(str, CLASSIFY), "-o", tmp_path / "o.mr"]
    subprocess.run([*command, *options], input=NAMED.encode(), cwd=PROJECT, check=True)
    assert stored(tmp_path / "o.mr")["label_ids"] == [[1], [2], [0]]


def test_given_classes_set_the_numbers(cli):
    convert(cli, write("a.csv", NAMED), *CLASSIFY, "--classes", "负面, neutral,正面,unused")
    assert stored()["label_ids"] == [[2], [0], [1]]
    error = convert(cli, "a.csv", *CLASSIFY, "--classes", "正面,负面", code=1).err
    assert "a.csv, line 4: label is ' neutral', not one of 正面, 负面" in error
    assert "'a' twice" in convert(cli, "a.csv", *CLASSIFY, "--classes", "a,a", code=1).err


@pytest.mark.parametrize("classes", ["names.txt", "map.json", "earlier.mr"])
def test_classes_come_from_a_file_or_a_set_as_for_images(cli, classes):
    write("names.txt", "top 10\ntop 5\n")
    write("map.json", '{"top 5": 1, "top 10": 0}')
    write("a.csv", "text,label\na,top 5\nb,top 10\n")
    mrtool.convert(mrtool.Text("a.csv", tokenizer="bytes"), "earlier.mr", schema="bert-classify")
    convert(cli, write("b.csv", "text,label\na,top 5\n"), *CLASSIFY, "--classes", classes)
    assert stored()["label_ids"] == [[1]]
    assert mrtool.open("o.mr").metadata["classes"] == ["top 10", "top 5"]


def test_classes_name_labels_that_are_numbers_already(cli):
    convert(cli, write("a.csv", "text,label\na,1\nb,0\n"), *CLASSIFY, "--classes", "bad,good")
    assert stored()["label_ids"] == [[1], [0]]
    assert mrtool.open("o.mr").metadata["classes"] == ["bad", "good"]
    convert(cli, "a.csv", *CLASSIFY, "--classes", "1,0")
    assert stored()["label_ids"] == [[0], [1]]


def test_numbers_stay_as_they_are(cli):
    write_jsonl("a.jsonl", ({"q": "a", "y": label} for label in [108, "7", True, 2.0, -1, [3]]))
    convert(cli, "a.jsonl", *CLASSIFY, "--text-column", "q", "--label-column", "y", "--unlabelled=keep")
    assert stored()["label_ids"] == [[108], [7], [1], [2], [-1], [3]]
    assert "classes" not in mrtool.open("o.mr").metadata


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("NA", "--classes"),
        (None, "no label"),
        ("", "no label"),
        (0.5, "whole"),
        ([1, 2], "one label"),
        (2**40, "fit"),
    ],
)
def test_a_bad_label_names_its_line(cli, label, message):
    write_jsonl(
        "a.jsonl", [{"text": "a", "label": 1}, {"text": "b", "label": label}, {"text": "c", "label": 0}]
    )
    error = convert(cli, "a.jsonl", *CLASSIFY, code=1).err
    assert "a.jsonl, line 2" in error
    assert message in error
    convert(cli, "a.jsonl", *CLASSIFY, "--on-error", "skip")
    assert stored()["label_ids"] == [[1], [0]]


def test_a_float_label_takes_decimal_commas(cli):
    schema = json.dumps({"input_ids": {"type": "int32", "shape": [2]}, "label": {"type": "float32"}})
    convert(cli, write("a.csv", "text;label\na;3,5\nb;4\n"), "--schema", schema)
    assert judged()["label"] == [3.5, 4.0]


def test_a_split_keeps_the_share_of_each_label(cli):
    write_jsonl("a.jsonl", ({"text": "a", "label": int(n < 10)} for n in range(100)))
    convert(cli, "a.jsonl", *CLASSIFY, "--split", "train=0.8,val=0.2")
    assert stored("o_val.mr")["label_ids"].count([1]) == 2


def test_a_missing_label_column_lists_the_columns(cli):
    error = convert(cli, write("a.csv", "text,stars\na,1\n"), *CLASSIFY, code=2).err
    assert "text, stars; choose one with --label-column" in error
