import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrtool.inputs.formats.json_stream import array_items
from mrtool.inputs.streams import Stream
from tests.support.images import (
    coco_document,
    jpeg,
    metadata_of,
    pack,
    picture,
    pixels_of,
    rows_in,
    saved,
    write_coco,
    write_files,
)
from tests.support.judge import mindspore_rows, rows_of
from tests.support.needs import need_module

YOLO = [[[1, 2, 11, 22, 1], [30, 6, 39, 15, 0]], [[0, 0, 64, 48, 1]]]


def boxes_in(path):
    return [row["annotation"] for row in rows_in(path)]


def test_rows_equal_those_of_coco_dataset(cli, tmp_path):
    document = coco_document()
    del document["images"][2]
    path = write_coco(tmp_path, document)
    schema = '{"image": {"type": "bytes"}, "annotation": {"type": "float32", "shape": [-1, 6]}}'
    assert "like that of faster-rcnn" in cli("convert", "coco", path, "-o", "a.mr", "--schema", schema).err
    expected = rows_of(need_module("mindspore.dataset").CocoDataset("val2017", str(path), shuffle=False))
    found, classes = mindspore_rows("a.mr"), metadata_of("a.mr")["classes"]
    ids = {category["name"]: category["id"] for category in document["categories"]}
    assert len(found) == len(expected) == 2
    for ours, theirs in zip(found, expected):
        boxes = ours["annotation"]
        assert ours["image"] == theirs["image"].tobytes()
        assert np.array_equal(np.hstack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]]), theirs["bbox"])
        assert [ids[classes[int(label)]] for label in boxes[:, 4]] == theirs["category_id"][:, 0].tolist()
        assert boxes[:, 5].tolist() == theirs["iscrowd"][:, 0].tolist()


@pytest.mark.parametrize(
    ("schema", "dtype", "columns", "boxes"),
    [
        ("yolov3", "int64", "xmin ymin xmax ymax class", YOLO),
        (
            "ssd",
            "int32",
            "ymin xmin ymax xmax class",
            [[[2, 1, 22, 11, 2], [6, 30, 15, 39, 1]], [[0, 0, 48, 64, 2]]],
        ),
        (
            "faster-rcnn",
            "int32",
            "xmin ymin xmax ymax class iscrowd",
            [[[1, 2, 11, 22, 2, 0], [30, 6, 39, 15, 1, 0]], [[0, 0, 64, 48, 2, 1]], [[0, 0, 0, 0, 0, 1]]],
        ),
    ],
)
def test_each_trainer_gets_its_own_form(cli, tmp_path, schema, dtype, columns, boxes):
    summary = cli("convert", "coco", write_coco(tmp_path), "-o", "a.mr", "--schema", schema).out
    rows, metadata = mindspore_rows("a.mr"), metadata_of("a.mr")
    assert [row["annotation"].tolist() for row in rows] == boxes
    assert rows[0]["annotation"].dtype == dtype
    assert metadata["boxes"] == {"field": "annotation", "columns": columns.split()}
    assert metadata["classes"] == ["background", "bicycle", "dog"][schema == "yolov3" :]
    assert "rounded to whole pixels: 1" in summary
    assert "have no box" in summary
    assert schema != "ssd" or [row["img_id"].tolist() for row in rows] == [[7], [3]]


def test_max_boxes_pads_and_cuts_only_on_request(cli, tmp_path):
    path = write_coco(tmp_path)
    cli("convert", "coco", path, "-o", "a.mr", "--schema", "faster-rcnn", "--max-boxes", 2)
    rows = mindspore_rows("a.mr")
    assert [row["annotation"][1].tolist() for row in rows[1:]] == [[0, 0, 0, 0, -1, 1]] * 2
    assert "add --max-boxes 2" in cli("convert", "coco", path, "-o", "b.mr", "--max-boxes", 1, code=1).err
    result = cli("convert", "coco", path, "-o", "b.mr", "--max-boxes", 1, "--overflow", "truncate")
    assert "cut off by --max-boxes: 1" in result.out
    assert boxes_in("b.mr") == [boxes[:1] for boxes in YOLO]


@pytest.mark.parametrize("classes", ["dog,owl", "background,dog,owl", "dog,background,owl"])
def test_classes_choose_boxes_and_leave_0_to_the_background(cli, tmp_path, classes):
    options = ["--schema", "ssd", "--classes", classes, "--skip-crowds"]
    result = cli("convert", "coco", write_coco(tmp_path), "-o", "a.mr", *options, code=1)
    cli("convert", "coco", write_coco(tmp_path), "-o", "a.mr", *options, "--drop", "bicycle")
    assert boxes_in("a.mr") == [[[2, 1, 22, 11, 1]]]
    assert metadata_of("a.mr")["classes"] == ["background", "dog", "owl"]
    assert "lacks bicycle" in result.err


def test_a_dataset_folder_gives_its_parts_from_folders_or_zips(cli, tmp_path):
    for part in ("train2017", "val2017"):
        write_coco(tmp_path / "coco", part=part)
    moved = (tmp_path / "coco" / "val2017").rename(tmp_path / "moved")
    assert "--images" in cli("convert", "coco", "coco", "-o", "{split}.mr", code=1).err
    pack(moved, tmp_path / "coco" / "val2017.zip", "val2017/")
    write_files(tmp_path / "coco", {"annotations/captions_val2017.json": "{}"})
    cli("convert", "coco", "coco", "-o", "{split}.mr")
    assert boxes_in("train2017.mr") == YOLO
    assert rows_in("val2017.mr") == rows_in("train2017.mr")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_other_tools_write_it(cli, tmp_path, encoding):
    document = dict(reversed(coco_document().items()))
    for image in document["images"]:
        image.update(id=str(image["id"]), file_name=f"D:\\work\\{image['file_name']}")
    path = write_coco(tmp_path)
    path.write_bytes(json.dumps(document, indent=2).replace("\n", "\r\n").encode(encoding))
    cli("convert", "coco", path, "-o", "a.mr")
    assert boxes_in("a.mr") == YOLO


def test_a_photo_is_turned_if_its_boxes_were_drawn_upright(cli, tmp_path):
    path = write_coco(tmp_path)
    as_stored = jpeg(orientation=6)
    write_files(
        tmp_path / "val2017", {"7.jpg": saved(picture(size=(48, 64)), orientation=6), "3.jpg": as_stored}
    )
    assert "turned upright by their EXIF rotation: 1" in cli("convert", "coco", path, "-o", "a.mr").out
    turned, kept = (row["image"] for row in rows_in("a.mr"))
    assert (pixels_of(turned).shape, kept) == ((48, 64, 3), as_stored)


@pytest.mark.parametrize(
    ("array", "change", "message", "kept"),
    [
        (
            "annotations",
            {"bbox": [1, 2, -3, 4]},
            "image 7: in annotation 1, the box from (1, 2) to (-2, 6)",
            1,
        ),
        ("annotations", {"bbox": [1, 2, None, 4]}, "is not four numbers", 1),
        ("annotations", {"category_id": 99}, "category 99, which the file does not list", 1),
        ("annotations", {"image_id": 99}, "image 99: it has annotations, but is not among the images", 2),
        ("images", {"file_name": "gone.jpg"}, "gone.jpg (from", 1),
    ],
)
def test_a_bad_record_costs_one_image(cli, tmp_path, array, change, message, kept):
    document = coco_document()
    document[array][0].update(change)
    path = write_coco(tmp_path, document)
    assert message in cli("convert", "coco", path, "-o", "a.mr", code=1).err
    result = cli("convert", "coco", path, "-o", "a.mr", "--on-error", "skip", "--json").json
    assert (result["rows"], result["skipped"]) == (kept, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:300], "cut short"),
        (lambda text: text[:-1], "cut short"),
        (lambda text: text + text, "more follows the end"),
        (lambda text: f"[{text}]", "Is it COCO?"),
        (lambda text: text.replace('"categories"', '"kinds"'), "lists no categories"),
        (lambda text: text.replace('"id": 3, "file', '"id": 7, "file'), "two images with the id 7"),
    ],
)
def test_a_damaged_file_is_refused_whole(cli, tmp_path, change, message):
    path = write_coco(tmp_path)
    path.write_text(change(path.read_text()))
    assert message in cli("convert", "coco", path, "-o", "a.mr", "--on-error", "skip", code=1).err


@pytest.mark.parametrize(
    "options", ["--schema images", "--schema ssd --trainer yolov3", "--max-boxes 0", "--classes a,b"]
)
def test_options_that_do_not_fit_are_usage_errors(cli, tmp_path, options):
    assert cli("convert", "coco", write_coco(tmp_path), "-o", "a.mr", *options.split(), code=2).out == ""


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=60),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)


@given(
    st.dictionaries(st.text(max_size=5), VALUES | st.lists(VALUES, max_size=5), max_size=4),
    st.integers(1, 50),
    st.sampled_from([None, 2]),
)
def test_streaming_finds_what_json_finds_wherever_chunks_end(document, step, indent):
    data = json.dumps(document, ensure_ascii=False, indent=indent).encode()
    chunks = (data[start : start + step] for start in range(0, len(data), step))
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Stream, "chunks", return_value=chunks):
        found = list(array_items(write_files(Path(folder), {"a.json": data}) / "a.json", None, step))
    assert found == [
        (key, item) for key, items in document.items() if isinstance(items, list) for item in items
    ]


@pytest.mark.parametrize(("name", "stored"), [("crane", "crane"), ("\ud800", "\\ud800")])
def test_categories_of_one_name_are_merged_with_a_note(cli, tmp_path, name, stored):
    document = coco_document()
    document["categories"] = [{**category, "name": name} for category in document["categories"]]
    assert "become one class" in cli("convert", "coco", write_coco(tmp_path, document), "-o", "a.mr").err
    assert metadata_of("a.mr")["classes"] == [stored]


@pytest.mark.parametrize("spell", ["a1-{}".format, lambda number: 2**40 + number])
def test_ids_that_do_not_fit_give_way_to_places(cli, tmp_path, spell):
    document = coco_document()
    for item in document["images"]:
        item["id"] = spell(item["id"])
    for item in document["annotations"]:
        item["image_id"] = spell(item["image_id"])
    done = cli("convert", "coco", write_coco(tmp_path / "in", document), "-o", "a.mr", "--schema", "ssd")
    assert [row["img_id"] for row in rows_in("a.mr")] == [[0], [1]]
    assert "img_id is the place of each image" in done.err
