"""Where appended rows go, and what becomes of the old shards."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool.dataset.discovery import find_set
from mrtool.dataset.writing.appending import growth
from mrtool.dataset.writing.journal import header_patch
from mrtool.format import records
from tests.appending.support import SCHEMA, append, assert_holds, assert_sound, names, rows, write
from tests.support.corpus import case_names, copy_case
from tests.support.files import snapshot, write_set
from tests.support.judge import assert_same_rows, mindspore_rows, plain, write_with_mindspore
from tests.support.needs import need_module


def headers(path):
    return find_set(path).checked_headers()


def identity(path):
    status = Path(path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def test_one_shard_keeps_its_name_and_stays_compact():
    write("a.mr", 0, 100, 1000)
    for first, stop in ((100, 101), (101, 3000)):
        written = append("a.mr", first, stop, 1000)
        assert (names(written), written.rows, written.appended) == (["a.mr"], stop, stop - first)
        assert_sound("a.mr", allowed=())
    assert_holds("a.mr", 3000)
    assert [path.name for path in sorted(Path().iterdir())] == ["a.mr", "a.mr.db"]


def test_only_the_last_shard_is_touched():
    write("a.mr", 0, 90, 1000, shards=3)
    before = [identity(name) for name in ("a.mr0", "a.mr0.db", "a.mr1", "a.mr1.db")]
    assert names(append("a.mr", 90, 150, 1000)) == ["a.mr0", "a.mr1", "a.mr2"]
    assert [identity(name) for name in ("a.mr0", "a.mr0.db", "a.mr1", "a.mr1.db")] == before
    assert_holds("a.mr0", 150)


def test_new_shards_leave_the_old_data_and_checksums_in_place(caplog):
    write("a.mr", 0, 90, 1000, shards=2)
    before, inode = [header.stamp.page_digests for header in headers("a.mr")], identity("a.mr1")[0]
    assert names(append("a.mr1", 90, 180, 1000, shards=2)) == ["a.mr0", "a.mr1", "a.mr2", "a.mr3"]
    assert [header.stamp.page_digests for header in headers("a.mr")[:2]] == before
    assert identity("a.mr1")[0] == inode
    assert "2 new shards: a.mr2, a.mr3" in caplog.text
    assert_holds("a.mr0", 180)
    for name in ("a.mr0", "a.mr3"):
        with Path(name).open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            file.write(b"\xff")
    assert [f.shard for f in mrtool.inspect("a.mr").findings if f.code == "checksum-mismatch"] == [
        "a.mr0",
        "a.mr3",
    ]


@pytest.mark.parametrize(
    ("output", "shards", "last"),
    [
        ("a.mr", 1, ["a.mr", "a.mr1", "a.mr2"]),
        ("v2", 1, ["v2", "v21", "v22"]),
        ("a.mindrecord", 1, ["a.mindrecord", "a-1.mindrecord", "a-2.mindrecord"]),
        ("a-{shard:03d}.v2", 1, ["a-000.v2", "a-001.v2", "a-002.v2"]),
        ("a{shard}.mindrecord", 2, ["a1.mindrecord", "a2.mindrecord", "a3.mindrecord"]),
        ("a.mr", 9, ["a.mr8", "a.mr9", "a.mr10"]),
        ("a.mr", 11, ["a.mr10", "a.mr11", "a.mr12"]),
    ],
)
def test_old_names_stay_and_the_output_still_names_the_whole_set(output, shards, last):
    old = names(write(output, 0, 20, shards=shards))
    append(output, 20, 30, shards=1)
    written = append(output, 30, 40, shards=1)
    assert (names(written)[:shards], names(written)[-3:]) == (old, last)
    assert_holds(written.paths[0], 40)
    assert len(mrtool.open(output)) == 40
    (only,) = names(write(output, 0, 5, overwrite=True))
    assert list(snapshot(Path())) == [only, f"{only}.db"]


def test_a_shard_size_is_obeyed():
    write("a.mr", 0, 100, 1000)
    assert names(append("a.mr", 100, 120, 1000, shard_size="150KB")) == ["a.mr"]
    assert names(append("a.mr", 120, 300, 1000, shard_size="150KB")) == ["a.mr", "a.mr1", "a.mr2"]
    assert_holds("a.mr", 300)


def test_a_taken_name_is_never_written_over():
    write("a.mr", 0, 5)
    write("a.mr1", 50, 55)
    before = snapshot(Path())
    with pytest.raises(mrtool.OutputError, match=r"the name a\.mr1 is taken"):
        append("a.mr", 5, 9, shards=1)
    assert snapshot(Path()) == before


def test_a_row_larger_than_the_pages_means_a_rewrite_and_a_note(caplog):
    write("a.mr", 0, 30, shards=3)
    assert names(append("a.mr", 30, 32, 100_000)) == ["a.mr0", "a.mr1", "a.mr2"]
    assert "rewritten with another geometry, all 30 old rows of it. A new row takes 97.7 KiB" in caplog.text
    assert [header.rows for header in headers("a.mr")] == [10, 10, 12]
    assert_holds("a.mr0", 32)


def test_a_small_set_that_grows_manifold_is_rewritten_rather_than_cut_in_many_shards(caplog):
    write("a.mr", 0, 10, shards=2)
    assert names(append("a.mr", 10, 400, 20_000)) == ["a.mr0", "a.mr1"]
    assert "had no room" in caplog.text
    assert_holds("a.mr0", 400)


def test_a_large_set_with_full_headers_gets_more_shards_rather_than_a_rewrite(caplog):
    write("model/a.mr", 0, 1)
    write("a.mr", 0, 240, 20_000, shards=4, like="model/a.mr")
    inodes = [identity(f"a.mr{n}")[0] for n in range(4)]
    assert len(append("a.mr", 240, 440, 20_000).paths) == 8
    assert [identity(f"a.mr{n}")[0] for n in range(4)] == inodes
    assert "rewritten" not in caplog.text
    assert_holds("a.mr0", 440)


def test_a_set_with_the_most_shards_grows_in_its_last(monkeypatch):
    monkeypatch.setattr(growth, "MAX_SHARDS", 3)
    write("a.mr", 0, 9, shards=3)
    assert len(append("a.mr", 9, 12, shard_size=50).paths) == 3
    assert len(append("a.mr", 12, 14, 50_000, shard_size=50).paths) == 3
    assert_holds("a.mr0", 14)


@pytest.mark.parametrize("choice", [{"geometry": "stock"}, {"like": "model.mr"}])
def test_sets_that_load_in_one_list_go_on_doing_so(choice):
    write("model.mr", 0, 100, 1000, geometry=choice.get("geometry", "fit"))
    write("b.mr", 101, 110, **choice)
    append("model.mr", 100, 101, 1000)
    append("b.mr", 110, 120)
    assert headers("model.mr")[0].loading_key == headers("b.mr")[0].loading_key
    assert [row["n"] for row in mindspore_rows(["model.mr", "b.mr"])] == list(range(120))


def test_another_geometry_is_refused():
    write("a.mr", 0, 5)
    with pytest.raises(mrtool.UsageError, match="An append keeps the geometry"):
        append("a.mr", 5, 9, geometry="stock")


@pytest.mark.parametrize("shards", [None, 1])
@pytest.mark.parametrize("name", [*case_names("healthy-*"), "stale-shards"])
def test_a_set_of_any_release_grows(name, shards, caplog):
    path = copy_case(name, Path("old")).path
    old = mindspore_rows(path)
    new = list(mrtool.open(path))[5:12]
    if name == "stale-shards" and shards:
        with pytest.raises(mrtool.OutputError, match="is taken"):
            write_set(path, new, None, append=True, shards=shards)
        return
    write_set(path, new, None, append=True, shards=shards)
    assert_same_rows(mindspore_rows(path), old + old[5:12])
    assert_sound(path, allowed=("oversized", "unreadable-mode", "stale-shards"))
    assert len({header.other.get("compression_size") for header in headers(path)}) == 1
    assert ("set_hash_mode" in caplog.text) == ("hash" in name)
    assert not any(data.endswith(b"HASH") for data in snapshot(Path("old")).values())


def test_filewriters_records_are_copied_as_they_are_and_indexed_rightly():
    schema = {"a": {"type": "float32"}, "label": {"type": "int32"}}
    write_with_mindspore("a.mr", schema, [{"a": 0.1, "label": n} for n in range(9)], index_fields=["label"])
    for label in (9, 10):
        write_set("a.mr", [{"a": 0.5, "label": label}], schema, append=True)
    mindrecord = need_module("mindspore.mindrecord")
    reader = mindrecord.FileReader("a.mr")
    assert [row["a"] for row in reader.get_next()] == [0.1] * 9 + [0.5] * 2
    reader.close()
    assert [row["label"] for row in mindspore_rows("a.mr", columns_list=["label"])] == list(range(11))
    assert_sound("a.mr")


def test_unlinked_shards_are_linked_only_if_their_common_name_is_given(caplog):
    first = copy_case("unlinked-shards", Path("old")).path
    shutil.copytree("old", "other")
    old = list(mrtool.open(first))
    own = len(mindspore_rows([first]))
    write_set(str(first)[:-1], old[:3], None, append=True)
    assert plain(mindspore_rows(first)) == plain(old + old[:3])
    # The first shards keep the padding that FileWriter gave them.
    assert_sound(first, allowed=("oversized", "unreadable-mode"))
    write_set(Path("other", first.name), old[:3], None, append=True)
    assert plain(mindspore_rows(Path("other", first.name))) == plain(old[:own] + old[:3])
    assert len(mrtool.open("other")) == len(old) + 3
    assert ("Now each lists all" in caplog.text, "lists only itself" in caplog.text) == (True, True)


def test_a_set_of_format_2_stays_in_it(monkeypatch, cli):
    given = [{"ids": np.arange(n, n + 3, dtype=np.int32)} for n in range(12)]
    schema, encode = {"ids": {"type": "int32", "shape": [-1]}}, records.encode
    with monkeypatch.context() as patched:
        patched.setattr(records, "encode", lambda batch: encode(batch, packed=False))
        paths = write_set("a.mr", given[:8], schema, shards=2).paths
    for path, header in zip(paths, headers("a.mr")):
        header_patch(path, replace(header, version="2.0", stamp=None)).apply(path)
    write_set("new.mr", given[8:], schema)
    cli("convert", "mindrecord", "new.mr", "-o", "a.mr", "--append", "--verify")
    assert {header.version for header in headers("a.mr")} == {"2.0"}
    assert_same_rows(mindspore_rows("a.mr0"), given)


def test_a_hard_linked_backup_stays_the_old_set():
    write("set/a.mr", 0, 10, shards=2)
    shutil.copytree("set", "backup", copy_function=os.link)
    before = snapshot(Path("backup"))
    append("set/a.mr", 10, 15, shards=1)
    assert snapshot(Path("backup")) == before
    assert_holds("set/a.mr0", 15)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_private_set_stays_private():
    write("a.mr", 0, 5)
    for path in Path().iterdir():
        path.chmod(0o600)
    append("a.mr", 5, 9)
    append("a.mr", 9, 12, shards=1)
    assert {path.stat().st_mode & 0o777 for path in Path().iterdir()} == {0o600}


def test_a_writer_without_rows_or_with_an_error_changes_nothing():
    write("a.mr", 0, 5)
    before = snapshot(Path())
    written = append("a.mr", 5, 5)
    assert (written.rows, written.appended) == (5, 0)
    with pytest.raises(mrtool.DataError):
        write_set("a.mr", [*rows(5, 6), {"n": "six", "data": b""}], SCHEMA, append=True)
    assert snapshot(Path()) == before


def test_a_set_that_changes_meanwhile_is_not_written_over():
    write("a.mr", 0, 6, shards=2)
    with (
        mrtool.Writer("a.mr1", None, append=True) as first,
        mrtool.Writer("a.mr", None, append=True) as second,
    ):
        first.write(rows(6, 7)[0])
        second.write(rows(7, 8)[0])
        first.close()
        with pytest.raises(mrtool.MrtoolError, match="changed"):
            second.close()
    assert_holds("a.mr0", 7)


@pytest.mark.parametrize(
    "name",
    ["renamed", "index-missing", "shard-missing", "truncated", "windows-paths", "empty-array", "encrypted"],
)
def test_a_damaged_set_is_refused_and_left_alone(name):
    case = copy_case(name, Path("old"))
    path, before = case.path, snapshot(Path("old"))
    with pytest.raises(mrtool.FormatError, match=r"mrtool (inspect|relocate)"):
        write_set(path, [{**case.rows[1], "image": b"x"}], None, append=True)
    assert snapshot(Path("old")) == before
