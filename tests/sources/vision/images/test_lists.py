import os

import pytest

from tests.support.images import jpeg, labels_in, metadata_of, pack, rows_in, write_files, write_images
from tests.support.judge import mindspore_rows


@pytest.fixture(autouse=True)
def _photos(tmp_path):
    write_images(tmp_path / "in", "b/my photo.jpg", "a.jpg")


def convert(cli, tmp_path, content, *options, name="list.txt", code=0):
    write_files(tmp_path / "in", {name: content})
    return cli("convert", "images", f"in/{name}", "-o", "a.mr", *options, code=code)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "b/my photo.jpg 10\na.jpg 2\n"),
        ("list.txt", "\ufeffb\\my photo.jpg   10\r\n\r\n./a.jpg 2 \r\n"),
        ("list.txt", "b/my photo.jpg\t10\na.jpg\t2"),
        ("list.csv", "b/my photo.jpg,10\na.jpg,2\n"),
        ("list.csv", '"10";"b/my photo.jpg"\n"2";"a.jpg"\n'),
        ("list.csv", ",File Name,Label\n0,b/my photo.jpg,10.0\n1,a.jpg,2.0\n"),
        ("list.csv", "id,has_cactus\nb/my photo,10\na,2\n"),
        ("list.csv", "路径,标签\nb/my photo.jpg,10\na.jpg,2\n".encode("utf-16")),
        ("list.jsonl", '{"image": "b/my photo.jpg", "label": 10}\n{"image": "a.jpg", "label": 2}\n'),
    ],
)
def test_a_list_as_people_save_it(cli, tmp_path, name, content):
    convert(cli, tmp_path, content, name=name)
    assert rows_in("a.mr") == [
        {"image": jpeg(0), "label": 10, "file_name": "b/my photo.jpg"},
        {"image": jpeg(1), "label": 2, "file_name": "a.jpg"},
    ]


def test_names_as_labels_are_numbered_in_order(cli, tmp_path):
    convert(cli, tmp_path, "a.jpg 猫\nb/my photo.jpg sea lion\n".encode("gbk"), "--encoding", "gbk")
    assert [row["label"] for row in mindspore_rows("a.mr")] == [1, 0]
    assert metadata_of("a.mr")["classes"] == ["sea lion", "猫"]


def test_classes_name_the_numbers_of_a_list(cli, tmp_path):
    convert(cli, tmp_path, "a.jpg 1\n", "--classes", "cat,dog")
    assert (labels_in("a.mr"), metadata_of("a.mr")["classes"]) == ([("a.jpg", 1)], ["cat", "dog"])


def test_a_list_of_paths_alone_has_no_labels(cli, tmp_path):
    convert(cli, tmp_path, f"b/my photo.jpg\n{tmp_path / 'in' / 'a.jpg'}\n")
    assert rows_in("a.mr") == [
        {"image": jpeg(0), "file_name": "b/my photo.jpg"},
        {"image": jpeg(1), "file_name": "a.jpg"},
    ]


@pytest.mark.parametrize("root", ["in", "in.zip", "in.tar.gz"])
def test_paths_may_start_in_another_folder_or_an_archive(cli, tmp_path, root):
    if root != "in":
        pack(tmp_path / "in", tmp_path / root)
    write_files(
        tmp_path, {"train.txt": "b/my photo.jpg dog\na.jpg cat\nb/my photo.jpg owl\n", "val.txt": "a.jpg owl"}
    )
    assert "--root" in cli("convert", "images", "train.txt", "-o", "a.mr", code=1).err
    cli("convert", "images", "train.txt", "val.txt", "-o", "{split}.mr", "--root", root)
    found = [(row["image"], row["label"]) for row in rows_in("train.mr") + rows_in("val.mr")]
    assert found == [(jpeg(0), 1), (jpeg(1), 0), (jpeg(0), 2), (jpeg(1), 2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gone.jpg,1", f"gone.jpg (from in{os.sep}list.txt, line 3): there is no such file"),
        ("a.jpg,", "line 3: it has no label"),
    ],
)
def test_a_bad_line_is_named(cli, tmp_path, line, message):
    assert message in convert(cli, tmp_path, f"path,label\na.jpg,0\n{line}\n", code=1).err


def test_unclear_columns_must_be_named(cli, tmp_path):
    content = "photo,age,sex\na.jpg,31,1\n"
    assert "--label-column" in convert(cli, tmp_path, content, code=2).err
    convert(cli, tmp_path, content, "--label-column", "age")
    assert labels_in("a.mr") == [("a.jpg", 31)]


def test_a_list_with_spaces_may_have_a_header(cli, tmp_path):
    convert(cli, tmp_path, "path label\na.jpg 2\n")
    assert labels_in("a.mr") == [("a.jpg", 2)]


def test_one_image_is_not_a_list(cli):
    assert "is one image" in cli("convert", "images", "in/a.jpg", "-o", "a.mr", code=2).err
