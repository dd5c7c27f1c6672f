import base64
import json
import sys

import mrtool
from mrtool import head
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, write_set
from tests.support.images import jpeg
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


def test_start_find_and_numbers(cli, tmp_path):
    rows = [{"s": "Größe" if n % 3 == 0 else "-", "b": b"RAW" * (n == 7) + b"\xff"} for n in range(12)]
    write_set(tmp_path / "x.mr", rows, {"s": {"type": "string"}, "b": {"type": "bytes"}}, shards=4)
    assert cli("head", "x.mr", "--start", 9, "-n", 1, "--numbers", "--fields", "s").json == {
        "#": 9,
        "s": "Größe",
    }
    assert head("x.mr", find="GRÖSSE", start=1, n=2).numbers == (3, 6)
    assert head("x.mr", find="raw").numbers == (7,)
    assert "12 rows" in cli("head", "x.mr", "--start", 12, code=2).err
    with mrtool.open("x.mr") as data:
        chosen = head(data, rows=[7, -1])
    assert (chosen.numbers, plain(chosen)) == ((7, 11), plain([rows[7], rows[11]]))


def test_bytes_are_described_only_on_a_terminal(cli, tmp_path, monkeypatch):
    write_set(tmp_path / "x.mr", [{"image": jpeg()}], {"image": {"type": "bytes"}})
    assert base64.b64decode(cli("head", "x.mr").json["image"]["base64"]) == jpeg()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("head", "x.mr").json["image"].startswith("<JPEG 64×48, ")


def test_any_field_of_ids_is_decoded_and_searched(cli, tmp_path):
    names = ["chosen_input_ids", "chosen_labels", "rejected_input_ids", "other"]
    values = [list(b"QYes"), [-100, *b"Yes"], list(b"QNo"), [*b"hi", -100]]
    rows = [dict.fromkeys(names, (1, 2)), dict(zip(names, values))]
    schema = {name: {"type": "int32", "shape": [-1]} for name in names}
    write_set(tmp_path / "x.mr", rows, schema, metadata={"tokenizer": {"format": "bytes"}})
    spans = [{"text": "Q", "masked": True}, {"text": "Yes", "masked": False}]
    assert cli("head", "x.mr", "--decode", "--find", "qno").json == {
        "chosen_input_ids": {"text": "QYes", "spans": spans},
        "rejected_input_ids": {"text": "QNo"},
    }
    assert cli("head", "x.mr", "--decode", "--fields", "other", "--start", 1).json == {"text": "hi"}
    assert head("x.mr", find="yes").numbers == (1,)
