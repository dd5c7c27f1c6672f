"""What the tests of tables share."""

import json
import pickle
import struct
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import mrtool
from mrtool.inputs.options import ReadOptions
from mrtool.inputs.reader import Reader
from mrtool.model.chunks import Count, Reject
from tests.support.judge import plain
from tests.support.needs import need_module


@dataclass
class Everything:
    rows: list = field(default_factory=list)
    places: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    notes: list = field(default_factory=list)
    tasks: int = 0

    @property
    def lines(self):
        return [int(place.rpartition(" ")[2]) for place in self.places]

    @property
    def texts(self):
        return [row["text"] for row in self.rows]


def read(inputs, size=4 << 20, default="text", **options):
    """All that a reader gives, with each task sent through pickle as it is to a worker."""
    reader = Reader(inputs, ReadOptions(**options), default=default)
    found = Everything(notes=reader.notes)
    for task in reader.tasks(size=size):
        found.tasks += 1
        for item in pickle.loads(pickle.dumps(task)).read():
            if isinstance(item, Count):
                found.counts[item.name] += item.amount
            elif isinstance(item, Reject):
                found.rejects.append(str(item))
            else:
                found.rows += item.rows()
                found.places += map(item.where, range(len(item)))
    return found


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def rows_in(path="t.mr"):
    with mrtool.open(path) as data:
        return plain(data)


def column_in(name, path="t.mr"):
    return [row[name] for row in rows_in(path)]


def types_in(path="t.mr"):
    return {name: (f["type"], *f.get("shape", ())) for name, f in mrtool.open(path).schema.items()}


def example(features):
    """A tf.train.Example, encoded here so that the reader's own message definitions are put to the test."""
    entries = (
        _member(1, _member(1, name.encode()) + _member(2, _feature(values)))
        for name, values in features.items()
    )
    return _member(1, b"".join(entries))


def tfrecord(*records):
    """Each is the features of an Example, or any bytes."""
    framed = []
    for record in records:
        data = record if isinstance(record, bytes) else example(record)
        length = struct.pack("<Q", len(data))
        framed += [length, _masked_crc(length), data, _masked_crc(data)]
    return b"".join(framed)


def _feature(values):
    if values and isinstance(values[0], bytes):
        return _member(1, b"".join(_member(1, value) for value in values))
    if values and isinstance(values[0], float):
        return _member(2, _member(1, struct.pack(f"<{len(values)}f", *values)))
    return _member(3, _member(1, b"".join(_varint(value % 2**64) for value in values)))


def _member(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _masked_crc(data):
    crc = need_module("google_crc32c").value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
