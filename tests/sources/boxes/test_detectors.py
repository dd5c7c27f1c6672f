"""The limits, names and rules here were seen in the dataset code of the model zoo's detectors."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

import mrtool
from tests.support.boxes import boxes_in, write_boxes
from tests.support.images import coco_document, jpeg, rows_in, write_coco, write_files, write_voc
from tests.support.needs import need_module
from tests.support.shell import shell_words

IMAGES = [[(n % 3, 8 * n, 4, 8 * n + 7, 30)] for n in range(6)]
PAIRING = "the rows no longer match"


def perfect_score(path, annotations):
    """The mAP of a detector that finds each stored box, with rows and classes paired by place, as in Faster R-CNN."""
    truth = need_module("pycocotools.coco").COCO(str(annotations))
    found = [
        {
            "image_id": image,
            "category_id": truth.getCatIds()[kind - 1],
            "bbox": [a, b, c - a, d - b],
            "score": 1,
        }
        for image, boxes in zip(truth.getImgIds(), boxes_in(path))
        for a, b, c, d, kind, _ in boxes
    ]
    scoring = need_module("pycocotools.cocoeval").COCOeval(truth, truth.loadRes(found), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return round(scoring.stats[0], 3)


@pytest.mark.parametrize(
    ("options", "first_image", "cause"),
    [
        ("--on-error skip", b"", "skipped records"),
        ("--shuffle", jpeg(), "--shuffle"),
        ("--split train=0.5,val=0.5", jpeg(), "--split"),
        ("--limit 3", jpeg(), "--limit"),
        ("--drop-duplicates", jpeg(1), "dropped duplicates"),
    ],
    ids=range(5),
)
def test_a_broken_pairing_is_told_and_the_export_mends_it(cli, tmp_path, options, first_image, cause):
    path = write_boxes(tmp_path / "in", "Coco", [IMAGES[1], *IMAGES[1:]])
    write_files(tmp_path / "in", {"0.jpg": first_image})
    result = cli("convert", "coco", path, "-o", "a.mr", "--schema", "faster-rcnn", "--json", *options.split())
    assert f"Because of {cause}, {PAIRING}" in result.err
    output = result.json["sets"][-1]["paths"][0]
    cli("export", output, "-o", "a.json", "--format", "coco")
    assert perfect_score(output, "a.json") == 1


@pytest.mark.parametrize(
    "options", ["--schema faster-rcnn --on-error skip --drop-duplicates --limit 6", "--schema ssd --shuffle"]
)
def test_a_pairing_that_holds_is_not_doubted(cli, tmp_path, options):
    assert (
        cli(
            "convert", "coco", write_boxes(tmp_path / "in", "Coco", IMAGES), "-o", "a.mr", *options.split()
        ).err
        == ""
    )


def test_shuffling_a_finished_set_breaks_the_pairing_too(cli, tmp_path):
    cli("convert", "coco", write_coco(tmp_path), "-o", "a.mr", "--schema", "faster-rcnn")
    assert PAIRING in cli("convert", "mindrecord", "a.mr", "-o", "b.mr", "--shuffle").err


def test_categories_in_another_order_than_the_labels_are_told(cli, tmp_path):
    command = ["convert", "coco", write_coco(tmp_path), "--schema", "faster-rcnn"]
    assert "lists dog, bicycle, but the classes from 1 are bicycle, dog" in cli(*command, "-o", "a.mr").err
    assert "k-th category" not in cli(*command, "-o", "b.mr", "--classes", "dog,bicycle").err


@pytest.mark.parametrize(
    ("schema", "names", "settings"),
    [
        ("yolov3", ["yolo.mindrecord0", "eval/yolo.mindrecord0"], {"num_classes": 2}),
        (
            "ssd",
            ["ssd.mindrecord0", "ssd_eval.mindrecord0"],
            {"num_classes": 3, "classes": ["background", "cat", "dog"]},
        ),
        (
            "faster-rcnn",
            ["FasterRcnn.mindrecord0", "FasterRcnn_eval.mindrecord"],
            {"num_classes": 3, "coco_classes": ["background", "cat", "dog"]},
        ),
    ],
)
def test_the_summary_gives_the_settings_and_commands_that_work(cli, tmp_path, schema, names, settings):
    shards = 1 if schema == "faster-rcnn" else 2
    write_files(write_voc(tmp_path / "in"), {"ImageSets/Main/val.txt": "000005\n000001\n"})
    result = cli(
        "convert", "voc", "in", "-o", "{split}.mr", "--schema", schema, "--shards", shards, "--json"
    ).json
    config = "\n".join(result["trainer_config"])
    assert yaml.safe_load(config) == settings
    for line in re.findall(r"^#   mrtool (.*)", config, re.MULTILINE):
        cli(*shell_words(line))
    assert [len(rows_in(name)) for name in names] == [2, 2]
    assert Path("val.json").exists() == (schema != "yolov3")
    assert ("--zero-based" in " ".join(result["summary"])) == (schema == "ssd")


def test_more_boxes_than_the_trainer_takes_are_told_or_cut_without_padding(cli, tmp_path):
    command = [
        "convert",
        "voc",
        write_boxes(tmp_path / "in", "Voc", [IMAGES[0] * n for n in (20, 21, 128, 129, 1)]),
    ]
    assert "more than 20 boxes in an image: 3 images (1.jpg, 2.jpg" in cli(*command, "-o", "a.mr").err
    assert "crashes" not in cli(*command, "-o", "b.mr", "--overflow", "truncate").err
    assert list(map(len, boxes_in("a.mr"))) == [20, 21, 128, 129, 1]
    assert list(map(len, boxes_in("b.mr"))) == [20, 20, 20, 20, 1]
    notes = cli(*command, "-o", "c.mr", "--schema", "faster-rcnn").err
    assert "first 128 boxes of an image, and some have more: 1 image (3.jpg)" in notes


def test_what_else_yolov3_trips_over_is_told(cli, tmp_path):
    flat = (0, 9, 9, 9, 30)
    path = write_boxes(tmp_path / "in", "Voc", [[flat], [flat, *IMAGES[0]]])
    notes = cli("convert", "voc", path, "-o", "a.mr", "--max-boxes", 3).err
    assert "none of whose boxes has an area: 1 image (0.jpg)" in notes
    assert "takes padding for boxes" in notes


def test_ssd_is_scored_without_the_images_that_have_a_crowd(cli, tmp_path):
    command = ["convert", "coco", write_coco(tmp_path, coco_document()), "--schema", "ssd"]
    assert "--evaluation" in cli(*command, "-o", "a.mr").out
    assert (
        "that have a crowd, as ssd is scored without them: 1"
        in cli(*command, "-o", "b.mr", "--evaluation").out
    )
    assert [row["img_id"] for row in rows_in("b.mr")] == [[7]]


def test_the_export_of_ssd_keeps_ids_and_names_and_drops_padding(cli, tmp_path):
    options = [
        "--image-sets",
        "val",
        "--schema",
        "ssd",
        "--zero-based",
        "--max-boxes",
        2,
        "--classes",
        "猫,dog",
    ]
    cli("convert", "voc", write_voc(tmp_path / "in"), "-o", "a.mr", *options)
    cli("export", "a.mr", "-o", "a.json", "--format", "coco")
    assert json.loads(Path("a.json").read_text("ascii")) == {
        "info": {},
        "images": [{"id": 5, "file_name": "row-0.jpg", "width": 64, "height": 48}],
        "annotations": [
            {"id": 1, "image_id": 5, "category_id": 2, "bbox": [6, 7, 2, 2], "area": 4, "iscrowd": 0}
        ],
        "categories": [{"id": 1, "name": "猫"}, {"id": 2, "name": "dog"}],
    }


def test_a_set_of_another_writer_is_exported_by_its_fields_or_refused(cli):
    with mrtool.Writer(
        "a.mr", mrtool.schemas()["ssd"]["schema"] | {"annotation": {"type": "int32", "shape": [-1, 5]}}
    ) as writer:
        for key in (4, 9, 4):
            writer.write({"img_id": [key], "image": jpeg(), "annotation": np.array([[2, 1, 8, 5, 2]])})
    command = ["export", "a.mr", "-o", "a.json", "--format", "coco"]
    assert "img_id 4, as an earlier row" in cli(*command, code=1).err
    assert "needs a set with images" in cli(*command, "--fields", "image", code=2).err
    assert "like that of ssd" in cli(*command, "--limit", 2).err
    document = json.loads(Path("a.json").read_bytes())
    assert (document["annotations"][1]["bbox"], [c["name"] for c in document["categories"]]) == (
        [1, 2, 4, 6],
        ["1", "2"],
    )


@pytest.mark.parametrize(
    ("image_set", "output", "is_advised"),
    [("train", "a.mindrecord", False), ("all", "ssd.mindrecord0", False), ("val", "a.mindrecord", True)],
)
def test_a_training_set_is_not_offered_for_scoring(cli, tmp_path, image_set, output, is_advised):
    voc = write_voc(tmp_path / "voc")
    printed = cli("convert", "voc", voc, "--image-sets", image_set, "-o", output, "--schema", "ssd").out
    assert ("mrtool export" in printed) == is_advised
