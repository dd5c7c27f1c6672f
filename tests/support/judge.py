"""Real MindSpore, as the judge of what we write and the author of what we read."""

import numpy as np

import mrtool
from tests.support.needs import IS_BASE_RUN, IS_LOWEST_RUN, IS_WINDOWS, need_chinese_names, need_module

ODD_NAME = "plain a.mr" if IS_WINDOWS else "数据 a.mr"
"""As odd a name as MindSpore can open on this platform."""


def mind_dataset(path, **options):
    """A string opens the whole set; a list opens only the files in it."""
    files = list(map(str, path)) if isinstance(path, (list, tuple)) else str(path)
    if not str(files).isascii():
        need_chinese_names()
    if "sampler" not in options:
        options.setdefault("shuffle", False)
    return need_module("mindspore.dataset").MindDataset(files, **{"num_parallel_workers": 1, **options})


def rows_of(dataset):
    """The rows of any MindSpore dataset: bytes and strings as Python's, numbers as NumPy's."""
    rows = dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
    return [{name: _value(value) for name, value in row.items()} for row in rows]


def mindspore_rows(path, **options):
    if (IS_LOWEST_RUN or IS_BASE_RUN) and not options and not isinstance(path, (list, tuple)):
        # The full run has had MindSpore's verdict; this one checks that other versions give the same rows.
        return list(mrtool.open(path))
    return rows_of(mind_dataset(path, **options))


def write_with_mindspore(path, schema, rows, *, shards=1, index_fields=None, stock=False):
    """Write with FileWriter; in its smallest geometry, unless `stock`."""
    writer = need_module("mindspore.mindrecord").FileWriter(str(path), shards)
    if not stock:
        writer.set_header_size(1 << 14)
        writer.set_page_size(1 << 15)
    writer.add_schema(schema, "")
    if index_fields:
        writer.add_index(index_fields)
    writer.write_raw_data(rows)
    writer.commit()


def plain(rows):
    """Rows as lists, numbers, bytes and strings, which `==` can compare."""
    return [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in row.items()} for row in rows]


def assert_same_rows(found, expected):
    """Equal in names, dtypes, shapes and values, with NaN equal to itself."""
    found, expected = list(found), list(expected)
    assert len(found) == len(expected)
    for number, (ours, theirs) in enumerate(zip(found, expected)):
        assert set(ours) == set(theirs)
        for name, value in theirs.items():
            where = f"row {number}, field {name}"
            if isinstance(value, (bytes, str)):
                assert ours[name] == value, where
            else:
                assert (ours[name].dtype, ours[name].shape) == (value.dtype, value.shape), where
                assert np.array_equal(ours[name], value, equal_nan=True), where


def _value(array):
    # NumPy has no string of length zero, so empty bytes and one zero byte look alike here.
    if array.dtype.kind == "S":
        return array.tobytes()
    return array.item() if array.dtype.kind == "U" else array
