import json

from mrtool import head
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, write_set
from tests.support.judge import plain


def test_rows_come_in_order_across_shards(cli, tmp_path):
    write_set(tmp_path / "x.mr", shards=4)
    assert list(map(json.loads, cli("head", "x.mr", "-n", 7).out.splitlines())) == sample_rows(7)
    assert plain(head("x.mr2", 100)) == sample_rows(12)
    assert cli("head", "x.mr", "-n", 0).out == ""
    assert cli("head", "x.mr", "-n", 1, "--fields", "label").out == '{"label": 0}\n'


def test_a_fault_further_on_does_not_hide_the_first_rows(cli, tmp_path):
    case = copy_case("truncated", tmp_path)
    assert plain(head(case.path, 3)) == case.rows[:3]
    assert "mrtool inspect" in cli("head", case.path, "-n", 64, code=1).err


def test_decoding(cli, tmp_path):
    ids = {"type": "int32", "shape": [4]}
    rows = [{"input_ids": list(b"Q:\x1bA"), "labels": [-100, -100, *b"\x1bA"]}]
    write_set(tmp_path / "x.mr", rows, {"input_ids": ids, "labels": ids})
    assert "--tokenizer" in cli("head", "x.mr", "--decode", code=1).err
    printed = cli("head", "x.mr", "--tokenizer", "bytes")
    assert "\x1b" not in printed.out
    spans = [{"text": "Q:", "masked": True}, {"text": "\x1bA", "masked": False}]
    assert printed.json == {"text": "Q:\x1bA", "spans": spans}


def test_wrong_options(cli, tmp_path):
    write_set(tmp_path / "x.mr")
    assert "0 or more" in cli("head", "x.mr", "-n", -1, code=2).err
    assert "ids, label" in cli("head", "x.mr", "--fields", "lable", code=2).err
