"""Many sets stay readable under a low limit on open files, and a file that is opened again is the same one."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mrtool
from mrtool.dataset.reading import open_files
from tests.support.files import SCHEMA, sample_rows, write_set
from tests.support.judge import mindspore_rows, plain, write_with_mindspore
from tests.support.needs import PROJECT, need_posix

posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has neither ulimit nor fork")


def run_with_256_files(folder, code):
    start = (
        "import os, resource, sys, mrtool; from tests.support.files import *; from tests.support.judge import *\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)); os.chdir(sys.argv[1])\n"
    )
    command = [sys.executable, "-c", start + code, folder]
    environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
    child = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert child.returncode == 0, child.stderr


@posix_only
def test_many_sets_are_indexed_and_iterated_side_by_side(tmp_path):
    write_set(tmp_path / "a", sample_rows(128), shards=64)
    write_set(tmp_path / "b", sample_rows(3))
    assert plain(mindspore_rows(tmp_path / "a00")) == sample_rows(128)
    run_with_256_files(
        tmp_path,
        """
sets = [mrtool.open("a") for _ in range(5)]
for number, row in enumerate(sample_rows(128)):
    assert plain(data[number] for data in sets) == [row] * 5
for row, *found in zip(sample_rows(3), *(mrtool.open("b") for _ in range(300))):
    assert plain(found) == [row] * 300
""",
    )


@posix_only
def test_every_command_takes_more_shards_than_files(tmp_path):
    run_with_256_files(
        tmp_path,
        """
write_set("a", sample_rows(300), shards=300)
assert plain(mrtool.head("a", 300)) == sample_rows(300)
assert mrtool.inspect("a").ok
assert mrtool.export("a", "a.jsonl").rows == 300
mrtool.convert(mrtool.MindRecord("a"), "b", shards=300, verify=True, workers=1)
mrtool.convert(mrtool.MindRecord("b"), "c", shuffle=True, workers=1)
""",
    )
    assert sorted(plain(mindspore_rows(tmp_path / "c")), key=lambda row: row["ids"]) == sample_rows(300)


@pytest.fixture
def tight(monkeypatch):
    """Leaves room for so few files that reading another shard closes those of the last."""
    monkeypatch.setattr(open_files, "_MOST_FILES", 2)


def write_theirs(path, rows):
    path.parent.mkdir(exist_ok=True)
    write_with_mindspore(path, SCHEMA, [{**r, "ids": np.array(r["ids"], np.int32)} for r in rows], shards=2)


def write_ours(path, rows):
    write_set(path, rows, shards=2)


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("write", [write_ours, write_theirs])
@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_replaced_shard_is_never_mixed_in(tmp_path, write, put):
    if put is shutil.copyfile:
        need_posix("a time of the last change that programs cannot set")
    write(tmp_path / "a", sample_rows(12))
    write(tmp_path / "new" / "a", sample_rows(12, 12))
    data = mrtool.open(tmp_path / "a")
    pickled = pickle.dumps(data)
    assert plain(data[:]) == plain(mindspore_rows(tmp_path / "a0"))
    for name in ("a0", "a0.db"):
        old = (tmp_path / name).stat()
        put(tmp_path / "new" / name, tmp_path / name)
        os.utime(tmp_path / name, ns=(old.st_atime_ns, old.st_mtime_ns))
        assert (tmp_path / name).stat().st_size == old.st_size
    for read in (lambda: data[0], lambda: next(iter(data)), lambda: pickle.loads(pickled)[0]):
        with pytest.raises(mrtool.DataError, match="a0 was replaced or changed"):
            read()


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("write", [write_ours, write_theirs])
def test_a_replaced_index_is_not_believed(tmp_path, write):
    write(tmp_path / "a", sample_rows(12))
    rows, data = plain(mindspore_rows(tmp_path / "a0")), mrtool.open(tmp_path / "a")
    assert plain(data[:]) == rows
    # These records are twice as long as the others, so that entries of their index point to wrong rows.
    write(tmp_path / "new" / "a", [{"ids": [2**30] * 4, "label": 1}] * 12)
    (tmp_path / "new" / "a0.db").replace(tmp_path / "a0.db")
    assert plain(data[:]) == rows


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("write", [write_ours, write_theirs])
def test_the_same_file_under_a_new_inode_is_still_read(tmp_path, write):
    write(tmp_path / "a", sample_rows(12))
    data = mrtool.open(tmp_path / "a")
    rows = plain(data[:])
    shutil.copy2(tmp_path / "a0", tmp_path / "copy").replace(tmp_path / "a0")
    assert plain(data[:]) == plain(data) == rows


@pytest.mark.usefixtures("tight")
def test_threads_share_a_few_files(tmp_path):
    rows = sample_rows(40)
    path = write_set(tmp_path / "a", rows, shards=8).paths[0]
    sets = [mrtool.open(path), mrtool.open(path)]

    def read(turn):
        data = sets[turn % 2]
        data.close()
        return plain(data[:] if turn % 3 else data)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(read, range(24))) == [rows] * 24


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_beside_a_reading_thread_gets_files_of_its_own(tmp_path):
    rows = sample_rows(200)
    data, stop = mrtool.open(write_set(tmp_path / "a", rows).paths[0]), threading.Event()

    def read():
        assert plain(data[:]) == plain(data) == rows

    def keep_reading():
        while not stop.is_set():
            read()

    children = [multiprocessing.get_context("fork").Process(target=read, daemon=True) for _ in range(6)]
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(keep_reading)
        try:
            for child in children:
                child.start()
            for child in children:
                child.join(60)
        finally:
            stop.set()
        reading.result()
    assert [child.exitcode for child in children] == [0] * 6


def test_closing_or_dropping_a_dataset_frees_its_files(tmp_path):
    path = write_set(tmp_path / "a", shards=2).paths[0]
    before, data = set(open_files._idle), mrtool.open(path)
    assert plain(data) == sample_rows(12)
    assert set(open_files._idle) <= before
    assert data[:]
    assert len(set(open_files._idle) - before) == 4
    data.close()
    assert set(open_files._idle) <= before
    assert data[:]
    del data
    assert set(open_files._idle) <= before


def test_a_set_that_is_still_open_at_exit_prints_nothing(tmp_path):
    write_set(tmp_path / "a")
    # As after a use of MindSpore, the set outlives the names of our modules.
    code = (
        "import os, sys, mrtool; data = mrtool.open(sys.argv[1]); data[5]\n"
        "os.kept = [data, *(module for name, module in sys.modules.items() if name.startswith('mrtool'))]"
    )
    child = subprocess.run([sys.executable, "-c", code, tmp_path / "a"], cwd=PROJECT, capture_output=True)
    assert (child.returncode, child.stderr) == (0, b"")
