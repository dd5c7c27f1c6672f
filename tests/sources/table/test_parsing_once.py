"""The quick parsers, and the columns that are kept between inferring types and converting."""

import json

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
