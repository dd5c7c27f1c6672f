import os

import numpy as np
import pytest

from tests.support.images import (
    jpeg,
    metadata_of,
    pack,
    rows_in,
    voc_xml,
    write_files,
    write_images,
    write_voc,
)
from tests.support.judge import mindspore_rows, rows_of
from tests.support.needs import need_module

CAT = voc_xml("old name.jpg", ("猫", (1, 2, 3, 4), 0))


def test_rows_equal_those_of_voc_dataset(cli, tmp_path):
    # VOCDataset stops at an image that has no box.
    write_files(write_voc(tmp_path / "in"), {"ImageSets/Main/val.txt": "000005\n"})
    assert "000009" in cli("convert", "voc", "in", "-o", "{split}.mr", code=1).err
    cli("convert", "voc", "in", "-o", "{split}.mr", "--image-sets", "train,val")
    loader = need_module("mindspore.dataset").VOCDataset
    for part in ("train", "val"):
        expected, found = (
            rows_of(loader("in", "Detection", part, shuffle=False)),
            mindspore_rows(f"{part}.mr"),
        )
        assert [row["image"] for row in found] == [row["image"].tobytes() for row in expected]
        for ours, theirs in zip(found, expected):
            boxes = ours["annotation"]
            assert np.array_equal(np.hstack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]]), theirs["bbox"])
            # VOCDataset numbers the classes of each list anew, so only train has all of them.
            assert part == "val" or boxes[:, 4].tolist() == theirs["label"][:, 0].tolist()
    assert rows_in("val.mr")[0]["annotation"] == [[7, 8, 9, 10, 1]]


@pytest.mark.parametrize("archive", ["voc.zip", "voc.tar", "voc.tar.gz"])
def test_an_archive_gives_the_rows_of_its_folder(cli, tmp_path, archive):
    folder = write_voc(tmp_path / "in")
    cli("convert", "voc", folder, "-o", "a.mr", "--image-sets", "all")
    cli(
        "convert",
        "voc",
        pack(folder, tmp_path / archive, "VOCdevkit/VOC2007/"),
        "-o",
        "b.mr",
        "--image-sets",
        "all",
    )
    assert rows_in("b.mr") == rows_in("a.mr")
    assert len(rows_in("a.mr")) == 3


def test_one_image_set_as_ssds_own_script_makes_it(cli, tmp_path):
    options = ["--image-sets", "train", "--schema", "ssd", "--zero-based", "--skip-difficult"]
    summary = cli("convert", "voc", write_voc(tmp_path / "in"), "-o", "a.mr", *options)
    found = [(row["img_id"], row["annotation"]) for row in rows_in("a.mr")]
    assert found == [([2], [[3, 2, 47, 63, 1]]), ([1], [[1, 0, 21, 10, 2]])]
    assert "Left out 2 annotations" in summary.err
    assert "difficult boxes left out: 1" in summary.out


@pytest.mark.parametrize(
    "content",
    [
        CAT,
        CAT.replace("old name", "旧名").encode("gbk"),
        f'<?xml version="1.0" encoding="GB2312"?>\n{CAT}'.encode("gbk"),
        f"\n{CAT}".replace("\n", "\r\n").encode("utf-16"),
        CAT.replace(">1<", "> 1.0 <"),
        CAT.replace("<name>", "<part><name>paw</name><bndbox><xmin>9</xmin></bndbox></part><name>"),
    ],
)
def test_xml_beside_its_image_as_labelling_tools_save_it(cli, tmp_path, content):
    write_files(
        write_images(tmp_path / "in", "a.JPG", "unlabelled.jpg"), {"a.xml": content, "._a.xml": b"\0"}
    )
    assert "unlabelled.jpg" in cli("convert", "voc", "in", "-o", "a.mr", code=1).err
    cli("convert", "voc", "in", "-o", "a.mr", "--exclude", "unlabelled.jpg")
    assert rows_in("a.mr") == [{"image": jpeg(), "annotation": [[1, 2, 3, 4, 0]]}]
    assert metadata_of("a.mr")["classes"] == ["猫"]


def test_folders_named_like_parts_share_one_numbering(cli, tmp_path):
    write_images(tmp_path / "in", "train/a.jpg", "valid/a.jpg")
    write_files(
        tmp_path / "in", {"train/a.xml": voc_xml("a.jpg", ("dog", (1, 2, 3, 4), 0)), "valid/a.xml": CAT}
    )
    cli("convert", "voc", "in", "-o", "{split}.mr")
    assert [rows_in(f"{part}.mr")[0]["annotation"][0][4] for part in ("train", "valid")] == [0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CAT[:-20], "not valid XML"),
        (CAT.replace(">3<", ">0<"), "negative width"),
        (CAT.replace(">3<", "><"), "not four numbers"),
        (CAT.replace("猫", ""), "has no <name>"),
        (f'<!DOCTYPE a [<!ENTITY b "c">]>{CAT}', "entities"),
    ],
)
def test_a_bad_annotation_costs_one_image(cli, tmp_path, content, message):
    write_files(write_voc(tmp_path / "in"), {"Annotations/000001.xml": content})
    error = cli("convert", "voc", "in", "-o", "a.mr", code=1).err
    assert "000001.xml" in error
    assert message in error
    assert cli("convert", "voc", "in", "-o", "a.mr", "--on-error", "skip", "--json").json["rows"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/JPEGImages", "no XML annotations"),
        ("in/Annotations", "--images"),
        ("in --image-sets x", f"Main{os.sep}x.txt"),
    ],
)
def test_a_wrong_place_is_explained(cli, tmp_path, arguments, message):
    write_voc(tmp_path / "in")
    assert message in cli("convert", "voc", *arguments.split(), "-o", "a.mr", code=1).err


def test_a_listed_annotation_in_another_folder_is_a_bad_record(cli, tmp_path):
    files = {"Annotations/old/1.xml": CAT, "ImageSets/Main/train.txt": "old/1\n000001\n000002\n"}
    write_files(write_voc(tmp_path / "in"), files)
    assert "1.xml: an image set lists it, but" in cli("convert", "voc", "in", "-o", "a.mr", code=1).err


def test_image_sets_that_cannot_be_used_are_explained(cli, tmp_path):
    write_voc(tmp_path / "in/train")
    write_voc(tmp_path / "in/val")
    options = ["-o", "a.mr", "--image-sets", "absent"]
    assert "Give --image-sets the names" in cli("convert", "voc", "in/val", *options, code=1).err
    assert "Leave out --image-sets" in cli("convert", "voc", "in", *options, code=2).err


def test_a_list_with_no_annotations_is_left_out_unless_it_was_chosen(cli, follow, tmp_path):
    write_files(write_voc(tmp_path / "in"), {"ImageSets/Main/test.txt": "000098\n000099\n"})
    done = cli("convert", "voc", "in", "-o", "{split}.mr", "--json")
    assert [written["paths"] for written in done.json["sets"]] == [["train.mr"], ["val.mr"]]
    assert "No image of the list test has an annotation" in done.err
    chosen = "convert", "voc", "in", "-o", "a.mr", "--image-sets", "test,train"
    assert follow(*chosen, seen="--image-sets train") == [rows_in("train.mr")]
