"""What sets of several shapes cost MindDataset: `python -m benchmarks.minddataset [WORD ...]`.

Each word chooses the cases that have it in their name. Memory is read from /proc, so this needs Linux.

MindDataset gets two workers, and batches of 256 rows or of one grouped row. A pass includes its first batch, and the
`large` cases stop there.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np

import mrtool

_BATCH = 256


def _numbers(rows, count, kind="float32"):
    values = np.random.default_rng(0).random((count, rows)) * 1000
    columns = {f"f{place}": column.astype(kind) for place, column in enumerate(values)}
    return {**columns, "label": np.arange(rows, dtype=np.int32) % 2}


def _texts(rows, length):
    return {"text": [f"{row:0{length}}" for row in range(rows)], **_numbers(rows, 0)}


def _tokens(rows, length):
    return {"input_ids": np.ones((rows, length), np.int32)}


def _written(columns, *sizes, index=None, **options):
    def write(path):
        values = columns(*sizes)
        schema = {name: _type_of(column) for name, column in values.items()}
        with mrtool.Writer(path, schema, index_fields=index, **options) as writer:
            writer.write_batch(values)

    return write


def _type_of(column):
    if isinstance(column, list):
        return {"type": "string"}
    return {"type": column.dtype.name, **({"shape": list(column.shape[1:])} if column.ndim > 1 else {})}


def _converted(**options):
    def write(path):
        np.savez(f"{path}.npz", **_numbers(200_000, 9))
        mrtool.convert(mrtool.Table(f"{path}.npz", **options), path.parent / "set" / path.name)

    return write


_INTEGERS = (_numbers, 200_000, 9, "int32")
CASES = {
    "table: 10 scalars": (_converted(), {}),
    "table: --stack": (_converted(stack={"x": "f*"}), {}),
    "table: --stack, --group 1000": (_converted(stack={"x": "f*"}, group=1000), {"batch": 1}),
    "shape: 1 scalar": (_written(_numbers, 300_000, 0), {}),
    "shape: 4 scalars": (_written(_numbers, 200_000, 3), {}),
    "shape: 40 scalars": (_written(_numbers, 50_000, 39), {}),
    "shape: short text": (_written(_texts, 200_000, 10), {}),
    "shape: long text": (_written(_texts, 100_000, 2000), {}),
    "shape: tokens": (_written(_tokens, 300_000, 16), {}),
    "setting: default": (_written(*_INTEGERS), {}),
    "setting: one index field": (_written(*_INTEGERS, index=["label"]), {}),
    "setting: 8 shards": (_written(*_INTEGERS, shards=8), {}),
    "setting: stock pages": (_written(*_INTEGERS, index=["label"], geometry="stock"), {}),
    "setting: columns_list": (_written(*_INTEGERS), {"columns_list": ["f0", "label"]}),
    "setting: one rank of 8": (_written(*_INTEGERS), {"num_shards": 8, "shard_id": 0}),
    "setting: Shuffle.PARTIAL": (_written(*_INTEGERS), {"shuffle": "PARTIAL"}),
    "large: 1.1 million": (_written(_numbers, 1_100_000, 3), {"whole": False}),
    "large: 5.1 million": (_written(_numbers, 5_100_000, 3), {"whole": False}),
}


def _memory(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def read(path, batch=_BATCH, whole=True, shuffle="ADAPTIVE", **options):
    """The processor seconds to the first batch and of a pass, and the most memory that reading added."""
    from mindspore.dataset import MindDataset, Shuffle

    before, started = _memory("VmRSS"), time.process_time()
    rows = MindDataset(path, shuffle=Shuffle[shuffle], num_parallel_workers=2, **options)
    batches = rows.batch(batch).create_dict_iterator(num_epochs=1, output_numpy=True)
    next(batches)
    first = time.process_time() - started
    deque(batches if whole else (), 0)
    return first, time.process_time() - started, _memory("VmHWM") - before


def measure(write, options):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "out.mr"))
        path = str(min(Path(folder).rglob("*.db")).with_suffix(""))
        # Each read gets a process of its own, since the peak of memory never falls.
        call = f"from benchmarks.minddataset import read; print(list(read({path!r}, **{options!r})))"
        output = subprocess.run([sys.executable, "-c", call], stdout=subprocess.PIPE, check=True).stdout
        return *json.loads(output.splitlines()[-1]), mrtool.inspect(path, quick=True).minddataset_bytes


def main(words):
    print("| Set | First batch | Pass | Memory | Estimate |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        if not words or any(word in name for word in words):
            first, whole, memory, estimate = measure(*case)
            cells = (f"{first:.2f} s", f"{whole:.2f} s", f"{memory / 1e6:.0f} MB", f"{estimate / 1e6:.0f} MB")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
