"""The quick parsers, and the columns that are kept between inferring types and converting."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mrtool
from mrtool.inputs import reader
from mrtool.inputs.formats.json_values import parse
from mrtool.sources.table import kept_columns
from mrtool.sources.table.cell_text import parse_numbers
from tests.support.tables import save

NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)


@given(st.lists(NUMBERS, min_size=1, max_size=5))
@example(["19933688932870350000", "18446744073709551616", "-9223372036854775809"])
@example(["1e999", "NaN", '"\\ud83d"', "2.2250738585072011e-308"])
def test_json_is_parsed_as_the_standard_library_does(values):
    text = f"[{','.join(values)}]"
    assert list(map(repr, parse(text))) == list(map(repr, json.loads(text)))


@given(st.lists(NUMBERS, min_size=1, max_size=5))
@example(["-0", "1.5", "1e-0"])
def test_cells_are_parsed_as_python_does(cells):
    if (found := parse_numbers(",".join(cells))) is not None:
        number = float if found.dtype.kind == "f" else int
        assert list(map(repr, found.tolist())) == [repr(number(cell)) for cell in cells]


@pytest.mark.parametrize("kept", [0, 2, 1000])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_type_may_change_after_the_columns_that_are_kept(monkeypatch, kept, suffix):
    monkeypatch.setattr(kept_columns, "_MOST_TASKS", kept)
    rows = [(str(n), f"{n}.5" if n % 2 else str(n), str(n)) for n in range(3000)] + [('"x"', '"y"', "0.5")]
    form = "{},{},{}\n" if suffix == "csv" else '{{"a":{},"b":{},"c":{}}}\n'
    # Each file then becomes a task of its own.
    monkeypatch.setattr(reader, "_SMALL_FILES_IN_A_TASK", 10**9)
    for start in range(0, len(rows), 500):
        lines = "".join(form.format(*row) for row in rows[start : start + 500])
        save(f"{start:04}.{suffix}", ("a,b,c\n" if suffix == "csv" else "") + lines)
    mrtool.convert(mrtool.Table(f"*.{suffix}"), "out.mr", workers=1)
    expected = [{"a": a.strip('"'), "b": b.strip('"'), "c": float(c)} for a, b, c in rows]
    assert list(mrtool.open("out.mr")) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "n,x\n1,\nNA,0.5\n9007199254740993,nan\n,2\n"),
        ("a.jsonl", '{"n":1}\n{"n":"NA","x":0.5}\n{"n":9007199254740993,"x":NaN}\n{"x":2}\n'),
    ],
)
def test_numbers_beside_gaps_keep_their_rows(name, text):
    result = mrtool.convert(mrtool.Table(save(name, text), fill=-1), "out.mr")
    found = mrtool.open("out.mr").take(range(4))
    assert found["n"].tolist() == [1, -1, 9007199254740993, -1]
    assert list(map(repr, found["x"].tolist())) == ["-1.0", "0.5", "nan", "2.0"]
    assert sorted(result.counts.values()) == [1, 2]


def test_a_gap_without_a_fill_is_named_by_its_line():
    with pytest.raises(mrtool.DataError, match="line 4, field n"):
        mrtool.convert(mrtool.Table(save("a.csv", "n,x\n1,1\n2,2\n,3\n4,4\n")), "out.mr")


def test_a_long_run_of_spaces_is_text():
    text = " " * 100_000 + "x"
    mrtool.convert(mrtool.Table(save("a.jsonl", json.dumps({"text": text}))), "out.mr")
    assert mrtool.open("out.mr")[0]["text"] == text


def test_lines_of_text_are_a_table():
    mrtool.convert(mrtool.Table(save("a.txt", "one\ntwo\n"), format="text"), "out.mr")
    assert list(mrtool.open("out.mr")) == [{"text": "one"}, {"text": "two"}]


def test_a_task_that_cannot_be_kept_is_read_again(monkeypatch):
    monkeypatch.setattr(reader, "_SMALL_FILES_IN_A_TASK", 10**9)
    for n, depth in enumerate([1, 600, 1]):
        save(
            f"{n}.jsonl",
            json.dumps({"n": n, "deep": "X"}).replace('"X"', '{"k":' * depth + "1" + "}" * depth),
        )
    mrtool.convert(mrtool.Table("*.jsonl", drop=["deep"]), "out.mr", workers=1)
    assert list(mrtool.open("out.mr")) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_small_compressed_files_are_not_held_in_memory_together(monkeypatch):
    monkeypatch.setattr(kept_columns, "_MOST_BYTES_OF_A_TASK", 1 << 20)
    packed = gzip.compress(f"{json.dumps({'n': 1, 'text': 'x' * 2000})}\n".encode() * 300)
    for number in range(120):
        Path(f"{number}.jsonl.gz").write_bytes(packed)
    tracemalloc.start()
    try:
        mrtool.convert(mrtool.Table("*.gz", drop=["text"]), "out.mr", workers=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(mrtool.open("out.mr")) == 120 * 300
    assert peak < 120 * 300 * 2000 * 0.8


def test_rows_are_chosen_from_columns_of_string_views():
    pyarrow, parquet = pytest.importorskip("pyarrow", "21"), pytest.importorskip("pyarrow.parquet")
    texts = pyarrow.array(["a", "b", "c"], pyarrow.string_view())
    parquet.write_table(pyarrow.table({"text": texts, "split": ["train", "test", "train"]}), "a.parquet")
    mrtool.convert(mrtool.Table("a.parquet", select=["text"]), "out.mr")
    assert list(mrtool.open("out_train.mr")) == [{"text": "a"}, {"text": "c"}]
