"""`--stack` and `--group` change how samples are stored, and never which samples a set has."""

import json
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool.pipeline import folding
from tests.support.judge import mindspore_rows, plain

FOLDED = ("--stack", "x=f*", "--group", 4)


def table(name, numbers, columns=("f1", "f2", "user", "label")):
    cells = {"f1": lambda n: n, "f2": lambda n: n + 0.5, "user": lambda n: n // 4, "label": lambda n: n % 2}
    lines = [
        ",".join(str(cells.get(column, lambda n: f"a{n // 4}")(n)) for column in columns) for n in numbers
    ]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join([",".join(columns), *lines]))
    return name


def samples(path):
    return [
        {"f1": x[0], "f2": x[1], "user": user, "label": label}
        for row in plain(mrtool.open(path))
        for x, user, label in zip(row["x"], row["user"], row["label"])
    ]


def test_mindspore_reads_the_rows(cli):
    done = cli(
        "convert",
        "table",
        table("t.csv", range(8)),
        "-o",
        "t.mr",
        *FOLDED,
        "--type",
        "x=float32",
        "--verify",
        "--json",
    )
    rows = mindspore_rows("t.mr")
    assert rows[1]["x"].dtype == np.float32
    assert plain(rows)[1] == {
        "x": [[n, n + 0.5] for n in range(4, 8)],
        "user": [1] * 4,
        "label": [0, 1, 0, 1],
    }
    assert [item["counts"] for item in done.json["class_counts"]["classes"]] == [{"": 4}, {"": 4}]


def test_a_pattern_leaves_the_label_and_other_stacks_alone():
    source = mrtool.Table(
        table("t.csv", [5], ("f1", "f2", "user", "label")), stack={"a": ["user", "f1"], "b": "*"}
    )
    result = mrtool.convert(source, "t.mr")
    assert plain(mrtool.open("t.mr")) == [{"a": [1, 5], "b": [5.5], "label": 1}]
    assert result.schema["a"] == {"type": "int64", "shape": [2]}


@pytest.mark.parametrize(
    "options",
    [
        ("--shuffle", "--limit", 20),
        ("--drop-duplicates",),
        ("--split", "train=0.7,val=0.3", "--shuffle"),
        ("--split", "train=0.7,val=0.3", "--split-by", "user"),
        ("--split", "train=0.7,val=0.3", "--split-by", "f1"),
    ],
)
def test_samples_are_arranged_as_without_folding(cli, options):
    command = ("convert", "table", table("t.csv", [*range(50), *range(9)]), *options, "--json")
    flat = cli(*command, "-o", "flat.mr", "--type", "f1=float64").json["sets"]
    folded = cli(*command, "-o", "folded.mr", *FOLDED, "--remainder", "keep").json["sets"]
    for one, other in zip(flat, folded):
        found, expected = samples(other["paths"][0]), plain(mrtool.open(one["paths"][0]))
        assert found == expected


def test_a_group_that_is_not_stored_stays_in_one_part(cli):
    table("t.csv", range(40), ("f1", "f2", "user", "label", "name"))
    options = ("--split", "a=0.5,b=0.5", "--split-by", "name", "--drop", "name")
    cli("convert", "table", "t.csv", "-o", "{split}.mr", *FOLDED, *options)
    a, b = ({sample["user"] for sample in samples(f"{part}.mr")} for part in "ab")
    assert len(a) == 5
    assert sorted([*a, *b]) == list(range(10))


def test_each_part_has_its_own_remainder(cli):
    table("in/train.csv", range(9))
    table("in/test.csv", range(10, 16), ("label", "user", "f2", "f1"))
    done = cli("convert", "table", "in", "-o", "{split}.mr", *FOLDED, "--remainder", "drop", "--json").json
    assert list(done["counts"].values()) == [3]
    assert [sample["f1"] for sample in samples("test.mr")] == [10, 11, 12, 13]
    assert [sample["f1"] for sample in samples("train.mr")] == list(range(8))


@pytest.mark.parametrize(("count", "lengths"), [(10, [[4, 4], [4, 4, 2]]), (3, [[3]])])
def test_a_remainder_stops_the_run(follow, count, lengths):
    ways = follow("convert", "table", table("t.csv", range(count)), "-o", "t.mr", *FOLDED)
    assert [[len(row["x"]) for row in rows] for rows in ways] == lengths


@pytest.mark.parametrize("options", [("--group", 2), ("--stack", "x=*")])
def test_text_cannot_be_folded(follow, options):
    (rows,) = follow("convert", "table", table("t.csv", range(2), ("f1", "name")), "-o", "t.mr", *options)
    assert np.ravel([row.get("x", row.get("f1")) for row in rows]).tolist() == [0, 1]


def test_large_integers_are_not_rounded_unasked(follow):
    Path("t.csv").write_text(f"a,b\n{2**53 + 1},0.5\n")
    assert follow("convert", "table", "t.csv", "-o", "t.mr", "--stack", "x=a,b") == [[{"x": [2.0**53, 0.5]}]]


def test_an_append_compares_samples_and_keeps_the_order_of_the_stack(cli):
    command = ("convert", "table", "t.csv", "-o", "t.mr", *FOLDED, "--remainder", "drop")
    table("t.csv", range(10))
    cli(*command)
    table("t.csv", range(17), ("f2", "f1", "user", "label"))
    assert cli(*command, "--append", "--limit", 12, code=1).err.count("--drop-duplicates") == 1
    cli(*command, "--append", "--drop-duplicates")
    cli(*command, "--append", "--drop-duplicates")
    table("t.csv", range(20, 24))
    cli(*command, "--append")
    cli(*command, "--append")
    assert [(s["f1"], s["f2"]) for s in samples("t.mr")] == [
        (n, n + 0.5) for n in (*range(16), *range(20, 24))
    ]


@pytest.mark.parametrize("options", [(), ("--stack", "x=f1,user", "--group", 4), (*FOLDED[:3], 2)])
def test_an_append_is_told_how_the_set_was_folded(cli, follow, options):
    cli("convert", "table", table("a.csv", range(4)), "-o", "t.mr", *FOLDED)
    command = ("convert", "table", table("b.csv", range(4, 8)), "-o", "t.mr", "--append", *options)
    assert follow(*command, look=lambda: [sample["f1"] for sample in samples("t.mr")]) == [list(range(8))]


def test_an_append_puts_a_group_into_the_part_that_has_it(cli):
    options = (
        "-o",
        "{split}.mr",
        *FOLDED,
        "--split",
        "a=0.5,b=0.5",
        "--split-by",
        "user",
        "--remainder",
        "keep",
    )
    cli("convert", "table", table("t.csv", range(0, 60, 2)), *options)
    cli("convert", "table", table("u.csv", range(1, 60, 2)), *options, "--append", "--verify")
    a, b = (samples(f"{part}.mr") for part in "ab")
    assert sorted(sample["f1"] for sample in a + b) == list(range(60))
    assert {sample["user"] for sample in a}.isdisjoint(sample["user"] for sample in b)


def test_a_schema_may_have_the_array(cli):
    command = ("convert", "table", table("t.csv", [3]), "--stack", "x=f*", "--schema", "s.json", "-o", "t.mr")
    Path("s.json").write_text(json.dumps({"x": {"type": "float32", "shape": [3]}}))
    cli(*command, code=2)
    Path("s.json").write_text(json.dumps({"x": {"type": "float32", "shape": [2]}}))
    cli(*command)
    assert plain(mrtool.open("t.mr")) == [{"x": [3, 3.5]}]


def test_the_bytes_depend_on_neither_workers_nor_tasks(monkeypatch):
    source = mrtool.Table(table("t.csv", range(103)), stack={"x": "f*"}, group=4, remainder="keep")
    mrtool.convert(source, "one/t.mr", workers=1, shuffle=True)
    monkeypatch.setattr(folding, "_TASK_BYTES", 500)
    mrtool.convert(source, "two/t.mr", workers=2, shuffle=True)
    assert Path("one/t.mr").read_bytes() == Path("two/t.mr").read_bytes()


@pytest.mark.parametrize(("count", "rows"), [(40, 10), (3, 0)])
def test_a_dry_run_shows_rows(count, rows):
    source = mrtool.Table(table("t.csv", range(count)), stack={"x": "f*"}, group=4)
    preview = mrtool.convert(source, "t.mr", dry_run=True).preview
    assert preview.estimated_rows == rows
    assert preview.first_rows[0]["x"][2].tolist() == [2, 2.5]
