import threading
from pathlib import Path

import pytest

import mrtool
from tests.support.corpus import copy_case, unordered
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.judge import assert_same_rows, mindspore_rows, plain
from tests.support.needs import upstream


def test_sets_of_any_geometry_merge_in_order(cli, tmp_path):
    write_set(tmp_path / "a.mr", sample_rows(5), geometry="stock", metadata={"classes": list("xyz")})
    write_set(tmp_path / "b.mr", sample_rows(7, 5), shards=2, metadata={"classes": list("xyz")})
    cli("convert", "mindrecord", "a.mr", "b.mr0", "b.mr0.db", "b.mr1", "-o", "out/c.mr", "--shards", 3)
    assert plain(mindspore_rows("out/c.mr0")) == sample_rows(12)
    assert mrtool.open("out").metadata == {"classes": list("xyz")}


@pytest.mark.parametrize(
    "name", ["oversized", "healthy-2-10", "healthy-1-0", "unlinked-shards", "renamed-set"]
)
def test_other_writers_sets_are_compacted(tmp_path, name):
    case = copy_case(name, tmp_path / "in")
    result = mrtool.convert(mrtool.MindRecord(case.path), tmp_path / "a.mr", workers=1, verify=True)
    assert unordered(mindspore_rows(tmp_path / "a.mr")) == unordered(case.rows)
    assert result.bytes_on_disk < 200_000


def test_format_2_becomes_format_3(tmp_path):
    old = upstream("testOldVersion") / "aclImdb.mindrecord0"
    mrtool.convert(mrtool.MindRecord(old), tmp_path / "a.mr", workers=1)
    assert_same_rows(mindspore_rows(tmp_path / "a.mr"), mindspore_rows(old))


def test_fields_are_selected_renamed_and_cast(cli, tmp_path):
    write_set(tmp_path / "a.mr")
    result = cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--fields", "ids", "--map", "input_ids=ids")
    assert "Not read: column label" in result.out
    assert plain(mindspore_rows("b.mr")) == [{"input_ids": row["ids"]} for row in sample_rows(12)]
    cli(
        "convert", "mindrecord", "a.mr", "-o", "c.mr", "--schema", '{"ids": {"type": "int64", "shape": [-1]}}'
    )
    assert mindspore_rows("c.mr")[0]["ids"].dtype == "int64"
    assert "no field x" in cli("convert", "mindrecord", "a.mr", "-o", "d.mr", "--fields", "x", code=2).err


def test_sets_that_do_not_agree_are_not_merged(cli, tmp_path):
    write_set(tmp_path / "a.mr", metadata={"classes": ["cat", "dog"]})
    write_set(tmp_path / "b.mr", metadata={"classes": ["dog", "cat"]})
    write_set(
        tmp_path / "c.mr",
        [{"ids": [1], "label": 1}],
        {"ids": {"type": "int32", "shape": [1]}, "label": {"type": "int32"}},
    )
    assert "different class names" in cli("convert", "mindrecord", "a.mr", "b.mr", "-o", "x", code=1).err
    assert (
        "int32 [4] in a.mr but int32 [1] in c.mr"
        in cli("convert", "mindrecord", "a.mr", "c.mr", "-o", "x", code=1).err
    )


def test_an_input_is_never_replaced(cli, tmp_path):
    write_set(tmp_path / "a.mr", shards=2)
    before = snapshot(tmp_path)
    assert "is an input" in cli("convert", "mindrecord", "a.mr0", "-o", "a.mr", "--overwrite", code=1).err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "shape", "fits"),
    [("boxes", [3, 2], True), ("boxes", [2, 3], False), ("boxes", [3, -1], False), ("data", [2], False)],
)
def test_a_schema_never_rearranges_or_reinterprets_values(cli, tmp_path, name, shape, fits):
    schema = {"boxes": {"type": "int32", "shape": [-1, 2]}, "data": {"type": "bytes"}}
    with mrtool.Writer(tmp_path / "a.mr", schema) as writer:
        writer.write({"boxes": [[0, 1], [2, 3], [4, 5]], "data": b"ab"})
    new = str({name: {"type": "int64", "shape": shape}})
    result = cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--schema", new, code=0 if fits else 1)
    assert ("cannot become" in result.err) != fits


def test_fields_are_not_chosen_in_two_ways(cli, tmp_path):
    write_set(tmp_path / "a.mr")
    options = ["--fields", "ids", "--schema", '{"label": {"type": "int32"}}']
    assert "not both" in cli("convert", "mindrecord", "a.mr", "-o", "b.mr", *options, code=2).err


def test_a_writers_own_settings_are_carried_over(cli, tmp_path):
    write_set(tmp_path / "a.mr", metadata={"settings": "lr=1"})
    cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--shuffle")
    assert mrtool.open("b.mr").metadata == {"settings": "lr=1"}


def test_a_flat_array_may_be_given_a_shape(tmp_path):
    with mrtool.Writer(tmp_path / "a.mr", {"x": {"type": "int32", "shape": [-1]}}) as writer:
        writer.write({"x": [0, 1, 2, 3]})
    schema = {"x": {"type": "int32", "shape": [-1, 2]}}
    mrtool.convert(mrtool.MindRecord(tmp_path / "a.mr"), tmp_path / "b.mr", schema=schema)
    assert mrtool.open(tmp_path / "b.mr")[0]["x"].tolist() == [[0, 1], [2, 3]]


def test_rows_that_only_move_are_stored_as_if_they_were_encoded_anew():
    schema = {"a": {"type": "int32"}, "b": {"type": "int32"}, "text": {"type": "string"}}
    rows = [{"a": n, "b": -n, "text": "字" * (n % 7)} for n in range(2000)]
    with mrtool.Writer("old.mr", schema) as writer:
        for row in rows:
            writer.write(row)
    mrtool.convert(mrtool.MindRecord("old.mr"), "moved/a.mr", limit=1500)
    mrtool.convert(mrtool.MindRecord("old.mr", where="a>-1"), "tested/a.mr", limit=1500)
    assert Path("moved/a.mr").read_bytes() == Path("tested/a.mr").read_bytes()
    mrtool.convert(mrtool.MindRecord("old.mr"), "swapped.mr", schema=schema, columns={"a": "b", "b": "a"})
    assert list(mrtool.open("swapped.mr")) == [{**row, "a": row["b"], "b": row["a"]} for row in rows]


def test_a_bad_row_leaves_no_thread_reading():
    with mrtool.Writer("a.mr", {"x": {"type": "float64"}, "data": {"type": "bytes"}}) as writer:
        for _ in range(3000):
            writer.write({"x": 0.5, "data": bytes(2000)})
    before = set(threading.enumerate())
    with pytest.raises(mrtool.DataError) as kept:
        mrtool.convert(mrtool.MindRecord("a.mr"), "b.mr", schema={"x": {"type": "int32"}}, workers=1)
    assert "whole number" in str(kept.value)
    assert {thread for thread in threading.enumerate() if thread.is_alive()} <= before
