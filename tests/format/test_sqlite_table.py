"""Tables that are written straight to the file, with SQLite as the judge."""

import sqlite3
import sys
from contextlib import closing
from dataclasses import fields
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrtool
from mrtool.format import sqlite_table
from mrtool.format.index import Locations
from mrtool.format.index_writer import IndexWriter
from mrtool.format.pages import RowGroup
from mrtool.format.sqlite_table import MAX_COLUMNS, PAGE_SIZE, IntegerTable
from mrtool.model.schema import Field
from tests.support.judge import mindspore_rows, plain

EDGES = sorted({sign * 2**bits + step for sign in (1, -1) for bits in range(7, 63, 8) for step in (-1, 0)})
EDGES += [-(2**63), -1, 0, 1, 2**63 - 1]


def query(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def write(path, columns, cuts=(), reserved=0, start=None):
    query(path, f"PRAGMA page_size = {PAGE_SIZE}", "PRAGMA user_version = 1")
    if reserved:
        # As the SQLite of macOS makes its files.
        with path.open("r+b") as file:
            file.seek(20)
            file.write(bytes([reserved]))
            file.seek(105)
            file.write((PAGE_SIZE - reserved).to_bytes(2, "big"))
    names = "".join(f", c{place} INT" for place in range(len(columns)))
    query(path, f"CREATE TABLE t(id INTEGER PRIMARY KEY{names})")
    with path.open("r+b") as file:
        if start:
            file.truncate(start)
        table = IntegerTable(file, root_page=query(path, "SELECT rootpage FROM sqlite_master")[0][0])
        for some in np.hsplit(columns, sorted(cuts)):
            table.add(some)
        table.finish()
    return path


def assert_holds(path, columns):
    expected = list(zip(range(columns.shape[1]), *columns.tolist()))
    assert query(path, "SELECT * FROM t") == expected
    for row in expected[:: 1 + len(expected) // 20]:
        assert query(path, f"SELECT * FROM t WHERE id = {row[0]}") == [row]


@given(
    rows=st.sampled_from([0, 1, 127, 128, 129]) | st.integers(0, 700),
    values=st.lists(st.lists(st.sampled_from(EDGES), min_size=1, max_size=3), min_size=1, max_size=30),
    cuts=st.lists(st.integers(0, 700), max_size=4),
    children=st.sampled_from([2, 3, 256]),
    reserved=st.sampled_from([0, 12]),
)
def test_sqlite_reads_any_table_and_finds_it_sound(tmp_path_factory, rows, values, cuts, children, reserved):
    folder, columns = tmp_path_factory.mktemp("table"), np.array([np.resize(some, rows) for some in values])
    with mock.patch.object(sqlite_table, "_CHILDREN_TO_A_PAGE", children):
        whole = write(folder / "whole.db", columns, reserved=reserved)
        assert write(folder / "cut.db", columns, cuts, reserved).read_bytes() == whole.read_bytes()
    assert query(whole, "PRAGMA integrity_check") == [("ok",)]
    assert_holds(whole, columns)


def test_the_widest_rows(tmp_path):
    columns = np.full((MAX_COLUMNS - 1, 1000), -(2**63))
    assert query(write(tmp_path / "a.db", columns), "PRAGMA integrity_check") == [("ok",)]
    assert_holds(tmp_path / "a.db", columns)


def test_sqlite_can_go_on_with_a_table_whose_ids_grew_to_four_bytes(tmp_path):
    rows = 128**3 + 5
    path = write(tmp_path / "a.db", np.arange(rows)[None] * 3, range(0, rows, 50_000))
    query(path, "INSERT INTO t VALUES (NULL, 0)", "DELETE FROM t WHERE id BETWEEN 100 AND 20099")
    assert query(path, "SELECT COUNT(*) FROM t WHERE c0 = 3 * id") == [(rows - 20_000,)]
    assert query(path, "SELECT MAX(id) FROM t") == [(rows,)]
    assert query(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
def test_the_page_of_locks_stays_empty(tmp_path):
    columns = np.arange(5000)[None]
    assert_holds(write(tmp_path / "a.db", columns, start=2**30 - 2 * PAGE_SIZE), columns)
    with (tmp_path / "a.db").open("rb") as file:
        file.seek(2**30)
        assert file.read(PAGE_SIZE) == bytes(PAGE_SIZE)


@pytest.mark.parametrize("count", [(MAX_COLUMNS - 8) // 2, (MAX_COLUMNS - 8) // 2 + 1])
def test_mindspore_reads_an_index_on_either_side_of_the_limit(tmp_path, count):
    rows = [{f"n{place}": row * place for place in range(count)} for row in range(300)]
    with mrtool.Writer(tmp_path / "a.mr", {key: {"type": "int64"} for key in rows[0]}) as writer:
        for row in rows:
            writer.write(row)
    assert plain(mindspore_rows(tmp_path / "a.mr")) == rows
    assert query(tmp_path / "a.mr.db", f"SELECT n{count - 1}_0 FROM INDEXES")[-1] == (299 * (count - 1),)


@pytest.mark.parametrize("index_field", ["n", "name"])
def test_a_rebuilt_index_has_the_bytes_of_the_written_one(tmp_path, index_field):
    schema = {"n": {"type": "int64"}, "name": {"type": "string"}}
    with mrtool.Writer(tmp_path / "a.mr", schema, index_fields=[index_field]) as writer:
        writer.write_batch({"n": np.arange(20_000) ** 3, "name": list(map(str, range(20_000)))})
    written = (tmp_path / "a.mr.db").read_bytes()
    (tmp_path / "a.mr.db").unlink()
    mrtool.relocate(tmp_path / "a.mr")
    assert (tmp_path / "a.mr.db").read_bytes() == written


@pytest.mark.parametrize("first", [0, 200])
@pytest.mark.parametrize("stranger", [1.5, "x", None])
def test_an_integer_field_that_holds_something_else_is_indexed_as_it_is(tmp_path, first, stranger):
    group, field = RowGroup(*[0] * len(fields(RowGroup))), Field("n", "int32")
    with closing(IndexWriter(tmp_path / "a.db", "a", [field])) as index:
        start = 0
        for values in filter(None, [list(range(first)), [7, stranger], [8]]):
            offsets = np.arange(len(values) + 1)
            index.add(Locations(group, start, offsets, offsets), [values])
            start += len(values)
        index.finish(None)
    expected = list(enumerate([*range(first), 7, stranger, 8]))
    assert query(tmp_path / "a.db", "SELECT ROW_ID, n_0 FROM INDEXES") == expected
    assert query(tmp_path / "a.db", "PRAGMA integrity_check") == [("ok",)]
