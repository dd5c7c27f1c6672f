"""The schemas of MindFormers' current models."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool.inputs.reader import Reader
from mrtool.sources.text import conversation_packer
from mrtool.sources.text.bins import fill_rows
from tests.support.needs import need_module
from tests.support.text import END, GPT2, convert, judged, model, stored, write, write_jsonl

NO = -100
PACKED = ["--schema", "mcore-sft-packed", "--seq-len"]


def schema(width, *names, **sizes):
    sizes = {**dict.fromkeys(names, width), **sizes}
    return json.dumps({name: {"type": "int32", "shape": [size]} for name, size in sizes.items()})


def ready(lengths):
    """Conversation n says only the id n + 1, and learns all but its first token."""
    ids = [[n + 1] * length for n, length in enumerate(lengths)]
    return [{"input_ids": own, "labels": [NO, *own[1:]]} for own in ids]


def pack(cli, records, *options, code=0):
    return convert(cli, write_jsonl("c.jsonl", records), *options, "--pad-id", 0, tokenizer=None, code=code)


def sums(cli, *options, **more):
    need_module("jinja2")
    path = write_jsonl("c.jsonl", [{"prompt": f"{n}+1=", "completion": n + 1} for n in range(3)])
    return convert(cli, path, *options, **more)


def test_no_token_is_lost_as_a_label_between_rows(cli):
    convert(
        cli, write("a.txt", "ab\ncdef\ng"), "--schema", "mcore-pretrain", "--seq-len", 4, "--keep-remainder"
    )
    assert judged() == {
        "input_ids": [[97, 98, END, 99], [100, 101, 102, END], [103, END, 0, 0]],
        "labels": [[98, END, 99, 100], [101, 102, END, 103], [END, NO, NO, NO]],
        "loss_mask": [[1, 1, 1, 1], [1, 1, 1, 1], [1, 0, 0, 0]],
        "position_ids": [[0, 1, 2, 3]] * 3,
    }


def test_a_conversation_a_row_has_shifted_labels_and_much_padding_gets_advice(cli):
    assert "--schema mcore-sft-packed" not in sums(cli, "--schema", "mcore-sft", "--seq-len", 7).out
    assert {name: rows[0] for name, rows in judged().items()} == {
        "input_ids": [*b"0+1=1", END, 0],
        "labels": [NO, NO, NO, ord("1"), END, NO, NO],
        "loss_mask": [0, 0, 0, 1, 1, 0, 0],
        "position_ids": list(range(7)),
    }
    assert "--schema mcore-sft-packed fills" in sums(cli, "--schema", "mcore-sft").out


def test_a_packed_row_keeps_its_conversations_apart(cli):
    assert "2 conversations, 5 tokens, 28.6% padding" in pack(cli, ready([2, 3]), *PACKED, 7).out
    assert judged() == {
        "input_ids": [[1, 1, 2, 2, 2, 0, 0]],
        "labels": [[1, NO, 2, 2, NO, NO, NO]],
        "loss_mask": [[1, 0, 1, 1, 0, 0, 0]],
        "position_ids": [[0, 1, 0, 1, 2, 0, 1]],
        "actual_seq_len": [[2, 5] + [7] * 126],
    }


def test_a_conversation_longer_than_a_row_is_cut_and_counted_or_refused(cli):
    assert "Cut 2 tokens" in pack(cli, ready([6, 2]), *PACKED, 4, "--overflow", "truncate").out
    assert stored()["labels"] == [[1, 1, 1, NO], [2, NO, NO, NO]]
    assert (
        "c.jsonl, line 1: it has 6 tokens"
        in pack(cli, ready([6]), *PACKED, 4, "--overflow", "fail", code=1).err
    )


def test_labels_that_are_shifted_already_are_not_shifted_twice(cli):
    records = [{"input_ids": [1, 2, 3], "labels": [2, 3, NO]}]
    assert "shifted already" in pack(cli, records, *PACKED, 8, code=1).err


@given(st.lists(st.integers(1, 20), max_size=60), st.integers(1, 6))
def test_each_sequence_gets_one_row_that_has_room_for_it(lengths, most):
    rows = list(fill_rows(lengths, 20, most))
    assert sorted(place for row in rows for place in row) == list(range(len(lengths)))
    assert all(len(row) <= most and sum(lengths[place] for place in row) <= 20 for row in rows)


def test_windows_leave_little_padding_and_the_same_bytes_for_any_tasks_and_workers(cli, monkeypatch):
    monkeypatch.setattr(conversation_packer, "WINDOW_TOKENS", 0)
    lengths = np.random.default_rng(0).lognormal(3.3, 0.8, 3000).astype(int).clip(2, 256).tolist()
    counts = pack(cli, ready(lengths), *PACKED, 256, "--workers", 1, "--json").json["counts"]
    assert counts["padding"] < 0.02 * counts["tokens"]
    assert np.bincount(np.ravel(stored()["input_ids"])).tolist() == [counts["padding"], *lengths]
    expected, tasks = Path("o.mr").read_bytes(), Reader.tasks
    monkeypatch.setattr(
        Reader, "tasks", lambda reader, columns=None, size=0, inner=(): tasks(reader, columns, 100_000, inner)
    )
    pack(cli, ready(lengths), *PACKED, 256, "--workers", 2)
    assert Path("o.mr").read_bytes() == expected


def test_a_bad_record_stops_packing_or_is_skipped(cli):
    records = [*ready([2, 2]), {"input_ids": [3], "labels": "x"}]
    assert "c.jsonl, line 3" in pack(cli, records, *PACKED, 4, code=1).err
    assert "Skipped 1 record" in pack(cli, records, *PACKED, 4, "--on-error", "skip").err
    assert stored()["input_ids"] == [[1, 1, 2, 2]]


def test_head_and_the_report_show_where_conversations_end(cli):
    sums(cli, *PACKED, 32)
    spans = cli("head", "o.mr", "--decode").json["spans"]
    assert [span["text"] for span in spans if span.get("ends")] == [f"{n}<|endoftext|>" for n in (1, 2, 3)]
    assert [span["text"] for span in spans if span["masked"]] == ["0+1=", "1+1=", "2+1="]
    cli("inspect", "o.mr", "--html", "o.html")
    page = Path("o.html").read_text("utf-8")
    assert "3 conversations end in it" in page
    assert page.count('class="end"') == 3


def test_an_own_schema_of_documents_gets_ends_and_positions_that_restart(cli):
    path, fields = write("a.txt", "a\nbc\ndefgh"), ("input_ids", "labels", "loss_mask", "position_ids")
    assert "like mcore-pretrain" in convert(cli, path, "--schema", schema(5, *fields, actual_seq_len=3)).err
    columns = judged()
    assert columns["labels"] == [[END, *b"bc", END, ord("d")], [*b"efgh", END]]
    assert columns["position_ids"] == [[0, 1, 0, 1, 2], [0, 1, 2, 3, 4]]
    assert columns["actual_seq_len"] == [[2, 5, 5], [5, 5, 5]]
    crowded = convert(cli, path, "--schema", schema(8, *fields, actual_seq_len=2), code=1)
    assert "it needs 3 entries in actual_seq_len" in crowded.err


def test_an_own_schema_of_conversations_is_packed_if_it_has_the_ends(cli):
    sums(cli, "--schema", schema(20, "input_ids", "labels", "loss_mask"))
    assert [row[3:6] for row in stored()["labels"]] == [[ord(n), END, NO] for n in "123"]
    result = sums(cli, "--schema", schema(20, "input_ids", "labels", actual_seq_len=3))
    assert stored()["actual_seq_len"] == [[6, 12, 20], [6, 20, 20]]
    assert "1 row reached the most conversations" in result.out
    unmarked = ["--schema", schema(20, "input_ids", "labels"), "--trainer", "mcore-sft-packed"]
    assert "cannot tell packed conversations apart" in sums(cli, *unmarked, code=2).err


@pytest.mark.parametrize("name", ["text", "mcore-pretrain"])
def test_ready_made_ids_beyond_the_vocabulary_stop_the_run(cli, name):
    path = write_jsonl("a.jsonl", [{"input_ids": [1, END, 257, 9000]}])
    assert "id-out-of-range" in convert(cli, path, "--schema", name, "--seq-len", 2, code=1).err


def test_chatml_on_a_tokenizer_without_its_tokens_gets_a_note(cli):
    options = ["--schema", "mcore-sft", "--chat-template", "chatml"]
    assert "learns it as plain text" in sums(cli, *options, tokenizer=model(GPT2)).err
