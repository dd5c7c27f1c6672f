"""What is timed, each in a process of its own. A job that returns seconds has timed only its core."""

import io
import json
import sys
import time
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.inputs import make_conversations, make_huge_rows, make_jpegs, make_keyed_rows, make_text  # noqa: F401


def writer(output, kind, count, batched):
    from mrtool import Writer

    table = inputs.columns(kind, count)
    rows = [] if batched else inputs.as_rows(table)
    started = time.perf_counter()
    with Writer(output, inputs.SCHEMAS[kind]) as ours:
        if batched:
            ours.write_batch(table)
        for row in rows:
            ours.write(row)
    return time.perf_counter() - started


def streaming_writer(output, count):
    from mrtool import Writer

    table = inputs.columns("tokens", 500)
    with Writer(output, inputs.SCHEMAS["tokens"]) as ours:
        for _ in range(count // 500):
            ours.write_batch(table)


_ITEM_SCHEMA = {"ids": {"type": "int32", "shape": [128]}, "label": {"type": "int32"}}


def _row_of_a_millisecond(number):
    """It counts processor time, so that it gains nothing from sharing a core."""
    end = time.thread_time() + 0.001
    row = {"ids": np.arange(number, number + 128, dtype=np.int32), "label": number % 10}
    while time.thread_time() < end:
        sum(range(200))
    return row


def rows_on_workers(output, count):
    from mrtool import Rows, convert

    convert(Rows(_row_of_a_millisecond, range(count)), output, schema=_ITEM_SCHEMA, workers=2)


def rows_in_a_loop(output, count):
    from mrtool import Writer

    with Writer(output, _ITEM_SCHEMA) as ours:
        for number in range(count):
            ours.write(_row_of_a_millisecond(number))


def file_writer(output, kind, count, batch, shards, parallel):
    from mindspore.mindrecord import FileWriter

    rows = inputs.as_rows(inputs.columns(kind, count))
    started = time.perf_counter()
    theirs = FileWriter(output, shards)
    theirs.add_schema(inputs.SCHEMAS[kind], "")
    for start in range(0, count, batch):
        theirs.write_raw_data(rows[start : start + batch], parallel_writer=parallel)
    theirs.commit()
    return time.perf_counter() - started


def mnist_to_mr(output, shards):
    from mindspore.mindrecord import MnistToMR

    MnistToMR(str(inputs.FASHION_MNIST), output, shards).transform()


def imagenet_to_mr(output, folder, shards):
    from mindspore.mindrecord import ImageNetToMR

    ImageNetToMR(f"{folder}/map.txt", f"{folder}/images", output, shards).transform()


def tokenizer_folder():
    from huggingface_hub import hf_hub_download

    files = [hf_hub_download("openai-community/gpt2", name) for name in ("tokenizer.json", "config.json")]
    return str(Path(files[0]).parent)


def text_script(output, text, tokenizer_path, batch, shards, parallel):
    """A careful version of the usual script: batched tokenizing, NumPy packing and FileWriter."""
    from mindspore.mindrecord import FileWriter
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_path).compile()
    theirs = FileWriter(output, shards)
    theirs.add_schema({"input_ids": inputs.TOKEN_FIELD}, "")
    rest, end = np.empty(0, np.int32), np.array([50256], np.int32)
    with Path(text).open() as file:
        while lines := [line.rstrip("\n") for line in islice(file, batch)]:
            pieces = [piece for encoding in tokenizer.encode_batch(lines) for piece in (encoding.ids, end)]
            ids = np.concatenate([rest, *pieces], dtype=np.int32, casting="unsafe")
            whole, rest = np.split(ids, [len(ids) // 1025 * 1025])
            theirs.write_raw_data(
                [{"input_ids": row} for row in whole.reshape(-1, 1025)], parallel_writer=parallel
            )
    theirs.commit()


def inspect(path):
    from mrtool import inspect

    started = time.perf_counter()
    inspect(path)
    return time.perf_counter() - started


def file_reader(path, consumers):
    from mindspore.mindrecord import FileReader

    started = time.perf_counter()
    reader = FileReader(path, num_consumer=consumers)
    for _ in reader.get_next():
        pass
    reader.close()
    return time.perf_counter() - started


def mind_dataset(path):
    from mindspore.dataset import MindDataset

    started = time.perf_counter()
    for _ in (
        MindDataset(path, shuffle=True, num_parallel_workers=2)
        .batch(64)
        .create_tuple_iterator(num_epochs=1, output_numpy=True)
    ):
        pass
    return time.perf_counter() - started


def fingerprint(folder, fields=None):
    """The number of rows in a folder's sets, and a digest of them that does not depend on their order."""
    from mrtool.dataset.discovery import find_sets
    from mrtool.dataset.reading.reader import read_batches
    from mrtool.model.batch import Batch
    from mrtool.model.schema import Schema

    rows = total = 0
    for shard in (shard for found in find_sets(folder) for shard in found.shards):
        for batch in read_batches(shard.path, shard.header):
            schema = Schema(tuple(batch.schema[name] for name in fields or batch.schema.names))
            rows, total = rows + len(batch), total + sum(Batch(schema, batch.columns).digests().tolist())
    return [rows, total]


def mnist_difference(ours, theirs):
    """The largest mean pixel error of MnistToMR's lossy JPEGs. Rows and labels must agree."""
    from PIL import Image

    import mrtool

    worst = 0.0
    for part in ("train", "test"):
        a, b = (
            mrtool.open(next(Path(ours).glob(f"*{part}*"))),
            mrtool.open(next(Path(theirs).glob(f"*{part}*"))),
        )
        assert sorted(int(row["label"]) for row in a) == sorted(int(row["label"]) for row in b)
        means = [np.zeros((10, 28, 28)), np.zeros((10, 28, 28))]
        for one, other in zip(a, b):
            means[0][one["label"]] += one["image"][..., 0]
            means[1][other["label"]] += np.asarray(Image.open(io.BytesIO(other["data"])))
        worst = max(worst, float(np.abs(means[0] - means[1]).max() * 10 / len(a)))
    return worst


def _job(name):
    """A function of this module, or `module.function` of one beside it."""
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"benchmarks.{module}"), function) if module else globals()[function]


if __name__ == "__main__":
    name, arguments, result_file = sys.argv[1:]
    Path(result_file).write_text(json.dumps(_job(name)(*json.loads(arguments))))
