import json

import pytest

import mrtool
from mrtool.model.contracts import BOXES, TEXTS
from mrtool.model.schema_files import contracts, load_schema, load_template
from tests.support.files import SCHEMA


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gbk"])
def test_a_schema_file_as_people_save_it(tmp_path, encoding):
    text = json.dumps({"description": "猫和狗", "schema": SCHEMA}, indent=1, ensure_ascii=False)
    (tmp_path / "s.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    schema = load_schema(tmp_path / "s.json")
    assert (schema.to_json(), schema.description) == (SCHEMA, "猫和狗")


def test_a_dict_pasted_from_a_script(tmp_path):
    (tmp_path / "s.py").write_text(f"data_schema = {SCHEMA!r}\n")
    assert load_schema(tmp_path / "s.py").to_json() == load_schema(json.dumps(SCHEMA)).to_json() == SCHEMA


def test_named_sizes():
    template = load_template(
        {"sizes": {"seq_len": 8}, "schema": {"a": {"type": "int32", "shape": ["seq_len+1"]}}}
    )
    assert template.resolve()["a"].shape == (9,)
    assert template.resolve(seq_len=100)["a"].shape == (101,)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"a": {"type": "uint8", "shape": [1]}}, "only one or two bytes"),
        ({"a": {"type": "int16"}}, "neither 8-bit nor 16-bit"),
        ({"a b": {"type": "int32"}}, "only ASCII letters"),
        ({"a": {"type": "int32", "shape": [-1, -1]}}, "at most one -1"),
        ({"a": {"type": "bytes", "shape": [1]}}, "cannot have a shape"),
        ({"a": {"type": "int32", "shape": ["n"]}}, "size n, which has no value"),
        ({"a": {"type": "int32", "shap": [1]}}, "the key shap"),
        ({"schema": SCHEMA, "index_fields": ["ids"]}, "cannot be an index field"),
        ({}, "at least one field"),
        ('{"a": {"type": "int32"}, "a": {"type": "int64"}}', "twice"),
        ('{"a": ', "not valid JSON"),
        ("pretrian", "neither a file nor a built-in schema"),
    ],
)
def test_a_wrong_schema_says_why(schema, message):
    with pytest.raises(mrtool.SchemaError, match=message):
        load_schema(schema)


@pytest.mark.parametrize("name", mrtool.schemas())
def test_each_built_in_schema_is_listed_and_prints_as_a_usable_file(cli, tmp_path, name):
    assert f"\n{name} " in "\n" + cli("schemas").out
    (tmp_path / "s.json").write_text(cli("schemas", name).out)
    assert load_schema(tmp_path / "s.json") == load_schema(name)


@pytest.mark.parametrize("name", contracts(*TEXTS, BOXES))
def test_a_copy_of_a_built_in_schema_keeps_its_contract(name):
    copy = load_template({**mrtool.schemas()[name], "description": "Mine"})
    assert (copy.builtin, copy.contract, copy.contract.name) == (None, load_template(name).contract, name)


@pytest.mark.parametrize(
    "change",
    [{"records": "songs"}, {"shifted": "yes"}, {"shiftd": True}, {"name": "x"}, {"box_columns": ["x"]}],
)
def test_a_contract_that_cannot_be_followed_is_refused(change):
    document = mrtool.schemas()["ssd"]
    with pytest.raises(mrtool.SchemaError, match="contract is not valid"):
        load_template({**document, "contract": {**document["contract"], **change}})


@pytest.mark.parametrize("start", ["schema = ", "# Mine\nself.schema="])
def test_an_assignment_may_be_given_as_text(start):
    assert load_schema(f"{start}{SCHEMA}").to_json() == SCHEMA


def test_a_description_that_utf_8_cannot_hold_is_refused():
    with pytest.raises(mrtool.SchemaError, match="description"):
        load_schema({"description": "\ud800", "schema": SCHEMA})
