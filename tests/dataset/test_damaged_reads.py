"""A flipped bit never changes what a read gives."""

import multiprocessing
import os
import pickle
import random
from pathlib import Path

import pytest

import mrtool
from mrtool.dataset.reading import lookup, offsets
from mrtool.format.geometry import Geometry
from mrtool.mindrecord import FileReader
from tests.support.files import write_set
from tests.support.judge import plain, write_with_mindspore

SCHEMA = {"data": {"type": "bytes"}, "number": {"type": "int64"}}
# Records of one size let a wrong offset pass for a right one.
ROWS = [{"data": b"%08d" % n, "number": 1000 + n} for n in range(600)]
SOME = random.Random(0).sample(range(600), 60)


def rows_of(columns):
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


WAYS = {
    "index": lambda data: [data[n] for n in range(len(data))],
    "slice": lambda data: data[:],
    "take": lambda data: rows_of(data.take(range(len(data)))),
    "batches": lambda data: [row for columns in data.batches(50) for row in rows_of(columns)],
    "iteration": list,
}


def reader(way):
    if way == "FileReader":
        return lambda path, **options: list(FileReader(str(path), **options).get_next())

    def read(path, **options):
        with mrtool.open(path, **options) as data:
            return WAYS[way](data)

    return read


def flip(path, bit):
    with Path(path).open("r+b") as file:
        file.seek(bit // 8)
        byte = file.read(1)[0]
        file.seek(bit // 8)
        file.write(bytes([byte ^ 1 << bit % 8]))


def bit_of(path, content):
    return 8 * path.read_bytes().index(content)


@pytest.mark.parametrize("way", [*WAYS, "FileReader"])
def test_any_flipped_bit_of_the_records_is_an_error(tmp_path, way):
    path = write_set(tmp_path / "a", ROWS, SCHEMA).paths[0]
    header, chance = mrtool.open(path)._headers[0], random.Random(way)
    for page in header.pages * 20:
        bit = 8 * header.geometry.page_offset(page.page_id) + chance.randrange(8 * page.page_size)
        flip(path, bit)
        with pytest.raises((mrtool.FormatError, RuntimeError), match="checksum"):
            reader(way)(path)
        flip(path, bit)
    assert plain(reader(way)(path)) == plain(ROWS)


@pytest.mark.parametrize("way", [*WAYS, "FileReader"])
def test_the_checksums_can_be_turned_off(tmp_path, way):
    path = write_set(tmp_path / "a", ROWS, SCHEMA).paths[0]
    flip(path, bit_of(path, b"00000007"))
    assert reader(way)(path, verify=False)[7]["data"] == b"10000007"


@pytest.mark.parametrize("writer", ["ours", "theirs"])
@pytest.mark.parametrize("kept", [0, 600])
def test_a_flipped_bit_of_the_index_changes_no_row(tmp_path, monkeypatch, writer, kept):
    monkeypatch.setattr(lookup, "_MOST_KEPT_ROWS", kept)
    monkeypatch.setattr(offsets, "_BLOCK_ROWS", 32)
    path, index = tmp_path / "a", tmp_path / "a.db"
    if writer == "ours":
        write_set(path, ROWS, SCHEMA)
    else:
        write_with_mindspore(path, SCHEMA, ROWS)
    content, chance = index.read_bytes(), random.Random(0)
    page_size = int.from_bytes(content[16:18], "big")
    for _ in range(300):
        # The structure of the b-tree lies at the two ends of its pages.
        place = chance.choice([chance.randrange(-40, 20), chance.randrange(page_size)]) % page_size
        bit = 8 * (chance.randrange(0, len(content), page_size) + place) + chance.randrange(8)
        flip(index, bit)
        with mrtool.open(path) as data:
            assert [data[n] for n in SOME] == rows_of(data.take(SOME)) == [ROWS[n] for n in SOME], bit
        flip(index, bit)


def test_an_index_that_points_to_another_leaf_changes_no_row(tmp_path):
    rows = [{"data": b"%08d" % n, "number": 1000 + n} for n in range(2000)]
    path, index = write_set(tmp_path / "a", rows, SCHEMA).paths[0], tmp_path / "a.db"
    content = index.read_bytes()
    page_size = int.from_bytes(content[16:18], "big")
    # The byte 5 starts an inner page, whose cells fill it from the end.
    (root,) = [start for start in range(0, len(content), page_size) if content[start] == 5]
    for bit in range(8 * (root + page_size - 60), 8 * (root + page_size)):
        flip(index, bit)
        with mrtool.open(path) as data:
            assert [data[n] for n in range(0, 2000, 37)] == rows[::37], bit
        flip(index, bit)


@pytest.fixture
def large(tmp_path):
    """Row 500 lies across several blocks, and has a mark in a middle one."""
    rows = [{"data": b"%04d" % n * 1000, "number": n} for n in range(1000)]
    rows[500]["data"] = bytes(1_500_000) + b"mark" + bytes(1_500_000)
    return write_set(tmp_path / "a", rows, SCHEMA).paths[0]


def test_damage_costs_only_the_rows_of_its_block(large):
    flip(large, bit_of(large, b"mark"))
    with mrtool.open(large) as data:
        others = [n for n in range(1000) if n != 500]
        assert data.take(others)["data"] == [b"%04d" % n * 1000 for n in others]
        assert data.take(range(1000), "number")["number"].tolist() == list(range(1000))
        for read in (lambda: data[500], lambda: data.take(range(480, 520)), lambda: data[500]):
            with pytest.raises(mrtool.FormatError, match="checksum"):
                read()


def test_a_read_may_pass_the_unused_end_of_a_page(tmp_path, monkeypatch):
    """Here the records of a page end with a block, and the page goes on for a few bytes."""
    monkeypatch.setattr("mrtool.dataset.writing.layout.STOCK", Geometry(2**16, 2**20 + 64))
    rows = [{"data": b"%08d" % n * 127, "number": n} for n in range(2000)]
    with mrtool.open(write_set(tmp_path / "a", rows, SCHEMA, geometry="stock").paths[0]) as data:
        assert 2**20 in [page.page_size for page in data._headers[0].pages]
        assert rows_of(data.take(range(2000))) == rows


def test_a_file_that_is_written_to_is_verified_again(large):
    with mrtool.open(large) as data:
        assert b"mark" in data[500]["data"]
        flip(large, bit_of(large, b"mark"))
        os.utime(large, (1, 1))
        for copy in (data, pickle.loads(pickle.dumps(data))):
            with pytest.raises(mrtool.FormatError, match="checksum"):
                copy[500]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_what_a_forked_worker_has_verified_is_not_verified_again(large, monkeypatch):
    with mrtool.open(large) as data:
        worker = multiprocessing.get_context("fork").Process(target=lambda: data[:])
        worker.start()
        worker.join()
        monkeypatch.setattr(lookup, "block_matches", None)
        assert [row["number"] for row in data[:]] == list(range(1000))
