"""Finding repeated samples with `inspect`, and leaving them out with `convert`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrtool
from mrtool.model.metadata import Metadata
from mrtool.model.row_keys import RowKeys
from mrtool.model.schema_files import load_schema
from mrtool.pipeline import row_order
from tests.inspection.support import faults, only
from tests.support.files import snapshot, write_set
from tests.support.judge import mindspore_rows
from tests.support.shell import shell_words

PICTURES = {"image": {"type": "bytes"}, "label": {"type": "int32"}, "file_name": {"type": "string"}}


def pictures(path, *rows, **options):
    return write_set(path, [dict(zip(PICTURES, row)) for row in rows], PICTURES, **options).paths[0]


@pytest.mark.parametrize(
    ("schema", "content", "names"),
    [
        ("images", ("image",), ("file_name",)),
        ("ssd", ("image",), ("img_id",)),
        ("mnist", ("image",), ()),
        ("sft", ("input_ids",), ()),
        ({"id": "int64", "text": "string", "label": "int32"}, ("text",), ("id",)),
        ({"user_id": "int64", "item_id": "int64", "label": "int32"}, ("item_id", "user_id"), ()),
        ({"id": "int64", "label": "int32"}, ("id",), ()),
        ({"id": "int64", "image_path": "string", "text": "string"}, ("image_path", "text"), ("id",)),
        ({"label": "bytes", "data": "bytes", "file_name": "string"}, ("data",), ("file_name",)),
    ],
)
def test_what_makes_a_sample(schema, content, names):
    fields = schema if isinstance(schema, str) else {name: {"type": kind} for name, kind in schema.items()}
    keys = RowKeys.of(load_schema(fields), Metadata())
    assert (keys.content, keys.names) == (content, names)


def test_each_kind_of_repeat_is_counted_and_the_fix_leaves_out_all_but_other_labels(cli):
    rows = [(b"a", 0, "1"), (b"b", 0, "2"), (b"a", 0, "1"), (b"a", 0, "3"), (b"b", 1, "4"), (b"c", 1, "5")]
    path = pictures("a.mr", *rows, shards=2).name
    assert faults(mrtool.inspect(path)) == set()
    found = only(mrtool.inspect(path, duplicates=True), "duplicate-rows")
    assert (found.severity, found.rows, found.example) == ("warning", 3, "a.mr0, row 1 and a.mr1, row 1")
    assert "1 with another label, 1 under another file_name, 1 in every field" in found.message
    done = cli(*shell_words(found.fix.partition(": mrtool ")[2]), "--verify")
    assert "duplicate rows left out: 2" in done.out
    assert [str(row["file_name"]) for row in mindspore_rows("unique/a.mr")] == ["1", "2", "4", "5"]


def test_a_sample_in_two_sets_is_found_under_any_name_and_label(cli):
    pictures("sets/train.mr", (b"a", 0, "1"), (b"b", 2, "2"))
    pictures("sets/val.mr", (b"c", 0, "1"), (b"b", 1, "other"))
    survey = cli("inspect", "sets", "--duplicates", "--json").json
    (found,) = survey["findings"]
    assert (found["code"], found["rows"]) == ("shared-rows", 1)
    assert found["example"].replace("\\", "/") == "sets/train.mr, row 1 and sets/val.mr, row 1"
    assert [report["findings"] for report in survey["sets"]] == [[], []]


def test_no_sample_is_on_both_sides_of_a_split_whatever_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(row_order, "SEGMENT_BYTES", 1000)
    source = mrtool.MindRecord(
        pictures("a.mr", *((b"%d" % (n % 50), n % 2, str(n)) for n in range(200)), shards=8)
    )
    for workers in (1, 2):
        options = {"drop_duplicates": True, "split": "train=0.8,val=0.2", "workers": workers}
        result = mrtool.convert(source, f"{workers}/a.mr", **options)
    assert [written.rows for written in result.sets] == [40, 10]
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "2")
    survey = mrtool.inspect_all("2", duplicates=True)
    assert "shared-rows" not in {found.code for found in survey.findings}
    assert mrtool.convert(source, "b.mr", drop_duplicates=True, limit=60).rows == 50


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from([b"a", b"b", b"ab"]), st.integers(0, 1), st.sampled_from("xy")), min_size=1
    )
)
def test_counts_equal_those_of_plain_sets(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("rows")
    path = pictures(folder / "a.mr", *rows)
    repeats = [found.rows for found in mrtool.inspect(path, duplicates=True).findings]
    assert sum(repeats) == len(rows) - len({row[0] for row in rows})
    mrtool.convert(mrtool.MindRecord(path), folder / "b.mr", drop_duplicates=True, workers=1)
    with mrtool.open(folder / "b.mr") as data:
        assert [(row["image"], row["label"]) for row in data] == list(dict.fromkeys(row[:2] for row in rows))
