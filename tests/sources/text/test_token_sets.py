"""A set of tokens as the input: it gives the rows that its own input would have given."""

import json

import numpy as np
import pytest

import mrtool
from mrtool.errors import DataError, UsageError
from tests.support.files import write_set
from tests.support.needs import need_module
from tests.support.text import END, stored, write, write_jsonl

LINES = ["one long line that goes on over several rows", "b", "exactly 8", "the last"]
CHATS = [{"instruction": "Q" * n, "output": "A" * (9 - n)} for n in (1, 5, 3)]


def convert(source, output, schema, seq_len, **options):
    options = {"keep_remainder": True, **options} if "pretrain" in schema else options
    mrtool.convert(mrtool.Text(source, seq_len=seq_len, **options), output, schema=schema, workers=1)
    return stored(output)


@pytest.mark.parametrize("first", ["pretrain", "mcore-pretrain", "gpt2"])
@pytest.mark.parametrize("second", ["pretrain", "mcore-pretrain", "gpt2", "text"])
def test_documents_get_another_layout(first, second):
    path = write("a.txt", "\n".join(LINES))
    convert(path, "a.mindrecord", first, 5, tokenizer="bytes")
    assert convert("a.mindrecord", "b.mr", second, 7) == convert(path, "c.mr", second, 7, tokenizer="bytes")
    assert mrtool.open("b.mr").metadata == mrtool.open("c.mr").metadata


@pytest.mark.parametrize("first", ["sft", "sft-qwen2", "sft-glm4", "mcore-sft", "mcore-sft-packed"])
@pytest.mark.parametrize("second", ["sft", "mcore-sft-packed"])
def test_conversations_keep_their_masks_and_lose_their_padding(first, second):
    path, options = write_jsonl("a.jsonl", CHATS), {"tokenizer": "bytes", "chat_template": "chatml"}
    convert(path, "in/a.mindrecord", first, 170, pad_id=END, **options)
    assert convert("in", "b.mr", second, 300) == convert(path, "c.mr", second, 300, pad_id=END, **options)
    assert mrtool.open("b.mr").metadata == mrtool.open("c.mr").metadata


@pytest.mark.parametrize("layout", ["pretrain", "mcore-pretrain", "gpt2"])
@pytest.mark.parametrize(("chosen", "options"), [({"where": "row!=1"}, {}), ({}, {"drop_duplicates": True})])
def test_rows_on_both_sides_of_a_gap_are_not_joined(layout, chosen, options):
    convert(write("a.txt", "a" * 30 + "b" * 30), "a.mindrecord", layout, 5, tokenizer="bytes")
    mrtool.convert(mrtool.MindRecord("a.mindrecord", **chosen), "b.mindrecord", workers=1, **options)
    with pytest.raises(DataError, match="cannot be put together"):
        convert("b.mindrecord", "c.mr", "text", 99)


@pytest.mark.parametrize("layout", ["pretrain", "mcore-pretrain"])
def test_no_document_goes_on_from_one_merged_set_into_the_next(layout):
    for name in "ab":
        path = write(f"{name}.txt", "x" * 13)
        convert(path, f"in/{name}.mr", layout, 5, tokenizer="bytes", keep_remainder=False)
    mrtool.convert(mrtool.MindRecord("in"), "all.mr", workers=1)
    assert convert("all.mr", "c.mr", "text", 99) == convert("in", "d.mr", "text", 99)


def test_rows_that_a_function_gave_are_not_joined():
    convert(write("a.txt", "a" * 30), "a.mr", "pretrain", 5, tokenizer="bytes")
    with mrtool.open("a.mr") as data:
        mrtool.convert(mrtool.Rows(dict, data), "b.mr", workers=1)
    with pytest.raises(DataError, match="cannot be put together"):
        convert("b.mr", "c.mr", "text", 99)


def test_a_set_can_be_excluded():
    for name in ("train", "val"):
        convert(write(f"{name}.txt", name), f"in/{name}.mr", "pretrain", 5, tokenizer="bytes")
    mrtool.convert(mrtool.Text("in"), "b.mr", exclude=["val*"], workers=1)
    assert stored("b.mr") == stored("in/train.mr")


def test_an_export_as_parquet_is_such_a_set_too():
    need_module("pyarrow")
    path = write("a.txt", "\n".join(LINES))
    convert(path, "a.mr", "mcore-pretrain", 5, tokenizer="bytes")
    mrtool.export("a.mr", "a.parquet")
    assert convert("a.parquet", "b.mr", "pretrain", 7) == convert(
        path, "c.mr", "pretrain", 7, tokenizer="bytes"
    )


def test_a_document_whose_end_was_left_out_gets_no_end_token():
    convert(write("a.txt", "ab\ncdefgh"), "a.mr", "pretrain", 5, tokenizer="bytes", keep_remainder=False)
    assert convert("a.mr", "b.mr", "pretrain", 7)["input_ids"] == [[*b"ab", END, *b"cde", 0, 0]]


def test_a_lone_pad_before_an_append_is_no_token():
    for text in ("abc", "de"):
        source = mrtool.Text(write("a.txt", text), "bytes", seq_len=4, keep_remainder=True)
        mrtool.convert(source, "a.mr", schema="pretrain", append=True, workers=1)
    mrtool.export("a.mr", "m.idx")
    assert np.fromfile("m.bin", "<u2").tolist() == [*b"abc", END, *b"de", END]
    assert convert("a.mr", "b.mr", "pretrain", 6)["input_ids"] == [[*b"abc", END, *b"de", END]]


def test_documents_that_cannot_be_put_together_stop_the_run():
    source = mrtool.Text(write("a.txt", "\n".join(LINES)), "bytes", seq_len=5)
    mrtool.convert(source, "shuffled.mr", schema="pretrain", shuffle=True)
    mrtool.convert(source, "continued.mr", schema="text")
    for name in ("shuffled.mr", "continued.mr"):
        with pytest.raises(DataError, match="cannot be put together"):
            convert(name, "b.mr", "pretrain", 7)


def test_loss_masks_are_not_dropped_unasked(follow):
    convert(write_jsonl("a.jsonl", CHATS), "a.mr", "sft", 99, tokenizer="bytes", chat_template="chatml")
    assert follow(
        "convert", "text", "a.mr", "-o", "b.mr", "--schema", "pretrain", "--seq-len", 9, seen="masks"
    )
    with pytest.raises(UsageError, match="holds tokens already"):
        convert("a.mr", "b.mr", "sft", 99, chat_template="chatml")


def test_another_writers_set_is_read_with_the_ids_that_the_user_names(tmp_path):
    rows = [{"input_ids": [5, 6, 2]}, {"input_ids": [7, 8, 9]}, {"input_ids": [4, 2, 3]}]
    write_set(tmp_path / "a.mr", rows, {"input_ids": {"type": "int32", "shape": [3]}})
    found = convert("a.mr", "b.mr", "pretrain", 8, eos_id=2, pad_id=0)
    assert found["input_ids"] == [[5, 6, 2, 7, 8, 9, 4, 2, 3]]


@pytest.mark.parametrize("schema", ["pretrain", "mcore-pretrain", "text", "mcore-sft", "mcore-sft-packed"])
def test_convert_and_inspect_give_the_same_lengths(schema):
    records = [{"input_ids": [1] * n + [2], "labels": [1] * n + [2]} for n in range(1, 201)]
    options = {"keep_remainder": True} if "pretrain" in schema else {}
    seq_len = 256 if "sft" in schema else 203 if schema == "text" else 64
    source = mrtool.Text(write_jsonl("a.jsonl", records), seq_len=seq_len, eos_id=2, pad_id=0, **options)
    lengths = mrtool.convert(source, "a.mr", schema=schema).lengths
    assert (lengths.documents, lengths.median, lengths.p90, lengths.p99, lengths.longest) == (
        200,
        101,
        181,
        199,
        201,
    )
    assert (lengths.fitting[128], lengths.fitting[256]) == (127 / 200, 1)
    assert mrtool.inspect("a.mr").tokens.documents == lengths


def test_a_dry_run_samples_every_file_and_says_so(cli, monkeypatch):
    monkeypatch.setattr("mrtool.sources.text.text_plan._SAMPLE_BYTES", 1000)
    names = [write_jsonl(f"{n}.jsonl", [{"text": "a" * n}] * 2000) for n in (10, 90)]
    command = "convert", "text", *names, "--tokenizer", "bytes", "-o", "a.mr", "--dry-run"
    shown = cli(*command).out
    assert "sample" in shown
    assert "Nothing was cut" not in shown
    assert "longest 90 tokens" in shown
    assert cli(*command, "--json").json["lengths"]["documents"] < 4000


@pytest.mark.parametrize("writer", ["ours", "shuffled", "another"])
def test_inspect_finds_the_documents_that_packed_sets_share(cli, tmp_path, writer):
    random = np.random.default_rng(0)
    texts = [[*random.integers(3, 5000, 60).tolist(), 2] for _ in range(90)]
    for name, some in (("a", texts[:50]), ("b", texts[:39:-1]), ("c", texts[50:])):
        source = mrtool.Text(
            write_jsonl("t.jsonl", [{"input_ids": ids} for ids in some]), seq_len=511, eos_id=2
        )
        mrtool.convert(source, f"{name}.mr", schema="pretrain", shuffle=writer == "shuffled")
        if writer == "another":
            rows = [{"input_ids": ids} for ids in stored(f"{name}.mr")["input_ids"]]
            write_set(tmp_path / f"{name}2.mr", rows, {"input_ids": {"type": "int32", "shape": [512]}})

    def shared(*names):
        paths = [f"{name}{'2' * (writer == 'another')}.mr" for name in names]
        return "shared-rows" in json.dumps(cli("inspect", *paths, "--duplicates", "--json").json)

    assert shared("b", "c")
    assert not shared("a", "c")


def test_a_packed_set_is_split_by_its_documents(follow):
    convert(write("a.txt", "\n".join(map(str, range(100)))), "a.mr", "pretrain", 8, tokenizer="bytes")
    [rows] = follow(
        "convert", "mindrecord", "a.mr", "-o", "b.mr", "--split", "x=0.5,y=0.5", seen="several parts"
    )
    assert {len(row["input_ids"]) for row in rows} == {9}
