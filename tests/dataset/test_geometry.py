"""Which sets load in one list, and what is said about it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.writing import layout
from mrtool.model.schema import Schema
from tests.support.files import SCHEMA, sample_rows, write_set
from tests.support.judge import mindspore_rows, write_with_mindspore
from tests.support.shell import shell_words

OPEN_ENDED = {**SCHEMA, "ids": {"type": "int32", "shape": [-1]}}


def split_unevenly():
    rows = mrtool.Rows(lambda number: {"data": bytes([number % 251]) * 20_000}, range(1000))
    split = {"train": 0.999, "val": 0.001}
    return mrtool.convert(rows, "{split}.mr", schema={"data": {"type": "bytes"}}, split=split, workers=1)


def test_a_tiny_part_shares_the_geometry_of_a_large_one():
    assert not split_unevenly().warnings
    survey = mrtool.inspect_all(".")
    assert survey.readable_together
    assert not [found for report in survey.sets for found in report.findings]
    assert len(mindspore_rows(["train.mr", "val.mr"])) == 1000


def test_parts_that_cannot_share_say_nothing_of_each_other(monkeypatch):
    monkeypatch.setattr(layout, "SHARING_COST", 0)
    assert not split_unevenly().warnings
    assert not mrtool.inspect_all(".").readable_together


def test_descriptions_may_differ(caplog):
    for name in "ab":
        write_set(f"{name}.mr", schema=Schema.from_json(SCHEMA, f"Set {name}"))
    survey = mrtool.inspect_all(".")
    assert (survey.readable_together, survey.findings, caplog.text) == (True, (), "")
    assert len(mindspore_rows(["a.mr", "b.mr"])) == 24


def test_like_takes_an_open_shape_whose_rows_have_our_length():
    write_set("theirs.mr", schema=OPEN_ENDED)
    mrtool.convert(mrtool.Rows(dict, sample_rows(3)), "ours.mr", schema=SCHEMA, like="theirs.mr", verify=True)
    assert {row["ids"].shape for row in mindspore_rows(["theirs.mr", "ours.mr"])} == {(4,)}
    with pytest.raises(mrtool.DataError, match="ids"):
        write_set("short.mr", [{"ids": [1], "label": 0}], like="theirs.mr")
    write_set("uneven.mr", [{"ids": [1, 2], "label": 0}], OPEN_ENDED)
    with pytest.raises(mrtool.UsageError, match="a row of 2 values in field ids"):
        write_set("new.mr", like="uneven.mr")


def test_a_model_with_too_small_a_header_gets_a_fix_that_works(cli):
    write_set("small.mr", sample_rows(99))
    write_set("named.mr", metadata={"classes": [f"class {number}" for number in range(3000)]})
    fix = mrtool.inspect_all(".").findings[0].fix
    cli(*shell_words(fix)[1:])
    assert mrtool.inspect_all(["named.mr", "matched"]).readable_together

    given = "convert", "mindrecord", "named.mr", "-o", "new.mr", "--like"
    advice = cli(*given, "small.mr", code=1).err
    cli(*shell_words(advice.split("run: ")[1].strip())[1:])
    cli(*given, advice.split("--like ")[1].split(". ")[0])
    assert mrtool.inspect_all(["new.mr", "roomy"]).readable_together


def test_a_geometry_that_was_asked_for_is_left_alone():
    write_set("stock.mr", geometry="stock")
    write_set("fitted.mr", sample_rows(99))
    survey = mrtool.inspect_all(".")
    assert not [found for report in survey.sets for found in report.findings]
    assert survey.findings[0].fix.endswith("--like stock.mr")


def test_quoted_index_strings_are_a_warning():
    rows = [{"name": name, "n": 1} for name in ("cat", 'a "猫"')]
    write_with_mindspore("a.mr", {"name": {"type": "string"}, "n": {"type": "int32"}}, rows)
    Path("a.mr").chmod(0o644)
    Path("a.mr.db").chmod(0o644)
    with closing(sqlite3.connect("a.mr.db")) as index, index:
        index.execute("UPDATE INDEXES SET name_0 = '\"' || replace(name_0, '\"', '\\\"') || '\"'")
    assert [(found.code, found.severity) for found in mrtool.inspect("a.mr").findings] == [
        ("index-quoted", "warning")
    ]
    assert [row["name"] for row in mindspore_rows("a.mr")] == ["cat", 'a "猫"']
    assert mindspore_rows("a.mr", columns_list=["name"])[0] == {"name": '"cat"'}
    mrtool.repair("a.mr", "b.mr")
    assert mindspore_rows("b.mr", columns_list=["name"])[0] == {"name": "cat"}
