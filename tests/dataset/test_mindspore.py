"""Our files in MindSpore, and MindSpore's files in our reader."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrtool
from mrtool.dataset.reading.mindspore_check import compare_with_mindspore
from tests.support import strategies
from tests.support.corpus import case_names, copy_case, unordered
from tests.support.files import SCHEMA, sample_rows, write_set
from tests.support.judge import (
    ODD_NAME,
    assert_same_rows,
    mindspore_rows,
    plain,
    rows_of,
    write_with_mindspore,
)
from tests.support.needs import need_module, upstream


@given(strategies.datasets(), st.integers(1, 3))
def test_mindspore_reads_what_we_write(tmp_path_factory, example, shards):
    schema, rows = example
    path = write_set(tmp_path_factory.mktemp("ours") / "a.mr", rows, schema, shards=shards).paths[0]
    assert_same_rows(mindspore_rows(path), rows)
    assert_same_rows(mrtool.open(path), rows)


@given(strategies.datasets(finite_scalars=True))
def test_we_read_what_mindspore_writes(tmp_path_factory, example):
    schema, rows = example
    path = tmp_path_factory.mktemp("theirs") / "a.mr"
    given_rows = [{k: v.item() if isinstance(v, np.generic) else v for k, v in row.items()} for row in rows]
    write_with_mindspore(path, schema, given_rows)
    with mrtool.open(path) as data:
        assert_same_rows(data, rows)
        assert_same_rows(data[::-1], rows[::-1])


@pytest.fixture(params=["one page", "many pages", "stock"])
def linked(request, tmp_path):
    """Three shards, and their rows."""
    lengths = [1] * 30 if request.param != "many pages" else [9000] * 10 + [3000] * 20
    schema = {"ids": {"type": "int32", "shape": [-1]}, "label": {"type": "int32"}, "name": {"type": "string"}}
    rows = [{"ids": [50256 + n] * size, "label": n % 3, "name": f"猫{n}"} for n, size in enumerate(lengths)]
    geometry = "stock" if request.param == "stock" else "fit"
    return write_set(tmp_path / ODD_NAME, rows, schema, shards=3, geometry=geometry).paths, rows


def by_name(rows):
    return sorted(plain(rows), key=lambda row: row["name"])


def test_a_string_opens_the_set_and_a_list_its_files(linked):
    paths, rows = linked
    assert plain(mindspore_rows(paths[1])) == plain(mindspore_rows(paths)) == rows
    assert plain(mindspore_rows([paths[1]])) == rows[10:20]
    assert plain(rows_of(mrtool.mindspore_dataset(paths[0].parent, shuffle=False))) == rows


def test_shuffling_sharding_and_choosing_columns(linked):
    paths, rows = linked
    shuffled = mindspore_rows(paths[0], shuffle=True)
    assert plain(shuffled) != rows
    assert by_name(shuffled) == by_name(rows)
    halves = [row for half in (0, 1) for row in mindspore_rows(paths[0], num_shards=2, shard_id=half)]
    assert by_name(halves) == by_name(rows)
    for name in rows[0]:
        assert plain(mindspore_rows(paths[0], columns_list=[name])) == [{name: row[name]} for row in rows]


def test_pk_sampler_draws_what_it_draws_from_file_writers_files(tmp_path):
    # MindSpore 2.10 gives the first row of a row group for every draw, from its own files too. With a
    # shard for each class, that is still the right class.
    rows = [{**row, "ids": np.array(row["ids"], np.int32)} for row in sample_rows(12)]
    rows.sort(key=lambda row: row["label"])
    write_set(tmp_path / "ours", rows, shards=3)
    write_with_mindspore(tmp_path / "theirs", SCHEMA, rows, shards=3)
    sampler = need_module("mindspore.dataset").PKSampler
    ours, theirs = (
        plain(mindspore_rows(tmp_path / name, sampler=sampler(2))) for name in ("ours0", "theirs0")
    )
    assert [row["label"] for row in ours] == [0, 0, 1, 1, 2, 2]
    assert ours == theirs


def test_mind_page(linked):
    paths, rows = linked
    pages = need_module("mindspore.mindrecord").MindPage(str(paths[0]))
    pages.category_field = "label"
    assert plain(pages.read_at_page_by_name("1", 0, 10)) == rows[1::3]


def test_file_reader(linked):
    paths, rows = linked
    reader = need_module("mindspore.mindrecord").FileReader(str(paths[0]))
    assert by_name(reader.get_next()) == by_name(rows)
    reader.close()


def test_mindspore_appends_and_the_set_stays_sound(linked, cli):
    paths, rows = linked
    more = [{"ids": np.full(2000, n, np.int32), "label": 7, "name": f"new{n}"} for n in range(1, 60)]
    writer = need_module("mindspore.mindrecord").FileWriter.open_for_append(str(paths[0]))
    writer.write_raw_data(more)
    writer.commit()
    with mrtool.open(paths[0]) as data:
        assert by_name(mindspore_rows(paths[0])) == by_name(data) == by_name(data[:]) == by_name(rows + more)
    # Appending sets the mode to 0600.
    findings = cli("inspect", paths[0], "--json").json["findings"]
    assert {finding["code"] for finding in findings if finding["severity"] != "note"} <= {
        "oversized",
        "unreadable-mode",
    }


def test_like_makes_a_set_that_loads_in_one_list_with_file_writers(tmp_path):
    theirs = [{**row, "ids": np.array(row["ids"], np.int32)} for row in sample_rows(5)]
    write_with_mindspore(tmp_path / "theirs.mr", SCHEMA, theirs)
    write_set(tmp_path / "ours.mr", sample_rows(5, 5), like=tmp_path / "theirs.mr")
    assert plain(mindspore_rows([tmp_path / "theirs.mr", tmp_path / "ours.mr"])) == sample_rows(10)


def test_stock_geometry_loads_in_one_list_with_file_writers_defaults(tmp_path):
    schema = {"label": {"type": "int32"}, "name": {"type": "string"}, "data": {"type": "bytes"}}
    rows = [{"label": n, "name": f"n{n}", "data": b"x"} for n in range(4)]
    write_with_mindspore(tmp_path / "theirs.mr", schema, rows[:2], stock=True)
    write_set(tmp_path / "ours.mr", rows[2:], schema, geometry="stock")
    assert plain(mindspore_rows([tmp_path / "theirs.mr", tmp_path / "ours.mr"])) == rows


@pytest.mark.parametrize(
    "name", case_names("healthy-*", "renamed*", "windows*", "index-*", "stale*", "unlinked*")
)
def test_we_read_the_corpus_whatever_its_names_and_indexes(tmp_path, name):
    case = copy_case(name, tmp_path)
    with mrtool.open(case.path) as data:
        assert len(data) == case.facts["rows"]
        assert unordered(data) == unordered(data[:]) == unordered(case.rows)


def test_we_read_format_2():
    path = upstream("testOldVersion") / "aclImdb.mindrecord0"
    assert_same_rows(mrtool.open(path), mindspore_rows(path))


def test_the_comparison_with_mindspore_sees_a_wrong_index(tmp_path):
    need_module("mindspore")
    write_set(tmp_path / "a.mr")
    other = tmp_path / "other" / "a.mr"
    write_set(other, sample_rows(5))
    other.with_name("a.mr.db").replace(tmp_path / "a.mr.db")
    assert compare_with_mindspore(tmp_path / "a.mr").problem
