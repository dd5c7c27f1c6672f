"""The layouts are those that the model zoo's Mask R-CNN writes and reads."""

import json

import numpy as np
import pytest

import mrtool
from tests.support.boxes import labelme_json
from tests.support.images import coco_document, rows_in, write_coco, write_files, write_images
from tests.support.judge import mindspore_rows
from tests.support.needs import need_module

SQUARE = [[2, 3, 10, 3, 10, 7, 2, 7]]
# Runs go down the columns: 100 pixels of background end in row 3 of column 2.
RUNS = {"size": [48, 64], "counts": [100, 5, 2967]}
PACKED = {"size": [48, 64], "counts": "T35gl2"}
NO_BOX = [[0, 0, 0, 0, 0, 1]]


@pytest.fixture(autouse=True)
def _library():
    need_module("pycocotools")


def with_masks(folder, *segmentations):
    document = coco_document()
    for annotation, segmentation in zip(document["annotations"], segmentations):
        annotation["segmentation"] = segmentation
    return "convert", "coco", write_coco(folder, document), "-o", "a.mr", "--schema", "mask-rcnn"


def mask(rows=slice(0), columns=slice(0)):
    pixels = np.zeros((48, 64), bool)
    pixels[rows, columns] = True
    return pixels.tobytes()


IN_SQUARE, IN_RUNS = mask(slice(3, 7), slice(2, 10)), mask(slice(4, 9), slice(2, 3))


def test_mindspore_reads_polygons_and_both_kinds_of_runs(cli, tmp_path):
    result = cli(*with_masks(tmp_path, SQUARE, RUNS, PACKED))
    rows = mindspore_rows("a.mr")
    assert [row["mask_shape"].tolist() for row in rows] == [[2, 48, 64], [1, 48, 64], [1, 48, 64]]
    assert [row["mask"] for row in rows] == [IN_SQUARE + IN_RUNS, IN_RUNS, mask()]
    assert [row["annotation"].tolist() for row in rows[1:]] == [[[0, 0, 64, 48, 2, 1]], NO_BOX]
    files = sum(len(row["image"]) for row in rows)
    assert f"will take about {(files + 4 * 48 * 64) / 1024:.1f} KiB" in result.err
    assert "--evaluation" in result.out


def test_an_empty_mask_takes_its_box_along_and_padding_has_masks(cli, tmp_path):
    result = cli(*with_masks(tmp_path, [[1, 2, 10, 20]], RUNS, SQUARE), "--max-boxes", 2)
    row = rows_in("a.mr")[0]
    assert (row["annotation"], row["mask"]) == (
        [[30, 6, 39, 15, 1, 0], [0, 0, 0, 0, -1, 1]],
        IN_SQUARE + mask(),
    )
    assert "whose mask is empty: 1" in result.out


def test_an_evaluation_set_has_placeholders_of_one_shape(cli, tmp_path):
    cli(*with_masks(tmp_path, SQUARE, RUNS, PACKED), "--evaluation")
    found = [
        (row["annotation"].tolist(), row["mask"], row["mask_shape"].tolist())
        for row in mindspore_rows("a.mr")
    ]
    assert found == [(NO_BOX, b"\0", [1, 1, 1])] * 3
    cli("inspect", "a.mr", "--schema", "mask-rcnn")
    truth = need_module("pycocotools.coco").COCO("a.coco.json")
    assert [truth.annToMask(found).tobytes() for found in truth.anns.values()] == [
        IN_SQUARE,
        IN_RUNS,
        IN_RUNS,
    ]
    assert "No row has a box" in cli("export", "a.mr", "-o", "a.json", "--format", "coco", code=1).err


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([], "there is no segmentation"),
        ([[1, 2, 3, 4, 5]], "not pairs of x and y"),
        ([[1, 2, 3, 4, 5, 1e12]], "not pairs of x and y"),
        ({**RUNS, "size": [64, 48]}, "a mask has the size [64, 48]"),
        ({**RUNS, "counts": [100, 5]}, "do not add up"),
        ({**RUNS, "counts": "T35gl9"}, "do not add up"),
    ],
)
def test_a_bad_mask_costs_one_image(cli, tmp_path, segmentation, message):
    command = with_masks(tmp_path, SQUARE, segmentation, SQUARE)
    assert message in cli(*command, code=1).err
    assert cli(*command, "--on-error", "skip", "--json").json["rows"] == 2


def test_other_schemas_count_the_masks_that_they_leave_out(cli, tmp_path):
    assert "(--schema mask-rcnn stores them): 2" in cli(*with_masks(tmp_path, SQUARE, RUNS)[:-2]).out


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        ("labelme", "a.json", labelme_json(("cat", "polygon", np.reshape(SQUARE, (4, 2)).tolist()))),
        ("yolo", "a.txt", f"0 {' '.join(map(str, (np.reshape(SQUARE, (4, 2)) / (64, 48)).ravel()))}"),
    ],
)
def test_the_polygons_of_other_formats_become_masks(cli, tmp_path, kind, name, content):
    write_files(write_images(tmp_path / "in", "a.jpg"), {name: content})
    assert "will take about" in cli("convert", kind, "in", "-o", "a.mr", "--schema", "mask-rcnn").err
    assert [(row["annotation"], row["mask"]) for row in rows_in("a.mr")] == [
        ([[2, 3, 10, 7, 1, 0]], IN_SQUARE)
    ]


def test_the_export_has_each_mask_as_runs(cli, tmp_path):
    cli(*with_masks(tmp_path, SQUARE, RUNS, PACKED))
    annotations = json.loads(mrtool.export("a.mr", "a.json", format="coco").path.read_bytes())["annotations"]
    assert [item["area"] for item in annotations] == [32, 5, 5]
    assert annotations[1]["segmentation"] == PACKED
