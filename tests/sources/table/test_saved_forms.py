"""Tables as spreadsheets, NumPy and `datasets` save them, and first rows that leave doubt."""

import datetime
import json
from pathlib import Path

import pytest

import mrtool
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import need_module
from tests.support.tables import column_in, jsonl, read, rows_in, save, types_in


def readings(follow, text, seen):
    found = follow("convert", "table", save("a.csv", text), "-o", "t.mr", seen=seen)
    return [[list(row.values()) for row in rows] for rows in found]


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("天气,有雨\n交通,封路\n天气,转晴\n", "also a value"),
        ("good,film,1\nbad,play,0\nfine,book,1\n", "also a value"),
        ("a,It was a fine film.\nb,We left before the end!\nc,Nobody liked it much.\n", "a sentence"),
        ("天气真是很好,正面\n真是太差了,负面\n一点不好吃,负面\n", "a phrase"),
        ("good,film,1\nbad,play,0\nfine,book,0\n", "a number"),
        ("a/1.jpg,cat\na/2.jpg,dog\na/3.jpg,owl\n", "a path"),
        ("2024-01-02,rain\n2024-01-03,sun\n2024-01-04,fog\n", "a date"),
        ("5.1,3.5,a\n4.9,3.0,b\n4.7,3.2,c\n", "numbers"),
    ],
)
def test_a_first_row_of_data_stops_the_run(follow, text, seen):
    as_data, as_header = readings(follow, text, seen)
    assert (len(as_data), as_data[1:]) == (3, as_header)


@pytest.mark.parametrize(
    "text",
    [
        "word,n\nword,5\nthe,9\n",
        "text,label\ntext,a\nb,label\n",
        "How did you like the film?,Who\nwell,me\nnot,you\n",
        "town,size\nRome,NA\nOslo,7\n",
        "town,code\nRome,A12\nOslo,7\n",
        "x,y\na,b\nx,y\nc,d\n",
        "用户评论内容,倾向\n这家店的菜很好吃,正面\n服务态度太差了吧,负面\n",
        "question,A,B,C,answer\nwho,A,B,C,B\nwhy,x,y,z,C\n",
        ",题干,A\n0,选哪个,A\n1,是什么,水\n",
    ],
)
def test_a_plain_header_is_taken_unasked(table, text):
    table("a.csv", text, "--fill=0")
    assert len(rows_in()) == 2


@pytest.mark.parametrize("first", ["b,unlabeled", "c,缺考", "a,absent"])
def test_a_stray_word_in_the_first_record_is_no_second_header(table, first):
    table("a.csv", f"group,mark\n{first}\na,1\nd,0\n")
    assert len(rows_in()) == 3


def test_a_header_that_nothing_bears_out_is_noted(table):
    assert "--no-header" in table("a.csv", "pos,great film\nneg,awful\nneg,dull\n").err
    assert "--no-header" not in table("a.csv", "src,tgt\ncat,chat\ndog,chien\n").err


def test_naming_a_column_settles_the_header(table):
    table("a.csv", "pos,tag\npos,a\nneg,b\n", "--select", "tag")
    assert column_in("tag") == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("t,speed\ns,m/s2\n1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("who,mark\n姓名,分数\na,2\nb,4\n", [["a", 2], ["b", 4]]),
        ("who,where,\n,city,street\na,b,c\nd,e,f\n", [["a", "b", "c"], ["d", "e", "f"]]),
        ("a,a,b\nx,y,z\n1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("text,label\n文本,标签\na,b\nc,d\n", [["a", "b"], ["c", "d"]]),
    ],
)
def test_a_header_of_two_rows_stops_the_run(follow, text, rows):
    from_second, as_data = readings(follow, text, "--header-line")
    assert (from_second, len(as_data)) == (rows, 3)


def test_notes_name_each_file(cli):
    for name, title in [("a", "Report"), ("b", "Report"), ("c", ""), ("d", "Other")]:
        save(f"in/{name}.csv", f"{title}\n\nx,y\n1,2\n")
    notes = cli("convert", "table", "in", "-o", "t.mr").err.replace("\\", "/").splitlines()
    assert [note.split(": ")[1] for note in notes] == ["in/a.csv, in/b.csv", "in/d.csv"]


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("delimiter", ["_!_", "::", "，", " | ", "\t\t"])
def test_a_delimiter_may_be_long(small_steps, delimiter, size):
    cells = [["1", '"湖面" 结冰!'], ["2", "a,b:"], ["", "c"]] * 9
    save("a.txt", "".join(delimiter.join(row) + "\r\n" for row in cells))
    found = read("a.txt", size, "csv", delimiter=delimiter, header=False)
    assert [list(row.values()) for row in found.rows] == cells


def test_a_long_delimiter_in_every_line_is_recognised(table):
    assert "took '_!_'" in table("a.txt", "1_!_a,b_!_\n2_!_c_!_d\n", "--no-header").err
    assert column_in("column_2") == ["a,b", "c"]


def test_a_long_delimiter_outranks_a_short_one_inside_a_value(table):
    table("a.dat", "1::Heat::Action|Crime\n2::Up::Kids|Comedy\n", "--no-header")
    assert column_in("column_3") == ["Action|Crime", "Kids|Comedy"]
    table("a.csv", "## Intro\n## Usage\n", "--no-header")
    assert column_in("column_1") == ["## Intro", "## Usage"]


def test_a_path_inside_a_column_is_loaded(table):
    save("a.bin", "abc")
    table("a.jsonl", jsonl({"audio": {"path": "a.bin"}}), "--load", "audio.path")
    assert column_in("audio_path") == [b"abc"]


def test_lists_as_numpy_prints_them(table, follow):
    table(
        "a.csv", 'a,b,c\n[ 12 340],"[[1. 0.]\n [1.e-05 2.5]]","[np.int64(1)]"\n[7 8],[[1 2] [3 4]],[ True]\n'
    )
    assert rows_in()[0] == {"a": [12, 340], "b": [[1, 0], [1e-5, 2.5]], "c": [1]}
    table("a.csv", 'a,b,c\n[not a list],"[1,5 2,5]",[007 1]\n', "--header-line", 1)
    assert set(types_in().values()) == {("string",)}
    assert readings(lambda *a, **k: follow(*a, "--overwrite", **k), "a\n[0 1 ... 9]\n", "lost") == [
        [["[0 1 ... 9]"]]
    ]


def test_uneven_lists_and_nulls(table):
    table(
        "a.jsonl", jsonl({"g": [[1, 2]], "n": None}, {"g": [[None, 1], [], None]}), "--fill=0", "--fill=n=3"
    )
    assert rows_in() == [{"g": "[[1, 2]]", "n": 3}, {"g": "[[null, 1], [], null]", "n": 3}]
    assert "Every value of n is null" in table("a.jsonl", jsonl({"n": None}), code=1).err


def workbook(**sheets):
    book = need_module("openpyxl").Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return book


def test_a_sheet_is_read_like_its_csv(cli):
    day = datetime.datetime(2024, 1, 2)
    rows = [["Sales"], [], ["zip", "day", "x", "say"], ["007", day, 0.1, 'a,\n"b"'], [12, day, 2]]
    book = workbook(销售=[[None, *row] for row in rows])
    book["销售"]["B5"].number_format = "000"
    book.save("a.xlsx")
    assert "took line 3 as the header" in cli("convert", "table", "a.xlsx", "-o", "t.mr").err
    assert rows_in() == [
        {"zip": "007", "day": "2024-01-02", "x": 0.1, "say": 'a,\n"b"'},
        {"zip": "012", "day": "2024-01-02", "x": 2.0, "say": ""},
    ]


def test_a_merged_cell_fills_all_its_rows(cli):
    rows = [["Pets"], [], ["x", "label"], [1, "猫"], [2], [3], [4], [5, "狗"], [6]]
    book = workbook(a=rows)
    for cells in ("A1:B2", "B4:B6", "B8:B9"):
        book["a"].merge_cells(cells)
    book.save("a.xlsx")
    cli("convert", "table", "a.xlsx", "-o", "t.mr")
    assert column_in("label") == ["猫", "猫", "猫", "", "狗", "狗"]


def test_each_sheet_gets_its_command(follow):
    workbook(**{"my train": [["x"], [1]], "test": [["x"], [2]]})
    assert follow("convert", "table", "a.xlsx", "-o", "t.mr") == [[{"x": 1}], [{"x": 2}]]


def test_a_workbook_that_lacks_values_is_refused(cli, table):
    workbook(a=[["x"], [1], ["=A2*2"]])
    assert "cell A3: the formula" in cli("convert", "table", "a.xlsx", "-o", "t.mr", code=1).err
    assert "cannot be read as an Excel" in table("b.xlsx", Path("a.xlsx").read_bytes()[:-99], code=1).err


def save_dataset(folder, labels, names=("pos", "neg")):
    """A folder as `save_to_disk` writes it and `map` leaves it."""
    arrow = need_module("pyarrow")
    info = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    rows = arrow.table(
        {"text": ["ab"] * len(labels), "label": labels}, metadata={"huggingface": json.dumps(info)}
    )
    save(f"{folder}/state.json", json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}))
    for name in ("data-00000-of-00001", "cache-1f"):
        with need_module("pyarrow.ipc").new_stream(f"{folder}/{name}.arrow", rows.schema) as writer:
            writer.write(rows)


@pytest.mark.parametrize("given", ["d", "d/*", "d/*.arrow"])
def test_a_saved_dataset_gives_each_row_once_with_its_classes(cli, given):
    save_dataset("d", [0, 1, 1])
    assert cli("convert", "table", given, "-o", "t.mr", "--json").json["left_out"][".arrow"] == 1
    assert [row["label"] for row in plain(mindspore_rows("t.mr"))] == [0, 1, 1]
    assert mrtool.open("t.mr").metadata["classes"] == ["pos", "neg"]


def test_classes_in_another_order_renumber_a_saved_dataset():
    save_dataset("d", [0, 1, 1])
    mrtool.convert(mrtool.Text("d", tokenizer="bytes", classes="neg,pos"), "t.mr", schema="bert-classify")
    assert column_in("label_ids") == [[1], [0], [0]]
    save_dataset("e", [0], ("neg", "pos"))
    with pytest.raises(mrtool.DataError, match="as neg, pos, but an earlier file as pos, neg"):
        mrtool.convert(mrtool.Table(["d", "e"]), "u.mr")


def test_a_saved_dataset_must_be_whole(cli):
    save_dataset("d", [0])
    for name in ("lost.arrow", "../d/cache-1f.arrow"):
        save("d/state.json", json.dumps({"_data_files": [{"filename": name}]}))
        assert "not in its folder" in cli("convert", "table", "d", "-o", "t.mr", code=1).err


@pytest.mark.parametrize(
    "kind",
    [["table"], ["text", "--schema=pretrain", "--tokenizer=bytes", "--seq-len=2"]],
    ids=["table", "text"],
)
def test_a_dataset_dict_gives_a_set_a_part(cli, kind):
    for name, count in {"train": 3, "test": 2, "extra": 1, "stale": 9}.items():
        save_dataset(f"d/{name}", [0] * count)
    save("d/dataset_dict.json", '{"splits": ["train", "test", "extra"]}')
    sets = cli("convert", *kind, "d", "-o", "{split}.mr", "--json").json["sets"]
    assert [(s["split"], s["rows"]) for s in sets] == [("train", 3), ("test", 2), ("extra", 1)]
    cli("convert", *kind, "d", "-o", "t.mr", "--merge-parts")
    assert len(rows_in()) == 6


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        (
            ["train-00000-of-00002", "train-00001-of-00002", "test_a-00000-of-00001"],
            {"train": 2, "test_a": 1},
        ),
        (["sst2_Train1", "sst2_train2", "sst2_dev"], {"train": 2, "dev": 1}),
        (["train/test_tubes", "val/a"], {"train": 1, "val": 1}),
    ],
)
def test_names_of_files_tell_their_parts(cli, names, parts):
    for name in names:
        save(f"in/{name}.csv", "x\n1\n")
    assert {s.split: s.rows for s in mrtool.convert(mrtool.Table("in"), "{split}.mr").sets} == parts
    save("in/sample.csv", "x\n1\n")
    assert "sample.csv" in cli("convert", "table", "in", "-o", "b/{split}.mr", code=2).err


def test_a_mark_for_no_label_stops_the_run_but_numbers_stand(follow):
    skipped, kept = follow(
        "convert", "table", save("a.csv", "x,label\na,no\nb,?\nc,yes\n"), "-o", "t.mr", seen="'?'"
    )
    assert [row["label"] for row in skipped] == ["no", "yes"]
    assert [row["label"] for row in kept] == ["no", "?", "yes"]


def test_minus_one_on_a_scale_around_zero_is_a_number_like_any_other(table):
    assert not table("a.csv", "x,label\na,0\nb,-1\nc,1\nd,2\ne,-2\n").err
    assert not table("a.csv", "x,label\na,1\nb,-1\n").err
