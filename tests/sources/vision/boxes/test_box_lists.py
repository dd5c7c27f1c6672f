import re

import numpy as np
import pytest

from tests.support.boxes import boxes_by_mindspore, boxes_in
from tests.support.images import jpeg, metadata_of, pack, rows_in, write_files, write_images


@pytest.fixture
def listed(tmp_path):
    write_images(tmp_path, "a.jpg", "my photos/小狗的照片 1,2.jpg")
    return lambda text: write_files(tmp_path, {"a.txt": text}) / "a.txt"


def test_mindspore_reads_faster_rcnns_own_list_as_it_is_written(cli, listed):
    path = listed("a.jpg 1,2,30,40,2,0 5,6,7,8,1,1\nmy photos/小狗的照片 1,2.jpg 0,0,0,0,0,1\n")
    cli("convert", "boxes", path, "-o", "a.mr", "--schema", "faster-rcnn", "--classes", "background,cat,dog")
    assert boxes_by_mindspore("a.mr") == [[[1, 2, 30, 40, 2, 0], [5, 6, 7, 8, 1, 1]], [[0, 0, 0, 0, 0, 1]]]
    assert metadata_of("a.mr")["classes"] == ["background", "cat", "dog"]


@pytest.mark.parametrize(
    ("box", "options", "stored", "classes"),
    [
        ("1,2,30,40,2", "", [1, 2, 30, 40, 2], "0 1 2"),
        ("1,2,30,40,2", "--first-class 1 --classes cat,dog", [1, 2, 30, 40, 1], "cat dog"),
        ("1,2,30,40,0", "--order yxyx", [2, 1, 40, 30, 0], "0"),
        ("1,2,30,40,0", "--order xywh", [1, 2, 31, 42, 0], "0"),
        ("1,2,30,40,0", "--schema faster-rcnn", [1, 2, 30, 40, 1, 0], "background 0"),
        ("1,2,30,40,1", "--schema faster-rcnn --first-class 0", [1, 2, 30, 40, 2, 0], "background 0 1"),
    ],
)
def test_orders_and_numberings(cli, listed, box, options, stored, classes):
    cli("convert", "boxes", listed(f"a.jpg {box}"), "-o", "a.mr", *options.split())
    assert (boxes_in("a.mr"), metadata_of("a.mr")["classes"]) == ([[stored]], classes.split())


def test_for_ssd_the_order_is_asked_for(follow, listed):
    found = follow("convert", "boxes", listed("a.jpg 1,2,30,40,1"), "-o", "a.mr", "--schema", "ssd")
    assert [rows[0]["annotation"] for rows in found] == [[[2, 1, 40, 30, 1]], [[1, 2, 30, 40, 1]]]


@pytest.mark.parametrize(
    "content",
    [
        "my photos\\小狗的照片 1,2.jpg\t1, 2, 30, 40, 0 \r\n\r\n".encode(),
        '"E:/data/my photos/小狗的照片 1,2.jpg" 1.0,2.0,30.0,40.0,0'.encode("utf-16"),
        "/home/a/my photos/小狗的照片 1,2.jpg 1,2,30,40,0".encode("utf-8-sig"),
    ],
)
def test_a_list_as_people_save_it(cli, listed, content):
    cli("convert", "boxes", listed(content), "-o", "a.mr")
    assert rows_in("a.mr") == [{"image": jpeg(1), "annotation": [[1, 2, 30, 40, 0]]}]


def test_another_encoding_or_kind_of_file_is_explained(cli, listed):
    command = [
        "convert",
        "boxes",
        listed("my photos/小狗的照片 1,2.jpg 1,2,30,40,0".encode("gbk")),
        "-o",
        "a.mr",
    ]
    assert "as GBK, which gives '小狗的照片'" in cli(*command).err
    assert boxes_in("a.mr") == [[[1, 2, 30, 40, 0]]]
    assert "as GBK" not in cli(*command, "--encoding", "gbk", "--overwrite").err
    assert boxes_in("a.mr") == [[[1, 2, 30, 40, 0]]]
    np.save("a.npy", np.zeros((2, 5)))
    assert "not lines of text" in cli("convert", "boxes", "a.npy", "-o", "b.mr", code=1).err


def test_lists_become_parts_and_images_may_be_packed(cli, tmp_path):
    archive = pack(write_images(tmp_path / "in", "a.jpg"), tmp_path / "in.zip")
    write_files(tmp_path, {"train/list.txt": "a.jpg 1,2,3,4,0", "val/list.txt": "a.jpg 1,2,3,4,1"})
    arguments = [
        "convert",
        "boxes",
        "val/list.txt",
        "train/list.txt",
        "-o",
        "{split}.mr",
        "--schema",
        "faster-rcnn",
    ]
    assert "--root" in cli(*arguments, code=1).err
    cli(*arguments, "--root", archive)
    assert [boxes_in(f"{part}.mr")[0][0][4] for part in ("train", "val")] == [1, 2]


def test_shares_are_not_taken_for_pixels(cli, listed):
    cli("convert", "boxes", listed("a.jpg .25,.5,.5,1,0"), "-o", "a.mr")
    assert boxes_in("a.mr") == [[[16, 24, 32, 48, 0]]]


@pytest.mark.parametrize(
    "line", ["a.jpg,10,12,20,16,cat", "a.jpg,cat,10,12,20,16", "a.jpg,0,10,12,20,16", "a.jpg,10,12,20,16"]
)
def test_a_table_without_a_header_is_asked_for_its_order(follow, listed, line):
    found = follow("convert", "boxes", listed(line), "-o", "a.mr")
    assert [rows[0]["annotation"] for rows in found] == [
        [[10, 12, 30, 28, 0]],
        [[0, 4, 20, 20, 0]],
        [[10, 12, 20, 16, 0]],
    ]


def test_a_table_without_a_header_never_takes_xmin_for_the_class(cli, listed):
    table = listed("a.jpg,1,2,20,21,30\na.jpg,2,3,22,23,30\na.jpg,3,4,24,25,31\n")
    assert "line of names" in cli("convert", "boxes", table, "--order", "xyxy", "-o", "a.mr", code=1).err


@pytest.mark.parametrize("box", ["32,24,32,24", ".5,.5,.5,.5"])
def test_a_table_may_give_the_centre_of_each_box(cli, listed, box):
    cli(
        "convert",
        "boxes",
        listed(f"file,label,x_center,y_center,width,height\na.jpg,cat,{box}\n"),
        "-o",
        "a.mr",
    )
    assert boxes_in("a.mr") == [[[16, 12, 48, 36, 0]]]


def test_shares_under_x_and_y_may_be_a_corner_or_the_centre(follow, listed):
    found = follow("convert", "boxes", listed("file,label,x,y,w,h\na.jpg,cat,.5,.5,.5,.5\n"), "-o", "a.mr")
    assert [rows[0]["annotation"] for rows in found] == [[[32, 24, 64, 48, 0]], [[16, 12, 48, 36, 0]]]


def test_odd_boxes_are_counted_as_inspect_sees_them(cli, listed):
    path = listed("a.jpg 1,2,300,40,0 3,3,3,9,0 1,2,65,40.2,0,1\na.jpg 1,2,9,9,0\na.jpg 1,2,9,9,0")
    counts = cli("convert", "boxes", path, "-o", "a.mr", "--json").json["counts"]
    odd = [amount for name, amount in counts.items() if re.search("outside|no area|crowds|rounded", name)]
    assert (counts["boxes"], odd) == (5, [1, 1, 1, 1])


def test_two_paths_never_become_one_file(cli, listed):
    path = listed("day/a.jpg 1,2,3,4,0\nnight/a.jpg 1,2,3,4,0")
    assert "Both day/a.jpg and night/a.jpg" in cli("convert", "boxes", path, "-o", "a.mr", code=1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.jpg 20,20,5,5,0", "add --order xywh"),
        ("a.jpg 1,2,3,4", "not four numbers, a class"),
        ("a.jpg 1,2,3,4,0,7", "not four numbers, a class"),
        ("a.jpg 1,2,3,4,cat", "where numbers belong"),
        ("a.jpg 1 2 3 4 0", "commas"),
        ("my photos/a.jpg 1,2,3,4,0", "no such file"),
    ],
)
def test_a_bad_line_costs_one_image(cli, listed, line, message):
    path = listed(f"a.jpg 1,2,3,4,0\n{line}")
    error = cli("convert", "boxes", path, "-o", "a.mr", code=1).err
    assert "line 2" in error
    assert message in error
    assert cli("convert", "boxes", path, "-o", "a.mr", "--on-error", "skip", "--json").json["rows"] == 1
