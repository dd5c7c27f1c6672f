import json
import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from mrtool.dataset.discovery import find_set
from mrtool.relocation.api import relocate
from tests.relocation.helpers import assert_sound, errors, rename
from tests.support.corpus import case_names, copy_case, unordered
from tests.support.files import SCHEMA, sample_rows, snapshot, write_set
from tests.support.judge import ODD_NAME, mindspore_rows, plain, write_with_mindspore

MENDABLE = case_names("renamed*", "windows-paths", "index-missing")


def writable_case(name, folder):
    case = copy_case(name, folder)
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)
    return case


@pytest.mark.parametrize("name", MENDABLE)
def test_corpus_is_mended_in_place(cli, tmp_path, name):
    case = writable_case(name, tmp_path / "data")
    before, shards = snapshot(tmp_path), find_set(case.path).shards
    inodes = [shard.path.stat().st_ino for shard in shards]

    assert cli("relocate", case.path, "--dry-run").out.startswith("Would fix")
    assert snapshot(tmp_path) == before
    assert cli("relocate", case.path).out.startswith("Fixed")

    assert errors(case.path) == []
    assert unordered(mindspore_rows(case.path)) == unordered(case.rows)
    assert [shard.path.stat().st_ino for shard in shards] == inodes
    for shard in shards:
        start = shard.header.geometry.header_size
        assert shard.path.read_bytes()[start:] == before[f"data/{shard.name}"][start:]
    mended = snapshot(tmp_path)
    assert len(mended) == 2 * len(shards)
    assert cli("relocate", case.path).out.startswith("Nothing to do")
    assert snapshot(tmp_path) == mended


@pytest.mark.parametrize("name", [*MENDABLE, *case_names("healthy-*")])
def test_corpus_is_copied_to_a_new_name(cli, tmp_path, name):
    case = copy_case(name, tmp_path / "data")
    before, expected = snapshot(tmp_path / "data"), unordered(case.rows)

    (found,) = cli("relocate", case.path, f"new/{ODD_NAME}", "--json").json["sets"]

    assert errors(found["paths"][0]) == []
    assert found["rows"] == len(case.rows)
    assert found["bytes_on_disk"] == sum(map(len, snapshot(tmp_path / "new").values()))
    if name.startswith("healthy"):
        expected = unordered(mindspore_rows(case.path))
    assert unordered(mindspore_rows(found["paths"][0])) == expected
    assert snapshot(tmp_path / "data") == before
    assert cli("relocate", case.path, f"new/{ODD_NAME}").out.startswith("Nothing to do")


@pytest.mark.parametrize("name", case_names("healthy-*"))
def test_a_sound_set_is_not_touched(tmp_path, name):
    case = copy_case(name, tmp_path)
    times = [path.stat().st_mtime_ns for path in (tmp_path, *sorted(tmp_path.iterdir()))]
    assert relocate(case.path).sets[0].action == "unchanged"
    assert [path.stat().st_mtime_ns for path in (tmp_path, *sorted(tmp_path.iterdir()))] == times


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("truncated", "truncated"),
        ("shard-missing", "shard-missing"),
        ("index-foreign", "index-mismatch"),
        ("encrypted", "encrypted"),
    ],
)
@pytest.mark.parametrize("destination", [[], ["out/"], ["out.zip"]])
def test_other_faults_are_refused(cli, tmp_path, name, code, destination):
    case = copy_case(name, tmp_path / "data")
    before = snapshot(tmp_path)
    assert f"({code})" in cli("relocate", case.path, *destination, code=1).err
    assert snapshot(tmp_path) == before


def test_hash_trailers_are_kept_by_a_copy_and_dropped_by_a_rewrite(cli, tmp_path):
    case = writable_case("healthy-hash-trailer", tmp_path / "data")
    cli("relocate", case.path, "copy/")
    assert snapshot(tmp_path / "copy") == snapshot(tmp_path / "data")

    rename(tmp_path / "data", "x.mr", "y.mr")
    assert "hash trailer of 2 files" in cli("relocate", "data").out
    sizes = [len(data) for data in snapshot(tmp_path / "data").values()]
    assert sizes == [len(data) - 40 for data in snapshot(tmp_path / "copy").values()]
    assert unordered(mindspore_rows(tmp_path / "data/y.mr")) == unordered(case.rows)


def test_renaming_and_back_gives_the_same_data_files(tmp_path):
    paths = write_set(tmp_path / "a.mr", shards=2).paths
    before = [(path.read_bytes(), path.stat().st_ino) for path in paths]

    relocate(tmp_path / "a.mr", tmp_path / "a-much-longer-name-{shard:03d}.mindrecord", move=True)
    assert len(snapshot(tmp_path)) == 4
    assert_sound(tmp_path / "a-much-longer-name-000.mindrecord")
    relocate(tmp_path, tmp_path / "a.mr", move=True)

    assert [(path.read_bytes(), path.stat().st_ino) for path in paths] == before
    assert_sound(paths[0])


@pytest.mark.parametrize("by_mindspore", [False, True])
def test_a_large_index_is_edited_only_at_its_start(tmp_path, by_mindspore):
    rows = sample_rows(6000)
    if by_mindspore:
        write_with_mindspore(tmp_path / "a.mr", SCHEMA, sample_arrays(rows))
    else:
        write_set(tmp_path / "a.mr", rows)
    rename(tmp_path, "a.mr", "b.mr")
    index = tmp_path / "b.mr.db"
    before, inode = index.read_bytes(), index.stat().st_ino

    relocate(tmp_path / "b.mr")

    assert len(before) > 1 << 17
    assert (index.read_bytes()[1 << 16 :], index.stat().st_ino) == (before[1 << 16 :], inode)
    with closing(sqlite3.connect(index)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert_sound(tmp_path / "b.mr", rows)


def sample_arrays(rows):
    return [{**row, "ids": np.array(row["ids"], np.int32)} for row in rows]


@pytest.mark.parametrize(
    "script",
    ["DROP TABLE SHARD_NAME", "DROP TABLE SHARD_NAME; CREATE TABLE pad(x); CREATE TABLE SHARD_NAME(NAME TEXT);"
     "INSERT INTO SHARD_NAME VALUES ('a.mr')"],
)  # fmt: skip
def test_an_index_that_cannot_be_edited_at_its_start_is_built_again(tmp_path, script):
    rows = sample_rows(6000)
    write_set(tmp_path / "a.mr", rows)
    with closing(sqlite3.connect(tmp_path / "a.mr.db")) as db:
        db.executescript(script)
    rename(tmp_path, "a.mr", "b.mr")
    assert "Built 1 index from the data." in relocate(tmp_path / "b.mr").sets[0].changes
    assert_sound(tmp_path / "b.mr", rows)


def test_swapped_indexes_are_not_made_to_look_right(tmp_path):
    rows = [{"label": number} for number in range(8)]
    write_with_mindspore(tmp_path / "a.mr", {"label": {"type": "int32"}}, rows, shards=2)
    for old, new in (("a.mr0.db", "spare"), ("a.mr1.db", "a.mr0.db"), ("spare", "a.mr1.db")):
        (tmp_path / old).rename(tmp_path / new)
    relocate(tmp_path)
    assert errors(tmp_path) == []
    assert plain(mindspore_rows([tmp_path / "a.mr0"], columns_list=["label"])) == rows[:4]


def test_unlinked_shards_stay_so_and_are_pointed_out(cli, tmp_path):
    case = writable_case("unlinked-shards", tmp_path / "data")
    assert "lists only itself" in cli("relocate", case.path, "data/y.mr", "--move").err
    assert unordered(mindspore_rows([tmp_path / "data/y.mr0", tmp_path / "data/y.mr1"])) == unordered(
        case.rows
    )


def test_every_set_below_a_folder_is_mended(cli, tmp_path):
    for name in ("a.mr", "deep/er/a.mr", "fine.mr"):
        write_set(tmp_path / name)
    rename(tmp_path, "a.mr", "b.mr")
    rename(tmp_path / "deep/er", "a.mr", "c.mr")
    assert [found["action"] for found in cli("relocate", ".", "--json").json["sets"]] == [
        "mended", "unchanged", "mended",
    ]  # fmt: skip
    assert_sound(tmp_path / "deep/er/c.mr")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_is_not_mended_at_the_cost_of_its_other_name(cli, tmp_path, link):
    write_set(tmp_path / "own/a.mr")
    before = snapshot(tmp_path / "own")
    for suffix in ("", ".db"):
        link(tmp_path / f"own/a.mr{suffix}", tmp_path / f"b.mr{suffix}")
    assert "is a link" in cli("relocate", "b.mr", code=1).err
    cli("relocate", "b.mr", "c.mr", "--move")
    assert_sound(tmp_path / "c.mr")
    assert snapshot(tmp_path / "own") == before


def test_names_that_do_not_fit_in_the_header_are_refused(cli, tmp_path):
    write_set(tmp_path / "a.mr", sample_rows(90), shards=90)
    before = snapshot(tmp_path)
    assert "no room for these names" in cli("relocate", "a.mr", "n" * 220, "--move", code=1).err
    assert snapshot(tmp_path) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file name that is not Unicode")
def test_a_garbled_name_needs_a_new_one(cli, tmp_path):
    write_set(tmp_path / "data/a.mr")
    rename(tmp_path / "data", "a.mr", os.fsdecode("训练.mr".encode("gbk")))
    assert "not UTF-8" in cli("relocate", "data", code=1).err
    cli("relocate", "data", "data/train.mr", "--move")
    assert_sound(tmp_path / "data/train.mr")


def test_an_undo_log_cannot_reach_outside_its_folder(tmp_path):
    write_set(tmp_path / "data/a.mr")
    (tmp_path / "notes.txt").write_text("mine")
    work = tmp_path / "data/.in-place.mrtool.db"
    work.mkdir()
    (work / "undo.db").write_text(json.dumps([{"rename": [["taken"], ["..", "notes.txt"]], "identity": []}]))
    relocate(tmp_path / "data")
    assert sorted(snapshot(tmp_path)) == ["data/a.mr", "data/a.mr.db", "notes.txt"]
