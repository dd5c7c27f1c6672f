"""Labels that may be no classes, and advice on columns. Each advised command is run."""

import json

import pytest

import mrtool
from tests.support.text import convert, stored, write, write_jsonl

CLASSIFY = ["--schema", "bert-classify", "--seq-len", 1, "--tokenizer", "bytes", "-o", "o.mr"]


@pytest.fixture
def readings(follow):
    """For each advised command, the first letter of each text with its label."""

    def run(name, *options, seen=""):
        found = follow("convert", "text", name, *CLASSIFY, *options, seen=seen)
        return [[(chr(row["input_ids"][0]), *row["label_ids"]) for row in rows] for rows in found]

    return run


def labelled(*labels):
    return write_jsonl("a.jsonl", ({"text": chr(97 + n), "label": label} for n, label in enumerate(labels)))


@pytest.mark.parametrize("mark", ["-", "?", "-1", -1, "N/A"])
def test_a_mark_for_no_label_stops_the_run(readings, mark):
    assert readings(labelled("yes", mark, "no"), seen="line 2") == [
        [("a", 1), ("c", 0)],
        [("a", 2), ("b", 0), ("c", 1)],
    ]


def test_minus_is_a_class_beside_plus(cli):
    cli("convert", "text", labelled("+", "-"), *CLASSIFY)
    assert stored()["label_ids"] == [[0], [1]]


def test_minus_one_among_numbers_is_left_out_or_becomes_a_class(cli, readings):
    skipped, numbered = readings(labelled(0, -1, 1), seen="-1")
    assert [label for _, label in skipped] == [0, 1]
    assert [label for _, label in numbered] == [1, 0, 2]
    done = cli(
        "convert", "text", labelled(0, -1, "-", None, 1), *CLASSIFY, "--overwrite", "--unlabelled=skip"
    )
    assert "unlabelled examples left out: 3" in done.out
    assert stored()["label_ids"] == [[0], [1]]


@pytest.mark.parametrize(
    "labels", [["a|b", "a", "b|c"], ["x", "1", "y"], ["x.png", "y.png", "z.png"], ["[1]", "[1, 2]", "[2]"]]
)
def test_labels_that_are_no_classes_stop_the_run(readings, labels):
    rows = [{"text": "t", "label": label, "kind": kind} for label, kind in zip(labels, "qpq")]
    by_kind, as_found = readings(write_jsonl("a.jsonl", rows), seen="column label")
    assert [label for _, label in by_kind] == [1, 0, 1]
    assert [sorted(labels)[label] for _, label in as_found] == labels


def test_a_class_a_row_and_parts_that_share_none_stop_the_run(cli, readings):
    assert len(readings(labelled(*(f"id{n}" for n in range(20))), seen="nearly every row")[0]) == 20
    write("train.csv", "text,label\na,yes\nb,no\n")
    write("test.csv", "text,label\na,Yes\n")
    assert "share no class" in cli("convert", "text", "*.csv", *CLASSIFY[:-1], "{split}.mr", code=1).err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "good film\t1\nbad, bad\t0\n"),
        ("a.txt", "1\tgood film\n0\tbad film\n"),
        ("a.txt", "label\ttext\n1\tgood\n0\tbad\n"),
        ("a.txt", "good film_!_1\nbad, bad_!_0\n"),
        ("a.txt", "good film,yes\nbad film,no\n"),
        ("a.tsv", "good film\t1\nbad film\t0\n"),
        ("a.csv", "body,mood\ngood film,yes\nbad film,no\n"),
    ],
)
def test_advice_on_columns_works(readings, name, text):
    assert readings(write(name, text))[0] == [("g", 1), ("b", 0)]


@pytest.mark.parametrize(("name", "text"), [("a.txt", "good\nbad\n"), ("a.csv", "text\ngood\n")])
def test_a_column_is_not_advised_where_there_is_none(cli, name, text):
    assert "--label-column" not in cli("convert", "text", write(name, text), *CLASSIFY, code=2).err


@pytest.mark.parametrize("schema", ["text", "pretrain", "mcore-sft-packed"])
@pytest.mark.parametrize("more", [[], ["--dry-run"]])
def test_skipping_is_advised_only_where_rows_are_left(cli, schema, more):
    good = {"text": "a" * 99} if schema != "mcore-sft-packed" else {"instruction": "a", "output": "b"}
    bad = dict.fromkeys(good, ("x",))
    options = ["--schema", schema, "--seq-len", 90, *(["--chat-template", "chatml"] * (len(good) > 1))]
    error = convert(cli, write_jsonl("a.jsonl", [bad] * 30), *options, *more, code=1).err
    assert "--on-error" not in error
    assert "None of the first 30 records" in error
    error = convert(cli, write_jsonl("a.jsonl", [*[bad] * 30, good]), *options, *more, code=1).err
    assert "At least 30 records are bad" in error
    convert(cli, "a.jsonl", *options, *error.rstrip(".\n").split()[-2:])
    assert len(mrtool.open("o.mr"))


def test_a_field_is_not_advised_to_take_the_ids(cli, follow):
    field = {"type": "int32", "shape": [2]}
    schema = write("s.json", json.dumps({"input_ids": field, "labels": field, "loss_mask": field}))
    given = "convert", "text", write("a.txt", "abc"), "--tokenizer=bytes", "-o", "o.mr", "--trainer=pretrain"
    assert "--map" not in cli(*given, "--schema", schema, code=2).err
    assert follow(*given, "--schema", schema)[0][0] == {
        "input_ids": [97, 98],
        "labels": [98, 99],
        "loss_mask": [1, 1],
    }


def test_no_message_prints_a_whole_value(cli):
    value = [[["x" * 999] * 9] * 9] * 9
    for record in ({"text": value, "label": 1}, {"text": "a", "label": value}, {"k" * 99_999: 1, "b": 2}):
        assert len(cli("convert", "text", write_jsonl("a.jsonl", [record]), *CLASSIFY, code=None).err) < 700


def test_a_list_of_classes_in_unmarked_utf16_is_refused(cli, tmp_path):
    (tmp_path / "names.txt").write_bytes("no\nyes\n".encode("utf-16-le"))
    error = cli("convert", "text", labelled("no"), *CLASSIFY, "--classes", "names.txt", code=1).err
    assert "UTF-16 without its byte order mark" in error


def test_a_dry_run_shows_the_classes_and_their_column(cli):
    shown = " ".join(cli("convert", "text", labelled("no", "yes", "no"), *CLASSIFY, "--dry-run").out.split())
    assert "0 2 no 1 1 yes" in shown
    assert "column label" in shown


def test_a_function_that_never_worked_is_not_advised_to_be_skipped():
    for items, is_advised in (([0, 1], False), ([1, 0], True)):
        with pytest.raises(mrtool.DataError) as caught:
            mrtool.convert(
                mrtool.Rows(lambda n: {"x": 1 // n}, items),
                "a.mr",
                schema={"x": {"type": "int32"}},
                workers=1,
            )
        assert ("on_error" in str(caught.value)) == is_advised


def test_a_part_with_no_labels_is_left_out_with_its_rows(cli):
    write("train.csv", "text,label\na,0\nb,1\n")
    write("test.csv", "text,label\na,-1\n")
    done = cli("convert", "text", "*.csv", *CLASSIFY[:-1], "{split}.mr", "--unlabelled=skip", "--json")
    assert [written["paths"] for written in done.json["sets"]] == [["train.mr"]]
    assert "No row of test has a label" in done.err
    alone = cli("convert", "text", "test.csv", *CLASSIFY)
    assert "--unlabelled" not in alone.out + alone.err
