import json
import pickle
from dataclasses import replace

import pytest

from mrtool.model.metadata import BoxFormat, Metadata
from mrtool.model.roles import label_field
from mrtool.model.schema_files import load_schema

KEYS = ["classes", "tokenizer", "boxes", "settings", "copied_from_other_writer", "others", "mine"]
VALUES = [None, False, True, 0, 7, "", "text", [], [1, None], {}, {"pad_id": "x", "seed": 0, "others": 1}]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_any_json_comes_back_as_it_was_and_in_its_order(value):
    document = dict.fromkeys(reversed(KEYS), value)
    metadata = pickle.loads(pickle.dumps(Metadata.from_json(document)))
    assert json.dumps(metadata.to_json()) == json.dumps(document)


def test_a_value_of_another_type_is_not_read():
    metadata = Metadata.from_json({"classes": "ab", "tokenizer": {"pad_id": True, "eos_id": 0}, "boxes": 3})
    assert (metadata.classes, metadata.boxes) == (None, BoxFormat())
    assert (metadata.tokenizer.pad_id, metadata.tokenizer.eos_id) == (None, 0)


def test_a_field_that_is_cleared_leaves_the_json():
    metadata = Metadata.from_json({"boxes": {"field": "b"}, "mine": 1})
    assert replace(metadata, boxes=BoxFormat(), classes=["a"]).to_json() == {"mine": 1, "classes": ["a"]}


@pytest.mark.parametrize(
    ("names", "stated", "expected"),
    [
        ("id class label", None, "label"),
        ("coarse_label fine_label", None, "fine_label"),
        ("id Category class", None, "Category"),
        ("y label", "y", "y"),
        ("id", None, None),
    ],
)
def test_one_rule_finds_the_label(names, stated, expected):
    found = label_field(load_schema({name: {"type": "int32"} for name in names.split()}), stated)
    assert (found and found.name) == expected
