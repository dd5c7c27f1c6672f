"""`convert table` on Parquet, Arrow and NumPy files."""

import datetime
import decimal
import gzip
from pathlib import Path

import numpy as np
import pytest

from tests.support.judge import mindspore_rows, plain
from tests.support.needs import need_module
from tests.support.tables import column_in, read, rows_in, save, types_in


@pytest.fixture
def pa():
    need_module("pyarrow.parquet")
    return need_module("pyarrow")


def stored(pa, columns, kind="parquet", rows=None):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    if kind == "parquet":
        pa.parquet.write_table(table, sink, row_group_size=rows)
    else:
        with getattr(pa.ipc, f"new_{kind}")(sink, table.schema) as writer:
            writer.write_table(table, rows)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_arrow_types_become_fields(table, pa, kind):
    columns = {
        "small": pa.array([1, 255], pa.uint8()),
        "wide": pa.array([1, 2**32 - 1], pa.uint32()),
        "huge": pa.array([1, 2**64 - 1], pa.uint64()),
        "single": pa.array([0.5, 1], pa.float32()),
        "flag": [True, False],
        "kind": pa.array(["cat", "dog"]).dictionary_encode(),
        "day": [datetime.date(2024, 5, 1)] * 2,
        "price": [decimal.Decimal("0.10")] * 2,
        "ids": pa.array([[1, 2], [3, 4]], pa.large_list(pa.int32())),
        "boxes": [[[1.0, 2.0]], [[3.0, 4.0], [5.0, 6.0]]],
        "image": [{"bytes": b"\0a", "path": None}, {"bytes": b"b", "path": None}],
        "tags": [["a"], []],
    }
    table("a.bin", stored(pa, columns, kind))
    assert plain(mindspore_rows("t.mr"))[1] == {
        "small": 255, "wide": 2**32 - 1, "huge": str(2**64 - 1), "single": 1, "flag": 0, "kind": "dog",
        "day": "2024-05-01", "price": "0.10", "ids": [3, 4], "boxes": [[3, 4], [5, 6]],
        "image_bytes": b"b", "tags": "[]",
    }  # fmt: skip
    expected = {"small": ("int32",), "wide": ("int64",), "single": ("float32",), "ids": ("int32", 2)}
    assert expected.items() <= types_in().items()


def test_a_member_of_a_struct_fills_a_field(table, pa):
    content = stored(pa, {"image": [{"bytes": b"a", "path": "a.png"}], "n": [1]})
    table("a.parquet", content, "--schema", '{"image": {"type": "bytes"}}', "--map", "image=image.bytes")
    assert rows_in() == [{"image": b"a"}]
    table("a.parquet", content, "--select", "image", "--drop", "image.path")
    assert rows_in() == [{"image_bytes": b"a"}]


def test_a_tensor_column_keeps_its_shape(table, pa):
    pixels = np.arange(12, dtype=np.int16).reshape(2, 2, 3)
    table("a.arrow", stored(pa, {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)}, "file"))
    assert column_in("x") == pixels.tolist()


def test_nulls_are_named_or_filled_and_large_integers_stay_exact(table, pa):
    content = stored(pa, {"n": [2**53 + 1, None], "v": pa.array([[1, None], None], pa.list_(pa.float32()))})
    assert "a.parquet, row 1, field n" in table("a.parquet", content, "--drop", "v", code=1).err
    table("a.parquet", content, "--fill", "0")
    assert rows_in() == [{"n": 2**53 + 1, "v": [1, 0]}, {"n": 0, "v": [0, 0]}]
    assert types_in()["v"] == ("float32", 2)


def test_files_of_different_types_give_the_wider(cli, pa):
    save("in/a.parquet", stored(pa, {"x": pa.array([0.5], pa.float32())}))
    save("in/b.parquet", stored(pa, {"x": [0.1]}))
    save("in/dataset_info.json", "{}")
    cli("convert", "table", "in", "-o", "t.mr")
    assert column_in("x") == [0.5, 0.1]


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
@pytest.mark.parametrize("rows", [50, None])
@pytest.mark.parametrize("way", ["file", "gzip", "pipe"])
def test_a_file_is_cut_whatever_its_groups(pa, pipe_in, kind, rows, way):
    content = stored(pa, {"n": range(1000), "v": [[n, n] for n in range(1000)]}, kind, rows)
    pipe_in(content)
    found = read(
        "-" if way == "pipe" else save("a", gzip.compress(content) if way == "gzip" else content), size=400
    )
    assert found.rows == [{"n": n, "v": [n, n]} for n in range(1000)]
    assert (found.lines, found.tasks >= 10) == (list(range(1000)), True)


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_a_file_that_is_cut_short_is_refused(table, pa, kind):
    assert (
        "a.bin cannot be read as" in table("a.bin", stored(pa, {"n": range(1000)}, kind)[:-100], code=1).err
    )


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_has_a_column_an_array(cli, write):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    write("a.npz", x=pixels, f=np.asfortranarray(pixels, ">f4"), y=[7, 8], s=["猫", "b"])
    cli("convert", "table", "a.npz", "-o", "t.mr")
    expected = [{"x": x, "f": x, "y": y, "s": s} for x, y, s in zip(pixels.tolist(), [7, 8], "猫b")]
    assert plain(mindspore_rows("t.mr")) == expected
    assert [row["f"] for row in read("a.npz", size=8).rows] == pixels.tolist()
    assert (types_in()["x"], types_in()["f"]) == (("int32", 3, 4), ("float32", 3, 4))


def test_parquet_is_cut_by_the_size_of_its_values_not_of_their_dictionary(pa):
    found = read(save("a", stored(pa, {"text": ["word " * 200] * 1000})), size=10_000)
    assert (len(found.rows), found.tasks >= 100) == (1000, True)


def test_npy_is_one_column_or_a_column_a_member(cli):
    np.save("a.npy", np.eye(2))
    np.save("b.npy", np.array([(1, [2, 3])], [("n", "i2"), ("v", "f8", 2)]))
    cli("convert", "table", "a.npy", "-o", "a.mr")
    cli("convert", "table", "b.npy", "-o", "b.mr")
    assert (column_in("data", "a.mr"), rows_in("b.mr")) == ([[1, 0], [0, 1]], [{"n": 1, "v": [2, 3]}])


def test_arrays_of_different_lengths_must_be_chosen(cli):
    np.savez("a.npz", x=[1, 2], y=[3], version=1)
    assert "x [2], y [1], version []" in cli("convert", "table", "a.npz", "-o", "t.mr", code=1).err
    for options in (["--select", "x"], ["--drop", "y,version"]):
        cli("convert", "table", "a.npz", "-o", "t.mr", "--overwrite", *options)
        assert column_in("x") == [1, 2]


@pytest.mark.parametrize("held_out", [[5], [5, 6]])
def test_arrays_of_two_parts_are_never_columns_of_one_table(follow, held_out):
    np.savez("a.npz", x_train=[1, 2], y_train=[3, 4], x_test=held_out, y_test=held_out)
    assert follow("convert", "table", "a.npz", "-o", "t.mr") == [
        [{"x_train": 1, "y_train": 3}, {"x_train": 2, "y_train": 4}],
        [{"x_test": n, "y_test": n} for n in held_out],
    ]


def test_pickles_complex_numbers_and_short_files_are_refused(table):
    np.save("a.npy", np.array([[1], [2, 3]], object))
    assert "pickled" in table("a.npy", Path("a.npy").read_bytes(), code=1).err
    np.save("a.npy", np.array([1j]))
    assert "complex" in table("a.npy", Path("a.npy").read_bytes(), code=1).err
    np.save("a.npy", np.arange(10))
    assert "ends at row 9 of 10" in table("a.npy", Path("a.npy").read_bytes()[:-1], code=1).err


def test_a_date_beyond_the_calendar_is_not_replaced_by_a_remark(cli, pa):
    save("a.parquet", stored(pa, {"id": [1], "when": pa.array([2**60], pa.timestamp("ms"))}))
    assert "beyond the calendar" in cli("convert", "table", "a.parquet", "-o", "a.mr", code=1).err
    cli("convert", "table", "a.parquet", "-o", "a.mr", "--drop", "when")
    assert rows_in("a.mr") == [{"id": 1}]
