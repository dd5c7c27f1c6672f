import errno
import os
import threading
from contextlib import closing

import pytest

import mrtool
from mrtool._util import writeback
from mrtool._util.display import MIB
from mrtool._util.writeback import Writeback, start_writeback

pytestmark = pytest.mark.skipif(
    not hasattr(os, "posix_fadvise"), reason="This system takes no advice on its cache."
)


@pytest.fixture
def advised(monkeypatch):
    spans = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _file, at, size, _advice: spans.append((at, at + size)))
    return spans


@pytest.fixture
def file(tmp_path):
    with (tmp_path / "data").open("wb") as opened:
        yield opened


def pretend_disk(monkeypatch, sync, major=8):
    monkeypatch.setattr(os, "major", lambda _device: major)
    monkeypatch.setattr(os, "fdatasync", sync)


def grow(file, follower, times):
    for _ in range(times):
        file.seek(writeback._WORTH_A_WRITEBACK, os.SEEK_CUR)
        follower.follow()


@pytest.mark.parametrize(
    ("start", "uncache", "first"), [(100, True, 100), (300, True, 256), (300, False, 300)]
)
def test_only_a_long_file_that_is_not_read_again_leaves_the_cache(file, advised, start, uncache, first):
    stop = file.seek((start + 8) * MIB)
    assert start_writeback(file, start * MIB, uncache=uncache) == stop
    assert advised == [(first * MIB, stop)]


def test_bytes_that_are_passed_over_stay_in_the_cache(file, advised):
    with closing(Writeback(file)) as follower:
        follower.seek(100 * MIB)
        grow(file, follower, 1)
    assert advised == [(100 * MIB, file.tell())]


def test_writes_go_on_during_a_slow_sync_and_start_no_other(file, monkeypatch):
    may_end, syncs = threading.Event(), []
    pretend_disk(monkeypatch, lambda _descriptor: syncs.append(may_end.wait(60)))
    with closing(Writeback(file)) as follower:
        grow(file, follower, 5)
        may_end.set()
        follower.wait()
        assert syncs == [True]
        grow(file, follower, 1)
    assert syncs == [True, True]


def test_a_mounted_bucket_is_not_synced_early(file, monkeypatch):
    syncs = []
    pretend_disk(monkeypatch, syncs.append, major=0)
    with closing(Writeback(file)) as follower:
        grow(file, follower, 3)
    assert syncs == []


@pytest.mark.parametrize("shards", [None, 2])
@pytest.mark.parametrize("rows", [10, 40])
def test_an_early_sync_that_fails_stops_the_set(tmp_path, monkeypatch, shards, rows):
    """The system reports a failed write once, so every later sync succeeds."""
    errors = [OSError(errno.EIO, os.strerror(errno.EIO))]

    def sync(_descriptor):
        if errors:
            raise errors.pop()

    pretend_disk(monkeypatch, sync)
    monkeypatch.setattr("mrtool.dataset.writing.drafts._LEAST_BYTES", 8 * MIB)
    writer = mrtool.Writer(tmp_path / "a.mr", {"data": {"type": "bytes"}}, shards=shards, geometry="stock")
    with pytest.raises(OSError, match=os.strerror(errno.EIO)), writer:
        writer.write_batch({"data": [bytes(MIB)] * rows})
    assert list(tmp_path.iterdir()) == []
