"""The same calls go to MindSpore's classes and to ours, and MindSpore's three readers judge what was written."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import mrtool
from mrtool import mindrecord as ours
from mrtool.dataset.discovery import find_set
from tests.support.judge import mind_dataset, plain, rows_of
from tests.support.needs import IS_WINDOWS, need, need_module

NUMBERS = ("int32", "int64", "float32", "float64")
SHAPES = ([-1], [1], [6], [2, 3], [-1, 3], [2, -1, 2])
SCHEMA = {"n": {"type": "int32"}, "s": {"type": "string"}, "x": {"type": "int32", "shape": [-1]}}
ROW = {"n": 1, "s": "a", "x": np.array([1, 2], np.int32)}


@pytest.fixture(scope="module")
def theirs():
    return need_module("mindspore.mindrecord")


def some_value(rng, entry):
    kind, shape = entry["type"], entry.get("shape")
    if kind == "string":
        return "".join(rng.choices("ab '\"猫\n", k=rng.randint(1, 6)))
    if kind == "bytes":
        return rng.randbytes(rng.choice([1, 9, 3000]))
    sizes = [rng.randint(1, 4) if size == -1 else size for size in shape or ()]
    bits = rng.choice([3, 15, 31 if kind != "int64" else 63])
    whole = [rng.randrange(-(2**bits), 2**bits) for _ in range(int(np.prod(sizes)))]
    array = np.array(whole if kind.startswith("int") else np.divide(whole, 8), kind).reshape(sizes)
    if shape is None:
        return rng.choice([array.item(), array[()]])
    return rng.choice([array, array[None], array.reshape(-1), np.asfortranarray(array)])


def some_calls(seed):
    """The shard count, and calls that MindSpore carries out without losing a row."""
    rng = random.Random(seed)
    kinds = [{"type": kind} for kind in (*NUMBERS, "string", "bytes")]
    kinds += [{"type": rng.choice(NUMBERS), "shape": shape} for shape in SHAPES]
    schema = {f"{rng.choice('aZ_')}{n}": kind for n, kind in enumerate(rng.sample(kinds, rng.randint(1, 5)))}
    schema |= {"label": {"type": "int32"}} if seed % 4 else {}
    calls = [("add_schema", schema, *rng.choice([(), ("a set",)]))]
    if rng.random() < 0.5:
        calls += [("set_page_size", 1 << 15), ("set_header_size", 1 << 16)]
    raw = [name for name, kind in schema.items() if "shape" not in kind and kind["type"] != "bytes"]
    if raw and rng.random() < 0.5:
        calls += [("add_index", [name]) for name in rng.sample(raw, rng.randint(1, len(raw)))]
    for _ in range(rng.randint(1, 6)):
        rows = [
            {n: some_value(rng, kind) for n, kind in schema.items()} for _ in range(rng.choice([1, 1, 9]))
        ]
        extras = [{"label": rng.randrange(3), **rng.choice([{}, {"unused": object()}])} for _ in rows]
        calls.append(("write_raw_data", [row | extra for row, extra in zip(rows, extras)]))
    return rng.choice([1, 1, 2, 4, 11]), [*calls, ("commit",)]


def exact(row):
    """A row with the type of each value, as text that can be sorted."""
    # MindSpore's FileReader gives a whole float as an int.
    row = {k: int(v) if type(v) is float and v.is_integer() else v for k, v in sorted(row.items())}
    return repr([plain([row]), [(type(v), getattr(v, "dtype", None)) for v in row.values()]])


def read(module, files, **options):
    reader = module.FileReader(files, 1, **options)
    found = reader.len(), reader.schema(), list(map(exact, reader.get_next()))
    reader.close()
    return found


def pages_by_label(module, path):
    page = module.MindPage(path, 1)
    if "label" not in page.candidate_fields:
        return page.candidate_fields
    page.category_field = "label"
    labels = json.loads(page.read_category_info())
    rows = [page.read_at_page_by_name(label["name"], 0, 100) for label in labels["categories"]]
    return page.candidate_fields, labels, [sorted(map(exact, some)) for some in rows]


@pytest.mark.parametrize("seed", range(20))
def test_the_same_calls_give_the_same_set(theirs, seed):
    shards, calls = some_calls(seed)
    # MindSpore deals rows out among shards, so their order is compared only where there is one.
    arranged = list if shards == 1 else sorted
    seen = []
    for folder, module in ((Path("theirs"), theirs), (Path("ours"), ours)):
        folder.mkdir()
        writer = module.FileWriter(str(folder / "x.mindrecord"), shards)
        returned = [getattr(writer, name)(*arguments) for name, *arguments in calls]
        if seed % 3 == 0:
            writer = module.FileWriter.open_for_append(str(max(folder.glob("*[!b]"))))
            returned += [getattr(writer, name)(*arguments) for name, *arguments in calls[-2:]]
        names = sorted(path.name for path in folder.iterdir())
        files = [str(folder / name) for name in names if not name.endswith(".db")]
        columns = list(calls[0][1])[::2]
        for given, options in ((files[0], {}), (files, {}), (files[0], {"columns": columns})):
            count, schema, rows = read(theirs, given, **options)
            ours_count, ours_schema, ours_rows = read(ours, given, **options)
            assert (ours_count, ours_schema, arranged(ours_rows)) == (count, schema, arranged(rows))
        found = find_set(files[0])
        header = found.header
        # MindPage fails if an empty shard comes before a filled one, as it may in MindSpore's own sets.
        paged = files[0] if module is ours else [str(s.path) for s in found.shards if s.header.rows]
        seen.append(
            {
                "returned": returned,
                "files": names,
                "header": (header.schema_entry, header.index_fields, header.shard_addresses),
                "sizes": header.geometry if ("set_page_size", 1 << 15) in calls else None,
                "FileReader": arranged(read(theirs, files[0])[2]),
                "MindDataset": arranged(map(exact, rows_of(mind_dataset(files[0])))),
                "MindDataset of a list": arranged(map(exact, rows_of(mind_dataset(files)))),
                "MindPage": pages_by_label(theirs, paged) if header.index_fields else None,
            }
        )
    assert seen[1] == seen[0]
    given = [len(call[1]) for call in calls if call[0] == "write_raw_data"]
    assert len(seen[1]["MindDataset"]) == sum(given) + given[-1] * (seed % 3 == 0)
    assert not [
        f for f in mrtool.inspect("ours").findings if f.code in ("corrupt", "index-mismatch", "truncated")
    ]


def started(module, name="x", schema=SCHEMA, rows=(), commit=False):
    writer = module.FileWriter(name)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(schema)
    for row in rows:
        writer.write_raw_data([row])
    if commit:
        writer.commit()
    return writer


def committed(module):
    started(module, rows=[ROW], commit=True)
    return "x"


MISTAKES = {
    "no name": lambda m: m.FileWriter(""),
    "a number as a name": lambda m: m.FileWriter(3),
    "a folder's name": lambda m: m.FileWriter("a/"),
    "a quote in a name": lambda m: m.FileWriter("a'b"),
    "a space before a name": lambda m: m.FileWriter(" a"),
    "no shard": lambda m: m.FileWriter("x", 0),
    "too many shards": lambda m: m.FileWriter("x", 1001),
    "shards as text": lambda m: m.FileWriter("x", "2"),
    "overwrite as a number": lambda m: m.FileWriter("x", 1, 1),
    "an empty schema": lambda m: started(m, schema={}),
    "a list as a schema": lambda m: started(m, schema=["n"]),
    "an unknown type": lambda m: started(m, schema={"n": {"type": "uint8"}}),
    "a space in a field": lambda m: started(m, schema={"a b": {"type": "int32"}}),
    "bytes with a shape": lambda m: started(m, schema={"b": {"type": "bytes", "shape": [-1]}}),
    "two free sizes": lambda m: started(m, schema={"x": {"type": "int32", "shape": [-1, -1]}}),
    "a second schema": lambda m: started(m).add_schema(SCHEMA),
    "an index before the schema": lambda m: m.FileWriter("x").add_index(["n"]),
    "an index that is no list": lambda m: started(m).add_index("n"),
    "an array in the index": lambda m: started(m).add_index(["x"]),
    "an unknown index field": lambda m: started(m).add_index(["y"]),
    "an index field twice": lambda m: started(m).add_index(["n", "n"]),
    "a tiny page": lambda m: started(m).set_page_size(4),
    "an odd header": lambda m: started(m).set_header_size((1 << 20) + 1),
    "a float as a size": lambda m: started(m).set_page_size(1e6),
    "rows before the schema": lambda m: m.FileWriter("x").write_raw_data([ROW]),
    "a row without a list": lambda m: started(m).write_raw_data(ROW),
    "a row that is no dict": lambda m: started(m).write_raw_data([[1]]),
    "no row": lambda m: started(m).write_raw_data([]),
    "only a bad row": lambda m: started(m).write_raw_data([{"n": 1}]),
    "a row larger than a page": lambda m: started(m, rows=[{**ROW, "s": "a" * 40_000}]),
    "parallel as a number": lambda m: started(m).write_raw_data([ROW], 1),
    "rows after the commit": lambda m: started(m, rows=[ROW], commit=True).write_raw_data([ROW]),
    "a second commit": lambda m: started(m, rows=[ROW], commit=True).commit(),
    "a set that exists": lambda m: started(m, committed(m), rows=[ROW]),
    "appending to no file": lambda m: m.FileWriter.open_for_append("y"),
    "a schema for an append": lambda m: m.FileWriter.open_for_append(committed(m)).add_schema(SCHEMA),
    "reading no file": lambda m: m.FileReader("y"),
    "no consumer": lambda m: m.FileReader(committed(m), 0),
    "columns as text": lambda m: m.FileReader(committed(m), columns="n"),
    "an unknown column": lambda m: m.FileReader(committed(m), columns=["y"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_what_catches_mindspores_error_catches_ours(theirs, mistake, tmp_path, monkeypatch):
    with pytest.raises(Exception) as original:  # noqa: PT011
        MISTAKES[mistake](theirs)
    need(
        not (IS_WINDOWS and original.type is AttributeError),
        "a MindSpore that checks a name before it uses it",
    )
    (tmp_path / "ours").mkdir()
    monkeypatch.chdir("ours")
    with pytest.raises(original.type) as caught:
        MISTAKES[mistake](ours)
    assert isinstance(caught.value, getattr(ours, original.type.__name__, original.type))
    # A pool sends its workers' errors to the parent.
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))


@pytest.mark.parametrize("shards", [1, 3])
def test_mindspore_opens_a_set_without_rows(theirs, shards, caplog):
    writer = ours.FileWriter("x", shards)
    writer.add_schema(SCHEMA)
    writer.commit()
    first = "x" if shards == 1 else "x0"
    assert read(theirs, first) == read(ours, first) == (0, SCHEMA, [])
    assert mind_dataset(first).get_dataset_size() == 0
    assert "without a row" in caplog.text


def test_a_key_that_was_given_to_mindspore_stops_our_writer(theirs, tmp_path):
    early = started(ours, rows=[ROW])
    theirs.set_enc_key("0123456789abcdef")
    try:
        for call in (early.commit, lambda: started(ours, "y", rows=[ROW])):
            with pytest.raises(RuntimeError, match="neither encrypts"):
                call()
    finally:
        theirs.set_enc_key(None)
    assert not list(tmp_path.glob("[xy]*"))


@pytest.mark.parametrize("order", ["to ours", "to theirs"])
def test_each_writer_appends_to_the_others_set(theirs, order):
    first, second = (ours, theirs) if order == "to ours" else (theirs, ours)
    writer = first.FileWriter("x")
    writer.add_schema(SCHEMA)
    writer.write_raw_data([ROW])
    writer.commit()
    for number in (2, 2):
        writer = second.FileWriter.open_for_append("x")
        writer.write_raw_data([{**ROW, "n": number, "unused": None}])
        writer.commit()
    assert [row["n"] for row in rows_of(mind_dataset("x"))] == [1, 2, 2]


def test_shards_that_list_only_themselves_are_read_alone(theirs):
    for name in ("x0", "x1"):
        started(theirs, name, rows=[ROW], commit=True)
    assert read(ours, "x0") == read(theirs, "x0")
    assert read(ours, ["x1", "x0"]) == read(theirs, ["x1", "x0"])
