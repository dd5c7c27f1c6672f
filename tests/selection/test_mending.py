"""`convert mindrecord --where, --drop-rows, --relabel`, and `Rows` over a set."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mrtool
from tests.support.files import write_set
from tests.support.images import mask_png
from tests.support.judge import mindspore_rows, plain

INT, BYTES = {"type": "int32"}, {"type": "bytes"}
PETS = ["cat", "dog", "puppy", "tench, Tinca tinca"]


def png(width, height=8):
    data = io.BytesIO()
    Image.new("RGB", (width, height)).save(data, "PNG")
    return data.getvalue()


def pets(path="in.mr", **options):
    schema = {
        "n": INT,
        "label": INT,
        "image": BYTES,
        "note": {"type": "string"},
        "score": {"type": "float32"},
    }
    schema["ids"] = {"type": "int64", "shape": [-1]}
    rows = [
        {
            "n": n, "label": n % 4, "image": png(10 * n) if n else b"x", "note": f"Note, {n}", "score": n / 10,
            "ids": list(range(n + 1)),
        }
        for n in range(8)
    ]  # fmt: skip
    write_set(path, rows, schema, metadata={"classes": PETS}, **options)


def mend(cli, *options, field="n"):
    cli("convert", "mindrecord", "in.mr", "-o", "out.mr", "--overwrite", *options)
    with mrtool.open("out.mr") as data:
        return [row[field] for row in plain(data)], data.metadata.get("classes")


@pytest.mark.parametrize(
    ("tests", "rows"),
    [
        (["label=dog"], [1, 5]),
        (["class = cat, 2"], [0, 2, 4, 6]),
        (["label!=cat,dog", "n>2"], [3, 6, 7]),
        (["label=tench, Tinca tinca"], [3, 7]),
        (["label~TINCA"], [3, 7]),
        (["width<30"], [1, 2]),
        (["height!=8"], [0]),
        (["score=0.3"], [3]),
        (["score<=0.1"], [0, 1]),
        (["note=Note, 4"], [4]),
        (['note="Note, 4","Note, 5"'], [4, 5]),
        (['note="a and n=1","Note, 2"'], [2]),
        (["note!~E, 1", "row<3"], [0, 2]),
        (["ids=6"], [6, 7]),
        (["ids.size>=7"], [6, 7]),
        (["image.size=1"], [0]),
        (["row>=5"], [5, 6, 7]),
    ],
)
def test_convert_and_head_choose_the_same_rows(cli, tests, rows):
    pets(shards=3)
    options = [word for test in tests for word in ("--where", test)]
    assert mend(cli, *options) == (rows, PETS)
    assert mrtool.head("in.mr", 9, where=tests).numbers == tuple(rows)


@pytest.mark.parametrize(
    ("test", "told"),
    [
        ("lable=1", "n, label"),
        ("open('made', 'w')", "width"),
        ("n=open('made', 'w')", "numbers"),
        ("label=cow", "cat, dog"),
        ("note<3", "note.size"),
        ("n~3", "numbers"),
        ("note!=x and label=dog", "joins"),
        ("note!~x || n>3", "joins"),
    ],
)
def test_a_wrong_test_says_what_there_is(cli, test, told):
    pets()
    assert told in cli("convert", "mindrecord", "in.mr", "-o", "out.mr", "--where", test, code=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["in.mr", "in.mr.db"]


def test_listed_rows_are_counted_through_the_shards(cli):
    pets(shards=3)
    Path("bad.txt").write_bytes(b"\xef\xbb\xbf7\r\n\r\n0\r\n4\r\n4\r\n")
    assert mend(cli, "--drop-rows", "bad.txt", "--where", "n!=1", "--workers", 2)[0] == [2, 3, 5, 6]
    assert [row["n"] for row in mindspore_rows("out.mr")] == [2, 3, 5, 6]
    for text in ("8", "-1", "1,2"):
        Path("bad.txt").write_text(f"1\n{text}")
        assert (
            "line 2" in cli("convert", "mindrecord", "in.mr", "-o", "x", "--drop-rows", "bad.txt", code=1).err
        )
    pets("other.mr")
    cli("convert", "mindrecord", "in.mr", "other.mr", "-o", "x", "--drop-rows", "bad.txt", code=2)


def test_no_passing_row_gives_no_set(cli):
    pets()
    cli("convert", "mindrecord", "in.mr", "-o", "out.mr", "--where", "n>99", code=1)
    assert not Path("out.mr").exists()


def test_a_mixture_draws_from_the_rows_that_pass(cli):
    pets()
    pets("other.mr")
    assert sorted(mend(cli, "other.mr", "--where", "label=dog", "--weights", "1,1")[0]) == [1, 1, 5, 5]


@pytest.mark.parametrize(
    ("pairs", "labels", "classes"),
    [
        (["dog=hound"], [0, 1, 2, 3], ["cat", "hound", *PETS[2:]]),
        (["puppy=dog"], [0, 1, 1, 2], ["cat", "dog", PETS[3]]),
        (["0=3"], [2, 0, 1, 2], PETS[1:]),
        (["dog=canine", "puppy=canine"], [0, 1, 1, 2], ["cat", "canine", PETS[3]]),
        (["cat=dog", "dog=cat"], [1, 0, 2, 3], PETS),
    ],
)
def test_classes_are_renamed_merged_and_swapped(cli, pairs, labels, classes):
    pets()
    options = [word for pair in pairs for word in ("--relabel", pair)]
    assert mend(cli, *options, field="label") == (labels * 2, classes)


@pytest.mark.parametrize(("kind", "old", "new"), [("int32", 7, 3), ("string", "b", "a")])
def test_labels_without_class_names(cli, kind, old, new):
    write_set("in.mr", [{"label": old}, {"label": new}], {"label": {"type": kind}})
    assert mend(cli, "--relabel", f"{old}={new}", field="label") == ([new, new], None)
    assert "no row" in cli("convert", "mindrecord", "in.mr", "-o", "x", "--relabel", "9=3", code=2).err


@pytest.mark.parametrize("is_named", [True, False])
def test_a_class_may_hold_an_equals_sign(cli, is_named):
    names = ["size=1", "size=2", "size"]
    if is_named:
        write_set("in.mr", [{"label": n} for n in range(3)], {"label": INT}, metadata={"classes": names})
    else:
        write_set("in.mr", [{"label": name} for name in names], {"label": {"type": "string"}})
    labels, classes = mend(cli, "--relabel", "size=1=small", "--relabel", "size=2=large", field="label")
    assert ([classes[label] for label in labels] if is_named else labels) == ["small", "large", "size"]


def test_a_number_is_a_name_where_classes_are_named_by_numbers(cli):
    rows = [{"n": n, "label": n} for n in range(4)]
    write_set("in.mr", rows, {"n": INT, "label": INT}, metadata={"classes": ["1", "10", "4", "5"]})
    assert mend(cli, "--where", "label<5")[0] == [0, 2]
    assert mend(cli, "--where", "label=1,10")[0] == [0, 1]
    assert mend(cli, "--relabel", "4=3", field="label") == ([0, 1, 2, 3], ["1", "10", "3", "5"])
    halves = [f"--relabel={pair}" for pair in ("1=0", "4=0", "5=1", "10=1")]
    labels, classes = mend(cli, *halves, field="label")
    assert [classes[label] for label in labels] == ["0", "1", "0", "1"]
    assert "no class" in cli("convert", "mindrecord", "in.mr", "-o", "x", "--where", "label!=3", code=2).err


def test_habits_from_other_tools_give_no_wrong_set(cli):
    write_set("in.mr", [{"label": "cat"}, {"label": "dog"}], {"label": {"type": "string"}})
    assert mend(cli, "--where", "label!='dog'", field="label")[0] == ["cat"]
    pairs = "cat=dog,dog=cat"
    assert "Repeat" in cli("convert", "mindrecord", "in.mr", "-o", "x", "--relabel", pairs, code=2).err


def test_boxes_keep_their_padding_and_get_a_coco_file_that_fits(cli):
    boxes = {"field": "annotation", "columns": ["ymin", "xmin", "ymax", "xmax", "class"]}
    metadata = {"classes": ["background", "a", "b", "c"], "boxes": boxes, "settings": {"trainer": "ssd"}}
    tables = [[[1, 1, 3, 3, 1], [1, 1, 2, 2, 3]], [[1, 1, 3, 3, 2], [0, 0, 0, 0, -1]], [[1, 1, 3, 3, 3]]]
    rows = [{"img_id": [n], "image": png(8), "annotation": table} for n, table in enumerate(tables)]
    write_set("in.mr", rows, "ssd", metadata=metadata)
    found, classes = mend(cli, "--relabel", "b=a", "--where", "class=a,b", field="annotation")
    assert ([[box[4] for box in table] for table in found], classes) == (
        [[1, 2], [1, -1]],
        ["background", "a", "c"],
    )
    assert mend(cli, "--where", "boxes=1", field="img_id")[0] == [[1], [2]]
    cli("convert", "mindrecord", "in.mr", "-o", "x", "--relabel", "a=background", code=2)
    cli("convert", "mindrecord", "in.mr", "-o", "ssd_eval.mindrecord", "--where", "row>0", "--relabel", "b=a")
    coco = json.loads(next(Path().glob("*.coco.json")).read_bytes())
    assert ([kind["name"] for kind in coco["categories"]], len(coco["images"])) == (["a", "c"], 2)


def test_masks(cli):
    rows = [
        {"data": png(4, 1), "label": mask_png([ids], size=(4, 1))} for ids in ([0, 1, 2, 255], [0, 0, 3, 3])
    ]
    metadata = {"classes": ["ground", "a", "b", "c"], "masks": {"field": "label", "image_field": "data"}}
    write_set("in.mr", rows, {"data": BYTES, "label": BYTES}, metadata=metadata)

    def mended(*options):
        cli("convert", "mindrecord", "in.mr", "-o", "out.mr", "--overwrite", *options)
        with mrtool.open("out.mr") as data:
            masks = [np.asarray(Image.open(io.BytesIO(row["label"])))[0].tolist() for row in data]
            return masks, data.metadata["classes"]

    assert mended("--relabel", "a=ground") == ([[0, 0, 1, 255], [0, 0, 2, 2]], ["ground", "b", "c"])
    assert mended("--relabel", "a=255", "--where", "class=b") == ([[0, 255, 1, 255]], ["ground", "b", "c"])


def test_rows_with_several_classes(cli):
    rows = [{"label": flags} for flags in ([1, 0, 1], [0, 1, 0])]
    write_set("in.mr", rows, {"label": {"type": "int32", "shape": [3]}}, metadata={"classes": list("abc")})
    assert mend(cli, "--where", "label=c", "--relabel", "a=z", field="label") == ([[1, 0, 1]], list("zbc"))
    cli("convert", "mindrecord", "in.mr", "-o", "x", "--relabel", "a=b", code=2)


def through_rows(function, schema=None, **options):
    with mrtool.open("in.mr") as data:
        mrtool.convert(
            mrtool.Rows(function, data, **options), "out.mr", schema=schema, overwrite=True, workers=1
        )
    with mrtool.open("out.mr") as data:
        return data.metadata


def test_rows_over_a_set_keep_the_classes_while_the_labels_stay():
    pets()
    assert through_rows(dict)["classes"] == PETS
    assert through_rows(lambda row: {"label": row["label"]}, {"label": {"type": "int64"}})["classes"] == PETS
    assert "classes" not in through_rows(lambda row: {"n": row["n"]}, {"n": INT})
    assert "classes" not in through_rows(lambda row: {**row, "label": 9}, keep_metadata=False)


def test_rows_over_a_set_keep_its_tokenizer_and_layout(cli):
    Path("a.txt").write_text("some words of text\n" * 9)
    cli("convert", "text", "a.txt", "-o", "in.mr", "--tokenizer", "bytes", "--seq-len", 8)
    with mrtool.open("in.mr") as data:
        before, schema = data.metadata, data.schema
    after = through_rows(dict)
    assert (after["tokenizer"], after["settings"]["layout"]) == (
        before["tokenizer"],
        before["settings"]["layout"],
    )
    write_set("other.mr", mrtool.head("in.mr").rows, schema, metadata={"tokenizer": {"sha256": "other"}})
    assert "tokenizers" in cli("convert", "mindrecord", "out.mr", "other.mr", "-o", "x", code=1).err
