import bz2
import gzip
import json
import lzma
import subprocess
import sys
from pathlib import Path

import pytest

import mrtool
from mrtool.sources.text.source import Text
from tests.support.needs import PROJECT, need_module
from tests.support.text import END, convert, judged, stored, texts, unpadded, write, write_jsonl

LINES = ["第一行，中文。", " second, indented", "007", "又是中文的一行", "还有最后一行"]
PLAIN = "\n".join(LINES) + "\n"
RECORDS = [{"id": number, "text": line} for number, line in enumerate(LINES)]


def ids_field(shape):
    return {"type": "int32", "shape": shape}


def test_a_line_is_a_document_and_a_long_one_continues(cli):
    result = convert(cli, write("a.txt", "abc\n\n  \nabcdef\nabcd"), "--seq-len", 4, "--verify")
    assert judged() == {
        "input_ids": [[97, 98, 99, 0], [97, 98, 99, 100], [101, 102, 0, 0], [97, 98, 99, 100]],
        "attention_mask": [[1, 1, 1, 0], [1, 1, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]],
    }
    for told in [
        "3 documents, 13 tokens, 18.8% padding",
        "1 document went on",
        "Nothing was cut",
        "blank lines: 2",
    ]:
        assert told in result.out


def test_what_is_truncated_is_counted(cli):
    result = convert(cli, write("a.txt", "ab\nabcdefgh\n"), "--seq-len", 3, "--overflow", "truncate")
    assert texts() == ["ab", "abc"]
    assert "Cut 5 tokens (50.0%) from 1 document" in result.out


def test_overflow_can_be_an_error_that_names_the_line(cli):
    options = [write("a.txt", "abc\n\nabcd\nb\n"), "--seq-len", 3, "--overflow", "fail"]
    assert "a.txt, line 3: it has 4 tokens" in convert(cli, *options, code=1).err
    assert not Path("o.mr").exists()
    convert(cli, *options, "--on-error", "skip")
    assert texts() == ["abc", "b"]


def test_gpt2_starts_each_document_but_not_each_row_with_the_end_token(cli):
    convert(cli, write("a.txt", "abcd\ne"), "--schema", "gpt2", "--seq-len", 3)
    rows = unpadded(judged(), "target_sos_ids", "target_sos_mask")
    assert rows == [[END, 97, 98], [99, 100], [END, 101]]


def test_a_start_token_can_be_added_to_every_row(cli):
    convert(cli, write("a.txt", "abc"), "--seq-len", 3, "--bos-id", "^", "--pad-id", 200)
    assert stored()["input_ids"] == [[94, 97, 98], [94, 99, 200]]


def test_a_document_of_many_chunks_comes_back_whole(cli):
    line = "".join(map(str, range(150_000)))
    assert (
        convert(cli, write("a.txt", f"x\n{line}\ny"), "--seq-len", 1000, "--json").json["counts"]["documents"]
        == 3
    )
    first, *middle, last = texts()
    assert (first, "".join(middle), last) == ("x", line, "y")


def test_a_line_past_the_limit_is_refused(cli):
    write("a.txt", "a\n" + "word " * 3_400_000)
    assert "a.txt, line 2: the record is over 16.0 MiB" in convert(cli, "a.txt", code=1).err


def test_the_counts_are_those_of_the_rows_within_the_limit(cli):
    counts = convert(cli, write("a.txt", "a\nbcd\ne\n"), "--seq-len", 2, "--limit", 2, "--json").json[
        "counts"
    ]
    assert (counts["documents"], counts["tokens"], counts["padding"]) == (2, 3, 1)


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("bom.txt", PLAIN.replace("\n", "\r\n").encode("utf-8-sig"), []),
        ("wide.txt", PLAIN.encode("utf-16"), []),
        ("gbk.txt", PLAIN.encode("gbk"), ["--encoding", "gbk"]),
        ("gbk.txt", PLAIN.encode("gbk"), []),
        ("a.txt.gz", gzip.compress(PLAIN.encode()), []),
        ("a.txt.bz2", bz2.compress(PLAIN.encode()), []),
        ("a.jsonl.xz", lzma.compress("\n".join(map(json.dumps, RECORDS)).encode()), []),
        ("a.json", json.dumps(RECORDS, indent=2).encode(), []),
        ("a.csv", "".join(f'x;"{line}"\n' for line in ["body", *LINES]).encode(), ["--text-column", "body"]),
        (
            "a.tsv",
            "".join(f"x\t{line}\n" for line in LINES).encode(),
            ["--no-header", "--text-column", "column_2"],
        ),
        ("a.csv", PLAIN.encode(), ["--format", "text"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_way_of_saving_gives_the_same_rows(cli, name, data, options):
    Path(name).write_bytes(data)
    convert(cli, name, *options)
    assert texts() == LINES


def test_parquet_and_zstandard(cli):
    table = need_module("pyarrow").Table.from_pylist(RECORDS)
    need_module("pyarrow.parquet").write_table(table, "a.parquet")
    Path("b.txt.zst").write_bytes(need_module("zstandard").compress(PLAIN.encode()))
    assert "Not read: column id" in convert(cli, "a.parquet", "b.txt.zst").out
    assert texts() == LINES * 2


@pytest.mark.parametrize(
    ("document", "expected"), [("paragraph", ["a\nb", "c", "d"]), ("file", ["a\nb\n\nc\n", "d"])]
)
@pytest.mark.parametrize("given", ["books", "books/*.txt"])
def test_paragraphs_and_files_as_documents(cli, given, document, expected):
    Path("books").mkdir()
    for name, text in [("1.txt", "a\nb\n\nc\n"), ("2.txt", "d"), (".DS_Store", "litter")]:
        write(f"books/{name}", text)
    convert(cli, given, "--document", document)
    assert texts() == expected


def test_stdin(tmp_path):
    command = [sys.executable, "-m", "mrtool", "convert", "text", "-", "--tokenizer", "bytes"]
    subprocess.run([*command, "-o", tmp_path / "o.mr"], input=PLAIN.encode(), cwd=PROJECT, check=True)
    assert texts(tmp_path / "o.mr") == LINES


def test_bad_records_are_named_and_empty_ones_counted(cli):
    write_jsonl(
        "a.jsonl", [{"text": "a"}, {"text": [5]}, {"text": ""}, {"x": 1}, {"text": "\ud83d"}, {"text": "b"}]
    )
    assert "a.jsonl, line 2: text is [5], which is not text" in convert(cli, "a.jsonl", code=1).err
    result = convert(cli, "a.jsonl", "--on-error", "skip", "--rejects", "r.jsonl")
    assert texts() == ["a", "b"]
    assert "empty documents: 1" in result.out
    rejects = list(map(json.loads, Path("r.jsonl").read_text("utf-8").splitlines()))
    assert [reject["where"] for reject in rejects] == [f"a.jsonl, line {line}" for line in (2, 4, 5)]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", '{"input_ids": [5, 6, 70000]}\n{"input_ids": [7]}', []),
        ("a.jsonl", '{"input_ids": [5, 6, 70000]}\n{"input_ids": [7]}', ["--text-column", "input_ids"]),
        ("a.jsonl", '{"t": [5, 6, 70000]}\n{"t": [0, 7], "attention_mask": [0, 1]}', ["--ids-column", "t"]),
        ("a.csv", 'n,input_ids\n1,"[5, 6, 70000]"\n2,7\n', []),
        ("a.txt", "5 6 70000\n7\n", ["--ids-column", "text"]),
    ],
)
def test_ready_made_ids_need_no_tokenizer(cli, name, content, options):
    convert(cli, write(name, content), "--seq-len", 4, "--pad-id", 1, *options, tokenizer=None)
    assert stored()["input_ids"] == [[5, 6, 70000, 1], [7, 1, 1, 1]]


def test_ready_made_ids_get_the_end_token_only_once(cli):
    write_jsonl("a.jsonl", [{"ids": [9, 1, 9]}, {"ids": []}, {"ids": [2]}])
    convert(cli, "a.jsonl", "--schema", "pretrain", "--seq-len", 4, "--eos-id", 9, tokenizer=None)
    assert stored()["input_ids"] == [[9, 1, 9, 2, 9]]
    convert(cli, "a.jsonl", "--seq-len", 3, "--bos-id", 9, "--pad-id", 0, tokenizer=None)
    assert unpadded(stored()) == [[9, 1, 9], [9, 2]]
    convert(cli, "a.jsonl", "--schema", "gpt2", "--seq-len", 3, "--eos-id", 9, tokenizer=None)
    assert unpadded(stored(), "target_sos_ids", "target_sos_mask") == [[9, 1, 9], [9, 2]]


@pytest.mark.parametrize("ids", [[1.5], [True], [-1], [2**31], [[1]], "one", None])
def test_what_is_no_list_of_ids_is_refused(cli, ids):
    write_jsonl("a.jsonl", [{"ids": [1]}, {"ids": ids}])
    assert "a.jsonl, line 2" in convert(cli, "a.jsonl", code=1).err


def test_a_printed_schema_keeps_its_layout(cli):
    write("s.json", cli("schemas", "gpt2").out)
    options = ["--schema", "s.json", "--seq-len", 2, "--tokenizer", "bytes", "-o", "o.mindrecord"]
    assert not cli("convert", "text", write("a.txt", "a"), *options).err
    assert stored("o.mindrecord")["target_sos_ids"] == [[END, 97]]


def test_a_schema_of_the_users_own_sets_names_types_and_width(cli):
    schema = {"x": {"type": "int64", "shape": [3]}, "m": {"type": "float32", "shape": [3]}}
    maps = ["--map", "x=input_ids", "--map", "m=attention_mask"]
    assert "filled like text" in convert(cli, write("a.txt", "ab"), "--schema", json.dumps(schema), *maps).err
    assert judged() == {"x": [[97, 98, 0]], "m": [[1.0, 1.0, 0.0]]}


def test_rows_of_variable_shape_are_not_padded(cli):
    schema = json.dumps({"target_sos_ids": ids_field([-1]), "target_sos_mask": ids_field([-1])})
    assert "not padded" in convert(cli, write("a.txt", "a\nbcd"), "--schema", schema, "--seq-len", 3).err
    assert judged() == {
        "target_sos_ids": [[END, 97], [END, 98, 99], [100]],
        "target_sos_mask": [[1, 1], [1, 1, 1], [1]],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--seq-len", 0], "--seq-len must be from 1"),
        (["--seq-len", 1, "--bos-id", 1], "no room for text"),
        (["--overflow", "wrap"], "one of continue, truncate, skip, fail"),
        (["--schema", "sft", "--overflow", "continue"], "one of truncate, skip, fail"),
        (["--keep-remainder"], "but with mcore-pretrain, pretrain"),
        (["--schema", "mnist"], "is not for text"),
        (["--trainer", "bert"], "--trainer is one of bert-classify, gpt2"),
        (["--text-column", "body"], "columns are id, text"),
        (["--eos-id", "</s>"], "neither a number nor a known token"),
        (["--pad-id", "-1"], "must be from 0"),
        (["--encoding", "idna"], "no encoding 'idna'"),
        (["--lowercase"], "go with a vocab.txt"),
        (["--map", "input_ids=text"], "--text-column"),
        (["--schema", json.dumps({"input_ids": ids_field([8])}), "--seq-len", 4], "fixes rows at 8"),
        (["--schema", json.dumps({"input_ids": ids_field([8, 2])})], "token ids need"),
        (["--schema", json.dumps({"ids": ids_field([8]), "input_mask": ids_field([9])})], "the shape of ids"),
        (["--schema", json.dumps({"input_mask": ids_field([8])})], "no field for the token ids"),
    ],
)
def test_wrong_usage_is_explained(cli, options, message):
    assert message in convert(cli, write_jsonl("a.jsonl", RECORDS), *options, code=2).err


def test_text_needs_a_tokenizer(cli):
    assert "needs --tokenizer" in convert(cli, write("a.txt", "a"), tokenizer=None, code=2).err


def test_the_python_api(tmp_path):
    source = Text(write(tmp_path / "a.txt", PLAIN), tokenizer="bytes", seq_len=32)
    result = mrtool.convert(source, tmp_path / "o.mr")
    assert (result.rows, result.counts["tokens"]) == (5, len("".join(LINES).encode()))
    assert texts(tmp_path / "o.mr") == LINES


def test_a_unit_of_plain_text_is_not_silently_ignored_for_records(cli):
    assert "plain text only" in convert(cli, write_jsonl("a.jsonl", RECORDS), "--document", "file").err
