"""A writer keeps the rows of each call that succeeded and of no other, whichever thread or fork made it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import mrtool
from mrtool.dataset.writing.row_buffer import RowBuffer
from mrtool.mindrecord import FileWriter
from tests.support.needs import PROJECT

SCHEMA = {"n": {"type": "int32"}}
needs_fork = pytest.mark.skipif(os.name == "nt", reason="Windows has no fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def numbers(path):
    return [int(row["n"]) for row in mrtool.open(path)]


def file_writer(path):
    writer = FileWriter(path)
    writer.add_schema(SCHEMA)
    return writer


def in_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


@needs_fork
def test_the_rows_of_forked_children_are_kept(tmp_path):
    def work():
        with writer:
            writer.write({"n": 2})
            with pytest.raises(mrtool.DataError):
                writer.write_batch({"n": [9, "nine"]})
            writer.write_batch({"n": [3, 4]})
        with pytest.raises(mrtool.OutputError, match="Only the process"):
            writer.close()
        writer.abort()

    with mrtool.Writer(tmp_path / "a", SCHEMA) as writer:
        writer.write({"n": 0})
        in_fork(work)
        writer.write({"n": 1})
    assert numbers(tmp_path / "a") == [0, 1, 2, 3, 4]


@needs_fork
@pytest.mark.parametrize("end", [mrtool.Writer.close, mrtool.Writer.abort])
def test_a_child_that_writes_too_late_is_told_so(tmp_path, end):
    def work():
        with pytest.raises(mrtool.OutputError, match="closed"):
            writer.write({"n": 1})

    writer = mrtool.Writer(tmp_path / "a", SCHEMA)
    writer.write({"n": 0})
    end(writer)
    in_fork(work)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("count", [3, 100_000])
def test_a_call_that_fails_in_any_way_adds_no_row(tmp_path, error, count):
    class Failing(dict):
        def __getitem__(self, _name):
            raise error

    writer = file_writer(tmp_path / "a")
    writer.write_raw_data([{"n": 0}])
    with pytest.raises(error):
        writer.write_raw_data([{"n": 9}] * count + [Failing()])
    writer.write_raw_data([{"n": 1}])
    writer.commit()
    assert numbers(tmp_path / "a") == [0, 1]


def test_rows_that_an_interrupt_has_cost_are_never_missed_in_silence(tmp_path, monkeypatch):
    take = RowBuffer.take

    def interrupted(buffer):
        take(buffer)
        raise KeyboardInterrupt

    writer = mrtool.Writer(tmp_path / "a", SCHEMA)
    writer.write({"n": 0})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(RowBuffer, "take", interrupted)
        writer.write_batch({"n": [1]})
    with pytest.raises(mrtool.OutputError, match="wrote nothing"):
        writer.close()


@pytest.mark.parametrize("kind", ["Writer", "FileWriter"])
def test_closing_keeps_all_that_other_threads_have_written(tmp_path, kind):
    if kind == "Writer":
        writer = mrtool.Writer(tmp_path / "a", SCHEMA)
        write, close = (lambda n: [writer.write({"n": n})]), writer.close
    else:
        writer = file_writer(tmp_path / "a")
        write, close = (lambda n: writer.write_raw_data([{"n": n}])), writer.commit
    written, has_begun = [], threading.Event()

    def keep_writing(first):
        with suppress(mrtool.MrtoolError):
            for n in range(first, 2**31, 3):
                write(n)
                written.append(n)
                has_begun.set()

    with ThreadPoolExecutor(3) as pool:
        threads = pool.map(keep_writing, range(3))
        has_begun.wait()
        close()
        list(threads)
    found = numbers(tmp_path / "a")
    assert set(found) >= set(written)
    # A Writer is meant for one thread, and may keep the row of a call that it refuses as too late.
    assert len(found) <= len(written) + (3 if kind == "Writer" else 0)


def test_a_thread_writes_its_set_after_the_main_thread_has_ended(tmp_path):
    code = f"""
import sys, threading
def write():
    threading.main_thread().join()
    import mrtool
    with mrtool.Writer(sys.argv[1], {SCHEMA}, shards=2) as writer:
        writer.write_batch({{"n": [0, 1, 2]}})
threading.Thread(target=write).start()
"""
    child = subprocess.run([sys.executable, "-c", code, tmp_path / "a"], cwd=PROJECT, capture_output=True)
    assert child.stderr == b""
    assert numbers(tmp_path / "a") == [0, 1, 2]
