"""Where MindDataset gives up or loses digits, and what we do about it beforehand."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import mrtool
from mrtool.dataset.mindspore_limits import MAX_SHARD_PATH, open_files_warning
from mrtool.model.schema import MAX_INDEX_FIELDS
from tests.support.files import sample_rows, write_set
from tests.support.judge import mindspore_rows, plain, write_with_mindspore
from tests.support.needs import need_module

has_long_paths = pytest.mark.skipif(os.name == "nt", reason="Windows has other limits on a path")

READ_UNDER_LIMITS = """
import json, resource, sys
import mindspore.dataset as ds

counts = []
for path, limit, workers in json.loads(sys.argv[1]):
    ds.config.set_num_parallel_workers(workers or 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    try:
        counts.append(sum(1 for _ in ds.MindDataset(path).create_tuple_iterator(num_epochs=1, output_numpy=True)))
    except RuntimeError:
        counts.append(None)
print(json.dumps(counts))
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no ulimit")
def test_the_warning_of_open_files_is_true_and_each_advice_works(tmp_path, caplog, monkeypatch):
    need_module("mindspore")
    # MindSpore takes no more workers than there are cores, so the sums are tried with two.
    monkeypatch.setattr("mrtool.dataset.mindspore_limits._DEFAULT_WORKERS", 2)
    many = write_set(tmp_path / "many" / "a", sample_rows(342), shards=342).paths[0]
    (warning,) = caplog.messages
    limit, workers, shards = map(int, re.search(r"-n (\d+).*workers=(\d+).*--shards (\d+)", warning).groups())
    fewer = mrtool.convert(mrtool.MindRecord(many), tmp_path / "fewer" / "a", shards=shards, workers=1)
    assert fewer.warnings == ()
    trials = [(many, limit, 0), (many, 1024, workers), (fewer.sets[0].paths[0], 1024, 0), (many, 1024, 0)]
    command = [sys.executable, "-c", READ_UNDER_LIMITS, json.dumps(trials, default=str)]
    child = subprocess.run(command, capture_output=True, check=True)
    assert json.loads(child.stdout.splitlines()[-1]) == [342, 342, 342, None]


def test_a_conversion_warns_of_open_files(tmp_path):
    source = mrtool.MindRecord(write_set(tmp_path / "in" / "a", sample_rows(111)).paths)
    (warning,) = mrtool.convert(source, tmp_path / "b", shards=111, workers=1).warnings
    assert "999 files open for the 111 shards of b000" in warning


def test_fewer_workers_are_advised_only_where_they_are_enough():
    assert "num_parallel_workers=1," in open_files_warning("a", 496)
    assert "num_parallel_workers" not in open_files_warning("a", 497)


def path_of_length(top, length, name):
    """A path of so many bytes, in folders that are not made yet."""
    folder = top.resolve()
    while (left := length - len(os.fsencode(folder / name))) > 200:
        folder /= "数" * 50
    return folder / ("x" * (left - 1)) / name


@has_long_paths
def test_the_longest_path_is_mindspores_own(tmp_path):
    need_module("mindspore")
    write_set(tmp_path / "short" / "a")
    longest, too_long = (path_of_length(tmp_path, MAX_SHARD_PATH + more, "a") for more in (0, 1))
    for path in (longest, too_long):
        shutil.copytree(tmp_path / "short", path.parent)
    assert plain(mindspore_rows(longest)) == sample_rows(12)
    with pytest.raises(RuntimeError):
        mindspore_rows(too_long)
    with pytest.raises(mrtool.UsageError, match="502 bytes"):
        mrtool.mindspore_dataset(too_long)
    assert any("SQLite's 504 bytes" in found.message for found in mrtool.inspect(too_long).findings)


@has_long_paths
@pytest.mark.parametrize("index_fields", [["label"], ["name"]])
def test_a_path_at_the_limit_is_written_though_its_work_files_are_longer(tmp_path, index_fields):
    schema = {"label": {"type": "int32"}, "name": {"type": "string"}}
    rows = [{"label": n, "name": f"n{n}"} for n in range(4)]
    path = path_of_length(tmp_path, MAX_SHARD_PATH, "a000").with_name("a{shard:03d}")
    written = write_set(path, rows, schema, shards=2, index_fields=index_fields)
    assert plain(mindspore_rows(written.paths[0])) == rows
    assert mrtool.inspect(written.paths[0]).ok


OUT_OF_FILES = """
import contextlib, resource, sys, mrtool
def write():
    with mrtool.Writer(sys.argv[1], {"a": {"type": "int32"}}, overwrite=True) as writer:
        writer.write({"a": 1})
write()
for limit in range(12, 4, -1):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, 64))
    with contextlib.suppress(OSError, mrtool.MrtoolError):
        write()
"""


@has_long_paths
def test_a_run_that_may_open_no_more_files_leaves_no_copy_of_an_index(tmp_path):
    path, temporary = path_of_length(tmp_path, MAX_SHARD_PATH - 5, "a"), tmp_path / "temporary"
    temporary.mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    subprocess.run([sys.executable, "-c", OUT_OF_FILES, path], env=environment, check=True)
    assert path.is_file()
    assert list(temporary.iterdir()) == []


@has_long_paths
def test_a_longer_path_is_refused_before_any_work(tmp_path, monkeypatch):
    path = path_of_length(tmp_path, MAX_SHARD_PATH + 1, "a999").with_name("a")
    path.parent.mkdir(parents=True)
    (tmp_path / "link").symlink_to(path.parent)
    monkeypatch.chdir(path.parent)
    for output in (path, "a", tmp_path / "link" / "a"):
        with pytest.raises(mrtool.UsageError, match=r"502 bytes.*over 501"):
            mrtool.convert(mrtool.Table(tmp_path / "never-opened.csv"), output)
    assert list(path.parent.iterdir()) == []


@has_long_paths
@pytest.mark.parametrize("name", ["a", "{split}"])
def test_the_name_of_a_part_counts(tmp_path, name):
    source = mrtool.MindRecord(write_set(tmp_path / "in" / "a").paths)
    path = path_of_length(tmp_path, MAX_SHARD_PATH - 5, "a").with_name(name)
    with pytest.raises(mrtool.UsageError, match="over 501"):
        mrtool.convert(source, path, split="a=0.5,validation=0.5", workers=1)


def wide(count, kind="int32"):
    names = [*(f"c{n}" for n in range(count - 1)), "label"]
    return {name: {"type": kind} for name in names}, [{name: n for n, name in enumerate(names)}]


@pytest.mark.parametrize(
    ("count", "kind", "geometry", "indexed"),
    [(996, "int32", "fit", 996), (997, "int32", "fit", 1), (997, "float32", "stock", 0)],
)
def test_a_wide_set_gets_a_default_index_that_mindspore_opens(tmp_path, count, kind, geometry, indexed):
    schema, rows = wide(count, kind)
    path = write_set(tmp_path / "a", rows, schema, geometry=geometry).paths[0]
    assert plain(mindspore_rows(path)) == rows
    chosen = mrtool.inspect(path).index_fields
    assert (len(chosen), "label" in chosen) == (indexed, indexed > 0)


def test_a_wide_table_converts(tmp_path):
    schema, (row,) = wide(1200)
    (tmp_path / "a.csv").write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
    for name, given in (("inferred", None), ("given", schema)):
        mrtool.convert(mrtool.Table(tmp_path / "a.csv"), tmp_path / name, schema=given, workers=1)
        assert plain(mindspore_rows(tmp_path / name)) == [row]


def test_too_many_chosen_index_fields_are_refused_before_any_work(tmp_path):
    schema, _ = wide(MAX_INDEX_FIELDS + 1)
    with pytest.raises(mrtool.SchemaError, match=r"997 index fields.*at most 996"):
        mrtool.Writer(tmp_path / "a", schema, index_fields=list(schema))
    document = {"schema": schema, "index_fields": list(schema)}
    with pytest.raises(mrtool.SchemaError, match="997 index fields"):
        mrtool.convert(mrtool.Table(tmp_path / "never-opened.csv"), tmp_path / "a", schema=document)
    assert list(tmp_path.iterdir()) == []


def test_the_rows_that_file_writer_could_not_index_are_rescued(tmp_path):
    schema, rows = wide(MAX_INDEX_FIELDS + 1)
    with pytest.raises(RuntimeError):
        write_with_mindspore(tmp_path / "theirs", schema, rows, stock=True)
    with pytest.raises(mrtool.UsageError, match=r"997 index fields.*convert mindrecord"):
        mrtool.Writer(tmp_path / "a", schema, like=tmp_path / "theirs")
    mrtool.convert(mrtool.MindRecord(tmp_path / "theirs"), tmp_path / "a", workers=1)
    assert plain(mindspore_rows(tmp_path / "a")) == rows


def hard_numbers(dtype):
    dtype = np.dtype(dtype)
    drawn = np.frombuffer(np.random.default_rng(0).bytes(500 * dtype.itemsize), dtype)
    if dtype.kind == "i":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, *drawn], dtype)
    ends = [np.finfo(dtype).max, np.finfo(dtype).tiny, np.nextafter(dtype.type(0), dtype.type(1))]
    return np.array([0.1 + 0.2, 1 / 3, -0.0, *ends, *drawn[np.isfinite(drawn)]], dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
@pytest.mark.parametrize("way", ["chosen", "stock", "like", "copied", "rebuilt"])
def test_a_number_read_from_the_index_keeps_every_bit(tmp_path, dtype, way):
    values = hard_numbers(dtype)
    schema, rows = {"x": {"type": dtype}}, [{"x": value} for value in values.tolist()]
    path, theirs = tmp_path / "a", tmp_path / "other" / "a"
    theirs.parent.mkdir()
    if way == "chosen":
        write_set(path, rows, schema, index_fields=["x"])
    elif way == "stock":
        write_set(path, rows, schema, geometry="stock")
    elif way == "like":
        write_with_mindspore(theirs, schema, rows[:1])
        write_set(path, rows, schema, like=theirs)
    else:
        write_set(theirs, rows, schema, index_fields=["x"])
        theirs.with_name("a.db").unlink()
        if way == "copied":
            mrtool.convert(mrtool.MindRecord(theirs), path, workers=1)
        else:
            mrtool.relocate(theirs, path)
    read = np.array([row["x"] for row in mindspore_rows(path, columns_list=["x"])])
    assert read.tobytes() == values.tobytes()
    report = mrtool.inspect(path)
    assert (report.index_fields, report.ok) == (("x",), True)


def test_samplers_select_by_a_float(tmp_path):
    values = [0.1 + 0.2, 0.3, 1e-05, 2.0]
    schema = {"x": {"type": "float64"}, "data": {"type": "bytes"}}
    rows = [{"x": value, "data": b"a"} for value in values]
    path = write_set(tmp_path / "a", rows, schema, index_fields=["x"], shards=len(rows)).paths[0]
    sampler = need_module("mindspore.dataset").PKSampler(1, class_column="x")
    assert sorted(row["x"] for row in plain(mindspore_rows(path, sampler=sampler))) == sorted(values)
    pages = need_module("mindspore.mindrecord").MindPage(str(path))
    pages.category_field = "x"
    names = ["0.30000000000000004", "0.3", "1.0e-05", "2.0"]
    assert [pages.read_at_page_by_name(name, 0, 1)[0]["x"] for name in names] == values


def test_inspect_sees_a_wrong_last_digit_in_the_index(tmp_path):
    write_set(tmp_path / "a", [{"x": 0.1 + 0.2}], {"x": {"type": "float64"}}, index_fields=["x"])
    with closing(sqlite3.connect(tmp_path / "a.db")) as index, index:
        index.execute("UPDATE INDEXES SET x_0 = '0.3'")
    assert "index-mismatch" in [found.code for found in mrtool.inspect(tmp_path / "a").findings]
