import os
import sys

import pytest

import mrtool
from mrtool.sources.vision import rows
from tests.support.files import snapshot
from tests.support.images import jpeg, labels_in, metadata_of, pack, rows_in, write_files, write_images
from tests.support.judge import mindspore_rows, rows_of
from tests.support.needs import need_module, need_posix, upstream

PETS = ("cat/1.jpg", "cat/2.jpg", "dog/1.jpg")
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs links and names that are not UTF-8")


def assert_same_as_image_folder_dataset(path, folder, **options):
    dataset = need_module("mindspore.dataset").ImageFolderDataset(str(folder), shuffle=False, **options)
    expected = [(row["image"].tobytes(), row["label"]) for row in rows_of(dataset)]
    assert [(row["image"], row["label"]) for row in mindspore_rows(path)] == expected


def test_rows_equal_those_of_image_folder_dataset(cli, tmp_path):
    need_posix("a MindSpore that sorts Chinese names by their code points")
    classes = ["10", "2", "Zebra", "apple", "empty", "猫"]
    write_images(
        tmp_path / "in", *(f"{c}/{n}.jpg" for c in classes if c != "empty" for n in ("9", "10", "B", "a"))
    )
    (tmp_path / "in" / "empty").mkdir()
    assert "a label but no image: empty" in cli("convert", "images", "in", "-o", "a.mr", "--verify").err
    assert_same_as_image_folder_dataset("a.mr", "in")
    assert metadata_of("a.mr")["classes"] == classes
    assert labels_in("a.mr")[-1] == ("猫/a.jpg", 5)


def test_mindspores_own_imagenet_sample(cli):
    folder = upstream("testImageNetDataWhole")
    cli("convert", "images", folder / "images", "-o", "a.mr")
    assert_same_as_image_folder_dataset("a.mr", folder / "images")
    cli("convert", "images", folder, "-o", "b.mr", "--classes", folder / "labels_map.txt")
    labels = {name[:9]: label for name, label in labels_in("b.mr")}
    assert labels == {"n00000005": 0, "n00000006": 1, "n00000007": 2, "n00000002": 3}


def test_litter_changes_no_row_and_is_counted(cli, tmp_path):
    cli("convert", "images", write_images(tmp_path / "in", *PETS), "-o", "clean.mr")
    litter = [".DS_Store", "cat/._1.jpg", "__MACOSX/cat/._1.jpg", ".ipynb_checkpoints/1.jpg", "dog/Thumbs.db"]
    write_files(tmp_path / "in", dict.fromkeys(litter, jpeg()) | {"cat/notes.txt": "hi", "cover.jpg": jpeg()})
    result = cli("convert", "images", "in", "-o", "a.mr")
    assert rows_in("a.mr") == rows_in("clean.mr")
    for count in ("hidden (5)", ".txt (1)", ".jpg (1)"):
        assert count in result.out
    assert "ImageFolderDataset would take that for a class" in result.err


def test_a_folder_of_outputs_inside_the_input_is_no_class(cli, tmp_path):
    write_images(tmp_path, *PETS)
    for output in ("a/first.mr", "b/second.mr"):
        result = cli("convert", "images", ".", "-o", output, "--json").json
        assert (result["warnings"], result["counts"]) == ([], {})
        assert labels_in(output) == list(zip(PETS, [0, 0, 1]))


def test_the_top_folder_is_the_class_of_nested_images(cli, tmp_path):
    write_images(tmp_path / "in", "cat/z.jpg", "cat/2023/may/1.jpg", "dog/old/1.jpg")
    cli("convert", "images", "in", "-o", "a.mr")
    assert labels_in("a.mr") == [("cat/z.jpg", 0), ("cat/2023/may/1.jpg", 0), ("dog/old/1.jpg", 1)]


@pytest.mark.parametrize(
    ("names", "options"), [(["1.jpg", "2.jpg"], []), (["1.jpg", "a/1.jpg"], ["--layout", "flat"])]
)
def test_images_without_classes_have_no_label(cli, tmp_path, names, options):
    cli("convert", "images", write_images(tmp_path / "in", *names), "-o", "a.mr", *options)
    assert mindspore_rows("a.mr") == [
        {"image": jpeg(seed), "file_name": name} for seed, name in enumerate(names)
    ]


@pytest.mark.parametrize("inputs", [["in"], ["in/test", "in/train", "in/valid"]])
def test_all_parts_share_one_numbering(cli, tmp_path, inputs):
    write_images(tmp_path / "in", *(f"train/{name}" for name in PETS), "valid/dog/9.jpg", "test/1.jpg")
    result = cli("convert", "images", *inputs, "-o", "{split}.mr", "--json").json
    assert [(s["split"], s["rows"]) for s in result["sets"]] == [("train", 3), ("valid", 1), ("test", 1)]
    assert labels_in("valid.mr") + labels_in("test.mr") == [("dog/9.jpg", 1), ("1.jpg", -1)]
    assert "valid has no cat" in result["warnings"][0]


@pytest.mark.parametrize("classes", [("car", "train"), ("bullet_train", "steam_train")])
def test_a_train_may_be_a_class(cli, tmp_path, classes):
    cli("convert", "images", write_images(tmp_path / "in", *(f"{c}/1.jpg" for c in classes)), "-o", "a.mr")
    assert metadata_of("a.mr")["classes"] == list(classes)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/cat/1.jpg", "val/cat/1.jpg", "extra/1.jpg"], "could be parts or classes"),
        (["1.jpg", "2.jpg", "thumbnails/1.jpg"], "--layout flat"),
        ([".hidden.jpg"], "holds no image"),
        ([], "does not exist"),
    ],
)
def test_an_unclear_tree_is_refused(cli, tmp_path, names, message):
    assert (
        message in cli("convert", "images", write_images(tmp_path / "in", *names), "-o", "a.mr", code=1).err
    )


def test_folders_named_by_numbers(cli, tmp_path):
    write_images(tmp_path / "in", "0/a.jpg", "2/a.jpg", "10/a.jpg")
    assert "10 gets the label 1. Add --numeric-labels" in cli("convert", "images", "in", "-o", "a.mr").err
    assert cli("convert", "images", "in", "-o", "b.mr", "--numeric-labels").err == ""
    assert labels_in("b.mr") == [("0/a.jpg", 0), ("10/a.jpg", 10), ("2/a.jpg", 2)]
    assert metadata_of("b.mr")["classes"][10] == "10"


@pytest.mark.parametrize(
    "content",
    [
        "狗\nBoeing 737\nAirbus 320\n",
        "\ufeff狗 \r\n\r\nBoeing 737\r\nAirbus 320",
        "狗\nBoeing 737\nAirbus 320\n".encode("gbk"),
        "Airbus 320 2\n狗 0\nBoeing 737 1\n",
        'id;name\n0;狗\n1;"Boeing 737"\n2;Airbus 320\n',
        '["狗", "Boeing 737", "Airbus 320"]',
        '{"Airbus 320": 2, "狗": 0, "Boeing 737": 1}',
        '{"0": "狗", "2": ["Airbus 320", "a jet"], "1": "Boeing 737"}',
    ],
)
def test_classes_from_a_list_or_a_map(cli, tmp_path, content):
    write_images(tmp_path / "in", "Airbus 320/1.jpg", "Boeing 737/1.jpg")
    write_files(tmp_path, {"classes": content})
    cli("convert", "images", "in", "-o", "a.mr", "--classes", "classes")
    assert [label for _, label in labels_in("a.mr")] == [2, 1]
    assert metadata_of("a.mr")["classes"] == ["狗", "Boeing 737", "Airbus 320"]


@pytest.mark.parametrize("earlier", ["old.mr", "old.mr1", "old.mr0.db"])
def test_classes_from_an_earlier_set(cli, tmp_path, earlier):
    write_images(tmp_path / "in", *PETS)
    cli("convert", "images", "in", "-o", "old.mr", "--classes", "owl,dog,cat", "--shards", 2)
    cli("convert", "images", "in", "-o", "a.mr", "--classes", earlier)
    assert [label for _, label in labels_in("a.mr")] == [2, 2, 1]


def test_a_class_that_is_not_given_is_an_error_or_skipped(tmp_path):
    source = mrtool.Images(write_images(tmp_path / "in", *PETS), classes={"dog": 4})
    with pytest.raises(mrtool.DataError, match="--classes lacks 'cat'"):
        mrtool.convert(source, tmp_path / "a.mr")
    assert mrtool.convert(source, tmp_path / "a.mr", on_error="skip").skipped == 2
    assert labels_in(tmp_path / "a.mr") == [("dog/1.jpg", 4)]


@pytest.mark.parametrize("archive", [None, "in.zip", "in.tar.gz"])
def test_the_output_is_the_same_for_any_workers(cli, tmp_path, monkeypatch, archive):
    monkeypatch.setattr(rows, "_TASK_SAMPLES", 2)
    folder = write_images(tmp_path / "in", *(f"{n % 3}/{n}.jpg" for n in range(20)))
    source = pack(folder, tmp_path / archive) if archive else folder
    for workers in (1, 2):
        cli("convert", "images", source, "-o", f"{workers}/a.mr", "--workers", workers)
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "2")
    assert len(rows_in("1/a.mr")) == 20


@pytest.mark.parametrize("options", [[], ["--classes", "dog,owl,cat"], ["--layout", "flat"]])
def test_export_and_convert_give_the_same_rows(cli, tmp_path, options):
    write_images(tmp_path / "in", *PETS, "dog/2.jpg", "cat/3.jpg")
    cli("convert", "images", "in", "-o", "a.mr", *options)
    cli("export", "a.mr", "-o", "out")
    cli("convert", "images", "out", "-o", "b.mr", *(options if "flat" in options else []))
    assert rows_in("b.mr") == rows_in("a.mr")
    assert metadata_of("b.mr").get("classes") == metadata_of("a.mr").get("classes")


@posix_only
def test_gbk_names_on_the_disk_become_text(cli, tmp_path):
    # In GBK the first of these names is valid UTF-8 too.
    write_images(tmp_path / "in", *(os.fsdecode(name.encode("gbk")) for name in ("猫/图片.jpg", "狗/1.jpg")))
    cli("convert", "images", "in", "-o", "a.mr")
    assert labels_in("a.mr") == [("猫/图片.jpg", 1), ("狗/1.jpg", 0)]


@posix_only
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.symlink_to(".."), "a link to a folder that holds it"),
        (lambda path: path.symlink_to("gone.jpg"), "no such file"),
        (lambda path: os.mkfifo(path), "not a regular file"),
    ],
)
def test_what_is_no_file_is_an_error_and_never_a_hang(cli, tmp_path, make, message):
    make(write_images(tmp_path / "in", *PETS) / "cat" / "odd.jpg")
    assert message in cli("convert", "images", "in", "-o", "a.mr", code=1).err


def test_an_input_that_is_named_twice_is_read_once(cli, tmp_path):
    cli("convert", "images", "in", write_images(tmp_path / "in", "cat/1.jpg", "dog/1.jpg"), "-o", "a.mr")
    assert labels_in("a.mr") == [("cat/1.jpg", 0), ("dog/1.jpg", 1)]


def test_an_empty_list_of_classes_is_not_the_current_folder(cli, tmp_path):
    write_images(tmp_path / "in", "cat/1.jpg")
    assert "--classes is empty" in cli("convert", "images", "in", "-o", "a.mr", "--classes", "", code=2).err
