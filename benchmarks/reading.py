"""Jobs that time reading in batches, and how the cost of a command grows.

A pass in batches includes opening the set. MindDataset gets the faster of one and two workers, and mrtool one thread.
Growth is measured in processor time, with one worker and Parquet as the input.
"""

import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

import mrtool
from benchmarks import inputs
from benchmarks.measuring import in_turns


def _seconds(work, clock=time.perf_counter):
    started = clock()
    work()
    return clock() - started


def shuffled_batches(output, kind, count):
    """The seconds of one pass in mrtool and in MindDataset, each from opening the set."""
    from mindspore.dataset import MindDataset

    with mrtool.Writer(output, inputs.SCHEMAS[kind], shards=1) as writer:
        writer.write_batch(inputs.columns(kind, count))

    def ours():
        return mrtool.open(output).batches(256, shuffle=True)

    def theirs(workers):
        batches = MindDataset(output, shuffle=True, num_parallel_workers=workers).batch(256)
        return batches.create_dict_iterator(num_epochs=1, output_numpy=True)

    def one_pass(batches, *setting):
        return _seconds(lambda: deque(batches(*setting), 0))

    if _sorted_rows(ours()) != _sorted_rows(theirs(2)):
        raise SystemExit("mrtool and MindDataset give different rows.")
    workers = min((1, 2), key=partial(one_pass, theirs))
    # Our pass is so short that one stall of the machine doubles its time.
    return in_turns([partial(one_pass, ours), partial(one_pass, theirs, workers)], 15)


def _sorted_rows(batches):
    """A hash of each row. MindSpore gives bytes as an array of strings of one length."""
    hashes = []
    for batch in batches:
        columns = [np.array(batch[name]) for name in sorted(batch)]
        hashes += map(hash, zip(*([row.tobytes() for row in c.reshape(len(c), -1)] for c in columns)))
    return sorted(hashes)


def _commands(folder, table, names):
    """What measures the processor time of each command on one table, in this process."""
    import pyarrow as pa
    from pyarrow import parquet

    folder.mkdir()
    source, output = folder / "table.parquet", folder / "out.mr"
    parquet.write_table(pa.table(table), source)
    known = {
        "convert": partial(mrtool.convert, mrtool.Table(source), output, overwrite=True, workers=1),
        "inspect": partial(mrtool.inspect, output),
        "export": partial(mrtool.export, output, folder / "out.jsonl", overwrite=True),
    }
    return [partial(_seconds, known[name], time.process_time) for name in names]


def small_table(folder, count):
    return in_turns(
        _commands(Path(folder, "small"), inputs.columns("small", count), ["convert", "inspect"]), 3
    )


def wide_tables(folder, *widths):
    """For `convert`, `inspect` and `export`, the time at each width."""

    def commands(width):
        numbers = np.random.default_rng(0).integers(0, 100, (width, 120))
        table = {f"c{place}": column for place, column in enumerate(numbers)}
        return _commands(Path(folder, str(width)), table, ["convert", "inspect", "export"])

    return [in_turns(sides) for sides in zip(*map(commands, widths))]
