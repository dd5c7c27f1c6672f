"""MosaicML's MDS, litdata and Hugging Face's `datasets`. This runs in the peers' own environment.

A write ends when its data is on the disk. Rows are read after one earlier pass, which compares them with the input.
"""

import os
import shutil
import sys
import time
from collections import deque
from functools import partial
from importlib import import_module
from itertools import islice
from types import ModuleType

import numpy as np

from benchmarks.calls import load_rows, timed

_PASSES = 5
_SECONDS_AT_RANDOM = 0.1
_MOST_IN_ORDER = 20_000


def _ours(folder, schema, rows):
    import mrtool

    with mrtool.Writer(folder / "a.mr", schema) as writer:
        for row in rows:
            writer.write(row)
    return partial(mrtool.open, folder)


def _mds(folder, schema, rows):
    # These parts import torchvision, which has no build for the CPU's torch, and take no part in reading.
    for part in ("vision", "text", "multimodal"):
        sys.modules[f"streaming.{part}"] = ModuleType(part)
    streaming = import_module("streaming")
    columns = {
        name: f"ndarray:int32:{field['shape'][0]}" if "shape" in field else field["type"]
        for name, field in schema.items()
    }
    with streaming.MDSWriter(out=str(folder), columns=columns) as writer:
        for row in rows:
            writer.write(row)
    return partial(streaming.LocalDataset, str(folder))


def _litdata(folder, _schema, rows):
    from litdata import StreamingDataset
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, row in enumerate(rows):
        cache[number] = row
    cache.done()
    cache.merge()
    return partial(StreamingDataset, str(folder))


def _arrow(folder, schema, rows):
    import datasets

    columns = {name: [row[name] for row in rows] for name in schema}
    datasets.Dataset.from_dict(columns).save_to_disk(folder)
    # Each format is the faster one for its kind of row.
    form = "numpy" if any("shape" in field for field in schema.values()) else None
    return lambda: datasets.load_from_disk(folder).with_format(form)


FORMATS = {"mrtool": _ours, "MDS": _mds, "litdata": _litdata, "Arrow": _arrow}
"""Each writes rows to a folder, and returns what opens them."""


def write_and_read(source, output, name):
    """The seconds that one row takes to be written, read at random, and read in order."""
    schema, rows = load_rows(source)
    # A first small set takes the imports out of the time.
    first = output.with_name(f"{output.name}-first")
    shutil.rmtree(first, ignore_errors=True)
    first.mkdir()
    FORMATS[name](first, schema, rows[:10])
    os.sync()
    started = time.perf_counter()
    open_rows = FORMATS[name](output, schema, rows)
    os.sync()
    written = time.perf_counter() - started
    data, generator = open_rows(), np.random.default_rng(0)
    for found, row in zip(data, rows):
        if not all(np.array_equal(found[k], v) if np.ndim(v) else found[k] == v for k, v in row.items()):
            raise SystemExit(f"{name} gives other rows than it was given.")

    def at_random():
        """One format takes a hundred times as long as another, so each gets the same time, not the same rows."""
        seconds = drawn = 0
        while seconds < _SECONDS_AT_RANDOM:
            seconds += _seconds(map(data.__getitem__, generator.integers(0, len(rows), 100).tolist()))
            drawn += 100
        return seconds / drawn

    def in_order():
        return _seconds(islice(data, _MOST_IN_ORDER)) / min(len(rows), _MOST_IN_ORDER)

    return {
        "rows": len(data),
        "write": written / len(rows),
        "random": min(at_random() for _ in range(_PASSES)),
        "in_order": min(in_order() for _ in range(_PASSES)),
    }


def _seconds(rows):
    started = time.perf_counter()
    deque(rows, 0)
    return time.perf_counter() - started


def chat_template(source, output):
    """The usual script makes only the ids, on two processes.

    `transformers` holds `tokenizers` below 1.0, and that older version takes most of the time.
    """
    from datasets import load_dataset
    from transformers import AutoTokenizer

    def work():
        tokenizer = AutoTokenizer.from_pretrained(source.with_name("tokenizer"))
        data = load_dataset("json", data_files=str(source), split="train", cache_dir=str(output))

        def ids(records):
            return {"input_ids": tokenizer.apply_chat_template(records["messages"], return_dict=False)}

        return len(data.map(ids, batched=True, num_proc=2, remove_columns=data.column_names))

    return timed(work)
