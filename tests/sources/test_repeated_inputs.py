"""An input that is given twice is read once, and every source says so."""

import json

import pytest

from tests.support.files import write_set
from tests.support.images import write_images
from tests.support.tables import save, tfrecord


def coco(folder):
    write_images(folder, "1.jpg")
    image = {"id": 1, "file_name": "1.jpg"}
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2]}
    return save(
        "a.json",
        json.dumps({"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "a"}]}),
    )


INPUTS = {
    "table": lambda _: save("a.csv", "x\n1\n"),
    "text --tokenizer bytes": lambda _: save("a.txt", "x"),
    "tfrecord": lambda _: save("a.tfrecord", tfrecord({"x": [1]})),
    "mindrecord": lambda _: write_set("a.mr", [{"ids": [1] * 4, "label": 0}]).paths[0],
    "images": lambda folder: write_images(folder / "in", "cat/1.jpg"),
    "coco": coco,
}


@pytest.mark.parametrize("kind", INPUTS)
def test_a_repeat_is_noted(cli, tmp_path, kind):
    path = INPUTS[kind](tmp_path)
    done = cli("convert", *kind.split(), path, path.absolute(), "-o", "out/t.mr", "--json")
    assert (done.json["rows"], done.err.count("Left out 1 repeated")) == (1, 1)
