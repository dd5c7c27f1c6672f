"""The journal can change a set where it lies."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.discovery import find_set
from mrtool.dataset.writing.journal import header_patch
from mrtool.dataset.writing.staging import Placement, Staging
from mrtool.format.index import index_path
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.judge import mindspore_rows, plain


def test_a_journal_that_is_not_understood_is_left_alone_with_its_files(tmp_path):
    work = tmp_path / ".a.mr.mrtool.db"
    work.mkdir()
    (work / "old-0.db").write_bytes(b"the earlier set")
    (work / "journal.db").write_text(json.dumps([[["a.mr"], [work.name, "old-0.db"], []]]))
    before = snapshot(tmp_path)
    with pytest.raises(mrtool.OutputError, match="another version"):
        write_set(tmp_path / "a.mr")
    assert snapshot(tmp_path) == before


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
