"""Every way to read rows by number gives what iteration and MindSpore give."""

import pickle
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrtool
from mrtool.dataset.reading import lookup, offsets
from mrtool.dataset.reading.batches import Epoch
from tests.support import strategies
from tests.support.corpus import copy_case
from tests.support.files import sample_rows, write_set
from tests.support.judge import assert_same_rows, mindspore_rows, plain

SCHEMA = {"ids": {"type": "int32", "shape": [-1]}, "text": {"type": "string"}, "number": {"type": "int64"}}
ROWS = [{"ids": [n, -n, 70_000] * (1 + n % 40), "text": "猫" * (n % 9), "number": n} for n in range(3000)]
ORDER = np.random.default_rng(0).integers(-3000, 3000, 400).tolist()


def rows_of(columns):
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


def write_pages(path):
    """It has two shards of many row groups."""
    tiny = write_set(path.parent / "tiny" / "a", ROWS[:1], SCHEMA).paths[0]
    return write_set(path, ROWS, SCHEMA, shards=2, like=tiny).paths[0]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return mrtool.open(write_pages(tmp_path_factory.mktemp("set") / "a"))


def assert_all_ways_agree(data):
    expected = [ROWS[n] for n in ORDER]
    assert plain(data[n] for n in ORDER) == expected
    assert plain(data.__getitems__(ORDER)) == plain(rows_of(data.take(ORDER))) == expected
    assert plain(data[::-7]) == ROWS[::-7]
    assert plain(data[:]) == ROWS


@settings(max_examples=25)
@given(strategies.datasets(finite_scalars=True), st.data())
def test_any_schema_reads_the_same_in_every_way(tmp_path_factory, example, draw):
    schema, rows = example
    with mrtool.open(write_set(tmp_path_factory.mktemp("any") / "a", rows * 5, schema).paths[0]) as data:
        for indices in (draw.draw(st.lists(st.integers(0, len(data) - 1))), range(len(data))[::-1]):
            expected, columns = [rows[n % len(rows)] for n in indices], data.take(indices)
            for found in (rows_of(columns), data.__getitems__(indices), [data[n] for n in indices]):
                assert_same_rows(found, expected)
                assert all(v.flags.writeable for row in found for v in row.values() if np.ndim(v))
            for name, field in schema.items():
                is_list = field["type"] in ("string", "bytes") or -1 in field.get("shape", ())
                assert type(columns[name]) is (list if is_list else np.ndarray)


def test_mindspore_gives_the_rows_of_the_batches(data):
    assert len(data._headers[0].row_groups) > 1
    rows = [row for columns in data.batches(64) for row in rows_of(columns)]
    assert plain(rows) == plain(mindspore_rows(data.paths[0])) == ROWS


@pytest.mark.parametrize("kept", [0, 1100, 3000])
def test_offsets_are_kept_only_up_to_a_limit(data, monkeypatch, kept):
    monkeypatch.setattr(lookup, "_MOST_KEPT_ROWS", kept)
    monkeypatch.setattr(offsets, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(offsets.Offsets, "_walk", None)
    with mrtool.open(data.paths[0]) as fresh:
        size = len(pickle.dumps(fresh))
        assert_all_ways_agree(fresh)
        known = sum(np.count_nonzero(one._offsets._table[:, 1]) for one in fresh._picker._lookups)
        assert kept - 40 <= known <= kept + 40
        assert len(pickle.dumps(fresh)) < size + 4000


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE INDEXES",
        "DELETE FROM INDEXES WHERE ROW_ID % 50 = 7",
        "UPDATE INDEXES SET PAGE_OFFSET_BLOB_END = PAGE_OFFSET_BLOB WHERE ROW_ID % 50 = 7",
        "UPDATE INDEXES SET PAGE_OFFSET_RAW_END = 'text' WHERE ROW_ID % 50 = 7",
        "UPDATE INDEXES SET PAGE_OFFSET_RAW_END = -1, PAGE_OFFSET_BLOB_END = 1e30 WHERE ROW_ID % 50 = 7",
        "UPDATE INDEXES SET ROW_ID = ROW_ID - 1",
    ],
)
def test_a_wrong_index_changes_no_row(tmp_path, change):
    path = write_pages(tmp_path / "a")
    with closing(sqlite3.connect(f"{path}.db")) as db, db:
        db.execute(change)
    assert_all_ways_agree(mrtool.open(path))
    assert plain(mrtool.open(path)[:]) == ROWS


def test_large_rows_are_read_singly(tmp_path):
    rows = [{"image": bytes([n]) * (90_000 + n), "box": [n, 0.5], "label": n} for n in range(30)]
    schema = {
        "image": {"type": "bytes"},
        "box": {"type": "float32", "shape": [2]},
        "label": {"type": "int32"},
    }
    data = mrtool.open(write_set(tmp_path / "a", rows, schema).paths[0])
    assert plain(data) == plain(data[:]) == plain(rows_of(data.take(range(30)))) == plain(rows)
    assert data.take(range(30), fields=["label"])["label"].tolist() == list(range(30))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("interleaved-fixed-shape", "shape-mismatch"),
        ("empty-array", "empty-array"),
        ("scalar-overflow", "value-out-of-range"),
    ],
)
def test_damage_is_an_error_that_names_the_file(tmp_path, name, code):
    data = mrtool.open(copy_case(name, tmp_path).path)
    for read in (lambda: data.take(list(range(len(data))) * 16), lambda: list(data.batches(1))):
        with pytest.raises(mrtool.FormatError, match=data.paths[0].name) as caught:
            read()
        assert caught.value.code == code


@pytest.mark.parametrize("count", [1, 40])
def test_fields_that_are_not_asked_for_are_not_decoded(tmp_path, count):
    path = write_set(tmp_path / "a", sample_rows(40)).paths[0]
    # Each array now claims five values.
    path.write_bytes(path.read_bytes().replace(b"\0\0\0\x04\x80", b"\0\0\0\x05\x80"))
    data = mrtool.open(path, verify=False)
    assert plain(rows_of(data.take(range(count), "label"))) == [{"label": n % 3} for n in range(count)]
    assert list(next(iter(data.batches(count, fields=["label"])))) == ["label"]
    with pytest.raises(mrtool.FormatError):
        data.take(range(count))


def test_taking_nothing_gives_empty_columns(tmp_path):
    columns = mrtool.open(write_set(tmp_path / "a").paths[0]).take([])
    assert [(column.shape, column.dtype) for column in columns.values()] == [
        ((0, 4), "int32"),
        ((0,), "int32"),
    ]


@given(
    st.integers(0, 200), st.integers(1, 9), st.none() | st.integers(0, 9), st.integers(1, 9), st.booleans()
)
def test_ranks_get_equal_numbers_of_batches_and_no_row_twice(rows, size, seed, ranks, drop_last):
    epochs, seen = [Epoch(rows, size, seed, rank, ranks, drop_last) for rank in range(ranks)], []
    for epoch in epochs:
        found, bounds = epoch.plan(0, epoch.batches)
        assert len(bounds) - 1 == epochs[0].batches
        assert set(np.diff(bounds)) <= set(range(size if drop_last else 1, size + 1))
        seen += found.tolist()
    assert len(set(seen) & set(range(rows))) == len(seen) == rows - epochs[0].rows_left_out
    assert len(seen) == rows or drop_last or size == 1 or rows < ranks


def test_a_shuffle_is_even_and_never_changes():
    def order(rows, seed):
        return Epoch(rows, rows, seed, 0, 1, False).plan(0, 1)[0]

    counts = Counter(tuple(order(3, seed)) for seed in range(600))
    assert len(counts) == 6
    assert min(counts.values()) > 70
    large = order(100_000, 0)
    for a, b in [(large, np.arange(100_000)), (large[1:], large[:-1]), (large, order(100_000, 1))]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.015
    assert order(10, 0).tolist() == [2, 9, 6, 0, 1, 4, 7, 8, 5, 3]


def test_a_pass_goes_on_from_any_batch_and_with_any_number_of_ranks(data):
    def numbers(batches):
        return [columns["number"].tolist() for columns in batches]

    whole = numbers(data.batches(64, shuffle=True, seed=3))
    assert sorted(n for batch in whole for n in batch) == list(range(3000))
    rest = pickle.loads(pickle.dumps(data.batches(64, shuffle=True, seed=3, start=40)))
    assert numbers(rest) == numbers(rest) == whole[40:]
    assert len(rest) == 7
    halves = [numbers(data.batches(32, shuffle=True, seed=3, rank=rank, ranks=2)) for rank in (0, 1)]
    assert [sorted(a + b) for a, b in zip(*halves)] == list(map(sorted, whole))


@pytest.mark.parametrize("rows", [1024, 1025, 1027, 1033, 1151, 1152, 1153, 257, 200])
def test_other_ranks_go_on_with_just_the_rows_that_are_left(rows):
    def steps(ranks):
        epochs = [Epoch(rows, 256 // ranks, 5, rank, ranks, False) for rank in range(ranks)]
        return [sorted(n for e in epochs for n in e.plan(at, at + 1)[0]) for at in range(epochs[0].batches)]

    assert sorted(n for step in steps(2) for n in step) == list(range(rows))
    assert steps(1) == steps(2) == steps(8) == steps(128)
    in_order = Epoch(rows, 256, None, 0, 1, False)
    assert in_order.plan(0, in_order.batches)[1] == [*range(0, rows, 256), rows]


def test_rows_that_cannot_be_shared_out_are_counted(data, caplog):
    assert len(data.batches(1, ranks=7)) == 428
    assert "leaves out 4 rows of 3,000" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"size": 2.0},
        {"rank": 1},
        {"ranks": 0},
        {"start": 4},
        {"fields": ["x"]},
        {"fields": []},
        {"seed": None},
    ],
)
def test_wrong_options_are_refused_at_once(data, options):
    with pytest.raises(mrtool.UsageError, match=next(iter(options))):
        data.batches(**{"size": 1000, **options})


@pytest.mark.parametrize(
    ("indices", "error"),
    [
        ([3000], IndexError),
        ([-3001], IndexError),
        ([0.5], TypeError),
        ([True, False], TypeError),
        ([[1]], TypeError),
    ],
)
def test_wrong_indices_are_refused(data, indices, error):
    with pytest.raises(error):
        data.take(indices)
