"""The checksum that SQLite computes over an index."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from mrtool.dataset.discovery import find_set
from mrtool.dataset.reading.scan import scan
from mrtool.format.index import LOCATION_COLUMNS, IndexReader, index_path
from tests.support.files import write_set

LABELS = np.array([0, -5, 2**31 - 1, -(2**31), 7, 1] * 10)


def seems_right(folder, change):
    path = write_set(folder / "a", [{"label": n} for n in LABELS], {"label": {"type": "int32"}}).paths[0]
    with closing(sqlite3.connect(index_path(path))) as db, db:
        db.execute(f"UPDATE INDEXES SET {change}")
    with path.open("rb") as file, closing(IndexReader(index_path(path))) as index:
        ((locations, _),) = scan(file, find_set(path).header)
        return index.seems_to_list(locations, {"label": LABELS})


def test_a_right_index_has_the_checksum(tmp_path):
    assert seems_right(tmp_path, "label_0 = label_0")


@pytest.mark.parametrize(
    "change",
    [
        *(f"{name} = {name} + 100 WHERE ROW_ID = 7" for name in (*LOCATION_COLUMNS, "label_0")),
        *(f"label_0 = {value} WHERE ROW_ID = 0" for value in ("NULL", "'zero'", "0.5", "x'00'")),
        "label_0 = 8 - label_0 WHERE ROW_ID IN (4, 5)",
    ],
)
def test_any_other_index_lacks_it(tmp_path, change):
    assert not seems_right(tmp_path, change)
