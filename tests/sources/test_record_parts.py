"""Held-out rows never reach the set for training, however the input names its parts."""

import json
from pathlib import Path

import pytest

import mrtool
from tests.support.judge import plain
from tests.support.tables import save

CLASSIFY = "--tokenizer", "bytes", "--seq-len", 16, "--schema", "bert-classify"


def write(name, *rows):
    return save(name, "".join(json.dumps(row) + "\n" for row in rows))


def numbers_by_part(source):
    result = mrtool.convert(mrtool.Table(source), "out/a.mr", workers=1)
    sets = {Path(written.paths[0]).stem: plain(mrtool.open(written.paths[0])) for written in result.sets}
    return {name.partition("_")[2]: [row["n"] for row in rows] for name, rows in sets.items()}


@pytest.mark.parametrize(
    ("train", "other", "part"),
    [
        ("split=train/a", "split=test/a", "test"),
        ("train_sft/a", "test_sft/a", "test"),
        ("train/a", "testA/a", "testa"),
        ("KDDTrain+", "KDDTest+", "test"),
        ("mytrain", "myval", "val"),
        ("train", "holdout", "holdout"),
        ("data_tr", "data_te", "test"),
        ("devicetrain", "devicetest", "test"),
    ],
)
def test_names_that_differ_in_a_role_tell_parts(train, other, part):
    write(f"in/{train}.jsonl", {"n": 0})
    write(f"in/{other}.jsonl", {"n": 1})
    assert numbers_by_part("in") == {"train": [0], part: [1]}


@pytest.mark.parametrize(
    "names", [("constraint", "contest", "latest"), ("all", "device", "latest"), ("a_en", "a_te", "a_tr")]
)
def test_words_that_merely_hold_a_role_tell_none(names):
    for n, name in enumerate(names):
        write(f"in/{name}.jsonl", {"n": n})
    assert numbers_by_part("in") == {"": [0, 1, 2]}


@pytest.mark.parametrize(("whole", "held_out"), [("all", "imdb_test"), ("device", "device_test")])
def test_a_held_out_file_is_not_merged_with_its_twin(follow, whole, held_out):
    write(f"in/{whole}.jsonl", {"n": 0})
    write(f"in/{held_out}.jsonl", {"n": 1})
    assert follow("convert", "table", "in", "-o", "a.mr", seen=held_out)[0] == [{"n": 0}]


@pytest.mark.parametrize(
    ("column", "values", "parts"),
    [
        ("is_train", [1, 0], {"train": [0], "test": [1]}),
        ("is_test", [True, False], {"train": [1], "test": [0]}),
        ("split", ["TRAIN", "train", "test"], {"train": [0, 1], "test": [2]}),
        ("kind", ["train", "test", "unsup"], {"train": [0], "test": [1], "unsup": [2]}),
        ("meta", [{"split": "train"}, {"split": "val"}], {"train": [0], "val": [1]}),
        ("team", ["dev", "test"], {"": [0, 1]}),
        ("mode", ["train", "bus"], {"": [0, 1]}),
    ],
)
def test_a_column_tells_parts_by_its_name_and_values(column, values, parts):
    assert numbers_by_part(write("a.jsonl", *({"n": n, column: v} for n, v in enumerate(values)))) == parts


def test_a_file_for_training_may_hold_a_part_of_its_own():
    write("in/train.jsonl", {"n": 0, "split": "train"}, {"n": 1, "split": "val"})
    write("in/test.jsonl", {"n": 2, "split": "test"})
    assert numbers_by_part("in") == {"train": [0], "val": [1], "test": [2]}


def test_folds_are_converted_one_at_a_time(follow):
    for fold in (0, 1):
        write(f"in/fold{fold}/train.jsonl", {"n": fold})
        write(f"in/fold{fold}/test.jsonl", {"n": 1 - fold})
    (rows,) = follow("convert", "table", "in", "-o", "a.mr", seen="fold1")
    assert [row["n"] for row in rows] == [0]


def test_minus_one_in_every_test_row_is_no_class(cli):
    write("in/train.jsonl", {"text": "a", "label": "good"}, {"text": "b", "label": "bad"})
    write("in/test.jsonl", {"text": "c", "label": -1})
    cli("convert", "text", "in", *CLASSIFY, "-o", "a.mr")
    assert mrtool.open("a_train.mr").metadata["classes"] == ["bad", "good"]
    assert [row["label_ids"] for row in plain(mrtool.open("a_test.mr"))] == [[-1]]


@pytest.mark.parametrize(("part", "own"), [("dev", {}), ("test", {"Label": 1})])
def test_labels_that_a_part_should_have_are_never_made_up(cli, part, own):
    write("in/train.jsonl", {"text": "a", "label": 0}, {"text": "b", "label": 1})
    write(f"in/{part}.jsonl", {"text": "c", **own})
    assert "no label" in cli("convert", "text", "in", *CLASSIFY, "-o", "a.mr", code=1).err


def test_minus_one_among_the_labels_of_a_table_is_no_class(follow):
    write("a.jsonl", *({"n": n, "label": label} for n, label in enumerate([0, 1, 2, -1])))
    found = follow("convert", "table", "a.jsonl", "-o", "a.mr", seen="-1")
    assert [[row["label"] for row in rows] for rows in found] == [[0, 1, 2], [0, 1, 2, -1]]


def test_a_part_whose_columns_mean_something_else_can_be_left_out(cli, follow):
    save("in/train.tsv", "".join(f"it was {n} of 9\t{'good' if n % 2 else 'bad'}\n" for n in range(9)))
    save("in/test.tsv", "qid\ttext_a\n" + "".join(f"{n}\tyes, it was {n}\n" for n in range(9)))
    columns = "--no-header", "--text-column", "column_1", "--label-column", "column_2"
    rows = follow("convert", "text", "in", *CLASSIFY, *columns, "-o", "a.mr", seen="test.tsv")[0]
    assert [row["label_ids"] for row in rows] == [[n % 2] for n in range(9)]
