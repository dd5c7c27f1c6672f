"""Where our FileWriter and FileReader go beyond MindSpore's."""

import gc
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool.dataset.discovery import find_set
from mrtool.format.geometry import STOCK, Geometry
from mrtool.mindrecord import FileReader, FileWriter, ledger, script_writer, set_enc_key
from mrtool.mindrecord.script_writer import COMMON
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import need_posix

NUMBER = {"n": {"type": "int32"}}
BYTES = {"b": {"type": "bytes"}}
MIB = 1 << 20


def opened(name="x", schema=NUMBER, shards=1, **options):
    writer = FileWriter(name, shards, **options)
    writer.add_schema(schema)
    return writer


def write(name, schema, rows, shards=1, **options):
    writer = opened(name, schema, shards, **options)
    writer.write_raw_data(rows)
    writer.commit()


def numbered(numbers):
    return [{"n": number} for number in numbers]


def numbers_in(path):
    return [row["n"] for row in FileReader(path).get_next()]


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(
    ("kind", "shape", "given", "stored"),
    [
        ("int32", [-1], np.array([50256, -100]), [50256, -100]),
        ("int32", [-1], [[1, 2, 3]], [1, 2, 3]),
        ("int32", [-1], np.arange(4.0).reshape(2, 2), [0, 1, 2, 3]),
        ("int32", [2, 2], np.arange(4, dtype=np.uint8), [[0, 1], [2, 3]]),
        ("int32", [-1, 2], np.arange(8, dtype=np.int32).reshape(2, 2, 2), [[0, 1], [2, 3], [4, 5], [6, 7]]),
        ("int32", [1], 7, [7]),
        ("int32", None, np.array([7]), 7),
        ("int64", [-1], [[2**53 + 1, 1.0]], [2**53 + 1, 1]),
        ("int64", None, True, 1),
        ("float32", None, 3, 3.0),
        ("float32", [-1], np.array([[0.5]]), [0.5]),
    ],
)
def test_a_value_that_mindspore_drops_or_garbles_is_cast(kind, shape, given, stored):
    write("x", {"v": {"type": kind, **({"shape": shape} if shape else {})}}, [{"v": given}])
    assert plain(mindspore_rows("x")) == [{"v": stored}]


@pytest.mark.parametrize(
    ("shape", "given", "reason"),
    [
        ([3, 2], np.zeros((2, 3), np.int32), r"shape \[2, 3\]"),
        ([3, 4, 4], np.zeros((4, 4, 3), np.int32), r"shape \[4, 4, 3\]"),
        ([-1, 5], np.zeros((5, 6), np.int32), r"shape \[5, 6\]"),
        ([-1, 5], np.zeros(7, np.int32), r"shape \[7\]"),
        ([-1], np.zeros(0, np.int32), "empty"),
        ([-1], np.array([[2**31]]), "does not fit"),
        ([-1], [[0.5]], "not a whole number"),
        ([-1], [[1], [2, 3]], "not a"),
        ([-1], np.ma.masked_equal([[1, 2]], 2), "masked"),
        ([-1], "12", "not a number"),
        ([-1], None, "missing"),
    ],
)
def test_any_other_value_is_an_error_that_names_the_row(shape, given, reason):
    writer = opened(schema={"v": {"type": "int32", "shape": shape}})
    good = {"v": np.ones([abs(size) for size in shape], np.int32)}
    writer.write_raw_data([good])
    with pytest.raises(RuntimeError, match=f"x, row 2, field v: .*{reason}") as caught:
        writer.write_raw_data([good, {"v": given}, good])
    assert isinstance(caught.value, mrtool.DataError)
    writer.commit()
    assert FileReader("x").len() == 1


def test_rows_keep_their_order_and_their_values_at_the_call():
    writer = opened(schema={"n": {"type": "int32", "shape": [-1]}}, shards=4)
    reused = [{"n": np.zeros(1, np.int32)}]
    for number in range(10):
        reused[0]["n"][0] = number
        writer.write_raw_data(reused, parallel_writer=True)
    writer.commit()
    assert plain(mindspore_rows("x0")) == [{"n": [number]} for number in range(10)]


def test_empty_shards_survive_the_other_commands(cli):
    write("x", NUMBER, numbered(range(2)), shards=4)
    assert [FileReader([f"x{shard}"]).len() for shard in range(4)] == [1, 1, 0, 0]
    cli("inspect", "x0")
    cli("relocate", "x0", "moved/y")
    cli("convert", "mindrecord", "x0", "-o", "z")
    cli("diff", "moved", "z")
    assert plain(mindspore_rows("moved/y0")) == numbered(range(2))


def test_sets_of_any_size_load_in_one_list():
    sizes = {"a": 1, "b": 3 * MIB}
    for name, size in sizes.items():
        write(name, BYTES, [{"b": b"x" * size}])
    assert [len(row["b"]) for row in mindspore_rows(list(sizes))] == list(sizes.values())
    assert sum(path.stat().st_size for path in Path().glob("a*")) < 10 * MIB


def test_a_large_row_gives_the_stock_geometry_and_a_note(caplog):
    write("x", BYTES, [{"b": b"x"}, {"b": b"x" * COMMON.page_size}])
    assert find_set("x").header.geometry == STOCK
    assert "has a row of 8" in caplog.text
    assert "mrtool run --geometry stock" in caplog.text
    with pytest.raises(RuntimeError, match=r"row 0: .* call set_page_size"):
        write("y", BYTES, [{"b": b"x" * STOCK.page_size}])


def test_so_does_a_page_list_that_outgrows_the_header(monkeypatch, caplog):
    monkeypatch.setattr(script_writer, "COMMON", Geometry(1 << 14, 1 << 15))
    write("x", BYTES, [{"b": b"x" * 20_000}] * 100)
    assert (find_set("x").header.geometry, len(mindspore_rows("x"))) == (STOCK, 100)
    assert "has a long page list" in caplog.text


@pytest.mark.parametrize(
    ("choice", "page_size", "geometry"),
    [
        ("", None, COMMON),
        ("stock", None, STOCK),
        ("fit", None, Geometry(1 << 14, 1 << 15)),
        ("", 1 << 16, Geometry(COMMON.header_size, 1 << 16)),
        ("fit", 1 << 16, Geometry(COMMON.header_size, 1 << 16)),
        ("stock", 1 << 16, Geometry(STOCK.header_size, 1 << 16)),
    ],
)
def test_a_scripts_size_outranks_the_choice_of_geometry(monkeypatch, choice, page_size, geometry):
    monkeypatch.setenv(ledger.GEOMETRY_VARIABLE, choice)
    writer = opened(shards=2)
    if page_size:
        writer.set_page_size(page_size)
    writer.write_raw_data(numbered([1]))
    writer.commit()
    assert find_set("x0").header.geometry == geometry


@pytest.mark.parametrize("call", [lambda w: w.set_page_size(1 << 20), lambda w: w.add_index(["n"])])
def test_a_setting_that_comes_too_late_is_refused(call):
    writer = opened()
    writer.open_and_set_header()
    with pytest.raises(RuntimeError, match="before the first row"):
        call(writer)


def test_the_old_set_stays_until_the_commit_and_then_goes_whole():
    write("x", NUMBER, numbered(range(3)), shards=3)
    writer = opened(shards=2, overwrite=True)
    writer.write_raw_data(numbered([7, 8]))
    assert numbers_in("x0") == [0, 1, 2]
    writer.commit()
    assert (files(), numbers_in("x0")) == (["x0", "x0.db", "x1", "x1.db"], [7, 8])


@pytest.mark.parametrize("old", [0, 1, 5])
def test_an_append_goes_after_the_old_rows_and_adds_no_shard(old):
    writer = opened(shards=3)
    for row in numbered(range(old)):
        writer.write_raw_data([row])
    writer.commit()
    before = files()
    writer = FileWriter.open_for_append("x1")
    writer.set_page_size(COMMON.page_size)
    writer.write_raw_data(numbered([old, old + 1]))
    writer.commit()
    assert (files(), plain(mindspore_rows("x0"))) == (before, numbered(range(old + 2)))


def test_numbered_sets_of_a_loop_leave_each_other_alone():
    for number in (10, 11, 1, 0):
        write(f"x{number}", NUMBER, numbered([number]), overwrite=True)
    assert numbers_in(["x0", "x1", "x10", "x11"]) == [0, 1, 10, 11]


def test_shards_may_stand_beside_a_folder_of_their_name():
    Path("train").mkdir()
    write("train", NUMBER, numbered(range(2)), shards=2)
    assert numbers_in("train0") == [0, 1]


def test_a_forgotten_commit_leaves_nothing_and_says_so(caplog):
    opened().write_raw_data(numbered([1]))
    gc.collect()
    assert "only at commit()" in caplog.text
    assert files() == []


def test_threads_can_share_a_writer():
    writer = opened()
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda start: writer.write_raw_data(numbered(range(start, start + 50))), range(0, 2000, 50)
            )
        )
    writer.commit()
    assert sorted(numbers_in("x")) == list(range(2000))


def in_fork(call):
    """The exit code of a forked child, which ends without any cleaning up."""
    need_posix("fork")
    child = multiprocessing.get_context("fork").Process(target=call)
    child.start()
    child.join()
    return child.exitcode


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestForks:
    def test_their_rows_join_the_parents_in_the_order_of_the_calls(self):
        writer = opened(shards=2)
        writer.write_raw_data(numbered([0]))
        assert in_fork(lambda: writer.write_raw_data(numbered([1, 2]), True)) == 0
        assert in_fork(lambda: writer.write_raw_data(numbered([9, 2**40]))) == 1
        writer.write_raw_data(numbered([3]))
        assert in_fork(lambda: writer.write_raw_data(numbered([4]))) == 0
        assert in_fork(writer.commit) == 1
        writer.commit()
        assert plain(mindspore_rows("x0")) == numbered(range(5))
        assert files() == ["x0", "x0.db", "x1", "x1.db"]

    def test_one_can_open_and_commit_a_writer_that_the_parent_made(self):
        writer = opened()
        assert in_fork(lambda: (writer.write_raw_data(numbered([1])), writer.commit())) == 0
        assert numbers_in("x") == [1]

    def test_rows_that_one_took_with_it_are_missed(self):
        writer = opened()
        assert in_fork(lambda: writer.write_raw_data(numbered([1]))) == 0
        with pytest.raises(RuntimeError, match="open_and_set_header"):
            writer.commit()

    @pytest.mark.parametrize("renames", range(5))
    def test_an_append_that_was_killed_can_be_run_again(self, renames):
        def append():
            writer = FileWriter.open_for_append("x")
            writer.write_raw_data(numbered([1]))
            writer.commit()

        def killed_append():
            left = iter(range(renames))
            sys.addaudithook(
                lambda event, _: event == "os.rename" and next(left, None) is None and os._exit(9)
            )
            append()

        write("x", NUMBER, numbered([0]))
        assert in_fork(killed_append) == 9
        append()
        assert (numbers_in("x"), files()) == ([0, 1], ["x", "x.db"])

    def test_half_a_call_fails_the_commit(self):
        writer = opened()
        writer.open_and_set_header()
        assert in_fork(lambda: writer.write_raw_data(numbered([1]))) == 0
        (rows,) = Path().glob(".x*/forked*")
        os.truncate(rows, rows.stat().st_size - 1)
        with pytest.raises(RuntimeError, match="was stopped while it wrote"):
            writer.commit()
        assert files() == []


def test_encryption_is_refused():
    set_enc_key(None)
    with pytest.raises(RuntimeError, match="neither encrypts") as caught:
        set_enc_key("0123456789abcdef")
    assert "0123" not in str(caught.value)


def test_the_reader_goes_on_where_a_loop_broke_off():
    write("x", NUMBER, numbered(range(4)))
    reader = FileReader(Path("x"))
    assert [next(reader.get_next())["n"] for _ in range(2)] == [0, 1]
    reader.close()
    assert list(reader.get_next()) == []


def test_the_reader_names_a_missing_or_damaged_shard():
    write("x", BYTES, [{"b": b"abcd"}] * 2, shards=2)
    Path("x1").write_bytes(Path("x1").read_bytes().replace(b"abcd", b"abXd"))
    with pytest.raises(RuntimeError, match="x1 cannot be read"):
        list(FileReader("x0").get_next())
    Path("x1").unlink()
    with pytest.raises(RuntimeError, match="lacks x1"):
        FileReader("x0")
