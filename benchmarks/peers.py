"""Writing and reading the same rows in mrtool and in other formats. This runs in the peers' own environment.

The peers are MosaicML's MDS, litdata and Arrow, and the fastest of them is shown. All are read in one process, after
one earlier pass. The time of a write ends when its data is on the disk.
"""

import os
import shutil
import sys
import time
from collections import deque
from functools import partial
from itertools import islice
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks import inputs
from benchmarks.measuring import in_turns

_SECONDS = 0.25
_MOST_IN_ORDER = 20_000


def ours(folder, schema, rows):
    import mrtool

    with mrtool.Writer(folder / "out.mr", schema) as writer:
        for row in rows:
            writer.write(row)
    return partial(mrtool.open, folder)


def mds(folder, schema, rows):
    # These parts import torchvision, which has no build for the CPU's torch, and take no part in reading.
    for part in ("vision", "text", "multimodal"):
        sys.modules[f"streaming.{part}"] = ModuleType(part)
    from streaming import LocalDataset, MDSWriter

    columns = {
        name: f"ndarray:int32:{field['shape'][0]}" if "shape" in field else field["type"]
        for name, field in schema.items()
    }
    with MDSWriter(out=str(folder), columns=columns) as writer:
        for row in rows:
            writer.write(row)
    return partial(LocalDataset, str(folder))


def litdata(folder, _schema, rows):
    from litdata import StreamingDataset
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, row in enumerate(rows):
        cache[number] = row
    cache.done()
    cache.merge()
    return partial(StreamingDataset, str(folder))


def arrow(folder, schema, rows):
    import datasets

    columns = {name: [row[name] for row in rows] for name in schema}
    datasets.Dataset.from_dict(columns).save_to_disk(folder)
    # Each format is the faster one for its kind of row.
    form = "numpy" if any("shape" in field for field in schema.values()) else None
    return lambda: datasets.load_from_disk(folder).with_format(form)


FORMATS = {"mrtool": ours, "MDS": mds, "litdata": litdata, "Arrow": arrow}
"""Each writes rows to a folder, and returns what opens them."""


def write_and_sync(folder, kind, count):
    """The seconds until the rows are on the disk, in each format."""
    rows, folder = inputs.as_rows(inputs.columns(kind, count)), Path(folder, "written")

    def written(write):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.sync()
        started = time.perf_counter()
        open_rows = write(folder, inputs.SCHEMAS[kind], rows)
        os.sync()
        return time.perf_counter() - started, open_rows

    # The first round takes the imports out of the times.
    for name, write in FORMATS.items():
        _check(name, written(write)[1](), rows)
    return dict(zip(FORMATS, in_turns([lambda w=write: written(w)[0] for write in FORMATS.values()])))


def compare(folder, sizes):
    return {kind: _compare(Path(folder, kind), kind, count) for kind, count in sizes.items()}


def _compare(folder, kind, count):
    """The seconds that a row takes in each format, at random and in order."""
    rows, sets = inputs.as_rows(inputs.columns(kind, count)), {}
    for name, make in FORMATS.items():
        (folder / name).mkdir(parents=True)
        sets[name] = make(folder / name, inputs.SCHEMAS[kind], rows)()
        _check(name, sets[name], rows)
    generator = np.random.default_rng(0)

    def at_random(data):
        """One format takes a hundred times as long as another, so each gets the same time, not the same rows."""
        seconds = drawn = 0
        while seconds < _SECONDS:
            seconds += _seconds(map(data.__getitem__, generator.integers(0, count, 100).tolist()))
            drawn += 100
        return seconds / drawn

    def in_order(data):
        return _seconds(islice(data, _MOST_IN_ORDER)) / min(count, _MOST_IN_ORDER)

    # A pass is so short that one stall of the machine doubles its time.
    return [
        dict(zip(sets, in_turns([partial(measure, data) for data in sets.values()], 15)))
        for measure in (at_random, in_order)
    ]


def _check(name, data, rows):
    def is_same(found, row):
        return all(np.array_equal(found[k], v) if np.ndim(v) else found[k] == v for k, v in row.items())

    sample = range(len(rows) - 1, -1, -(len(rows) // 100))
    if len(data) != len(rows) or not all(
        [*map(is_same, data, rows), *(is_same(data[n], rows[n]) for n in sample)]
    ):
        raise SystemExit(f"{name} gives other rows than it was given.")


def _seconds(rows):
    started = time.perf_counter()
    deque(rows, 0)
    return time.perf_counter() - started
