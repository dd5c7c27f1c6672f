"""MindSpore's own tools, and what a set costs MindDataset.

FileWriter's settings in `jobs.py` were the fastest of several batch sizes and shard counts, with and without
`parallel_writer`. MnistToMR stores lossy JPEG, and ImageNetToMR does not check its images.
"""

import re
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.calls import load_rows, timed
from benchmarks.scripts import packed_rows


def _first_shard(folder):
    return str(min(folder.rglob("*.db")).with_suffix(""))


def file_writer(source, output, batch, shards=1, parallel=False, package="mindspore"):
    new_writer = import_module(f"{package}.mindrecord").FileWriter
    schema, rows = load_rows(source)

    def work():
        writer = new_writer(str(output / "a.mr"), shards)
        writer.add_schema(schema, "")
        for start in range(0, len(rows), batch):
            writer.write_raw_data(rows[start : start + batch], parallel_writer=parallel)
        writer.commit()
        return len(rows)

    return timed(work)


def text(source, output):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(output / "a.mr"))
    writer.add_schema({"input_ids": {"type": "int32", "shape": [1025]}}, "")
    for rows in packed_rows(source):
        writer.write_raw_data([{"input_ids": row} for row in rows])
    writer.commit()


def mnist(source, output, shards):
    from mindspore.mindrecord import MnistToMR

    MnistToMR(str(source), str(output / "a.mr"), shards).transform()


def imagenet(source, output, shards):
    from mindspore.mindrecord import ImageNetToMR

    ImageNetToMR(str(source.with_name("map.txt")), str(source), str(output / "a.mr"), shards).transform()


def file_reader(source, _output, consumers):
    from mindspore.mindrecord import FileReader

    return timed(lambda: sum(1 for _ in FileReader(_first_shard(source), consumers).get_next()))


def _batches(path, size, **options):
    from mindspore.dataset import MindDataset

    return MindDataset(path, **options).batch(size).create_tuple_iterator(num_epochs=1, output_numpy=True)


def batches(source, _output, workers):
    import_module("mindspore.dataset")
    options = {"shuffle": True, "num_parallel_workers": workers}
    return timed(lambda: sum(len(batch[0]) for batch in _batches(_first_shard(source), 256, **options)))


def cost(source, output, flags, options):
    """What MindDataset takes for a folder with a set, or for a table after `convert table` with `flags`.

    The set is written by another process, since the peak of memory never falls. `options` are MindDataset's, and
    `batch` and `whole`, which says whether to go on after the first batch.
    """
    from mindspore.dataset import Shuffle

    import mrtool

    if source.is_file():
        convert = ["-m", "mrtool", "convert", "table", source, "-o", output / "a.mr", *flags]
        subprocess.run([sys.executable, *convert], check=True, stdout=subprocess.DEVNULL)
    folder = output if source.is_file() else source
    size, whole = options.pop("batch", 256), options.pop("whole", True)
    shuffle = Shuffle[options.pop("shuffle", "ADAPTIVE")]
    before, started = _memory("VmRSS"), time.perf_counter()
    rows = _batches(_first_shard(folder), size, shuffle=shuffle, num_parallel_workers=2, **options)
    next(rows)
    figures = {"first": time.perf_counter() - started}
    if whole:
        for _ in rows:
            pass
        figures["pass"] = time.perf_counter() - started
    figures["memory"] = _memory("VmHWM") - before
    report = mrtool.inspect(folder, quick=True)
    return {**figures, "estimate": report.minddataset_bytes, "rows": report.rows}


def _memory(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
