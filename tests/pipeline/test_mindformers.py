"""Names that MindFormers' loaders find. tests/trainers gives the printed YAML to the loaders themselves."""

import json
import re
from pathlib import Path

import pytest
import yaml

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
    assert 'column_names: ["input_ids", "labels", "loss_mask", "position_ids"]\n' in result.out
    cli("convert", "mindrecord", "x", "-o", "y/b.mindrecord", "--shards", 2)
    assert shards("y") == ["b-0.mindrecord", "b-1.mindrecord"]
    text("x/a.mindrecord", "--overwrite")
    assert shards("x") == ["a.mindrecord"]


@pytest.mark.parametrize("name", ["a.mr", "a.mindrecord{shard}"])
def test_no_lines_are_given_to_a_loader_that_would_miss_a_shard(text, name):
    result = text(f"x/{name}", "--shards", 2)
    assert "column_names" not in result.out
    assert not result.err


def test_the_lines_name_only_the_training_shards_of_a_folder_that_has_others(cli):
    given = write("a.txt", "\n".join(map(str, range(100)))), "--tokenizer", "bytes", "--seq-len", 4
    options = "--schema", "mcore-pretrain", "--split", "val=0.2,train=0.8", "--shards", 2
    result = cli("convert", "text", *given, "-o", "x/a.mindrecord", *options)
    [files] = re.findall(r"dataset_files: (.*)", result.out)
    assert [Path(path).name for path in json.loads(files)] == ["a_train-0.mindrecord", "a_train-1.mindrecord"]
    assert not result.err


def test_only_a_named_schema_brings_the_lines_of_a_config(cli):
    given = write("a.txt", "0123456789"), "--tokenizer", "bytes", "--seq-len", 4, "--json"
    named = cli("convert", "text", *given, "-o", "a.mindrecord", "--schema", "pretrain").json
    assert "train_dataset: &train_dataset" in named["trainer_config"]
    assert not cli("convert", "text", *given, "-o", "b.mindrecord", "--trainer", "pretrain").json[
        "trainer_config"
    ]
    assert not cli("convert", "mindrecord", "a.mindrecord", "-o", "c.mindrecord", "--json").json[
        "trainer_config"
    ]


@pytest.mark.parametrize(("schema", "is_legacy"), [("pretrain", True), ("mcore-pretrain", False)])
def test_the_yaml_names_the_models_and_their_length(text, schema, is_legacy):
    lines = text("a.mindrecord", "--json", schema=schema).json["trainer_config"]
    assert f"use_legacy: {is_legacy}" in lines[0]
    graph = yaml.safe_load("\n".join(lines).partition("# MindFormers in PyNative mode")[0])
    assert graph["model"]["model_config"]["seq_length"] == 4
    assert graph["train_dataset_task"]["dataset_config"]["drop_remainder"]
    assert len(graph["parallel"]["dataset_strategy"]) == len(graph["train_dataset"]["input_columns"])
