import sqlite3
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrtool
from mrtool.comparison.matching import Side
from tests.support.corpus import case_names, copy_case
from tests.support.judge import write_with_mindspore

SCHEMA = {
    "image": {"type": "bytes"},
    "ids": {"type": "int32", "shape": [-1]},
    "label": {"type": "int32"},
    "score": {"type": "float32"},
    "file_name": {"type": "string"},
}


def sample(n):
    return {
        "image": bytes([n % 256]) * 3000 + str(n).encode(),
        "ids": np.arange(n, n + 1 + n % 20, dtype=np.int32),
        "label": n % 3,
        "score": n / 10,
        "file_name": f"图{n}.jpg",
    }


ROWS = [sample(n) for n in range(900)]


def write(name, rows, schema=SCHEMA, **options):
    with mrtool.Writer(name, schema, overwrite=True, **options) as writer:
        for row in rows:
            writer.write(row)
    return name


def changed(**changes):
    """`ROWS` with other values in some, given like `row_7={"label": 9}`."""
    return [{**row, **changes.get(f"row_{n}", {})} for n, row in enumerate(ROWS)]


def places(result):
    return [(d.row_a, d.row_b, [(v.field, v.position) for v in d.values]) for d in result.first_differences]


def test_shards_and_geometry_do_not_matter(cli):
    done = cli("diff", write("a", ROWS, shards=7), write("b", ROWS, geometry="stock"))
    assert "The rows are the same, and in the same order." in done.out
    assert "A has label; B has file_name, label, score." in done.out


def test_rows_that_only_changed_places_are_told_from_other_rows(cli):
    write_with_mindspore("old", SCHEMA, ROWS[25:50] + ROWS[:25], shards=3)
    stopped = cli("diff", "old", write("new", ROWS[:50]), code=1)
    assert "The rows are the same, but in another order." in stopped.out
    assert "mrtool diff old0 new --any-order" in stopped.out
    found = cli("diff", "old0", "new", "--any-order", "--json").json
    assert (found["same"], found["reordered"], found["first_differences"]) == (True, True, [])


@pytest.mark.parametrize("any_order", [False, True])
def test_values_that_changed_rows_are_no_change_of_order(any_order):
    other = changed(row_0={"label": ROWS[1]["label"]}, row_1={"label": ROWS[0]["label"]})
    result = mrtool.diff(write("a", ROWS), write("b", other), any_order=any_order)
    assert (result.same, result.reordered) == (False, False)


def test_the_first_rows_and_fields_that_differ_are_named(cli):
    ids = ROWS[799]["ids"].copy()
    ids[11] = -100
    other = changed(row_3={"label": 9}, row_799={"ids": ids, "label": 9}, row_899={"file_name": "图899.png"})
    result = mrtool.diff(write("a", ROWS), write("b", [*other, sample(900)], shards=4))
    assert (result.same, result.differing_rows, result.only_in_a, result.only_in_b) == (False, 3, 0, 1)
    assert result.differing_fields == {"label": 2, "ids": 1, "file_name": 1}
    assert places(result)[:3] == [
        (3, 3, [("label", None)]),
        (799, 799, [("ids", 11), ("label", None)]),
        (899, 899, [("file_name", 5)]),
    ]
    shown = cli("diff", "a", "b", code=1).out
    assert "label: 0 in A, 9 in B" in shown
    assert "B  ...[808, 809, -100, 811, 812, 813]... (20 values)" in shown
    assert "Row 900 of B is not in A" in shown
    assert len(cli("diff", "a", "b", "-n", 1, "--json", code=1).json["first_differences"]) == 1


def test_in_any_order_a_changed_row_is_shown_beside_its_old_form():
    other = changed(row_3={"label": 9}, row_500={"image": b"new"})[:-1]
    result = mrtool.diff(write("a", ROWS), write("b", other[::-1]), any_order=True)
    assert (result.only_in_a, result.only_in_b) == (3, 2)
    assert places(result)[:2] == [(3, 895, [("label", None)]), (500, 398, [("image", 0)])]
    assert places(result)[2][:2] == (899, None)


def test_rows_of_a_table_without_names_are_paired_by_most_fields():
    schema = {name: {"type": "int64"} for name in "xyz"}
    rows = [{"x": n, "y": 2 * n, "z": 3 * n} for n in range(20)]
    other = [{**row, "y": -1} if row["x"] in (4, 9) else row for row in reversed(rows)]
    result = mrtool.diff(write("a", rows, schema), write("b", other, schema), any_order=True)
    assert places(result) == [(4, 15, [("y", None)]), (9, 10, [("y", None)])]


@pytest.mark.parametrize("has_names", [False, True])
def test_the_work_in_any_order_grows_no_faster_than_the_rows_that_differ(monkeypatch, has_names):
    schema = {"x": {"type": "int64"}, "file_name" if has_names else "y": {"type": "string"}}
    steps = []
    connect, row = sqlite3.connect, Side.row

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_progress_handler(lambda: steps.append(1), 100)
        return database

    def work(count):
        for name, first in (("a", 0), ("b", count)):
            write(name, [dict(zip(schema, (first + n, f"{n}"))) for n in range(count)], schema)
        steps.clear()
        result = mrtool.diff("a", "b", any_order=True, n=count)
        assert (result.only_in_a, result.only_in_b, len(result.first_differences)) == (count, count, count)
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    monkeypatch.setattr(Side, "row", lambda *arguments: steps.append(1) or row(*arguments))
    assert 0 < work(800) < 5 * work(200)


_PAIRS = st.lists(
    st.tuples(st.sampled_from(["", "a", "aa"]), st.sampled_from(["", "a"])), min_size=1, max_size=5
)


@given(one=_PAIRS, other=_PAIRS)
def test_counts_are_those_of_lists_and_of_multisets(one, other):
    schema = {"x": {"type": "string"}, "y": {"type": "string"}}
    for name, rows in (("a", one), ("b", other)):
        write(name, [dict(zip("xy", row)) for row in rows], schema)
    ordered, unordered = mrtool.diff("a", "b"), mrtool.diff("a", "b", any_order=True)
    assert (ordered.same, ordered.differing_rows) == (one == other, sum(map(tuple.__ne__, one, other)))
    assert ordered.reordered == unordered.reordered == (one != other and sorted(one) == sorted(other))
    assert unordered.only_in_a == sum((Counter(one) - Counter(other)).values())
    assert unordered.only_in_b == sum((Counter(other) - Counter(one)).values())


def test_schema_differences_are_named_and_values_still_compared(cli):
    schema = {**SCHEMA, "ids": {"type": "int64", "shape": [-1]}, "extra": {"type": "int32"}}
    write("b", [{**row, "extra": 1} for row in ROWS], schema)
    shown = cli("diff", write("a", ROWS), "b", code=1).out
    assert "extra: missing in A, int32 in B\n  ids: int32 [-1] in A, int64 [-1] in B" in shown
    assert "The values are the same in file_name, ids, image, label, score, and in the same order." in shown
    write("c", [{"other": 1}], {"other": {"type": "int32"}})
    assert "no field that can be compared" in cli("diff", "a", "c", code=1).out


@pytest.mark.parametrize("any_order", [False, True])
def test_nan_equals_nan_but_the_sign_of_zero_and_the_width_count(any_order):
    def compared(one, other, other_type="float32"):
        write("a", [{"x": [one]}], {"x": {"type": "float32", "shape": [1]}})
        write("b", [{"x": [other]}], {"x": {"type": other_type, "shape": [1]}})
        result = mrtool.diff("a", "b", any_order=any_order)
        return [(v.a, v.b) for d in result.first_differences for v in d.values], result.same_values

    assert compared(np.nan, -np.nan) == ([], True)
    assert compared(0.0, -0.0) == ([("[0.0]", "[-0.0]")], False)
    assert compared(0.1, 0.1, "float64") == ([("[0.10000000149011612]", "[0.1]")], False)


def test_other_class_names_are_a_note():
    write("a", ROWS[:3], metadata={"classes": ["cat", "dog", "fox"]})
    write("b", ROWS[:3], metadata={"classes": ["dog", "cat", "fox"]})
    assert "different class names" in mrtool.diff("a", "b").notes[0]


@pytest.mark.parametrize("name", case_names("healthy-*", "unlinked-shards", "index-missing", "windows-paths"))
def test_a_set_of_any_release_equals_its_copy(name):
    case = copy_case(name, Path("old"))
    data = mrtool.open(case.path)
    rows = list(data)
    assert mrtool.diff(case.path, write("new", rows, data.schema)).same
    assert mrtool.diff(case.path, write("new", rows[1:], data.schema), any_order=True).only_in_a == 1


def test_damage_is_an_error_and_no_verdict(cli):
    with Path(write("b", ROWS)).open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"\xff\xfe")
    assert "does not match its checksum" in cli("diff", write("a", ROWS), "b", code=1).err


def test_the_numbered_sets_of_a_script_are_compared_one_by_one():
    Path("old").mkdir()
    for number in range(2):
        write_with_mindspore(f"old/part{number}", SCHEMA, ROWS[number : number + 1])
        write(f"new/part{number}", ROWS[number : number + 1])
    assert mrtool.diff("old/part1", "new/part1").same
    assert mrtool.diff("new/part0", "old/part0").same
    assert mrtool.diff("old/part0", write("both", ROWS[:2])).same
