"""The journal puts right what release 0.1.0 left half published, and can change a set where it lies."""

import json
import lzma
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.discovery import find_set
from mrtool.dataset.writing.patches import header_patch
from mrtool.dataset.writing.staging import Placement, Staging
from mrtool.format.index import index_path
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.judge import mindspore_rows, plain

RECORD = json.loads(lzma.decompress((Path(__file__).parent / "killed/0.1.0.json.xz").read_bytes()))


@pytest.fixture(autouse=True)
def _no_syncing(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)


def files_of(state):
    return {name: RECORD["contents"][number].encode("latin-1") for name, (number, _) in state.items()}


def unpack(state, folder):
    times = {}
    for name, data in files_of(state).items():
        path, recorded = folder / name, state[name][1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, ns=(recorded, recorded))
        times[recorded] = path.stat().st_mtime_ns
    # Some disks keep coarser times than the one on which the journal was written.
    for journal in folder.rglob("journal.db"):
        for recorded, kept in times.items():
            journal.write_bytes(journal.read_bytes().replace(b"%d" % recorded, b"%d" % kept))
    return folder


def visible(files):
    return {name: data for name, data in files.items() if ".mrtool.db/" not in name}


@pytest.mark.parametrize("name", RECORD["runs"])
def test_what_the_first_release_left_is_undone_unless_it_is_whole(tmp_path, name):
    run = RECORD["runs"][name]
    old, new = files_of(RECORD["start"]), files_of(run["finished"])
    # A move copies first and then deletes, so both sets may be there.
    wholes = [old, new, {**old, **new}] if name == "move" else [old, new]
    mended = 0
    for number, state in enumerate(run["killed"]):
        folder = unpack(state, tmp_path / str(number))
        for work in list(folder.rglob(".*.mrtool.db")):
            Staging(work.parent, work.name[1:].removesuffix(".mrtool.db")).recover()
        before, after = visible(files_of(state)), visible(snapshot(folder))
        assert after in wholes
        if name in ("convert", "writer", "copy", "export"):
            assert after == (new if before == new else old)
        mended += before not in wholes
    assert mended


@pytest.mark.parametrize("name", RECORD["runs"])
def test_a_rerun_finishes_what_the_first_release_left(cli, tmp_path, monkeypatch, name):
    run, ends = RECORD["runs"][name], []
    for number, state in enumerate([RECORD["start"], *run["killed"]]):
        monkeypatch.chdir(unpack(state, tmp_path / str(number)))
        cli(*run["command"])
        ends.append(snapshot(Path.cwd()))
        assert ends[-1] == ends[0]
    assert ends[0].keys() == run["finished"].keys()


def grow(tmp_path, check=None):
    """Link a third shard to a set of two, whose data stays where it is."""
    larger = write_set(tmp_path / "larger/a.mr", sample_rows(6), shards=3, like=tmp_path / "set/a.mr0")
    third = find_set(larger.paths[0]).shards[2]
    with Staging(tmp_path / "set", "a.mr") as staging:
        data = shutil.copy(third.path, staging.path("data"))
        index = shutil.copy(index_path(third.path), staging.path("index"))
        shards = [Placement(Path(data), Path(index), tmp_path / "set/a.mr2")]
        for shard in find_set(tmp_path / "set/a.mr0").shards:
            header = replace(shard.header, shard_addresses=("a.mr0", "a.mr1", "a.mr2"))
            patch = header_patch(shard.path, header.with_set_id(third.header.stamp.set_id))
            shards.append(Placement(shard.path, index_path(shard.path), shard.path, patch))
        staging.publish(shards, check=check)


def test_one_publish_adds_a_shard_and_patches_the_headers_of_the_others(tmp_path):
    write_set(tmp_path / "set/a.mr", sample_rows(4), shards=2)
    before = snapshot(tmp_path / "set")
    with pytest.raises(ZeroDivisionError):
        grow(tmp_path, check=lambda: 1 / 0)
    assert snapshot(tmp_path / "set") == before

    shutil.rmtree(tmp_path / "larger")
    grow(tmp_path)
    assert plain(mrtool.open(tmp_path / "set/a.mr0")) == sample_rows(6)
    assert plain(mindspore_rows(tmp_path / "set/a.mr0")) == sample_rows(6)
