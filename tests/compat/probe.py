"""Runs under another MindSpore, on Python 3.7 or newer and without mrtool: `probe.py ACTION PATH RESULT`."""

import json
import sys

import mindspore
import numpy as np
from mindspore import mindrecord


def simple(value):
    if isinstance(value, np.ndarray) and value.dtype.kind in "Su":
        value = value.tobytes()
    if isinstance(value, bytes):
        return value.hex()
    return value.tolist() if hasattr(value, "tolist") else value


def dataset_rows(files, **options):
    import mindspore.dataset as ds

    rows = ds.MindDataset(files, num_parallel_workers=1, **options).create_dict_iterator(
        num_epochs=1, output_numpy=True
    )
    return [{name: simple(value) for name, value in row.items()} for row in rows]


def mind_dataset(path):
    return dataset_rows(path, shuffle=False)


def pk_sampler(path):
    import mindspore.dataset as ds

    return dataset_rows(path, sampler=ds.PKSampler(2))


def file_reader(path):
    reader = mindrecord.FileReader(path, num_consumer=1)
    rows = [{name: simple(value) for name, value in row.items()} for row in reader.get_next()]
    reader.close()
    return rows


def write_int64_as_int32(path):
    """What a script does that leaves the dtype to NumPy."""
    writer = mindrecord.FileWriter(path, 1)
    writer.add_schema({"ids": {"type": "int32", "shape": [-1]}, "label": {"type": "int32"}}, "")
    rows = [{"ids": np.array([50256, 52 + n, 13, 50]), "label": n % 3} for n in range(64)]
    was_taken = True
    try:
        # It removes the rows that it refuses from the list.
        writer.write_raw_data(list(rows))
    except RuntimeError:
        was_taken = False
        writer.write_raw_data([dict(row, ids=row["ids"].astype(np.int32)) for row in rows])
    writer.commit()
    return was_taken


if __name__ == "__main__":
    action, path, result = sys.argv[1:]
    with open(result, "w") as file:  # noqa: PTH123
        json.dump({"version": mindspore.__version__, "rows": globals()[action](path)}, file)
