"""Shards that each list only themselves."""

import json
import re
import shutil

import pytest

from mrtool.relocation.api import fetch, relocate
from tests.relocation.helpers import labels, write_unlinked
from tests.support.corpus import copy_case, unordered
from tests.support.files import snapshot
from tests.support.judge import mindspore_rows


def hinted(output):
    return json.loads(re.search(r"MindDataset\((.*)\)", output)[1])


@pytest.mark.parametrize("destination", [[], ["out/"], ["out/y.mr"], ["out/part-{shard}.mindrecord"]])
def test_the_hint_opens_every_row(cli, tmp_path, destination):
    case = copy_case("unlinked-shards", tmp_path / "data")
    files = hinted(cli("relocate", case.path, *destination).out)
    assert unordered(mindspore_rows(files)) == unordered(case.rows)


def test_the_hint_of_a_warm_cache_opens_every_row(cli, tmp_path, bucket):
    write_unlinked(tmp_path / "data", [0, 10])
    bucket.put(snapshot(tmp_path / "data"))
    assert cli("relocate", bucket.url, "cache", "--json").json["sets"][0]["unlinked"]
    assert labels(mindspore_rows(hinted(cli("relocate", bucket.url, "cache").out))) == [0, 1, 10, 11]


@pytest.mark.parametrize(
    ("name", "is_split"), [("y.mr", False), ("y-{shard}.mr", True), ("y.mr{shard:03d}", True)]
)
def test_names_that_split_the_set_are_pointed_out(cli, tmp_path, name, is_split):
    write_unlinked(tmp_path / "data", [0, 10])
    assert ("a set of its own" in cli("relocate", "data", f"out/{name}").err) == is_split
    assert len(relocate(tmp_path / "out").sets) == 1 + is_split


def test_a_stranger_does_not_become_one_more_shard(cli, tmp_path):
    write_unlinked(tmp_path / "data", [0, 10])
    write_unlinked(tmp_path / "other", [50, 60, 70])
    shutil.copytree(tmp_path / "other", tmp_path / "out", ignore=shutil.ignore_patterns("x.mr[01]*"))
    before = snapshot(tmp_path)
    assert "x.mr2 would pass for one more" in cli("relocate", "data", "out", "--overwrite", code=1).err
    assert snapshot(tmp_path) == before


def test_missing_indexes_are_a_reason_to_count_the_shards(tmp_path, caplog):
    write_unlinked(tmp_path / "data", [0, 10])
    fetch(tmp_path / "data", tmp_path / "sound")
    assert "none is missing" not in caplog.text
    (tmp_path / "data/x.mr1.db").unlink()
    fetch(tmp_path / "data", tmp_path / "cache")
    assert "check that none is missing" in caplog.text
