"""Make the Criteo sets that the model zoo's Wide & Deep reads, with `mrtool.Rows`.

python examples/criteo.py train.txt mindrecord

A line of train.txt is a label, 13 numbers and 26 categories, with tabs between them. Any but the label may be empty.
"""

import argparse
import random
from collections import Counter
from itertools import islice
from pathlib import Path

import mrtool

NUMBERS, CATEGORIES = 13, 26
SCHEMA = {
    "feat_ids": {"type": "int32", "shape": [-1]},
    "feat_vals": {"type": "float32", "shape": [-1]},
    "label": {"type": "float32", "shape": [-1]},
}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("table", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("--samples", type=int, default=1000, help="the samples in a row")
parser.add_argument("--threshold", type=int, default=100, help="a category seen more often gets an id")
options = parser.parse_args()


def parse(line):
    label, *cells = line.rstrip(b"\r\n").split(b"\t")
    if len(cells) != NUMBERS + CATEGORIES:
        raise ValueError(f"This line of {options.table} does not have 40 columns: {line[:200]}")
    return float(label), [float(cell or 0) for cell in cells[:NUMBERS]], cells[NUMBERS:]


# The first pass finds each column's maximum and categories, and where each row starts in the file.
maxima, seen, starts = [0.0] * NUMBERS, [Counter() for _ in range(CATEGORIES)], []
with options.table.open("rb") as file:
    start = 0
    while lines := list(islice(file, options.samples)):
        _, numbers, categories = zip(*map(parse, lines))
        maxima = [max(most, *column) for most, column in zip(maxima, zip(*numbers))]
        for counter, column in zip(seen, zip(*categories)):
            counter.update(column)
        if len(lines) == options.samples:
            starts.append(start)
        else:
            print(f"The last {len(lines):,} lines fill no row, and are left out.")
        start += sum(map(len, lines))

# Ids 0 to 12 are the numeric columns, and 13 to 38 stand for the rare categories of each other column.
frequent = [
    (column, name) for column, names in enumerate(seen) for name in names if names[name] > options.threshold
]
ids = {key: number for number, key in enumerate(frequent, NUMBERS + CATEGORIES)}


def row(start):
    feat_ids, feat_vals, labels = [], [], []
    with options.table.open("rb") as file:
        file.seek(start)
        for label, numbers, categories in map(parse, islice(file, options.samples)):
            feat_ids += [*range(NUMBERS), *(ids.get(key, NUMBERS + key[0]) for key in enumerate(categories))]
            feat_vals += [number / (most or 1) for number, most in zip(numbers, maxima)] + [1.0] * CATEGORIES
            labels.append(label)
    return {"feat_ids": feat_ids, "feat_vals": feat_vals, "label": labels}


# The trainer opens train_input_part.mindrecord00 and test_input_part.mindrecord0, so the shard counts matter.
test = set(random.Random(0).sample(starts, len(starts) // 10))
for part, items, shards in [("train", sorted({*starts} - test), 21), ("test", sorted(test), 3)]:
    output = options.folder / f"{part}_input_part.mindrecord"
    result = mrtool.convert(mrtool.Rows(row, items), output, schema=SCHEMA, shards=shards, progress=True)
    print(f"{output}: {result.rows:,} rows")
print(f"The trainer's vocab_size must be at least {NUMBERS + CATEGORIES + len(ids)}.")
