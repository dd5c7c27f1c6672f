import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrtool
from mrtool.dataset.discovery import find_set, find_sets
from tests.support.corpus import copy_case
from tests.support.files import SCHEMA, sample_rows, write_set
from tests.support.judge import plain


@pytest.mark.parametrize("name", ["a.mr0", "a.mr2", "a.mr1.db", "a.mr", "."])
def test_any_way_of_naming_a_set_opens_all_of_it(tmp_path, name):
    write_set(tmp_path / "a.mr", shards=3, metadata={"classes": ["猫"]})
    (tmp_path / "._a.mr0").write_bytes(b"litter")
    (tmp_path / "notes.txt").write_text("{not a set}")
    data = mrtool.open(tmp_path / name)
    assert plain(data) == sample_rows(12)
    assert (data.schema, data.metadata, len(data)) == (SCHEMA, {"classes": ["猫"]}, 12)


def test_indexing(tmp_path):
    with mrtool.open(write_set(tmp_path / "a.mr", shards=3).paths[0]) as data:
        assert plain([data[0], data[-1], *data[3:6]]) == [sample_rows(12)[n] for n in (0, 11, 3, 4, 5)]
        data[0]["ids"][0] = 1
        assert data[0]["ids"][0] == 50256
        with pytest.raises(IndexError):
            data[12]


def test_a_dataset_crosses_threads_and_processes(tmp_path):
    rows = sample_rows(140)
    data = mrtool.open(write_set(tmp_path / "a.mr", rows, shards=70).paths[0])
    with ThreadPoolExecutor(4) as pool:
        assert plain(pool.map(data.__getitem__, range(140))) == rows
    assert plain(pickle.loads(pickle.dumps(data))) == rows
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert plain(pool.map(data.__getitem__, [5, 139])) == [rows[5], rows[139]]


def test_iteration_notices_a_changed_byte(tmp_path):
    path = write_set(tmp_path / "a.mr").paths[0]
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)
    with pytest.raises(mrtool.FormatError, match=r"a\.mr cannot be read: .* checksum"):
        list(mrtool.open(path))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("shard-missing", "shard-missing"),
        ("truncated", "truncated"),
        ("encrypted", "encrypted"),
        ("interleaved-fixed-shape", "shape-mismatch"),
        ("empty-array", "empty-array"),
        ("scalar-overflow", "value-out-of-range"),
    ],
)
def test_damage_is_an_error_and_never_wrong_rows(tmp_path, name, code):
    with pytest.raises(mrtool.FormatError, match="mrtool inspect") as caught:
        list(mrtool.open(copy_case(name, tmp_path).path))
    assert caught.value.code == code


def test_wrong_paths_say_what_is_there(tmp_path):
    write_set(tmp_path / "a.mr")
    write_set(tmp_path / "b.mr")
    (tmp_path / "c.txt").write_text("text")
    for name, message in [
        (".", "2 sets"),
        ("c.txt", "not a MindRecord file"),
        ("d.mr", "start with a.mr, b.mr"),
    ]:
        with pytest.raises(mrtool.MrtoolError, match=message):
            mrtool.open(tmp_path / name)


def test_copies_of_a_set_in_one_folder_stay_apart(tmp_path):
    for number, path in enumerate(write_set(tmp_path / "a", shards=2).paths):
        shutil.copy(path, tmp_path / f"copy-{number}.mr")
    assert [[path.name for path in found.paths] for found in find_sets(tmp_path)] == [
        ["a0", "a1"],
        ["copy-0.mr", "copy-1.mr"],
    ]


def test_a_shard_of_another_set_is_not_taken_for_a_missing_one(tmp_path):
    write_set(tmp_path / "a", shards=2)
    write_set(tmp_path / "other" / "a", sample_rows(12, 1), shards=2).paths[1].replace(tmp_path / "a1")
    assert find_set(tmp_path / "a0").missing == ("a1",)
