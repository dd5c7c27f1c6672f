"""Tables whose plain reading would give wrong values."""

import io
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mrtool
from tests.support.files import snapshot
from tests.support.images import jpeg, metadata_of
from tests.support.needs import need_module
from tests.support.tables import column_in, jsonl, read, rows_in, save


def convert(cli, *arguments, code=0):
    return cli("convert", "table", *arguments, "-o", "t.mr", code=code)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x\n007\n", "x\n12\n"),
        ("x\n0.5\n", "x\n2\n"),
        ("x\n0.5\n", "x\nNaN\n"),
        ('x\n[1]\n"[1, 2]"\n', 'x\n"[1, 2, 3]"\n'),
        ("价格,数量\n1,20\n2,30\n", "数量,价格\n40,3\n50,4\n"),
        ("a b,a-b\n1,2\n", "a-b,a b\n4,3\n"),
    ],
)
def test_appending_gives_what_one_run_gives(old, new):
    paths = [save("1.csv", old), save("2.csv", new)]
    mrtool.convert(mrtool.Table(paths), "both.mr")
    for path in paths:
        mrtool.convert(mrtool.Table(path), "t.mr", append=True)
    np.testing.assert_equal(rows_in(), rows_in("both.mr"))
    assert mrtool.open("t.mr").schema == mrtool.open("both.mr").schema


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("zip\n10115\n", "zip\n01067\n"),
        ("x\n0.5\n", f"x\n{2**53 + 1}\n"),
        ("x\n[0.5]\n", f"x\n[{2**53 + 1}]\n"),
        ("x\n1\n", "x\n1e3\n"),
        ("x\n1\n", "x\n[1]\n"),
        ("价格,数量\n1,20\n", "身高,体重\n170,60\n"),
    ],
)
def test_appending_stops_where_one_run_would_give_other_fields(tmp_path, old, new):
    mrtool.convert(mrtool.Table(save("1.csv", old)), "out/t.mr")
    before = snapshot(tmp_path / "out")
    with pytest.raises(mrtool.DataError, match="The set's field"):
        mrtool.convert(mrtool.Table(save("2.csv", new)), "out/t.mr", append=True, on_error="skip")
    assert snapshot(tmp_path / "out") == before


@pytest.mark.parametrize(("new", "value"), [("价格\n01067\n", 1067), ("单价\n3\n", 3)])
def test_the_advice_of_a_refused_append_works(cli, follow, new, value):
    convert(cli, save("1.csv", "价格\n1\n"))
    rows = follow("convert", "table", save("2.csv", new), "-o", "t.mr", "--append")
    assert rows == [[{"column_1": 1}, {"column_1": value}]]


@pytest.mark.parametrize("mark", ["NA", "N/A", "#N/A", "#DIV/0!", "null", "None", "?", "-", "无"])
def test_a_mark_for_no_value_is_empty_among_numbers_and_a_word_among_words(cli, mark):
    path = save("a.csv", f"age,text\n45,EU\n{mark},{mark}\n")
    assert "--fill age" in convert(cli, path, code=1).err
    convert(cli, path, "--fill=-1")
    assert rows_in() == [{"age": 45, "text": "EU"}, {"age": -1, "text": mark}]
    mrtool.convert(mrtool.Table(save("a.jsonl", jsonl({"age": 45}, {"age": mark})), fill=-1), "j.mr")
    assert rows_in("j.mr") == [{"age": 45}, {"age": -1}]


@pytest.mark.parametrize("last", ["Total,7.00,60", "合计：,7,", ",7,60", "Average,2.33,20"])
def test_a_row_of_totals_is_no_sample(cli, last):
    path = save("a.csv", f"name,price,count\na,1.5,10\nb,2.5,20\nc,3,30\n{last}\n")
    assert "line 5: it holds the totals" in convert(cli, path, code=1).err
    convert(cli, path, "--on-error=skip")
    assert column_in("count") == [10, 20, 30]


@pytest.mark.parametrize("size", [100, 1 << 20])
@pytest.mark.parametrize(
    ("last", "is_total"), [("total,400000", True), ("total,1", False), (",400000", False)]
)
def test_a_last_row_is_totals_only_if_it_adds_up(size, last, is_total):
    found = read(save("a.csv", "word,count\n" + "abc,4\n" * 100_000 + last), size=size)
    assert (len(found.rows), len(found.rejects)) == (100_001 - is_total, is_total)


@pytest.mark.parametrize("options", [[], ["--decimal=,"], ["--schema=s.json"]])
def test_points_beside_decimal_commas_mark_thousands(cli, options):
    save("s.json", '{"price": {"type": "float64"}, "count": {"type": "int64"}}')
    convert(cli, save("a.csv", "price;count\n1.234,5;12\n3,25;1.500\n"), *options)
    assert rows_in() == [{"price": 1234.5, "count": 12}, {"price": 3.25, "count": 1500}]


@pytest.mark.parametrize("text", ["x;y\n1.500;a\n12;b\n", "x\ty\n1.500\t3,25\n12\t1\n"])
def test_points_that_may_mark_thousands_stop_the_run(follow, text):
    found = follow("convert", "table", save("a.csv", text), "-o", "t.mr", look=lambda: column_in("x"))
    assert found == [[1.5, 12], [1500, 12]]


@pytest.mark.parametrize("text", ["x;y\n1.500;0.5\n", "x,y\n1.500,2\n"])
def test_other_points_are_decimal(cli, text):
    convert(cli, save("a.csv", text))
    assert column_in("x") == [1.5]


def edited_workbook(rows, edits):
    """Each edit is a pattern and its replacement, in the XML of any part."""
    book, buffer = need_module("openpyxl").Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.active["A2"].number_format = "0.00"
    book.save(buffer)
    with zipfile.ZipFile(buffer) as plain, zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as edited:
        for name in plain.namelist():
            xml = plain.read(name).decode()
            for pattern, replacement in edits.items():
                xml = re.sub(pattern, replacement, xml)
            edited.writestr(name, xml)
    return "a.xlsx"


@pytest.mark.parametrize("number", [31, 57])
def test_east_asian_date_formats_give_dates(cli, number):
    convert(cli, edited_workbook([["day"], [45294]], {'numFmtId="2"': f'numFmtId="{number}"'}))
    assert column_in("day") == ["2024-01-03"]


def test_escapes_in_a_cell_are_undone_once(cli):
    edits = {"ONE": "a_x000D_\nb", "TWO": "_x005F_x000D_ _xD83D__xDE0A_"}
    convert(cli, edited_workbook([["text"], ["ONE"], ["TWO"]], edits))
    assert column_in("text") == ["a\r\nb", "_x000D_ 😊"]


def test_zero_is_the_result_of_a_formula_only_if_it_was_calculated(cli):
    rows, zero = [["x"], [1], ["=A2-1"]], {r"<v ?/>|<v></v>": "<v>0</v>"}
    assert "cell A3: the formula" in convert(cli, edited_workbook(rows, zero), code=1).err
    convert(cli, edited_workbook(rows, {**zero, 'fullCalcOnLoad="1"': ""}))
    assert column_in("x") == [1, 0]


def test_a_row_beyond_the_end_of_any_sheet_is_refused(cli):
    path = edited_workbook([["x"], [1], [2]], {r'r="(A?)3"': r'r="\g<1>2000000000"'})
    assert "2,000,000,000" in convert(cli, path, code=1).err


def test_empty_cells_far_to_the_right_are_no_columns(cli):
    rows = [["x"], *([number] for number in range(20_000))]
    convert(cli, edited_workbook(rows, {r'(<row r="(\d+)".*?)</row>': r'\1<c r="XFD\2" s="1"/></row>'}))
    assert rows_in() == [{"x": number} for number in range(20_000)]


def save_arrays(names, shape=(2, 3)):
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        np.save(name, np.full(shape, number, np.float32))


def test_files_in_folders_have_a_command_for_each_reading(follow):
    save_arrays(["in/no/0.npy", "in/no/1.npy", "in/yes/0.npy", "in/yes/1.npy"], (1, 1))
    classes, fields, rows = follow("convert", "table", "in", "-o", "t.mr")
    assert [(row["data"], row["label"]) for row in classes] == [([[n]], n // 2) for n in range(4)]
    assert fields == [{"no": [[n]], "yes": [[n + 2]], "file_name": f"{n}.npy"} for n in range(2)]
    assert rows == [{"data": [n]} for n in range(4)]


def test_class_folders_inside_parts():
    save_arrays(["in/train/cat/0.npy", "in/train/dog/0.npy", "in/test/dog/0.npy"])
    save_arrays(["in/train/dog/1.npy"], (4, 3))
    mrtool.convert(mrtool.Table("in", per_file=True), "{split}.mr")
    assert [(row["label"], len(row["data"])) for row in rows_in("train.mr")] == [(0, 2), (1, 2), (1, 4)]
    assert [row["label"] for row in rows_in("test.mr")] == [1]
    assert metadata_of("test.mr")["classes"] == ["cat", "dog"]
    assert mrtool.open("test.mr")[0]["data"].dtype == np.float32


def test_images_and_masks_are_paired_by_name(cli):
    save_arrays(["in/images/a.npy", "in/images/b.npy", "in/masks/b.npy"], (1,))
    assert "masks has no file" in convert(cli, "in", "--per-file", code=1).err
    convert(cli, "in", "--per-file", "--on-error=skip")
    assert rows_in() == [{"images": [1], "masks": [2], "file_name": "b.npy"}]


def test_each_npz_may_be_a_sample(cli):
    for number in range(2):
        np.savez(f"{number}.npz", x=np.asfortranarray([[1, 2], [3, number]]), y=number)
    convert(cli, "*.npz", "--per-file", "--drop=file_name")
    assert rows_in() == [{"x": [[1, 2], [3, number]], "y": number} for number in range(2)]


@pytest.mark.parametrize("names", [["part-0", "part-1"], ["train", "test"], ["a-0-of-2", "a-1-of-2"]])
def test_files_named_like_shards_hold_rows(cli, names):
    save_arrays([f"in/{name}.npy" for name in names])
    convert(cli, "in", "--merge-parts")
    assert len(rows_in()) == 4


@pytest.mark.parametrize("shape", [(10**6, 10**6), (10**7,), (10**10, 0)])
def test_an_array_in_a_tar_with_a_false_shape_is_a_bad_record(cli, shape):
    array = io.BytesIO()
    np.lib.format.write_array_header_1_0(array, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with tarfile.open("a.tar", "w") as archive:
        for name, data in {"0.jpg": jpeg(), "0.cls": b"1", "0.npy": array.getvalue()}.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    assert "shape" in cli("convert", "images", "a.tar", "--keep=all", "-o", "t.mr", code=1).err
