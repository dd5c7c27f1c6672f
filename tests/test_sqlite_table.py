"""Tables that are written straight to the file, with SQLite as the judge."""

import sqlite3
import sys
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mrtool
from mrtool.format import sqlite_table
from mrtool.format.sqlite_table import MAX_COLUMNS, PAGE_SIZE, IntegerTable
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


@pytest.mark.parametrize("fields", [(MAX_COLUMNS - 8) // 2, (MAX_COLUMNS - 8) // 2 + 1])
def test_mindspore_reads_an_index_on_either_side_of_the_limit(tmp_path, fields):
    rows = [{f"n{place}": row * place for place in range(fields)} for row in range(300)]
    with mrtool.Writer(tmp_path / "a.mr", {key: {"type": "int64"} for key in rows[0]}) as writer:
        for row in rows:
            writer.write(row)
    assert plain(mindspore_rows(tmp_path / "a.mr")) == rows
    assert query(tmp_path / "a.mr.db", f"SELECT n{fields - 1}_0 FROM INDEXES")[-1] == (299 * (fields - 1),)
