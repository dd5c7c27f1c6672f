"""Jobs that write as scripts do, with MindSpore's FileWriter or with ours.

Both get one row per call, one shard and their default geometry. Our pages are 8 MiB because MindSpore searches the
page list for every row: `one_large_shard` took 5.4 s with pages of 32 MiB, 5.2 s with 8, 6.3 s with 4 and 8.7 s with 2.
"""

import time
from importlib import import_module

import numpy as np

from benchmarks import inputs


def one_row_a_call(output, package, kind, count):
    """Arrays are declared with the shape [-1], as in nearly all scripts."""
    file_writer = import_module(f"{package}.mindrecord").FileWriter
    fields = inputs.SCHEMAS[kind].items()
    schema = {name: {**field, "shape": [-1]} if "shape" in field else field for name, field in fields}
    rows = inputs.as_rows(inputs.columns(kind, count))
    started = time.perf_counter()
    writer = file_writer(output)
    writer.add_schema(schema, "")
    for row in rows:
        writer.write_raw_data([row])
    writer.commit()
    return time.perf_counter() - started


def one_large_shard(output, page_size, count):
    """Rows take 10 KB each. Without a page size, the shard has the geometry that scripts get."""
    from mrtool.mindrecord import FileWriter

    writer = FileWriter(output)
    writer.add_schema(inputs.SCHEMAS["large"])
    if page_size:
        writer.set_page_size(page_size)
    data = np.random.default_rng(0).bytes(10_000)
    for number in range(count):
        writer.write_raw_data([{"data": data, "label": number % 1000}])
    writer.commit()
