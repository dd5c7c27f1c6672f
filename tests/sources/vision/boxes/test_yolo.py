import pytest

from tests.support.boxes import boxes_by_mindspore, boxes_in
from tests.support.images import (
    metadata_of,
    pack,
    picture,
    pixels_of,
    rows_in,
    saved,
    write_files,
    write_images,
)

# In 64 x 48 pixels, a box of 32 x 12 about (32, 24), and a triangle.
LINES = "1 0.5 0.5 0.5 0.25\n0 0.125 0.25 0.5 0.25 0.25 0.75\n"
BOXES = [[16, 18, 48, 30, 1], [8, 12, 32, 36, 0]]
WHOLE, FILLING = "0 .5 .5 1 1", [[0, 0, 64, 48, 0]]
NAMES = "names: [cat, dog]\n"


def write_yolo(folder, settings, images="images/{}/a.jpg", labels="labels/{}/a.txt", val="val"):
    write_images(folder, images.format("train"), images.format(val))
    files = {labels.format("train"): LINES, labels.format(val): WHOLE}
    return write_files(folder, {**files, **settings})


def test_mindspore_reads_pixels_and_an_image_without_labels_has_no_box(cli, tmp_path):
    write_images(write_yolo(tmp_path / "in", {"data.yaml": NAMES}), "images/train/b.jpg")
    result = cli("convert", "yolo", "in", "-o", "{split}.mr", "--schema", "faster-rcnn", "--check", "none")
    assert boxes_by_mindspore("train.mr") == [
        [[16, 18, 48, 30, 2, 0], [8, 12, 32, 36, 1, 0]],
        [[0, 0, 0, 0, 0, 1]],
    ]
    assert "stored as their bounding boxes: 1" in result.out


@pytest.mark.parametrize(
    ("settings", "layout"),
    [
        (
            {
                "d.yaml": "path: ../x/pets\ntrain: images/train\nval: images/val\ntest:\nnames:\n 1: dog\n 0: cat"
            },
            {},
        ),
        (
            {
                "d.yaml": f"train: D:\\pets\\images\\train\r\nval: [/home/a/images/val/]\r\n{NAMES}".encode(
                    "utf-8-sig"
                )
            },
            {},
        ),
        (
            {"data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"},
            {"images": "{}/images/a.jpg", "labels": "{}/labels/a.txt", "val": "valid"},
        ),
        (
            {
                "d.yml": f"train: t.txt\nval: v.txt\n{NAMES}",
                "t.txt": "./images/train/a.jpg\n",
                "v.txt": "/x/images/val/a.jpg",
            },
            {},
        ),
        ({"train/_darknet.labels": "cat\ndog\n"}, {"images": "{}/a.jpg", "labels": "{}/a.txt"}),
        ({"labels/train/classes.txt": "cat\r\ndog\r\n", "labels/val/classes.txt": "cat"}, {}),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_each_layout_gives_the_same_sets(cli, tmp_path, settings, layout, is_packed):
    folder = write_yolo(tmp_path / "in", settings, **layout)
    cli(
        "convert",
        "yolo",
        pack(folder, tmp_path / "in.zip", "pets/") if is_packed else folder,
        "-o",
        "{split}.mr",
    )
    assert (boxes_in("train.mr"), boxes_in("val.mr")) == ([BOXES], [FILLING])
    assert metadata_of("val.mr")["classes"] == ["cat", "dog"]


def test_a_yaml_file_may_lead_elsewhere_and_its_names_stay_text(cli, tmp_path):
    data = write_yolo(tmp_path / "data", {}, images="images/{}/x/a.jpg", labels="labels/{}/x/a.txt")
    write_files(
        tmp_path, {"cfg/d.yaml": f"path: {data}\ntrain: images/train\nval: images/gone\nnames: [no, 007]"}
    )
    assert "gives images/gone for val" in cli("convert", "yolo", "cfg/d.yaml", "-o", "a.mr").err
    assert (boxes_in("a.mr"), metadata_of("a.mr")["classes"]) == ([BOXES], ["no", "007"])


@pytest.mark.parametrize("key", ["train", "val", "path", "names"])
def test_nested_aliases_are_refused_without_being_spelt_out(cli, tmp_path, key):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 11)]
    settings = {"train": "images/train", "names": "[cat, dog]", key: "*a10"}
    lines = ["a0: &a0 x", *levels, *(f"{name}: {value}" for name, value in settings.items())]
    write_yolo(tmp_path / "in", {"data.yaml": "\n".join(lines)})
    assert f"{key} must be" in cli("convert", "yolo", "in/data.yaml", "-o", "{split}.mr", code=1).err


def test_labels_apart_from_their_images_are_named_by_classes(cli, follow, tmp_path):
    write_yolo(tmp_path, {"txt/train/gone.txt": WHOLE}, images="photos/{}/a.jpg", labels="txt/{}/a.txt")
    assert "--images" in cli("convert", "yolo", "txt", "-o", "{split}.mr", code=1).err
    command = "convert", "yolo", "txt", "--images", "photos", "--classes", "猫,狗", "-o", "{split}.mr"
    assert follow(*command, seen="gone.txt")
    cli(*command, "--exclude", "gone.txt")
    assert (boxes_in("train.mr"), metadata_of("val.mr")["classes"]) == ([BOXES], ["猫", "狗"])
    assert rows_in("val.mr")[0]["image"] == (tmp_path / "photos/val/a.jpg").read_bytes()


def test_only_a_readme_is_passed_over_among_the_labels(cli, tmp_path):
    write_files(
        write_images(tmp_path / "in", "license_1.jpg"), {"license_1.txt": LINES, "README.dataset.txt": "Hi"}
    )
    assert "have no image" not in cli("convert", "yolo", "in", "-o", "a.mr").out
    assert boxes_in("a.mr") == [BOXES]


def test_shares_belong_to_the_upright_photo(cli, tmp_path):
    write_files(tmp_path / "in", {"a.jpg": saved(picture(size=(48, 64)), orientation=6), "a.txt": LINES})
    cli("convert", "yolo", "in", "-o", "a.mr")
    assert (boxes_in("a.mr"), pixels_of(rows_in("a.mr")[0]["image"]).shape) == ([BOXES], (48, 64, 3))


def test_keypoints_are_not_taken_for_a_polygon(cli, tmp_path):
    files = {"d.yaml": f"kpt_shape: [2, 2]\n{NAMES}", "labels/train/a.txt": "1 .5 .5 .5 .25 .1 .1 .9 .9"}
    assert (
        "keypoints: 1" in cli("convert", "yolo", write_yolo(tmp_path / "in", files), "-o", "{split}.mr").out
    )
    assert boxes_in("train.mr") == [BOXES[:1]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 32 24 10 10", "not shares"),
        ("0 .5 .5 .1 .1 .9 .9 .9", "followed by 7 numbers"),
        ("0 0,5 0,5 0,1 0,1", "where numbers belong"),
        ("2 .5 .5 .1 .1", "the class 2, but there are 2 classes"),
        ("-1 .5 .5 .1 .1", "not a whole number"),
    ],
)
def test_a_bad_line_costs_one_image(cli, tmp_path, line, message):
    write_yolo(write_images(tmp_path / "in", "images/val/b.jpg"), {"d.yaml": NAMES, "labels/val/b.txt": line})
    error = cli("convert", "yolo", "in", "-o", "{split}.mr", code=1).err
    assert "b.txt" in error
    assert message in error
    assert cli("convert", "yolo", "in", "-o", "{split}.mr", "--on-error", "skip", "--json").json["rows"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"d.yaml": "names: [cat"}, "not valid YAML"),
        ({"d.yaml": "names: {a: cat, 2: dog}"}, "a map from numbers"),
        ({"d.yaml": f"train: ../train/images\n{NAMES}"}, "no image is there"),
        ({"classes.txt": "cat\ndog", "labels/classes.txt": "dog\ncat"}, "name the classes differently"),
    ],
)
def test_unclear_settings_stop_the_run(cli, tmp_path, settings, message):
    assert message in cli("convert", "yolo", write_yolo(tmp_path / "in", settings), "-o", "a.mr", code=1).err


@pytest.mark.parametrize("inner", ["images", "labels/train"])
def test_a_folder_inside_the_dataset_leads_to_the_whole(follow, tmp_path, inner):
    rows = follow("convert", "yolo", write_yolo(tmp_path / "in", {}) / inner, "-o", "a.mr")[0]
    assert rows[0]["annotation"] == BOXES


def test_each_of_several_yaml_files_is_offered(follow, tmp_path):
    write_yolo(
        tmp_path / "in", {"a.yaml": f"train: images/train\n{NAMES}", "b.yaml": f"train: images/val\n{NAMES}"}
    )
    assert follow("convert", "yolo", "in", "-o", "a.mr", look=lambda: boxes_in("a.mr")) == [
        [BOXES],
        [FILLING],
    ]


def test_class_numbers_may_have_gaps(cli, tmp_path):
    files = {"d.yaml": "names: {0: cat, 3: dog}", "a.txt": "3 .5 .5 1 1"}
    cli("convert", "yolo", write_files(write_images(tmp_path / "in", "a.jpg"), files), "-o", "a.mr")
    assert (boxes_in("a.mr"), metadata_of("a.mr")["classes"]) == (
        [[[0, 0, 64, 48, 3]]],
        ["cat", "1", "2", "dog"],
    )


def test_a_path_that_leads_to_two_datasets_stops_the_run(follow, tmp_path):
    for top, line in ((tmp_path / "in", "0 .5 .5 1 1"), (tmp_path, "1 .5 .5 1 1")):
        write_files(write_images(top, "train/images/a.jpg"), {"train/labels/a.txt": line})
    write_files(tmp_path, {"in/d.yaml": f"train: ../train/images\n{NAMES}"})
    found = follow("convert", "yolo", "in/d.yaml", "-o", "a.mr", seen="both")
    assert [rows[0]["annotation"][0][4] for rows in found] == [0, 1]
