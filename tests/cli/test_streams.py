"""Closed or absent standard streams break no command, and a full disk is named."""

import errno
import gzip
import io
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mrtool
from tests.support.files import sample_rows, write_set
from tests.support.needs import PROJECT, need, need_posix

# The skipped record gives a note on stderr.
CONVERT = ("convert", "table", "a.csv", "-o", "a.mr", "--on-error", "skip")


@pytest.fixture(autouse=True)
def _table():
    Path("a.csv").write_bytes(b"n,x\n1,a\n,b\n3,c\n")


def run(*arguments, before="", **streams):
    """Run the command in a process of its own, after the statements `before`."""
    code = f"import os, sys\n{before}\nfrom mrtool.cli import main\nsys.exit(main())"
    environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.run([sys.executable, "-c", code, *arguments], env=environment, **streams)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture
def full_device():
    need(os.path.exists("/dev/full") and os.name != "nt", "the device /dev/full")  # noqa: PTH110
    with Path("/dev/full").open("wb") as device:
        yield device


def test_a_run_with_workers_and_no_descriptors_writes_a_sound_set():
    """Its files would otherwise get the numbers 0 to 2, and with them whatever is printed."""
    need_posix("a shell that closes descriptors")
    write_set("in.mr", shards=3)
    command = [
        sys.executable,
        "-m",
        "mrtool",
        "convert",
        "mindrecord",
        "in.mr",
        "-o",
        "a.mr",
        "--workers",
        "2",
    ]
    environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
    assert subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], env=environment).returncode == 0
    assert mrtool.inspect("a.mr").ok


@pytest.mark.parametrize(
    "before",
    ["sys.stdin = sys.stdout = sys.stderr = None", "os.close(1); os.close(2)"],
    ids=["absent", "closed"],
)
def test_without_streams_the_work_is_done(before):
    assert run(*CONVERT, before=before).returncode == 0
    assert len(mrtool.open("a.mr")) == 2


def test_the_library_draws_no_bar_without_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", None)
    mrtool.convert(mrtool.Table("a.csv", fill=0), "a.mr", progress=True)
    assert mrtool.inspect("a.mr", progress=True).rows == 3


def test_a_closed_pipe_is_silent(closed_pipe):
    write_set("a.mr", sample_rows(3000))
    done = run("head", "a.mr", "-n", "3000", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_closed_pipe_hides_no_fault_from_the_exit_code(closed_pipe):
    write_set("a.mr")
    Path("a.mr.db").unlink()
    assert run("inspect", "a.mr", stdout=closed_pipe, stderr=closed_pipe).returncode == 1


def test_results_that_a_full_disk_did_not_take_are_an_error(full_device):
    write_set("a.mr")
    done = run("head", "a.mr", stdout=full_device)
    assert done.returncode == 1
    assert done.stderr == b"error: stdout: No space left on device. Make room, or write to another disk.\n"


def test_notes_that_a_full_disk_did_not_take_stop_nothing(full_device):
    assert run(*CONVERT, stderr=full_device).returncode == 0
    assert len(mrtool.open("a.mr")) == 2


class FullFile(io.BytesIO):
    def write(self, _data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    writelines = write


def packed_array(folder):
    np.savez(folder / "a.npz", x=np.ones((3, 2)))
    (folder / "a.npz.gz").write_bytes(gzip.compress((folder / "a.npz").read_bytes()))
    return ["table", "a.npz.gz"]


def fortran_array(folder):
    np.savez_compressed(folder / "a.npz", x=np.ones((3, 2), order="F"))
    return ["table", "a.npz"]


@pytest.mark.parametrize("make", [packed_array, fortran_array])
def test_a_full_temporary_disk_is_not_blamed_on_the_output(cli, tmp_path, monkeypatch, make):
    arguments = make(tmp_path)
    monkeypatch.setattr(tempfile, "TemporaryFile", FullFile)
    message = cli("convert", *arguments, "-o", "a.mr", "--workers", 1, code=1).err
    assert f"error: {tempfile.gettempdir()}: No space left" in message
    assert "TMPDIR" in message


def test_a_disk_that_sqlite_finds_full_is_named_by_the_output(cli, monkeypatch):
    def connect_to_small_disk(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")
        return database

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect_to_small_disk)
    Path("a.csv").write_bytes(b"x\n" + b"a long text\n" * 1000)
    assert "a.mr: No space left on device. Make room" in cli(*CONVERT, "--workers", 1, code=1).err


def test_a_search_for_equal_rows_names_a_full_temporary_disk(cli, monkeypatch):
    write_set("a.mr")
    monkeypatch.setattr(tempfile, "TemporaryFile", FullFile)
    assert "TMPDIR" in cli("inspect", "a.mr", "--duplicates", code=1).err
