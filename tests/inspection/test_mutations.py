"""Whatever is done to a set of ours, the answer is a finding or a clear error."""

import json
import os
import random
import sqlite3
import tracemalloc
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest

import mrtool
from mrtool import head, inspect, inspect_all, repair
from mrtool.format.header import read_header
from tests.inspection.support import faults, flip, only
from tests.support.corpus import unordered
from tests.support.files import snapshot, write_set

SCHEMA = {
    "ids": {"type": "int32", "shape": [-1]},
    "grid": {"type": "float32", "shape": [2, 2]},
    "blob": {"type": "bytes"},
    "label": {"type": "int32"},
    "text": {"type": "string"},
}
ROWS = [
    {
        "ids": [50256, n, -100][: n % 3 + 1],
        "grid": [[n, 0.5], [1, 2]],
        "blob": b"ab" * n,
        "label": n,
        "text": f"t{n}",
    }
    for n in range(12)
]
ODD_VALUES = [
    None,
    -1,
    0,
    1,
    2**31,
    2**62,
    2**70,
    1.5,
    float("nan"),
    "",
    "../x",
    "\0",
    "x" * 300,
    [],
    [[]],
    {},
    True,
]
SEEDS = int(os.environ.get("MRTOOL_TEST_MUTATIONS", "12"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    metadata = {
        "classes": ["a", "b"],
        "tokenizer": {"pad_id": 0},
        "boxes": {"field": "grid", "columns": ["class", "x"]},
    }
    write_set(folder / "x.mr", ROWS, SCHEMA, shards=2, metadata=metadata)
    return snapshot(folder)


def restored(original, folder):
    folder.mkdir(exist_ok=True)
    for name, content in original.items():
        (folder / name).write_bytes(content)
    return folder / "x.mr0"


def header_of(path):
    with path.open("rb") as file:
        return read_header(file)


def overwrite(path, data, offset=0):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def data_offsets(header):
    return [header.geometry.page_offset(p.page_id) + n for p in header.pages for n in range(p.page_size)]


def drop_checksums(path):
    for shard in path.parent.glob("x.mr?"):
        overwrite(shard, replace(header_of(shard), stamp=None).to_bytes())


def change_header_value(path, rng):
    document = parent = json.loads(header_of(path).to_bytes()[8:])
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], (dict, list)) and rng.random() < 0.9):
            break
        parent = parent[key]
    parent[key] = rng.choice([*ODD_VALUES, *[parent[key] + 1 if type(parent[key]) is int else 8] * 4])
    text = json.dumps(document).encode()
    overwrite(path, len(text).to_bytes(8, "little") + text)


def change_header_byte(path, rng):
    overwrite(path, rng.randbytes(1), rng.randrange(len(header_of(path).to_bytes())))


def change_records(path, rng):
    junk = rng.choice([rng.randbytes(1), rng.randbytes(8), b"\xff" * 4, b"\x7f" * 8, bytes(40), b"\xdd"])
    overwrite(path, junk, rng.choice(data_offsets(header_of(path))))


def cut_short(path, rng):
    target = rng.choice([path, path.with_name("x.mr0.db")])
    target.write_bytes(target.read_bytes()[: rng.choice([0, 5, 100, 4096, -1, -50, -33_000])])


def change_index_bytes(path, rng):
    index = path.with_name("x.mr0.db")
    filled = np.flatnonzero(np.frombuffer(index.read_bytes(), np.uint8)).tolist()
    overwrite(index, rng.randbytes(rng.choice([1, 4])), rng.choice(filled))


def change_index_entry(path, rng):
    column = rng.choice(
        ["PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END", "label_0"]
    )
    value = rng.choice([-1, 2**62, 1.5, "text", b"\xff"])
    with closing(sqlite3.connect(path.with_name("x.mr0.db"))) as db, db:
        db.execute(f"UPDATE INDEXES SET {column} = ? WHERE ROW_ID = ?", (value, rng.randrange(6)))


def change_index_entry_and_records(path, rng):
    change_index_entry(path, rng)
    change_records(path, rng)


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize(
    "mutate",
    [change_header_value, change_header_byte, change_records, cut_short, change_index_bytes,
     change_index_entry_and_records],
)  # fmt: skip
def test_no_mutation_crashes_or_allocates_much(mutate, has_checksums, original, tmp_path):
    sound = set(unordered(mrtool.open(restored(original, tmp_path / "in"))))
    for seed in range(SEEDS):
        path = restored(original, tmp_path / "in")
        if not has_checksums:
            drop_checksums(path)
        mutate(path, random.Random(seed))
        tracemalloc.start()
        try:
            report = inspect(path)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 20 << 20, seed
        json.dumps(report.to_json(), allow_nan=False)
        json.dumps(
            inspect_all(path.parent, quick=seed % 4 > 0, html=tmp_path / "page.html").to_json(),
            allow_nan=False,
        )
        with suppress(mrtool.MrtoolError):
            head(path)
        with suppress(mrtool.MrtoolError):
            result = repair(path, tmp_path / "out" / "x.mr", salvage=True, overwrite=True)
            assert result.after.ok, seed
            if has_checksums and "header" not in mutate.__name__:
                assert set(unordered(mrtool.open(result.output.paths[0]))) <= sound, seed


def test_every_changed_data_byte_is_noticed(original, tmp_path):
    path = restored(original, tmp_path)
    for offset in data_offsets(header_of(path)):
        flip(path, offset)
        assert faults(inspect(path)) == {"checksum-mismatch"}, offset
        flip(path, offset)
    assert inspect(path).ok


def test_every_changed_index_entry_is_noticed(original, tmp_path):
    for seed in range(25):
        path = restored(original, tmp_path)
        change_index_entry(path, random.Random(seed))
        assert faults(inspect(path)) == {"index-mismatch"}, seed


def test_a_changed_class_name_is_noticed(original, cli, tmp_path):
    path = restored(original, tmp_path / "in")
    overwrite(path, b'"z"', path.read_bytes().index(b'"a"'))
    assert only(inspect(path, quick=True), "checksum-mismatch").shard == "x.mr0"
    result = cli("repair", path, "-o", "out.mr", "--salvage", "--json")
    assert "header of x.mr0 was changed" in result.err
    assert (result.json["rows"], result.json["after"]["metadata"]["classes"]) == (12, ["a", "b"])
