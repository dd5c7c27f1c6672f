"""`mrtool.Rows`: a user's own function as a source."""

import itertools
import json
import os
import random
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool import DataError, Rows, UsageError
from tests.support.files import snapshot
from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT

SCHEMA = {"n": {"type": "int32"}}


def convert(function, items, output="out/a.mr", version=None, resume=False, **options):
    return mrtool.convert(
        Rows(function, items, version=version, resume=resume),
        output,
        **{"schema": SCHEMA, "workers": 1, **options},
    )


def numbers(path="out/a.mr"):
    with mrtool.open(path) as data:
        return [int(row["n"]) for row in data]


def plain(n):
    return {"n": n}


def notebook(source):
    """The names that a cell defines."""
    names = {"__name__": "__main__"}
    exec(source, names)
    return names


@pytest.mark.parametrize("given", [list, tuple, np.array, iter, dict.fromkeys])
def test_an_item_gives_a_row_several_rows_or_none(given):
    def rows(n):
        return [None, {"n": n}, [{"n": n}, {"n": -n}], ({"n": n} for _ in range(3)), []][n]

    result = convert(rows, given(range(5)))
    assert numbers() == [1, 2, -2, 3, 3, 3]
    assert result.summary == ("items that gave no row: 2",)
    assert any("cannot be resumed" in note for note in result.warnings) == (given in (iter, dict.fromkeys))


def test_mindspore_reads_every_type_from_a_function_that_reuses_its_array():
    schema = {
        **SCHEMA,
        "ids": {"type": "int64", "shape": [-1, 2]},
        "s": {"type": "string"},
        "b": {"type": "bytes"},
    }
    ids = np.zeros((3, 2), np.int64)

    def rows(n):
        for copy in (1, 2):
            ids[:] = n * copy
            yield {"n": n, "ids": ids[:n], "s": f"猫{n}", "b": bytes([n])}

    convert(rows, [1, 3], schema=schema, verify=True)
    found = [(row["ids"].tolist(), row["s"], bytes(row["b"])) for row in mindspore_rows(Path("out/a.mr"))]
    assert found == [([[n * c] * 2] * n, f"猫{n}", bytes([n])) for n in (1, 3) for c in (1, 2)]


def test_an_iterable_may_reuse_its_item_and_never_end():
    def endless():
        item = {}
        for item["n"] in itertools.count():
            yield item

    items = endless()
    convert(dict, items, limit=300)
    assert numbers() == list(range(300))
    with pytest.raises(UsageError, match="Make the generator anew"):
        convert(dict, items, "b.mr", limit=300)


def test_a_function_that_changes_its_item_changes_a_copy():
    items = [{"n": n} for n in range(600)]
    convert(lambda item: item.update(n=item["n"] + 1) or item, items, limit=5)
    assert (numbers(), items[4]) == ([1, 2, 3, 4, 5], {"n": 4})


def test_a_dataset_serves_as_items_and_is_never_replaced():
    convert(plain, range(9), "in.mr")
    with mrtool.open("in.mr") as data:
        convert(lambda row: {"n": 2 * row["n"]}, data, workers=2)
        with pytest.raises(mrtool.OutputError, match="input"):
            convert(dict, data, "in.mr", overwrite=True)
    assert numbers() == list(range(0, 18, 2))


def test_any_number_of_workers_gives_the_same_bytes_even_with_random_numbers():
    def noisy(n):
        return {"n": random.randrange(1000) * 1000 + np.random.randint(1000)}

    before = random.getstate()
    for folder, workers, seed in [("one", 1, 0), ("three", 3, 0), ("other", 1, 1)]:
        convert(noisy, range(20), f"{folder}/a.mr", workers=workers, seed=seed)
    assert snapshot(Path("one")) == snapshot(Path("three"))
    assert len({*numbers("one/a.mr"), *numbers("other/a.mr")}) == 40
    assert random.getstate() == before


@pytest.mark.parametrize(
    "cell",
    [
        "from random import randint\nrow = lambda _: {'n': randint(0, 10**9)}",
        "from random import random\nrow = lambda _: {'n': int(random() * 10**9)}",
        "from numpy.random import rand\nrow = lambda _: {'n': int(rand() * 10**9)}",
    ],
)
def test_workers_do_not_repeat_the_numbers_of_an_imported_generator(cell):
    for workers in (1, 2):
        convert(notebook(cell)["row"], range(20), f"{workers}.mr", workers=workers)
    assert numbers("1.mr") == numbers("2.mr")
    assert len(set(numbers("2.mr"))) == 20


SCRIPT = """
import dataclasses, functools, os, subprocess, sys
import mrtool

print("started")

@dataclasses.dataclass
class Point:
    n: int

@functools.lru_cache(maxsize=None)
def factorial(n):
    return n * factorial(n - 1) if n else 1

def times(factor):
    return lambda n: factor * n

double = times(2)

def row(point):
    assert isinstance(point, Point) and sys.stdin.read() == ""
    print("printed", point.n)
    os.write(1, b"\\0" * 8)
    if point.n == 1:
        subprocess.run([sys.executable, "-S", "-c", "print('from a child')"], check=True)
    return {"n": double(factorial(point.n)) + int(sys.argv[1]), "process": os.getpid()}

schema = {"n": {"type": "int32"}, "process": {"type": "int64"}}
mrtool.convert(mrtool.Rows(row, [Point(n) for n in range(5)]), "a.mr", schema=schema, workers=2)
assert os.getpid() not in [row["process"] for row in mrtool.open("a.mr")]
"""


@pytest.mark.windows
def test_a_script_needs_no_guard_and_may_print():
    Path("job.py").write_text(SCRIPT, "utf-8")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(PROJECT), *sys.path])}
    done = subprocess.run([sys.executable, "job.py", "100"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "started\n"), done.stderr
    assert done.stderr.count("printed") == 5
    assert numbers("a.mr") == [102, 102, 104, 112, 148]


@pytest.mark.windows
def test_an_error_in_a_worker_names_the_item_and_shows_the_lines_of_a_notebook(monkeypatch):
    cell = "def parse(text):\n    return int(text)\nrow = lambda text: {'n': parse(text)}\n"
    monkeypatch.setattr("linecache.cache", {"<cell 1>": (len(cell), None, cell.splitlines(True), "<cell 1>")})
    with pytest.raises(DataError) as caught:
        convert(notebook(compile(cell, "<cell 1>", "exec"))["row"], ["1", "2", "three"], workers=2)
    message = caught.value.lines()[0]
    assert message.startswith("The function failed on item 2 ('three').")
    assert '"<cell 1>", line 2, in parse\n    return int(text)\n' in message
    assert message.endswith("ValueError: invalid literal for int() with base 10: 'three'")
    assert message.count("File ") == 2


def test_skipped_items_and_rows_are_counted_and_listed():
    def rows(n):
        yield {"n": 2**40} if n == 1 else {"n": n, "x": 0} if n == 2 else {} if n == 3 else {"n": n}
        yield {"n": 10 // (4 - n)}

    result = convert(rows, range(5), on_error="skip", rejects="bad.jsonl")
    assert (numbers(), result.skipped) == ([0, 2, 3, 5, 10, 4], 4)
    rejects = list(map(json.loads, Path("bad.jsonl").read_text("utf-8").splitlines()))
    places = [(f"item {n} ({n}), row 0", field) for n, field in [(1, "n"), (2, "x"), (3, "n")]]
    assert [(r["where"], r["field"]) for r in rejects] == [*places, ("item 4 (4)", None)]
    assert rejects[3]["reason"].startswith("it raised ZeroDivisionError")
    assert rejects[3]["reason"].endswith("after 1 row that the set keeps")


def test_the_rejects_of_one_item_take_no_memory():
    def peak(count):
        rows = Rows(lambda _: ({"n": "x" if n else 0} for n in range(count + 1)), [0])
        tracemalloc.start()
        try:
            mrtool.convert(rows, f"{count}.mr", schema=SCHEMA, on_error="skip", rejects=f"{count}.jsonl")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(24_000) < peak(12_000) + 2**20
    assert len(Path("24000.jsonl").read_bytes().splitlines()) == 24_000


@pytest.mark.parametrize("is_spoilt", [False, True])
def test_a_resumed_run_lists_the_rejects_of_the_first(is_spoilt):
    def row(n):
        if n == 3 and not Path("out/again").exists():
            raise KeyboardInterrupt
        return {"n": "x" if n == 1 else n}

    options = {"version": 1, "on_error": "skip", "rejects": "bad.jsonl"}
    with pytest.raises(KeyboardInterrupt):
        convert(row, range(5), **options)
    Path("out/again").touch()
    (listed,) = Path("out").glob(".*/*.skipped.db")
    if is_spoilt:
        listed.write_bytes(bytes(listed.stat().st_size))
    result = convert(row, range(5), **options)
    assert (numbers(), result.skipped) == ([0, 2, 3, 4], 1)
    assert json.loads(Path("bad.jsonl").read_bytes())["where"] == "item 1 (1)"


def test_an_exit_is_never_skipped_and_an_error_at_the_start_leaves_nothing():
    with pytest.raises(DataError, match="SystemExit: 3"):
        convert(sys.exit, [3], on_error="skip")
    with pytest.raises(DataError, match=r"item 0 \(7\), field n: it is looked up in a dict"):
        convert(int, [7])
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("function", "items", "options", "message"),
    [
        ([1], plain, {}, "a function and then its items"),
        (plain, "data.txt", {}, "a function and then its items"),
        (plain, [1], {"schema": None}, "needs a schema"),
        (plain, [threading.Lock()], {}, "The items cannot be sent to a worker"),
        (lambda n, lock=threading.Lock(): n, [1, 2], {"workers": 2}, "The function cannot be sent"),  # noqa: B008
    ],
)
def test_wrong_usage_is_explained(function, items, options, message):
    with pytest.raises(UsageError, match=message):
        convert(function, items, **options)


def offset_row(n):
    if n == 3 and Path("broken").exists():
        raise KeyboardInterrupt if Path("broken").read_bytes() else OSError("The disk is away.")
    return {"n": n + int(Path("day_00").read_bytes())}


def fail_and_change_the_input(**options):
    Path("broken").touch()
    Path("day_00").write_bytes(b"10")
    with pytest.raises(DataError, match="The disk is away") as caught:
        convert(offset_row, range(5), **options)
    assert not Path("out/a.mr").exists()
    Path("broken").unlink()
    Path("day_00").write_bytes(b"20")
    return caught.value


def test_a_plain_rerun_gives_no_stale_row():
    fail_and_change_the_input()
    convert(offset_row, range(5))
    assert numbers() == [20, 21, 22, 23, 24]
    assert sorted(os.listdir("out")) == ["a.mr", "a.mr.db"]  # noqa: PTH208


def test_the_error_offers_to_resume():
    error = fail_and_change_the_input()
    assert str(error).endswith("mrtool.Rows(..., resume=True)")
    convert(offset_row, range(5), **error.advice[0].options)
    assert numbers() == [10, 11, 12, 23, 24]


def test_an_interrupted_run_offers_to_resume(caplog):
    Path("broken").write_bytes(b"Ctrl-C")
    Path("day_00").write_bytes(b"10")
    with pytest.raises(KeyboardInterrupt):
        convert(offset_row, range(5))
    assert "resume=True" in caplog.text
    convert(plain, range(5), resume=True)
    assert numbers() == [10, 11, 12, 3, 4]


def test_resuming_needs_the_same_number_of_items():
    fail_and_change_the_input()
    convert(offset_row, range(4), resume=True)
    assert numbers() == [20, 21, 22, 23]


def test_a_rerun_that_skips_goes_on():
    fail_and_change_the_input()
    Path("broken").touch()
    result = convert(offset_row, range(5), resume=True, on_error="skip")
    assert (numbers(), result.skipped) == ([10, 11, 12, 24], 1)


@pytest.mark.parametrize("version", [1, 2])
def test_the_same_version_resumes(version):
    assert fail_and_change_the_input(version=1).advice == []
    convert(plain, range(5), version=version)
    assert numbers() == ([10, 11, 12, 3, 4] if version == 1 else [0, 1, 2, 3, 4])
