import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from mrtool._util.display import MIB
from mrtool.errors import FormatError, OutputError
from mrtool.relocation import data_copy
from mrtool.relocation.api import fetch, relocate
from mrtool.storage.base import StorageError
from tests.relocation.helpers import OTHER_ROWS, ROWS, assert_sound, flip, rename, visible, write_other
from tests.support.corpus import copy_case
from tests.support.files import snapshot, write_set
from tests.support.judge import mindspore_rows, plain
from tests.support.needs import IS_WINDOWS


@pytest.fixture
def data(tmp_path):
    write_set(tmp_path / "data/a.mr", shards=2)
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("source", "destination", "first"),
    [
        ("data/a.mr", "out/", "out/a.mr0"),
        ("data/a.mr1.db", ".", "a.mr0"),
        ("data/a.mr0", "out/b", "out/b0"),
        ("data/a.mr", "data/b-{shard}.mindrecord", "data/b-0.mindrecord"),
        ("data", "out", "out/a.mr0"),
        ("data", "out/b.mindrecord", "out/b.mindrecord0"),
        ("data", "data/inner", "data/inner/a.mr0"),
    ],
)
def test_destinations(cli, tmp_path, data, source, destination, first):
    before = snapshot(tmp_path)
    assert cli("relocate", source, destination, "--dry-run").out.startswith("Would copy")
    assert snapshot(tmp_path) == before

    assert f"MindDataset({json.dumps(str(Path(first)))})" in cli("relocate", source, destination).out

    assert_sound(tmp_path / first)
    after = snapshot(tmp_path)
    assert len(after) == 8
    assert before.items() <= after.items()
    assert cli("relocate", source, destination).out.startswith("Nothing to do")
    assert snapshot(tmp_path) == after


def test_a_folder_keeps_its_tree_and_leaves_other_files(cli, tmp_path, data):
    write_other(data / "val/a.mr")
    for name in ("README.txt", ".DS_Store", "._a.mr0"):
        (data / name).write_text("not a shard")
    cli("relocate", "data", "out", "--move")
    assert_sound(tmp_path / "out/a.mr0")
    assert_sound(tmp_path / "out/val/a.mr", OTHER_ROWS)
    assert sorted(snapshot(data)) == [".DS_Store", "._a.mr0", "README.txt"]
    assert len(snapshot(tmp_path / "out")) == 6


@pytest.mark.parametrize("old_shards", [1, 2, 4])
def test_overwrite_replaces_the_whole_old_set_and_nothing_else(cli, tmp_path, data, old_shards):
    write_other(tmp_path / "out/a.mr", shards=old_shards)
    write_other(tmp_path / "out/a.mr2020")
    before = snapshot(tmp_path)
    assert "--overwrite" in cli("relocate", "data/a.mr", "out", "--move", code=1).err
    assert snapshot(tmp_path) == before

    cli("relocate", "data/a.mr", "out", "--overwrite")

    assert_sound(tmp_path / "out/a.mr0")
    assert set(snapshot(tmp_path / "out")) == {*snapshot(data), "a.mr2020", "a.mr2020.db"}


@pytest.mark.parametrize("name", ["b0", "b1.db"])
def test_a_file_of_another_kind_is_never_replaced(cli, tmp_path, data, name):
    (tmp_path / name).write_text("my notes")
    assert "not a MindRecord file" in cli("relocate", "data/a.mr", "b", "--overwrite", code=1).err
    assert (tmp_path / name).read_text() == "my notes"


def test_a_shard_of_another_set_or_of_the_source_is_never_replaced(cli, tmp_path, data):
    write_other(tmp_path / "single")
    before = snapshot(tmp_path)
    assert "another set" in cli("relocate", "single", "data/a.mr1", "--overwrite", code=1).err
    assert snapshot(tmp_path) == before
    (tmp_path / "links").mkdir()
    for path in data.iterdir():
        (tmp_path / "links" / path.name).symlink_to(path)
    assert "file of the source" in cli("relocate", "data", "links", "--move", code=1).err
    assert_sound(data / "a.mr0")


def test_moving_a_set_onto_itself_keeps_it(cli, tmp_path, data):
    (tmp_path / "alias").symlink_to(data)
    for destination in ("data", "alias", "data/a.mr", "data/../data/a.mr{shard}"):
        assert cli("relocate", "data/a.mr0", destination, "--move").out.startswith("Nothing to do")
    assert_sound(data / "a.mr0")


@pytest.mark.parametrize("can_link", [True, False])
def test_a_move_takes_the_source_away(cli, tmp_path, data, monkeypatch, can_link):
    def refuse(*_):
        raise OSError("another disk")

    if not can_link:
        monkeypatch.setattr(os, "link", refuse)
    inode = (data / "a.mr0").stat().st_ino
    assert cli("relocate", "data/a.mr", "out/", "--move").out.startswith("Moved")
    assert ((tmp_path / "out/a.mr0").stat().st_ino == inode) == can_link
    assert snapshot(data) == {}
    rerun = cli("relocate", "data/a.mr", "out/", "--move", code=1).err
    assert "Nothing was moved" in rerun
    assert "has finished" in rerun
    assert "has finished" not in cli("relocate", "data/a.mr", "elsewhere/", "--move", code=1).err
    assert "no MindRecord file" in cli("relocate", "data/typo.mr", "out/", "--move", code=1).err
    assert_sound(tmp_path / "out/a.mr0")


def test_a_move_keeps_the_source_if_the_copy_is_wrong(tmp_path, monkeypatch):
    case = copy_case("healthy-2-10", tmp_path / "data")
    before = snapshot(tmp_path)
    monkeypatch.setattr(
        data_copy, "start_writeback", lambda file, start: (file.seek(-1, 1), file.write(b"?"))
    )
    with pytest.raises(StorageError, match="does not match"):
        relocate(case.path, tmp_path / "out/b.mr", move=True)
    assert snapshot(tmp_path) == before


def test_damaged_data_is_not_copied(cli, tmp_path, data):
    flip(data / "a.mr1")
    assert "a.mr1 does not match its checksum" in cli("relocate", "data", "out", code=1).err
    assert not (tmp_path / "out").exists()


def test_only_what_is_missing_is_copied(cli, tmp_path, data):
    shutil.copytree(data, tmp_path / "out")
    (tmp_path / "out/a.mr0.db").unlink()
    (tmp_path / "out/a.mr1").unlink()
    inode = (tmp_path / "out/a.mr0").stat().st_ino
    cli("relocate", "data", "out")
    assert snapshot(tmp_path / "out") == snapshot(data)
    assert (tmp_path / "out/a.mr0").stat().st_ino == inode


def test_stale_shards_are_left_behind_and_named(cli, tmp_path):
    case = copy_case("stale-shards", tmp_path / "data")
    assert "x.mindrecord2" in cli("relocate", case.path, "out/").err
    assert len(snapshot(tmp_path / "out")) == 4


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes and holes")
def test_a_copy_follows_the_umask_and_keeps_padding_sparse(tmp_path):
    write_set(tmp_path / "a.mr", geometry="stock")
    (tmp_path / "a.mr").chmod(0o600)
    relocate(tmp_path / "a.mr", tmp_path / "b.mr")
    (tmp_path / "plain").touch()
    status = (tmp_path / "b.mr").stat()
    assert status.st_mode == (tmp_path / "plain").stat().st_mode
    assert status.st_blocks * 512 < 8 * MIB < status.st_size
    assert_sound(tmp_path / "b.mr")


def test_free_space_is_checked_first(cli, tmp_path, data, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=MIB, free=1000))
    assert "has 1000 B free" in cli("relocate", "data", "out", code=1).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["nothing"], 1, "no MindRecord file"),
        (["nothing.zip", "out"], 1, "no archive"),
        (["data", "--move"], 2, "needs a destination"),
        (["data", ""], 2, "empty"),
        (["data/a.mr", "a;b"], 2, "cannot name"),
        (["data/a.mr", "b.db"], 2, "marks an index"),
        (["data/a.mr", "{split}.mr"], 2, "cannot name"),
        (["data/a.mr", "{shard}/b.mr"], 2, "placeholder"),
        (["data", "data/a.mr0/"], 1, "is a file"),
        (["data", "data/a.mr0/in/"], 1, "in cannot be written"),
        (["data", "out.7z"], 2, ".zip"),
        (["data", "ftp://host/x"], 2, "obs://"),
        (["data", "out", "--workers", "0"], 2, "--workers"),
        ([".", "one.mr"], 2, "2 sets"),
    ],
)
def test_mistakes(cli, tmp_path, data, arguments, code, words):
    write_other(tmp_path / "other.mr")
    before = snapshot(tmp_path)
    assert words in cli("relocate", *arguments, code=code).err
    assert snapshot(tmp_path) == before


def test_fetch_from_a_mounted_folder(tmp_path, data):
    cache = tmp_path / "cache"
    rename(data, "a.mr", "b.mr")
    source = snapshot(data)

    files = fetch(data, cache)

    assert files == [str(cache / "b.mr0"), str(cache / "b.mr1")]
    assert plain(mindspore_rows(files)) == ROWS
    assert snapshot(data) == source
    sound, inode = visible(cache), (cache / "b.mr0").stat().st_ino
    status = (cache / "b.mr1").stat()
    flip(cache / "b.mr1")
    if not IS_WINDOWS:  # There, the date is the only sign of a change.
        os.utime(cache / "b.mr1", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fetch(data, cache) == files
    assert (visible(cache), (cache / "b.mr0").stat().st_ino) == (sound, inode)

    shutil.rmtree(data)
    write_other(data / "b.mr")
    assert plain(mindspore_rows(fetch(data, cache))) == OTHER_ROWS
    assert sorted(visible(cache)) == ["b.mr", "b.mr.db"]


def test_fetch_replaces_only_what_it_fetched(tmp_path, data):
    write_other(tmp_path / "cache/a.mr", shards=2)
    fetch(tmp_path / "cache", tmp_path / "cache")
    with pytest.raises(OutputError, match="--overwrite"):
        fetch(data, tmp_path / "cache")
    assert_sound(fetch(data, tmp_path / "cache", overwrite=True)[0])


def test_fetch_checks_and_mends_a_copy_that_the_platform_made(data):
    rename(data, "a.mr", "b.mr")
    assert_sound(fetch(data, data)[0])
    flip(data / "b.mr1")
    with pytest.raises(FormatError, match=r"b\.mr1 is damaged"):
        fetch(data, data)


def test_fetch_does_not_join_two_sets(tmp_path, data):
    write_other(data / "test.mr")
    with pytest.raises(ValueError, match="2 sets"):
        fetch(data, tmp_path / "cache")
    assert_sound(fetch(data / "test.mr", tmp_path / "cache")[0], OTHER_ROWS)


@pytest.mark.parametrize("record", [b"", b"[]", b'{"copies": {"a.mr0": 1}}', b"\xff"])
def test_a_broken_cache_record_does_no_harm(tmp_path, data, record):
    files = fetch(data, tmp_path / "cache")
    (tmp_path / "cache/.mrtool-cache.db").write_bytes(record)
    assert fetch(data, tmp_path / "cache") == files
    assert visible(tmp_path / "cache") == snapshot(data)


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("dta/a.mr", "out/a.mr"),
        ("dta/", "out/a.mr"),
        ("data/typo.mr", "a.zip"),
        ("empty", "notes.zip"),
        ("data/typo.mr", "out/a.mr"),
        ("empty", "out/"),
        ("typo.zip", "out/"),
    ],
)
def test_a_mistyped_move_is_an_error(cli, tmp_path, data, source, destination):
    cli("relocate", "data", "out")
    cli("relocate", "data", "a.zip")
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.zip").write_text("my notes")
    assert cli("relocate", source, destination, "--move", code=1).err.startswith("error:")


@pytest.mark.parametrize("name", ["a.mr", "a.zip"])
def test_a_move_onto_another_mount_of_the_source_keeps_it(cli, tmp_path, data, monkeypatch, name):
    cli("relocate", "data", "data/a.zip")
    before = snapshot(data)
    (tmp_path / "mount").symlink_to(data)
    # As with a bind mount, or another case on macOS, the paths give nothing away.
    monkeypatch.setattr(Path, "resolve", lambda path, strict=False: path.absolute())
    assert "under another name" in cli("relocate", f"data/{name}", f"mount/{name}", "--move", code=1).err
    assert snapshot(data) == before


def test_a_move_keeps_an_index_that_the_destination_links_to(cli, tmp_path, data):
    shutil.copytree(data, tmp_path / "out")
    (tmp_path / "out/a.mr1.db").unlink()
    (tmp_path / "out/a.mr1.db").symlink_to(data / "a.mr1.db")
    assert "under another name" in cli("relocate", "data", "out", "--move", code=1).err
    assert snapshot(data) == snapshot(tmp_path / "out")


def test_fetch_warns_when_it_replaces_the_set_of_another_source(tmp_path, data, caplog):
    write_other(tmp_path / "val/a.mr", shards=2)
    fetch(data, tmp_path / "cache")
    fetch(data / "a.mr", tmp_path / "cache")
    assert caplog.text == ""
    fetch(tmp_path / "val", tmp_path / "cache")
    assert "its own folder" in caplog.text
