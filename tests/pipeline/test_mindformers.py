"""Names that MindFormers' loaders find. tests/trainers gives the printed YAML to the loaders themselves."""

import json
import re
from pathlib import Path

import pytest

import mrtool
from tests.support.text import judged, write


@pytest.fixture
def text(cli):
    def convert(output, *options, schema="mcore-pretrain"):
        path = write("a.txt", "0123456789" * 10)
        options = ["--tokenizer", "bytes", "--schema", schema, "--seq-len", 4, *options]
        return cli("convert", "text", path, "-o", output, *options)

    return convert


def shards(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.suffix != ".db")


def test_shards_of_the_current_schemas_keep_their_suffix(cli, text):
    result = text("x/a.mindrecord", "--shards", 3)
    assert not result.err
    assert shards("x") == [f"a-{n}.mindrecord" for n in range(3)]
    assert len(judged("x/a-0.mindrecord")["labels"]) == len(mrtool.open("x/a.mindrecord")) == 25
    assert result.out.endswith('column_names: ["input_ids", "labels", "loss_mask", "position_ids"]\n')
    cli("convert", "mindrecord", "x", "-o", "y/b.mindrecord", "--shards", 2)
    assert shards("y") == ["b-0.mindrecord", "b-1.mindrecord"]
    text("x/a.mindrecord", "--overwrite")
    assert shards("x") == ["a.mindrecord"]


@pytest.mark.parametrize(
    ("schema", "name", "warning"),
    [
        ("mcore-pretrain", "a.mr", "MindFormers would not find a.mr0"),
        ("mcore-pretrain", "a.mindrecord{shard}", "PyNative loader would not find a.mindrecord0"),
        ("pretrain", "a.mindrecord", "PyNative loader would not find a.mindrecord0"),
        ("text", "a.mr", "MindFormers would not find a.mr0"),
    ],
)
def test_a_name_that_a_loader_misses_gets_advice_that_works(text, schema, name, warning):
    result = text(f"x/{name}", "--shards", 2, schema=schema)
    assert warning in result.err
    assert "PyNative mode" not in result.out
    assert not text("y/" + re.search(r'-o "(.*?)"', result.err)[1], "--shards", 2, schema=schema).err


def test_a_validation_part_in_the_same_folder_gets_advice_that_works(text):
    options = ["--split", "val=0.2,train=0.8", "--shards", 2]
    result = text("x/a.mindrecord", *options)
    assert "as one set with a_" in result.err
    [files] = re.findall(r"dataset_files: (.*)", result.out)
    assert [Path(path).name for path in json.loads(files)] == ["a_train-0.mindrecord", "a_train-1.mindrecord"]
    assert not text("y/" + re.search(r'-o "(.*?)"', result.err)[1], *options).err


def test_sets_that_were_made_one_by_one_are_noticed_too(text):
    text("x/books.mindrecord")
    assert not text("x/news.mindrecord").err
    text("x/dev/a.mindrecord")
    assert "as one set with dev" in text("x/code.mindrecord").err


@pytest.mark.parametrize(("schema", "is_legacy"), [("pretrain", True), ("mcore-pretrain", False)])
def test_the_yaml_names_the_models_and_their_length(text, schema, is_legacy):
    lines = text("a.mindrecord", "--json", schema=schema).json["trainer_config"]
    assert lines[0].endswith(f"use_legacy: {is_legacy}, seq_length: 4")
