import json

import pytest

import mrtool
from tests.support.tables import column_in, types_in

FILES = {
    "a.csv": lambda values: "x,y\n" + "".join(f'"{value}",1\n' for value in values),
    "a.jsonl": lambda values: "".join(f'{{"x":{value}}}\n' for value in values),
    "a.json": lambda values: "[" + ",".join(f'{{"x":{value}}}' for value in values) + "]",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("values", "options", "stored"),
    [
        (["-0", "1.5", "0", "-0.0", "-0e0"], [], "[-0.0, 1.5, 0.0, -0.0, -0.0]"),
        (["-0", "NaN"], [], "[-0.0, nan]"),
        (["-0", "0", "-10"], ["--type", "x=float32"], "[-0.0, 0.0, -10.0]"),
        (["[-0, 0.5]", "[0, -0]"], [], "[[-0.0, 0.5], [0.0, -0.0]]"),
        (["[[-0, 1]]", "[[0, null]]"], ["--fill", "0.5"], "[[[-0.0, 1.0]], [[0.0, 0.5]]]"),
        (["-0", "1"], [], "[0, 1]"),
        (["[-0, 1]", "[2, 3]"], [], "[[0, 1], [2, 3]]"),
    ],
)
def test_minus_zero_keeps_its_sign_among_floats_and_is_zero_among_integers(
    table, name, values, options, stored
):
    table(name, FILES[name](values), *options)
    assert repr([row["x"].tolist() for row in mrtool.open("t.mr")]) == stored


def test_minus_zero_far_from_the_first_fraction(table):
    table("a.csv", "x,y\n-0,a\n" + f"1,{'a' * 1000}\n" * 2000 + "0.5,a\n")
    assert repr(column_in("x")[0]) == "-0.0"


def test_minus_zero_with_decimal_commas_and_as_a_fill(table):
    table("a.csv", "x;y\n-0;a\n1,5;a\n-0,0;a\n;a\n", "--fill=-0")
    assert repr(column_in("x")) == "[-0.0, 1.5, -0.0, -0.0]"


def test_minus_zero_comes_out_as_it_went_in(table, cli):
    table("a.jsonl", '{"x": -0, "v": [-0, 0.5], "t": "-0"}\n{"x": 0.5, "v": [1, 2], "t": "a"}\n')
    assert types_in() == {"x": ("float64",), "v": ("float64", 2), "t": ("string",)}
    cli("export", "t.mr", "-o", "out.jsonl")
    cli("convert", "table", "out.jsonl", "-o", "again.mr")
    for path in ("t.mr", "again.mr"):
        first = json.loads(cli("head", path).out.splitlines()[0])
        assert repr([first[name] for name in "xvt"]) == "[-0.0, [-0.0, 0.5], '-0']"
