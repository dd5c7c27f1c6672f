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
from mrtool.pipeline.fingerprint import fingerprint_of
from tests.support.files import snapshot
from tests.support.judge import mindspore_rows
from tests.support.needs import PROJECT

SCHEMA = {"n": {"type": "int32"}}


def convert(function, items, output="out/a.mr", version=None, **options):
    return mrtool.convert(
        Rows(function, items, version), output, **{"schema": SCHEMA, "workers": 1, **options}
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
    message = str(caught.value)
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


JOB = """
import functools, os, pathlib, re
import helpers
OFFSET, WORDS, TABLE, UNUSED = 1, {"a", "b", "c"}, pathlib.Path("table"), 0
class Scaler:
    @property
    def factor(self):
        return 2
@functools.lru_cache(maxsize=None)
def cached(n):
    return cached(n - 1) + 3 if n else 0
def make(captured):
    def row(n, default=4):
        if n == 3 and os.path.exists("broken"):
            raise OSError("The disk is away.")
        extra = [OFFSET for _ in WORDS], TABLE, os.environ.get("ROWS_MODE"), helpers.five(), re.compile("x")
        return {"n": n * Scaler().factor + cached(1) + captured + default + len(extra)}
    return row
row, items = make(6), [0, 1, 2, 3, 4]
"""


def job(monkeypatch, old="", new=""):
    helpers = type(sys)("helpers")
    exec("LIMIT = 5\ndef five():\n    return LIMIT".replace(old, new), vars(helpers))
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    names = notebook(JOB.replace(old, new))
    return names["row"], names["items"]


def fail(monkeypatch, **options):
    Path("broken").touch()
    with pytest.raises(DataError, match="The disk is away"):
        convert(*job(monkeypatch), **options)
    assert not Path("out/a.mr").exists()


def went_on(result):
    return "Went on from an interrupted run, which had read 3 rows." in result.warnings


@pytest.mark.parametrize(
    ("old", "new", "goes_on"),
    [
        ("", "", True),
        ("def make", "# A comment.\n\ndef make", True),
        ('"table"), 0', '"table"), 1', True),
        ("n * Scaler", "n + Scaler", False),
        ("make(6)", "make(7)", False),
        ("default=4", "default=5", False),
        ("UNUSED = 1", "UNUSED = 2", False),
        ('"c"}', '"d"}', False),
        ("return 2", "return 3", False),
        ("+ 3 if", "+ 4 if", False),
        ("LIMIT = 5", "LIMIT = 6", False),
        ("[0, 1,", "[9, 1,", False),
    ],
)
def test_a_rerun_goes_on_after_an_error_unless_something_changed(monkeypatch, old, new, goes_on):
    fail(monkeypatch)
    Path("broken").unlink()
    row, items = job(monkeypatch, old, new)
    assert went_on(convert(row, items)) == goes_on
    assert numbers() == [row(n)["n"] for n in items]
    assert sorted(os.listdir("out")) == ["a.mr", "a.mr.db"]  # noqa: PTH208


@pytest.mark.parametrize("change", ["file", "variable"])
def test_a_change_to_a_named_file_or_variable_starts_afresh(monkeypatch, change):
    fail(monkeypatch)
    Path("broken").unlink()
    Path("table").touch() if change == "file" else monkeypatch.setenv("ROWS_MODE", "1")
    assert not went_on(convert(*job(monkeypatch)))


def test_a_rerun_that_skips_goes_on(monkeypatch):
    fail(monkeypatch)
    result = convert(*job(monkeypatch), on_error="skip")
    assert (went_on(result), result.rows, result.skipped) == (True, 4, 1)


@pytest.mark.parametrize("version", [1, 2])
def test_a_version_decides_in_place_of_the_function(monkeypatch, version):
    fail(monkeypatch, version=1)
    assert went_on(convert(plain, range(5), version=version)) == (version == 1)
    assert numbers() == ([18, 20, 22, 3, 4] if version == 1 else [0, 1, 2, 3, 4])


@pytest.mark.parametrize("body", ["import helpers", "eval('1')", "LOCK"])
def test_a_function_that_cannot_be_seen_through_is_not_resumed(body, caplog):
    cell = f"import threading\nLOCK = threading.Lock()\ndef row(n):\n    if n == 9: {body}\n    return {{'n': 1 // n}}"
    with pytest.raises(DataError, match="ZeroDivisionError"):
        convert(notebook(cell)["row"], [1, 0])
    assert "With version= it can" in caplog.text
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "source",
    [
        "f = np.vectorize(lambda n: n + {})",
        "f = functools.partial(max, {})",
        "@contextlib.contextmanager\ndef f():\n    yield {}",
        "@functools.wraps(np.sum)\ndef f():\n    return {}",
        "f = enum.Enum('E', dict(a={})).a",
        "f = collections.namedtuple('P', 'x')({})",
        "f = np.memmap('m{0}', 'u1', 'w+', shape=9); f[8] = {0}; f = f[1:]",
    ],
)
def test_a_fingerprint_sees_through_what_libraries_make(source):
    imports = "import collections, contextlib, enum, functools, numpy as np\n"
    one, two, again = (fingerprint_of(notebook(imports + source.format(n))["f"]) for n in (1, 2, 1))
    assert one == again != two


def test_a_fingerprint_is_the_same_in_another_process():
    Path("helpers.py").write_text("def five():\n    return 5", "utf-8")
    code = (
        f"import sys; sys.path += {[str(PROJECT), '.']!r}\n{JOB}\nimport mrtool.pipeline.fingerprint as f\n"
    )
    command = [sys.executable, "-c", f"{code}print(f.fingerprint_of(row))"]
    digests = [subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12"]
    assert digests[0] == digests[1]
