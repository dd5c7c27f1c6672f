"""`--weights`, and sets whose tokens must not meet."""

from collections import Counter
from pathlib import Path

import pytest

import mrtool
from tests.support.judge import write_with_mindspore
from tests.support.text import GPT2, judged, model, stored, write_jsonl


@pytest.fixture
def mix(cli):
    for name, numbers in (("a.mr", range(20)), ("b.mr", range(100, 180))):
        with mrtool.Writer(name, {"n": {"type": "int32"}}, shards=2) as writer:
            writer.write_batch({"n": list(numbers)})
    return lambda weights, *options, code=0: cli(
        "convert", "mindrecord", "a.mr", "b.mr", "--weights", weights, "-o", "o.mr", "--overwrite", *options, code=code
    )  # fmt: skip


def test_each_set_gives_its_share_and_the_summary_says_how(mix):
    summary = mix("0.7,0.3").out
    numbers = judged()["n"]
    assert Counter(Counter(n for n in numbers if n < 100).values()) == {3: 10, 4: 10}
    assert Counter(Counter(n for n in numbers if n >= 100).values()) == {1: 30}
    assert {n < 100 for n in numbers[:20]} == {True, False}
    assert "a.mr gives 70 rows (70.0%); its 20 are repeated 3.50 times" in summary
    assert "b.mr gives 30 rows (30.0%); 50 of its 80 (62.5%) are left out" in summary


def test_only_the_seed_decides_the_rows(mix):
    def made(*options):
        mix(*options)
        return Path("o.mr").read_bytes()

    assert made("7,3", "--workers", 2) == made("0.7,0.3", "--workers", 1)
    first = set(stored()["n"])
    mix("7,3", "--seed", 1)
    assert set(stored()["n"]) != first


@pytest.mark.parametrize("limit", [10, 1000])
def test_a_limit_sets_the_size_of_the_mixture(mix, limit):
    mix("1,4", "--limit", limit)
    assert Counter(n < 100 for n in stored()["n"]) == {True: limit // 5, False: limit * 4 // 5}


@pytest.mark.parametrize("weights", ["1", "1,2,3", "1,0", "1,-1", "1,nan", "1,inf", "a,b", ""])
def test_weights_that_cannot_be_meant_are_refused(mix, weights):
    assert "--weights" in mix(weights, code=2).err


def test_repeated_rows_are_never_split_into_training_and_validation(mix):
    assert "same row in several parts" in mix("1,1", "--split", "train=0.9,val=0.1", code=2).err


def sft(cli, output, schema, seq_len, *options, tokenizer="bytes", code=0):
    path = write_jsonl("c.jsonl", [{"input_ids": [1, 2, 3], "labels": [-100, 2, 3]}])
    options = ["--schema", schema, "--seq-len", seq_len, "--tokenizer", tokenizer, *options]
    return cli("convert", "text", path, "-o", output, *options, code=code)


@pytest.mark.parametrize("difference", ["shifts of the labels", "tokenizers"])
def test_sets_that_differ_in_shift_or_tokenizer_are_neither_merged_nor_joined(cli, difference):
    sft(cli, "a.mr", "sft", 7)
    other, tokenizer = (("sft", 7), model(GPT2)) if difference == "tokenizers" else (("sft-glm4", 8), "bytes")
    assert difference in sft(cli, "b.mr", *other, "--like", "a.mr", tokenizer=tokenizer, code=2).err
    sft(cli, "b.mr", *other, tokenizer=tokenizer)
    for options in ([], ["--weights", "1,1"]):
        assert difference in cli("convert", "mindrecord", "a.mr", "b.mr", "-o", "o.mr", *options, code=1).err
    sft(cli, "c.mr", "sft", 7, "--like", "a.mr")
    cli("convert", "mindrecord", "a.mr", "c.mr", "-o", "o.mr")


def test_the_shift_of_another_writers_set_is_read_from_its_rows(cli):
    sft(cli, "a.mr", "sft", 7)
    sft(cli, "b.mr", "sft-glm4", 8)
    shifted = mrtool.open("b.mr")
    write_with_mindspore("theirs.mr", shifted.schema, list(shifted))
    assert "different shifts" in sft(cli, "c.mr", "sft", 7, "--like", "theirs.mr", code=2).err
    assert "different shifts" in cli("convert", "mindrecord", "a.mr", "theirs.mr", "-o", "o.mr", code=1).err
    cli("convert", "mindrecord", "b.mr", "theirs.mr", "-o", "o.mr")
