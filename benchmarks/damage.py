"""Generated fields, sound and damaged, whose right answers are known."""

from dataclasses import dataclass, replace

import numpy as np

import mrtool
from mrtool.format.header import read_header, schema_entry
from mrtool.model.schema import Schema


def _lengths(rng, rows):
    """Fixed or varying, short or long, and sometimes all even, as padding to a multiple of 8 makes them."""
    longest = rng.choice([8, 32, 128])
    style = rng.choice(["fixed", "varying", "multiple"])
    lengths = np.full(rows, longest) if style == "fixed" else rng.integers(2, longest + 1, rows)
    return (-(-lengths // 8) * 8 if style == "multiple" else lengths).tolist()


def _each_row(make):
    """`make(rng)` chooses a set's parameters, and returns a function from a length to a row."""

    def rows_of(rng, count):
        row = make(rng)
        return [np.asarray(row(length)) for length in _lengths(rng, count)]

    return rows_of


def _tokens(rng):
    size = rng.choice([256, 21_128, 50_257, 151_936])
    ranked = rng.permutation(size) if rng.random() < 0.5 else np.arange(size)
    return lambda n: ranked[(rng.zipf(1.2, n) - 1) % size]


def _padded(make, pad):
    def padded(rng):
        row = make(rng)
        return lambda n: np.where(np.arange(n) < rng.integers(1, n + 1), row(n), pad)

    return padded


def _labels(rng):
    row = _tokens(rng)
    return lambda n: np.where(np.arange(n) < rng.integers(0, n), -100, row(n))


def _one_hot(rng):
    skew = rng.choice([1.1, 2.0])
    return lambda n: np.arange(n) == (rng.zipf(skew) + 1) % n


def _sparse(rng):
    share = rng.choice([0.02, 0.1, 0.5])
    return lambda n: (rng.random(n) < share) * rng.integers(1, 50, n)


def _pixels(rng):
    mean = rng.integers(40, 200)
    return lambda n: np.clip(rng.normal(mean, 50, n), 0, 255).astype(int) * (rng.random(n) < 0.8)


def _between(bounds):
    def between(rng):
        low, high = bounds[rng.integers(len(bounds))]
        return lambda n: rng.integers(low, high, n)

    return between


def _timestamps(rng):
    unit, span = rng.choice([10**3, 10**6, 10**9]), rng.choice([10, 10**4, 10**7])
    start = int(rng.integers(15 * 10**8, 18 * 10**8)) * int(unit)
    return lambda n: np.sort(start + rng.integers(0, int(span) * int(unit), n))


def _keys(rng):
    """A document in the upper half of a word, and a place in its lower."""
    return lambda n: rng.integers(0, 200) << 32 | np.arange(n)


def _flags(rng):
    share = rng.choice([0.05, 0.3])
    return lambda n: np.packbits(rng.random(64 * n) < share).view(np.int64)


def _normal(rng):
    scale = 10.0 ** rng.integers(-6, 7)
    return lambda n: rng.normal(0, scale, n)


def _through(make, dtype):
    def through(rng):
        row = make(rng)
        return lambda n: row(n).astype(dtype)

    return through


def _unit(rng):
    return lambda n: rng.normal(0, 1, n)


INTEGERS = {
    "tokens": _tokens,
    "padded tokens": _padded(_tokens, 0),
    "labels with -100": _labels,
    "masks": _padded(lambda rng: lambda n: np.ones(n, int), 0),
    "one-hot rows": _one_hot,
    "sparse counts": _sparse,
    "pixels": _pixels,
    "padding of -1": _padded(_between([(0, 600)]), -1),
}
FLOATS = {
    "normal": _normal,
    "padded": _padded(_normal, 0.0),
    "rectified": lambda rng: lambda n: np.maximum(rng.normal(0, 1, n), 0),
    "half precision": _through(_unit, np.float16),
    "single precision": _through(_unit, np.float32),
    "whole numbers": _pixels,
    "one-hot rows": _one_hot,
}
_LARGE = {
    "hashes": _between([(0, 2**63 - 1), (-(2**63), 2**63 - 1), (0, 2**48), (0, 10**12)]),
    "timestamps": _timestamps,
    "two-part keys": _keys,
    "bit flags": _flags,
}
_WIDE_INT32 = {"hashes": _between([(0, 2**31), (-(2**31), 2**31), (0, 10**9)])}
_EXTREME = {"of every magnitude": lambda rng: lambda n: 10.0 ** rng.uniform(-37, 37, n)}


@dataclass(frozen=True)
class Family:
    """Kinds of data, the type that their field declares, and the dtype that some share of rows was given in."""

    kinds: dict
    declared: str
    given: str
    share: float = 1.0
    is_fixed: bool = False

    def generate(self, rng, count):
        """The name of a kind, the shape, the rows that were meant, and those that the writer was given."""
        kind = list(self.kinds)[rng.integers(len(self.kinds))]
        rows = _each_row(self.kinds[kind])(rng, count)
        # An old writer drops what does not fill a word, which no repair can bring back.
        step = max(np.dtype(self.declared).itemsize // np.dtype(self.given).itemsize, 1)
        length = -(-max(map(len, rows)) // step) * step
        rows = [np.resize(row, length if self.is_fixed else -(-len(row) // step) * step) for row in rows]
        first = int(count * (1 - self.share))
        given = [row.astype(self.given if n >= first else self.declared) for n, row in enumerate(rows)]
        return kind, [length if self.is_fixed else -1], [row.astype(self.declared) for row in given], given


_SMALL = {name: INTEGERS[name] for name in ("masks", "pixels", "sparse counts")}
_SHORT = {"tokens": _between([(0, 21_128), (0, 50_257)]), "pixels": _pixels}

SOUND = {
    "int32": Family({**INTEGERS, **_WIDE_INT32}, "int32", "int32"),
    "int64": Family({**INTEGERS, **_LARGE}, "int64", "int64"),
    "float32": Family({**FLOATS, **_EXTREME}, "float32", "float32"),
    "float64": Family({**FLOATS, **_EXTREME}, "float64", "float64"),
}
DAMAGED = {
    "int64 in int32 [N]": Family(INTEGERS, "int32", "int64", is_fixed=True),
    "int32 in int64 [N]": Family(INTEGERS, "int64", "int32", is_fixed=True),
    "uint8 in int32 [N]": Family(_SMALL, "int32", "uint8", is_fixed=True),
    "float64 in float32 [N]": Family(FLOATS, "float32", "float64", is_fixed=True),
    "int64 in int32 [-1]": Family(INTEGERS, "int32", "int64"),
    "int64 in int32 [-1], a quarter of the rows": Family(INTEGERS, "int32", "int64", 0.25),
    "int32 in int64 [-1]": Family(INTEGERS, "int64", "int32"),
    "uint16 in int32 [-1]": Family(_SHORT, "int32", "uint16"),
    "uint8 in int64 [-1]": Family(_SMALL, "int64", "uint8"),
    "float64 in float32 [-1]": Family(FLOATS, "float32", "float64"),
    "float64 in float32 [-1], a quarter of the rows": Family(FLOATS, "float32", "float64", 0.25),
}


def write_uncast(path, schema, columns):
    """Write one shard as MindSpore 1.0 does: each array's memory, whatever its dtype, and no checksums."""
    loose = {name: {**entry, "shape": [-1]} if "shape" in entry else entry for name, entry in schema.items()}
    words = {
        name: [np.ravel(row).view(schema[name]["type"]) for row in rows] if "shape" in schema[name] else rows
        for name, rows in columns.items()
    }
    with mrtool.Writer(path, loose, overwrite=True) as writer:
        writer.write_batch(words)
    with path.open("r+b") as file:
        header = replace(read_header(file), schema_entry=schema_entry(Schema.from_json(schema)), stamp=None)
        file.seek(0)
        file.write(header.to_bytes())
    return path
