"""`convert table` on CSV and JSON."""

import json
import math
from pathlib import Path

import pytest

import mrtool
from mrtool import Table
from tests.support.files import snapshot
from tests.support.images import mask_png
from tests.support.judge import mindspore_rows, plain
from tests.support.tables import column_in, jsonl, rows_in, save, types_in


def test_awkward_values_survive_and_mindspore_reads_them(table):
    result = table(
        "a.csv",
        'code,word,id,price,ids,span\n007,NA,9007199254740993,1.5,"[1, 2]",[1]\n'
        '12,null,-9223372036854775808,2,"[3, 4]","[0.5, 2]"\n+86,,0,1e-3,"[5, 6]",[3]\n',
    )
    assert plain(mindspore_rows("t.mr")) == [
        {"code": "007", "word": "NA", "id": 2**53 + 1, "price": 1.5, "ids": [1, 2], "span": [1.0]},
        {"code": "12", "word": "null", "id": -(2**63), "price": 2.0, "ids": [3, 4], "span": [0.5, 2.0]},
        {"code": "+86", "word": "", "id": 0, "price": 0.001, "ids": [5, 6], "span": [3.0]},
    ]
    assert (types_in()["ids"], types_in()["span"]) == (("int64", 2), ("float64", -1))
    assert "float64 [-1]" in result.out


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2 ", "-3"], [1, 2, -3]),
        (["1", ".5", "5.", "+1.5", "inf"], [1.0, 0.5, 5.0, 1.5, math.inf]),
        *[(cells, cells) for cells in (
            ["1", "high"], ["1", "1_000"], ["1", "１２"], ["1", "true"], ["1", "0x10"], ["1", "1e999"], ["nan", "inf"],
            ["1", str(2**63)], ["0.5", str(2**53 + 1)], ["[1]", "x"], ["[1]", "2"], ["1", "[2]"], ["1", "9" * 5000],
        )],
    ],
)  # fmt: skip
def test_a_column_is_numbers_only_if_every_cell_stays_what_it_is(table, cells, expected):
    table("a.csv", "k,a\n" + "".join(f"x,{cell}\n" for cell in cells))
    assert list(map(repr, column_in("a"))) == list(map(repr, expected))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, 2.5, "-Infinity"], ("float64",), [1, 2.5, -math.inf]),
        ([True, False], ("int32",), [1, 0]),
        (["1", "2"], ("string",), ["1", "2"]),
        ([7, "007", True], ("string",), ["7", "007", "true"]),
        ([1, 2**64], ("string",), ["1", str(2**64)]),
        ([[0.5], [2**53 + 1]], ("string",), ["[0.5]", f"[{2**53 + 1}]"]),
        ([{"k": "中"}, ["a"], []], ("string",), ['{"k": "中"}', '["a"]', "[]"]),
        ([[[1], [2, 3]]], ("string",), ["[[1], [2, 3]]"]),
        ([{"base64": "AP8="}], ("bytes",), [b"\0\xff"]),
        ([[[1, 2]], [[3, 4], [5, 6]]], ("int64", -1, 2), None),
        ([[[1], [2]], [[3, 4], [5, 6]]], ("int64", 2, -1), None),
        ([[True, False]], ("int32", 2), [[1, 0]]),
    ],
)
def test_what_json_values_become(table, values, kind, expected):
    table("a.jsonl", jsonl(*({"a": value} for value in values)))
    assert (types_in()["a"], column_in("a")) == (kind, expected or values)


def test_a_type_that_changes_in_the_last_row_of_a_large_file_is_seen(table):
    padding = "x" * 500
    text = "n,code,ids,pad\n" + f"1,2,[3],{padding}\n" * 9000 + '1.5,A7,"[3, 4]",x\n'
    result = table("a.csv", text, "--workers", "2")
    assert "because of 'A7' (a.csv, line 9002)" in result.err
    data = mrtool.open("t.mr")
    assert plain([data[0], data[-1]]) == [
        {"n": 1.0, "code": "2", "ids": [3], "pad": padding},
        {"n": 1.5, "code": "A7", "ids": [3, 4], "pad": "x"},
    ]
    data.close()
    before = snapshot(Path())
    table("a.csv", text, "--workers", "1")
    assert snapshot(Path()) == before


def test_an_empty_number_is_an_error_unless_it_is_filled(table):
    text = "k,a,b\nx,1,2\ny,,3\n"
    assert "a.csv, line 3, field a: a value is empty; --fill a=VALUE" in table("a.csv", text, code=1).err
    assert not Path("t.mr").exists()
    assert "empty values filled in a: 1" in table("a.csv", text, "--fill", "-1").out
    assert column_in("a") == [1, -1]
    table("a.csv", text, "--fill", "nan")
    assert (math.isnan(column_in("a")[1]), types_in()["b"]) == (True, ("int64",))
    assert "whose values are numbers" in table("a.csv", text, "--fill", "none", code=2).err


def test_gaps_in_json_are_filled_by_column(table):
    text = jsonl({"s": "x", "v": [1, None], "never": None}, {"n": 2, "s": None, "v": []})
    assert "line 1, field v" in table("a.jsonl", text, code=1).err
    result = table("a.jsonl", text, "--fill", "0", "--fill", "s=", "--fill", "n=9")
    assert rows_in() == [{"s": "x", "v": [1, 0], "n": 9}, {"s": "", "v": [0, 0], "n": 2}]
    assert "hold no value and are left out: never" in result.err


def test_bad_records_are_skipped_counted_and_listed(table):
    text = jsonl({"v": [1, 2]}, {"v": "oops"}, {"v": [3, 4]}, {"v": []}, {"v": [5, 6]}) + "{\n"
    result = table("a.jsonl", text, "--on-error", "skip", "--rejects", "bad.out", "--json")
    assert (result.json["skipped"], column_in("v")) == (3, [[1, 2], [3, 4], [5, 6]])
    places = [json.loads(line)["where"] for line in Path("bad.out").read_text().splitlines()]
    assert places == [f"a.jsonl, line {line}" for line in (2, 4, 6)]


def test_forbidden_names_are_mapped_without_collisions(table):
    text = "unit price,unit_price,unit-price,价格,名字,Café (€)\n1,2,3,4,5,6\n"
    result = table("a.csv", text, "--map", "name=名字")
    expected = {"unit_price_2": 1, "unit_price": 2, "unit_price_3": 3, "column_4": 4, "name": 5, "Cafe": 6}
    assert plain(mindspore_rows("t.mr")) == [expected]
    assert "'价格' to column_4" in result.err
    assert mrtool.open("t.mr").metadata["columns"]["column_4"] == "价格"


def test_columns_can_swap_names(table):
    table("a.csv", "a,b\n1,x\n", "--map", "a=b", "--map", "b=a")
    assert rows_in() == [{"a": "x", "b": 1}]


def test_a_schema_is_saved_edited_and_given_back(table):
    text = 'my id,n,grid\n007,1.0,"[1, 2, 3, 4]"\n'
    table("a.csv", text, "--save-schema", "s.json", "--dry-run")
    table("a.csv", text, "--save-schema", "s.json", "--dry-run")
    document = json.loads(Path("s.json").read_text())
    document["schema"].update(
        my_id={"type": "int32"}, n={"type": "int32"}, grid={"type": "float32", "shape": [2, 2]}
    )
    save("s.json", json.dumps(document))
    table("a.csv", text, "--schema", "s.json")
    assert plain(mindspore_rows("t.mr")) == [{"my_id": 7, "n": 1, "grid": [[1, 2], [3, 4]]}]
    assert "may have been edited" in table("a.csv", text, "--save-schema", "s.json", code=1).err
    assert json.loads(Path("s.json").read_text()) == document


@pytest.mark.parametrize(
    "cell", ["1.5", "1.00000000000000000001", "1e-999", "3000000000", "nan", "x", "1e999"]
)
def test_a_declared_integer_takes_nothing_that_it_would_change(table, cell):
    assert "line 3, field a" in table("a.csv", f"a\n1\n{cell}\n", "--type", "a=int32", code=1).err


def test_a_declared_integer_is_exact_however_it_is_spelt(table):
    table("a.csv", "a\n9007199254740993.0\n1e3\n0.0\n", "--type", "a=int64")
    assert column_in("a") == [2**53 + 1, 1000, 0]


def test_decimal_commas(table):
    table("a.csv", "a;b\n1,5;1,250\n-2;3,000\n")
    assert rows_in() == [{"a": 1.5, "b": 1.25}, {"a": -2, "b": 3}]
    assert "--decimal" in table("a.csv", "a;b\nx;1,250\n", code=1).err
    assert "--decimal" in table("a.csv", "a;b\nx;1,250\n", "--type", "b=float32", code=1).err
    for mark, value in [(",", 1.25), (".", "1,250")]:
        table("a.csv", "a;b\nx;1,250\n", "--decimal", mark)
        assert column_in("b") == [value]


def test_what_may_not_be_a_decimal_mark_stays_text(table):
    assert "because of '1.25'" in table("a.csv", "a;b\n1,5;1.25\n2;3\n").err
    assert column_in("b") == ["1.25", "3"]
    assert "add --decimal ," in table("a.tsv", "a\tlabels\nx\t8,20\ny\t3\n").err
    assert column_in("labels") == ["8,20", "3"]


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "$5", "(5)", "5%", "１２"])
def test_formatted_numbers_stay_text_with_a_note(table, cell):
    assert "save them unformatted" in table("a.tsv", f"k\ta\nx\t{cell}\n").err
    assert column_in("a") == [cell]


def test_files_of_both_conventions_convert_together(cli):
    cli("convert", "table", save("a.csv", "k,a\nx,1.5\n"), save("b.csv", "a;k\n2,5;y\n"), "-o", "t.mr")
    assert column_in("a") == [1.5, 2.5]


def test_a_name_with_a_dot_is_not_sought_inside_a_cell(cli):
    save("in/a.csv", "x;x.y\n1;2\n")
    save("in/b.csv", "x;z\n3;4\n")
    cli("convert", "table", "in", "-o", "t.mr", "--fill", 0)
    assert column_in("x_y") == [2, 0]


def test_a_palette_mask_whose_ids_a_trainer_would_not_get_stops_the_run(follow):
    mask = mask_png([[0, 1]], [0, 0, 0, 128, 0, 0])
    save("a.png", mask)
    command = "convert", "table", save("a.csv", "mask\na.png\n"), "--load", "mask", "-o", "t.mr"
    assert follow(*command, seen="convert masks") == [[{"mask": mask}]]


def test_a_column_of_paths_is_loaded_from_beside_its_table(cli):
    for part in "ab":
        save(f"in/{part}/pics/1.bin", part * 3)
        save(f"in/{part}/list.csv", "file,label\npics/1.bin,0\ngone.bin,1\npics\\1.bin,2\npics,3\n")
    arguments = (
        "convert",
        "table",
        "in",
        "-o",
        "t.mr",
        "--load",
        "file",
        "--map",
        "image=file",
        "--workers",
        "1",
    )
    assert "list.csv, line 3, field image: there is no file" in cli(*arguments, code=1).err
    cli(*arguments, "--on-error", "skip", "--workers", "2")
    assert plain(mindspore_rows("t.mr")) == [
        {"image": p * 3, "label": n} for p in (b"a", b"b") for n in (0, 2)
    ]
    cli(*arguments, "--on-error", "skip", "--root", "in/b", "--overwrite", "--exclude", "a/pics")
    assert column_in("image") == [b"bbb"] * 4


def test_paths_are_never_stored_as_bytes_by_mistake(table):
    schema = '{"file": {"type": "bytes"}}'
    assert "--load file" in table("a.csv", "file\na.csv\n", "--schema", schema, code=1).err
    table("a.csv", "file\na.csv\n", "--schema", schema, "--load", "file")
    assert column_in("file") == [b"file\na.csv\n"]


def test_columns_are_selected_and_dropped(table):
    for options in (["--select", "a,c"], ["--drop", "b"]):
        table("a.csv", "a,b,c\n1,,3\n4,5,6\n", *options)
        assert rows_in() == [{"a": 1, "c": 3}, {"a": 4, "c": 6}]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    "option",
    [
        "--select x",
        "--drop x",
        "--load x",
        "--type x=int32",
        "--fill x=1",
        "--map y=x",
        '--schema {"x":{"type":"int32"}}',
    ],
)
def test_an_unknown_column_is_wrong_usage_and_the_columns_are_listed(table, name, option):
    text = "a,b\n1,2\n" if name == "a.csv" else jsonl({"a": 1, "b": 2})
    assert "columns are a, b" in table(name, text, *option.split(), code=2).err


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", ""), ("a.csv", "a,b\n"), ("a.json", "[]"), ("a.jsonl", "{\n")]
)
def test_a_table_without_rows_is_refused(table, name, text):
    assert "no row" in table(name, text, code=1).err


def test_stdin_is_read_twice_from_a_copy(cli, pipe_in):
    pipe_in(b"a;b\n1;x\n")
    cli("convert", "table", "-", "-o", "t.mr")
    assert rows_in() == [{"a": 1, "b": "x"}]
    assert sorted(snapshot(Path())) == ["t.mr", "t.mr.db"]


def test_a_wide_table_is_read_by_mindspore():
    names = ["label", *(f"pixel{number}" for number in range(1100))]
    path = save("a.csv", ",".join(names) + "\n" + ",".join(map(str, range(1101))) + "\n")
    mrtool.convert(Table(path), "t.mr")
    assert plain(mindspore_rows("t.mr")) == [dict(zip(names, range(1101)))]


def test_a_key_with_half_a_character_is_recorded_as_its_escape(cli):
    save("a.jsonl", b'{"\\ud800": 1}\n')
    cli("convert", "table", "a.jsonl", "-o", "a.mr")
    assert mrtool.open("a.mr").metadata["columns"] == {"column_1": "\\ud800"}
