"""Sets whose row n holds n, and the checks that every grown set must pass."""

import mrtool
from tests.support.files import write_set
from tests.support.judge import mindspore_rows

SCHEMA = {"n": {"type": "int32"}, "data": {"type": "bytes"}}


def rows(first, stop, size=8):
    return [{"n": n, "data": b"%08d" % n * (size // 8)} for n in range(first, stop)]


def write(path, first, stop, size=8, **options):
    return write_set(path, rows(first, stop, size), SCHEMA, **options)


def append(path, first, stop, size=8, **options):
    return write(path, first, stop, size, append=True, **options)


def names(written):
    return [path.name for path in written.paths]


def assert_sound(path, allowed=("unreadable-mode",)):
    findings = mrtool.inspect(path).findings
    assert [f for f in findings if f.severity != "note" and f.code not in allowed] == []
    assert [found.action for found in mrtool.relocate(path, dry_run=True).sets] == ["unchanged"]


def assert_holds(path, count):
    """The set is sound, and MindDataset reads the rows from 0 up to `count`."""
    found = mindspore_rows(path)
    assert [row["n"] for row in found] == list(range(count))
    assert all(row["data"].endswith(b"%08d" % row["n"]) for row in found)
    assert_sound(path)
