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
    ("options", "first_image"),
    [
        ("--on-error skip", b""),
        ("--shuffle", jpeg()),
        ("--split train=0.5,val=0.5", jpeg()),
        ("--limit 3", jpeg()),
        ("--drop-duplicates", jpeg(1)),
    ],
    ids=range(5),
)
def test_a_set_to_score_on_comes_with_a_file_that_matches_it(cli, tmp_path, options, first_image):
    path = write_boxes(tmp_path / "in", "Coco", [IMAGES[1], *IMAGES[1:]])
    write_files(tmp_path / "in", {"0.jpg": first_image})
    result = cli(
        "convert", "coco", path, "-o", "eval.mr", "--schema", "faster-rcnn", "--json", *options.split()
    )
    [annotations] = result.json["coco_files"]
    assert perfect_score(result.json["sets"][-1]["paths"][0], annotations) == 1


def test_the_file_to_score_against_covers_the_old_rows_and_the_appended_ones(cli, tmp_path):
    command = [
        "convert",
        "coco",
        write_boxes(tmp_path / "in", "Coco", IMAGES),
        "-o",
        "val.mr",
        "--schema=faster-rcnn",
    ]
    cli(*command, "--limit", 2)
    for _ in range(2):
        cli(*command, "--append")
        assert len(json.loads(Path("val.coco.json").read_text())["images"]) == 8
        assert perfect_score("val.mr", "val.coco.json") == 1


def test_the_file_to_score_against_replaces_no_other_unasked(cli, tmp_path):
    command = ["convert", "coco", write_coco(tmp_path / "in"), "-o", "val.mr", "--schema", "ssd"]
    Path("val.coco.json").write_text("mine")
    assert "val.coco.json exists" in cli(*command, code=1).err
    assert Path("val.coco.json").read_text() == "mine"
    cli(*command, "--overwrite")
    assert json.loads(Path("val.coco.json").read_text())["images"]


def test_a_shuffled_copy_gets_a_file_of_its_own(cli, tmp_path):
    cli(
        "convert",
        "coco",
        write_boxes(tmp_path / "in", "Coco", IMAGES),
        "-o",
        "a.mr",
        "--schema",
        "faster-rcnn",
    )
    cli("convert", "mindrecord", "a.mr", "-o", "b_eval.mr", "--shuffle")
    assert perfect_score("b_eval.mr", "b_eval.coco.json") == 1
    Path("b_eval.coco.json").unlink()
    assert "cannot-score" in cli("inspect", "b_eval.mr", "--schema", "faster-rcnn", code=1).out


def test_categories_in_another_order_than_the_labels_are_listed_anew(cli, tmp_path):
    cli("convert", "coco", write_coco(tmp_path), "--schema", "faster-rcnn", "-o", "a.mr")
    assert [found["name"] for found in json.loads(Path("a.coco.json").read_text())["categories"]] == [
        "bicycle",
        "dog",
    ]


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
    for name in ("Annotations/000009.xml", "JPEGImages/000009.jpg"):
        (tmp_path / "in" / name).unlink()
    result = cli(
        "convert", "voc", "in", "-o", "{split}.mr", "--schema", schema, "--shards", shards, "--json"
    ).json
    config = "\n".join(result["trainer_config"])
    assert yaml.safe_load(config) == settings
    for line in re.findall(r"^#   mrtool (.*)", config, re.MULTILINE):
        cli(*shell_words(line))
    assert [len(rows_in(name)) for name in names] == [2, 2]
    assert Path("val.coco.json").exists() == (schema != "yolov3")
    assert ("--zero-based" in " ".join(result["summary"])) == (schema == "ssd")


def test_more_boxes_than_the_trainer_takes_stop_the_run_that_names_it(cli, follow, tmp_path):
    command = [
        "convert",
        "voc",
        write_boxes(tmp_path / "in", "Voc", [IMAGES[0] * n for n in (20, 21, 128, 129, 1)]),
    ]
    ways = follow(*command, "-o", "a.mr", "--schema", "yolov3", seen="too-many-boxes: In 3 of 5 rows")
    counts = [[len(row["annotation"]) for row in rows] for rows in ways]
    assert counts == [[20, 20, 20, 20, 1], [20, 1], [20, 21, 128, 129, 1]]
    assert not cli(*command, "-o", "b.mr").err
    assert "num_gts: 129" in cli(*command, "-o", "c.mr", "--schema", "faster-rcnn").out


def test_an_image_that_yolov3_hangs_on_stops_the_run_that_names_it(follow, tmp_path):
    flat = (0, 9, 9, 9, 30)
    path = write_boxes(tmp_path / "in", "Voc", [[flat], [flat, *IMAGES[0]]])
    ways = follow("convert", "voc", path, "-o", "a.mr", "--schema", "yolov3", seen="no-boxes")
    assert list(map(len, ways)) == [1, 2]


def test_ssd_is_scored_without_the_images_that_have_a_crowd(cli, tmp_path):
    command = ["convert", "coco", write_coco(tmp_path, coco_document()), "--schema", "ssd"]
    assert cli(*command, "-o", "a.mr", "--json").json["rows"] == 2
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
    assert ("a.coco.json" in printed) == is_advised
