"""Writing and reading from Python, with mrtool and with pyarrow. The rows come from an npz file."""

import time
from functools import partial

import numpy as np

from benchmarks.scripts import arrow_column

_BATCH = 256
_ITEM_SCHEMA = {"ids": {"type": "int32", "shape": [128]}, "label": {"type": "int32"}}


def timed(work):
    """The figures of `work` alone, which returns its number of rows. `cpu` leaves out other processes."""
    started, used = time.perf_counter(), time.process_time()
    rows = work()
    return {"rows": rows, "seconds": time.perf_counter() - started, "cpu": time.process_time() - used}


def load(source):
    """The schema and the columns. Each row of an array of uint8 becomes bytes."""
    schema, columns = {}, dict(np.load(source))
    for name, values in columns.items():
        if values.dtype == np.uint8:
            schema[name], columns[name] = {"type": "bytes"}, [row.tobytes() for row in values]
        elif values.ndim == 1:
            schema[name] = {"type": values.dtype.name}
        else:
            schema[name] = {"type": values.dtype.name, "shape": [values.shape[1]]}
    return schema, columns


def load_rows(source):
    schema, columns = load(source)
    values = [column.tolist() if getattr(column, "ndim", 0) == 1 else column for column in columns.values()]
    return schema, [dict(zip(columns, row)) for row in zip(*values)]


def write(source, output):
    from mrtool import Writer

    schema, rows = load_rows(source)

    def work():
        with Writer(output / "a.mr", schema) as writer:
            for row in rows:
                writer.write(row)
        return len(rows)

    return timed(work)


def write_batch(source, output):
    from mrtool import Writer

    schema, columns = load(source)

    def work():
        with Writer(output / "a.mr", schema) as writer:
            writer.write_batch(columns)
        return writer.close().rows

    return timed(work)


def _timed_parquet(make_table, output):
    from pyarrow import parquet

    def work():
        parquet.write_table(table := make_table(), output / "a.parquet")
        return len(table)

    return timed(work)


def arrow_write(source, output):
    import pyarrow as pa

    return _timed_parquet(partial(pa.Table.from_pylist, load_rows(source)[1]), output)


def arrow_write_batch(source, output):
    import pyarrow as pa

    columns = load(source)[1].items()
    return _timed_parquet(lambda: pa.table({name: arrow_column(values) for name, values in columns}), output)


def _row_of(label):
    return {"ids": np.arange(label, label + 128, dtype=np.int32), "label": label}


def rows(source, output):
    import mrtool

    items = np.load(source)["label"].tolist()
    return mrtool.convert(mrtool.Rows(_row_of, items), output / "a.mr", schema=_ITEM_SCHEMA).rows


def arrow_rows(source, output):
    import pyarrow as pa
    from pyarrow import parquet

    table = pa.Table.from_pylist(list(map(_row_of, np.load(source)["label"].tolist())))
    parquet.write_table(table, output / "a.parquet")
    return len(table)


def iterate(source, _output):
    from mrtool import open as open_set

    return timed(lambda: sum(1 for _ in open_set(source)))


def arrow_iterate(source, _output):
    from pyarrow import parquet

    batches = parquet.ParquetFile(source.with_name("twin.parquet")).iter_batches()
    return timed(lambda: sum(1 for batch in batches for _ in batch.to_pylist()))


def batches(source, _output):
    from mrtool import open as open_set

    return timed(lambda: sum(len(b["labels"]) for b in open_set(source).batches(_BATCH, shuffle=True)))


def arrow_batches(source, _output):
    """It holds the whole table in memory."""
    from pyarrow import compute, parquet

    def work():
        table = parquet.ParquetFile(source.with_name("twin.parquet")).read().combine_chunks()
        order, count = np.random.default_rng(0).permutation(len(table)), 0
        for start in range(0, len(table), _BATCH):
            columns = compute.take(table, order[start : start + _BATCH]).columns
            arrays = [column.chunk(0).flatten().to_numpy().reshape(len(column), -1) for column in columns]
            count += len(arrays[0])
        return count

    return timed(work)


def inspect(source, _output):
    from mrtool import inspect

    return timed(lambda: inspect(source).rows)
