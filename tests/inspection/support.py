"""What the tests of inspect and repair share."""

import numpy as np

import mrtool
from benchmarks.damage import write_uncast


def faults(report):
    """The codes of the errors and warnings."""
    return {found.code for found in report.findings if found.severity != "note"}


def only(report, code):
    (found,) = [found for found in report.findings if found.code == code]
    return found


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x40
    path.write_bytes(data)


def uncast(folder, declared, shape=(-1,), **columns):
    """A set whose array fields all have one declared type, and hold the memory of these rows."""
    schema = {name: {"type": declared, "shape": list(shape)} for name in columns}
    return write_uncast(folder / "x.mr", schema, columns)


def token_rows(count=40, dtype=np.int64, step=1):
    rng = np.random.default_rng(0)
    return [rng.integers(1, 50_257, step * rng.integers(6, 30)).astype(dtype) for _ in range(count)]


def column(path, name):
    return [row[name].tolist() for row in mrtool.open(path)]


def lists(rows):
    return [row.tolist() for row in rows]
