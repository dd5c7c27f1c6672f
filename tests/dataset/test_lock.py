"""One run at a time writes an output or fills a cache, and a disk without locks stops no run."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import mrtool
from mrtool._util.processes import python_command
from mrtool.errors import OutputError
from tests.support.faults import die
from tests.support.files import SCHEMA, sample_rows, snapshot, write_set
from tests.support.needs import need_posix

PROCESSES, ROUNDS = 4, 8


def start(function, **options):
    return subprocess.Popen(python_command(__name__, function.__name__), **options)


def race(function):
    """What each of several processes prints, which all begin at the same moment."""
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        children = [stack.enter_context(start(function, stdin=pipe, stdout=pipe)) for _ in range(PROCESSES)]
        for child in children:
            stack.callback(child.kill)
            child.stdout.readline()
        for child in children:
            child.stdin.close()
        printed = [child.stdout.read() for child in children]
        assert [child.wait() for child in children] == [0] * PROCESSES
    return printed


def wait_for_the_start():
    print("ready", flush=True)
    sys.stdin.read()


def writer_in_turn():
    while True:
        try:
            return mrtool.Writer("out/a.mr", SCHEMA, shards=2, overwrite=True)
        except OutputError as error:
            if "Another run is writing" not in str(error):
                raise
            time.sleep(0.002)


def write_again_and_again():
    wait_for_the_start()
    for turn in range(ROUNDS):
        with writer_in_turn() as writer:
            # Making this folder fails if another process has got in too.
            Path("inside").mkdir()
            if turn:
                assert len(mrtool.open("out/a.mr")) == 4
            for row in sample_rows(4, os.getpid()):
                writer.write(row)
            Path("inside").rmdir()


def test_writers_that_retry_take_turns_and_leave_one_whole_set():
    race(write_again_and_again)
    assert sorted(os.listdir("out")) == ["a.mr0", "a.mr0.db", "a.mr1", "a.mr1.db"]  # noqa: PTH208
    assert not mrtool.inspect("out/a.mr").findings


def fetch_once():
    fetch = mrtool.fetch
    wait_for_the_start()
    print(json.dumps([(str(path), path.stat().st_mtime_ns) for path in map(Path, fetch("data", "cache"))]))


def test_processes_that_fetch_together_share_one_copy():
    write_set("data/a.mr", shards=2)
    (printed,) = set(race(fetch_once))
    assert len(mrtool.open(json.loads(printed)[0][0])) == 12


def test_a_second_writer_in_one_process_is_refused_and_harms_nothing():
    with mrtool.Writer("a.mr", SCHEMA) as first:
        first.write(sample_rows(1)[0])
        for _ in range(2):
            with pytest.raises(OutputError, match=r"Another run is writing .*a\.mr"):
                mrtool.Writer("a.mr", SCHEMA, overwrite=True)
    assert len(mrtool.open("a.mr")) == 1


def die_while_writing_and_fetching():
    with mrtool.Writer("out/a.mr", SCHEMA) as writer:
        writer.write(sample_rows(1)[0])
        os.fsync = lambda _descriptor: die()
        mrtool.fetch("data", "cache")


@pytest.fixture(params=[None, "ENOLCK", "EOPNOTSUPP", "ENOSYS"])
def any_disk(request, monkeypatch):
    """A disk that has locks, or that answers as NFS and FUSE mounts without them do."""

    def refuse(*_arguments):
        number = getattr(errno, request.param)
        raise OSError(number, os.strerror(number))

    if request.param:
        need_posix("flock")
        monkeypatch.setattr("fcntl.flock", refuse)


@pytest.fixture(scope="module")
def left_by_killed_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    write_set(folder / "data/a.mr")
    assert start(die_while_writing_and_fetching, cwd=folder).wait() != 0
    return folder


@pytest.mark.usefixtures("any_disk")
def test_a_killed_run_blocks_no_later_one(cli, tmp_path, left_by_killed_runs):
    shutil.copytree(left_by_killed_runs, tmp_path, dirs_exist_ok=True)
    assert snapshot(tmp_path / "out")
    assert snapshot(tmp_path / "cache")
    write_set("out/a.mr")
    assert list(snapshot(tmp_path / "out")) == ["a.mr", "a.mr.db"]
    assert len(mrtool.open(mrtool.fetch("data", "cache")[0])) == 12
    cli("convert", "mindrecord", "out", "-o", "b.mr")
    cli("relocate", "b.mr", "c.mr", "--move")
    cli("export", "c.mr", "-o", "c.jsonl")
    assert len(Path("c.jsonl").read_bytes().splitlines()) == 12
