import gc
import os
import re
import stat
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrtool
from mrtool.dataset.discovery import find_set
from tests.support.files import SCHEMA, sample_rows, snapshot, write_set
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import need_posix

BYTES = {"data": {"type": "bytes"}}


def test_64_small_samples_take_at_most_64_kib(tmp_path):
    written = write_set(tmp_path / "a.mr", sample_rows(64))
    assert sorted(snapshot(tmp_path)) == ["a.mr", "a.mr.db"]
    assert written.bytes_on_disk == sum(map(len, snapshot(tmp_path).values())) <= 64 * 1024


@settings(max_examples=25)
@given(st.integers(1, 3000), st.integers(1, 4000), st.sampled_from([0, 30, 4000]), st.integers(1, 4))
def test_a_shard_is_at_most_5_percent_and_64_kib_larger_than_its_records(
    tmp_path_factory, count, blob_size, text_size, shards
):
    random = np.random.default_rng(count)
    # Shards of equal rows and mostly text differ in bytes, which no shared page size can make up for.
    sharding = {"shards": shards} if 100 * text_size < blob_size else {"shard_size": count * 2000 // shards}
    columns = {
        "data": [b"x" * size for size in random.integers(1, blob_size + 1, count)],
        "text": ["y" * size for size in random.integers(0, text_size + 1, count)],
    }
    with mrtool.Writer(
        tmp_path_factory.mktemp("size") / "a", {**BYTES, "text": {"type": "string"}}, **sharding
    ) as w:
        w.write_batch(columns)
    found = find_set(w.close().paths[0])
    rows = [shard.header.rows for shard in found.shards]
    assert min(rows) >= (max(1, max(rows) - 1) if "shards" in sharding else 1)
    for shard in found.shards:
        assert (
            shard.path.stat().st_size <= 1.05 * sum(page.page_size for page in shard.header.pages) + 64 * 1024
        )
    assert [row["data"] for row in mrtool.open(found.path)] == columns["data"]


def test_a_row_larger_than_file_writers_page_may_come_last(tmp_path):
    rows = [{"data": b"a"}] * 100 + [{"data": b"b" * (40 << 20)}]
    assert mindspore_rows(write_set(tmp_path / "a.mr", rows, BYTES).paths[0]) == rows


def test_a_row_too_large_for_the_page_fails_in_its_own_call(tmp_path):
    write_set(tmp_path / "small.mr", [{"data": b"a"}], BYTES)
    with mrtool.Writer(tmp_path / "a.mr", BYTES, like=tmp_path / "small.mr") as writer:
        writer.write({"data": b"a"})
        with pytest.raises(mrtool.DataError, match=r"row 1: the row takes 39.1 KiB, more than the 32.0 KiB"):
            writer.write({"data": bytes(40_000)})
        writer.write({"data": b"c"})
    assert list(mrtool.open(tmp_path / "a.mr")) == [{"data": b"a"}, {"data": b"c"}]


def test_shards_by_size_hold_about_equal_bytes(tmp_path):
    rows = [{"data": b"x" * size} for size in [100] * 3000 + [3000] * 300]
    written = write_set(tmp_path / "a-{shard:03d}.mindrecord", rows, BYTES, shard_size="400KiB")
    assert [path.name for path in written.paths] == [f"a-00{n}.mindrecord" for n in range(4)]
    sizes = [
        sum(page.page_size for page in shard.header.pages) for shard in find_set(written.paths[0]).shards
    ]
    assert max(sizes) - min(sizes) < 6100
    assert mindspore_rows(written.paths[0]) == rows


def test_shards_are_numbered_as_file_writer_does_and_never_empty(tmp_path, caplog):
    assert [path.name for path in write_set(tmp_path / "a", shards=11).paths][::10] == ["a00", "a10"]
    assert len(write_set(tmp_path / "b", sample_rows(2), shards=5).paths) == 2
    assert "has 2 shards, not 5" in caplog.text


def test_files_follow_the_umask(tmp_path):
    need_posix("a umask")
    before = os.umask(0o002)
    try:
        write_set(tmp_path / "a.mr")
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o664}


def test_int64_that_fits_is_stored_as_int32_and_arrays_may_be_reused(tmp_path):
    ids = np.array([50256, 52, 13, 50], np.int32)
    with mrtool.Writer(tmp_path / "a.mr", SCHEMA) as writer:
        writer.write({"ids": ids, "label": np.int64(1)})
        writer.write_batch({"ids": ids.astype(np.int64)[None], "label": np.array([2.0])})
        writer.write({"ids": ids, "label": True})
        ids[:] = 0
    assert plain(mindspore_rows(tmp_path / "a.mr")) == [
        {"ids": [50256, 52, 13, 50], "label": n} for n in (1, 2, 1)
    ]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ({"type": "int32"}, 2**31, "2147483648 does not fit in int32"),
        ({"type": "int64"}, 2**63, "9223372036854775808 does not fit in int64"),
        ({"type": "int32"}, 1.5, "1.5 is not a whole number"),
        ({"type": "int32"}, "7", "'7' is not a number"),
        ({"type": "int32"}, None, "the value is missing"),
        ({"type": "float32"}, 1e39, "1e+39 does not fit in float32"),
        ({"type": "float64"}, float("nan"), "nan cannot be in an index field"),
        ({"type": "string"}, b"a", "b'a' is not text"),
        ({"type": "string"}, "a\0", "holds a NUL"),
        ({"type": "string"}, "\udc80", "lone surrogate"),
        ({"type": "bytes"}, b"", "the value is empty"),
        ({"type": "bytes"}, "a", "'a' is not bytes"),
        ({"type": "int32", "shape": [1]}, np.array([2**31], np.uint32), "2147483648 does not fit"),
        ({"type": "int32", "shape": [1]}, [1, 2], "it has the shape [2], but the schema says [1]"),
        ({"type": "int32", "shape": [-1, 1]}, np.ones((1, 2), int), "it has the shape [1, 2]"),
        ({"type": "int32", "shape": [-1]}, [], "the array is empty"),
        ({"type": "int64", "shape": [-1]}, [2**60 + 1, 0.5], "0.5 is not a whole number"),
    ],
)
def test_a_value_that_does_not_fit_names_its_row_and_adds_nothing(tmp_path, field, value, message):
    good = {"string": "s", "bytes": b"b"}.get(
        field["type"], np.ones([1] * len(field.get("shape", [])), int).tolist()
    )
    indexed = [] if "shape" in field or field["type"] == "bytes" else ["x"]
    with mrtool.Writer(tmp_path / "a.mr", {"x": field}, index_fields=indexed) as writer:
        writer.write({"x": good})
        with pytest.raises(mrtool.DataError, match=f"a.mr, row 1, field x: .*{re.escape(message)}"):
            writer.write({"x": value})
        with pytest.raises(mrtool.DataError, match=f"a.mr, row 41, field x: .*{re.escape(message)}"):
            writer.write_batch({"x": [good] * 40 + [value]})
    assert plain(mrtool.open(tmp_path / "a.mr")) == [{"x": good}]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"label": 1}, "field ids: it is missing"),
        ({**sample_rows(1)[0], "x": 1}, "field x: it is not in"),
        ([1], "dict"),
    ],
)
def test_a_row_has_exactly_the_fields_of_the_schema(tmp_path, row, message):
    with pytest.raises(mrtool.DataError, match=message):
        write_set(tmp_path / "a.mr", [row])


def test_a_block_that_raises_leaves_the_old_set_and_nothing_else(tmp_path):
    write_set(tmp_path / "a.mr")
    before = snapshot(tmp_path)
    for path in (tmp_path / "a.mr", tmp_path / "new" / "folder" / "a.mr"):
        with pytest.raises(mrtool.DataError):
            write_set(path, [*sample_rows(3), {}], overwrite=True)
    with pytest.raises(mrtool.OutputError, match="No row"):
        write_set(tmp_path / "a.mr", [], overwrite=True)
    assert snapshot(tmp_path) == before
    assert len(list(tmp_path.iterdir())) == 2


def test_a_closed_writer_takes_no_rows(tmp_path):
    with mrtool.Writer(tmp_path / "a.mr", SCHEMA) as writer:
        writer.write(sample_rows(1)[0])
    with pytest.raises(mrtool.OutputError, match="is closed"):
        writer.write(sample_rows(1)[0])


def test_a_writer_that_is_never_closed_says_so_and_leaves_nothing(tmp_path, caplog):
    mrtool.Writer(tmp_path / "a.mr", BYTES).write_batch({"data": deque([b"a"])})
    gc.collect()
    assert "never closed" in caplog.text
    assert not list(tmp_path.iterdir())


def test_overwrite_replaces_the_whole_old_set_and_nothing_else(tmp_path):
    write_set(tmp_path / "part10")
    write_set(tmp_path / "part1x", shards=2)
    (tmp_path / "part1.txt").write_text("mine")
    (tmp_path / "part199").write_text("mine")
    others = snapshot(tmp_path)
    write_set(tmp_path / "part1", shards=12)
    with pytest.raises(mrtool.OutputError, match="--overwrite"):
        write_set(tmp_path / "part1")
    write_set(tmp_path / "part1", sample_rows(1), overwrite=True)
    after = snapshot(tmp_path)
    assert after.keys() - others.keys() == {"part1", "part1.db"}
    assert others.items() <= after.items()


@pytest.mark.parametrize(
    ("name", "shards", "message"),
    [
        ("notes", 1, "is not a MindRecord file"),
        ("a0", 1, "another set"),
        ("b", 2, "another set"),
        ("c", 1, "index"),
    ],
)
def test_overwrite_spares_what_is_not_the_old_set(tmp_path, name, shards, message):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "c.db").write_text("mine")
    write_set(tmp_path / "a", shards=2)
    write_set(tmp_path / "b1")
    before = snapshot(tmp_path)
    with pytest.raises(mrtool.OutputError, match=message):
        write_set(tmp_path / name, shards=shards, overwrite=True)
    assert snapshot(tmp_path) == before


def test_two_writers_of_one_output_do_not_mix(tmp_path):
    with mrtool.Writer(tmp_path / "a.mr", SCHEMA) as first:
        first.write(sample_rows(1)[0])
        with pytest.raises(mrtool.OutputError, match="Another run"):
            write_set(tmp_path / "a.mr", overwrite=True)
    assert len(mrtool.open(tmp_path / "a.mr")) == 1


@pytest.mark.parametrize(
    "name", ["a;b", "a'b", " a", "a.db", ".a", "a\n", "x" * 300, "{shard}{shard}", "a/", "{split}"]
)
def test_names_that_would_not_open_are_refused(tmp_path, name):
    with pytest.raises(mrtool.UsageError):
        mrtool.Writer(f"{tmp_path}/{name}", SCHEMA)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0, np.ma.masked], "is masked"),
        ([1, Decimal("1e400")], "does not fit"),
        (np.array([1, np.complex64(1 + 2j)], object), "is not a number"),
    ],
)
def test_what_no_float_can_hold_is_refused(tmp_path, column, message):
    writer = mrtool.Writer(tmp_path / "a.mr", {"x": {"type": "float64"}})
    with pytest.raises(mrtool.DataError, match=f"row 1, field x: .*{message}"), writer:
        writer.write_batch({"x": column})


def test_threads_that_share_a_writer_lose_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr("mrtool.dataset.writing.writer._BATCH_BYTES", 20_000)
    schema = {"n": {"type": "int32"}, "copies": {"type": "int32", "shape": [500]}}

    def write(n):
        if n % 50:
            writer.write({"n": n, "copies": np.full(500, n, np.int32)})
        else:
            writer.write_batch({"n": [n], "copies": np.full((1, 500), n)})

    with mrtool.Writer(tmp_path / "a.mr", schema) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(2000)))
    found = sorted((row["n"], *set(row["copies"])) for row in mrtool.open(tmp_path / "a.mr"))
    assert found == [(n, n) for n in range(2000)]
