"""The start of a ModelArts training job. Every card runs it, and one of them copies the data."""

import argparse
import os

from mindspore.dataset import MindDataset

import mrtool

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data_url", required=True, help="obs://bucket/v1/, a mounted folder or an archive")
parser.add_argument("--cache", default="/cache/data", help="a folder on the job's scratch disk")
# The platform passes options of its own.
arguments, _ = parser.parse_known_args()
rank, ranks = int(os.environ.get("RANK_ID", "0")), int(os.environ.get("RANK_SIZE", "1"))

files = mrtool.fetch(arguments.data_url, arguments.cache)
dataset = MindDataset(files, num_shards=ranks, shard_id=rank, num_parallel_workers=1)

rows = sum(1 for _ in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))
print(f"Rank {rank} of {ranks} read {rows} rows")
