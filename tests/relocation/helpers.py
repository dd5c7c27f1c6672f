"""What the tests of relocation share."""

import random

import pytest

from mrtool.dataset.discovery import find_set
from mrtool.inspection.api import inspect_set
from tests.support.files import sample_rows, snapshot, write_set
from tests.support.judge import mindspore_rows, plain, write_with_mindspore

BLOBS = {"data": {"type": "bytes"}, "label": {"type": "int32"}}
LABELS = {"label": {"type": "int32"}}


def blob_rows(count, size, seed=0):
    """Rows that do not compress."""
    generator = random.Random(seed)
    return [{"data": generator.randbytes(size), "label": number} for number in range(count)]


def write_blobs(path, count, size, seed=0, **options):
    rows = blob_rows(count, size, seed)
    write_set(path, rows, BLOBS, **options)
    return rows


def write_other(path, **options):
    """A set like that of `write_set`, of the same size, with the rows of `OTHER_ROWS`."""
    return write_set(path, OTHER_ROWS, **options)


def write_unlinked(folder, firsts):
    """The shards x.mr0, x.mr1 and so on, each of which lists only itself and has two labels from its first."""
    folder.mkdir(parents=True)
    for number, first in enumerate(firsts):
        write_with_mindspore(folder / f"x.mr{number}", LABELS, [{"label": first}, {"label": first + 1}])


def labels(rows):
    return [int(row["label"]) for row in rows]


ROWS, OTHER_ROWS = sample_rows(12), sample_rows(12, first=50)


def rename(folder, old, new):
    """Rename files as a user would, with no regard for what they hold."""
    for path in list(folder.glob(f"{old}*")):
        path.rename(folder / path.name.replace(old, new))


def flip(path, offset=-3):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)


def errors(path):
    return [found.code for found in inspect_set(find_set(path)).findings if found.severity == "error"]


def assert_sound(path, rows=ROWS):
    assert errors(path) == []
    assert plain(mindspore_rows(path)) == rows


def assert_refused(path):
    assert errors(path)
    with pytest.raises((RuntimeError, ValueError)):
        mindspore_rows(path)


def visible(folder):
    """The files that a loader may take for shards, and the indexes."""
    files = snapshot(folder)
    hidden = {name for name in files if any(step.startswith(".") for step in name.split("/"))}
    assert all(name.endswith(".db") for name in hidden), hidden
    return {name: data for name, data in files.items() if name not in hidden}
